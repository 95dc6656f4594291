"""A mixture of Student-t densities that learns a posterior's shape from weighted draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, softmax

from howsure.core.arithmetic import log_sum_exp
from howsure.inference.modes import Mode

# Each component is a close-fitting core and a wide, heavy tail: (share, degrees of freedom, widening).
_LAYERS = ((0.8, 30.0, 0.0), (0.2, 6.0, 2.5))
PRIOR_SHARE, _PRIOR_FREEDOM = 0.02, 6.0


def effective_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / np.sum(weights**2))


def _log_t(squared: np.ndarray, size: int, freedom: float) -> np.ndarray:
    constant = gammaln((freedom + size) / 2) - gammaln(freedom / 2) - size / 2 * np.log(freedom * np.pi)
    return constant - (freedom + size) / 2 * np.log1p(squared / freedom)


def _moments(u: np.ndarray, weights: np.ndarray, memory: float, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean, and the covariance shrunk to `old` as if by `memory` more draws."""
    mean = weights @ u / weights.sum()
    return mean, ((u - mean).T @ ((u - mean) * weights[:, None]) + memory * old) / (weights.sum() + memory)


@dataclass
class Proposal:
    shares: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def at_modes(cls, modes: list[Mode]) -> "Proposal":
        shares, roots = softmax([mode.log_mass for mode in modes]) + 0.05, np.array([mode.root for mode in modes])
        return cls(shares / shares.sum(), np.array([mode.point for mode in modes]), roots @ roots.transpose(0, 2, 1))

    @cached_property
    def _axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each component's principal directions, and each layer's sds along them.

        A posterior bends only where it is wide, so the tail widens those directions and leaves the tight ones alone.
        """
        variances, directions = np.linalg.eigh(self.covariances)
        sds = np.sqrt(variances.clip(1e-20))
        return directions, np.array([np.minimum(sds * (1 + k * sds), np.maximum(1.2 * sds, 1.1)) for *_, k in _LAYERS])

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        (directions, sds), (shares, freedoms, _) = self._axes, np.array(_LAYERS).T
        layer, component = rng.choice(len(shares), count, p=shares), rng.choice(len(self.shares), count, p=self.shares)
        from_prior = rng.random(count) < PRIOR_SHARE
        freedom = np.where(from_prior, _PRIOR_FREEDOM, freedoms[layer])
        u = rng.standard_normal((count, self.means.shape[1])) * np.sqrt(freedom / rng.chisquare(freedom))[:, None]
        for k, mean in enumerate(self.means):
            rows = (component == k) & ~from_prior
            u[rows] = mean + (u[rows] * sds[layer[rows], k]) @ directions[k].T
        return u

    def parts(self, u: np.ndarray) -> np.ndarray:
        """Log of share times density, one row per component."""
        (directions, sds), rows = self._axes, []
        for k, share in enumerate(self.shares):
            squares = ((u - self.means[k]) @ directions[k]) ** 2
            layers = [
                np.log(share * part) - np.log(sd).sum() + _log_t(squares @ sd**-2, u.shape[1], freedom)
                for (part, freedom, _), sd in zip(_LAYERS, sds[:, k])
            ]
            rows.append(log_sum_exp(np.array(layers)))
        return np.array(rows)

    def log_density(self, u: np.ndarray) -> np.ndarray:
        """With a small share from a Student-t that has the prior's centre and scale."""
        prior = np.log(PRIOR_SHARE) + _log_t(np.sum(u**2, axis=1), u.shape[1], _PRIOR_FREEDOM)
        return log_sum_exp(np.vstack([self.parts(u) + np.log1p(-PRIOR_SHARE), prior]))

    def refitted(self, u: np.ndarray, weights: np.ndarray, steps: int = 3) -> "Proposal":
        """Weighted EM, each component shrunk to what it was. The weights sum to the effective number of draws."""
        fitted, memory = self, 3.0 * u.shape[1]
        for _ in range(steps):
            owned = softmax(fitted.parts(u), axis=0) * weights + 1e-200
            counts = owned.sum(axis=1)
            means, covariances = zip(*(_moments(u, own, memory, old) for own, old in zip(owned, self.covariances)))
            trust = (counts / (counts + 1))[:, None]
            shares = counts / counts.sum() + 0.02
            fitted = Proposal(shares / shares.sum(), trust * means + (1 - trust) * self.means, np.array(covariances))
        return fitted

    def extended(self, u: np.ndarray, weights: np.ndarray) -> "Proposal":
        """With a new component for draws that it covers badly: those on the same side as the heaviest group of them."""
        top = np.argsort(-weights)[:200]
        u, weights = u[top], weights[top]
        parents = self.parts(u).argmax(axis=0)
        parent = np.bincount(parents, weights).argmax()
        directions, sds = self._axes
        white = (u - self.means[parent]) @ directions[parent] / sds[0, parent]
        white /= np.linalg.norm(white, axis=1, keepdims=True) + 1e-12
        alike = white @ white.T > 0.25
        group = alike[np.argmax(alike @ weights)] * weights
        mean, covariance = _moments(
            u, group * effective_size(group) / group.sum(), 2.0 * u.shape[1], self.covariances[parent]
        )
        return Proposal(np.r_[0.9 * self.shares, 0.1], np.r_[self.means, [mean]], np.r_[self.covariances, [covariance]])

    def root_near(self, u: np.ndarray) -> np.ndarray:
        """For each point, a square root of the covariance of the component that it belongs to."""
        directions, sds = self._axes
        return (directions * sds[0][:, None, :])[self.parts(u).argmax(axis=0)]
