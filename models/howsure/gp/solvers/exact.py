"""The exact GP solver. The low-rank solvers reuse all of its algebra on a compressed form of the data.

Notation: T stacks the centred target y on the mean's features H, one column per observation, and C is the covariance
of those observations. With c = (1, -β), the log likelihood is -(log|2πC| + cᵀ T C⁻¹ Tᵀ c) / 2.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce

import numpy as np

from howsure.core.errors import InputError
from howsure.gp.covariance import Covariance, Pullback
from howsure.gp.solvers import lapack
from howsure.inference.space import Theta

type Terms = Sequence[int] | None


def noise_variance(theta: Theta) -> np.ndarray:
    return theta["noise_variance"][:, 0] if "noise_variance" in theta else theta["noise"][:, 0] ** 2


class Solver:
    floor_share = 1e-10  # of the signal's and the target's variance: the least noise that keeps C positive definite

    def __init__(self, covariance: Covariance, X: np.ndarray, targets: np.ndarray, known: np.ndarray) -> None:
        self.covariance, self.X, self.targets, self.known = covariance, X, np.ascontiguousarray(targets), known
        self.size, self.sites = targets.shape[1], X  # the observations, and where they lie
        self.target_variance = float(np.mean(targets[0] ** 2))

    # The parts that a low-rank solver replaces.

    def signal(self, theta: Theta) -> np.ndarray:
        return self.covariance.matrix(theta, self.sites, self.sites)

    def signal_with_gradient(self, theta: Theta) -> tuple[np.ndarray, Pullback]:
        return self.covariance.with_gradient(theta, self.sites)

    def cross(self, X: np.ndarray, terms: Terms = None) -> Callable[[Theta], np.ndarray]:
        """For new rows, a function from draws to their covariance with the observations: (draws, rows, size)."""
        return lambda theta: self.covariance.matrix(theta, X, self.sites, terms)

    def add_noise(self, C: np.ndarray, variance: np.ndarray) -> None:
        lapack.diagonal(C)[:] += variance[:, None] + self.known

    def remainder(self, variance: np.ndarray) -> tuple[np.ndarray | float, np.ndarray | float]:
        """What the compressed observations leave out of log|2πC| and of T C⁻¹ Tᵀ."""
        return self.size * np.log(2 * np.pi), 0.0

    def noise_slope(self, variance: np.ndarray, W: np.ndarray, moments: np.ndarray) -> float:
        return float(np.trace(W))

    def conditionals(self, rows: np.ndarray) -> Callable[[Theta, np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """For training rows, a function from draws and c to y - E[y | the other rows] and that variance."""

        def compute(theta: Theta, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            factors, white = self.conditioned(theta, c)
            inverse = lapack.invert_factor(factors)
            inverse *= self.upper
            precision = np.einsum("sij,sij->si", inverse, inverse)[:, rows]
            return (inverse @ white[:, :, None])[:, rows, 0] / precision, 1 / precision

        return compute

    def linked(self, A: np.ndarray, B: np.ndarray) -> np.ndarray | bool:
        """Which pairs of new rows have a posterior covariance."""
        return True

    # The shared algebra.

    @cached_property
    def upper(self) -> np.ndarray:
        return np.tri(self.size, dtype=bool).T.copy()

    def floor(self, theta: Theta) -> np.ndarray:
        signal = reduce(np.add, (theta[name][:, 0] ** 2 for name in self.covariance.amplitudes))
        return self.floor_share * (self.target_variance + signal)

    def noise(self, theta: Theta) -> np.ndarray:
        """The noise variance, held above the floor by a smooth maximum that leaves ordinary values as they are."""
        return np.hypot(noise_variance(theta), self.floor(theta))

    def _factorise(self, C: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Overwrite the signal with C's factors. Returns whitened T, log|2πC| (NaN if it fails) and T C⁻¹ Tᵀ."""
        self.add_noise(C, variance)
        good = lapack.factor(C)
        white = lapack.whiten(C, np.repeat(self.targets[None], len(C), axis=0))
        extra_logdet, extra_gram = self.remainder(variance)
        logdet = 2 * np.log(np.abs(lapack.diagonal(C))).sum(axis=1) + extra_logdet
        return white, np.where(good, logdet, np.nan), white @ white.transpose(0, 2, 1) + extra_gram

    def grams(self, theta: Theta) -> tuple[np.ndarray, np.ndarray]:
        return self._factorise(self.signal(theta), self.noise(theta))[1:]

    def grams_with_gradient(self, theta: Theta) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], Theta]]:
        """For one draw, also a function from E[c cᵀ] to the log likelihood's derivatives.

        Each is the sum of W ∘ ∂C, with W = (a E[c cᵀ] aᵀ - C⁻¹) / 2 and a = C⁻¹Tᵀ, so one inverse serves them all.
        """
        C, signal_pullback = self.signal_with_gradient(theta)
        variance = self.noise(theta)
        white, logdet, gram = self._factorise(C, variance)

        def pullback(moments: np.ndarray) -> Theta:
            a = lapack.unwhiten(C, white)[0]
            W = a.T @ (moments @ a)
            W -= lapack.invert(C)[0]
            W *= self.upper  # one triangle at full weight stands for both at half weight
            lapack.diagonal(W)[:] /= 2
            result = signal_pullback(W)
            slope = self.noise_slope(variance, W, moments) / variance
            for name in self.covariance.amplitudes:
                result[name] = result[name] + slope * self.floor(theta) * 2 * self.floor_share * theta[name][0]
            slope = slope * noise_variance(theta)
            return result | {"noise_variance": slope, "noise": slope * 2 * np.sqrt(noise_variance(theta))}

        return logdet, gram, pullback

    def on_rows(self, rows: np.ndarray) -> "Solver":
        """The exact solver for some of the rows."""
        return Solver(self.covariance, self.X[rows], self.targets[:, rows], self.known[rows])

    def conditioned(self, theta: Theta, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """C's factors and the whitened residual from the mean, for each draw."""
        C = self.signal(theta)
        white, logdet, _ = self._factorise(C, self.noise(theta))
        if np.isnan(logdet).any():
            raise InputError("The covariance cannot be factorised with these parameters. Allow more noise.")
        return C, (c[:, None, :] @ white)[:, 0]

    def moments(
        self, X: np.ndarray, terms: Terms = None, with_variance: bool = True
    ) -> Callable[[Theta, np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """For new rows, a function from draws and c to the kernel part's mean and variance: (draws, rows) each."""
        # Pieces of this many rows keep the cross covariance in the processor's cache.
        step = max(256, 100_000 // self.size)
        pieces = [
            (X[start : start + step], self.cross(X[start : start + step], terms)) for start in range(0, len(X), step)
        ]

        def compute(theta: Theta, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            factors, white = self.conditioned(theta, c)
            weights = lapack.unwhiten(factors, white[:, None].copy()).transpose(0, 2, 1)
            whiten: Callable[[np.ndarray, np.ndarray], np.ndarray] = lapack.whiten
            if with_variance and len(X) > self.size / 2:
                factors, whiten = lapack.invert_factor(factors), lapack.whiten_by_inverse
            means, variances = [], []
            for rows, cross in pieces:
                k = cross(theta)
                means.append((k @ weights)[..., 0])
                if with_variance:
                    k = whiten(factors, k)
                    prior = self.covariance.variance(theta, rows, terms)
                    variances.append(np.maximum(prior - np.einsum("snm,snm->sn", k, k), 1e-15 * prior))
            return np.hstack(means), np.hstack(variances or means)

        return compute

    def joint(self, theta: Theta, c: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """For one draw, a function from new rows to their mean and V, where VVᵀ is the covariance the data explain."""
        factors, white = self.conditioned(theta, c)

        def at(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            V = lapack.whiten(factors, self.cross(X)(theta))[0]
            return V @ white[0], V

        return at
