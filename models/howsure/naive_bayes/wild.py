"""Values so far from all the training rows that a mistake is likelier than any class. They count as no evidence."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from howsure.naive_bayes.statistics import numeric_matrix
from howsure.tables import frames

type Limits = Mapping[str, tuple[float, float]]

_TRIMMED, _LEAST_VALUES = 0.01, 10  # of a class's distinct values, this share at each end may be wild themselves
_LONG_TAIL, _LONG_REACH = 3, 5  # a side this many times the other's length reaches this many spans further, not one


def _bulk(x: np.ndarray) -> np.ndarray:
    """The low end, the middle and the high end of each column's distinct values."""
    ordered = np.sort(x, axis=0)
    ranks = np.cumsum(np.r_[np.ones((1, x.shape[1]), dtype=bool), ordered[1:] > ordered[:-1]], axis=0)
    trimmed = np.where(ranks[-1] >= _LEAST_VALUES, np.ceil(_TRIMMED * ranks[-1]), 0)
    wanted = (1 + trimmed, (1 + ranks[-1]) / 2, ranks[-1] - trimmed)
    return np.take_along_axis(ordered, np.array([(ranks >= rank).argmax(axis=0) for rank in wanted]), axis=0)


def find_limits(frame: pd.DataFrame, labels: np.ndarray) -> dict[str, tuple[float, float]]:
    """Each class counts by itself, so that a rare one may lie far from the rest."""
    if frame.empty:
        return {}
    x = numeric_matrix(frame)
    low, middle, high = np.stack([_bulk(x[labels == k]) for k in np.unique(labels)], axis=1)
    span = np.fmax.reduce(high) - np.fmin.reduce(low)
    lower = np.fmin.reduce(low - span * np.where(middle - low > _LONG_TAIL * (high - middle), _LONG_REACH, 1))
    upper = np.fmax.reduce(high + span * np.where(high - middle > _LONG_TAIL * (middle - low), _LONG_REACH, 1))
    return {name: (float(lower[j]), float(upper[j])) for j, name in enumerate(frame.columns) if span[j] > 0}


def wild_cells(frame: pd.DataFrame, limits: Limits) -> dict[str, np.ndarray]:
    """Which rows have one, for each column that has any. Infinite values are refused elsewhere."""
    if not limits:
        return {}
    x, (low, high) = numeric_matrix(frame[list(limits)]), np.array(list(limits.values())).T
    is_wild = (x < low) | (x > high)
    columns = list(limits)
    return {columns[j]: is_wild[:, j] & np.isfinite(x[:, j]) for j in np.flatnonzero(is_wild.any(axis=0))}


def tamed(frame: pd.DataFrame, limits: Limits) -> pd.DataFrame:
    """With each wild cell emptied."""
    if not (found := wild_cells(frame, limits)):
        return frame
    frame = frame.copy(deep=False)
    for name, is_wild in found.items():
        frame[name] = np.where(is_wild, np.nan, frames.as_numbers(frame[name]))
    return frame
