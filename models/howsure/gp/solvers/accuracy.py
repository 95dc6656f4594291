"""How far an approximate solver's predictions lie from the exact GP's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from howsure.core.parallel import thread_map
from howsure.gp.solvers.exact import Solver
from howsure.inference.space import Theta

CHECK_ROWS, CHECK_NEW_ROWS = 3000, 400  # one exact prediction takes about a second
MEAN_TOLERANCE, SD_TOLERANCE = 0.03, 0.01  # in sds of a new observation
CURVE_TOLERANCE = 0.2  # in sds of the curve. A shift of this size leaves its 95% band holding 94.5%
DENSITY_TOLERANCE = 0.015  # nats a row


@dataclass
class Accuracy:
    """Root mean square differences from the exact GP at new rows, as shares of a new observation's sd.

    `curve_error` is the means' again, as a share of the curve's sd given all rows. `density_error` is what the
    likelihood loses for each row. A fit of format 1 has neither.
    """

    rows: int
    mean_error: float
    sd_error: float
    curve_error: float | None
    density_error: float | None
    enlargements: int
    settled: bool = True

    @property
    def is_good(self) -> bool:
        near_observations = self.mean_error <= MEAN_TOLERANCE and self.sd_error <= SD_TOLERANCE
        near_curve = (self.curve_error or 0) <= CURVE_TOLERANCE
        return self.settled and near_observations and near_curve and (self.density_error or 0) <= DENSITY_TOLERANCE


def errors(
    full: Solver,
    ours: Solver,
    make: Callable[[Solver], Solver],
    theta: Theta,
    order: np.ndarray,
) -> tuple[int, float, float, float, float]:
    """Compare predictions at the first rows in that order, from both solvers trained on the next."""
    new, rows = np.split(order[: CHECK_ROWS + CHECK_NEW_ROWS], [min(CHECK_NEW_ROWS, max(1, len(order) // 5))])
    exact = full.on_rows(rows)
    gram = ours.grams(theta)[1][0]
    c = np.r_[1, -np.linalg.lstsq(gram[1:, 1:], gram[1:, 0])[0]][None]
    like, belief = make(exact), np.outer(c, c)
    jobs = [partial(exact.moments(full.X[new]), theta, c), partial(exact.grams, theta)]
    (mean, variance), exact_grams = thread_map(lambda job: job(), jobs, ours.cores)
    our_mean, our_variance = like.moments(full.X[new])(theta, c)
    sd, our_sd = (np.sqrt(v + full.noise(theta) + full.known[new]) for v in (variance, our_variance))
    mean_error, sd_error = (float(np.sqrt(np.mean((gap / sd) ** 2))) for gap in (our_mean - mean, our_sd - sd))
    # The error stays as the rows grow, while the curve's sd shrinks.
    curve_error = float(np.sqrt(np.mean((our_mean - mean) ** 2 / ours.moments(full.X[new])(theta, c)[1])))
    deviances = [logdet[0] + np.vdot(gram, belief) for logdet, gram in (exact_grams, like.grams(theta))]
    return len(rows), mean_error, sd_error, curve_error, max(0.0, float(np.diff(deviances)[0]) / (2 * len(rows)))
