"""Sufficient statistics that merge, so that one table, batches, a stream and partitions are the same thing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from howsure.core.codec import storable
from howsure.core.errors import InputError
from howsure.core.limits import LIMITS, check_limit
from howsure.core.parallel import chunks, thread_map
from howsure.naive_bayes.text import word_counts
from howsure.tables import frames

SAMPLE_ROWS, SAMPLE_CELLS = 20_000, 4_000_000
NUMERIC = ("gaussian", "date", "count")


@storable
@dataclass
class Moments:
    """Weight, mean and sum of squared deviations, each (classes, columns)."""

    n: np.ndarray
    mean: np.ndarray
    m2: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame, y: np.ndarray, w: np.ndarray, classes: int, cores: int | None) -> "Moments":
        x = numeric_matrix(frame)
        # Measuring from a value of the row's own class keeps the digits, and gives a flat class exactly no spread.
        example = np.zeros(classes, dtype=int)
        example[y] = np.arange(len(y))
        origin = x[example] if len(y) else np.zeros((classes, x.shape[1]))
        if (gaps := np.isnan(origin).any(axis=0)).any():
            origin[:, gaps] = pd.DataFrame(x[:, gaps]).groupby(y).first().reindex(range(classes)).fillna(0)

        def sums(rows: slice) -> np.ndarray:
            members = sparse.csc_array(
                (w[rows], y[rows], np.arange(rows.stop - rows.start + 1)), (classes, len(y[rows]))
            )
            d = origin.take(y[rows], axis=0)
            with np.errstate(invalid="ignore"):
                np.subtract(x[rows], d, out=d)
            total = members @ d
            n = np.broadcast_to(np.bincount(y[rows], w[rows], classes)[:, None], total.shape)
            if not np.isfinite(total).all():
                refuse_infinite(frame, x[rows])
                n = members @ ~np.isnan(d)
                total = members @ np.nan_to_num(d, copy=False)
            return np.array([n, total, members @ np.square(d, out=d)])

        n, total, squares = np.sum(
            thread_map(sums, chunks(len(y), max(500 * classes, 400_000) / max(1, x.shape[1])), cores), 0
        )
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

    def placed(self, rows: np.ndarray, columns: Sequence[int], shape: tuple[int, int]) -> "Moments":
        return Moments(*(_placed(values, rows, columns, shape) for values in (self.n, self.mean, self.m2)))

    def pooled(self) -> "Moments":
        """All classes together."""
        n = self.n.sum(axis=0)
        origin = np.where(self.n > 0, self.mean, -np.inf).max(axis=0, initial=-np.inf)
        gaps = np.where(self.n > 0, self.mean - origin, 0)
        shift = np.sum(self.n * gaps, axis=0) / np.where(n > 0, n, 1)
        return Moments(n, origin + shift, np.sum(self.m2 + self.n * (gaps - shift) ** 2, axis=0))


def _placed(values: np.ndarray, rows: np.ndarray, columns: Any, shape: tuple[int, int]) -> np.ndarray:
    result = np.zeros(shape)
    result[np.ix_(rows, np.asarray(columns, dtype=int))] = values
    return result


def numeric_matrix(frame: pd.DataFrame) -> np.ndarray:
    """Without a copy if the frame wraps one array. Infinite values are left for `refuse_infinite`."""
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(frame.dtypes)):
        return frame.to_numpy(float)
    return np.array([frames.as_numbers(column) for _, column in frame.items()]).T


def refuse_infinite(frame: pd.DataFrame, part: np.ndarray) -> None:
    for j in np.flatnonzero(np.isinf(part).any(axis=0)):
        frames.as_numbers(frame.iloc[:, j])


def refuse_non_counts(column: pd.Series) -> None:
    x = frames.as_numbers(column)
    if (bad := (x < 0) | (x % 1 > 0)).any():
        raise frames.cell_error(column, bad, "a count must be a whole number from 0 up")


@storable
@dataclass
class Counts:
    """Weight of each level or word in each class. None stands for more levels than can be held."""

    levels: list[str]
    counts: np.ndarray | None

    @classmethod
    def of(cls, column: pd.Series, kind: str, y: np.ndarray, w: np.ndarray, classes: int) -> "Counts":
        if kind == "text":
            matrix, levels = word_counts(column)
            check_limit("words in a vocabulary", len(levels))
            counts = (sparse.csr_array((w, (y, np.arange(len(y)))), (classes, len(y))) @ matrix).toarray()
        else:
            codes, levels = frames.factorize(column)
            if len(levels) > LIMITS["levels of a categorical feature"]:
                return cls([], None)
            counts = (
                np.bincount((codes + 1) * classes + y, w, (len(levels) + 1) * classes).reshape(-1, classes).T[:, 1:]
            )
        order = sorted(range(len(levels)), key=levels.__getitem__)
        return cls([levels[j] for j in order], counts[:, order])


@storable
@dataclass
class Tally:
    classes: list[Any]
    weights: np.ndarray  # of each class
    kinds: dict[str, str]  # of the columns that have had a value
    moments: Moments  # of the numeric ones, in the order of `kinds`
    counts: dict[str, Counts]
    not_binary: list[str]  # numeric columns with a value besides 0 and 1
    empty_cells: dict[str, int]
    rows_given: int
    rows_used: int
    # A seeded sample of rows, for the checks and calibration. Those with the lowest keys survive each merge.
    sample: pd.DataFrame
    marks: pd.DataFrame  # position, key, label (a position in classes), weight

    @property
    def numeric(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in NUMERIC]

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        target: pd.Series,
        weights: np.ndarray,
        stated: Mapping[str, str],
        start: int,
        seed: int,
        cores: int | None = None,
        classes: Sequence[Any] = (),
    ) -> "Tally":
        """`stated` gives the kinds that are known already, and `start` the first row's position in the whole table."""
        check_limit("Naive Bayes features", frame.shape[1])
        labels, y = _classes(target.where(weights > 0) if not weights.all() else target, classes)
        given, positions = len(y), np.arange(len(y))
        for name in (name for name, kind in stated.items() if kind == "count"):
            refuse_non_counts(frame[name])
        if (y < 0).any():
            for _, column in frame.select_dtypes("float").items():  # while the rows still have their numbers
                frames.as_numbers(column)
            positions = np.flatnonzero(y >= 0)
            frame, y, weights = frame.iloc[positions], y[positions], weights[positions]
        kinds = {}
        for name, column in frame.items():
            if found := frames.kind_of(column):
                kinds[str(name)] = stated.get(
                    str(name), {"number": "gaussian", "label": "categorical"}.get(found, found)
                )
        numeric = [name for name, kind in kinds.items() if kind in NUMERIC]
        numbers = frame if len(numeric) == frame.shape[1] else frame[numeric]
        moments = Moments.of(numbers, y, weights, len(labels), cores)
        counts = {
            n: Counts.of(frame[n], kind, y, weights, len(labels)) for n, kind in kinds.items() if kind not in NUMERIC
        }
        class_weights = np.bincount(y, weights, len(labels))
        whole = dict(zip(numeric, moments.n.sum(axis=0) >= class_weights.sum() * (1 - 1e-12)))
        empty = {str(name): 0 if whole.get(name) else int(frame[name].isna().sum()) for name in frame.columns}

        keys = pd.util.hash_array(positions + start + (seed % 2**22 << 40)) >> np.uint64(12)
        kept = _lowest(keys, frame.shape[1])
        some = frame.iloc[kept]
        sample = dict(zip(numeric, numeric_matrix(some[numeric]).T))
        for name in counts:
            codes, levels = frames.factorize(some[name])
            sample[name] = pd.array(levels, dtype="str").take(codes, allow_fill=True)
        marks = {
            "position": positions[kept] + start,
            "key": keys[kept].astype(float),
            "label": y[kept],
            "weight": weights[kept],
        }
        not_binary = [
            name
            for name in numeric
            if not (_is_binary(sample[name][:100]) and _is_binary(frames.as_numbers(frame[name])))
        ]
        rows = pd.DataFrame(sample, index=range(len(kept)))
        return cls(
            labels, class_weights, kinds, moments, counts, not_binary, empty, given, len(y), rows, pd.DataFrame(marks)
        )

    def __add__(self, other: "Tally") -> "Tally":
        parts = (self, other)
        classes = _sorted_classes([*self.classes, *other.classes])
        check_limit("classes", len(classes))
        index = {frames.label_text(label): k for k, label in enumerate(classes)}
        rows = [np.array([index[frames.label_text(label)] for label in part.classes], dtype=int) for part in parts]
        for name in self.kinds.keys() & other.kinds.keys():
            if self.kinds[name] != other.kinds[name]:
                kinds = f"{self.kinds[name]} in some rows and {other.kinds[name]} in others"
                raise InputError(f"Column {name!r} is {kinds}. Say which it is with features=.")
        both = self.kinds | other.kinds
        kinds_now = {name: both[name] for name in self.empty_cells if name in both}
        numeric = pd.Index([name for name, kind in kinds_now.items() if kind in NUMERIC])
        ours, theirs = (
            part.moments.placed(at, numeric.get_indexer(part.numeric), (len(classes), len(numeric)))
            for part, at in zip(parts, rows)
        )
        counts = {
            name: _merged([(p.counts[name], at) for p, at in zip(parts, rows) if name in p.counts], kind, len(classes))
            for name, kind in kinds_now.items()
            if kind not in NUMERIC
        }
        marks = pd.concat([p.marks.assign(label=at[p.marks["label"]]) for p, at in zip(parts, rows)], ignore_index=True)
        kept = _lowest(marks["key"].to_numpy(), len(self.empty_cells))
        return Tally(
            classes,
            np.bincount(np.concatenate(rows), np.r_[self.weights, other.weights], len(classes)),
            kinds_now,
            ours + theirs,
            counts,
            sorted({*self.not_binary, *other.not_binary}),
            {name: count + other.empty_cells[name] for name, count in self.empty_cells.items()},
            self.rows_given + other.rows_given,
            self.rows_used + other.rows_used,
            pd.concat([self.sample, other.sample], ignore_index=True).iloc[kept].reset_index(drop=True),
            marks.iloc[kept].reset_index(drop=True),
        )


