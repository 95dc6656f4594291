"""Transforms of the target. Each leaves a typical value and its unit as they are, so the same priors suit them all.

`math` is NumPy or PyTensor, and `power` is the Box-Cox power of each draw, which the other transforms ignore.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from howsure.core.errors import InputError

_MARGIN_QUANTILE = 0.1  # a target that reaches a bound is given a margin: this quantile of the others' distances to it
_LARGEST_LOG = 100.0  # of a value over the typical one, which keeps squares finite


def _margin(distances: np.ndarray) -> float:
    return float(np.quantile(distances[distances > 0], _MARGIN_QUANTILE)) if (distances == 0).any() else 0.0


@dataclass(frozen=True)
class Transform:
    """From y between `low` and `high` to the curve's scale. A value that would pass a bound is at the bound."""

    name: ClassVar[str]
    formula: ClassVar[str]
    has_power: ClassVar[bool] = False

    low: float
    high: float
    below: float  # the margins beyond the bounds, which keep a value at a bound finite
    above: float
    typical: float
    nearest: float  # the least distance from a bound of the training values that are not at one

    @classmethod
    def of(
        cls, y: np.ndarray, bounds: tuple[float, float] | None, margins: tuple[float, float], target: str
    ) -> "Transform":
        low, high = bounds or (0.0, np.inf)
        if y.min() < low or y.max() > high:
            needed = f"lie between {low:g} and {high:g}" if np.isfinite(high) else f"be at least {low:g}"
            outside = y.min() if y.min() < low else y.max()
            raise InputError(
                f"For the {cls.name} transform, the target {target!r} must {needed}, but it has {outside:g}."
            )
        distances = np.minimum(y - low, high - y)
        below, above = margins[0] or _margin(y - low), margins[1] or _margin(high - y)
        return cls(
            low,
            high,
            below,
            above,
            float(np.exp(np.mean(np.log(y - low + below)))),
            float(distances[distances > 0].min(initial=np.ptp(y))),
        )

    @property
    def words(self) -> str:
        return f"a {self.name} transform"

    def off_the_bounds(self, y: np.ndarray) -> np.ndarray:
        """A new value at a bound with no margin has been rounded to it, from nearer than any training value."""
        y = np.where((y == self.low) & (self.below == 0), self.low + self.nearest / 2, y)
        return np.where((y == self.high) & (self.above == 0), self.high - self.nearest / 2, y)

    def forward(self, y: Any, power: Any, math: Any = np) -> Any:
        raise NotImplementedError

    def unbounded_backward(self, z: Any, power: Any, math: Any) -> Any:
        raise NotImplementedError

    def log_slope(self, y: Any, power: Any, math: Any = np) -> Any:
        raise NotImplementedError

    def backward(self, z: Any, power: Any, math: Any = np) -> Any:
        return math.clip(self.unbounded_backward(z, power, math), self.low, self.high)

    def log_ratio(self, y: Any, math: Any = np) -> Any:
        return math.log((y - self.low + self.below) / self.typical)

    def _from_log_ratio(self, log_ratio: Any, math: Any) -> Any:
        return self.typical * math.exp(math.minimum(log_ratio, _LARGEST_LOG)) + self.low - self.below


class Log(Transform):
    name, formula = "log", "log y"

    def forward(self, y: Any, power: Any, math: Any = np) -> Any:
        return self.typical * (1 + self.log_ratio(y, math))

    def unbounded_backward(self, z: Any, power: Any, math: Any) -> Any:
        return self._from_log_ratio(z / self.typical - 1, math)

    def log_slope(self, y: Any, power: Any, math: Any = np) -> Any:
        return -self.log_ratio(y, math)


class BoxCox(Transform):
    """A power of 1 changes nothing, and one near 0 is the logarithm."""

    name, has_power, words = "box-cox", True, "a Box-Cox transform"
    formula = "(y^power − 1) / power"

    def forward(self, y: Any, power: Any, math: Any = np) -> Any:
        return self.typical * (1 + math.expm1(power * self.log_ratio(y, math)) / power)

    def unbounded_backward(self, z: Any, power: Any, math: Any) -> Any:
        scaled = power * (z / self.typical - 1)
        log_ratio = math.log1p(math.maximum(scaled, -1 + 1e-15)) / power
        return math.where(scaled > -1, self._from_log_ratio(log_ratio, math), self.low)

    def log_slope(self, y: Any, power: Any, math: Any = np) -> Any:
        return (power - 1) * self.log_ratio(y, math)

    def by_power(self, y: np.ndarray, power: np.ndarray) -> np.ndarray:
        """The derivative of `forward`."""
        t = power * self.log_ratio(y)
        series = 0.5 + t / 3 + t**2 / 8  # where the closed form cancels
        closed = (t * np.exp(t) - np.expm1(t)) / np.where(t == 0, 1, t) ** 2
        return self.typical * self.log_ratio(y) ** 2 * np.where(np.abs(t) < 1e-3, series, closed)


class Logit(Transform):
    name, formula = "logit", "log((y − low) / (high − y))"

    @property
    def _width(self) -> float:
        return self.high + self.above - self.low + self.below

    def _share(self, y: Any) -> Any:
        return (y - self.low + self.below) / self._width

    def forward(self, y: Any, power: Any, math: Any = np) -> Any:
        return self._width / 4 * (math.log(self._share(y)) - math.log1p(-self._share(y)))

    def unbounded_backward(self, z: Any, power: Any, math: Any) -> Any:
        return self._width * (1 + math.tanh(2 * z / self._width)) / 2 + self.low - self.below

    def log_slope(self, y: Any, power: Any, math: Any = np) -> Any:
        return -math.log(4 * self._share(y) * (1 - self._share(y)))


TRANSFORMS: dict[str, type[Transform]] = {transform.name: transform for transform in (Log, BoxCox, Logit)}
