"""A cheap stand-in for a log density, fitted to its values and gradients at a few hundred points.

It is a wide Normal plus a sum of soft hinges, each along one direction. A hinge grows at most linearly, so the sum is
always a proper density. A gradient is as many equations as there are parameters, which is why so few points suffice.
"""

from dataclasses import dataclass, replace

import numpy as np

_BASE = 0.5  # the Normal's precision, where the points' own is 1
_KNOTS = np.linspace(-2.7, 2.7, 7)
_HINGES_PER_PARAMETER, _MOST_HINGES = 50, 700  # of each of two kinds, beside those along the axes
_FEWER = 3  # for a short run, which would otherwise spend most of its time on the regression
_RIDGE = 0.0005


def _hinge(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A hyperbola, and its slope."""
    height = np.sqrt(1 + x * x)
    return height, x / height


@dataclass(frozen=True)
class Surrogate:
    """Its hinges act on z, where u = centre + root @ z."""

    centre: np.ndarray
    root: np.ndarray
    directions: np.ndarray  # (hinges, parameters)
    shifts: np.ndarray
    weights: np.ndarray
    factor: np.ndarray  # of the regression's Gram matrix

    def __call__(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = np.linalg.solve(self.root, (u - self.centre).T).T
        heights, slopes = _hinge(z @ self.directions.T + self.shifts)
        by_z = (slopes * self.weights) @ self.directions - _BASE * z
        return heights @ self.weights - _BASE / 2 * np.sum(z * z, axis=1), np.linalg.solve(self.root.T, by_z.T).T

    def _with(self, directions: np.ndarray, shifts: np.ndarray) -> "Surrogate":
        return replace(self, directions=np.vstack([self.directions, directions]), shifts=np.r_[self.shifts, shifts])

    def _fitted(self, z: np.ndarray, values: np.ndarray, slopes: np.ndarray, trust: np.ndarray) -> "Surrogate":
        """By ridge regression on both. A hinge's gradient is along its direction, which makes the Gram matrix cheap."""
        from scipy.linalg import cho_factor, cho_solve

        heights, rises = _hinge(z @ self.directions.T + self.shifts)
        values, slopes = values + _BASE / 2 * np.sum(z * z, axis=1), slopes + _BASE * z
        heights, values = (each - np.average(each, 0, trust**2) for each in (heights, values))
        rises, heights = rises * trust[:, None], heights * trust[:, None]
        gram = (rises.T @ rises) * (self.directions @ self.directions.T) + heights.T @ heights
        gram[np.diag_indices_from(gram)] += _RIDGE * len(z) ** 0.5
        pull = np.sum(rises * (slopes * trust[:, None] @ self.directions.T), axis=0) + heights.T @ (trust * values)
        factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
        return replace(self, weights=cho_solve(factor, pull, check_finite=False), factor=factor[0])

    def most_doubted(self, u: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
        """The positions of the points at which the regression knows least, each given those before it."""
        from scipy.linalg import lapack, solve_triangular

        heights = _hinge(np.linalg.solve(self.root, (u - self.centre).T).T @ self.directions.T + self.shifts)[0]
        doubts = solve_triangular(self.factor, (heights - heights.mean(axis=0)).T, "T", check_finite=False) * weights
        return lapack.dpstrf(doubts.T @ doubts)[1][:count] - 1

    @classmethod
    def of(
        cls,
        u: np.ndarray,
        values: np.ndarray,
        slopes: np.ndarray,
        centre: np.ndarray,
        root: np.ndarray,
        rng: np.random.Generator,
        is_brief: bool,
    ) -> "Surrogate":
        """Hinges lie along each parameter and each pair, and then along what those leave of the gradients."""
        size, z, by_z = len(centre), np.linalg.solve(root, (u - centre).T).T, slopes @ root
        count = min(_HINGES_PER_PARAMETER * size, _MOST_HINGES) // (_FEWER if is_brief else 1)
        trust = 1 / (1 + np.sum(by_z**2, axis=1) / (4 * size))  # a point down a cliff must not decide the rest
        axes = _unit(root)
        pairs = _unit(np.einsum("hk,hkp->hp", rng.normal(size=(count, 2)), axes[rng.integers(size, size=(count, 2))]))
        along = np.repeat(np.vstack([axes, np.eye(size)]), len(_KNOTS), axis=0)
        found = cls(centre, root, 1.3 * along, np.tile(1.3 * _KNOTS, 2 * size), np.empty(0), np.empty(0))
        found = found._with(0.5 * pairs, rng.normal(0, 1, count))._fitted(z, values, by_z, trust)
        misses = (slopes - found(u)[1]) @ root
        chances = trust * np.linalg.norm(misses, axis=1) + 1e-300
        at = rng.choice(len(z), count, p=chances / chances.sum())
        directions = 0.4 * _unit(_unit(misses[at]) + _unit(z[at]) * rng.normal(0, 0.3, (count, 1)))
        shifts = rng.normal(0, 0.7, count) - np.sum(directions * z[at], axis=1) * rng.random(count)
        return found._with(directions, shifts)._fitted(z, values, by_z, trust)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)
