"""What blocks share whose columns are counts with Dirichlet priors.

A categorical cell is a text of one word, so both are sparse counts over the levels of all their columns side by side.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betaln, gammaln

from howsure.core.errors import InputError, listed
from howsure.core.limits import check_limit
from howsure.core.priors import Prior, describe
from howsure.core.streams import Stream
from howsure.inference.model_data import Arrays, Deferred, ModelData
from howsure.inference.pieces import Piece
from howsure.naive_bayes.blocks.base import FIXED_WEIGHT, Block, LeftOut, Priors, Values
from howsure.naive_bayes.blocks.concentration import Pooled
from howsure.naive_bayes.blocks.redrawn import Redrawn
from howsure.naive_bayes.statistics import ColumnCounts, Counts
from howsure.tables import frames

_STORED_LEVELS, _STORED_ELEMENTS = 100, 400  # the draws of a column beyond both are made again when needed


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


def log_rising(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """log of a (a + 1) ... (a + x - 1), for (entries, K) and (entries,)."""
    result = np.log(np.where(x[:, None] > 0, a, 1))
    many = x > 1
    result[many] = gammaln(x[many, None]) - betaln(a[many], x[many, None])
    return result


def observe_counts(name: str, p: Any, totals: Any, data: dict[str, Any], dims: tuple[str, ...]) -> None:
    """A Multinomial along the last dim, but for fractional weights too, and without its coefficient."""
    import pymc as pm

    pm.CustomDist(
        name,
        *(p, totals),
        dist=lambda p, n, size: pm.Multinomial.dist(n.round().astype("int64"), p).astype("float64"),
        logp=lambda counts, p, n: counts * pm.math.log(p),
        observed=data[f"{name}_data"],
        dims=dims,
    )


class Dirichlet(Block):
    """With a `seed`, the block is one column with too many levels to store draws of."""

    conjugate = True
    level_dim: ClassVar[str]

    def __init__(
        self, tallies: dict[str, Counts], priors: list[Any], estimate: str, seed: tuple[int, int] | None = None
    ) -> None:
        suffix = f"_{seed[1]}" if seed else ""
        self.variable, self.dim = self.parameters[0] + suffix, self.level_dim + suffix
        self.columns, self.estimate, self.seed = list(tallies), estimate, seed
        self.levels = [tally.levels for tally in tallies.values()]
        self.counts = np.hstack([tally.counts for tally in tallies.values()])
        sizes = [len(levels) for levels in self.levels]
        self.starts_at, self.owner = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(sizes)), sizes)
        labels = [f"{self.parameters[0]}[{name}]" if name else self.variable for name in self.columns]
        alphas, self.per_count = [], np.zeros(len(self.owner))
        for j, (label, prior, tally) in enumerate(zip(labels, priors, tallies.values())):
            is_pooled = isinstance(prior, Pooled)
            alphas.append(prior.alpha(tally.counts) if is_pooled else concentration(label, prior, tally.levels))
            if is_pooled and estimate != "mle":
                self.per_count[self._places(j)] = prior.per_count(tally.counts)
        self.alpha = np.concatenate(alphas)
        self.is_free = np.array([isinstance(prior, Prior | Pooled) for prior in priors])[self.owner]
        unused = {"flat map": 1.0, "mle": self.alpha}.get(estimate, 0.0)  # the part of the prior that an estimate drops
        self.pseudo = np.where(self.is_free, self.alpha - unused, self.alpha)
        self.posterior = np.maximum(self.pseudo + self.counts, 0)
        self.sums = np.add.reduceat(self.posterior, self.starts_at, axis=1)
        self.coords = {
            self.dim: [f"{name}={level}" for name, levels in zip(self.columns, self.levels) for level in levels]
        }
        self.dims = {} if seed else {self.variable: ["class", self.dim]}
        self.free = {} if seed else {self.variable: self.is_free}
        self.redrawn = Redrawn(self.posterior, self.counts, bool(self.is_free[0]), seed) if seed else None

    @classmethod
    def is_constant(cls, statistics: ColumnCounts, column: str) -> bool:
        return len(statistics.by_column[column].levels) < 2

    @classmethod
    def default_priors(cls, statistics: ColumnCounts, column: str) -> dict[str, Any]:
        return {cls.parameters[0]: Prior("Dirichlet", a=1)}

    @classmethod
    def build(cls, statistics: ColumnCounts, priors: Priors, estimate: str, seed: int, number: int) -> list[Block]:
        own, blocks, small = priors[cls.parameters[0]], list[Block](), {}
        for name, counts in statistics.by_column.items():
            if len(counts.levels) > max(_STORED_LEVELS, _STORED_ELEMENTS / len(counts.counts)):
                blocks.append(cls({name: counts}, [own[name]], estimate, (seed, number + len(blocks))))
            else:
                small[name] = counts
        if small:
            blocks.append(cls(small, [own[name] for name in small], estimate))
        return blocks

    def _grouping(self, data: sparse.csr_array) -> tuple[np.ndarray, sparse.csc_array]:
        """Each stored entry's row, and the matrix that sums entries into (row, feature) cells."""
        rows = np.repeat(np.arange(data.shape[0]), np.diff(data.indptr))
        cells = rows * len(self.columns) + self.owner[data.indices]
        shape = (data.shape[0] * len(self.columns), data.nnz)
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
            after = np.maximum(after - (self.per_count[level] * taken)[:, None], 0)
            unseen = (self.counts.sum(axis=0)[level] - taken < 1e-9) & self.is_free[level]
            after[unseen] = 0  # without this row the level would not exist
            sums -= into_cells @ (a - after)
            a, x = after, np.where(unseen, 0, x)
        lengths = into_cells @ x
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.estimate == "predictive":
                result = into_cells @ log_rising(a, x) - log_rising(sums, lengths)
            else:
                numerators = x[:, None] * np.log(np.where(x[:, None] > 0, a, 1))
                result = into_cells @ numerators - lengths[:, None] * np.log(sums)
                uniform = -lengths * np.tile(np.log(np.bincount(self.owner)), data.shape[0])
                result = np.where(sums > 1e-9, result, uniform[:, None])
        return result.reshape(data.shape[0], len(self.columns), len(self.counts)).transpose(0, 2, 1)

    def probabilities(self) -> np.ndarray:
        """The posterior mean or the point estimate. Without data or prior, the levels are equally likely."""
        weights = np.where(self.sums[:, self.owner] > 0, self.posterior, 1)
        return weights / np.add.reduceat(weights, self.starts_at, axis=1)[:, self.owner]

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        return {} if self.redrawn else {self.variable: self._posterior_draws(rng, count)}

    def _posterior_draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self.estimate != "predictive":
            return self.probabilities()[None]
        return self._draw(self.posterior, rng, count)[self.variable]

    def unstored(self, chains: int, draws: int) -> Arrays:
        if not self.redrawn:
            return {}
        shape = (chains, draws, *self.counts.shape)
        return {
            self.variable: (
                ("chain", "draw", "class", self.dim),
                Deferred(shape, np.dtype(float), partial(self._all_draws, shape)),
            )
        }

    def _all_draws(self, shape: tuple[int, ...]) -> np.ndarray:
        check_limit("stored draws x parameters", math.prod(shape), "Fit with fewer draws.")
        return self._posterior_draws(Stream.EXACT_DRAWS.rng(*self.seed or (), 0), shape[0] * shape[1]).reshape(shape)

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        return self._draw(np.broadcast_to(self.alpha, self.counts.shape), rng, count)

    def _draw(self, weights: np.ndarray, rng: np.random.Generator, count: int) -> Values:
        gammas = rng.standard_gamma(weights, (count, *weights.shape)).clip(1e-280)
        gammas[..., ~self.is_free] = weights[:, ~self.is_free]
        gammas /= np.add.reduceat(gammas, self.starts_at, axis=2)[..., self.owner]
        return {self.variable: gammas}

    def by_term(self, values: Values, data: sparse.csr_array) -> np.ndarray:
        if self.redrawn and self.estimate != "predictive":
            return self.evidence(data)[..., None]
        if self.redrawn:
            return self.redrawn.log_probability(data, len(values["class_share"]))[:, :, None]
        with np.errstate(divide="ignore"):
            logs = np.log(values[self.variable][..., data.indices]).T * data.data[:, None, None]
        cells = self._grouping(data)[1] @ logs.reshape(data.nnz, logs.shape[1] * logs.shape[2])
        return cells.reshape(data.shape[0], len(self.columns), *logs.shape[1:]).transpose(0, 2, 1, 3)

    def summed(
        self, values: Values, weights: np.ndarray, depth: float = np.inf
    ) -> Callable[[sparse.csr_array], np.ndarray]:
        if redrawn := self.redrawn:
            return lambda data: redrawn.log_probability(data, len(weights), depth) * weights[:, 0]
        drawn = np.maximum(values[self.variable], self.probabilities() * np.exp(-depth))
        logs = np.ascontiguousarray((np.log(drawn) * weights[:, None, self.owner]).T)
        return lambda data: (data @ logs.reshape(len(logs), -1)).reshape(data.shape[0], *logs.shape[1:])

    def log_prior(self, values: Values) -> np.ndarray:
        return np.sum(np.log(values[self.variable]) * np.where(self.is_free, self.alpha - 1, 0), axis=(1, 2))

    def log_likelihood(self, values: Values) -> np.ndarray:
        return np.log(values[self.variable]) * self.counts

    def collapses(self, classes: list[str]) -> list[str]:
        zero = np.argwhere(self.probabilities() == 0)
        return [f"{self.coords[self.dim][j]} has probability 0 in class {classes[k]}" for k, j in zero]

    def _by_size(self, columns: np.ndarray) -> dict[int, np.ndarray]:
        """Those columns, grouped by their number of levels. One variable for each group keeps compilation short."""
        sizes = np.bincount(self.owner)[columns]
        return {int(size): columns[sizes == size] for size in pd.unique(sizes)}

    def pieces(self) -> list[Piece]:
        if len(self.columns) == 1:
            return []
        found = []
        for size, columns in self._by_size(np.flatnonzero(self.is_free[self.starts_at])).items():
            name = f"{self.variable}_of_{size}"
            coords: dict[str, Any] = {
                f"{name}_column": [self.columns[j] for j in columns],
                f"{name}_position": list(range(size)),
            }
            found.append(Piece(name, self.variable, self.starts_at[columns, None] + np.arange(size), coords))
        return found

    def declare(self) -> dict[str, Any]:
        import pymc as pm

        from howsure.inference.pymc_parts import joined

        def make(piece: Piece, dims: tuple) -> Any:
            return pm.Dirichlet(piece.name, a=self.alpha[piece.positions], dims=dims)

        name, dims = self.variable, ("class", self.dim)
        if len(self.columns) == 1 and self.is_free[0]:
            return {name: pm.Dirichlet(name, a=self.alpha, dims=dims)}
        return {name: joined(name, np.where(self.is_free, 0, self.probabilities()), dims, self.pieces(), make)}

    def statistics_data(self) -> ModelData:
        totals, columns = np.add.reduceat(self.counts, self.starts_at, axis=1), f"{self.variable}_column"
        return ModelData(
            {f"{self.variable}_total": (("class", columns), totals)},
            {f"{self.variable}_count": (("class", self.dim), self.counts)},
            {columns: self.columns},
        )

    def observe_statistics(self, values: dict[str, Any], data: dict[str, Any]) -> None:
        """A Multinomial for each class and column, but for fractional weights too, and without its coefficient."""
        import pymc as pm

        def replicate(p: Any, totals: Any, size: Any) -> Any:
            parts, places = [], []
            for levels, columns in self._by_size(np.arange(len(self.columns))).items():
                at = self.starts_at[columns, None] + np.arange(levels)
                drawn = pm.Multinomial.dist(totals[:, columns].round().astype("int64"), p[:, at])
                parts.append(drawn.reshape((len(self.counts), at.size)))
                places.append(at.ravel())
            return pm.math.concatenate(parts, axis=1)[:, np.argsort(np.concatenate(places))].astype("float64")

        pm.CustomDist(
            f"{self.variable}_count",
            *(values[self.variable], data[f"{self.variable}_total"]),
            dist=replicate,
            logp=lambda counts, p, totals: counts * pm.math.log(p),
            observed=data[f"{self.variable}_count_data"],
            dims=("class", self.dim),
        )

    def _places(self, term: int) -> slice:
        return slice(int(self.starts_at[term]), int(self.starts_at[term]) + len(self.levels[term]))
