"""The exact GP solver. The low-rank solvers reuse all of its algebra on a compressed form of the data.

Notation: T stacks the centred target y on the mean's features H, one column per observation, and C is the covariance
of those observations. With c = (1, -β), the log likelihood is -(log|2πC| + cᵀ T C⁻¹ Tᵀ c) / 2.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from howsure.core.errors import InputError
from howsure.gp.covariance import Covariance, Pullback
from howsure.gp.observations.base import Form, Observation
from howsure.gp.rows import Rows
from howsure.gp.solvers import lapack
from howsure.inference.space import Theta

type Terms = Sequence[int] | None
type Moments = Callable[[Theta, np.ndarray], tuple[np.ndarray, np.ndarray]]  # from draws and c

_CACHED_CELLS, _LEAST_PIECE_ROWS = 100_000, 256  # pieces of new rows keep the cross covariance in the cache


@dataclass(frozen=True)
class Problem:
    """What a solver is given."""

    covariance: Covariance
    observation: Observation
    rows: Rows
    form: Form  # the typical one, with its targets measured from `offset`
    offset: float
    features: np.ndarray  # H
    mean_basis: np.ndarray  # a priori, c is about mean_basis @ (1, b) with standard normal b
    shortcut: Callable[["Problem"], "Solver"] | None  # an exact solver that this kernel allows

    def __getitem__(self, positions: np.ndarray) -> "Problem":
        form = Form(*(part[positions] for part in (self.form.targets, self.form.variances, self.form.log_jacobian)))
        return replace(self, rows=self.rows[positions], form=form, features=self.features[:, positions])

    def solver(self) -> "Solver":
        """The quickest exact one."""
        return self.dense_solver() if self.shortcut is None else self.shortcut(self)

    def dense_solver(self) -> "Solver":
        return VaryingSolver(self) if self.observation.varies else Solver(self)


@dataclass
class Factored:
    """For each draw. The log determinant has twice the log Jacobian taken off, so that it is in the user's units."""

    factors: np.ndarray  # of C
    white: np.ndarray  # T, whitened
    logdet: np.ndarray  # log|2πC|; NaN if C could not be factorised
    gram: np.ndarray  # T C⁻¹ Tᵀ
    form: Form  # with its targets measured from the offset


