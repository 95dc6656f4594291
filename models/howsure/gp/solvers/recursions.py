"""The Kalman filter and smoother of a sum of fading terms, compiled. Work and memory grow linearly with the rows.

The covariance of rows i after j is uᵢᵀ T vⱼ. Over a gap, T shrinks each of J states by exp(-rate gap), and a sheared
state also gains rate gap times the next one. This is the recursion of Foreman-Mackey et al. (2017), which tracks the
covariance S that the past explains. An infinite gap starts a new series, and a row of infinite noise is not observed.
"""

from typing import Any

import numba
import numpy as np

from howsure.gp.solvers.lanes import LANES, load, spread, store

_FADED = 60.0  # beyond exp(-60), underflow only slows the arithmetic
_LOGGED_ROWS = 16  # whose variances are multiplied before a logarithm is taken
_compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@_compiled
def _shrink(rates: np.ndarray, gap: float, factors: np.ndarray) -> None:
    for j in range(len(rates)):
        for s in range(rates.shape[1]):
            if j and rates[j, s] == rates[j - 1, s]:
                factors[j, s] = factors[j - 1, s]
            else:
                factors[j, s] = np.exp(-rates[j, s] * gap) if gap < np.inf and rates[j, s] * gap < _FADED else 0.0


@_compiled
def _shear(S: np.ndarray, w: np.ndarray, update: np.ndarray, p: int, slant: Any) -> None:
    """S has only its upper triangle, row after row."""
    width = len(update)
    own, below = p * width, (p + 1) * width
    store(w, p, 0, load(w, p, 0) + slant * load(w, p + 1, 0))
    store(update, p, 0, load(update, p, 0) + slant * load(update, p + 1, 0))
    cross = load(S, own + p + 1, 0)
    store(S, own + p, 0, load(S, own + p, 0) + slant * (cross + cross + slant * load(S, below + p + 1, 0)))
    for k in range(p + 1, width):
        store(S, own + k, 0, load(S, own + k, 0) + slant * load(S, below + k, 0))
    for j in range(p):
        store(S, j * width + p, 0, load(S, j * width + p, 0) + slant * load(S, j * width + p + 1, 0))


