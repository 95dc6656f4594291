"""Predictions as a mixture of Normals over hyperparameter draws, in chunks of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from howsure.core.parallel import BATCH_CELLS, chunks, thread_map
from howsure.gp.solvers import lapack
from howsure.gp.solvers.exact import Terms
from howsure.gp.state import GPState
from howsure.inference.space import Theta, count_of, pick

_CHUNK_CELLS = 2_000_000  # rows times draws held at once
JOINT_ROWS = 2000


def prediction_draws(state: GPState) -> int:
    """How many draws a prediction mixes. More rows make a draw dearer and the draws more alike."""
    if state.solver.size > 1000 and state.approximation is not None:
        return 24
    return 400 if len(state.y) <= 300 else 200 if len(state.y) <= 600 else 100


def over_draws(
    compute: Callable[[Theta, np.ndarray], tuple[np.ndarray, np.ndarray]],
    state: GPState,
    theta: Theta,
    rows: int,
    cores: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Run a solver's function once for each distinct draw, in batches."""
    _, first, inverse = np.unique(np.hstack(list(theta.values())), axis=0, return_index=True, return_inverse=True)
    size = state.solver.size
    batches = [pick(theta, first[part]) for part in chunks(len(first), BATCH_CELLS / (size * max(size, rows)))]
    left, right = zip(*thread_map(lambda batch: compute(batch, state.contrast(batch)), batches, cores))
    return np.vstack(left)[inverse], np.vstack(right)[inverse]


def mixture_quantile(means: np.ndarray, variances: np.ndarray, level: float) -> np.ndarray:
    """For each column, by Newton's method on the probit scale, kept inside a shrinking bracket."""
    sds, z = np.sqrt(variances), ndtri(level)
    each = means + z * sds
    x, low, high = each.mean(axis=0), each.min(axis=0), each.max(axis=0)
    tolerance, active = 1e-5 * sds.mean(axis=0), np.flatnonzero(high > low)
    for _ in range(100):
        if not len(active):
            break
        columns = active if len(active) < len(x) else slice(None)
        standard = (x[active] - means[:, columns]) / sds[:, columns]
        reached = ndtri(ndtr(standard).mean(axis=0))
        density = np.mean(np.exp(-0.5 * standard**2) / sds[:, columns], axis=0)
        low[active] = np.where(reached < z, x[active], low[active])
        high[active] = np.where(reached < z, high[active], x[active])
        with np.errstate(all="ignore"):
            step = (z - reached) * np.exp(-0.5 * reached**2) / density
        inside = (low[active] <= x[active] + step) & (x[active] + step <= high[active])
        x[active] = np.where(inside, x[active] + step, (low[active] + high[active]) / 2)
        done = (inside & (np.abs(step) < tolerance[active])) | (high[active] - low[active] < 1e-5 * tolerance[active])
        active = active[~done]
    return x


