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
from howsure.core.parallel import chunks, progress, thread_map
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp.hints import Hint, carried
from howsure.gp.mixtures import PIECE_CELLS, Normals
from howsure.gp.observations.base import Form, Tilted
from howsure.gp.prediction import Predictor
from howsure.gp.rows import Rows
from howsure.gp.search import Summit, roughly
from howsure.gp.solvers.frozen import Frozen
from howsure.gp.solvers.sites import between, matched
from howsure.gp.solvers.tiles import Tiles
from howsure.gp.spec import Spec
from howsure.inference.axes import draws_along_axes
from howsure.inference.modes import Mode, ascend, laplace
from howsure.inference.space import Space, Theta, count_of, pick
from howsure.inference.target import Target

_REACH = 2.0  # of the weak sites. Were they further from their rows, a rough curve through them would be a false mode
_USUAL_ROUNDS, _MOST_ROUNDS = 5, 20
_STEP = 1e-3
_MOST_SHARE, _SWING = 0.8, 0.05  # of a new site; the product of two opposite moves of its log variance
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

    def wanted(self, theta: Theta) -> tuple[Form, np.ndarray]:
        """Each row's site, and its log density under its cavity."""

        def sites(tilted: Tilted, rows: Rows, cavity: Normals) -> np.ndarray:
            found = matched(tilted, cavity, self.spec.observation.rough_form(theta, rows), _REACH)
            return np.vstack([found.targets, found.variances, tilted.log_density])

        targets, variances, log_densities = np.hstack(self.each(theta, sites))
        return Form(targets, variances, np.zeros(1)), log_densities

    def frozen(self, exact: Form, log_densities: np.ndarray) -> Frozen:
        means, own = self.cavity.means[0], self.cavity.variances[0]
        variances = np.exp(np.round(np.log(exact.variances) / _VARIANCE_STEP) * _VARIANCE_STEP)
        gaps = (exact.targets - means) * (own + variances) / (own + exact.variances)  # keeps the site's pull
        return Frozen(means + gaps, variances, log_densities - normal_log_density(gaps, own + variances))


class _Damping:
    """Two rows that contradict each other would both give way at once, and then swing. Such rows move ever less."""

    def __init__(self, rows: int) -> None:
        self.shares, self.moves = np.full(rows, _MOST_SHARE), np.zeros(rows)

    def __call__(self, old: Frozen, wanted: Form) -> Form:
        moves = np.log(wanted.variances / old.variances)
        self.shares = np.minimum(self.shares * np.where(moves * self.moves < -_SWING, 0.4, 1.1), _MOST_SHARE)
        self.moves = moves
        return between(Form(old.targets, old.variances, np.zeros(1)), wanted, self.shares)


def _cavities(spec: Spec, theta: Theta, cores: int | None) -> Normals:
    """Of all rows, at one draw."""
    positions = np.arange(len(spec.rows))
    parts = chunks(len(positions), len(positions) if isinstance(spec.approximation, Tiles) else _CHUNK_ROWS)
    found = thread_map(lambda part: Predictor(spec, theta, cores).without_each(positions[part]), parts, cores)
    variances = np.hstack([each.variances for each in found])
    return Normals(np.hstack([each.means for each in found]), np.maximum(variances, spec.solver.floor(theta)))


def _first(spec: Spec, solve: Solve, hint: Hint | None) -> Summit:
    """With the sites of a finished fit to the same rows, or else with plain Normal noise."""
    if hint and isinstance(hint.spec.sites, Frozen) and np.array_equal(hint.spec.rows.y, spec.rows.y):
        return solve(replace(spec, sites=hint.spec.sites), hint)
    return solve(roughly(spec), hint)


def freeze(
    spec: Spec, settings: Settings, solve: Solve, check: Callable[[Summit], Summit], hint: Hint | None
) -> Summit:
    """`check` may enlarge the solver, once the sites have settled."""
    space, summit = Space(spec.noise_parameters), _first(spec, solve, hint)
    mode = Mode(carried(hint.theta, space)[0] if hint else np.zeros(space.size), 0.0, np.empty(0))
    cavity, has_sites = _cavities(summit.spec, summit.best, settings.cores), spec.observation.has_sites
    damped = _Damping(len(spec.rows))
    with progress("Settling the noise", _USUAL_ROUNDS, settings.progressbar) as advance:
        for _ in range(_MOST_ROUNDS):
            given, last = _GivenCavities(spec, cavity, settings.cores), mode
            target = replace(Target.for_settings(space, given, settings), cores=1)
            mode = laplace(target, ascend(target, mode.point, mode.precision)) if space.size else mode
            wanted, log_densities = given.wanted(space.constrain(mode.point[None]))
            if has_sites and isinstance(summit.spec.sites, Frozen):
                wanted = damped(summit.spec.sites, wanted)
            summit = solve(replace(spec, sites=given.frozen(wanted, log_densities)), summit.hint(is_thorough=True))
            cavity = _cavities(summit.spec, summit.best, settings.cores)
            moves = np.mean(np.minimum((cavity.means - given.cavity.means) ** 2 / cavity.variances, 1))
            rise = mode.value - target.values(last.point[None])[0] if space.size else 0
            advance(1)
            if moves < _SETTLED**2 and rise < _SETTLED_RISE:
                break
    summit = check(summit)
    if has_sites and summit.target.space.size:
        summit = _tilted(summit, space.constrain(mode.point[None]), settings.cores)
    return replace(summit, draw_noise=partial(_draw_noise, target, mode, settings))


def _shortfall(spec: Spec, theta: Theta, cores: int | None) -> float:
    """What the log density gains at one draw, when each row takes its site's place against that draw's cavity."""
    assert isinstance(spec.sites, Frozen)
    cavity = _cavities(spec, theta, cores)
    by_sites = normal_log_density(spec.sites.targets - cavity.means, spec.sites.variances + cavity.variances).sum()
    return float(_GivenCavities(spec, cavity, cores).values(theta)[0] - by_sites)


def _tilted(summit: Summit, noise: Theta, cores: int | None) -> Summit:
    """No site can widen a belief as a far row does. So the shortfall has a slope at the mode, which is added back."""
    target, mode = summit.target, summit.modes[0]

    def at(point: np.ndarray) -> float:
        return _shortfall(summit.spec, summit.best | target.space.constrain(point[None]) | noise, cores)

    middle, *moved = thread_map(at, np.vstack([mode.point, mode.point + _STEP * np.eye(len(mode.point))]), cores)
    target = replace(target, tilt=np.nan_to_num((np.array(moved) - middle) / _STEP))
    return replace(summit, target=target, modes=[ascend(target, mode.point, mode.precision)])


def _draw_noise(target: Target, mode: Mode, settings: Settings, count: int) -> Theta:
    if settings.is_point or not target.space.size:
        return target.space.constrain(np.tile(mode.point, (count, 1)))
    return target.space.constrain(draws_along_axes(target, mode, count, settings.rng(Stream.NOISE_PARAMETERS)))


def frozen_error(summit: Summit, theta: Theta, cores: int | None) -> float:
    """The sd, over posterior draws, of the part of the shortfall that the draws have not been told of."""
    spec, target = summit.spec, summit.target
    shortfalls = thread_map(lambda draw: _shortfall(spec, pick(theta, [draw]), cores), range(count_of(theta)), cores)
    by_noise = _GivenCavities(spec, _cavities(spec, summit.best, cores), cores).values(theta)
    return float(np.std(shortfalls - by_noise - np.sum(target.tilt * target.space.unconstrain(theta), axis=1)))
