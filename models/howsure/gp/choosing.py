"""Start from the textbook GP, and amend it where the data clearly ask.

Each amendment is scored by Laplace's approximation to its log evidence, which charges for every added parameter.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from howsure.core.outliers import far_cells
from howsure.core.parallel import one_blas_thread, progress
from howsure.core.settings import Settings
from howsure.gp.design import NOISY_LEVELS, Design
from howsure.gp.loo import held_out
from howsure.gp.prediction import Predictor
from howsure.gp.search import search, searched_space, with_mean
from howsure.gp.spec import Spec, Step
from howsure.gp.training import Training
from howsure.inference.modes import laplace
from howsure.inference.space import Space, Theta

CLEAR = 2.0  # nats: an amendment must make the data about seven times as probable
LEAST_ROWS = 12  # fewer cannot tell models apart, and Laplace's approximation is poor there
_MOST_ROWS = 400  # that the choice is made on
_SKEWED, _WIDE = 1.0, 8.0  # an input is tried on a log scale with this skew, and this ratio of its largest to its least
_NOISY_INPUTS = 2  # each costs the sampler a parameter or more
_FEW_INPUTS = 2  # up to this many, a second length scale can be told from noise


@dataclass(frozen=True)
class Candidate:
    design: Design
    spec: Spec
    mode: Theta
    score: float


class _Judge:
    """Fits designs to the same rows. Neither the table's order nor the seed can change a score."""

    def __init__(self, data: Training, settings: Settings) -> None:
        rows = data.rows
        order = np.lexsort((*rows.X.T, rows.y))
        some = order[np.unique(np.linspace(0, len(order) - 1, _MOST_ROWS).round().astype(int))]
        self.data = replace(data, rows=rows[some])
        self.settings = Settings(cores=settings.cores, progressbar=False)

    def fit(self, design: Design, near: Candidate | None = None) -> Candidate:
        spec = design.spec(self.data, None, keep_priors=True)
        target, modes = search(
            spec, self.settings, spec.exact, None if near is None else _starts(spec, near, searched_space(spec))
        )
        best = laplace(target, modes[0])
        mode = with_mean(target, best.point)
        return Candidate(design, spec, mode, best.log_mass + target.space.log_normaliser)


def _starts(spec: Spec, near: Candidate, space: Space) -> np.ndarray:
    """The priors' centre with the parameters that `near` also has, and the same with everything that is new shorter."""
    known = {
        name.removeprefix(f"{near.spec.covariance.factors[0].name}_"): values for name, values in near.mode.items()
    }
    first = spec.covariance.factors[0].prefix
    theta, is_new = space.constrain(np.zeros((1, space.size))), {}
    for name, centre in theta.items():
        old = known.get(name.removeprefix(first))
        if name.endswith("lengthscale") and spec.inputs != near.spec.inputs:
            old = None
        is_new[name] = np.full(centre.shape, old is None or old.shape != centre.shape)
        theta[name] = centre if old is None or is_new[name].any() else old
    start = space.unconstrain(theta)
    shorter = space.join(is_new) & np.char.count(space.names, "lengthscale").astype(bool)
    return np.vstack([start, np.where(shorter, -1.5, start)]) if shorter.any() else start


type Amendments = Iterator[tuple[str, Design]]


def _transforms(now: Candidate, data: Training) -> Amendments:
    if data.rows.y.min() >= 0 and len(np.unique(data.rows.y)) > 2:
        yield "a Box-Cox transform of the target", replace(now.design, transform="box-cox")


def _log_inputs(now: Candidate, data: Training) -> Amendments:
    names = []
    for item, place in zip(data.inputs.items, data.inputs.places):
        x = item.decode(data.rows.X[:, place]) if item.kind == "numeric" else np.zeros(1)
        x = x[~np.isnan(x)]
        if (
            x.min() > 0
            and (x := x[~far_cells(x)]).max() > _WIDE * x.min()
            and np.mean((x - x.mean()) ** 3) > _SKEWED * x.std() ** 3
        ):
            names.append(item.name)
    if names:
        yield f"a log scale for {', '.join(names)}", replace(now.design, log_inputs=tuple(names))


def _roughness(now: Candidate, data: Training) -> Amendments:
    yield "a rougher curve (matern52)", replace(now.design, kernel="matern52")
    yield "a much rougher curve (matern32)", replace(now.design, kernel="matern32")


def _further_terms(now: Candidate, data: Training) -> Amendments:
    yield "a linear term", replace(now.design, kernel=f"{now.design.kernel} + linear")
    if len(data.inputs.items) <= _FEW_INPUTS and data.inputs.measured:
        yield "a second length scale", replace(now.design, kernel=f"{now.design.kernel} + rbf(name='detail')")


def _noise(now: Candidate, data: Training) -> Amendments:
    """With the inputs along which the held-out residuals' size changes most."""
    spec = now.spec
    belief = held_out(Predictor(spec, now.mode, 1), np.arange(len(spec.rows)))
    sizes = np.abs(belief.pit(spec.rows.y) - 0.5)
    strengths = {}
    for item, place in zip(spec.inputs.items, spec.inputs.places):
        if len(item.levels) <= NOISY_LEVELS:
            features = np.c_[np.ones(len(sizes)), spec.rows.X[:, place] / item.sd]
            explained = np.var(features @ np.linalg.lstsq(features, sizes)[0]) / max(sizes.var(), 1e-300)
            strengths[item.name] = len(sizes) * explained - 2 * max(len(item.levels) - 1, 1)
    ranked = sorted(strengths, key=strengths.__getitem__, reverse=True)
    for count in range(1, min(_NOISY_INPUTS, len(ranked)) + 1):
        yield (
            f"noise that varies with {' and '.join(ranked[:count])}",
            replace(now.design, noisy_inputs=tuple(ranked[:count])),
        )


# In the order in which they are tried, each with the option that must be open. Of one function's, the best is kept.
_STEPS: list[tuple[str, Callable[[Candidate, Training], Amendments]]] = [
    ("transform", _transforms),
    ("kernel", _log_inputs),
    ("varying_noise", _noise),
    ("kernel", _roughness),
    ("kernel", _further_terms),
]


def choose(
    data: Training, design: Design, left_open: set[str], settings: Settings, is_large: bool
) -> tuple[Design, tuple[Step, ...]]:
    """A large table's solver needs a form without parameters: there the power is fixed, and the noise is even."""
    needs_power = is_large and design.transform == "box-cox" and design.power is None
    if len(data.rows) < LEAST_ROWS or not (left_open or needs_power):
        return design, ()
    with one_blas_thread(), progress("Choosing the model", None, settings.progressbar):
        judge, steps = _Judge(data, settings), []
        now = judge.fit(design)
        for option, amendments in _STEPS:
            tried = {name: judge.fit(each, now) for name, each in amendments(now, data)} if option in left_open else {}
            best = max(tried.values(), key=lambda each: each.score, default=now)
            is_clear = best.score > now.score + CLEAR
            steps += [Step(name, each.score - now.score, is_clear and each is best) for name, each in tried.items()]
            now = best if is_clear else now
    if is_large and "power" in now.mode:
        return replace(now.design, power=now.mode["power"].item()), tuple(steps)
    return now.design, tuple(steps)