class Solver:
    floor_share = 1e-10  # of the signal's and the target's variance: the least noise that keeps C positive definite
    cores: int | None = 1  # for a solver that can split one evaluation

    def __init__(self, problem: Problem, targets: np.ndarray | None = None) -> None:
        """`targets` are a compressed T."""
        self.problem, self.covariance, self.observation = problem, problem.covariance, problem.observation
        self.X, self.known = problem.rows.X, problem.form.variances
        self.targets = (
            np.vstack([problem.form.targets, problem.features]) if targets is None else np.ascontiguousarray(targets)
        )
        self.size, self.sites = self.targets.shape[1], self.X  # the observations, and where they lie
        self.target_variance = float(np.mean(problem.form.targets**2))
        self.log_jacobian = float(problem.form.log_jacobian.sum())

    @property
    def cells(self) -> int:
        """A measure of one evaluation's work and memory."""
        return self.size**2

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

    def conditionals(self, rows: np.ndarray) -> Moments:
        """For training rows, a function from draws and c to the curve's mean and variance given the other rows.

        The mean is measured from the offset. Only the factor's corner from the first of the rows on is inverted.
        """
        first = int(rows.min(initial=self.size - 1))

        def compute(theta: Theta, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = self.factored(theta)
            inverse, precision = self._inverted(np.ascontiguousarray(found.factors[:, first:, first:]))
            pull = (inverse @ (c[:, None, :] @ found.white[..., first:]).transpose(0, 2, 1))[:, rows - first, 0]
            precision = precision[:, rows - first]
            variances = 1 / precision - self.noise(theta)[:, None] - found.form.variances[..., rows]
            return found.form.targets[..., rows] - pull / precision, variances

        return compute

    def curve_drawer(self, X: np.ndarray) -> Callable[[Theta, np.ndarray, int, np.random.Generator], np.ndarray] | None:
        """If it has its own way: from one draw, c and a count to (rows, count) joint draws of the kernel's part."""
        return None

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
        return np.hypot(self.observation.noise_variance(theta), self.floor(theta))

    def _inverted(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Overwrite the factors with their inverses. Also returns the diagonal of C⁻¹."""
        inverse = lapack.invert_factor(factors)
        inverse *= self.upper[-factors.shape[1] :, -factors.shape[1] :]
        return inverse, np.einsum("sij,sij->si", inverse, inverse)

    def _finish(self, C: np.ndarray, theta: Theta, targets: np.ndarray, form: Form, log_jacobian: Any) -> Factored:
        good = lapack.factor(C)
        white = lapack.whiten(C, targets)
        extra_logdet, extra_gram = self.remainder(self.noise(theta))
        logdet = 2 * np.log(np.abs(lapack.diagonal(C))).sum(axis=1) + extra_logdet - 2 * log_jacobian
        return Factored(C, white, np.where(good, logdet, np.nan), white @ white.transpose(0, 2, 1) + extra_gram, form)

    def _factorise(self, C: np.ndarray, theta: Theta) -> Factored:
        """Overwrites the signal."""
        self.add_noise(C, self.noise(theta))
        return self._finish(C, theta, np.repeat(self.targets[None], len(C), 0), self.problem.form, self.log_jacobian)

    def factored(self, theta: Theta) -> Factored:
        found = self._factorise(self.signal(theta), theta)
        if np.isnan(found.logdet).any():
            raise InputError("The covariance cannot be factorised with these parameters. Allow more noise.")
        return found

    def grams(self, theta: Theta) -> tuple[np.ndarray, np.ndarray]:
        found = self._factorise(self.signal(theta), theta)
        return found.logdet, found.gram

    def grams_with_gradient(self, theta: Theta) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], Theta]]:
        """For one draw, also a function from E[c cᵀ] to the log likelihood's derivatives.

        Each is the sum of W ∘ ∂C, with W = (a E[c cᵀ] aᵀ - C⁻¹) / 2 and a = C⁻¹Tᵀ, so one inverse serves them all.
        """
        C, signal_pullback = self.signal_with_gradient(theta)
        found = self._factorise(C, theta)

        def pullback(moments: np.ndarray) -> Theta:
            a = lapack.unwhiten(found.factors, found.white)[0]
            pulled = moments @ a
            W = a.T @ pulled
            W -= lapack.invert(found.factors)[0]
            W *= self.upper  # one triangle at full weight stands for both at half weight
            lapack.diagonal(W)[:] /= 2
            result = signal_pullback(W)
            if found.form.pullback:
                result |= found.form.pullback(-pulled[0], lapack.diagonal(W))
            return self._with_noise_slopes(result, theta, self.noise_slope(self.noise(theta), W, moments))

        return found.logdet, found.gram, pullback

    def _with_noise_slopes(self, result: Theta, theta: Theta, by_variance: float) -> Theta:
        """Add to one draw's derivatives what passes through `noise`."""
        slope = by_variance / self.noise(theta)
        for name in self.covariance.amplitudes:
            result[name] = result[name] + slope * self.floor(theta) * 2 * self.floor_share * theta[name][0]
        for name, own in self.observation.noise_slopes(theta).items():
            result[name] = result.get(name, 0) + slope * self.observation.noise_variance(theta) * own
        return result

    def on_rows(self, rows: np.ndarray) -> "Solver":
        """The exact solver for some of the rows."""
        return self.problem[rows].solver()

    def conditioned(self, theta: Theta, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """C's factors and the whitened residual from the mean, for each draw."""
        found = self.factored(theta)
        return found.factors, (c[:, None, :] @ found.white)[:, 0]

    def moments(self, X: np.ndarray, terms: Terms = None, with_variance: bool = True) -> Moments:
        """For new rows, a function from draws and c to the kernel part's mean and variance: (draws, rows) each."""
        step = max(_LEAST_PIECE_ROWS, _CACHED_CELLS // self.size)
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


class VaryingSolver(Solver):
    """For a Gaussian form whose targets or variances depend on the parameters."""

    def _with_form(self, C: np.ndarray, theta: Theta, form: Form) -> Factored:
        form, targets = (
            replace(form, targets=form.targets - self.problem.offset),
            np.repeat(self.targets[None], len(C), 0),
        )
        lapack.diagonal(C)[:] += self.noise(theta)[:, None] + form.variances
        targets[:, 0] = form.targets
        return self._finish(C, theta, targets, form, form.log_jacobian.sum(axis=-1))

    def _factorise(self, C: np.ndarray, theta: Theta) -> Factored:
        return self._with_form(C, theta, self.observation.form(theta, self.problem.rows))
