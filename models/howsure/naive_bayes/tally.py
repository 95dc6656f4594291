"""Everything that a fit keeps of a table: each block's statistics, and a sample of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from howsure.core.arithmetic import ranks_within
from howsure.core.errors import InputError
from howsure.core.limits import check_limit
from howsure.naive_bayes.blocks import block_for
from howsure.naive_bayes.labels import find_classes, positions_in, sorted_classes
from howsure.naive_bayes.statistics import Labelled, Statistics, numeric_matrix
from howsure.tables import frames

# The sample has this many rows, or fewer if they would have more cells than this, but never fewer than the least.
SAMPLE_ROWS, SAMPLE_CELLS, _LEAST_SAMPLE_ROWS = 20_000, 4_000_000, 1000
_CLASS_SHARE = 20  # each class keeps a twentieth as many rows as the sample has, or less with over ten classes
_DEFAULT_KINDS = {"number": "gaussian", "label": "categorical", "date": "date"}


@dataclass
class Tally:
    classes: list[Any]
    weights: np.ndarray  # of each class
    kinds: dict[str, str]  # of the columns that have had a value
    statistics: dict[str, Statistics]  # by the kind of block
    not_binary: list[str]  # numeric columns with a value besides 0 and 1
    empty_cells: dict[str, int]
    rows_given: int
    rows_used: int
    # Rows for the checks and the weights. A row's key is a hash of its position, and the lowest keys survive each
    # merge. So the sample depends neither on the batches nor on the seed.
    # A rare class has its own lowest keys here too, though they are no part of `sample`.
    pool: pd.DataFrame
    pool_marks: pd.DataFrame  # position, key, label (a position in classes), weight
    forgotten: dict[str, str] = field(default_factory=dict)  # columns left out of a saved fit, and why
    group: str | None = None  # the column that names each row's group. It is counted, but is no feature

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        target: pd.Series,
        weights: np.ndarray,
        stated: Mapping[str, str],
        start: int = 0,
        cores: int | None = None,
        classes: Sequence[Any] = (),
    ) -> "Tally":
        """`stated` gives the kinds that are known already, and `start` the first row's position in the whole table."""
        check_limit("Naive Bayes features", frame.shape[1])
        labels, y = find_classes(target if weights.all() else target.where(weights > 0), classes)
        given, positions = len(y), np.arange(len(y))
        for name, kind in stated.items():
            block_for(kind).check_cells(frame[name])
        if (y < 0).any():
            for _, column in frame.select_dtypes("float").items():  # while the rows still have their numbers
                frames.as_numbers(column)
            positions = np.flatnonzero(y >= 0)
            frame, y, weights = frame.iloc[positions], y[positions], weights[positions]
        kinds, by_block = {}, dict[str, list[str]]()
        for name in frame.columns:
            if found := frames.kind_of(frame[name]):
                kinds[name] = stated.get(name, _DEFAULT_KINDS[found])
                by_block.setdefault(block_for(kinds[name]).kind, []).append(name)
        rows = Labelled(y, weights, len(labels))
        statistics = {
            kind: block_for(kind).tally(frame if len(names) == frame.shape[1] else frame[names], rows, cores)
            for kind, names in by_block.items()
        }
        class_weights = np.bincount(y, weights, len(labels))
        full = {name for each in statistics.values() for name in each.without_gaps(class_weights.sum())}
        empty = {name: 0 if name in full else int(frame[name].isna().sum()) for name in frame.columns}

        keys = pd.util.hash_array(positions + start) >> np.uint64(12)  # a float holds what is left
        kept = _pooled(keys, y, len(labels), frame.shape[1])
        numeric = [name for name, kind in kinds.items() if block_for(kind).cells == "number"]
        others = [name for name, kind in kinds.items() if block_for(kind).cells != "number"]
        sample = _plain_rows(frame.iloc[kept], numeric, others)
        marks = pd.DataFrame(
            {
                "position": positions[kept] + start,
                "key": keys[kept].astype(float),
                "label": y[kept],
                "weight": weights[kept],
            }
        )
        maybe = np.array(numeric, dtype=object)[_is_binary(sample[numeric][:100].to_numpy(float))]
        binary = {name for name in maybe if _is_binary(frames.as_numbers(frame[name]))}
        not_binary = [name for name in numeric if name not in binary]
        return cls(labels, class_weights, kinds, statistics, not_binary, empty, given, len(y), sample, marks)

    @cached_property
    def _sampled(self) -> np.ndarray:
        return _lowest(self.pool_marks["key"].to_numpy(), _sample_rows(len(self.empty_cells)))

    @cached_property
    def sample(self) -> pd.DataFrame:
        """Rows that each had the same chance to be kept."""
        return self._part(self.pool)

    @cached_property
    def marks(self) -> pd.DataFrame:
        return self._part(self.pool_marks)

    @cached_property
    def independent_share(self) -> float:
        """What a row is worth beside an independent one, given how far the rows of a group share their class."""
        marks = self.pool_marks
        if self.group is None:
            return 1.0
        counts = marks.groupby([self.pool[self.group], "label"])["weight"].sum()
        sizes, shares = counts.groupby(level=0).sum(), counts.groupby(level=1).sum() / counts.sum()
        pairs, by_chance = (sizes**2 - sizes).sum(), (shares**2).sum()
        if pairs <= 0 or by_chance == 1:
            return 1.0
        agreement = ((counts**2 - counts).sum() / pairs - by_chance) / (1 - by_chance)
        return float(1 / (1 + np.clip(agreement, 0, 1) * pairs / sizes.sum()))

    def _part(self, pool: pd.DataFrame) -> pd.DataFrame:
        return pool if len(self._sampled) == len(pool) else pool.iloc[self._sampled].reset_index(drop=True)

    def of_pool(self, weights: np.ndarray) -> "Tally":
        """Of the pool's rows alone, with these weights. The classes keep their shares, but for the weight removed."""
        labels, classes = self.pool_marks["label"].to_numpy(), len(self.classes)
        rows = Labelled(labels, weights, classes)
        statistics = {
            kind: block_for(kind).tally(self.pool[own.columns], rows, 1) for kind, own in self.statistics.items()
        }
        left, held = (np.bincount(labels, each, classes) for each in (weights, self.pool_marks["weight"]))
        return replace(
            self,
            weights=self.weights * left / np.where(held > 0, held, 1),
            statistics=statistics,
            pool_marks=self.pool_marks.assign(weight=weights),
        )

    def __add__(self, other: "Tally") -> "Tally":
        parts = (self, other)
        classes = sorted_classes([*self.classes, *other.classes])
        check_limit("classes", len(classes))
        places = [positions_in(classes, part.classes) for part in parts]
        for name in self.kinds.keys() & other.kinds.keys():
            if self.kinds[name] != other.kinds[name]:
                kinds = f"{self.kinds[name]} in some rows and {other.kinds[name]} in others"
                raise InputError(f"Column {name!r} is {kinds}. Say which it is with features=.")
        statistics: dict[str, Statistics] = {}
        for part, at in zip(parts, places):
            for kind, own in part.statistics.items():
                moved = own.among(at, len(classes))
                statistics[kind] = statistics[kind] + moved if kind in statistics else moved
        both = self.kinds | other.kinds
        marks = pd.concat(
            [p.pool_marks.assign(label=at[p.pool_marks["label"]]) for p, at in zip(parts, places)], ignore_index=True
        )
        kept = _pooled(marks["key"].to_numpy(), marks["label"].to_numpy(), len(classes), len(self.empty_cells))
        return Tally(
            classes,
            np.bincount(np.concatenate(places), np.r_[self.weights, other.weights], len(classes)),
            {name: both[name] for name in self.empty_cells if name in both},
            statistics,
            sorted({*self.not_binary, *other.not_binary}),
            {name: count + other.empty_cells[name] for name, count in self.empty_cells.items()},
            self.rows_given + other.rows_given,
            self.rows_used + other.rows_used,
            pd.concat([self.pool, other.pool], ignore_index=True).iloc[kept].reset_index(drop=True),
            marks.iloc[kept].reset_index(drop=True),
            self.forgotten | other.forgotten,
        )

    def without(self, left_out: Mapping[str, str]) -> "Tally":
        """With no trace of these columns' values. Later rows cannot bring one back, unless it had none."""
        kept = {kind: [name for name in own.columns if name not in left_out] for kind, own in self.statistics.items()}
        return replace(
            self,
            kinds={name: kind for name, kind in self.kinds.items() if name not in left_out},
            statistics={kind: self.statistics[kind].select(names) for kind, names in kept.items() if names},
            not_binary=[name for name in self.not_binary if name not in left_out],
            pool=self.pool.drop(columns=list(left_out), errors="ignore"),
            forgotten=self.forgotten | {name: reason for name, reason in left_out.items() if name in self.kinds},
        )


