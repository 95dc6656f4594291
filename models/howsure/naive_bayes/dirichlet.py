"""Categorical and text features, and the class shares: counts with Dirichlet priors.

A categorical cell is a text of one word, so both are sparse counts over the levels of all their columns side by side.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betaln, gammaln

from howsure.core.errors import InputError, listed
from howsure.core.priors import Prior, describe
from howsure.naive_bayes.family import FIXED_WEIGHT, Family, LeftOut, Values
from howsure.naive_bayes.tally import Counts
from howsure.naive_bayes.text import word_counts
from howsure.tables import frames

_BLOCK = 32  # levels of a large Dirichlet that are drawn together


def concentration(label: str, spec: Any, levels: list[str]) -> np.ndarray:
    """One number per level, from a Dirichlet prior or from fixed probabilities."""
    if isinstance(spec, Prior) and spec.name != "Dirichlet":
        raise InputError(f"{label} takes a prior such as Dirichlet(a=2), or fixed probabilities, not {spec}.")
    numbers = spec["a"] if isinstance(spec, Prior) else spec
    if isinstance(numbers, dict):
        found = dict(zip(frames.level_codes(pd.Series(list(numbers)), levels), numbers.values()))
        if absent := [level for j, level in enumerate(levels) if j not in found]:
            raise InputError(
                f"{label} gives no number for {listed(absent)}. It needs one for each of {listed(levels)}."
            )
        numbers = [found[j] for j in range(len(levels))]
    if isinstance(numbers, list) and len(numbers) != len(levels):
        raise InputError(f"{label} has {len(numbers)} numbers, but needs one for each of {listed(levels)}.")
    alpha = np.broadcast_to(np.array(numbers, dtype=float), len(levels))
    if isinstance(spec, Prior):
        return alpha
    if alpha.min() <= 0 or abs(alpha.sum() - 1) > 0.011:
        raise InputError(
            f"{label} is {describe(spec)}, but fixed probabilities of {listed(levels)} must be above 0 and sum to 1. "
            "For a concentration, write Dirichlet(a=2)."
        )
    return FIXED_WEIGHT * alpha / alpha.sum()


def _log_rising(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """log of a (a + 1) ... (a + x - 1), for (entries, K) and (entries,)."""
    result = np.log(np.where(x[:, None] > 0, a, 1))
    many = x > 1
    result[many] = gammaln(x[many, None]) - betaln(a[many], x[many, None])
    return result


class Dirichlet(Family):
    conjugate = True

    def __init__(self, variable: str, tallies: dict[str, Counts], priors: list[Any], estimate: str) -> None:
        self.variable, self.names, self.estimate = variable, list(tallies), estimate
        self.is_text = variable.startswith("words")
        self.levels = [tally.levels for tally in tallies.values()]
        self.counts = np.hstack([np.asarray(tally.counts) for tally in tallies.values()])
        sizes = [len(levels) for levels in self.levels]
        self.starts, self.owner = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(sizes)), sizes)
        labels = [variable if variable == "class_share" else f"{variable}[{name}]" for name in self.names]
        self.alpha = np.concatenate([concentration(*column) for column in zip(labels, priors, self.levels)])
        self.is_free = np.array([isinstance(prior, Prior) for prior in priors])[self.owner]
        self.pseudo = self.alpha - self.is_free * {"flat map": 1.0, "mle": self.alpha}.get(estimate, 0.0)
        self.posterior = np.maximum(self.pseudo + self.counts, 0)
        self.sums = np.add.reduceat(self.posterior, self.starts, axis=1)
        self.dim = variable.replace("levels", "level").replace("words", "word")
        self.dims, self.free = {variable: ["class", self.dim]}, {variable: self.is_free}
        self.coords = {
            self.dim: [f"{name}={level}" for name, levels in zip(self.names, self.levels) for level in levels]
        }

    def encode(self, frame: pd.DataFrame) -> sparse.csr_array:
        if self.is_text:
            parts = [word_counts(frame[name], levels)[0] for name, levels in zip(self.names, self.levels)]
            return sparse.csr_array(sparse.hstack(parts, format="csr"))
        codes = np.array([frames.level_codes(frame[name], levels) for name, levels in zip(self.names, self.levels)]).T
        seen = codes >= 0
        ends = np.r_[0, np.cumsum(seen.sum(axis=1))]
        return sparse.csr_array((np.ones(ends[-1]), (codes + self.starts)[seen], ends), (len(codes), len(self.owner)))

    def _grouping(self, data: sparse.csr_array) -> tuple[np.ndarray, sparse.csc_array]:
        """Each stored entry's row, and the matrix that sums entries into (row, feature) cells."""
        rows = np.repeat(np.arange(data.shape[0]), np.diff(data.indptr))
        cells = rows * len(self.names) + self.owner[data.indices]
        shape = (data.shape[0] * len(self.names), data.nnz)
        return rows, sparse.csc_array((np.ones(data.nnz), cells, np.arange(data.nnz + 1)), shape)

    def evidence(self, data: sparse.csr_array, left_out: LeftOut | None = None) -> np.ndarray:
        rows, into_cells = self._grouping(data)
        x, level = data.data, data.indices
        a, sums = self.posterior.T[level], np.tile(self.sums.T, (data.shape[0], 1))
        if left_out is not None:
            own, taken = left_out.labels[rows], left_out.weights[rows] * x
            rest = self.counts[own, level] - taken
            after = a.copy()
            after[np.arange(len(x)), own] = np.maximum(self.pseudo[level] + np.where(rest > 1e-9, rest, 0), 0)
            unseen = (self.counts.sum(axis=0)[level] - taken < 1e-9) & self.is_free[level]
            after[unseen] = 0  # without this row the level would not exist
            sums -= into_cells @ (a - after)
            a, x = after, np.where(unseen, 0, x)
        lengths = into_cells @ x
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.estimate == "predictive":
                result = into_cells @ _log_rising(a, x) - _log_rising(sums, lengths)
            else:
                result = into_cells @ (x[:, None] * np.log(np.where(x[:, None] > 0, a, 1))) - lengths[:, None] * np.log(
                    sums
                )
                uniform = -lengths * np.tile(np.log(np.bincount(self.owner)), data.shape[0])
                result = np.where(sums > 1e-9, result, uniform[:, None])
        return result.reshape(data.shape[0], len(self.names), len(self.counts)).transpose(0, 2, 1)

    def probabilities(self) -> np.ndarray:
        """The posterior mean or the point estimate. Without data or prior, the levels are equally likely."""
        weights = np.where(self.sums[:, self.owner] > 0, self.posterior, 1)
        return weights / np.add.reduceat(weights, self.starts, axis=1)[:, self.owner]

    def total(self, data: sparse.csr_array) -> np.ndarray:
        if self.is_text or data.shape[0] < 100:
            return super().total(data)
        with np.errstate(divide="ignore"):
            return data @ np.log(self.probabilities().T)

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        if self.estimate != "predictive":
            return {self.variable: self.probabilities()[None]}
        return self._draw(self.posterior, rng, count)

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        return self._draw(np.broadcast_to(self.alpha, self.counts.shape), rng, count)

    def _draw(self, weights: np.ndarray, rng: np.random.Generator, count: int) -> Values:
        gammas = rng.standard_gamma(weights, (count, *weights.shape)).clip(1e-280)
        gammas[..., ~self.is_free] = weights[:, ~self.is_free]
        gammas /= np.add.reduceat(gammas, self.starts, axis=2)[..., self.owner]
        return {self.variable: gammas}

    def by_feature(self, values: Values, data: sparse.csr_array) -> np.ndarray:
        with np.errstate(divide="ignore"):
            logs = np.log(values[self.variable][..., data.indices]).T * data.data[:, None, None]
        cells = self._grouping(data)[1] @ logs.reshape(data.nnz, logs.shape[1] * logs.shape[2])
        return cells.reshape(data.shape[0], len(self.names), *logs.shape[1:]).transpose(0, 2, 1, 3)

    def summed(self, values: Values, weights: np.ndarray) -> Callable[[sparse.csr_array], np.ndarray]:
        logs = np.ascontiguousarray((np.log(values[self.variable]) * weights[:, None, self.owner]).T)
        return lambda data: (data @ logs.reshape(len(logs), -1)).reshape(data.shape[0], *logs.shape[1:])

    def log_prior(self, values: Values) -> np.ndarray:
        return np.sum(np.log(values[self.variable]) * (self.alpha - 1) * self.is_free, axis=(1, 2))

    def log_likelihood(self, values: Any, log: Callable[[Any], Any] = np.log) -> Any:
        return log(values[self.variable]) * self.counts

    def collapses(self, classes: list[str]) -> list[str]:
        zero = np.argwhere(self.probabilities() == 0)
        return [f"{self.coords[self.dim][j]} has probability 0 in class {classes[k]}" for k, j in zero]