def _is_binary(x: np.ndarray) -> bool:
    return bool(np.all((x == 0) | (x == 1) | np.isnan(x)))


def _lowest(keys: np.ndarray, columns: int) -> np.ndarray:
    most = int(np.clip(SAMPLE_CELLS // columns, 1000, SAMPLE_ROWS))
    return np.arange(len(keys)) if len(keys) <= most else np.sort(np.argpartition(keys, most)[:most])


def _merged(parts: list[tuple[Counts, np.ndarray]], kind: str, classes: int) -> Counts:
    levels = pd.Index(sorted({level for part, _ in parts for level in part.levels}), dtype=object)
    if kind == "text":
        check_limit("words in a vocabulary", len(levels))
    elif len(levels) > LIMITS["levels of a categorical feature"]:
        return Counts([], None)
    total = np.zeros((classes, len(levels)))
    for part, rows in parts:
        if part.counts is None:
            return part
        total += _placed(part.counts, rows, levels.get_indexer(part.levels), (classes, len(levels)))
    return Counts(list(levels), total)


def _sorted_classes(labels: Sequence[Any]) -> list[Any]:
    distinct = {frames.label_text(label): label for label in reversed(labels)}
    distinct.pop("", None)
    if all(isinstance(label, int | float) for label in distinct.values()):
        return sorted(distinct.values())
    return [distinct[text] if isinstance(distinct[text], int | float) else text for text in sorted(distinct)]


def _classes(target: pd.Series, also: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """The sorted classes, and each row's position among them or -1."""
    codes, values = pd.factorize(target)
    found = [value.item() if isinstance(value, np.generic) else value for value in values.tolist()]
    if any(isinstance(label, float) and not label.is_integer() for label in found):
        raise InputError(f"Unknown label type: the target {target.name or 'y'!r} is continuous. Use regression for it.")
    check_limit("classes", len(found), "If the target is a measurement, use regression.")
    labels = _sorted_classes([*found, *np.asarray(also, dtype=object).tolist()])
    index = {frames.label_text(label): k for k, label in enumerate(labels)}
    return labels, np.array([*(index.get(frames.label_text(label), -1) for label in found), -1])[codes]
