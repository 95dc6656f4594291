"""A table's columns as the centred numbers that kernels see."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from howsure.core.errors import InputError, listed
from howsure.core.limits import check_limit
from howsure.core.outliers import far_cells
from howsure.tables import frames

_SMALLEST = 1e-70
_SHIFT_QUANTILE = 0.25  # of its other values, added to an input that has zeros before its logarithm is taken
WORKABLE_SIZE = 1e60  # the solvers square variances, which are squares already
DAYS = {
    "year": 365.2425,
    "month": 365.2425 / 12,
    "week": 7,
    "day": 1,
    "hour": 1 / 24,
    "minute": 1 / 1440,
    "second": 1 / 86400,
}


def is_empty(column: pd.Series, kind: str) -> np.ndarray:
    return frames.factorize(column)[0] < 0 if kind == "label" else np.isnan(frames.as_numbers(column))


@dataclass
class Input:
    name: str
    kind: str  # "numeric", "date" or "categorical"
    levels: list[str]
    unit: str | None = None
    monthly: bool = False  # every training date starts a month, so months count as equal twelfths of a year
    centre: float = 0.0
    low: float = 0.0  # low and high are measured from the centre
    high: float = 1.0
    sd: float = 1.0
    distinct: int = 2
    log_shift: float | None = None  # if given, centre, low, high and sd are of the logarithm of the input plus this
    has_gaps: bool = False  # among the rows that the fit is trained on
    is_group: bool = False  # then an empty cell stands for a new group

    @classmethod
    def of(cls, column: pd.Series, kind: str, unit: str, log_shift: float | None = None) -> "Input":
        """Describe a training column."""
        empty = is_empty(column, kind)
        column, has_gaps = column[~empty] if empty.any() else column, bool(empty.any())
        if kind == "label":
            levels = sorted(frames.factorize(column)[1])
            check_limit("levels of a GP input", len(levels), f"Leave {column.name!r} out with --ignore.")
            return cls(str(column.name), "categorical", levels, distinct=len(levels), has_gaps=has_gaps)
        result = cls(
            str(column.name), "date" if kind == "date" else "numeric", [], log_shift=log_shift, has_gaps=has_gaps
        )
        if kind == "date":
            dates = frames.as_dates(column)
            starts = dates.dt.is_month_start & dates.eq(dates.dt.normalize())
            result.unit, result.monthly = unit, unit in ("year", "month") and bool(starts.all())
        x = result.numbers(column)
        x = x[~far_cells(x)]  # one wrong cell must not set the priors
        result.centre, result.sd = float(x.mean()), float(x.std())
        result.low, result.high = float(x.min() - result.centre), float(x.max() - result.centre)
        result.distinct = len(np.unique(x))
        return result

    @property
    def extent(self) -> float:
        return self.high - self.low

    @property
    def natural_step(self) -> float:
        """One, one day or one month, in the input's own unit."""
        if self.unit is None:
            return 1.0
        return DAYS["month" if self.monthly else "day"] / DAYS[self.unit]

    @property
    def width(self) -> int:
        """Encoded columns. A categorical input has one per level and one for all unseen levels."""
        return len(self.levels) + 1

    @property
    def is_log(self) -> bool:
        return self.log_shift is not None

    def on_its_scale(self, x: Any, math: Any = np) -> Any:
        return math.log(math.maximum(x + self.log_shift, _SMALLEST)) if self.is_log else x

    def centred(self, x: Any, math: Any = np) -> Any:
        """From its own scale. A log scale ends one training range below the range, so that 0 is not endlessly far."""
        return math.maximum(x - self.centre, self.low - self.extent) if self.is_log else x - self.centre

    def uncentred(self, x: np.ndarray) -> np.ndarray:
        """Back to the input's own numbers."""
        return x + self.centre if self.log_shift is None else np.exp(x + self.centre) - self.log_shift

    def numbers(self, column: pd.Series) -> np.ndarray:
        found = frames.kind_of(column)
        if found is not None and (found == "date") != (self.kind == "date"):
            raise frames.cell_error(column, column.notna().to_numpy(), f"the fit needs {self.kind} values there")
        if self.kind != "date":
            return self.on_its_scale(frames.as_numbers(column))
        dates = frames.as_dates(column)
        if self.monthly:
            day = dates.dt.day - 1 + (dates - dates.dt.normalize()) / pd.Timedelta(days=1)
            months = (dates.dt.year - 1970) * 12 + dates.dt.month - 1 + day / dates.dt.days_in_month
            return months.to_numpy(float) / (12 if self.unit == "year" else 1)
        return frames.as_numbers(dates) / DAYS[str(self.unit)]

    def encode(self, column: pd.Series) -> np.ndarray:
        """(rows, width), NaN for an empty cell. Different levels lie at distance 1."""
        if self.kind != "categorical":
            return self.centred(self.numbers(column))[:, None]
        codes = frames.level_codes(column, self.levels)
        return np.where((codes[:, None] == frames.MISSING) & (not self.is_group), np.nan, self.indicators(codes))

    def indicators(self, codes: np.ndarray) -> np.ndarray:
        return (np.where(codes < 0, len(self.levels), codes)[:, None] == np.arange(self.width)) / np.sqrt(2)

    def decode(self, x: np.ndarray) -> Any:
        if self.kind == "categorical":
            return np.array([*self.levels, None], dtype=object)[np.where(x.max(axis=1) > 0, x.argmax(axis=1), -1)]
        values = self.uncentred(x[:, 0])
        if self.kind == "numeric":  # centring has cost the last digits, which a whole number must get back
            slack = 4 * np.spacing(np.abs(x[:, 0]) + abs(self.centre))
            if self.log_shift is not None:
                slack = (slack + 1e-15) * (values + self.log_shift)
            whole = values.round()
            return np.where(np.abs(values - whole) < slack, whole, values) + 0.0
        if not self.monthly:
            return (values * DAYS[str(self.unit)] * 86400e3).round().astype("datetime64[ms]").astype("datetime64[us]")
        months = np.round(values * (12 if self.unit == "year" else 1), 9)
        start, end = (np.floor(months + step).astype("datetime64[M]").astype("datetime64[s]") for step in (0, 1))
        return start + (end - start) * (months % 1)


