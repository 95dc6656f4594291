"""A distribution on the curve's scale, in the user's units."""

import numpy as np

from howsure.gp.mixtures import Mixture, hermite
from howsure.gp.observations.transforms import Transform

_NODES, _NODE_WEIGHTS = hermite(20)  # for the moments


class Transformed(Mixture):
    """What would lie beyond a bound is at it. `log_densities` there are the likelihood's, as just inside the bound."""

    by_row = ("inner",)

    def __init__(self, inner: Mixture, transform: Transform, power: np.ndarray | float) -> None:
        self.inner, self.transform, self.power = inner, transform, power
        self._moments: tuple[Mixture, np.ndarray, np.ndarray] | None = None  # with the inner mixture that they are of

    def _back(self, z: np.ndarray) -> np.ndarray:
        return self.transform.backward(z, self.power)

    def _forward(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return self.transform.forward(np.clip(y, self.transform.low, self.transform.high), self.power)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """As if the inner components were Normal. With heavier tails, there might be no mean."""
        if self._moments is None or self._moments[0] is not self.inner:
            self._moments = self.inner, *self._by_quadrature()
        return self._moments[1:]

    def _by_quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        means, variances = self.inner.moments()
        sds, median = np.sqrt(variances), self._back(means)
        first, second = np.zeros((2, *median.shape))
        for node, weight in zip(_NODES, _NODE_WEIGHTS):
            gap = self._back(means + node * sds) - median
            first += weight * gap
            second += weight * gap**2
        return median + first, np.maximum(second - first**2, 0)

    def _inside(self, y: np.ndarray) -> np.ndarray:
        return self.inner.cdfs(self._forward(y))

    def cdfs(self, y: np.ndarray) -> np.ndarray:
        return np.where(y < self.transform.low, 0, np.where(y >= self.transform.high, 1, self._inside(y)))

    def step(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A value at a bound counts as just inside it."""
        return (self.average(self._inside(y)),) * 2

    def log_densities(self, y: np.ndarray) -> np.ndarray:
        transform, y = self.transform, self.transform.off_the_bounds(y)
        z = self._forward(y)
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = self.inner.log_densities(z) + transform.log_slope(y, self.power)
        impossible = (y < transform.low) | (y > transform.high) | np.isinf(z) | np.isposinf(terms)
        return np.where(impossible, -np.inf, terms)

    def rough_quantiles(self, level: float) -> np.ndarray:
        return self._back(self.inner.rough_quantiles(level))

    def quantile(self, level: float) -> np.ndarray:
        low, high = (
            np.full(self.inner.moments()[0].shape[1], end) for end in (self.transform.low, self.transform.high)
        )
        at_low, at_high = self.pit(low) >= level, self.pit(high) <= level
        result, inside = np.where(at_low, low, high), ~(at_low | at_high)
        result[inside] = Mixture.quantile(self.take(inside), level)
        return result

    def draw_each(self, rng: np.random.Generator) -> np.ndarray:
        return self._back(self.inner.draw_each(rng))
