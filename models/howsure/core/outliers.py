"""Cells that lie far from all the others, such as a 999999 typed for a missing value."""

import numpy as np

FAR = 10.0  # times the range of the other values
_MOST_VALUES, _MOST_SHARE, _LEAST_OTHERS = 3, 0.1, 5  # more far values than this, or fewer others, are a real spread


def far_cells(x: np.ndarray) -> np.ndarray:
    """Which cells a gap of many times the others' whole range sets apart. Empty cells are not far."""
    values = np.unique(x[~np.isnan(x)])
    ends = [(low, high) for low in range(_MOST_VALUES + 1) for high in range(_MOST_VALUES + 1) if low or high]
    for low, high in sorted(ends, key=sum, reverse=True):
        if len(values) - low - high < _LEAST_OTHERS:
            continue
        first, last = values[low], values[-1 - high]
        gaps = [first - values[low - 1] if low else np.inf, values[-high] - last if high else np.inf]
        if min(gaps) / FAR > last - first:
            far = (x < first) | (x > last)
            if far.sum() <= max(1, _MOST_SHARE * len(x)):
                return far
    return np.zeros(len(x), dtype=bool)
