"""Where real data differ from sets of simulated data: the predictive checks of any numeric target."""

from collections.abc import Callable

import numpy as np

from howsure.core.finding import SIGNIFICANT

_SHAPE_ROWS = 20  # fewer rows show no shape
_SKEW, _KURTOSIS = 0.5, 1.0  # with many rows, smaller differences are clear but change no interval much
_NEGATIVE_SHARE = 0.01
_COARSE_STEP = 0.25  # of a row's predictive sd


def _standard_moment(x: np.ndarray, power: int) -> np.ndarray:
    gaps = x - x.mean(axis=0)
    return np.mean((gaps / np.maximum(gaps.std(axis=0), 1e-300)) ** power, axis=0)


def _stands_out(real: np.ndarray, simulated: np.ndarray, measure: Callable, least_gap: float = 0.0) -> bool:
    """Whether the data's statistic lies beyond nearly all of the simulated sets'."""
    ours, theirs = measure(real), measure(simulated)
    beyond = min(np.mean(theirs <= ours), np.mean(theirs >= ours))
    return bool(beyond < SIGNIFICANT / 2 and abs(ours - np.median(theirs)) > least_gap)


def level_surprises(y: np.ndarray, simulated: np.ndarray) -> list[str]:
    """`simulated` is (rows, sets)."""
    measures = {"mean": lambda x: x.mean(axis=0), "spread": lambda x: x.std(axis=0)}
    return [name for name, measure in measures.items() if _stands_out(y, simulated, measure)]


def shape_surprises(y: np.ndarray, simulated: np.ndarray) -> dict[str, str]:
    """For each kind of difference in shape, a clause that says what it is."""
    if len(y) < _SHAPE_ROWS:
        return {}
    found, values = {}, np.unique(y)
    is_continuous = len(np.unique(simulated[:, 0])) > 2 * len(values)
    if (
        is_continuous
        and 1 < len(values) <= len(y) / 2
        and np.diff(values).min() > _COARSE_STEP * np.median(simulated.std(axis=1))
    ):
        found["steps"] = f"the target takes only {len(values)} different values, and simulated ones lie between them"
    negative = simulated < 0
    if values[0] >= 0 and negative.mean() > _NEGATIVE_SHARE and negative.any(axis=0).mean() > 1 - SIGNIFICANT:
        found["negatives"] = f"the target is never negative, and {negative.mean():.0%} of simulated values are"
    centre = np.median(simulated, axis=1)
    errors, simulated_errors = y - centre, simulated - centre[:, None]
    if _stands_out(errors, simulated_errors, lambda x: _standard_moment(x, 3), _SKEW):
        found["skew"] = "the real errors have another skew than simulated ones"
    if _stands_out(errors, simulated_errors, lambda x: _standard_moment(x, 4), _KURTOSIS):
        heavier = _standard_moment(errors, 4) > np.median(_standard_moment(simulated_errors, 4))
        found["tails"] = f"the real errors have {'heavier' if heavier else 'lighter'} tails than simulated ones"
    return found


def replication_problems(y: np.ndarray, simulated: np.ndarray) -> dict[str, str]:
    levels = {name: f"the real {name} is beyond nearly all simulated ones" for name in level_surprises(y, simulated)}
    return levels | shape_surprises(y, simulated)


def replication_text(problems: dict[str, str]) -> str:
    if problems:
        return f"Data simulated from the fit differ from the real data: {'; '.join(problems.values())}."
    return (
        "Data simulated from the fit show no clear difference from the real data in mean, spread, sign, "
        "steps, skew or tails."
    )
