"""SciPy's LAPACK and BLAS, called in place and outside the interpreter lock, which its Python wrappers hold.

A factor lives in the upper triangle of a C-ordered array: K = UᵀU. The other triangle is never read.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

ROUTINES = {"dpotrf": 5, "dtrtri": 6, "dlauum": 5, "dtrsm": 11, "dtrmm": 11}  # each one's number of arguments
_DIRECT_INVERSE = 48  # below this size, trtri is as quick as matrix products

signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _routine(name: str) -> Any:
    tables = [getattr(module, "__pyx_capi__", {}) for module in (cython_lapack, cython_blas)]
    capsule = (tables[0] | tables[1]).get(name)
    if capsule is None or signature(capsule).count(b"*") != ROUTINES[name]:
        raise ImportError(f"SciPy has moved or changed its private routine {name}, which howsure's GP solver calls.")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * ROUTINES[name])(_capsule_pointer(capsule, signature(capsule)))


_potrf, _trtri, _lauum, _trsm, _trmm = map(_routine, ROUTINES)
_ONE, _MINUS_ONE = ctypes.byref(ctypes.c_double(1)), ctypes.byref(ctypes.c_double(-1))


@cache
def _int(value: int) -> Any:
    return ctypes.byref(ctypes.c_int64(value))  # on a little-endian machine this serves 32-bit builds too


def _address(array: np.ndarray, width: int) -> int:
    if not (array.flags.c_contiguous and array.flags.writeable and array.dtype == float and array.shape[-1] == width):
        raise ValueError("LAPACK needs a writable, C-ordered float64 array of the factor's width.")
    return array.ctypes.data


def factor(matrices: np.ndarray) -> np.ndarray:
    """Overwrite each matrix of a stack with its Cholesky factor, and say which were positive definite."""
    count, n, _ = matrices.shape
    address, size, status = _address(matrices, n), _int(n), np.zeros(count, dtype=np.int64)
    flags = status.ctypes.data
    for s in range(count):
        _potrf(b"L", size, address + 8 * n * n * s, size, flags + 8 * s)
    return status == 0


def _triangular(routine: Any, factors: np.ndarray, rows: np.ndarray, transpose: bytes) -> np.ndarray:
    count, k, n = rows.shape
    if factors.shape != (count, n, n):
        raise ValueError("Each factor needs one block of rows.")
    a, b, size, columns = _address(factors, n), _address(rows, n), _int(n), ctypes.byref(ctypes.c_int64(k))
    for s in range(count):
        routine(b"L", b"L", transpose, b"N", size, columns, _ONE, a + 8 * n * n * s, size, b + 8 * k * n * s, size)
    return rows


def whiten(factors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Overwrite each row v with U⁻ᵀv, so that dot products of rows become vᵀK⁻¹w."""
    return _triangular(_trsm, factors, rows, b"N")


def unwhiten(factors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Overwrite each row with U⁻¹v. After `whiten`, that is K⁻¹v."""
    return _triangular(_trsm, factors, rows, b"T")


def whiten_by_inverse(inverses: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """As `whiten`, from inverted factors: twice as quick for each row."""
    return _triangular(_trmm, inverses, rows, b"N")


def invert_factor(factors: np.ndarray) -> np.ndarray:
    """Overwrite each U with U⁻¹. Halving the work into matrix products is much quicker than one call to trtri."""
    count, n, _ = factors.shape
    stride, status = _int(n), ctypes.byref(ctypes.c_int64())

    def invert(a: int, size: int) -> None:
        if size <= _DIRECT_INVERSE:
            _trtri(b"L", b"N", _int(size), a, stride, status)
            return
        half = size // 16 * 8
        corner, last = a + 8 * half, a + 8 * half * (n + 1)
        invert(a, half)
        invert(last, size - half)
        _trmm(b"R", b"L", b"N", b"N", _int(size - half), _int(half), _MINUS_ONE, a, stride, corner, stride)
        _trmm(b"L", b"L", b"N", b"N", _int(size - half), _int(half), _ONE, last, stride, corner, stride)

    address = _address(factors, n)
    for s in range(count):
        invert(address + 8 * n * n * s, n)
    return factors


def invert(factors: np.ndarray) -> np.ndarray:
    """Overwrite each U with the upper triangle of K⁻¹."""
    count, n, _ = factors.shape
    address, status = _address(invert_factor(factors), n), ctypes.byref(ctypes.c_int64())
    for s in range(count):
        _lauum(b"L", _int(n), address + 8 * n * n * s, _int(n), status)
    return factors


def diagonal(matrices: np.ndarray) -> np.ndarray:
    """A writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


def pivots(matrix: np.ndarray, tolerance: float) -> np.ndarray:
    """Rows in the order in which each explains most of the variance left, until none has more than `tolerance`."""
    from scipy.linalg.lapack import dpstrf

    if matrix.diagonal().max() <= tolerance:
        return np.zeros(0, dtype=int)
    _, order, rank, _ = dpstrf(matrix, tol=tolerance, lower=1)
    return order[:rank] - 1
