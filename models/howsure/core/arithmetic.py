"""Array arithmetic that several parts share."""

import numpy as np


def log_sum_exp(x: np.ndarray, axis: int = 0, keepdims: bool = False) -> np.ndarray:
    """Several times quicker than SciPy's, which matters in the inner loops."""
    top = x.max(axis=axis, keepdims=True)
    top[~np.isfinite(top)] = 0
    with np.errstate(divide="ignore"):
        total = np.log(np.exp(x - top).sum(axis=axis, keepdims=True)) + top
    return total if keepdims else total.squeeze(axis)


def log_mean_exp(x: np.ndarray, axis: int = -1) -> np.ndarray:
    return log_sum_exp(x, axis) - np.log(x.shape[axis])


def normal_log_density(residual: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return -0.5 * (np.log(2 * np.pi * variance) + residual**2 / variance)


def sorted_quantiles(x: np.ndarray, levels: tuple[float, ...]) -> np.ndarray:
    """`np.quantile` along an already sorted last axis. Sorting first is several times quicker."""
    places = np.array(levels) * (x.shape[-1] - 1)
    below, above = x[..., np.floor(places).astype(int)], x[..., np.ceil(places).astype(int)]
    return np.moveaxis(below + (above - below) * (places % 1), -1, 0)


def some_positions(total: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """All positions below `total`, or a sample of `most` of them, in order."""
    return np.arange(total) if total <= most else np.sort(rng.choice(total, most, replace=False))


def unit_positions(weights: np.ndarray, most: int) -> np.ndarray:
    """Each row's position as often as its weight says; or, if they would be more than `most`, evenly thinned.

    Weights that average below 1 are first scaled up, so that most rows are there.
    """
    ends = np.cumsum(weights)
    count = int(min(max(round(ends[-1]), len(weights)), most))
    return np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count).clip(max=len(weights) - 1)


def ranks_within(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each key's rank from 0 among those of its group."""
    order, ranks = np.lexsort((keys, groups)), np.empty(len(keys), dtype=int)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(groups[order], groups[order])
    return ranks
