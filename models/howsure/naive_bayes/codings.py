"""The bins and scales on which added blocks read a table's columns. No class label decides any of them."""

from functools import cache

import numpy as np

from howsure.naive_bayes.blocks import block_for
from howsure.naive_bayes.blocks.coding import Coding, lengths
from howsure.naive_bayes.pool import cases
from howsure.naive_bayes.spec import Spec
from howsure.naive_bayes.wild import tamed

_MOST_BINS, _MOST_PAIRED_BINS = 40, 10
_MOST_LEVELS = 30  # of a column in a pair or a covariance
_SKEWED, _SPIKE = 1.0, 0.5  # a spike holds this share of the rows, at the least value


def bin_edges(x: np.ndarray, bins: int) -> tuple[float, ...]:
    """Bins of about equal counts. A value that would fill one, such as a spike at zero, has one to itself."""
    values, counts = np.unique(x, return_counts=True)
    after = np.arange(len(values) - 1)
    is_spike = counts > len(x) / bins
    if len(values) > bins:
        rest = np.cumsum(np.where(is_spike, 0, counts))
        parts = max(2, round(bins * rest[-1] / len(x)))
        spikes = np.flatnonzero(is_spike)
        after = np.intersect1d(
            after, np.r_[np.searchsorted(rest, rest[-1] * np.arange(1, parts) / parts), spikes, spikes - 1]
        )
    low, high = values[after], values[after + 1]
    # An amount that is small but not zero belongs with the other amounts.
    share = np.select([is_spike[after] & (low == 0), is_spike[after + 1] & (high == 0)], [1e-6, 1 - 1e-6], 0.4999)
    return tuple((low + share * (high - low)).tolist())


def _skewness(x: np.ndarray) -> float:
    z = (x - x.mean()) / (x.std() or 1)
    return float(np.mean(z * z * z))


def scale_of(name: str, x: np.ndarray) -> Coding:
    """The logarithm, if the column is never negative, is skewed, and is less so in logarithms."""
    if (
        not len(x)
        or x.min() < 0
        or _skewness(bulk := x.clip(max=np.quantile(x, 0.995))) < _SKEWED
        or len(np.unique(x)) < 5
    ):
        return Coding(name, "number")
    shift = 0.0 if x.min() > 0 else float(np.quantile(x[x > 0], 0.1))
    is_better = abs(_skewness(np.log(bulk + shift))) < _skewness(bulk)
    return Coding(name, "log", (float(x.min()), shift)) if is_better else Coding(name, "number")


class Codings:
    """Each is found when it is first asked for, and applied once to the pool."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.pool = spec, tamed(spec.tally.pool, spec.plan.limits)
        self.cases = cases(spec.tally.pool_marks["weight"].to_numpy())
        self.fine, self.coarse, self.axis = cache(self._fine), cache(self._coarse), cache(self._axis)
        self.cells, self.numbers, self.has_spike = cache(self._cells), cache(self._numbers), cache(self._has_spike)

    def holds(self, name: str) -> str:
        return block_for(self.spec.kinds[name]).cells

    def _filled(self, name: str) -> np.ndarray:
        column = self.pool[name]
        x = (lengths(column) if self.holds(name) == "text" else column.to_numpy(float))[self.cases]
        return x[~np.isnan(x)]

    def _has_spike(self, name: str) -> bool:
        return bool(np.mean((x := self._filled(name)) == x.min()) > _SPIKE)

    def _binned(self, name: str, bins: float) -> Coding:
        return Coding(
            name, "length" if self.holds(name) == "text" else "bins", bin_edges(self._filled(name), int(bins))
        )

    def _fine(self, name: str) -> Coding:
        return self._binned(name, min(2 * len(self.cases) ** (1 / 3), _MOST_BINS))

    def _levels(self, name: str) -> Coding | None:
        """From the commonest."""
        counts = self.spec.counts[name]
        if self.holds(name) == "text" or len(counts.levels) > _MOST_LEVELS:
            return None
        order = np.argsort(-counts.counts.sum(axis=0).round(6), kind="stable")
        return Coding(name, "levels", tuple(counts.levels[j] for j in order))

    def _coarse(self, name: str) -> Coding | None:
        if self.holds(name) != "number":
            return self._levels(name)
        return self._binned(name, np.clip(1.1 * len(self.cases) ** 0.25, 2, _MOST_PAIRED_BINS))

    def _axis(self, name: str) -> Coding | None:
        if self.holds(name) != "number":
            return self._levels(name)
        return Coding(name, "number") if name in self.spec.plan.wishes.stated else scale_of(name, self._filled(name))

    def _cells(self, coding: Coding) -> np.ndarray:
        return coding.cells(self.spec.tally.pool if coding.kind == "gaps" else self.pool)

    def _numbers(self, coding: Coding) -> np.ndarray:
        return coding.numbers(self.pool)
