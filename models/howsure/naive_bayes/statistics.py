"""Sufficient statistics of columns by class. They merge, so a table, batches and partitions are the same thing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from howsure.core.limits import LIMITS, check_limit
from howsure.core.parallel import chunks, thread_map
from howsure.tables import frames

_CHUNK_CELLS, _CHUNK_CELLS_PER_CLASS = 400_000, 500  # a chunk of rows fits the cache, and outweighs its own sums


@dataclass
class Labelled:
    """Each row's position among `classes` classes, and its weight."""

    labels: np.ndarray
    weights: np.ndarray
    classes: int

    def members(self, rows: slice = slice(None)) -> sparse.csc_array:
        """(classes, rows): the matrix that sums some rows by class, with their weights."""
        labels = self.labels[rows]
        return sparse.csc_array((self.weights[rows], labels, np.arange(len(labels) + 1)), (self.classes, len(labels)))


class Statistics:
    """What a block keeps of its columns. Every array has the classes on its first axis."""

    columns: list[str]

    def select(self, columns: Sequence[str]) -> Self:
        raise NotImplementedError

    def among(self, positions: np.ndarray, classes: int) -> Self:
        """The same in a longer list of classes, where its own have these positions."""
        raise NotImplementedError

    def __add__(self, other: Self) -> Self:
        """Of the rows of both, which have the same classes, and for the columns of either."""
        raise NotImplementedError

    def without_gaps(self, total_weight: float) -> list[str]:
        """Columns that are known to have no empty cell, which spares a pass over them."""
        return []

    def saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain values and arrays, under the names that they have in a saved fit."""
        raise NotImplementedError

    @classmethod
    def restored(cls, columns: list[str], plain: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        raise NotImplementedError


def _placed(values: np.ndarray, rows: Any, columns: Any, shape: tuple[int, int]) -> np.ndarray:
    result = np.zeros(shape)
    result[np.ix_(rows, np.asarray(columns, dtype=int))] = values
    return result


@dataclass
class Moments:
    """Weight, mean and sum of squared deviations, each (classes, columns)."""

    n: np.ndarray
    mean: np.ndarray
    m2: np.ndarray

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")  # a column of unworkable size is refused later, by name
    def of(cls, frame: pd.DataFrame, labelled: Labelled, cores: int | None) -> "Moments":
        x, y, w, classes = numeric_matrix(frame), labelled.labels, labelled.weights, labelled.classes
        # Measuring from a value of the row's own class keeps the digits, and gives a flat class exactly no spread.
        example = np.zeros(classes, dtype=int)
        example[y] = np.arange(len(y))
        origin = x[example] if len(y) else np.zeros((classes, x.shape[1]))
        if (gaps := np.isnan(origin).any(axis=0)).any():
            origin[:, gaps] = pd.DataFrame(x[:, gaps]).groupby(y).first().reindex(range(classes)).fillna(0)

        @np.errstate(over="ignore", invalid="ignore")
        def sums(rows: slice) -> np.ndarray:
            members = labelled.members(rows)
            d = origin.take(y[rows], axis=0)
            np.subtract(x[rows], d, out=d)
            total = members @ d
            n = np.broadcast_to(np.bincount(y[rows], w[rows], classes)[:, None], total.shape)
            if not np.isfinite(total).all():
                refuse_infinite(frame, x[rows])
                n = members @ ~np.isnan(d)
                total = members @ np.nan_to_num(d, copy=False)
            return np.array([n, total, members @ np.square(d, out=d)])

        pieces = chunks(len(y), max(_CHUNK_CELLS_PER_CLASS * classes, _CHUNK_CELLS) / max(1, x.shape[1]))
        n, total, squares = np.sum(thread_map(sums, pieces, cores), axis=0)
        shift = total / np.where(n > 0, n, 1)
        return cls(n, np.where(n > 0, origin + shift, 0), np.maximum(squares - total * shift, 0))

    def __add__(self, other: "Moments") -> "Moments":
        """Chan's update. A negative weight takes rows out again."""
        n, gap = np.maximum(self.n + other.n, 0), other.mean - self.mean
        n = np.where(n > 1e-12 * self.n, n, 0)
        share = np.divide(other.n, n, out=np.zeros_like(n), where=n > 0)
        m2 = self.m2 + other.m2 + gap**2 * self.n * share
        return Moments(n, self.mean + gap * share, np.where((n > 0) & (m2 > 1e-12 * self.m2), m2, 0))

    def __getitem__(self, key: Any) -> "Moments":
        return Moments(self.n[key], self.mean[key], self.m2[key])

    @np.errstate(over="ignore", invalid="ignore")
    def pooled(self) -> "Moments":
        """All classes together."""
        n = self.n.sum(axis=0)
        origin = np.where(self.n > 0, self.mean, -np.inf).max(axis=0, initial=-np.inf)
        gaps = np.where(self.n > 0, self.mean - origin, 0)
        shift = np.sum(self.n * gaps, axis=0) / np.where(n > 0, n, 1)
        return Moments(n, origin + shift, np.sum(self.m2 + self.n * (gaps - shift) ** 2, axis=0))