@dataclass
class Predictor:
    state: GPState
    theta: Theta
    cores: int | None

    def _pieces(
        self, X: np.ndarray, terms: Terms = None, with_variance: bool = True
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Positions of complete rows, with the curve's mean and variance there for each draw."""
        complete = np.flatnonzero(~np.isnan(X).any(axis=1))
        for part in chunks(len(complete), _CHUNK_CELLS / max(count_of(self.theta), 200)):
            if len(rows := complete[part]):
                compute = self.state.solver.moments(X[rows], terms, with_variance)
                means, variances = over_draws(compute, self.state, self.theta, len(rows), self.cores)
                yield rows, means + self.state.prior_mean(self.theta, X[rows]) * (terms is None), variances

    def mean(self, X: np.ndarray) -> np.ndarray:
        result = np.full(len(X), np.nan)
        for rows, means, _ in self._pieces(X, with_variance=False):
            result[rows] = means.mean(axis=0)
        return result

    def table(
        self, X: np.ndarray, known: np.ndarray, tails: tuple[float, float] | None, terms: Terms = None
    ) -> dict[str, np.ndarray]:
        """Without `tails`, no intervals. With `terms`, only those parts of the kernel and not the mean function."""
        noise = self.state.solver.noise(self.theta)[:, None]
        names = ["mean", "curve_sd", "curve_lower", "curve_upper", "obs_sd", "obs_lower", "obs_upper"]
        result = {
            name: np.full(len(X), np.nan) for name in [*names, "var_noise", "var_function", "var_hyperparameters"]
        }

        def fill(piece: tuple[np.ndarray, np.ndarray, np.ndarray]) -> None:
            rows, means, variances = piece
            result["mean"][rows] = means.mean(axis=0)
            result["var_function"][rows] = variances.mean(axis=0)
            result["var_hyperparameters"][rows] = means.var(axis=0)
            result["var_noise"][rows] = noise.mean() + known[rows]
            for side, level in zip(("lower", "upper"), tails or ()):
                result[f"curve_{side}"][rows] = mixture_quantile(means, variances, level)
                result[f"obs_{side}"][rows] = mixture_quantile(means, variances + noise + known[rows], level)

        for rows, means, variances in self._pieces(X, terms):
            parts = chunks(len(rows), 100_000 / len(means))
            thread_map(fill, [(rows[part], means[:, part], variances[:, part]) for part in parts], self.cores)
        result["curve_sd"] = np.sqrt(result["var_function"] + result["var_hyperparameters"])
        result["obs_sd"] = np.sqrt(result["curve_sd"] ** 2 + result["var_noise"])
        return result

    def log_density(self, X: np.ndarray, y: np.ndarray, known: np.ndarray) -> np.ndarray:
        result = np.full(len(X), np.nan)
        noise = self.state.solver.noise(self.theta)[:, None]
        for rows, means, variances in self._pieces(X):
            terms = normal_log_density(y[rows] - means, variances + noise + known[rows])
            result[rows] = logsumexp(terms, axis=0) - np.log(len(terms))
        return result

    def sample(self, X: np.ndarray, count: int, rng: np.random.Generator, known: np.ndarray | None) -> np.ndarray:
        """(rows, count) joint draws of the curve, or with `known` variances, of new observations."""
        result = np.full((len(X), count), np.nan)
        complete = np.flatnonzero(~np.isnan(X).any(axis=1))
        owners = rng.integers(count_of(self.theta), size=count)
        anchors = X[complete if len(complete) <= JOINT_ROWS else rng.choice(complete, JOINT_ROWS, replace=False)]

        def fill(job: tuple[int, np.random.Generator]) -> None:
            draw, stream = job
            theta, columns = pick(self.theta, [draw]), np.flatnonzero(owners == draw)
            curves = self._curves(theta, anchors, X[complete], len(columns), stream)
            if known is not None:
                sds = np.sqrt(self.state.solver.noise(theta) + known[complete])
                curves += sds[:, None] * stream.standard_normal(curves.shape)
            result[np.ix_(complete, columns)] = curves

        if len(complete):
            draws = np.unique(owners).tolist()
            thread_map(fill, zip(draws, rng.spawn(len(draws))), self.cores)
        return result

    def _curves(
        self, theta: Theta, anchors: np.ndarray, X: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw at the anchors that carry the uncertainty, then at every row given those."""
        covariance = self.state.covariance
        at = self.state.solver.joint(theta, self.state.contrast(theta))
        V = at(anchors)[1]
        prior = covariance.matrix(theta, anchors, anchors)[0]
        posterior = (prior - V @ V.T) * self.state.solver.linked(anchors, anchors)
        chosen = lapack.pivots(posterior, max(1e-8 * posterior.diagonal().max(), 1e-11 * prior.diagonal().max()))
        root = np.ascontiguousarray(posterior[np.ix_(chosen, chosen)][None])
        if len(chosen):
            lapack.factor(root)
        shocks, curves = rng.standard_normal((len(chosen), count)), np.empty((len(X), count))
        for rows in chunks(len(X), JOINT_ROWS):
            mean, explained = at(X[rows])
            loads = covariance.matrix(theta, X[rows], anchors[chosen]) - explained @ V[chosen].T
            loads *= self.state.solver.linked(X[rows], anchors[chosen])
            loads = (lapack.whiten(root, loads) if len(chosen) else loads)[0]
            left = covariance.variance(theta, X[rows])[0] - np.sum(explained**2, axis=1) - np.sum(loads**2, axis=1)
            curves[rows] = (mean + self.state.prior_mean(theta, X[rows])[0])[:, None] + loads @ shocks
            curves[rows] += np.sqrt(left.clip(0))[:, None] * rng.standard_normal((len(mean), count))
        return curves


def simulate_prior(
    state: GPState, X: np.ndarray, count: int, rng: np.random.Generator, known: np.ndarray | None
) -> np.ndarray:
    """(rows, count) curves from the priors, or with `known` variances, observations."""
    theta = state.space.draw_prior(rng, count)
    result = state.prior_mean(theta, X)
    for rows in chunks(count, BATCH_CELLS / len(X) ** 2):
        batch = pick(theta, rows)
        K = state.covariance.matrix(batch, X, X)
        lapack.diagonal(K)[:] += 1e-8 * lapack.diagonal(K).max(axis=1, keepdims=True)
        if known is not None:
            lapack.diagonal(K)[:] += state.solver.noise(batch)[:, None] + known
        result[rows] += (np.linalg.cholesky(K) @ rng.standard_normal((len(K), len(X), 1)))[..., 0]
    return result.T


def normal_log_density(residual: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return -0.5 * (np.log(2 * np.pi * variance) + residual**2 / variance)
