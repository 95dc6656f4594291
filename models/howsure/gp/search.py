"""The modes of a GP's posterior, for a given solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp.likelihood import Collapsed, Marginal
from howsure.gp.observations.normal import Normal
from howsure.gp.rows import Rows
from howsure.gp.solvers.exact import Solver
from howsure.gp.solvers.frozen import Frozen
from howsure.gp.solvers.sites import SiteSolver
from howsure.gp.spec import Spec
from howsure.gp.starts import starting_points
from howsure.inference.modes import Mode, find_modes
from howsure.inference.space import Space, Theta
from howsure.inference.target import Target

_SITE_ROUGHNESS = 0.003  # nats, by which the sites' density and its gradient may disagree
_SCOUTED_ROWS = 3000


@dataclass(frozen=True)
class Summit:
    """A spec with its solver settled, and the modes of its posterior, highest first."""

    spec: Spec
    target: Target
    modes: list[Mode]
    draw_noise: Callable[[int], Theta] | None = None  # the parameters that frozen sites have taken out of the target

    @property
    def best(self) -> Theta:
        return with_mean(self.target, self.modes[0].point)


def searched_space(spec: Spec) -> Space:
    """Without the parameters that are drawn afterwards."""
    apart = spec.mean_parameters if Collapsed.applies(spec.mean_parameters) else []
    if isinstance(spec.sites, Frozen):
        apart += spec.noise_parameters
    return Space([p for p in spec.parameters if p not in apart])


def target_of(spec: Spec, settings: Settings, solver: Solver) -> Target:
    mean = spec.mean_parameters
    likelihood = Collapsed(solver, mean, settings.method) if Collapsed.applies(mean) else Marginal(solver)
    target = Target.for_settings(searched_space(spec), likelihood, settings)
    if spec.is_recursive:  # a gradient takes two passes for each parameter, and so many rows leave one hill
        return replace(target, affords_scouts=len(solver.X) <= _SCOUTED_ROWS)
    return replace(target, roughness=_SITE_ROUGHNESS) if isinstance(solver, SiteSolver) else target


def search(
    spec: Spec, settings: Settings, solver: Solver, starts: np.ndarray | None, hint: Theta | None = None
) -> tuple[Target, list[Mode]]:
    """Without `starts`, from the usual ones and the hint."""
    target = target_of(spec, settings, solver)
    if not target.space.size:
        return target, [Mode(np.empty(0), float(target.values(np.empty((1, 0)))[0]), np.empty(0, dtype=bool))]
    if starts is None and spec.is_recursive:  # the priors tell a series' terms apart, so they do not swap roles
        starts = carried(hint or {}, target.space)
    if starts is None:
        starts = starting_points(target, spec.covariance, solver.X, solver.targets[0], settings.rng(Stream.STARTS))
        starts = np.vstack([starts, carried(hint, target.space)]) if hint else starts
    return target, find_modes(target, starts)


def with_mean(target: Target, point: np.ndarray) -> Theta:
    """All parameters at one point of a target, with the mean's coefficients at their best."""
    theta = target.space.constrain(point[None])
    return target.likelihood.complete(theta, None, 1) if isinstance(target.likelihood, Collapsed) else theta


def carried(theta: Theta, space: Space) -> np.ndarray:
    """A point of this space with another model's values where it has the same parameters, and the centre elsewhere."""
    centre = space.constrain(np.zeros((1, space.size)))
    shared = {name: theta[name] for name in centre if name in theta and theta[name].shape == centre[name].shape}
    return space.unconstrain(centre | shared)


def roughly(spec: Spec) -> Spec:
    """The same curve through the typical form's targets, with plain Normal noise. Its modes are quick to find."""
    targets = spec.observation.typical_form(spec.rows).targets
    noise = Normal().parameters(float(targets.std()) or 1.0, ())
    parameters = [p for p in spec.parameters if p not in spec.noise_parameters] + noise
    rows = Rows.of(spec.rows.X, targets, np.zeros(len(targets)))
    return replace(spec, observation=Normal(), rows=rows, parameters=parameters)