def _plain_rows(frame: pd.DataFrame, numeric: list[str], others: list[str]) -> pd.DataFrame:
    """Numbers as floats, and all else as text."""
    columns = dict(zip(numeric, numeric_matrix(frame[numeric]).T))
    for name in others:
        codes, levels = frames.factorize(frame[name])
        columns[name] = pd.array(levels, dtype="str").take(codes, allow_fill=True)
    return pd.DataFrame(columns, index=range(len(frame)))


def _is_binary(x: np.ndarray) -> np.ndarray:
    return np.all((x == 0) | (x == 1) | np.isnan(x), axis=0)


def _sample_rows(columns: int) -> int:
    return int(np.clip(SAMPLE_CELLS // columns, _LEAST_SAMPLE_ROWS, SAMPLE_ROWS))


def _lowest(keys: np.ndarray, most: int) -> np.ndarray:
    return np.arange(len(keys)) if len(keys) <= most else np.sort(np.argpartition(keys, most)[:most])


def _pooled(keys: np.ndarray, labels: np.ndarray, classes: int, columns: int) -> np.ndarray:
    most = _sample_rows(columns)
    kept, least = _lowest(keys, most), most // max(_CLASS_SHARE, 2 * classes)
    is_rare = np.bincount(labels[kept], minlength=classes) < least
    if len(kept) == len(keys) or not is_rare.any():
        return kept
    rare = np.flatnonzero(is_rare[labels])
    return np.union1d(kept, rare[ranks_within(labels[rare], keys[rare]) < least])
