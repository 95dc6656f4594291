"""What calling LAPACK directly gains over SciPy's wrappers: the same GP fit with each."""

import time
from unittest import mock

import numpy as np
from scipy.linalg import blas, lapack

from howsure import GaussianProcess


def factor(matrices):
    return np.array([lapack.dpotrf(matrix.T, lower=1, overwrite_a=1, clean=0)[1] == 0 for matrix in matrices])


def triangular(routine, transpose):
    def apply(factors, rows):
        for matrix, block in zip(factors, rows):
            routine(1.0, matrix.T, block.T, lower=1, trans_a=transpose, overwrite_b=1)
        return rows

    return apply


def each(routine):
    def apply(factors):
        for matrix in factors:
            routine(matrix.T, lower=1, overwrite_c=1)
        return factors

    return apply


WRAPPERS = {
    "factor": factor,
    "whiten": triangular(blas.dtrsm, 0),
    "unwhiten": triangular(blas.dtrsm, 1),
    "whiten_by_inverse": triangular(blas.dtrmm, 0),
    "invert_factor": each(lapack.dtrtri),
    "invert": each(lapack.dpotri),
}


def job():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (300, 3))
    start = time.perf_counter()
    fit = GaussianProcess(textbook=True, random_state=0).fit(X, np.sin(X).sum(axis=1) + rng.normal(0, 0.3, 300))
    fit.predict_table(X)
    return time.perf_counter() - start, fit.summary().loc["noise", "mean"]


if __name__ == "__main__":
    GaussianProcess().fit([[0], [1], [3]], [1, 2, 0])  # pays for the imports
    direct, noise = job()
    with mock.patch.multiple("howsure.gp.solvers.lapack", **WRAPPERS):
        wrapped, same_noise = job()
    print(
        f"Direct {direct:.1f} s, SciPy's wrappers {wrapped:.1f} s: {wrapped / direct:.2f} times. Noise "
        f"{noise:.4f} and {same_noise:.4f}."
    )
