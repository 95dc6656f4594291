"""Predictions that mix over hyperparameter draws, in chunks of rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from howsure.core.limits import check_limit
from howsure.core.parallel import BATCH_CELLS, chunks, progress, thread_map
from howsure.gp.gaps import DONORS
from howsure.gp.mixtures import Mixture, Normals
from howsure.gp.rows import Rows
from howsure.gp.solvers import lapack
from howsure.gp.solvers.exact import Moments, Terms
from howsure.gp.spec import Spec
from howsure.inference.space import Theta, count_of, pick

_CHUNK_CELLS = 2_000_000  # rows times draws held at once
_CACHED_CELLS = 100_000  # and worked on at once, within the processor's cache
JOINT_ROWS = 2000  # whose covariance matrix is still quick to factorise for each draw
COLUMNS = ("mean", "curve_sd", "curve_lower", "curve_upper", "obs_sd", "obs_lower", "obs_upper", "median")
VARIANCE_PARTS = ("noise", "function", "hyperparameters")

type Joint = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def prediction_draws(spec: Spec) -> int:
    """How many draws a prediction mixes. More rows make a draw dearer and the draws more alike."""
    if spec.is_tiled:
        return 8
    if spec.solver.size > 1000 and (spec.approximation is not None or spec.is_recursive):
        return 24
    if len(spec.rows) > 1500:
        return 48
    if spec.observation.has_sites:  # each takes a quadrature for every new row
        return 200 if len(spec.rows) <= 100 else 100
    if len(spec.rows) <= 300:
        return 400
    return 200 if len(spec.rows) <= 600 else 100


@dataclass
class Predictor:
    spec: Spec
    theta: Theta
    cores: int | None
    progressbar: bool = False

    def over_draws(self, compute: Moments, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Run a solver's function once for each distinct draw, in batches."""
        flat = np.hstack(list(self.theta.values()))
        _, first, inverse = np.unique(flat, axis=0, return_index=True, return_inverse=True)
        size = self.spec.solver.size
        batches = [pick(self.theta, first[part]) for part in chunks(len(first), BATCH_CELLS / (size * max(size, rows)))]
        left, right = zip(*thread_map(lambda batch: compute(batch, self.spec.combination(batch)), batches, self.cores))
        return np.vstack(left)[inverse], np.vstack(right)[inverse]

    def _at_complete(self, X: np.ndarray, terms: Terms, with_variance: bool) -> tuple[np.ndarray, np.ndarray]:
        means, variances = self.over_draws(self.spec.solver.moments(X, terms, with_variance), len(X))
        return means + self.spec.prior_mean(self.theta, X) if terms is None else means, variances

    def latent(self, X: np.ndarray, terms: Terms = None, with_variance: bool = True) -> Normals:
        """The curve on its own scale. With `terms`, only those of the kernel and not the mean.

        A row with gaps gets the mean and variance over its completions.
        """
        lacking = np.isnan(X).any(axis=1)
        if not lacking.any():
            return Normals(*self._at_complete(X, terms, with_variance))
        means, variances = np.empty((2, count_of(self.theta), len(X)))
        whole = np.flatnonzero(~lacking)  # they join the first part, so that they need no factorisation of their own
        for part in chunks(int(lacking.sum()), self._chunk_rows / DONORS):
            at = np.flatnonzero(lacking)[part]
            rows = np.vstack([X[whole], *self.spec.donors.completions(X[at])])
            each = np.array(self._at_complete(rows, terms, with_variance))
            means[:, whole], variances[:, whole] = each[..., : len(whole)]
            own, spread = each[..., len(whole) :].reshape(2, -1, DONORS, len(at))
            whole = whole[:0]
            means[:, at], variances[:, at] = own.mean(axis=1), spread.mean(axis=1) + own.var(axis=1, ddof=1)
        return Normals(means, variances)

    def without_each(self, at: np.ndarray) -> Normals:
        """The curve at the training rows at these positions, each given all the other rows."""
        means, variances = self.over_draws(self.spec.solver.conditionals(at), len(at))
        return Normals(self.spec.solver.problem.offset + means, np.maximum(variances, 0))

    def observed(self, latent: Normals, rows: Rows) -> Mixture:
        return self.spec.observation.predictive(
            self.theta, latent, self.spec.with_guesses(rows), self.spec.noise(self.theta)
        )

    def measurement_variance(self, latent: Normals, rows: Rows) -> np.ndarray:
        return self.spec.observation.measurement_variance(self.theta, latent, rows, self.spec.noise(self.theta))

    @property
    def _chunk_rows(self) -> float:
        return _CHUNK_CELLS / max(count_of(self.theta), 200)

    def _chunks(self, rows: Rows) -> Iterator[np.ndarray]:
        usable = self.spec.usable(rows)
        parts = chunks(len(usable), self._chunk_rows) if len(usable) else []
        with progress("Predicting", len(parts), self.progressbar and len(parts) > 2) as advance:
            for part in parts:
                yield usable[part]
                advance(1)

    def predictive(self, rows: Rows) -> Mixture:
        """NaN for a row that gets no prediction."""
        check_limit("simulated values", len(rows) * count_of(self.theta), "Use predict_table, or fewer rows.")
        means, variances = np.full((2, count_of(self.theta), len(rows)), np.nan)
        for at in self._chunks(rows):
            means[:, at], variances[:, at] = self.latent(rows.X[at]).moments()
        return self.observed(Normals(means, variances), rows)

    def mean(self, rows: Rows) -> np.ndarray:
        result = np.full(len(rows), np.nan)
        for at in self._chunks(rows):
            latent = self.latent(rows.X[at], with_variance=not self.spec.observation.has_the_curves_mean)
            result[at] = self.observed(latent, rows[at]).mean()
        return result

    def log_density(self, rows: Rows) -> np.ndarray:
        result = np.full(len(rows), np.nan)
        for at in self._chunks(rows):
            result[at] = self.observed(self.latent(rows.X[at]), rows[at]).log_density(rows.y[at])
        return result

    def table(self, rows: Rows, tails: tuple[float, float] | None, terms: Terms = None) -> dict[str, np.ndarray]:
        """Without `tails`, no intervals. With `terms`, only those of the kernel, on the curve's own scale."""
        result = {name: np.full(len(rows), np.nan) for name in (*COLUMNS, *VARIANCE_PARTS)}

        has_sites = self.spec.observation.has_sites  # then each cell takes a quadrature

        def fill(piece: tuple[np.ndarray, Normals]) -> None:
            at, latent = piece
            beliefs: dict[str, Mixture] = {"curve": latent}
            if terms is None:
                beliefs = {
                    "curve": self.spec.observation.curve(self.theta, latent),
                    "obs": self.observed(latent, rows[at]),
                }
            parts = {name: belief.variance_parts() for name, belief in beliefs.items()}
            result["mean"][at] = beliefs.get("obs", latent).mean()
            result["function"][at], result["hyperparameters"][at] = parts["curve"]
            for name, belief in beliefs.items():
                result[f"{name}_sd"][at] = np.sqrt(np.add(*parts[name]))
                for side, level in zip(("lower", "upper"), tails or ()):
                    result[f"{name}_{side}"][at] = belief.quantile(level)
            if tails and "obs" in beliefs:
                result["median"][at] = beliefs["obs"].quantile(0.5)

        for at in self._chunks(rows):
            latent = self.latent(rows.X[at], terms)
            parts = chunks(len(at), _CACHED_CELLS / count_of(self.theta) / (8 if has_sites else 1))
            thread_map(fill, [(at[part], latent.take(part)) for part in parts], self.cores)
        result["noise"] = result["obs_sd"] ** 2 - result["curve_sd"] ** 2
        return result

    def sample(self, rows: Rows, count: int, rng: np.random.Generator, noise: bool) -> np.ndarray:
        """(rows, count) joint draws of the curve, or with `noise`, of new observations."""
        check_limit("simulated values", len(rows) * count, "Ask for fewer samples or rows.")
        result, usable = np.full((len(rows), count), np.nan), self.spec.usable(rows)
        owners, X, guessed = (
            rng.integers(count_of(self.theta), size=count),
            rows.X[usable],
            self.spec.with_guesses(rows[usable]),
        )
        lacking = np.flatnonzero(np.isnan(X).any(axis=1))
        if len(lacking):  # the curves are also drawn at their completions, and each sample takes one for each row
            X = np.vstack([guessed.X, *self.spec.donors.completions(X[lacking])])
        anchors = X if len(X) <= JOINT_ROWS else X[rng.choice(len(X), JOINT_ROWS, replace=False)]
        draw_curves = self.curve_drawer(anchors, X)

        def fill(job: tuple[int, np.random.Generator]) -> None:
            draw, stream = job
            theta, columns = pick(self.theta, [draw]), np.flatnonzero(owners == draw)
            curves, others = np.split(draw_curves(theta, len(columns), stream), [len(usable)])
            if len(lacking):
                donors = stream.integers(DONORS, size=(1, len(lacking), len(columns)))
                curves[lacking] = np.take_along_axis(others.reshape(DONORS, len(lacking), -1), donors, 0)[0]
            result[np.ix_(usable, columns)] = _in_users_units(self.spec, theta, curves.T, guessed, noise, stream).T

        if len(usable):
            draws = np.unique(owners).tolist()
            thread_map(fill, zip(draws, rng.spawn(len(draws))), self.cores)
        return result

    def curve_drawer(
        self, anchors: np.ndarray, X: np.ndarray
    ) -> Callable[[Theta, int, np.random.Generator], np.ndarray]:
        """From one draw and a count to (rows, count) joint draws of the curve on its own scale."""
        spec = self.spec
        if (own := spec.solver.curve_drawer(X)) is None:
            return lambda theta, count, rng: self._curves(theta, self._joint(theta), anchors, X, count, rng)
        return lambda theta, count, rng: own(theta, spec.combination(theta), count, rng) + spec.prior_mean(theta, X).T

    def curves_by_block(self, blocks: list[np.ndarray], count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """(rows, about `count`) draws of the curve in the user's units. They are joint within each small block."""
        spec, each, every = self.spec, math.ceil(count / count_of(self.theta)), np.vstack(blocks)
        together = self.curve_drawer(every, every) if spec.is_recursive and spec.approximation is None else None

        def draw(job: tuple[int, np.random.Generator]) -> np.ndarray:
            theta, stream = pick(self.theta, [job[0]]), job[1]
            if together:
                curves = together(theta, each, stream)
            else:
                at = self._joint(theta)
                curves = np.vstack([self._curves(theta, at, X, X, each, stream) for X in blocks])
            return spec.observation.curve(theta, Normals(curves.T, np.zeros_like(curves.T))).draw_each(stream).T

        drawn = np.hstack(thread_map(draw, enumerate(rng.spawn(count_of(self.theta))), self.cores))
        return np.split(drawn, np.cumsum([len(X) for X in blocks])[:-1])

    def _joint(self, theta: Theta) -> Joint:
        return self.spec.solver.joint(theta, self.spec.combination(theta))

    def _curves(
        self, theta: Theta, at: Joint, anchors: np.ndarray, X: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw at the anchors that carry the uncertainty, then at every row given those."""
        covariance = self.spec.covariance
        V = (at_anchors := at(anchors))[1]
        prior = covariance.matrix(theta, anchors, anchors)[0]
        posterior = (prior - V @ V.T) * self.spec.solver.linked(anchors, anchors)
        chosen = lapack.pivots(posterior, max(1e-8 * posterior.diagonal().max(), 1e-11 * prior.diagonal().max()))
        root = np.ascontiguousarray(posterior[np.ix_(chosen, chosen)][None])
        if len(chosen):
            lapack.factor(root)
        shocks, curves = rng.standard_normal((len(chosen), count)), np.empty((len(X), count))
        for rows in chunks(len(X), JOINT_ROWS):
            if X is anchors:
                (mean, explained), loads = at_anchors, np.ascontiguousarray(posterior[None, :, chosen])
            else:
                mean, explained = at(X[rows])
                loads = covariance.matrix(theta, X[rows], anchors[chosen]) - explained @ V[chosen].T
                loads *= self.spec.solver.linked(X[rows], anchors[chosen])
            loads = (lapack.whiten(root, loads) if len(chosen) else loads)[0]
            left = covariance.variance(theta, X[rows])[0] - np.sum(explained**2, axis=1) - np.sum(loads**2, axis=1)
            curves[rows] = (mean + self.spec.prior_mean(theta, X[rows])[0])[:, None] + loads @ shocks
            curves[rows] += np.sqrt(left.clip(0))[:, None] * rng.standard_normal((len(mean), count))
        return curves


def _in_users_units(
    spec: Spec, theta: Theta, curves: np.ndarray, rows: Rows, noise: bool, rng: np.random.Generator
) -> np.ndarray:
    """From (draws, rows) values of the latent curve to the curve or, with `noise`, to observations."""
    latent = Normals(curves, np.zeros_like(curves))
    if noise:
        return spec.observation.predictive(theta, latent, rows, spec.noise(theta)).draw_each(rng)
    return spec.observation.curve(theta, latent).draw_each(rng)


def simulate_prior(spec: Spec, rows: Rows, count: int, rng: np.random.Generator, noise: bool) -> np.ndarray:
    """(rows, count) curves from the priors, or with `noise`, observations."""
    check_limit("simulated values", max(len(rows), spec.space.size) * count, "Ask for fewer samples or rows.")
    theta = spec.space.draw_prior(rng, count)
    curves = spec.prior_mean(theta, rows.X)
    for part in chunks(count, BATCH_CELLS / len(rows) ** 2):
        K = spec.covariance.matrix(pick(theta, part), rows.X, rows.X)
        lapack.diagonal(K)[:] += 1e-8 * lapack.diagonal(K).max(axis=1, keepdims=True)
        curves[part] += (np.linalg.cholesky(K) @ rng.standard_normal((len(K), len(rows), 1)))[..., 0]
    return _in_users_units(spec, theta, curves, rows, noise, rng).T
