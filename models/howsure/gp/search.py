"""The modes of a GP's posterior, for a given solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from howsure.core.draws import Draws
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp.hints import Hint
from howsure.gp.likelihood import Collapsed, Marginal
from howsure.gp.observations.normal import Normal
from howsure.gp.rows import Rows
from howsure.gp.solvers.exact import Solver
from howsure.gp.solvers.frozen import Frozen
from howsure.gp.solvers.sites import SiteSolver
from howsure.gp.spec import Spec
from howsure.gp.starts import starting_points
from howsure.inference.modes import Mode, find_modes, laplace
from howsure.inference.space import Space, Theta, as_theta, count_of, pick
from howsure.inference.target import Target

_SITE_ROUGHNESS = 0.003  # nats, by which the sites' density and its gradient may disagree
_SCOUTED_ROWS = 3000
_DRAWS_A_PARAMETER = 10  # for a covariance


@dataclass(frozen=True)
class Summit:
    """A spec with its solver settled, and the modes of its posterior, highest first."""

    spec: Spec
    target: Target
    modes: list[Mode]
    rows: int  # that the target has, which may be only some of the spec's
    draw_noise: Callable[[int], Theta] | None = None  # the parameters that frozen sites have taken out of the target

    @cached_property
    def best(self) -> Theta:
        return with_mean(self.target, self.modes[0].point)

    def hint(self, modes: int | None = 1, is_thorough: bool = False) -> Hint:
        first = self.modes[0]
        if first.root is None and self.target.prior:
            laplace(self.target, first)
        theta = with_mean(self.target, np.array([mode.point for mode in self.modes[:modes]]))
        return Hint(self.spec, theta, self.target.space, first.precision, self.rows, is_thorough)


def searched_space(spec: Spec) -> Space:
    """Without the parameters that are drawn afterwards."""
    apart = spec.mean_parameters if Collapsed.applies(spec.mean_parameters) else []
    if isinstance(spec.sites, Frozen):
        apart += spec.noise_parameters
    return Space([p for p in spec.parameters if p not in apart])


def target_of(spec: Spec, settings: Settings, solver: Solver) -> Target:
    mean, solver.cores = spec.mean_parameters, settings.cores
    likelihood = Collapsed(solver, mean, settings.method) if Collapsed.applies(mean) else Marginal(solver)
    target = Target.for_settings(searched_space(spec), likelihood, settings)
    if spec.is_recursive:  # a gradient takes two passes for each parameter, and so many rows leave one hill
        return replace(target, affords_gradients=len(solver.X) <= _SCOUTED_ROWS)
    return replace(target, roughness=_SITE_ROUGHNESS) if isinstance(solver, SiteSolver) else target


def search(spec: Spec, settings: Settings, solver: Solver, hint: Hint | None, is_wide: bool = False) -> Summit:
    """From the hint. Without one, or if the search `is_wide`, from the usual starts."""
    target, rows = target_of(spec, settings, solver), len(solver.X)
    if not (space := target.space).size:
        modes = [Mode(np.empty(0), float(target.values(np.empty((1, 0)))[0]), np.empty(0, dtype=bool))]
    elif hint is not None and (spec.is_recursive or not is_wide):
        modes = find_modes(target, hint.starts(spec, space), hint.precision_in(spec, space, rows))
    elif spec.is_recursive:  # the priors tell a series' terms apart, so they do not swap roles
        modes = find_modes(target, np.zeros((1, space.size)))
    else:
        starts = starting_points(target, spec.covariance, solver.X, solver.targets[0], settings.rng(Stream.STARTS))
        modes = find_modes(target, np.vstack([starts, hint.starts(spec, space)]) if hint else starts)
    return Summit(spec, target, modes, rows)


def with_mean(target: Target, points: np.ndarray) -> Theta:
    """All parameters at one or more points of a target, with the mean's coefficients at their best."""
    theta = target.space.constrain(np.atleast_2d(points))
    return target.likelihood.complete(theta, None, 1) if isinstance(target.likelihood, Collapsed) else theta


def hint_from(spec: Spec, draws: Draws) -> Hint:
    """The likeliest draw of a finished fit, and the spread of them all."""
    space, theta = searched_space(spec), as_theta(draws.subset(int(np.prod(draws.shape))))
    precision = None
    if space.size and count_of(theta) > _DRAWS_A_PARAMETER * space.size:
        precision = np.linalg.pinv(np.atleast_2d(np.cov(space.unconstrain(theta).T)))
    return Hint(spec, pick(theta, [np.argmax(draws.stats.get("lp", 0))]), space, precision, len(spec.rows), True)


def roughly(spec: Spec) -> Spec:
    """The same curve through the typical form's targets, with plain Normal noise. Its modes are quick to find."""
    targets = spec.observation.typical_form(spec.rows).targets
    noise = Normal().parameters(float(targets.std()) or 1.0, ())
    parameters = [p for p in spec.parameters if p not in spec.noise_parameters] + noise
    rows = Rows.of(spec.rows.X, targets, np.zeros(len(targets)))
    return replace(spec, observation=Normal(), rows=rows, parameters=parameters)
