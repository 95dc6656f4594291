"""Choose a large table's solver from the fitted length scales, and enlarge it until it agrees with the exact GP."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from howsure.core.parallel import progress
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp.hints import Hint
from howsure.gp.search import Summit, search
from howsure.gp.solvers import tiles
from howsure.gp.solvers.accuracy import CHECK_NEW_ROWS, CHECK_ROWS, Accuracy, errors
from howsure.gp.solvers.bases import HilbertBasis, InducingBasis, rank_needed
from howsure.gp.solvers.exact import Solver
from howsure.gp.solvers.low_rank import Compression
from howsure.gp.spec import Spec
from howsure.inference.modes import laplace
from howsure.inference.space import Theta, pick

_LEAST_PILOT_ROWS, PILOT_ROWS = 250, 700  # an exact fit to this many takes a second or two
RANKS = (400, 800, 1600, 1600)  # the most basis functions in each round
CARRIED_MODES = 2
_TILINGS, _SETTLED_MOVE = 4, 0.3  # tiling again stops once the mode moves less than this many prior sds
_CHEAPLY_PASSED_ROWS, _CHEAPLY_TILED_ROWS = 1600, 20_000
_SMALL_LOSS, _LARGE_LOSS = 0.02, 1.0  # of the curve's variance at any row, as a share of the noise's


def _affordable_rank(rows: int) -> int:
    """A basis of this size is some thirty times quicker than the exact solver."""
    return rows // 4


def _tolerance(full: Solver, theta: Theta) -> float:
    """What a basis loses must be small beside the curve's posterior variance, which falls with the rows."""
    return float(full.noise(theta)[0] * np.clip(5 / len(full.X), 1e-5, 1e-2))


def compresses(full: Solver, theta: Theta) -> bool:
    """Whether a basis for these parameters alone leaves room to spare."""
    most = _affordable_rank(len(full.X)) // 2
    return rank_needed(full.covariance, full.X, theta, _tolerance(full, theta) / 100, most) < most


def _rank(known: Summit, loss: float, most: int) -> int:
    """The inducing points that keep the loss below this share of the noise, if they are fewer than `most`."""
    full = known.spec.exact
    return rank_needed(full.covariance, full.X, known.best, loss * float(full.noise(known.best)[0]), most)


