"""Rows that were pasted twice. Taken for repeated measurements, they would say that there is no noise."""

import numpy as np
import pandas as pd

from howsure.gp.rows import Rows

_CHANCE = 0.02  # a target is finely measured if two real repeats would tie at most this often
_BEYOND_CHANCE = 5.0  # and there must be this many times as many ties as chance explains
_ASSUMED_NOISE = 0.25  # of the target's sd, where no real repeats show the noise
_GAPS, _MOST_STEPS = 200, 1000  # the smallest gaps that show the step, which may be this part of the least
_COMMON = 3  # a value that this many different inputs share is a floor, a cap or a default, and not a measurement


def _step(values: np.ndarray) -> float:
    """The grid that sorted distinct values lie on, in any unit; 0 if they show none."""
    gaps = np.sort(np.diff(values))[:_GAPS]
    steps = gaps[0] / np.arange(1, _MOST_STEPS + 1)
    counts = gaps / steps[:, None]
    fits = np.abs(counts - counts.round()).max(axis=1) < 0.01
    return float(steps[fits.argmax()]) if fits.any() else 0.0


def _pairs(groups: np.ndarray) -> float:
    sizes = np.bincount(groups)
    return float(np.sum(sizes * (sizes - 1.0)) / 2)


def copied_rows(rows: Rows) -> np.ndarray:
    """Which rows equal an earlier one in every input and in a finely measured target."""
    none = np.zeros(len(rows), dtype=bool)
    value, values = pd.factorize(rows.y)
    if not 2 < len(values) < len(rows):
        return none
    place = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(np.c_[rows.X, rows.known]), index=False))[0]
    both = pd.factorize(place.astype(np.int64) * len(values) + value)[0]
    repeats = pd.Series(both).duplicated().to_numpy()
    places_per_value = np.bincount(value[~repeats])
    measured = (places_per_value[value] < _COMMON + 2 * np.median(places_per_value) - 2) & (rows.y != 0)
    if not (repeats & measured).any():
        return none
    once = pd.Series(rows.y[~repeats])
    squares = ((once - once.groupby(place[~repeats]).transform("mean")) ** 2).sum()
    freedom = len(once) - place.max() - 1
    noise = np.sqrt(squares / freedom) if freedom >= 3 else _ASSUMED_NOISE * once.std()
    # Two Normal values round to the same step this often. Ties between different inputs show a coarser grid.
    by_step = _step(np.sort(values)) / (2 * np.sqrt(np.pi) * noise)
    elsewhere = _pairs(value[~repeats & measured]) / _pairs(np.zeros(len(once), dtype=int)) * once.std() / noise
    chance = max(by_step, elsewhere)
    is_fine = chance < _CHANCE and _pairs(both[measured]) > _BEYOND_CHANCE * chance * _pairs(place)
    return repeats & measured if is_fine else none
