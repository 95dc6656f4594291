"""Size an approximation from the fitted length scales, and enlarge it until it agrees with the exact GP."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from howsure.core.parallel import progress
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp.solvers import tiles
from howsure.gp.solvers.bases import HilbertBasis, InducingBasis
from howsure.gp.solvers.exact import Solver
from howsure.gp.solvers.low_rank import Compression
from howsure.inference.modes import Mode, laplace
from howsure.inference.space import Theta
from howsure.inference.target import Target

_LEAST_PILOT_ROWS, PILOT_ROWS = 250, 700  # an exact fit to this many takes a second or two
CHECK_ROWS, CHECK_NEW_ROWS = 3000, 400  # likewise, one exact prediction
RANKS = (400, 800, 1600, 1600)  # the most basis functions in each round
MEAN_TOLERANCE, SD_TOLERANCE = 0.03, 0.01  # in sds of a new observation
CURVE_TOLERANCE = 0.2  # in sds of the curve. A shift of this size leaves its 95% band holding 94.5%
_TILINGS, _SETTLED_MOVE = 3, 0.3  # tiling again stops once the mode moves less than this many prior sds

# A solver and optional starting points, to its target and that target's modes.
type Search = Callable[[Solver, np.ndarray | None], tuple[Target, list[Mode]]]


@dataclass
class Accuracy:
    """Root mean square differences from the exact GP at new rows, as shares of a new observation's sd.

    `curve_error` is the means' again, as a share of the curve's sd given all rows. A fit of format 1 has none.
    """

    rows: int
    mean_error: float
    sd_error: float
    curve_error: float | None
    enlargements: int
    settled: bool = True

    @property
    def is_good(self) -> bool:
        near_observations = self.mean_error <= MEAN_TOLERANCE and self.sd_error <= SD_TOLERANCE
        return self.settled and near_observations and (self.curve_error or 0) <= CURVE_TOLERANCE


@dataclass
class Attempt:
    approximation: Compression | tiles.Tiles
    accuracy: Accuracy
    target: Target
    modes: list[Mode]


def affordable_rank(rows: int) -> int:
    """A basis of this size is some thirty times quicker than the exact solver."""
    return rows // 4


def _tolerance(full: Solver, theta: Theta) -> float:
    """What a basis loses must be small beside the curve's posterior variance, which falls with the rows."""
    return float(full.noise(theta)[0] * np.clip(5 / len(full.X), 1e-5, 1e-2))


def compresses(full: Solver, theta: Theta) -> bool:
    """Whether a basis for these parameters alone leaves room to spare."""
    most, rng = affordable_rank(len(full.X)), Stream.SIZING.same_for_all()
    return InducingBasis.sized(full.covariance, full.X, theta, _tolerance(full, theta) / 100, most, rng).size < most / 2


def approximate(
    full: Solver, search: Search, kind: str, settings: Settings, known: tuple[Target, list[Mode]], ranks: Sequence[int]
) -> Attempt:
    """`known` is a like fit with the same parameters, and `ranks` has the most basis functions in each round."""
    rng = settings.rng(Stream.SIZING)

    def attempt(make: Callable[[Solver], Compression | tiles.Tiles], modes: list[Mode], enlargements: int) -> Attempt:
        approximation = make(full)
        solver = approximation.solver(full)
        target, modes = search(solver, np.array([mode.point for mode in modes[:2]]))
        errors = _measure(full, solver, make, _at(target, modes[0]), settings.rng(Stream.SIZING, 0))
        return Attempt(approximation, Accuracy(*errors, enlargements), target, modes)

    with progress("Sizing the approximation", None, settings.progressbar):
        target, modes = known
        for enlargements, most in enumerate(ranks):
            anchors = _anchors(target, modes[0])
            noise, tolerance = float(full.noise(anchors)[0]), _tolerance(full, anchors) / 10**enlargements
            basis: HilbertBasis | InducingBasis | None = None
            if kind != "inducing" and HilbertBasis.serves(full.covariance):
                basis = HilbertBasis.sized(
                    full.covariance, full.X, anchors, tolerance, most if kind == "auto" else RANKS[-1]
                )
            basis = basis or InducingBasis.sized(full.covariance, full.X, anchors, tolerance / 100, most, rng)
            best = attempt(partial(Compression.of, basis, reference=noise, cores=settings.cores), modes, enlargements)
            # A basis cut off at its cap holds the fit back, and looks accurate there. The fit must have stopped moving.
            best.accuracy.settled = basis.size < most or _within(_at(best.target, best.modes[0]), anchors)
            target, modes = best.target, best.modes
            if best.accuracy.is_good:
                return best
        for _ in range(_TILINGS if ranks is RANKS and kind == "auto" and len(full.X) <= tiles.MOST_ROWS else 0):
            # The length scales that one tiling finds show a better tiling.
            if (tiling := tiles.Tiles.of(full, _at(target, modes[0]))) is None:
                break
            tried = attempt(lambda _, tiling=tiling: tiling, modes, best.accuracy.enlargements)  # type: ignore[misc]
            moved = np.abs(tried.modes[0].point - modes[0].point).max(initial=0)
            target, modes = tried.target, tried.modes
            best = max(best, tried, key=lambda each: each.modes[0].value)  # both are densities of the same rows
            if moved < _SETTLED_MOVE:
                break
    return best