@_compiled
def _aligned(rows: int) -> np.ndarray:
    """Zeros, with each row in one line of the processor's cache."""
    room = np.zeros((rows + 1) * LANES)
    start = np.intp(LANES - np.intp(room.ctypes.data // 8 % LANES))
    return room[start : start + rows * LANES].reshape(rows, LANES)


@_compiled
def forward(
    U: np.ndarray,
    V: np.ndarray,
    gaps: np.ndarray,
    sheared: np.ndarray,
    variances: np.ndarray,
    rates: np.ndarray,
    noise: np.ndarray,
    known: np.ndarray,
    first: np.ndarray,
    Y: np.ndarray,
    W: np.ndarray,
    D: np.ndarray,
    colours: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """log|C| and the upper triangle of Yᵀ C⁻¹ Y, for LANES draws, which are on each array's last axis.

    A row's noise is `noise` plus its `known`, and `first` stands in for Y's first column. Those two may have one column
    for all draws. If W and D have rows, they get the first draw's gains and the variances of its errors one step
    ahead, and Y gets those errors. An unobserved row's variance has no noise, and its gain is its covariance with the
    states. `colours` does the reverse: it turns standard Normal errors into Y.
    """
    (rows, columns), J = Y.shape, len(rates)
    width = J + columns  # the columns' filtered states ride along beside S
    S, w, gram, own = _aligned(J * width), _aligned(J), _aligned(columns**2), _aligned(1)
    factors, pulled, update = _aligned(width), _aligned(width), _aligned(width)
    factors[:] = 1.0
    unit, product, logdet, last = 1 / (noise[0] + variances.sum(axis=0)), np.ones(LANES), np.zeros(LANES), np.nan
    for n in range(rows):
        if gaps[n] != last:
            last = gaps[n]
            _shrink(rates, last, factors)
        for place in range(len(sheared) if last < np.inf else 0):
            _shear(S, w, update, sheared[place], load(rates, sheared[place], 0) * spread(last))
        for k in range(width):
            store(pulled, k, 0, spread(0.0))
        is_seen, d = known[n, 0] < np.inf, spread(0.0)
        if is_seen:
            d = load(noise, 0, 0) + (load(known, n, 0) if known.shape[1] > 1 else spread(known[n, 0]))
        for j in range(J):
            u, factor, gain, row = spread(U[n, j]), load(factors, j, 0), load(w, j, 0), j * width
            value = factor * factor * (load(S, row + j, 0) + gain * load(update, j, 0))
            store(S, row + j, 0, value)
            total = load(pulled, j, 0) + u * value
            for k in range(j + 1, J):
                value = factor * load(factors, k, 0) * (load(S, row + k, 0) + gain * load(update, k, 0))
                store(S, row + k, 0, value)
                store(pulled, k, 0, load(pulled, k, 0) + u * value)
                total = total + spread(U[n, k]) * value
            for k in range(J, width):
                value = factor * (load(S, row + k, 0) + gain * load(update, k, 0))
                store(S, row + k, 0, value)
                store(pulled, k, 0, load(pulled, k, 0) + u * value)
            value = load(variances, j, 0) * spread(V[n, j]) - total
            store(update, j, 0, value)
            d = d + u * value
        store(own, 0, 0, d)
        scale = spread(1.0) / d if is_seen else spread(0.0)
        for s in range(LANES if is_seen else 0):
            product[s] *= max(own[0, s], 0.0) * unit[s]
        for s in range(LANES if n % _LOGGED_ROWS == 0 or n == rows - 1 else 0):
            logdet[s], product[s] = logdet[s] + np.log(product[s]), 1.0
        for j in range(J):
            store(w, j, 0, load(update, j, 0) * scale)
        for k in range(columns):
            y = spread(Y[n, k]) if k else load(first, n, 0) if first.shape[1] > 1 else spread(first[n, 0])
            error = y * spread(np.sqrt(max(own[0, 0], 0.0))) if colours else y - load(pulled, J + k, 0)
            store(update, J + k, 0, error)
            for j in range(0 if len(W) else k + 1):
                store(gram, j * columns + k, 0, load(gram, j * columns + k, 0) + load(update, J + j, 0) * error * scale)
        if len(W):
            D[n] = own[0, 0]
            for j in range(J):
                W[n, j] = w[j, 0] if is_seen else update[j, 0]
            for k in range(columns):
                Y[n, k] = update[J + k, 0] + pulled[J + k, 0] * colours
    return logdet - rows * np.log(unit), gram.reshape(columns, columns, LANES)


@_compiled
def backward(
    U: np.ndarray,
    gaps: np.ndarray,
    sheared: np.ndarray,
    rates: np.ndarray,
    seen: np.ndarray,
    W: np.ndarray,
    D: np.ndarray,
    Z: np.ndarray,
) -> None:
    """Overwrite one draw's results of `forward` with what all the rows say (de Jong 1989).

    An observed row gets C⁻¹Y and the diagonal of C⁻¹. Any other gets its Y less the curve's mean, and its variance.
    """
    (rows, columns), J = Z.shape, U.shape[1]
    width = J + columns
    N, factors, pulled, last = np.zeros((J, width)), np.ones((J, 1)), np.empty(width), np.nan
    for n in range(rows - 1, -1, -1):
        pulled[:] = 0.0
        for j in range(J):
            for k in range(np.uintp(width)):
                pulled[k] += W[n, j] * N[j, k]
        learned = 0.0
        for j in range(J):
            learned += W[n, j] * pulled[j]
        for k in range(columns):
            Z[n, k] = (Z[n, k] / D[n] if seen[n] else Z[n, k]) - pulled[J + k]
        D[n] = 1 / D[n] + learned if seen[n] else D[n] - learned
        if gaps[n] != last:
            _shrink(rates, gaps[n], factors)
            last = gaps[n]
        for j in range(J):
            u = U[n, j] if seen[n] else 0.0
            along = u * D[n] - pulled[j] if seen[n] else 0.0
            for k in range(np.uintp(J)):
                N[j, k] = factors[j, 0] * factors[k, 0] * (N[j, k] + along * U[n, k] - u * pulled[k])
            for k in range(columns):
                N[j, J + k] = factors[j, 0] * (N[j, J + k] + u * Z[n, k])
        for p in sheared if gaps[n] < np.inf else sheared[:0]:
            slant = rates[p, 0] * gaps[n]
            for k in range(width):
                N[p + 1, k] += slant * N[p, k]
            for j in range(J):
                N[j, p + 1] += slant * N[j, p]
