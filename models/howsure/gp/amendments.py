"""The amendments that a fit may make to the textbook GP, in the order in which it tries them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from howsure.core.outliers import far_cells
from howsure.gp.design import NOISY_LEVELS, Design, with_offsets
from howsure.gp.fitting import EXACT_ROWS
from howsure.gp.judging import Candidate
from howsure.gp.kernels.linear import Linear
from howsure.gp.observations.count import are_counts
from howsure.gp.training import Training

_SMALL_COUNT = 10  # whole numbers are tried as counts if a tenth of them are at most this
_TAIL, _NEGATIVE_SHARE = 0.025, 0.01  # intervals go negative if this share of them has more than that tail below 0
_LOG_RULES = ((1.0, 8.0), (0.4, 2.5))  # the least skew, and the least ratio of an input's largest value to its least
_LOG_VALUES = 8  # an input with fewer distinct values shows no skew
_NOISE_ROWS = 25  # among fewer, calm stretches come by chance, and their intervals would be too narrow
_NOISY_INPUTS = 2  # each costs the sampler a parameter or more
_FEW_INPUTS = 2  # up to this many, a second length scale can be told from noise
_MANY_INPUTS = 5  # from this many, a curve that adds nothing to a plane is slow to sample
_ADDITIVE_INPUTS = 12  # each costs a matrix
_POOLED_LEVELS = 5
_HEAPED = 0.25  # if this share of the rows has one value, Student-t noise would shrink to nothing there


@dataclass(frozen=True)
class Amendment:
    name: str
    design: Design
    hurdle: float  # the log evidence that it must add. One that adds parameters or time has a higher one


type Amendments = Iterator[Amendment]


def may_be_counts(data: Training) -> bool:
    y = data.rows.y
    if not are_counts(y) or data.rows.known.any() or y.max() < 2:
        return False
    return bool(np.quantile(y, 0.1) <= _SMALL_COUNT and np.gcd.reduce(np.unique(y).clip(max=1e15).astype(int)) == 1)


def scales(now: Candidate, data: Training, left_open: set[str]) -> Amendments:
    design = now.design
    if "observation" in left_open and design.transform == "none" and design.noisy_inputs == () and may_be_counts(data):
        yield Amendment("a model for counts", replace(design, observation="count"), 0)
    if "transform" in left_open and data.rows.y.min() >= 0 and len(np.unique(data.rows.y)) > 2:
        goes_negative = np.mean(now.held_out().cdf(np.zeros(1)) > _TAIL) > _NEGATIVE_SHARE
        hurdle = 3 if may_be_counts(data) else 0 if goes_negative else 1
        yield Amendment("a Box-Cox transform of the target", replace(design, transform="box-cox"), hurdle)


def _trend(now: Candidate, data: Training, left_open: set[str]) -> Amendments:
    if "kernel" in left_open and data.inputs.own:
        yield Amendment("a linear term", replace(now.design, kernel=f"{now.design.kernel} + linear"), 0)


def _log_inputs(now: Candidate, data: Training, left_open: set[str]) -> Amendments:
    shapes = {}
    for item, place in zip(data.inputs.items, data.inputs.places):
        if "log_inputs" in left_open and item.kind == "numeric" and item.distinct >= _LOG_VALUES:
            x = item.decode(data.rows.X[:, place])
            if (x := x[~np.isnan(x)]).min() >= 0:
                x = x[~far_cells(x)]
                shapes[item.name] = np.mean((x - x.mean()) ** 3) / x.std() ** 3, x.min() / x.max()
    groups = (
        tuple(name for name, (skew, share) in shapes.items() if skew > least_skew and share * least_ratio < 1)
        for least_skew, least_ratio in _LOG_RULES
    )
    for names in filter(None, dict.fromkeys(groups)):
        yield Amendment(f"a log scale for {', '.join(names)}", replace(now.design, log_inputs=names), 1)


def noise(now: Candidate, data: Training, left_open: set[str]) -> Amendments:
    """With the inputs along which the held-out residuals' size changes most."""
    is_possible = len(data.rows) >= _NOISE_ROWS and len(np.unique(data.rows.y)) > 2
    if "varying_noise" not in left_open or now.design.observation == "count" or not is_possible:
        return
    spec, strengths = now.spec, {}
    sizes = np.abs(now.held_out().pit(spec.rows.y) - 0.5)
    for item, place in zip(spec.inputs.items, spec.inputs.places):
        if len(item.levels) <= NOISY_LEVELS and not item.is_group:
            features = np.c_[np.ones(len(sizes)), spec.rows.X[:, place] / item.sd]
            explained = np.var(features @ np.linalg.lstsq(features, sizes)[0]) / max(sizes.var(), 1e-300)
            strengths[item.name] = len(sizes) * explained - 2 * max(len(item.levels) - 1, 1)
    ranked = sorted(strengths, key=strengths.__getitem__, reverse=True)
    for count in range(1, min(_NOISY_INPUTS, len(ranked)) + 1):
        names = tuple(ranked[:count])
        yield Amendment(
            f"noise that varies with {' and '.join(names)}", replace(now.design, noisy_inputs=names), 1 + count / 2
        )