def _within(theta: Theta, anchors: Theta) -> bool:
    """Whether no length scale has become clearly shorter than those that the basis was built for."""
    return all((theta[name] > 0.85 * anchors[name].min(axis=0)).all() for name in theta if name.endswith("lengthscale"))


def _at(target: Target, mode: Mode) -> Theta:
    return target.space.constrain(mode.point[None])


def pilot(full: Solver, search: Search, settings: Settings) -> tuple[Target, list[Mode]]:
    """Exact fits to a thin sample of all rows and to one dense patch. The thin one can take fine detail for noise."""
    rng, rows = settings.rng(Stream.SIZING, 1), int(np.clip(len(full.X) // 5, _LEAST_PILOT_ROWS, PILOT_ROWS))
    thin = rng.permutation(len(full.X))[: rows if len(full.X) > 2 * rows else None]
    found = [search(full.on_rows(thin), None)]
    if len(full.X) > 2 * rows:
        distances = np.sum(((full.X - full.X[thin[0]]) / np.maximum(full.X.std(axis=0), 1e-300)) ** 2, axis=1)
        near = np.argpartition(distances, size := min(max(len(full.X) // 10, rows // 2), 20 * PILOT_ROWS))[:size]
        found.append(search(full.on_rows(rng.permutation(near)[: rows // 2]), None))
    noise = [full.noise(_at(target, modes[0]))[0] for target, modes in found]
    return found[-1] if noise[-1] < noise[0] / 2 else found[0]


def _anchors(target: Target, mode: Mode) -> Theta:
    """The mode, and points 2.5 posterior sds away for each parameter that shapes the kernel."""
    points = [mode.point]
    if target.space.size:
        root = np.asarray(laplace(target, mode).root)
        shaping = [j for j, name in enumerate(target.space.names) if "lengthscale" in name or "period" in name]
        steps = root[shaping] @ root.T / np.linalg.norm(root[shaping], axis=1, keepdims=True)
        if len(steps) > 6:  # with many inputs, move them all at once
            steps = np.where(np.isin(np.arange(len(root)), shaping), np.linalg.norm(root, axis=1), 0)[None]
        steps = (
            2.5 * steps / np.maximum(1, 2.5 * np.abs(steps * target.space.scale).max(axis=1, keepdims=True, initial=0))
        )
        points += [*(mode.point + steps), *(mode.point - steps)]
    return target.space.constrain(np.array(points))


def _measure(
    full: Solver,
    ours: Solver,
    make: Callable[[Solver], Compression | tiles.Tiles],
    theta: Theta,
    rng: np.random.Generator,
) -> tuple[int, float, float, float]:
    """Train both solvers on the same sample of rows, and compare their predictions at other rows."""
    order = rng.permutation(len(full.X))
    new, rows = np.split(order[: CHECK_ROWS + CHECK_NEW_ROWS], [min(CHECK_NEW_ROWS, max(1, len(order) // 5))])
    exact = full.on_rows(rows)
    gram = exact.grams(theta)[1][0]
    c = np.r_[1, -np.linalg.lstsq(gram[1:, 1:], gram[1:, 0])[0]][None]
    (mean, variance), (our_mean, our_variance) = (
        s.moments(full.X[new])(theta, c) for s in (exact, make(exact).solver(exact))
    )
    sd, our_sd = (np.sqrt(v + full.noise(theta) + full.known[new]) for v in (variance, our_variance))
    mean_error, sd_error = (float(np.sqrt(np.mean((gap / sd) ** 2))) for gap in (our_mean - mean, our_sd - sd))
    # The error stays as the rows grow, while the curve's sd shrinks.
    curve_variance = ours.moments(full.X[new])(theta, c)[1]
    return len(rows), mean_error, sd_error, float(np.sqrt(np.mean((our_mean - mean) ** 2 / curve_variance)))
