"""Start from the textbook GP, and amend it where the data clearly ask."""

import math
from dataclasses import dataclass, replace

from howsure.core.errors import InputError
from howsure.core.parallel import one_blas_thread, progress, thread_map
from howsure.core.settings import Settings
from howsure.core.steps import CLEAR, Step
from howsure.gp.amendments import LADDER, Rung, may_be_counts, tails
from howsure.gp.design import Design
from howsure.gp.fitting import SITE_ROWS, is_large
from howsure.gp.judging import Candidate, Judge
from howsure.gp.observations import OBSERVATIONS
from howsure.gp.training import Training
from howsure.inference.space import Theta

LEAST_ROWS = 12  # fewer cannot tell models apart, and Laplace's approximation is poor there
_MISLED = 10.0  # if heavy tails gain this much, a few wild rows may have asked for the other amendments
_FEW_ROWS = 50  # among these, one wild row can do so with a smaller gain
_TOLL = 2.0  # on a large table every amendment costs much time, so each must be clear by itself
_THREADED_ROWS = 150


@dataclass(frozen=True)
class Choice:
    design: Design
    steps: tuple[Step, ...] = ()
    mode: Theta | None = None


@dataclass(frozen=True)
class _Path:
    """A model, and how it was reached."""

    end: Candidate
    gain: float = 0.0  # over the model that the user stated
    hurdles: float = 0.0
    steps: tuple[Step, ...] = ()

    @property
    def worth(self) -> float:
        return self.gain - self.hurdles


@dataclass
class _Climber:
    judge: Judge
    left_open: set[str]
    toll: float  # on top of each hurdle

    def _attempt(self, design: Design, now: Candidate, from_afar: bool) -> Candidate:
        """An amendment that cannot be fitted to these rows gives them no probability."""
        try:
            return self.judge.fit(design, None if from_afar else now)
        except InputError:
            return replace(now, score=-math.inf)

    def step(self, path: _Path, rung: Rung, from_afar: bool = False) -> _Path:
        now, judge = path.end, self.judge
        amendments = list(rung(now, judge.table, self.left_open))
        threads = judge.settings.cores if len(judge.data.rows) > _THREADED_ROWS else 1
        found = thread_map(lambda each: self._attempt(each.design, now, from_afar), amendments, threads)
        tried = [
            _Path(end, path.gain + end.score - now.score, path.hurdles + each.hurdle + self.toll)
            for each, end in zip(amendments, found)
        ]
        best = max([path, *tried], key=lambda each: each.worth)
        steps = (Step(each.name, own.gain, own is best) for each, own in zip(amendments, tried))
        return replace(best, steps=(*path.steps, *steps))

    def ladder(self, path: _Path) -> _Path:
        for rung in LADDER:
            path = self.step(path, rung)
        return path

    def best(self, design: Design) -> _Path:
        start = _Path(self.judge.fit(design))
        light = self.ladder(start)
        if any(tails(light.end, self.judge.table, self.left_open)) and self.judge.add_wild_rows(light.end):
            start, end = _Path(self.judge.fit(design)), self.judge.fit(light.end.design, light.end)
            light = replace(light, end=end, gain=end.score - start.end.score)
        heavy = self.step(light, tails)
        gain = max((step.gain for step in heavy.steps[len(light.steps) :]), default=light.gain) - light.gain
        if gain > (_MISLED if len(self.judge.data.rows) > _FEW_ROWS else CLEAR):
            return max(heavy, self.ladder(self.step(start, tails, from_afar=True)), key=lambda each: each.worth)
        return heavy


def choose(data: Training, design: Design, left_open: set[str], approximation: str, settings: Settings) -> Choice:
    def needs_power(design: Design) -> bool:
        """A large table's solver needs targets that stay as they are."""
        has_sites = OBSERVATIONS[design.observation].has_sites
        is_free = design.transform == "box-cox" and design.power is None
        return is_free and is_large(len(data.rows), has_sites, approximation, settings)

    left_open = left_open if len(data.rows) >= LEAST_ROWS else set()
    if not (left_open or needs_power(design)):
        return Choice(design)
    with one_blas_thread(), progress("Choosing the model", None, settings.progressbar):
        judge = Judge(data, settings.cores, "observation" in left_open and may_be_counts(data))
        path = _Climber(judge, left_open, _TOLL if len(data.rows) > SITE_ROWS else 0.0).best(design)
    if left_open and path.gain < CLEAR and path.end.design.observation != "count" and not needs_power(design):
        return Choice(design, tuple(replace(step, kept=False) for step in path.steps))
    design, mode = path.end.design, path.end.mode
    return Choice(replace(design, power=mode["power"].item()) if needs_power(design) else design, path.steps, mode)
