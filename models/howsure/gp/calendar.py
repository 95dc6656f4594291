"""Which input orders the rows, the seasons that its calendar suggests, and its next steps."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from howsure.core.names import fold
from howsure.gp.inputs import DAYS, Input, Inputs

LEAST_STEPS = 8
_TIME_WORDS = r"t|time|timestep|step|period|epoch|(year|yr|quarter|month|week|day|hour|minute)s?"
_OFF_THE_GRID = 0.03  # of a step, by which a rounded index may miss
_LEAST_FILLED = 0.5  # of an index's steps
_LEAST_CYCLES, _LEAST_GROUP_ROWS = 1.4, 16
_CYCLES = {"year": "yearly", "week": "weekly", "day": "daily"}
_INDEX_CYCLES = {"month": (12, "yearly"), "quarter": (4, "yearly"), "day": (7, "weekly"), "hour": (24, "daily")}


@dataclass(frozen=True)
class Axis:
    item: Input
    column: int  # among the encoded ones
    times: np.ndarray  # the distinct ones, in order

    @classmethod
    def of(cls, inputs: Inputs, X: np.ndarray, name: str) -> "Axis":
        column = inputs.places[j := inputs.names.index(name)].start
        return cls(inputs.items[j], column, np.unique(X[~np.isnan(X[:, column]), column]))

    @property
    def step(self) -> float:
        """The usual gap, as the mean of those near the median, since months and rounded indices differ a little."""
        gaps = np.diff(self.times)
        return float(gaps[np.abs(gaps / np.quantile(gaps, 0.5, method="lower") - 1) < 0.15].mean())

    @property
    def _word(self) -> str:
        words = (re.fullmatch(_TIME_WORDS, word) for word in re.split(r"[\W_]+", fold(self.item.name)))
        return next((found[1] or "time" for found in words if found), "")

    @property
    def is_time(self) -> bool:
        return self.item.kind == "date" or bool(self._word)

    @property
    def steps_evenly(self) -> bool:
        counts = np.diff(self.times) / self.step
        return bool(
            np.abs(counts - counts.round()).max() < _OFF_THE_GRID and len(counts) > _LEAST_FILLED * counts.sum()
        )

    def makes_series(self, inputs: Inputs, X: np.ndarray) -> bool:
        """A few visits of each subject are repeated measures."""
        return inputs.group is None or bool(np.median(np.bincount(inputs.groups_of(X))) >= _LEAST_GROUP_ROWS)

    def cycles(self) -> dict[str, float]:
        """The calendar's periods that the rows are close enough, and last long enough, to show. The shortest first."""
        found: dict[str, float] = {}
        if self.item.unit:
            found = {_CYCLES[cycle]: DAYS[cycle] / DAYS[self.item.unit] for cycle in ("day", "week", "year")}
        elif self._word in _INDEX_CYCLES:
            found = {_INDEX_CYCLES[self._word][1]: float(_INDEX_CYCLES[self._word][0])}
        elif self._word in ("year", "yr", "time"):
            found = {"yearly": 1.0}
        longest = np.ptp(self.times) / _LEAST_CYCLES
        return {name: period for name, period in found.items() if 1.9 * self.step < period < longest}

    def after(self, last: float, count: int) -> np.ndarray:
        """The next times, in the user's units. Months keep their day, and a series without weekends gets none."""
        ends, steps = self.item.decode(np.array([[last]])), np.arange(1, count + 1)
        if self.item.kind != "date":
            step = round(self.step) if abs(self.step - round(self.step)) < 1e-6 * self.step else self.step
            # Or 0.2 would be followed by 0.30000000000000004.
            return np.round(ends[0] + steps * step, max(0, 7 - int(np.floor(np.log10(step)))))
        dates, end = pd.DatetimeIndex(self.item.decode(self.times[-1000:, None])), pd.Timestamp(ends[0])
        gap = pd.Series(dates).diff().quantile(0.5, interpolation="lower")
        months = round(gap / pd.Timedelta(days=DAYS["month"]))
        if months and dates.is_month_end.all():
            return np.array([end + pd.offsets.MonthEnd(months * step) for step in steps], dtype="datetime64[us]")
        if months and len(set(dates.day)) == 1:
            return np.array([end + pd.DateOffset(months=months * int(step)) for step in steps], dtype="datetime64[us]")
        # It also skips the weekdays, and the hours of the day, that its many earlier steps never fell on.
        span, week = dates[-1] - dates[0], pd.Timedelta(weeks=1)
        coming = pd.DatetimeIndex(end + gap * pd.Index(np.arange(1, 170 * count)))
        if gap < week and span >= 2 * week:
            coming = coming[coming.day_of_week.isin(dates.day_of_week)]
        if gap <= pd.Timedelta(hours=1) and span >= week / 2:
            coming = coming[coming.hour.isin(dates.hour)]
        return coming[:count].to_numpy("datetime64[us]")


def find_axis(inputs: Inputs, X: np.ndarray) -> Axis | None:
    """Any date; or else an evenly stepping number that is called time, or that no two rows of a group share."""
    groups, found = inputs.groups_of(X), []
    for item in (inputs.items[j] for j in inputs.measured if inputs.items[j].distinct >= LEAST_STEPS):
        axis = Axis.of(inputs, X, item.name)
        if item.kind == "date" or (axis.steps_evenly and (axis.is_time or _is_index(axis, X, groups))):
            found.append(axis)
    return max(found, key=lambda axis: (axis.item.kind == "date", axis.is_time, len(axis.times)), default=None)


def _is_index(axis: Axis, X: np.ndarray, groups: np.ndarray) -> bool:
    return not pd.DataFrame({"time": X[:, axis.column], "group": groups}).duplicated().any()
