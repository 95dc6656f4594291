"""The amendments for a series: trend and drift first, then seasons and the other inputs."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from howsure.core.priors import log_normal
from howsure.core.streams import Stream
from howsure.core.wording import number
from howsure.gp.amendments import Amendment, Amendments, Rung
from howsure.gp.calendar import Axis
from howsure.gp.design import Design
from howsure.gp.judging import Candidate
from howsure.gp.kernels.additive import Additive
from howsure.gp.kernels.linear import Linear
from howsure.gp.kernels.matern import Matern52
from howsure.gp.kernels.periodic import Periodic
from howsure.gp.kernels.series import Drift, Season, Trend
from howsure.gp.series.seasons import season, shown_period
from howsure.gp.spec import Time
from howsure.gp.training import Training

JUDGED_ROWS = 3000
_EXPECTED = -3.0  # the hurdle of what most short series have, and are too short to prove
_HARMONICS = {"yearly": (6, 12), "weekly": (3, 10), "daily": (3, 8)}  # the more cost time, so they must gain
_LONG_ROWS = 300  # from which a second drift can be told from the first
_DENSE_ROWS = 400  # up to which a term that the Kalman filter cannot take is affordable
_MOST_CURVED_INPUTS, _MOST_SLOPES = 6, 100


def _with(now: Candidate, term: object) -> Design:
    return replace(now.design, kernel=f"{now.design.kernel} + {term}")


@dataclass(frozen=True)
class Series:
    axis: Axis
    data: Training

    @property
    def name(self) -> str:
        return self.axis.item.name

    @property
    def others(self) -> list[str]:
        return [item.name for item in self.data.inputs.own if item.name != self.name]

    def _own(self, term: object, name: str) -> str:
        """Several series in one table each get their own."""
        return str(term) if self.data.inputs.group is None else f"{term} * group(name='{name}')"

    def start(self, design: Design) -> Amendment:
        terms = [
            Linear(self.name, name="line"),
            self._own(Trend(self.name), "each"),
            self._own(Drift(self.name), "own"),
        ]
        terms += ["group"] * (self.data.inputs.group is not None)
        chosen = replace(design, kernel=" + ".join(map(str, terms)), time=Time(self.name, True))
        return Amendment(f"a line, a trend and rough drift in {self.name}", chosen, 0)

    def latest(self, count: int) -> np.ndarray:
        """The positions of that many rows, in an order that the table's own does not change."""
        rows = self.data.rows
        return np.lexsort((rows.y, *rows.X.T, np.nan_to_num(rows.X[:, self.axis.column], nan=-np.inf)))[-count:]

    def judged(self) -> np.ndarray:
        """All of a short series. Of a long one, its end for the quick changes, and a sample for the slow."""
        every = self.latest(len(self.data.rows))
        if len(every) <= JUDGED_ROWS:
            return every
        earlier, recent = np.split(every, [-2 * JUDGED_ROWS // 3])
        return np.r_[Stream.CHOOSING.same_for_all().choice(earlier, JUDGED_ROWS // 3, replace=False), recent]

    def ladder(self) -> list[Rung]:
        seasons = [partial(self._calendar, word, period) for word, period in self.axis.cycles().items()]
        return [
            *seasons,
            self._scale,
            self._inputs,
            partial(self._shown, 0),
            partial(self._shown, 1),
            self._shared,
            self._further,
            self._curved,
        ]

    def _season(self, period: float, harmonics: int, name: str) -> str:
        return self._own(season(self.axis, period, harmonics, name), f"{name}_each")

    def _calendar(self, word: str, period: float, now: Candidate, *_: object) -> Amendments:
        is_long = len(self.data.rows) > _LONG_ROWS
        terms = dict.fromkeys(self._season(period, harmonics, word) for harmonics in _HARMONICS[word])
        for term, kind, hurdle in zip(terms, ("a", "a detailed"), (0 if is_long else _EXPECTED, 5)):
            yield Amendment(f"{kind} {word} season", _with(now, term), hurdle)

    def shown_period(self, known: list[float]) -> float | None:
        """In the longest group."""
        rows, groups = self.data.rows, self.data.inputs.groups_of(self.data.rows.X)
        own = (groups == np.bincount(groups).argmax()) & ~np.isnan(rows.X[:, self.axis.column])
        return shown_period(self.axis, rows.X[own, self.axis.column], rows.y[own], known)

    def _shown(self, shown_so_far: int, now: Candidate, *_: object) -> Amendments:
        """A peak may be a harmonic of the season, whose own period is then twice or three times as long."""
        known = [f.leaf.period for f in now.spec.covariance.factors if isinstance(f.leaf, Season)]
        if now.design.kernel.count("name='cycle") < shown_so_far * (1 + (self.data.inputs.group is not None)):
            return
        period = self.shown_period([*known, *self.axis.cycles().values()])
        for times, longer in enumerate(period * np.arange(1, 4) if period else (), 1):
            if longer < np.ptp(self.axis.times) / 2.5:
                term = self._season(float(longer), 6, f"cycle{len(known) + 1}")
                yield Amendment(
                    f"a season of {number(longer / self.axis.step)} steps", _with(now, term), 4 + (times > 1)
                )

    def _scale(self, now: Candidate, data: Training, left_open: set[str]) -> Amendments:
        """A series that grows mostly swings more as it does."""
        if "transform" in left_open and data.rows.y.min() >= 0 and len(np.unique(data.rows.y)) > 2:
            hurdle = _EXPECTED if data.rows.y.min() > 0 and len(data.rows) <= _LONG_ROWS else 2
            yield Amendment("a Box-Cox transform of the target", replace(now.design, transform="box-cox"), hurdle)

    def _inputs(self, now: Candidate, *_: object) -> Amendments:
        if self.others:
            yield Amendment("a linear term for the other inputs", _with(now, Linear(*self.others)), -10)

    def _curved(self, now: Candidate, *_: object) -> Amendments:
        measured = [
            item.name
            for item in self.data.inputs.own
            if item.name in self.others and item.distinct > 2 and not item.levels
        ]
        if 0 < len(measured) <= _MOST_CURVED_INPUTS:
            yield Amendment("a curve for each other input, added up", _with(now, Additive(*measured)), 2)
        if len(self.others) > 1 and len(self.data.rows) <= _DENSE_ROWS:
            yield Amendment("one curve of the other inputs together", _with(now, Matern52(*self.others)), 4)

    def _shared(self, now: Candidate, *_: object) -> Amendments:
        """What several series have in common."""
        if self.data.inputs.group is not None:
            terms = [repr(Additive(self.name, name="shared"))]
            for word, period in self.axis.cycles().items():
                terms.append(repr(Periodic(self.name, period=period, lengthscale=0.7, name=f"shared_{word}")))
            yield Amendment("a curve and seasons that the groups share", _with(now, " + ".join(terms)), 1)

    def _further(self, now: Candidate, *_: object) -> Amendments:
        group = self.data.inputs.group
        if group is not None and len(self.data.inputs.items[group].levels) <= _MOST_SLOPES:
            yield Amendment(
                "a slope for each group", _with(now, self._own(Linear(self.name, name="slope"), "by_group")), -1
            )
        if len(self.axis.times) > _LONG_ROWS:
            quick = Drift(self.name, name="ripple", lengthscale=log_normal(3 * self.axis.step, 1.0))
            yield Amendment("a second, quicker drift", _with(now, self._own(quick, "apart")), 3)