def pilot(spec: Spec, settings: Settings, hint: Hint | None) -> Summit:
    """Exact fits to a thin sample of all rows and to one dense patch. The thin one can take fine detail for noise."""
    full, rng = spec.exact, settings.rng(Stream.SIZING, 1)
    rows = int(np.clip(len(full.X) // 5, _LEAST_PILOT_ROWS, PILOT_ROWS))
    thin = rng.permutation(len(full.X))[: rows if len(full.X) > 2 * rows else None]
    found = [search(spec, settings, full.on_rows(thin), hint)]
    if len(full.X) > 2 * rows:
        distances = np.sum(((full.X - full.X[thin[0]]) / np.maximum(full.X.std(axis=0), 1e-300)) ** 2, axis=1)
        near = np.argpartition(distances, size := min(max(len(full.X) // 10, rows // 2), 20 * PILOT_ROWS))[:size]
        found.append(search(spec, settings, full.on_rows(rng.permutation(near)[: rows // 2]), None))
    noise = [full.noise(each.best)[0] for each in found]
    return found[-1] if noise[-1] < noise[0] / 2 else found[0]


def _solved(spec: Spec, settings: Settings, approximation: Compression | tiles.Tiles, hint: Hint) -> Summit:
    spec = replace(spec, approximation=approximation, accuracy=None)
    return search(spec, settings, spec.solver, hint)


def again(spec: Spec, settings: Settings, hint: Hint) -> Summit:
    """With the solver of a fit to another form of the same rows. Its accuracy is left to be `measured`."""
    found = hint.spec.approximation
    assert found is not None
    if isinstance(found, Compression) or not np.array_equal(spec.rows.y, hint.spec.rows.y):
        found = found.again(spec.exact, pick(hint.theta, [0]), settings.cores)
    return _solved(spec, settings, found, hint)


def _as_a_patch(order: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """Tiles of a thin sample would reach further than the real ones. So take a dense patch, its middle first."""
    ranks = np.argsort(np.argsort(np.sum((Z[order] - Z[order[0]]) ** 2, axis=1)))
    return order[np.argsort(np.digitize(ranks, [CHECK_ROWS // 3, CHECK_ROWS + CHECK_NEW_ROWS]), kind="stable")]


def measured(summit: Summit, settings: Settings, enlargements: int = 0, settled: bool = True) -> Summit:
    spec, theta = summit.spec, summit.best
    if (approximation := spec.approximation) is None or spec.accuracy is not None:
        return summit

    def like(exact: Solver) -> Solver:
        return approximation.again(exact, theta, settings.cores).solver(exact)

    order = settings.rng(Stream.SIZING, 0).permutation(len(spec.rows))
    if isinstance(approximation, tiles.Tiles):
        order = _as_a_patch(order, spec.rows.X * approximation.weights)
    found = errors(spec.exact, spec.solver, like, theta, order)
    return replace(summit, spec=replace(spec, accuracy=Accuracy(*found, enlargements, settled)))


def is_good(summit: Summit) -> bool:
    return summit.spec.accuracy is not None and summit.spec.accuracy.is_good


def is_largest(spec: Spec) -> bool:
    return not isinstance(spec.approximation, Compression) or spec.approximation.basis.size >= RANKS[-1]


def _with_basis(spec: Spec, settings: Settings, kind: str, known: Summit, enlargements: int, most: int) -> Summit:
    full, anchors, rng = spec.exact, _anchors(known), settings.rng(Stream.SIZING, 2)
    noise, tolerance = float(full.noise(anchors)[0]), _tolerance(full, anchors) / 10**enlargements
    basis: HilbertBasis | InducingBasis | None = None
    if kind != "inducing" and HilbertBasis.serves(full.covariance):
        basis = HilbertBasis.sized(full.covariance, full.X, anchors, tolerance, most if kind == "auto" else RANKS[-1])
    basis = basis or InducingBasis.sized(full.covariance, full.X, anchors, tolerance / 100, most, rng)
    found = _solved(spec, settings, Compression.of(basis, full, noise, settings.cores), known.hint(CARRIED_MODES))
    # A basis cut off at its cap holds the fit back, and looks accurate there. The fit must have stopped moving.
    return measured(found, settings, enlargements, basis.size < most or _within(found.best, anchors))


def compressed(spec: Spec, settings: Settings, known: Summit) -> Summit | None:
    """For a table that the exact solver could take: a basis, if a small one is accurate."""
    for enlargements in range(2 if compresses(spec.exact, known.best) else 0):
        known = _with_basis(spec, settings, "auto", known, enlargements, _affordable_rank(len(spec.rows)))
        if is_good(known):
            return known
    return None


def _tiled(spec: Spec, settings: Settings, known: Summit) -> Summit | None:
    """The length scales that one tiling finds show a better tiling."""
    for _ in range(_TILINGS):
        if (tiling := tiles.Tiles.of(spec.exact, known.best)) is None:
            return None
        before, known = known.modes[0].point, _solved(spec, settings, tiling, known.hint(CARRIED_MODES))
        if np.abs(known.modes[0].point - before).max(initial=0) < _SETTLED_MOVE:
            break
    return known


def approximate(spec: Spec, settings: Settings, kind: str, known: Summit) -> Summit:
    with progress("Sizing the approximation", len(RANKS), settings.progressbar) as advance:

        def enlarged(known: Summit, rounds: Sequence[int]) -> Summit:
            for enlargements in rounds:
                known = _with_basis(spec, settings, kind, known, enlargements, RANKS[enlargements])
                advance(1)
                if is_good(known):
                    break
            return known

        if kind != "auto" or len(spec.rows) > tiles.MOST_ROWS:
            return enlarged(known, range(len(RANKS)))
        return _tiles_or_basis(spec, settings, known, enlarged)


def _tiles_or_basis(
    spec: Spec, settings: Settings, known: Summit, enlarged: Callable[[Summit, Sequence[int]], Summit]
) -> Summit:
    """A basis that is too small hides the detail that it lacks, so tiles show how large one must be."""
    rows, rounds = len(spec.rows), range(len(RANKS))
    is_promising = rows > _CHEAPLY_TILED_ROWS or HilbertBasis.serves(spec.covariance)
    if is_promising and _rank(known, _SMALL_LOSS, RANKS[0]) < RANKS[0]:
        if is_good(known := enlarged(known, rounds[:1])):
            return known
        rounds = rounds[1:] or rounds
    if (tiled := _tiled(spec, settings, known)) is None:
        return enlarged(known, rounds)
    rank = _rank(tiled, _SMALL_LOSS, most := min(RANKS[-1], tiles.equal_rank(rows)))
    if rank >= most:
        tiled = measured(tiled, settings)
        if is_good(tiled) or _rank(tiled, _LARGE_LOSS, RANKS[-1]) >= RANKS[-1]:
            return tiled
    found = enlarged(tiled, [j for j in rounds if RANKS[j] > rank] or rounds[-1:])
    return found if is_good(found) else max(found, tiled, key=lambda each: each.modes[0].value)


def _within(theta: Theta, anchors: Theta) -> bool:
    """Whether no length scale has become clearly shorter than those that the basis was built for."""
    return all((theta[name] > 0.85 * anchors[name].min(axis=0)).all() for name in theta if name.endswith("lengthscale"))


def _anchors(known: Summit) -> Theta:
    """The mode, and points 2.5 posterior sds away for each parameter that shapes the kernel."""
    target, mode = known.target, known.modes[0]
    points = [mode.point]
    if target.space.size:
        root = np.asarray(laplace(target, mode).root)
        shaping = [j for j, name in enumerate(target.space.names) if "lengthscale" in name or "period" in name]
        steps = root[shaping] @ root.T / np.linalg.norm(root[shaping], axis=1, keepdims=True)
        # Moving them all at once needs a larger basis, but each anchor costs a pass over the rows.
        if len(steps) > (6 if len(known.spec.rows) <= _CHEAPLY_PASSED_ROWS else 3):
            steps = np.where(np.isin(np.arange(len(root)), shaping), np.linalg.norm(root, axis=1), 0)[None]
        steps = (
            2.5 * steps / np.maximum(1, 2.5 * np.abs(steps * target.space.scale).max(axis=1, keepdims=True, initial=0))
        )
        points += [*(mode.point + steps), *(mode.point - steps)]
    return target.space.constrain(np.array(points))
