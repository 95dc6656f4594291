"""The low-rank solvers. One least-squares pass compresses n rows to m observations and a residual.

The m observations then go through the exact solver's algebra, with the basis's weights integrated out, so an
evaluation costs the same at any n.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from howsure.core.parallel import chunks, thread_map, worker_count
from howsure.gp.covariance import Pullback
from howsure.gp.solvers import lapack
from howsure.gp.solvers.bases import HilbertBasis, InducingBasis
from howsure.gp.solvers.exact import Moments, Solver, Terms
from howsure.inference.space import Theta

_GROUPS = 8  # of pieces. A fixed number keeps their sum's rounding the same on any machine
_CACHED_CELLS, _LEAST_PIECE_ROWS = 200_000, 512  # a piece's features stay in the processor's cache


@dataclass
class Compression:
    """With features Φ and relative noise variances d, G = Φᵀ d⁻¹ Φ and QGQᵀ = I."""

    basis: HilbertBasis | InducingBasis
    reference: float  # the noise variance at which d = 1 + known / reference
    whitener: np.ndarray  # Q
    strengths: np.ndarray  # G's eigenvalues, so that QG = strengths * Q
    projected: np.ndarray  # T d⁻¹ Φ Qᵀ
    levels: np.ndarray  # the distinct known variances, then the rows and the residuals' Gram matrix at each
    counts: np.ndarray
    residual_grams: np.ndarray

    @classmethod
    def of(
        cls, basis: HilbertBasis | InducingBasis, full: Solver, reference: float, cores: int | None
    ) -> "Compression":
        X, T, weights = full.X, full.targets, 1 / np.sqrt(1 + full.known / reference)
        pieces = chunks(len(X), max(_LEAST_PIECE_ROWS, _CACHED_CELLS / basis.size))
        features = basis.of_rows(full.covariance, X, cores)

        def gram(group: slice) -> np.ndarray:
            total = np.zeros((basis.size + len(T),) * 2)
            for rows in pieces[group]:
                both = np.vstack([features(rows).T, T[:, rows]]) * weights[rows]
                total += both @ both.T
            return total

        total = np.sum(
            thread_map(gram, chunks(len(pieces), math.ceil(len(pieces) / _GROUPS)), worker_count(cores)), axis=0
        )
        strengths, directions = np.linalg.eigh(total[: basis.size, : basis.size])
        least = 1e-13 * strengths[-1]
        kept = (strengths > least) | isinstance(basis, InducingBasis)
        strengths = np.maximum(strengths[kept], least)
        whitener = (directions[:, kept] / np.sqrt(strengths)).T
        projected = total[basis.size :, : basis.size] @ whitener.T
        fit = projected @ whitener
        parts = thread_map(lambda rows: T[:, rows] - fit @ features(rows).T, pieces, cores)
        residuals = np.hstack(parts)
        levels, level, counts = np.unique(full.known, return_inverse=True, return_counts=True)
        grams = np.array([[np.bincount(level, a * b) for a in residuals] for b in residuals]).T
        return cls(basis, reference, whitener, strengths, projected, levels, counts, grams)

    def again(self, full: Solver, theta: Theta, cores: int | None) -> "Compression":
        """The same basis for another form of the same rows."""
        return self.of(self.basis, full, float(full.noise(theta)[0]), cores)

    def solver(self, full: Solver) -> "LowRankSolver":
        return (HilbertSolver if isinstance(self.basis, HilbertBasis) else InducingSolver)(full, self)

    def __str__(self) -> str:
        kind = "Hilbert-space basis functions" if isinstance(self.basis, HilbertBasis) else "inducing points"
        return f"a low-rank solver with {self.basis.size:,} {kind}"


class LowRankSolver(Solver):
    """The compressed observations are B (projected)ᵀ, and their noise is ρ BBᵀ.

    ρ is the noise variance. With known noise per row it is the geometric mean of (noise + known) / d, which is exact
    at the reference noise and, on average over the rows, right to first order around it.
    """

    mixer: np.ndarray  # B
    _last_rows: tuple[np.ndarray, tuple[np.ndarray, ...]] = np.array([-1]), ()

    def __init__(self, full: Solver, data: Compression) -> None:
        super().__init__(full.problem, data.projected @ self.mixer.T)
        self.full, self.data = full, data
        self.floor_share = max(full.floor_share, 1e-14 * len(full.X))
        self.noise_shape = self.mixer @ self.mixer.T
        self.noise_logdet = 2 * np.linalg.slogdet(self.mixer)[1]
        self._shares = data.counts / data.counts.sum()
        self._log_relative = np.log1p(data.levels / data.reference) @ self._shares

    def _rho(self, variance: np.ndarray) -> np.ndarray:
        return np.exp(np.log(variance[:, None] + self.data.levels) @ self._shares - self._log_relative)

    def add_noise(self, C: np.ndarray, variance: np.ndarray) -> None:
        C += self._rho(variance)[:, None, None] * self.noise_shape

    def remainder(self, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = variance[:, None] + self.data.levels
        logdet = np.log(2 * np.pi * total) @ self.data.counts - self.size * np.log(self._rho(variance))
        return logdet - self.noise_logdet, np.tensordot(1 / total, self.data.residual_grams, 1)

    def noise_slope(self, variance: np.ndarray, W: np.ndarray, moments: np.ndarray) -> float:
        inverse, squares = 1 / (variance + self.data.levels), np.tensordot(self.data.residual_grams, moments, 2)
        by_log_rho = self._rho(variance)[0] * np.vdot(W, self.noise_shape) + self.size / 2
        return float(by_log_rho * (inverse @ self._shares) + (squares * inverse - self.data.counts) @ inverse / 2)

    def _of_rows(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """What no draw changes of these rows' conditionals. It is kept for the rows that were last asked about."""
        asked, found = self._last_rows
        if not np.array_equal(asked, rows):
            white = self.data.basis.of_rows(self.covariance, self.X, None, may_keep=False)(rows) @ self.data.whitener.T
            relative = 1 + self.known[rows] / self.data.reference
            residuals = self.full.targets[:, rows] - self.data.projected @ white.T
            unexplained = np.maximum(1 - np.sum(white**2, axis=1) / relative, 0)
            found = residuals, unexplained, white @ self.mixer.T / relative[:, None]
            self._last_rows = rows, found
        return found

    def conditionals(self, rows: np.ndarray) -> Moments:
        residuals, unexplained, influence = self._of_rows(rows)

        def compute(theta: Theta, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            factors, fitted = self.conditioned(theta, c)
            v = lapack.whiten_by_inverse(lapack.invert_factor(factors), np.repeat(influence[None], len(c), axis=0))
            noise = self.noise(theta)[:, None] + self.known[rows]
            precision = unexplained / noise + np.einsum("snm,snm->sn", v, v)
            misses = (c @ residuals / noise + (v @ fitted[:, :, None])[..., 0]) / precision
            return self.full.targets[0, rows] - misses, 1 / precision - noise

        return compute


class InducingSolver(LowRankSolver):
    """The observations are least-squares estimates of the curve at the inducing points."""

    def __init__(self, full: Solver, data: Compression) -> None:
        assert isinstance(data.basis, InducingBasis)
        self.mixer = data.basis.root(full.covariance).T @ data.whitener.T
        super().__init__(full, data)
        self.sites = data.basis.points


class HilbertSolver(LowRankSolver):
    """The observations are R w plus noise, where the weights w are independent a priori."""

    def __init__(self, full: Solver, data: Compression) -> None:
        assert isinstance(data.basis, HilbertBasis)
        self.basis, self.mixer = data.basis, np.eye(len(data.whitener))
        super().__init__(full, data)

    @cached_property
    def R(self) -> np.ndarray:
        return self.data.strengths[:, None] * self.data.whitener

    def _variances(self, theta: Theta, terms: Terms = None) -> np.ndarray:
        spectra = self.basis.spectra(self.covariance, theta)
        wanted = range(len(spectra)) if terms is None else terms
        return np.hstack([own if t in wanted else np.zeros_like(own) for t, (own, _) in enumerate(spectra)])

    def signal(self, theta: Theta) -> np.ndarray:
        scaled = self.R * np.sqrt(self._variances(theta))[:, None, :]
        return scaled @ scaled.transpose(0, 2, 1)

    def signal_with_gradient(self, theta: Theta) -> tuple[np.ndarray, Pullback]:
        def pullback(W: np.ndarray) -> Theta:
            by_variance, start, result = np.einsum("ij,ij->j", W @ self.R, self.R), 0, {}
            spectra = self.basis.spectra(self.covariance, theta)
            for factor, amplitude, (variances, slopes) in zip(
                self.covariance.factors, self.covariance.amplitudes, spectra
            ):
                by_log = by_variance[start : start + variances.size] * variances[0]
                start += variances.size
                result[amplitude] = 2 * by_log.sum() / theta[amplitude][0]
                result[factor.prefix + "lengthscale"] = by_log @ slopes[0] / theta[factor.prefix + "lengthscale"][0]
            return result

        return self.signal(theta), pullback

    def cross(self, X: np.ndarray, terms: Terms = None) -> Callable[[Theta], np.ndarray]:
        features = self.basis.features(self.covariance, X)
        return lambda theta: np.ascontiguousarray(features @ (self._variances(theta, terms)[:, :, None] * self.R.T))
