"""The model of a series. The Kalman filter judges many rows; other models are judged on the latest few."""

from dataclasses import replace

import numpy as np

from howsure.core.steps import Step
from howsure.gp.amendments import Amendment, Amendments, may_be_counts, noise, tails
from howsure.gp.climbing import Climber, Path
from howsure.gp.design import Design
from howsure.gp.judging import MOST_ROWS, Candidate, Judge
from howsure.gp.series.amendments import Series
from howsure.gp.training import Training

_WILD = 1e-4  # the chance of so far a row among all, below which heavy tails are tried
_NOISE_TOLL = 2.0


def as_series(series: Series, design: Design, left_open: set[str], cores: int | None) -> Path:
    data, first = series.data, series.start(design)
    is_whole = "observation" in left_open and may_be_counts(data)
    few = Judge(data, cores, is_whole, series.latest(MOST_ROWS))
    many = few if len(data.rows) <= MOST_ROWS else Judge(data, cores, False, series.judged())
    start = few.fit(first.design)
    gain = start.score - few.fit(design).score
    start = start if many is few else many.fit(replace(first.design, observation="normal"))
    path = Climber(many, left_open, 0.0).ladder(
        Path(start, gain, steps=(Step(first.name, gain, True),)), series.ladder()
    )
    if series.others:
        path = Climber(many, left_open, _NOISE_TOLL).step(path, noise)
    if "observation" not in left_open:
        return replace(path, end=replace(path.end, design=replace(path.end.design, observation=design.observation)))
    for judge, rung in ((few if is_whole else None, _counts), (_around_the_wildest(series, path.end, many), tails)):
        if judge and any(rung(path.end, data, left_open)):
            found = Climber(judge, left_open, 0.0).step(replace(path, end=judge.fit(path.end.design, path.end)), rung)
            path = found if found.steps[-1].kept else replace(path, steps=found.steps)
    return path


def _counts(now: Candidate, data: Training, left_open: set[str]) -> Amendments:
    yield Amendment(
        "a model for counts", replace(now.design, observation="count", transform="none", noisy_inputs=()), 0
    )


def _around_the_wildest(series: Series, now: Candidate, judge: Judge) -> Judge | None:
    """For the rows nearest in time to the one that is furthest from what the others say, if that is beyond chance."""
    pit = now.held_out().pit(now.spec.rows.y)
    if (tail := np.minimum(pit, 1 - pit)).min() * len(tail) > _WILD:
        return None
    every, column = series.latest(len(series.data.rows)), series.axis.column
    distances = np.abs(series.data.rows.X[every, column] - now.spec.rows.X[tail.argmin(), column])
    nearest = every[np.sort(np.argsort(distances, kind="stable")[:MOST_ROWS])]
    return Judge(series.data, judge.settings.cores, judge.is_whole, nearest)
