"""A log density on the unconstrained vector: the priors of a Space times a likelihood with its gradient."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from howsure.core.parallel import BATCH_CELLS, chunks, thread_map
from howsure.core.settings import Settings
from howsure.inference.space import Space, Theta

# Smaller evaluations hold the interpreter lock for most of their time, and threads only slow them.
_THREADED_GRADIENT_CELLS, _THREADED_BATCH_CELLS = 45_000, 2000


class Likelihood(Protocol):
    @property
    def cells(self) -> int:
        """The size of one evaluation's largest array. It sets batch sizes and whether threads pay."""

    def values(self, theta: Theta) -> np.ndarray:
        """The log likelihood of each draw."""

    def gradient(self, theta: Theta) -> tuple[float, Theta]:
        """The log likelihood of a single draw, and its derivatives by name, each of shape (elements,)."""


@dataclass
class Target:
    space: Space
    likelihood: Likelihood
    cores: int | None = None
    prior: bool = True
    jacobian: bool = True
    roughness: float = 0.0  # nats by which the gradient may misjudge the density, so that a finer climb is wasted
    tilt: np.ndarray | float = 0.0  # a slope that an approximate likelihood lacks
    allows_surrogate: bool = True  # whether a close surrogate's draws may be kept unchecked
    affords_gradients: bool = True  # by the hundred, as scouts and surrogates take them

    @classmethod
    def for_settings(cls, space: Space, likelihood: Likelihood, settings: Settings) -> "Target":
        jacobian = settings.jacobian or not settings.is_point
        return cls(space, likelihood, settings.cores, settings.method != "mle", jacobian)

    @property
    def threads(self) -> int | None:
        return self.cores if self.likelihood.cells > _THREADED_GRADIENT_CELLS else 1

    def _log_prior(self, density: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
        if not self.prior:
            return np.zeros_like(density)
        return density + jacobian if self.jacobian else density

    def values(self, u: np.ndarray) -> np.ndarray:
        def batch(rows: slice) -> np.ndarray:
            with np.errstate(all="ignore"):
                x, density, jacobian, *_ = self.space.terms(u[rows])
                return self._log_prior(density, jacobian).sum(axis=1) + self.likelihood.values(self.space.split(x))

        batches = chunks(len(u), BATCH_CELLS / self.likelihood.cells)
        values = np.concatenate(
            thread_map(batch, batches, self.cores if self.likelihood.cells > _THREADED_BATCH_CELLS else 1)
        )
        return np.where(np.isfinite(values), values + np.sum(self.tilt * u, axis=1), -np.inf)

    def gradient(self, u: np.ndarray) -> tuple[float, np.ndarray]:
        with np.errstate(all="ignore"):
            x, density, jacobian, slope, d_density, d_jacobian = self.space.terms(u[None])
            value, by_name = self.likelihood.gradient(self.space.split(x))
            if np.isfinite(value):
                value += self._log_prior(density, jacobian).sum()
                by_z = self.space.join(by_name) * slope[0] + self._log_prior(d_density, d_jacobian)[0]
                if np.isfinite(value + by_z.sum()):
                    return float(value + np.sum(self.tilt * u)), by_z * self.space.scale + self.tilt
        return -np.inf, np.zeros_like(u)
