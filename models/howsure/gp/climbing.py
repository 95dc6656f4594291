"""Climb a ladder of amendments, keeping from each rung the one that is worth most."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from howsure.core.errors import InputError
from howsure.core.parallel import thread_map
from howsure.core.steps import CLEAR, Step
from howsure.gp.amendments import LADDER, Rung, tails
from howsure.gp.design import Design
from howsure.gp.judging import Candidate, Judge

_MISLED = 10.0  # if heavy tails gain this much, a few wild rows may have asked for the other amendments
_FEW_ROWS = 50  # among these, one wild row can do so with a smaller gain
_MANY_ROWS, _TAILS_SHARE = 150, 0.25  # among more, only if heavy tails alone make this share of the whole gain
_THREADED_ROWS = 150
_IN_DOUBT = 2.5  # a rough score this near the best is measured


@dataclass(frozen=True)
class Path:
    """A model, and how it was reached."""

    end: Candidate
    gain: float = 0.0  # over the model that the user stated
    hurdles: float = 0.0
    steps: tuple[Step, ...] = ()

    @property
    def worth(self) -> float:
        return self.gain - self.hurdles


@dataclass
class Climber:
    judge: Judge
    left_open: set[str]
    toll: float  # on top of each hurdle

    def _attempt(self, design: Design, now: Candidate, from_afar: bool) -> Candidate:
        """An amendment that cannot be fitted to these rows gives them no probability."""
        try:
            return self.judge.sketch(design, None if from_afar else now)
        except InputError:
            return replace(now, offset=-math.inf)

    def step(self, path: Path, rung: Rung, from_afar: bool = False) -> Path:
        now, judge = path.end, self.judge
        amendments = list(rung(now, judge.table, self.left_open))
        threads = judge.settings.cores if len(judge.data.rows) > _THREADED_ROWS else 1
        found = thread_map(lambda each: self._attempt(each.design, now, from_afar), amendments, threads)
        bar = max([now.score, *(end.score - each.hurdle - self.toll for each, end in zip(amendments, found))])
        tried = []
        for each, end in zip(amendments, found):
            if end.score - each.hurdle - self.toll > bar - _IN_DOUBT:
                end.measured()
            tried.append(Path(end, path.gain + end.score - now.score, path.hurdles + each.hurdle + self.toll))
        best = max([path, *tried], key=lambda each: each.worth)
        steps = (Step(each.name, own.gain, own is best) for each, own in zip(amendments, tried))
        return replace(best, steps=(*path.steps, *steps))

    def ladder(self, path: Path, rungs: Sequence[Rung] = LADDER) -> Path:
        for rung in rungs:
            path = self.step(path, rung)
        return path

    def best(self, stated: Candidate) -> Path:
        start = Path(stated)
        light = self.ladder(start)
        if any(tails(light.end, self.judge.table, self.left_open)) and self.judge.add_wild_rows(light.end):
            start, end = (Path(self.judge.fit(stated.design, stated)), self.judge.fit(light.end.design, light.end))
            light = replace(light, end=end, gain=end.score - start.end.score)
        heavy = self.step(light, tails)
        gain = max((step.gain for step in heavy.steps[len(light.steps) :]), default=light.gain) - light.gain
        if gain <= (_MISLED if (rows := len(self.judge.data.rows)) > _FEW_ROWS else CLEAR):
            return heavy
        if rows > _MANY_ROWS and light.gain > gain and self.step(start, tails).gain < _TAILS_SHARE * heavy.gain:
            return heavy
        return max(heavy, self.ladder(self.step(start, tails, from_afar=True)), key=lambda each: each.worth)
