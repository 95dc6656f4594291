"""A mixture of Student-t densities that learns a posterior's shape from weighted draws."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, softmax

from howsure.inference.modes import Mode

# Each component is a close-fitting core and a wide, heavy tail: (share, degrees of freedom, scale).
_LAYERS = ((0.87, 30.0, 1.0), (0.13, 4.0, 1.25))
PRIOR_SHARE = 0.02


def log_sum(terms: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce(terms, axis=0)


def effective_size(log_weights: np.ndarray) -> float:
    return float(1 / np.sum(softmax(log_weights) ** 2))


def _log_t(squared: np.ndarray, size: int, freedom: float, scale: float) -> np.ndarray:
    constant = gammaln((freedom + size) / 2) - gammaln(freedom / 2) - size / 2 * np.log(freedom * np.pi * scale**2)
    return constant - (freedom + size) / 2 * np.log1p(squared / (freedom * scale**2))


@dataclass
class Proposal:
    shares: np.ndarray
    means: np.ndarray
    roots: np.ndarray

    @classmethod
    def at_modes(cls, modes: list[Mode]) -> "Proposal":
        shares = softmax([mode.log_mass for mode in modes]) + 0.05
        return cls(shares / shares.sum(), np.array([m.point for m in modes]), np.array([m.root for m in modes]))

    def with_mode(self, mode: Mode) -> "Proposal":
        new = Proposal.at_modes([mode])
        return Proposal(np.r_[0.7 * self.shares, 0.3], np.r_[self.means, new.means], np.r_[self.roots, new.roots])

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        _, freedoms, scales = np.array(_LAYERS).T
        layer = rng.choice(len(_LAYERS), count, p=[share for share, _, _ in _LAYERS])
        component = rng.choice(len(self.shares), count, p=self.shares)
        from_prior = rng.random(count) < PRIOR_SHARE
        layer[from_prior] = len(_LAYERS) - 1
        u = rng.standard_normal((count, self.means.shape[1]))
        u *= (scales[layer] * np.sqrt(freedoms[layer] / rng.chisquare(freedoms[layer])))[:, None]
        for k, (mean, root) in enumerate(zip(self.means, self.roots)):
            rows = (component == k) & ~from_prior
            u[rows] = mean + u[rows] @ root.T
        return u

    def parts(self, u: np.ndarray) -> np.ndarray:
        """Log of share times density, one row per component. The last row is the prior's."""
        size = u.shape[1]
        rows = []
        for share, mean, root in zip(self.shares * (1 - PRIOR_SHARE), self.means, self.roots):
            white = (u - mean) @ np.linalg.inv(root).T
            squared = np.einsum("ij,ij->i", white, white)
            layers = np.array([np.log(part) + _log_t(squared, size, *shape) for part, *shape in _LAYERS])
            rows.append(np.log(share) - np.linalg.slogdet(root)[1] + log_sum(layers))
        return np.array([*rows, np.log(PRIOR_SHARE) + _log_t(np.sum(u**2, axis=1), size, *_LAYERS[-1][1:])])

    def log_density(self, u: np.ndarray) -> np.ndarray:
        return log_sum(self.parts(u))

    def refitted(self, u: np.ndarray, log_weights: np.ndarray, steps: int = 3) -> "Proposal":
        """Weighted EM. The largest weights are clipped, and each component is shrunk to what it was."""
        size = u.shape[1]
        clipped = min(int(np.sqrt(len(u)) / 2), np.isfinite(log_weights).sum() - 1)
        weights = softmax(np.minimum(log_weights, np.sort(log_weights)[-1 - clipped]))
        u, weights = u[weights > 1e-9], weights[weights > 1e-9]
        weights /= np.sum(weights**2)  # they now sum to the effective number of draws
        fitted, memory = self, 2.0 * size
        for _ in range(steps):
            owned = softmax(fitted.parts(u)[:-1], axis=0) * weights
            counts = owned.sum(axis=1)
            means = (owned @ u + memory * self.means) / (counts + memory)[:, None]
            roots = []
            for own, count, mean, old in zip(owned, counts, means, self.roots):
                scatter = (u - mean).T @ ((u - mean) * own[:, None])
                roots.append(np.linalg.cholesky((scatter + memory * old @ old.T) / (count + memory)))
            shares = counts / counts.sum() + 0.003
            fitted = Proposal(shares / shares.sum(), means, np.array(roots))
        return fitted

    def split(self, u: np.ndarray, log_weights: np.ndarray) -> "Proposal":
        """Split the heaviest component along its most skewed direction, so that the mixture can bend."""
        k = int(np.argmax(self.shares))
        weights = softmax(log_weights) * softmax(self.parts(u)[:-1], axis=0)[k]
        white = ((u - self.means[k]) @ np.linalg.inv(self.roots[k]).T).clip(-4, 4)
        skew = (weights * (np.sum(white**2, axis=1) - u.shape[1] - 2)) @ white
        skew /= np.linalg.norm(skew)
        shift = 0.6 * self.roots[k] @ skew
        root = self.roots[k] - 0.2 * np.outer(self.roots[k] @ skew, skew)
        others = np.arange(len(self.shares)) != k
        return Proposal(
            np.r_[self.shares[others], [self.shares[k] / 2] * 2],
            np.r_[self.means[others], [self.means[k] - shift, self.means[k] + shift]],
            np.r_[self.roots[others], [root, root]],
        )
