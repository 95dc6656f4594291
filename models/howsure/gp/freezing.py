"""A large table whose form depends on the parameters: freeze its sites at the mode, so that any solver can take them.

The mode is found by turns. Given each row's cavity, the observation model's parameters and the sites follow without
any linear algebra. Given the sites, the kernel is fitted as for Normal noise, which gives new cavities. Many rows make
the two groups of parameters nearly independent, so each is then drawn by itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from howsure.core.parallel import chunks, thread_map
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp.mixtures import PIECE_CELLS, Normals
from howsure.gp.observations.base import Form, Tilted
from howsure.gp.prediction import Predictor
from howsure.gp.rows import Rows
from howsure.gp.search import Summit, roughly
from howsure.gp.solvers.frozen import Frozen
from howsure.gp.solvers.sites import REACH, matched, shortfall
from howsure.gp.spec import Spec
from howsure.inference.axes import draws_along_axes
from howsure.inference.modes import Mode, find_modes
from howsure.inference.space import Space, Theta, count_of, pick
from howsure.inference.target import Target

_REACHES = (3.0, *[REACH] * 9)  # of each round's sites
_SETTLED = 0.15  # the cavities' typical move, in their own sds. The next would be far smaller
_VARIANCE_STEP = (
    0.02  # sites' variances lie on a grid of this ratio, since a low-rank solver pays for each distinct one
)
_CHUNK_ROWS = 20_000
ERROR_DRAWS = 8

type Solve = Callable[[Spec, Summit | None], Summit]  # a Gaussian spec and any like fit, to its summit


@dataclass
class _GivenCavities:
    """The likelihood of the observation model's own parameters."""

    spec: Spec
    cavity: Normals
    cores: int | None

    @property
    def cells(self) -> int:
        return len(self.spec.rows)

    def each[T](self, theta: Theta, read: Callable[[Tilted, Rows, Normals], T]) -> list[T]:
        def piece(part: slice) -> T:
            rows, cavity = self.spec.rows[part], self.cavity.take(part)
            with np.errstate(all="ignore"):
                return read(self.spec.observation.tilted(theta, rows, cavity), rows, cavity)

        return thread_map(piece, chunks(self.cells, PIECE_CELLS), self.cores)

    def values(self, theta: Theta) -> np.ndarray:
        draws = (pick(theta, [draw]) for draw in range(count_of(theta)))
        return np.array([sum(self.each(one, lambda tilted, *_: tilted.log_density.sum())) for one in draws])

    def gradient(self, theta: Theta) -> tuple[float, Theta]:
        values, slopes = zip(*self.each(theta, lambda tilted, *_: (tilted.log_density.sum(), tilted.slopes())))
        return sum(values), {name: np.sum([slope[name] for slope in slopes], axis=0) for name in slopes[0]}

    def frozen(self, theta: Theta, reach: float) -> Frozen:
        def sites(tilted: Tilted, rows: Rows, cavity: Normals) -> np.ndarray:
            exact = matched(tilted, cavity, self.spec.observation.rough_form(theta, rows), reach)
            variances = np.exp(np.round(np.log(exact.variances) / _VARIANCE_STEP) * _VARIANCE_STEP)
            stretch = (cavity.variances + variances) / (cavity.variances + exact.variances)  # keeps the site's pull
            form = Form(cavity.means + stretch * (exact.targets - cavity.means), variances, exact.log_jacobian)
            return np.vstack([form.targets, variances, shortfall(tilted, cavity, form)])

        return Frozen(*np.hstack(self.each(theta, sites)))


def _cavities(spec: Spec, theta: Theta, cores: int | None) -> Normals:
    """Of all rows, at one draw."""
    positions = np.arange(len(spec.rows))
    parts = chunks(len(positions), _CHUNK_ROWS)
    found = thread_map(lambda part: Predictor(spec, theta, 1).without_each(positions[part]), parts, cores)
    variances = np.hstack([each.variances for each in found])
    return Normals(np.hstack([each.means for each in found]), np.maximum(variances, spec.solver.floor(theta)))


def freeze(spec: Spec, settings: Settings, solve: Solve) -> Summit:
    space = Space(spec.noise_parameters)
    summit, mode = solve(roughly(spec), None), Mode(np.zeros(space.size), 0.0, np.empty(0))
    cavity = _cavities(summit.spec, summit.best, settings.cores)
    for reach in _REACHES:
        given = _GivenCavities(spec, cavity, settings.cores)
        target = replace(Target.for_settings(space, given, settings), cores=1)
        mode = find_modes(target, mode.point[None])[0] if space.size else mode
        summit = solve(replace(spec, sites=given.frozen(space.constrain(mode.point[None]), reach)), summit)
        cavity = _cavities(summit.spec, summit.best, settings.cores)
        if reach == REACH and np.mean((cavity.means - given.cavity.means) ** 2 / cavity.variances) < _SETTLED**2:
            break
    return replace(summit, draw_noise=partial(_draw_noise, target, mode, settings))


def _draw_noise(target: Target, mode: Mode, settings: Settings, count: int) -> Theta:
    if settings.is_point or not target.space.size:
        return target.space.constrain(np.tile(mode.point, (count, 1)))
    return target.space.constrain(draws_along_axes(target, mode, count, settings.rng(Stream.NOISE_PARAMETERS)))


def frozen_error(summit: Summit, theta: Theta, cores: int | None) -> float:
    """The sd, over posterior draws, of what the log density gains when each row meets its own draw's cavity."""
    spec, errors = summit.spec, []
    assert isinstance(spec.sites, Frozen)
    sites = Normals(spec.sites.targets[None], spec.sites.variances[None])
    at_mode = _GivenCavities(spec, _cavities(spec, summit.best, cores), cores)
    for one in (pick(theta, [draw]) for draw in range(count_of(theta))):
        cavity = _cavities(spec, one, cores)
        by_sites = Normals(sites.means, sites.variances + cavity.variances).log_densities(cavity.means).sum()
        errors.append(_GivenCavities(spec, cavity, cores).values(one) - by_sites - at_mode.values(one))
    return float(np.std(errors))