class LargeDirichlet(Dirichlet):
    """One column with too many levels to store draws of. They are made again from a seed whenever they are needed.

    A Dirichlet splits exactly into the masses of blocks of levels and the shares within each block. So only the blocks
    that a row touches are drawn, and a row's draws do not depend on which rows come with it.
    """

    def __init__(
        self, variable: str, tallies: dict[str, Counts], priors: list[Any], estimate: str, seed: list[int]
    ) -> None:
        super().__init__(variable, tallies, priors, estimate)
        self.dims, self.free, self.seed = {}, {}, seed
        # Common levels share blocks, so that a few rows touch few of them.
        self.order = np.argsort(-self.counts.sum(axis=0), kind="stable")

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        return {}

    def _log_shares(self, weights: np.ndarray, count: int, *purpose: int) -> np.ndarray:
        """(elements, K, S) logs of Dirichlet draws over the first axis."""
        gammas = np.repeat(weights[..., None], count, axis=2)
        if self.is_free[0]:
            gammas = np.random.default_rng([*self.seed, *purpose]).standard_gamma(gammas).clip(1e-280)
        return np.log(gammas / gammas.sum(axis=0))

    def _blocks(self, data: sparse.csr_array, count: int) -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
        ordered, weights = data[:, self.order].tocsc(), self.posterior.T[self.order]
        masses = self._log_shares(np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK)), count, 1)
        for block in np.unique(np.flatnonzero(np.diff(ordered.indptr)) // _BLOCK).tolist():
            levels = slice(block * _BLOCK, (block + 1) * _BLOCK)
            yield ordered[:, levels].tocsr(), masses[block] + self._log_shares(weights[levels], count, 2, block)

    def _sum(self, data: sparse.csr_array, count: int) -> np.ndarray:
        result = np.zeros((data.shape[0], len(self.counts) * count))
        for part, logs in self._blocks(data, count):
            rows = np.flatnonzero(np.diff(part.indptr))
            result[rows] += part[rows] @ logs.reshape(len(logs), -1)
        return result.reshape(data.shape[0], len(self.counts), count)

    def by_feature(self, values: Values, data: sparse.csr_array) -> np.ndarray:
        if self.estimate != "predictive":
            return self.evidence(data)[..., None]
        return self._sum(data, len(values["class_share"]))[:, :, None]

    def summed(self, values: Values, weights: np.ndarray) -> Callable[[sparse.csr_array], np.ndarray]:
        return lambda data: self._sum(data, len(weights)) * weights[:, 0]
