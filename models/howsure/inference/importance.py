"""Pareto-smoothed importance weights that take one row out of a posterior."""

import numpy as np

_LEAST_DRAWS = 50  # for a Pareto fit to their tail
_LEAST_TO_SEE, _EVEN = 10, 1.0  # if that many log weights lie this close together, they have no tail to speak of


def smoothed_weights(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """PSIS log weights (draws, rows) that remove each row from the posterior, and each row's Pareto k."""
    from arviz_stats.base import array_stats

    count, rows = log_likelihood.shape
    log_weights, pareto_k = -log_likelihood - np.logaddexp.reduce(-log_likelihood, axis=0), np.zeros(rows)
    varied = np.ptp(log_likelihood, axis=0) > 1e-10
    if count < _LEAST_DRAWS:
        pareto_k[varied & ((count < _LEAST_TO_SEE) | (np.ptp(log_likelihood, axis=0) > _EVEN))] = np.inf
    elif varied.any():
        # Repeated draws tie in the tail, which the Pareto fit cannot take.
        jitter = 1e-9 * np.linspace(0, 1, count)
        with np.errstate(all="ignore"):
            smoothed, pareto_k[varied] = array_stats.psislw(log_likelihood[:, varied].T + jitter)
        log_weights[:, varied] = smoothed.T
    return log_weights, pareto_k
