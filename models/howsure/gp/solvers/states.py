"""The exact solver for a series, in time that grows linearly with its length.

The fading terms go through a Kalman filter. The other terms are features with standard Normal coefficients b, which
are filtered like the targets and then integrated out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from howsure.core.parallel import BATCH_CELLS, chunks
from howsure.gp.observations.base import Form
from howsure.gp.solvers import recursions
from howsure.gp.solvers.exact import Moments, Problem, Solver, Terms
from howsure.gp.solvers.lanes import LANES
from howsure.gp.solvers.timeline import MOST_FEATURES, Split, Timeline
from howsure.inference.space import Theta, count_of, pick

_STEP = 1e-3  # of a central difference, relative to the parameter
_DRAWS_AT_ONCE = 32
_NEARBY_ROWS = 1000


@dataclass
class _Smoothed:
    """One draw, on a timeline with the training rows first in its X. Rows are in the order of that X."""

    columns: np.ndarray  # see `recursions.backward`, for the residuals and then each feature
    diagonal: np.ndarray
    mean: np.ndarray  # of b, with a column for each of residuals
    root: np.ndarray  # of its covariance


class StateSolver(Solver):
    def __init__(self, problem: Problem, split: Split) -> None:
        super().__init__(problem)
        self.split, self._own = split, list[Timeline]()
        self._columns: np.ndarray | None = None
        states = sum(split.sizes)
        self.size = int(np.sqrt(len(self.X) * (states + 8)))  # of a matrix with as much work

    def _timeline(self, theta: Theta) -> Timeline:
        if not self._own:
            self._own.append(Timeline(self.split, theta, self.X))
        return self._own[0]

    @property
    def cells(self) -> int:
        """Memory hardly grows with a batch, which must fill the filter's lanes."""
        return min(self.size**2, BATCH_CELLS // _DRAWS_AT_ONCE)

    def _form(self, theta: Theta) -> Form:
        """With (1 or draws, rows) arrays, and targets measured from the offset."""
        if not self.observation.varies:
            return replace(self.problem.form, targets=self.targets[:1], variances=self.known[None])
        form = self.observation.form(theta, self.problem.rows)
        return replace(
            form, targets=np.atleast_2d(form.targets - self.problem.offset), variances=np.atleast_2d(form.variances)
        )

    def _filtered(
        self, theta: Theta, line: Timeline, known: np.ndarray, Y: np.ndarray, colours: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """For one draw: overwrite Y as `recursions.forward` does, and return its gains and variances."""
        W, D, theta = np.empty(line.U.shape), np.empty(len(Y)), pick(theta, [0] * LANES)
        by_draw = *self.split.dynamics(theta), self.noise(theta)[None]
        recursions.forward(*line.arrays, *by_draw, known[:, None].copy(), Y[:, :1].copy(), Y, W, D, colours)
        return W, D

    def _scales(self, theta: Theta, line: Timeline) -> np.ndarray:
        """(draws, features) amplitudes."""
        return np.hstack([theta[name] for name in self.covariance.amplitudes])[:, line.feature_terms]

    def _filtered_grams(self, theta: Theta, line: Timeline) -> tuple[np.ndarray, np.ndarray]:
        """Of the targets and the features, for LANES draws at a time."""
        if self._columns is None:
            self._columns = np.ascontiguousarray(np.hstack([self.targets.T[line.order], line.features]))
        count, found = count_of(theta), []
        theta = pick(theta, np.arange(math.ceil(count / LANES) * LANES).clip(max=count - 1))
        form, by_draw = self._form(theta), (*self.split.dynamics(theta), self.noise(theta)[None])
        by_row = [each[:, line.order].T for each in (form.variances, form.targets)]
        for some in chunks(count_of(theta), LANES):
            own = (np.ascontiguousarray(each[:, some] if each.shape[1] > 1 else each) for each in (*by_draw, *by_row))
            found.append(recursions.forward(*line.arrays, *own, self._columns, np.empty((0, 0)), np.empty(0), False))
        logdet, upper = (np.concatenate(parts, axis=-1) for parts in zip(*found))
        logdet += len(self.X) * np.log(2 * np.pi) - 2 * form.log_jacobian.sum(axis=-1)
        return logdet[:count], upper[..., :count]

    def grams(self, theta: Theta) -> tuple[np.ndarray, np.ndarray]:
        line, known = self._timeline(theta), len(self.targets)
        logdet, upper = self._filtered_grams(theta, line)
        gram = upper.T + np.triu(upper.T.mT, 1)
        is_sound = np.isfinite(logdet + gram.sum(axis=(1, 2)))
        gram[~is_sound] = 0
        scales = np.c_[np.ones((len(gram), known)), self._scales(theta, line)] * is_sound[:, None]
        gram *= scales[:, None] * scales[..., None]
        precision, cross = gram[:, known:, known:] + np.eye(len(line.feature_terms)), gram[:, known:, :known]
        sign, own = np.linalg.slogdet(precision)
        precision[sign <= 0] = np.eye(len(line.feature_terms))
        gram = gram[:, :known, :known] - cross.mT @ np.linalg.solve(precision, cross)
        return np.where(is_sound & (sign > 0), logdet + own, np.nan), gram

    def grams_with_gradient(self, theta: Theta) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], Theta]]:
        """By central differences, in one batch. Going back through the filter would need all its past covariances."""
        names = [name for name in theta if name not in {*self.covariance.fixed, "intercept", "slope"}]
        units = {"noise_weight": 1.0, "gap_shift": self.target_variance**0.5}
        places = [(name, j) for name in names for j in range(theta[name].shape[1])]
        steps = _STEP * np.array([units.get(name) or theta[name][0, j] for name, j in places])
        moved = pick(theta, np.zeros(1 + 2 * len(places), dtype=int))
        for number, (name, j) in enumerate(places):
            moved[name][1 + 2 * number : 3 + 2 * number, j] += steps[number] * np.array([1, -1])
        logdet, gram = self.grams(moved)

        def pullback(moments: np.ndarray) -> Theta:
            values = -0.5 * (logdet + np.sum(gram * moments, axis=(1, 2)))
            result = {name: np.zeros(own.shape[1]) for name, own in theta.items()}
            for (name, j), slope in zip(places, (values[1::2] - values[2::2]) / (2 * steps)):
                result[name][j] = slope
            return result

        return logdet[:1], gram[:1], pullback

    def _smoothed(self, theta: Theta, line: Timeline, residuals: np.ndarray, variances: np.ndarray) -> _Smoothed:
        """For one draw, from the training rows' (rows, columns) residuals and their form's variances."""
        seen, own = line.order < len(self.X), line.order.clip(max=len(self.X) - 1)
        Z = np.ascontiguousarray(np.hstack([residuals[own] * seen[:, None], line.features * self._scales(theta, line)]))
        gains, D = self._filtered(theta, line, np.where(seen, variances[own], np.inf), Z)
        known = residuals.shape[1]
        gram = (Z[seen, known:].T / D[seen]) @ Z[seen]
        root = np.linalg.inv(np.linalg.cholesky(gram[:, known:] + np.eye(len(gram)))).T
        recursions.backward(line.U, line.gaps, line.sheared, self.split.dynamics(theta)[1], seen, gains, D, Z)
        back = np.empty_like(line.order)
        back[line.order] = np.arange(len(back))
        return _Smoothed(Z[back], D[back], root @ (root.T @ gram[:, :known]), root)

    def _residuals(self, theta: Theta, c: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For one draw: the targets, what the mean leaves of them, and their form's variances."""
        form = self._form(theta)
        return form.targets[0], (form.targets[0] + c[1:] @ self.targets[1:])[:, None], form.variances[0]

    def _each(self, work: Callable[[Theta, np.ndarray], tuple[np.ndarray, np.ndarray]]) -> Moments:
        def compute(theta: Theta, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            means, variances = zip(*(work(pick(theta, [s]), c[s]) for s in range(len(c))))
            return np.array(means), np.array(variances)

        return compute

    def conditionals(self, rows: np.ndarray) -> Moments:
        def work(theta: Theta, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            targets, residuals, noise = self._residuals(theta, c)
            found = self._smoothed(theta, self._timeline(theta), residuals, noise)
            pulls = found.columns[rows]
            precision = found.diagonal[rows] - np.sum((pulls[:, 1:] @ found.root) ** 2, axis=1)
            means = targets[rows] - (pulls[:, 0] - pulls[:, 1:] @ found.mean[:, 0]) / precision
            return means, 1 / precision - noise[rows] - self.noise(theta)

        return self._each(work)

    def _with_new(self, theta: Theta, X: np.ndarray, terms: Terms = None) -> Timeline:
        """New rows see only these terms."""
        line = Timeline(self.split, theta, np.vstack([self.X, X]), 2 * MOST_FEATURES)
        if terms is not None:
            new = line.order >= len(self.X)
            for values, owners in (
                (line.U, line.state_terms),
                (line.V, line.state_terms),
                (line.features, line.feature_terms),
            ):
                values[np.ix_(new, ~np.isin(owners, terms))] = 0
        return line

    def moments(self, X: np.ndarray, terms: Terms = None, with_variance: bool = True) -> Moments:
        lines: list[Timeline] = []

        def work(theta: Theta, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if not lines:
                lines.append(self._with_new(theta, X, terms))
            found = self._smoothed(theta, lines[0], *self._residuals(theta, c)[1:])
            left, variance = found.columns[len(self.X) :], found.diagonal[len(self.X) :]
            variance = variance + np.sum((left[:, 1:] @ found.root) ** 2, axis=1)
            return left[:, 1:] @ found.mean[:, 0] - left[:, 0], np.maximum(variance, 1e-5 * self.floor(theta))

        return self._each(work)

    def curve_drawer(self, X: np.ndarray) -> Callable[[Theta, np.ndarray, int, np.random.Generator], np.ndarray]:
        """By Matheron's rule: a curve from the prior, moved by the smoother of what it leaves of the targets."""
        lines: list[Timeline] = []

        def draw(theta: Theta, c: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
            if not lines:
                lines.append(self._with_new(theta, X))
            line, (_, residuals, noise), rows = lines[0], self._residuals(theta, c[0]), len(self.X)
            drawn = rng.standard_normal((len(line.order), count))
            self._filtered(
                theta,
                line,
                np.r_[noise, np.repeat(self.floor(theta) - self.noise(theta), len(X))][line.order],
                drawn,
                True,
            )
            prior = drawn[np.argsort(line.order)]
            found = self._smoothed(theta, line, np.hstack([residuals, prior[:rows]]), noise)
            left, b = (
                found.columns[rows:],
                found.mean[:, :1] + found.root @ rng.standard_normal((len(found.root), count)),
            )
            return prior[rows:] + left[:, 1 : count + 1] - left[:, :1] + left[:, count + 1 :] @ b

        return draw

    def joint(self, theta: Theta, c: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """Only `suggest` needs it. On a long series, it goes by the training rows nearest to the new ones."""

        def at(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            new, own = np.sort(X[:, self.split.time]), self.X[:, self.split.time]
            after = np.searchsorted(new, own).clip(max=len(new) - 1)
            distances = np.minimum(np.abs(new[after] - own), np.abs(new[after - 1] - own))
            nearest = np.sort(np.argsort(distances, kind="stable")[:_NEARBY_ROWS])
            return self.problem[nearest].dense_solver().joint(theta, c)(X)

        return at
