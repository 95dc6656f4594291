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
from howsure.gp import freezing, settling, sizing
from howsure.gp.hidden import draw_hidden
from howsure.gp.hints import Hint
from howsure.gp.likelihood import Collapsed
from howsure.gp.observations.latent import Latent
from howsure.gp.prediction import Predictor
from howsure.gp.search import Summit, search, searched_space, with_mean
from howsure.gp.solvers.bases import HilbertBasis
from howsure.gp.solvers.sites import Sites, SiteSolver
from howsure.gp.spec import Spec
from howsure.inference.fitting import fit_target
from howsure.inference.guided import checked_draws
from howsure.inference.modes import near_a_mode, with_mass
from howsure.inference.space import Theta, as_theta, count_of, pick

if TYPE_CHECKING:
    from howsure.inference.pymc_parts import ModelSampler

APPROXIMATIONS = ("auto", "exact", "hsgp", "inducing")
# The most rows that "auto" solves exactly: about a minute's work on two cores, or the limit when all is fixed.
EXACT_ROWS = {"sample": 1600, "nuts": 1100, "map": 3000, "mle": 3000, "fixed": LIMITS["rows for the exact GP"]}
_CHEAP_ROWS = 400  # on more rows, the search starts from the modes of some of them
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


def _exactly(spec: Spec, settings: Settings, hint: Hint | None, is_wide: bool = False) -> Summit:
    if spec.is_recursive and (spec.sites is not None or not spec.observation.has_sites):
        return search(spec, settings, spec.exact, hint)
    check_limit("rows for the exact GP", len(spec.rows), 'Use approximation="auto" and method="sample".')
    with progress("Searching for modes", None, settings.progressbar):
        if spec.observation.has_sites and spec.sites is None:
            return settling.settle(spec, settings, hint)
        return search(spec, settings, spec.exact, hint, is_wide)


def _from_any_start(spec: Spec, settings: Settings, hint: Hint | None) -> Summit:
    """Few rows may leave several modes, of which a hint from another model's mode shows only one."""
    is_wide = len(spec.rows) <= _CHEAP_ROWS and hint is not None and not hint.is_thorough
    return _exactly(spec, settings, hint, is_wide)


def may_compress(spec: Spec, approximation: str, settings: Settings) -> bool:
    """Whether the exact solver is within reach, but dear enough that a small basis is worth looking for."""
    is_dear = settings.method == "sample" and _CHEAP_ROWS < len(spec.rows) <= EXACT_ROWS["sample"]
    return is_dear and approximation == "auto" and not spec.is_recursive and bool(searched_space(spec).size)


def is_frozen(spec: Spec, approximation: str, settings: Settings, hint: Hint | None) -> bool:
    """Whether a form that depends on the parameters is fixed at the mode."""
    if spec.is_recursive and not spec.observation.has_sites and approximation == "auto":
        return False
    if is_large(len(spec.rows), spec.observation.has_sites, approximation, settings):
        return True
    if hint is None or len(spec.rows) <= SITE_ROWS or not may_compress(spec, approximation, settings):
        return False
    return sizing.compresses(spec.exact, pick(hint.theta, [0]))


def _with_fixed_form(approximation: str, exact_rows: int, settings: Settings, spec: Spec, hint: Hint | None) -> Summit:
    rows, is_worth_a_look = len(spec.rows), may_compress(spec, approximation, settings)
    is_optional = approximation == "auto" and rows <= exact_rows
    if approximation == "exact" or (approximation == "auto" and (spec.is_recursive or rows <= _CHEAP_ROWS)):
        return _from_any_start(spec, settings, hint)
    if hint is not None and hint.is_thorough:
        if hint.spec.approximation is not None and (is_worth_a_look or settings.is_point or not is_optional):
            return sizing.again(spec, settings, hint)
        if is_optional:
            return _exactly(spec, settings, hint)
    if hint is None and is_optional and not is_worth_a_look:
        return _exactly(spec, settings, None)
    known = sizing.pilot(spec, settings, hint)
    if not is_optional:
        return sizing.approximate(spec, settings, approximation, known)
    found = sizing.compressed(spec, settings, known) if is_worth_a_look else None
    return found or _exactly(spec, settings, known.hint(sizing.CARRIED_MODES))


def _checked(approximation: str, exact_rows: int, settings: Settings, summit: Summit) -> Summit:
    """Measure a solver that was taken over from another fit, and replace it if it falls short."""
    if summit.spec.approximation is None or summit.spec.accuracy is not None:
        return summit
    if sizing.is_good(summit := sizing.measured(summit, settings)) or sizing.is_largest(summit.spec):
        return summit
    plain = replace(summit.spec, approximation=None, accuracy=None)
    if approximation == "auto" and len(plain.rows) <= exact_rows:
        return _exactly(plain, settings, summit.hint())
    return sizing.measured(sizing.approximate(plain, settings, approximation, summit), settings)


def find_summit(spec: Spec, approximation: str, settings: Settings, hint: Hint | None = None) -> Summit:
    """`hint` is from the same model on these rows, or on others of the same table."""
    if approximation == "hsgp" and not HilbertBasis.serves(spec.covariance):
        raise InputError("hsgp serves sums of RBF and Matérn kernels on 1 to 3 numeric inputs. Use inducing.")
    method = "sample" if spec.observation.varies else settings.method if spec.space.size else "fixed"
    solve, check = (partial(step, approximation, EXACT_ROWS[method], settings) for step in (_with_fixed_form, _checked))
    with one_blas_thread():
        if not spec.observation.varies:
            return check(solve(spec, hint))
        if is_frozen(spec, approximation, settings, hint):
            return freezing.freeze(spec, settings, solve, check, hint)
        return _from_any_start(spec, settings, hint)


def _pymc_sampler(spec: Spec, threads: int | None) -> "ModelSampler":
    from howsure.gp import pymc_model

    return pymc_model.sampler(spec, threads)


def draw_from(summit: Summit, settings: Settings) -> Draws:
    spec, target = summit.spec, summit.target

    def package(route: str, theta: Theta, chains: int) -> Draws:
        if isinstance(target.likelihood, Collapsed):
            rng = settings.rng(Stream.MEAN_COEFFICIENTS)
            if route == "surrogate":
                u = target.space.unconstrain(theta)
                theta = target.likelihood.complete_from(theta, u, checked_draws(u), rng)
            else:
                theta = target.likelihood.complete(theta, rng, settings.cores)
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


def fit_spec(spec: Spec, approximation: str, settings: Settings, hint: Hint | None = None) -> tuple[Spec, Draws]:
    """The spec with its solver, and its draws."""
    observation = spec.observation
    if observation.hidden and not observation.has_sites:
        if settings.is_point:
            raise InputError(f"A GP with {observation.words} has no point estimate. Use --method sample.")
        return _by_pymc(spec, settings, None)
    summit = find_summit(spec, approximation, settings, hint)
    summit.target.allows_surrogate = approximation != "exact"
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
