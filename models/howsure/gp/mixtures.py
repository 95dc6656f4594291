"""Predictive distributions that mix one component for each posterior draw. Arrays are (draws, rows)."""

import math
from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import ndtr, ndtri

from howsure.core.arithmetic import log_sum_exp, normal_log_density
from howsure.core.parallel import chunks
from howsure.core.predictive import Predictive
from howsure.core.streams import Stream

PIECE_CELLS = 4000  # rows times draws in one quadrature, which then stays in the processor's cache
_MOST_STEPS = 100
_TOLERANCE = 1e-5  # of a quantile, on the probit scale. Newton's last step leaves the square of this


def hermite(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights that average over a standard Normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def by_pieces(compute: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """A quadrature of (draws, rows) arrays, a few rows at a time, since it has a copy of them for each node."""
    arrays = np.broadcast_arrays(*arrays)
    draws, rows = arrays[0].shape
    return np.hstack([compute(*(array[:, part] for array in arrays)) for part in chunks(rows, PIECE_CELLS / draws)])


def within_step(below: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A count fills a step of the cdf. At a random place within it, the PIT of a right model is uniform."""
    return below + (at - below) * Stream.TIES.same_for_all().random(len(at))


class Mixture(Predictive):
    """A subclass describes its components, and names in `by_row` its mixtures and arrays with a last axis of rows."""

    by_row: ClassVar[tuple[str, ...]]
    log_weights: np.ndarray | None = None  # of each draw for each row; equal if None

    @abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each component's mean and variance."""

    @abstractmethod
    def cdfs(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_densities(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def rough_quantiles(self, level: float) -> np.ndarray:
        """(..., draws, rows) values, of which some lie at or below each row's quantile, and some at or above it."""

    @abstractmethod
    def draw_each(self, rng: np.random.Generator) -> np.ndarray:
        """One draw from each component."""

    def weighted(self, log_weights: np.ndarray) -> Self:
        other = copy(self)
        other.log_weights = log_weights
        return other

    def take(self, rows: Any) -> Self:
        other = copy(self)
        for name in (*self.by_row, "log_weights"):
            if (values := getattr(self, name)) is not None:
                setattr(other, name, values.take(rows) if isinstance(values, Mixture) else values[..., rows])
        return other

    def average(self, values: np.ndarray) -> np.ndarray:
        return values.mean(axis=0) if self.log_weights is None else np.sum(np.exp(self.log_weights) * values, axis=0)

    def mean(self) -> np.ndarray:
        return self.average(self.moments()[0])

    def variance_parts(self) -> tuple[np.ndarray, np.ndarray]:
        """The variance within the components, and that between their means."""
        means, variances = self.moments()
        return self.average(variances), self.average((means - self.average(means)) ** 2)

    def sd(self) -> np.ndarray:
        return np.sqrt(np.add(*self.variance_parts()))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self.average(self.cdfs(y))

    def step(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cdf just below y, and at it."""
        share = self.cdf(y)
        return share, share

    def pit(self, y: np.ndarray) -> np.ndarray:
        """Where y falls in its distribution, from 0 to 1."""
        return within_step(*self.step(y))

    def log_density(self, y: np.ndarray) -> np.ndarray:
        terms = self.log_densities(y)
        return log_sum_exp(terms + (-np.log(len(terms)) if self.log_weights is None else self.log_weights))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        draws, rows = self.moments()[0].shape
        weights = np.full((draws, rows), 1 / draws) if self.log_weights is None else np.exp(self.log_weights)
        shares = np.cumsum(weights, axis=0)[:-1]
        chosen = (np.sum(shares < rng.random(rows), axis=0) for _ in range(count))
        return np.column_stack([self.draw_each(rng)[owners, np.arange(rows)] for owners in chosen])

    def _cdf_and_density(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.cdf(y), self.average(np.exp(self.log_densities(y)))

    def quantile(self, level: float) -> np.ndarray:
        """By Newton's method on the probit scale, kept inside a shrinking bracket."""
        z, each = ndtri(level), self.rough_quantiles(level)
        each = each.reshape(math.prod(each.shape[:-1]), each.shape[-1])
        x, low, high = each.mean(axis=0), each.min(axis=0), each.max(axis=0)
        active = np.flatnonzero(high > low)
        for _ in range(_MOST_STEPS):
            if not len(active):
                break
            at = x[active]
            share, density = (self.take(active) if len(active) < len(x) else self)._cdf_and_density(at)
            reached = ndtri(share)
            low[active] = np.where(reached < z, at, low[active])
            high[active] = np.where(reached < z, high[active], at)
            with np.errstate(all="ignore"):
                step = (z - reached) * np.exp(-0.5 * reached**2) / (density * np.sqrt(2 * np.pi))
            inside = (low[active] <= at + step) & (at + step <= high[active])
            x[active] = np.where(inside, at + step, (low[active] + high[active]) / 2)
            active = active[~((inside & (np.abs(z - reached) < _TOLERANCE)) | (x[active] == at))]
        return x


class Normals(Mixture):
    by_row = ("means", "variances")

    def __init__(self, means: np.ndarray, variances: np.ndarray) -> None:
        self.means, self.variances = means, variances

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.means, self.variances

    def cdfs(self, y: np.ndarray) -> np.ndarray:
        return ndtr((y - self.means) / np.sqrt(self.variances))

    def log_densities(self, y: np.ndarray) -> np.ndarray:
        return normal_log_density(y - self.means, self.variances)

    def _cdf_and_density(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sds = np.sqrt(self.variances)
        standard = (y - self.means) / sds
        return self.average(ndtr(standard)), self.average(np.exp(-0.5 * standard**2) / sds) / np.sqrt(2 * np.pi)

    def rough_quantiles(self, level: float) -> np.ndarray:
        return self.means + ndtri(level) * np.sqrt(self.variances)

    def draw_each(self, rng: np.random.Generator) -> np.ndarray:
        if not self.variances.any():
            return self.means
        return self.means + np.sqrt(self.variances) * rng.standard_normal(self.means.shape[::-1]).T
