"""From a GP's spec to its draws: choose the solver, find the modes, and sample."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from howsure.core.draws import Draws
from howsure.core.errors import InputError
from howsure.core.limits import LIMITS, check_limit
from howsure.core.parallel import one_blas_thread, progress
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp import freezing, settling
from howsure.gp.hidden import draw_hidden
from howsure.gp.likelihood import Collapsed
from howsure.gp.observations.latent import Latent
from howsure.gp.prediction import Predictor
from howsure.gp.search import Summit, carried, search, searched_space, with_mean
from howsure.gp.solvers import sizing
from howsure.gp.solvers.bases import HilbertBasis
from howsure.gp.solvers.sites import Sites, SiteSolver
from howsure.gp.spec import Spec
from howsure.inference.fitting import fit_target
from howsure.inference.modes import near_a_mode, with_mass
from howsure.inference.space import Theta, as_theta, count_of

if TYPE_CHECKING:
    from howsure.inference.pymc_parts import ModelSampler

APPROXIMATIONS = ("auto", "exact", "hsgp", "inducing")
# The most rows that "auto" solves exactly: about a minute's work on two cores, or the limit when all is fixed.
EXACT_ROWS = {"sample": 1600, "nuts": 1100, "map": 3000, "mle": 3000, "fixed": LIMITS["rows for the exact GP"]}
_CHEAP_ROWS, _PILOT_MODES = 400, 2  # on more rows, the search starts from the modes of some of them
SITE_ROWS = 600  # the most for sites that follow the parameters, which cost several factorisations a draw
SITE_TOLERANCE = 0.3  # nats. An error of this sd moves no posterior mean by more than about as many sds
PYMC_ROWS = 200  # the most for which PyMC takes over by itself: some minutes' work
_FLAT = 0.1  # a curve with this share of the target's sd explains a hundredth of its variance
_AT_FLOOR = 3.0  # noise within this factor of the floor is set by the floor


def is_large(rows: int, has_sites: bool, approximation: str, settings: Settings) -> bool:
    """Whether a form that depends on the parameters is frozen. It is the same for all methods of a contrast."""
    if settings.method == "nuts" or approximation == "exact":
        return False
    return approximation != "auto" or rows > (SITE_ROWS if has_sites else EXACT_ROWS["sample"])


def _exactly(spec: Spec, settings: Settings, starts: np.ndarray | None, hint: Theta | None) -> Summit:
    if spec.is_recursive and (spec.sites is not None or not spec.observation.has_sites):
        return Summit(spec, *search(spec, settings, spec.exact, starts, hint))
    check_limit("rows for the exact GP", len(spec.rows), 'Use approximation="auto" and method="sample".')
    with progress("Searching for modes", None, settings.progressbar):
        if spec.observation.has_sites and spec.sites is None:
            return settling.settle_from_afar(spec, settings, hint)
        return Summit(spec, *search(spec, settings, spec.exact, starts, hint))


def may_compress(spec: Spec, approximation: str, settings: Settings) -> bool:
    """Whether the exact solver is within reach, but dear enough that a small basis is worth looking for."""
    is_dear = settings.method == "sample" and _CHEAP_ROWS < len(spec.rows) <= EXACT_ROWS["sample"]
    return is_dear and approximation == "auto" and not spec.is_recursive and bool(searched_space(spec).size)


def is_frozen(spec: Spec, approximation: str, settings: Settings, mode: Theta | None) -> bool:
    """Whether a form that depends on the parameters is fixed at the mode. `mode` is of some of the rows."""
    if spec.is_recursive and not spec.observation.has_sites and approximation == "auto":
        return False
    if is_large(len(spec.rows), spec.observation.has_sites, approximation, settings):
        return True
    if mode is None or len(spec.rows) <= SITE_ROWS or not may_compress(spec, approximation, settings):
        return False
    return sizing.compresses(spec.exact, mode)


def _with_fixed_form(
    approximation: str, exact_rows: int, settings: Settings, spec: Spec, like: Summit | None, hint: Theta | None = None
) -> Summit:
    """`like` is a fit of another form of the same rows, to start from."""
    start, is_optional = carried(like.best, searched_space(spec)) if like else None, len(spec.rows) <= exact_rows
    is_optional = approximation == "auto" and (is_optional or spec.is_recursive)
    is_settled = like is not None and like.spec.approximation is None
    if approximation == "exact" or (is_optional and (is_settled or not may_compress(spec, approximation, settings))):
        return _exactly(spec, settings, start, hint)
    climb = partial(search, spec, settings)
    if like is not None and like.spec.approximation is not None:
        again = like.spec.approximation.again(spec.exact, like.best, settings.cores)
        known = climb(again.solver(spec.exact), start)
        if like.spec.accuracy is not None and like.spec.accuracy.enlargements == len(sizing.RANKS) - 1:
            return Summit(replace(spec, approximation=again, accuracy=like.spec.accuracy), *known)  # none is larger
    else:
        known = sizing.pilot(spec.exact, partial(climb, hint=hint), settings)
    ranks = (sizing.affordable_rank(len(spec.rows)),) * 2 if is_optional else sizing.RANKS
    if not is_optional or sizing.compresses(spec.exact, known[0].space.constrain(known[1][0].point[None])):
        found = sizing.approximate(spec.exact, climb, approximation, settings, known, ranks)
        if found.accuracy.is_good or not is_optional:
            spec = replace(spec, approximation=found.approximation, accuracy=found.accuracy)
            return Summit(spec, found.target, found.modes)
    return _exactly(spec, settings, np.array([mode.point for mode in known[1][:_PILOT_MODES]]), None)


def find_summit(spec: Spec, approximation: str, settings: Settings, hint: Theta | None = None) -> Summit:
    """`hint` is the mode of the same model on these rows, or on some of them."""
    if approximation == "hsgp" and not HilbertBasis.serves(spec.covariance):
        raise InputError("hsgp serves sums of RBF and Matérn kernels on 1 to 3 numeric inputs. Use inducing.")
    with one_blas_thread():
        if not spec.observation.varies:
            exact_rows = EXACT_ROWS[settings.method if spec.space.size else "fixed"]
            return _with_fixed_form(approximation, exact_rows, settings, spec, None, hint)
        if is_frozen(spec, approximation, settings, hint):
            solve = partial(_with_fixed_form, approximation, EXACT_ROWS["sample"], settings, hint=hint)
            return freezing.freeze(spec, settings, solve)
        if hint is not None and len(spec.rows) > _CHEAP_ROWS and not spec.observation.has_sites:
            return _exactly(spec, settings, carried(hint, searched_space(spec)), None)
        return _exactly(spec, settings, None, hint)


def _pymc_sampler(spec: Spec, threads: int | None) -> "ModelSampler":
    from howsure.gp import pymc_model

    return pymc_model.sampler(spec, threads)


def draw_from(summit: Summit, settings: Settings) -> Draws:
    spec, target = summit.spec, summit.target

    def package(route: str, theta: Theta, chains: int) -> Draws:
        if isinstance(target.likelihood, Collapsed):
            theta = target.likelihood.complete(theta, settings.rng(Stream.MEAN_COEFFICIENTS), settings.cores)
        noise = summit.draw_noise(count_of(theta)) if summit.draw_noise else {}
        return spec.as_draws(route, theta | noise, chains)

    if not spec.space.size:
        return package("fixed", target.space.constrain(np.empty((1, 0))), 1)
    if target.space.size:
        return fit_target(target, summit.modes, settings, package, partial(_pymc_sampler, spec, target.threads))
    # Only parameters that are drawn afterwards are free.
    if settings.is_point:
        return package(settings.method, target.space.constrain(np.empty((1, 0))), 1)
    return package("exact", target.space.constrain(np.empty((settings.chains * settings.draws, 0))), settings.chains)


def _by_pymc(spec: Spec, settings: Settings, summit: Summit | None) -> tuple[Spec, Draws]:
    """NUTS on the whole model, hidden variables and all. The chains start near the summit, if there is one."""
    check_limit("rows for the exact GP", len(spec.rows))
    if summit is None:
        return spec, _pymc_sampler(spec, settings.cores).sample(settings)
    modes = with_mass(summit.target, summit.modes)

    def start(rng: np.random.Generator) -> Draws:
        theta = with_mean(summit.target, near_a_mode(modes, rng))
        hidden = draw_hidden(summit.spec, theta, rng, 1)
        return replace(spec.as_draws("nuts", theta, 1), latent={name: values[None] for name, values in hidden.items()})

    return spec, _pymc_sampler(spec, settings.cores).sample(settings, start)


def _site_error(summit: Summit, draws: Draws, cores: int | None) -> float | None:
    solver = summit.spec.exact
    if summit.spec.sites is None or draws.is_point:
        return None
    if isinstance(solver, SiteSolver):
        return settling.site_error(solver, as_theta(draws.subset(settling.ERROR_DRAWS)), cores)
    return freezing.frozen_error(summit, as_theta(draws.subset(freezing.ERROR_DRAWS)), cores)


def fit_spec(spec: Spec, approximation: str, settings: Settings, hint: Theta | None = None) -> tuple[Spec, Draws]:
    """The spec with its solver, and its draws."""
    observation = spec.observation
    if observation.hidden and not observation.has_sites:
        if settings.is_point:
            raise InputError(f"A GP with {observation.words} has no point estimate. Use --method sample.")
        return _by_pymc(spec, settings, None)
    summit = find_summit(spec, approximation, settings, hint)
    if observation.hidden and settings.method == "nuts":
        return _by_pymc(spec, settings, summit)
    draws = _noting_the_floor(summit.spec, draw_from(summit, settings))
    if settings.is_point and _is_flat(summit.spec, draws, settings):
        draws.warnings.append("The fitted curve is flat: this estimate takes nearly all variation for noise.")
    error = _site_error(summit, draws, settings.cores)
    can_hand_over = isinstance(summit.spec.sites, Sites) and len(spec.rows) <= PYMC_ROWS and settings.may_extend
    if error is not None and not error <= SITE_TOLERANCE and can_hand_over:
        spec, draws = _by_pymc(spec, settings, summit)
        note = f"PyMC took over, because expectation propagation was off by {error:.2g} in log density."
        return spec, replace(draws, notes=[note, *draws.notes])
    return replace(summit.spec, site_error=error), draws


def _is_flat(spec: Spec, draws: Draws, settings: Settings) -> bool:
    """On the curve's own scale, where no wild row sets the targets' sd."""
    curve = Predictor(spec, as_theta(draws.subset(1)), settings.cores)
    means = curve.latent(spec.rows.X[:: len(spec.rows) // 500 + 1], with_variance=False).means
    return bool(means.std() < _FLAT * spec.observation.typical_form(spec.rows).targets.std())


def _noting_the_floor(spec: Spec, draws: Draws) -> Draws:
    if spec.rows.known.all() or isinstance(spec.observation, Latent):
        return draws
    theta = as_theta(draws.subset(1000))
    floor = spec.solver.floor(theta)
    if np.mean(spec.observation.noise_variance(theta) < _AT_FLOOR * floor) <= 0.5:
        return draws
    text = (
        f"The noise reached its numerical floor, an sd of {np.sqrt(np.median(floor)):.2g}: the curve passes "
        "through every point."
    )
    if draws.is_point and draws.free["noise"]:
        return replace(draws, warnings=[*draws.warnings, text])
    return replace(draws, notes=[*draws.notes, text])
