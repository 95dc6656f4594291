"""From a GP's spec to its draws: choose the solver, find the modes, and sample."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from howsure.core.draws import Draws
from howsure.core.errors import InputError
from howsure.core.limits import LIMITS, check_limit
from howsure.core.parallel import one_blas_thread, progress
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp.likelihood import MEAN_PARAMETERS, Collapsed, Marginal
from howsure.gp.observations.latent import Latent
from howsure.gp.prediction import Predictor
from howsure.gp.solvers.bases import HilbertBasis
from howsure.gp.solvers.exact import Solver
from howsure.gp.solvers.sizing import approximate
from howsure.gp.spec import Spec
from howsure.gp.starts import starting_points
from howsure.inference.fitting import fit_target
from howsure.inference.modes import Mode, find_modes
from howsure.inference.space import Space, Theta, as_theta
from howsure.inference.target import Target

if TYPE_CHECKING:
    from howsure.inference.pymc_parts import ModelSampler

APPROXIMATIONS = ("auto", "exact", "hsgp", "inducing")
# The most rows that "auto" solves exactly: about three minutes' work on two cores, or the limit when all is fixed.
EXACT_ROWS = {"sample": 1600, "nuts": 1100, "map": 3000, "mle": 3000, "fixed": LIMITS["rows for the exact GP"]}
_FLAT = 0.1  # a curve with this share of the target's sd explains a hundredth of its variance
_AT_FLOOR = 3.0  # noise within this factor of the floor is set by the floor


@dataclass(frozen=True)
class Summit:
    """A spec with its solver settled, and the modes of its posterior, highest first."""

    spec: Spec
    target: Target
    modes: list[Mode]


def search(
    spec: Spec, settings: Settings, solver: Solver, starts: np.ndarray | Callable[[Space], np.ndarray] | None
) -> tuple[Target, list[Mode]]:
    mean = [p for p in spec.parameters if p.name in MEAN_PARAMETERS]
    if Collapsed.applies(mean):
        space = Space([p for p in spec.parameters if p not in mean])
        target = Target.for_settings(space, Collapsed(solver, mean, settings.method), settings)
    else:
        target = Target.for_settings(spec.space, Marginal(solver), settings)
    if not target.space.size:
        return target, [Mode(np.empty(0), 0.0, np.empty(0, dtype=bool))]
    if starts is None:
        starts = starting_points(target, spec.covariance, solver.X, solver.targets[0], settings.rng(Stream.STARTS))
    return target, find_modes(target, starts(target.space) if callable(starts) else starts)


def with_mean(target: Target, point: np.ndarray) -> Theta:
    """All parameters at one point of a target, with the mean's coefficients at their best."""
    theta = target.space.constrain(point[None])
    return target.likelihood.complete(theta, None, 1) if isinstance(target.likelihood, Collapsed) else theta


def is_large(rows: int, approximation: str, settings: Settings) -> bool:
    """Whether the table is approximated by any method that a contrast would use."""
    if approximation == "auto":
        return rows > min(EXACT_ROWS["sample"], EXACT_ROWS[settings.method])
    return approximation != "exact"


def find_summit(spec: Spec, approximation: str, settings: Settings) -> Summit:
    if approximation == "hsgp" and not HilbertBasis.serves(spec.covariance):
        raise InputError("hsgp serves sums of RBF and Matérn kernels on 1 to 3 numeric inputs. Use inducing.")
    most = EXACT_ROWS[settings.method if spec.space.size else "fixed"]
    if spec.observation.varies and approximation in ("hsgp", "inducing"):
        raise InputError(f"A GP with {spec.observation.words} needs the exact solver. Leave out --approximation.")
    with one_blas_thread():
        if approximation == "exact" or spec.observation.varies or (approximation == "auto" and len(spec.rows) <= most):
            advice = "Leave out --varying-noise." if spec.observation.varies else 'Use approximation="auto".'
            check_limit("rows for the exact GP", len(spec.rows), advice)
            with progress("Searching for modes", None, settings.progressbar):
                return Summit(spec, *search(spec, settings, spec.exact, None))
        found = approximate(spec.exact, partial(search, spec, settings), approximation, settings)
    return Summit(replace(spec, approximation=found.approximation, accuracy=found.accuracy), found.target, found.modes)


def _pymc_sampler(spec: Spec, threads: int | None) -> "ModelSampler":
    from howsure.gp import pymc_model

    return pymc_model.sampler(spec, threads)


def draw_from(summit: Summit, settings: Settings) -> Draws:
    spec, target = summit.spec, summit.target

    def package(route: str, theta: Theta, chains: int) -> Draws:
        if isinstance(target.likelihood, Collapsed):
            theta = target.likelihood.complete(theta, settings.rng(Stream.MEAN_COEFFICIENTS), settings.cores)
        return spec.as_draws(route, theta, chains)

    if not spec.space.size:
        return package("fixed", target.space.constrain(np.empty((1, 0))), 1)
    if target.space.size:
        return fit_target(target, summit.modes, settings, package, partial(_pymc_sampler, spec, target.threads))
    # Only the mean's coefficients are free, and they have a closed form.
    if settings.is_point:
        return package(settings.method, target.space.constrain(np.empty((1, 0))), 1)
    return package("exact", target.space.constrain(np.empty((settings.chains * settings.draws, 0))), settings.chains)


def fit_spec(spec: Spec, approximation: str, settings: Settings) -> tuple[Spec, Draws]:
    """The spec with its solver, and its draws."""
    if isinstance(spec.observation, Latent):
        if settings.is_point:
            raise InputError(f"A GP with {spec.observation.words} has no point estimate. Use --method sample.")
        check_limit("rows for the exact GP", len(spec.rows))
        return spec, _pymc_sampler(spec, settings.cores).sample(settings)
    summit = find_summit(spec, approximation, settings)
    draws = _noting_the_floor(summit.spec, draw_from(summit, settings))
    if settings.is_point and _is_flat(summit.spec, draws, settings):
        draws.warnings.append("The fitted curve is flat: this estimate takes nearly all variation for noise.")
    return summit.spec, draws


def _is_flat(spec: Spec, draws: Draws, settings: Settings) -> bool:
    some = spec.rows[:: len(spec.rows) // 500 + 1]
    return bool(Predictor(spec, as_theta(draws.subset(1)), settings.cores).mean(some).std() < _FLAT * spec.rows.y.std())


def _noting_the_floor(spec: Spec, draws: Draws) -> Draws:
    theta = as_theta(draws.subset(1000))
    floor = spec.solver.floor(theta)
    if spec.rows.known.all() or np.mean(spec.observation.noise_variance(theta) < _AT_FLOOR * floor) <= 0.5:
        return draws
    text = (
        f"The noise reached its numerical floor, an sd of {np.sqrt(np.median(floor)):.2g}: the curve passes "
        "through every point."
    )
    if draws.is_point and draws.free["noise"]:
        return replace(draws, warnings=[*draws.warnings, text])
    return replace(draws, notes=[*draws.notes, text])