def _roughness(now: Candidate, data: Training, left_open: set[str]) -> Amendments:
    if "kernel" not in left_open or not data.inputs.measured:
        return
    kernel = now.design.kernel
    kinds = [("rougher", "matern52", 0), ("much rougher", "matern32", 0)]
    if len(data.rows) <= EXACT_ROWS["sample"]:  # no basis of a large table's solver could hold it
        kinds.append(("jagged", "matern12", 1))
    for words, kind, hurdle in kinds:
        yield Amendment(f"a {words} curve ({kind})", replace(now.design, kernel=kernel.replace("rbf", kind)), hurdle)
    if len(data.inputs.own) >= _MANY_INPUTS:
        yield Amendment(
            "a plane in place of the curve", replace(now.design, kernel=with_offsets("linear", data.inputs)), 0
        )


def _further_terms(now: Candidate, data: Training, left_open: set[str]) -> Amendments:
    inputs, terms = data.inputs, {}
    if len(inputs.own) <= _FEW_INPUTS and inputs.measured:
        terms["a second length scale"] = "rbf(name='detail')"
    if len(inputs.own) > 1 and 0 < len(inputs.measured) <= _ADDITIVE_INPUTS:
        terms["a curve for each input, added up"] = "additive"
    if pooled := [item.name for item in inputs.own if len(item.levels) >= _POOLED_LEVELS]:
        terms[f"a pooled offset for each level of {', '.join(pooled)}"] = repr(Linear(*pooled, name="levels"))
    for name, term in terms.items() if "kernel" in left_open else ():
        yield Amendment(name, replace(now.design, kernel=f"{now.design.kernel} + {term}"), 2)


def _by_group(now: Candidate, data: Training, left_open: set[str]) -> Amendments:
    if "kernel" in left_open and data.inputs.group is not None and data.inputs.own:
        slopes, curves = "linear(name='own') * group(name='slopes')", "matern32(name='each') * group(name='curve')"
        terms = {"slopes for each group": (slopes, 0), "a curve for each group": (curves, 2)}
        for name, (term, hurdle) in terms.items():
            yield Amendment(name, replace(now.design, kernel=f"{now.design.kernel} + {term}"), hurdle)


def tails(now: Candidate, data: Training, left_open: set[str]) -> Amendments:
    is_heaped = np.unique(data.rows.y, return_counts=True)[1].max() > _HEAPED * len(data.rows)
    if "observation" in left_open and now.design.observation == "normal" and not is_heaped:
        yield Amendment("Student-t noise, for rows far from the rest", replace(now.design, observation="student"), 6)


type Rung = Callable[[Candidate, Training, set[str]], Amendments]

# Of one rung's amendments, at most one is kept. `tails` comes after them all.
LADDER: list[Rung] = [scales, _trend, _roughness, _log_inputs, noise, _further_terms, _by_group]
