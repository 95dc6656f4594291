"""Noise that is Normal once its variance has been stretched by a hidden factor. Student's t is such a mixture."""

from collections.abc import Callable

import numpy as np
from scipy.special import digamma, gammainccinv, gammaln, ndtr, ndtri, stdtrit

from howsure.core.arithmetic import log_sum_exp, normal_log_density
from howsure.gp.mixtures import Mixture, Normals, by_pieces, hermite
from howsure.gp.observations.base import Tilted
from howsure.inference.space import Theta

_GRID = np.linspace(0, 1, 18)[:, None, None]  # over the log stretch. Tests hold each row's log density to 0.03
_NODES, _NODE_WEIGHTS = hermite(12)  # for the cdf, which tests hold to 0.003
_CENTRAL = 0.975


def mixed(
    residuals: np.ndarray,
    curve_variances: np.ndarray,
    squares: np.ndarray,
    freedom: np.ndarray | None,
    pullback: Callable[[np.ndarray, np.ndarray], Theta] | None = None,
) -> Tilted:
    """Student-t noise with these squared scales, or without `freedom` Normal noise, around a Normal curve."""
    stretch, log_weights, by_freedom = np.ones((1, 1, 1)), np.zeros(1), None
    if freedom is not None:
        stretch, log_weights, by_freedom = _stretches(residuals**2, curve_variances, squares, freedom)
    noise = squares * stretch
    total = curve_variances + noise
    terms = log_weights + normal_log_density(residuals, total)
    log_density, gain = log_sum_exp(terms), curve_variances / total
    weights = np.exp(terms - log_density)

    def slopes() -> Theta:
        assert pullback is not None
        shares = weights / total
        by_squares = np.sum(shares * stretch * (residuals**2 / total - 1), axis=0)[0] / 2
        result = pullback(-(shares.sum(axis=0) * residuals)[0], by_squares)
        return result | {"freedom": np.sum(weights * by_freedom(), keepdims=True).ravel()} if by_freedom else result

    return Tilted(log_density, weights, gain * residuals, gain * noise, slopes)


def _stretches(
    squared: np.ndarray, curve_variances: np.ndarray, squares: np.ndarray, freedom: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Callable[[], np.ndarray]]:
    """A grid for each row, the grid's log weights under InverseGamma(ν/2, ν/2), and their derivatives by ν.

    It reaches from the prior's bulk to the stretch that would explain the row's residual. For a residual that the
    curve's own doubt cannot explain, the prior's bulk is left out.
    """
    half, width = freedom / 2, 6 / np.sqrt(freedom)
    needed = np.log(np.maximum(1, (freedom + (squared - 4 * curve_variances) / squares) / (freedom + 1)))
    low = needed * (squared > curve_variances * (20 + (freedom + 1) * needed)) - np.log(1 + width + 12 / freedom)
    span = needed + 0.7 * width + 12 / freedom - low
    logs = low + span * _GRID
    stretch = np.exp(logs)
    decay = logs + 1 / stretch
    constant = half * np.log(half) - gammaln(half) + np.log(span / (len(_GRID) - 1))
    return stretch, constant - half * decay, lambda: (np.log(half) + 1 - digamma(half) - decay) / 2


class Students(Mixture):
    """A Normal curve plus Student-t noise."""

    by_row = ("means", "variances", "squares")

    def __init__(self, curve: Normals, squares: np.ndarray, freedom: np.ndarray) -> None:
        self.means, self.variances, self.freedom = curve.means, curve.variances, freedom
        self.squares = np.broadcast_to(squares, curve.means.shape)
        self._stretches = freedom / 2 / gammainccinv(freedom / 2, ndtr(_NODES)[:, None, None])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The noise may have no variance, so it counts as the Normal that has the same central 95%."""
        return self.means, self.variances + self.squares * (stdtrit(self.freedom, _CENTRAL) / ndtri(_CENTRAL)) ** 2

    def _each_node(self) -> list[tuple[float, Normals]]:
        return [
            (weight, Normals(self.means, self.variances + self.squares * stretch))
            for weight, stretch in zip(_NODE_WEIGHTS, self._stretches)
        ]

    def cdfs(self, y: np.ndarray) -> np.ndarray:
        return np.sum([weight * normals.cdfs(y) for weight, normals in self._each_node()], axis=0)

    def log_densities(self, y: np.ndarray) -> np.ndarray:
        return by_pieces(
            lambda gap, curve, noise: mixed(gap, curve, noise, self.freedom).log_density,
            y - self.means,
            self.variances,
            self.squares,
        )

    def rough_quantiles(self, level: float) -> np.ndarray:
        """The sum reaches further than the curve's part or the noise's, and less far than both at half the tail."""
        curve, noise, tail = np.sqrt(self.variances), np.sqrt(self.squares), min(level, 1 - level)
        near = np.minimum(curve * ndtri(tail), noise * stdtrit(self.freedom, tail))
        far = curve * ndtri(tail / 2) + noise * stdtrit(self.freedom, tail / 2)
        return np.array([self.means + np.sign(0.5 - level) * reach for reach in (0.99 * near, far)])

    def draw_each(self, rng: np.random.Generator) -> np.ndarray:
        noise = np.sqrt(self.squares) * rng.standard_t(self.freedom, self.means.shape)
        return Normals(self.means, self.variances).draw_each(rng) + noise
