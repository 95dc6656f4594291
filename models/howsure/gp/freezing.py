"""A large table whose form depends on the parameters: freeze its sites at the mode, so that any solver can take them.

The mode is found by turns. Given each row's cavity, the observation model's parameters and the sites follow without
any linear algebra. Given the sites, the kernel is fitted as for Normal noise, which gives new cavities. Many rows make
the two groups of parameters nearly independent, so each is then drawn by itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from howsure.core.arithmetic import normal_log_density
from howsure.core.parallel import chunks, thread_map
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp.hints import Hint, carried
from howsure.gp.mixtures import PIECE_CELLS, Normals
from howsure.gp.observations.base import Form, Tilted
from howsure.gp.prediction import Predictor
from howsure.gp.rows import Rows
from howsure.gp.search import Summit, roughly
from howsure.gp.solvers.frozen import Frozen
from howsure.gp.solvers.sites import REACH, between, matched
from howsure.gp.solvers.tiles import Tiles
from howsure.gp.spec import Spec
from howsure.inference.axes import draws_along_axes
from howsure.inference.modes import Mode, ascend, laplace
from howsure.inference.space import Space, Theta, count_of, pick
from howsure.inference.target import Target

_REACHES = (2.0, 6.0, *[REACH] * 18)  # of each round's sites
_DAMPING = 0.8  # or two rows that contradict each other would both give way at once
_SETTLED = 0.15  # the cavities' typical move, in their own sds. The next would be far smaller
_SETTLED_RISE = 0.02  # nats that the observation model's parameters gained
_VARIANCE_STEP = 0.02  # the ratio of a grid for the sites' variances, since a low-rank solver pays for each one
_CHUNK_ROWS = 20_000
ERROR_DRAWS = 8

type Solve = Callable[[Spec, Hint | None], Summit]  # for a spec with a fixed form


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

    def frozen(self, theta: Theta, reach: float, before: Frozen | None) -> Frozen:
        def sites(tilted: Tilted, rows: Rows, cavity: Normals) -> np.ndarray:
            found = matched(tilted, cavity, self.spec.observation.rough_form(theta, rows), reach)
            return np.vstack([found.targets, found.variances, tilted.log_density])

        targets, variances, log_densities = np.hstack(self.each(theta, sites))
        exact, means, own = Form(targets, variances, np.zeros(1)), self.cavity.means[0], self.cavity.variances[0]
        if before is not None:
            exact = between(Form(before.targets, before.variances, np.zeros(1)), exact, _DAMPING)
        variances = np.exp(np.round(np.log(exact.variances) / _VARIANCE_STEP) * _VARIANCE_STEP)
        gaps = (exact.targets - means) * (own + variances) / (own + exact.variances)  # keeps the site's pull
        return Frozen(means + gaps, variances, log_densities - normal_log_density(gaps, own + variances))


def _cavities(spec: Spec, theta: Theta, cores: int | None) -> Normals:
    """Of all rows, at one draw."""
    positions = np.arange(len(spec.rows))
    parts = chunks(len(positions), len(positions) if isinstance(spec.approximation, Tiles) else _CHUNK_ROWS)
    found = thread_map(lambda part: Predictor(spec, theta, 1).without_each(positions[part]), parts, cores)
    variances = np.hstack([each.variances for each in found])
    return Normals(np.hstack([each.means for each in found]), np.maximum(variances, spec.solver.floor(theta)))


def freeze(spec: Spec, settings: Settings, solve: Solve, hint: Hint | None) -> Summit:
    space = Space(spec.noise_parameters)
    start = carried(hint.theta, space)[0] if hint else np.zeros(space.size)
    summit, mode = solve(roughly(spec), hint), Mode(start, 0.0, np.empty(0))
    cavity = _cavities(summit.spec, summit.best, settings.cores)
    for reach in _REACHES if spec.observation.has_sites else _REACHES[2:]:
        given, last = _GivenCavities(spec, cavity, settings.cores), mode
        target = replace(Target.for_settings(space, given, settings), cores=1)
        mode = laplace(target, ascend(target, mode.point, mode.precision)) if space.size else mode
        before = summit.spec.sites if spec.observation.has_sites and isinstance(summit.spec.sites, Frozen) else None
        sites = given.frozen(space.constrain(mode.point[None]), reach, before)
        summit = solve(replace(spec, sites=sites), summit.hint(is_thorough=True))
        cavity = _cavities(summit.spec, summit.best, settings.cores)
        moves = np.mean(np.minimum((cavity.means - given.cavity.means) ** 2 / cavity.variances, 1))
        rise = mode.value - target.values(last.point[None])[0] if space.size else 0
        if reach == REACH and moves < _SETTLED**2 and rise < _SETTLED_RISE:
            break
    return replace(summit, draw_noise=partial(_draw_noise, target, mode, settings))


def _draw_noise(target: Target, mode: Mode, settings: Settings, count: int) -> Theta:
    if settings.is_point or not target.space.size:
        return target.space.constrain(np.tile(mode.point, (count, 1)))
    return target.space.constrain(draws_along_axes(target, mode, count, settings.rng(Stream.NOISE_PARAMETERS)))


def frozen_error(summit: Summit, theta: Theta, cores: int | None) -> float:
    """The sd, over posterior draws, of what the log density gains when each row meets its own draw's cavity."""
    spec = summit.spec
    assert isinstance(spec.sites, Frozen)
    sites = Normals(spec.sites.targets[None], spec.sites.variances[None])
    at_mode = _GivenCavities(spec, _cavities(spec, summit.best, cores), cores)

    def error(one: Theta) -> np.ndarray:
        cavity = _cavities(spec, one, cores)
        by_sites = Normals(sites.means, sites.variances + cavity.variances).log_densities(cavity.means).sum()
        return _GivenCavities(spec, cavity, cores).values(one) - by_sites - at_mode.values(one)

    return float(np.std(thread_map(error, (pick(theta, [draw]) for draw in range(count_of(theta))), cores)))