@dataclass
class Inputs:
    items: list[Input]

    @property
    def names(self) -> list[str]:
        return [item.name for item in self.items]

    @property
    def places(self) -> list[slice]:
        ends = np.cumsum([item.width for item in self.items])
        return [slice(int(end) - item.width, int(end)) for item, end in zip(self.items, ends)]

    @property
    def measured(self) -> list[int]:
        """Positions of the numeric and date inputs."""
        return [j for j, item in enumerate(self.items) if item.kind != "categorical"]

    @property
    def group(self) -> int | None:
        return next((j for j, item in enumerate(self.items) if item.is_group), None)

    @property
    def own(self) -> list[Input]:
        """All but the groups' column."""
        return [item for item in self.items if not item.is_group]

    def groups_of(self, X: np.ndarray) -> np.ndarray:
        """Each row's group as a number; 0 for all if there are no groups."""
        return np.zeros(len(X), dtype=int) if self.group is None else X[:, self.places[self.group]].argmax(axis=1)

    @property
    def gappy(self) -> list[int]:
        return [j for j, item in enumerate(self.items) if item.has_gaps]

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        return np.hstack([item.encode(frame[item.name]) for item in self.items])

    def require_filled(self, X: np.ndarray) -> None:
        if empty := [name for name, place in zip(self.names, self.places) if np.isnan(X[:, place]).any()]:
            raise InputError(f"Every input of these rows must be filled, but there are gaps in: {listed(empty)}.")

    def decode(self, X: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({item.name: item.decode(X[:, place]) for item, place in zip(self.items, self.places)})

    def as_numbers(self, X: np.ndarray) -> np.ndarray:
        """One column for each input, as PyMC gets it: numbers in the user's units, and labels by their position."""
        columns = []
        for item, place in zip(self.items, self.places):
            columns.append(X[:, place].argmax(axis=1) if item.levels else item.uncentred(X[:, place.start]))
        return np.column_stack(columns).astype(float)

    def from_numbers(self, numbers: Any, math: Any = np) -> Any:
        """The inverse of `as_numbers`. `math` is NumPy or PyTensor."""
        columns = []
        for j, item in enumerate(self.items):
            own = numbers[:, j, None]
            is_level = math.abs(own - np.arange(item.width)) < 0.5
            columns.append(is_level / np.sqrt(2) if item.levels else item.centred(item.on_its_scale(own, math), math))
        return math.concatenate(columns, axis=1)

    def on_log_scale(self, X: np.ndarray, names: Collection[str]) -> tuple["Inputs", np.ndarray]:
        """With some inputs that are never negative replaced by their logarithms, and the training rows encoded so."""
        items, X = list(self.items), X.copy() if names else X
        for j, (item, place) in enumerate(zip(self.items, self.places)):
            if item.name in names:
                if item.kind != "numeric":
                    raise InputError(f"Only numbers have a log scale, and {item.name!r} is {item.kind}.")
                column = pd.Series(item.decode(X[:, place]), name=item.name)
                if column.min() < 0:
                    raise InputError(f"This model has {item.name!r} on a log scale, but it has {column.min():g}.")
                shift = float(column[column > 0].quantile(_SHIFT_QUANTILE)) if column.min() == 0 else 0.0
                items[j] = replace(Input.of(column, "number", "", shift), has_gaps=item.has_gaps)
                X[:, place] = items[j].encode(column)
        return Inputs(items), X

    def notes(self, X: np.ndarray, frame: pd.DataFrame, fills_gaps: bool, ahead: str | None = None) -> np.ndarray:
        """For each row, what a reader should know about its prediction. The input `ahead` is meant to go beyond."""
        notes = np.full(len(X), "", dtype=object)
        for item, place in zip(self.items, self.places):
            x = X[:, place][:, -1]
            outcome = "guessed from similar rows" if fills_gaps else "no prediction"
            notes[np.isnan(x)] += f"; {outcome}: {item.name} is empty"
            if item.is_group:
                notes[x > 0] += f"; a new group of {item.name}"
            elif item.kind == "categorical":
                notes[x > 0] += np.array(
                    [f"; unseen level of {item.name}: {v}" for v in frame[item.name][x > 0]], dtype=object
                )
            elif item.name != ahead:
                slack = 1e-9 * item.extent
                notes[x < item.low - slack] += f"; extrapolation: {item.name} is below the training range"
                notes[x > item.high + slack] += f"; extrapolation: {item.name} is above the training range"
        return np.array([note[2:] for note in notes], dtype=object)


def choose_inputs(frame: pd.DataFrame, categorical: set[str], named: set[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The kind of each column to use, and the reason for each left out. Columns that the user named are kept."""
    kinds, left_out = {}, {}
    for name, column in frame.items():
        name, kind = str(name), frames.kind_of(column)
        filled = column.dropna()
        if kind is None:
            left_out[name] = "is empty"
            continue
        kinds[name] = "label" if name in categorical else kind
        problem = None
        if kinds[name] == "label":
            levels = frames.factorize(filled)[1]
            problem = frames.label_problem(len(filled), levels) if len(levels) > 1 else "has one value"
        else:
            values = frames.as_numbers(column)
            frames.require_workable(name, values, WORKABLE_SIZE)
            if np.nanmin(values) == np.nanmax(values):
                problem = "has one value"
            elif frame.shape[1] > 1 and frames.is_numeric_id(name, values):
                problem = "looks like a row id"
        if problem and (problem == "has one value" or name not in named | categorical):
            left_out[name] = problem
            del kinds[name]
    if not kinds:
        reasons = "; ".join(f"{name} {reason}" for name, reason in left_out.items())
        raise InputError(f"No column can serve as an input: {reasons or 'there is none besides the target'}.")
    check_limit("GP inputs", len(kinds))
    return kinds, left_out
