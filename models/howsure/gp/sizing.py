"""Size a low-rank basis from the fitted length scales, and enlarge it until it agrees with the exact GP."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from howsure.codec import storable
from howsure.gp.bases import HilbertBasis, InducingBasis
from howsure.gp.low_rank import Compression
from howsure.gp.solver import Solver
from howsure.inference.modes import Mode, laplace
from howsure.inference.settings import Settings
from howsure.inference.space import Theta, pick
from howsure.inference.target import Target
from howsure.parallel import progress

PILOT_ROWS = 700
CHECK_ROWS, CHECK_NEW_ROWS = 3000, 400
RANKS = (400, 800, 1600, 1600)  # the most basis functions in each round
MEAN_TOLERANCE, SD_TOLERANCE = 0.03, 0.01

# A solver and optional starting points, to its target and that target's modes.
type Search = Callable[[Solver, np.ndarray | None], tuple[Target, list[Mode]]]


@storable
@dataclass
class Accuracy:
    """Root mean square differences from the exact GP at new rows, as shares of a new observation's sd."""

    rows: int
    mean_error: float
    sd_error: float
    enlargements: int = 0

    @property
    def is_good(self) -> bool:
        return self.mean_error <= MEAN_TOLERANCE and self.sd_error <= SD_TOLERANCE


def fit_low_rank(
    full: Solver, search: Search, kind: str, settings: Settings
) -> tuple[Compression, Accuracy, Target, list[Mode]]:
    rng = settings.rng(3)
    with progress("Sizing the approximation", None, settings.progressbar):
        target, modes = _pilot(full, search, rng)
        for enlargements, most in enumerate(RANKS):
            anchors = _anchors(target, modes[0])
            reference = float(full.noise(anchors)[0])
            # What the basis loses must be small beside the curve's posterior variance, which falls with the rows.
            tolerance = reference * np.clip(5 / len(full.X), 1e-5, 1e-2) / 10**enlargements
            basis: HilbertBasis | InducingBasis | None = None
            if kind != "inducing" and HilbertBasis.serves(full.covariance):
                basis = HilbertBasis.sized(
                    full.covariance, full.X, anchors, tolerance, most if kind == "auto" else RANKS[-1]
                )
            basis = basis or InducingBasis.sized(full.covariance, full.X, anchors, tolerance, most, rng)
            compression = Compression.of(basis, full, reference, settings.cores)
            target, modes = search(compression.solver(full), np.array([mode.point for mode in modes[:2]]))
            accuracy = _measure(full, basis, target.space.constrain(modes[0].point[None]), rng, settings.cores)
            accuracy.enlargements = enlargements
            if accuracy.is_good:
                break
    return compression, accuracy, target, modes


def _pilot(full: Solver, search: Search, rng: np.random.Generator) -> tuple[Target, list[Mode]]:
    """Exact fits to a thin sample of all rows and to one dense patch. The thin one can take fine detail for noise."""
    thin = rng.permutation(len(full.X))[:PILOT_ROWS]
    found = [search(full.on_rows(thin), None)]
    if len(full.X) > 2 * PILOT_ROWS:
        distances = np.sum(((full.X - full.X[thin[0]]) / np.maximum(full.X.std(axis=0), 1e-300)) ** 2, axis=1)
        near = np.argpartition(distances, size := min(len(full.X) // 10, 20 * PILOT_ROWS))[:size]
        found.append(search(full.on_rows(rng.permutation(near)[: PILOT_ROWS // 2]), None))
    noise = [full.noise(target.space.constrain(modes[0].point[None]))[0] for target, modes in found]
    return found[-1] if noise[-1] < noise[0] / 2 else found[0]


def _anchors(target: Target, mode: Mode) -> Theta:
    """The mode, and points 2.5 posterior sds away for each parameter that shapes the kernel."""
    points = [mode.point]
    if target.space.size:
        root = np.asarray(laplace(target, mode).root)
        shaping = [j for j, name in enumerate(target.space.names) if "lengthscale" in name or "period" in name]
        steps = root[shaping] @ root.T / np.linalg.norm(root[shaping], axis=1, keepdims=True)
        if len(steps) > 6:  # with many inputs, move them all at once
            steps = np.isin(np.arange(len(root)), shaping) * np.linalg.norm(root, axis=1)[None]
        steps = (
            2.5 * steps / np.maximum(1, 2.5 * np.abs(steps * target.space.scale).max(axis=1, keepdims=True, initial=0))
        )
        points += [*(mode.point + steps), *(mode.point - steps)]
    return target.space.constrain(np.array(points))


def _measure(
    full: Solver, basis: HilbertBasis | InducingBasis, theta: Theta, rng: np.random.Generator, cores: int | None
) -> Accuracy:
    """Train both solvers on the same sample of rows, and compare their predictions at other rows."""
    order = rng.permutation(len(full.X))
    new, rows = np.split(order[: CHECK_ROWS + CHECK_NEW_ROWS], [min(CHECK_NEW_ROWS, max(1, len(order) // 5))])
    exact, theta = full.on_rows(rows), pick(theta, slice(0, 1))
    noise = float(full.noise(theta)[0])
    gram = exact.grams(theta)[1][0]
    c = np.r_[1, -np.linalg.lstsq(gram[1:, 1:], gram[1:, 0])[0]][None]
    approximate = Compression.of(basis, exact, noise, cores).solver(exact)
    (mean, variance), (our_mean, our_variance) = (s.moments(full.X[new])(theta, c) for s in (exact, approximate))
    sd, our_sd = (np.sqrt(v + noise + full.known[new]) for v in (variance, our_variance))
    return Accuracy(len(rows), *(float(np.sqrt(np.mean((gap / sd) ** 2))) for gap in (our_mean - mean, our_sd - sd)))