@dataclass
class ColumnMoments(Statistics):
    columns: list[str]
    moments: Moments

    @cached_property
    def _position(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.columns)}

    @cached_property
    def _pooled(self) -> Moments:
        return self.moments.pooled()

    def by_class(self, column: str) -> Moments:
        return self.moments[:, self._position[column]]

    def overall(self, column: str) -> Moments:
        return self._pooled[self._position[column]]

    def without_gaps(self, total_weight: float) -> list[str]:
        return [name for name, n in zip(self.columns, self._pooled.n) if n >= total_weight * (1 - 1e-12)]

    def _spread(self, rows: Any, classes: int, columns: list[str]) -> Moments:
        places, shape = pd.Index(columns).get_indexer(self.columns), (classes, len(columns))
        return Moments(*(_placed(values, rows, places, shape) for values in self.saved()[1].values()))

    def select(self, columns: Sequence[str]) -> Self:
        return type(self)(list(columns), self.moments[:, [self._position[name] for name in columns]])

    def among(self, positions: np.ndarray, classes: int) -> Self:
        return type(self)(self.columns, self._spread(positions, classes, self.columns))

    def __add__(self, other: Self) -> Self:
        columns, classes = list(dict.fromkeys([*self.columns, *other.columns])), len(self.moments.n)
        ours, theirs = (part._spread(range(classes), classes, columns) for part in (self, other))
        return type(self)(columns, ours + theirs)

    def saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {}, {"weight": self.moments.n, "mean": self.moments.mean, "squared_deviations": self.moments.m2}

    @classmethod
    def restored(cls, columns: list[str], plain: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(columns, Moments(arrays["weight"], arrays["mean"], arrays["squared_deviations"]))


@dataclass
class Counts:
    """The weight of each of one column's levels or words, in each class."""

    levels: list[str]
    counts: np.ndarray

    @classmethod
    def in_order(cls, levels: list[str], counts: np.ndarray) -> "Counts":
        order = sorted(range(len(levels)), key=levels.__getitem__)
        return cls([levels[j] for j in order], counts[:, order])

    def __add__(self, other: "Counts") -> "Counts":
        levels = pd.Index(sorted({*self.levels, *other.levels}), dtype=object)
        shape = (len(self.counts), len(levels))
        ours, theirs = (_placed(p.counts, range(shape[0]), levels.get_indexer(p.levels), shape) for p in (self, other))
        return Counts(list(levels), ours + theirs)


class ColumnCounts(Statistics):
    """`overflowed` columns had more levels than can be held, and have none here."""

    def __init__(self, by_column: dict[str, Counts], overflowed: Iterable[str] = ()) -> None:
        self.columns, self.overflowed = list(by_column), set(overflowed) & set(by_column)
        self.by_column = {
            name: Counts([], each.counts[:, :0]) if name in self.overflowed else each
            for name, each in by_column.items()
        }

    def _too_many(self, counts: Counts) -> bool:
        return len(counts.levels) > LIMITS["levels of a categorical feature"]

    def select(self, columns: Sequence[str]) -> Self:
        return type(self)({name: self.by_column[name] for name in columns}, self.overflowed)

    def among(self, positions: np.ndarray, classes: int) -> Self:
        moved = {
            name: Counts(c.levels, _placed(c.counts, positions, range(len(c.levels)), (classes, len(c.levels))))
            for name, c in self.by_column.items()
        }
        return type(self)(moved, self.overflowed)

    def __add__(self, other: Self) -> Self:
        merged = dict(self.by_column)
        for name, counts in other.by_column.items():
            merged[name] = merged[name] + counts if name in merged else counts
        overflowed = {name for name, counts in merged.items() if self._too_many(counts)}
        return type(self)(merged, self.overflowed | other.overflowed | overflowed)

    def saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        plain = {
            "levels": [each.levels for each in self.by_column.values()],
            "too_many_levels": sorted(self.overflowed),
        }
        return plain, {"counts": np.hstack([each.counts for each in self.by_column.values()])}

    @classmethod
    def restored(cls, columns: list[str], plain: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        parts = np.hsplit(arrays["counts"], np.cumsum([len(levels) for levels in plain["levels"]])[:-1])
        return cls(dict(zip(columns, map(Counts, plain["levels"], parts))), plain["too_many_levels"])


class WordCounts(ColumnCounts):
    def _too_many(self, counts: Counts) -> bool:
        check_limit("words in a vocabulary", len(counts.levels))
        return False


def numeric_matrix(frame: pd.DataFrame) -> np.ndarray:
    """Without a copy if the frame wraps one array. Infinite values are left for `refuse_infinite`."""
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(frame.dtypes)):
        return frame.to_numpy(float)
    return np.array([frames.as_numbers(column) for _, column in frame.items()]).T


def refuse_infinite(frame: pd.DataFrame, part: np.ndarray) -> None:
    for j in np.flatnonzero(np.isinf(part).any(axis=0)):
        frames.as_numbers(frame.iloc[:, j])
