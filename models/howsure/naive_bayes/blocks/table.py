"""A Dirichlet table: a histogram, whether a cell is empty, or one column given another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from howsure.inference.model_data import ModelData
from howsure.naive_bayes.blocks.added import Added
from howsure.naive_bayes.blocks.base import LeftOut, Values
from howsure.naive_bayes.blocks.coding import Coding
from howsure.naive_bayes.blocks.concentration import LEAST_ROWS_A_CELL, Pooled, learned_strength
from howsure.naive_bayes.blocks.dirichlet import observe_counts
from howsure.naive_bayes.statistics import Labelled


def joint_cells(codings: Sequence[Coding], cells: Sequence[np.ndarray]) -> np.ndarray:
    """One number for each row, or -1. Those of rows that lack the given cell come after all the others."""
    if len(codings) == 1:
        return cells[0]
    return np.where(cells[0] < 0, -1, cells[1] % (codings[1].size + 1) * codings[0].size + cells[0])


def _with_margin(table: np.ndarray) -> np.ndarray:
    """(..., given, cell) as (..., joint cell)."""
    return np.concatenate([table, table.sum(axis=-2, keepdims=True)], axis=-2).reshape(*table.shape[:-2], -1)


@dataclass(eq=False)
class Table(Added):
    """The first coding's cell is Categorical, given the class and any second coding's cell."""

    formula = "Categorical(cells[c, j]) over bins or levels"
    counts: np.ndarray  # class, given cell, cell
    strength: float  # of the prior, in rows

    @classmethod
    def of(cls, name: str, codings: Sequence[Coding], cells: np.ndarray, rows: Labelled) -> tuple["Table", float]:
        """The table, and by how many nats knowing the class helps it to predict a held-out cell."""
        shape = (codings[1].size if len(codings) > 1 else 1, codings[0].size)
        size = shape[0] * shape[1]
        places = rows.labels * (size + 1) + np.where(cells < 0, size, np.minimum(cells, size))
        counts = np.bincount(places, rows.weights, rows.classes * (size + 1)).reshape(rows.classes, -1)[:, :-1]
        strength, gain = learned_strength(counts := counts.reshape(rows.classes, *shape), LEAST_ROWS_A_CELL)
        return cls(name, tuple(codings), counts, strength), gain

    def __post_init__(self) -> None:
        super().__post_init__()
        self.variable = self.named("cells")

    @cached_property
    def coords(self) -> dict[str, list[str]]:  # type: ignore[override]
        given = self.codings[1].cell_names if len(self.codings) > 1 else ["any"]
        return {self.named("given"): given, self.named("cell"): self.codings[0].cell_names}

    @property
    def _variables(self) -> dict[str, tuple[str, ...]]:
        return {self.variable: ("class", *self.coords)}

    @property
    def classes(self) -> int:
        return len(self.counts)

    @property
    def modelled(self) -> list[str]:
        return self.columns[:1]

    @property
    def prior_text(self) -> str:
        return str(Pooled(self.strength))

    def with_prior_times(self, factor: float) -> "Table":
        return replace(self, strength=self.strength * factor)

    def evidence_given(self, data: np.ndarray, rows: Labelled, at: np.ndarray) -> np.ndarray:
        return replace(self.of(self.name, self.codings, data, rows)[0], estimate=self.estimate).evidence(data[at])

    @cached_property
    def alpha(self) -> np.ndarray:
        return Pooled(self.strength).alpha(self.counts)

    @cached_property
    def _posterior(self) -> np.ndarray:
        """Below 0 where the mode without the Jacobian lies on an edge."""
        return self.counts + self.alpha - {"flat map": 1.0, "mle": self.alpha}.get(self.estimate, 0.0)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        return joint_cells(self.codings, [coding.cells(frame) for coding in self.codings])

    def _are_counted(self, data: np.ndarray) -> np.ndarray:
        return (data >= 0) & (data < self.counts[0].size)

    def _log_share(self, own: np.ndarray, total: np.ndarray) -> np.ndarray:
        """Without data or prior, the cells are equally likely."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(np.where(total > 1e-9, np.where(own > 1e-9, own, 0) / total, 1 / self.counts.shape[2]))

    def evidence(self, data: np.ndarray, left_out: LeftOut | None = None) -> np.ndarray:
        a = np.maximum(self._posterior, 0)
        a, total = (_with_margin(each).T for each in (a, np.broadcast_to(a.sum(axis=2, keepdims=True), a.shape)))
        if left_out is None:
            result = np.ascontiguousarray(self._log_share(a, total)).take(data, axis=0)
        else:
            before, taken = np.ascontiguousarray(a).take(data, axis=0), left_out.weights * self._are_counted(data)
            per_count = Pooled(0 if self.estimate == "mle" else self.strength).per_count(self.counts)[:, 0]
            after = before - (taken * per_count.take(data // self.counts.shape[2], mode="clip"))[:, None]
            after[np.arange(len(data)), left_out.labels] -= taken
            after = np.maximum(after, 0)
            result = self._log_share(after, np.ascontiguousarray(total).take(data, axis=0) - before + after)
        result[data < 0] = 0
        if self.estimate in ("mle", "flat map"):  # a cell that no class has seen says nothing, like an unseen level
            result[np.isneginf(result).all(axis=1)] = 0
        return result[..., None]

    def posterior_draws(self, count: int) -> Values:
        a = np.maximum(self._posterior, 0)
        if self.estimate == "predictive":
            a = self._rng().standard_gamma(a, (count, *a.shape)).clip(1e-280)
        shares = np.where(a.any(axis=-1, keepdims=True), a, 1)
        return {
            self.variable: np.broadcast_to(shares / shares.sum(axis=-1, keepdims=True), (count, *self.counts.shape))
        }

    def summed(self, values: Values, weights: np.ndarray, depth: float = np.inf) -> Callable[[np.ndarray], np.ndarray]:
        drawn, given = self.posterior_draws(len(weights))[self.variable], self._posterior.sum(axis=2)
        drawn = np.maximum(drawn, self._posterior / given[..., None] * np.exp(-depth))
        margin = np.einsum("skgc,kg->skc", drawn, given / given.sum(axis=1, keepdims=True))
        drawn = np.concatenate([drawn.reshape(*margin.shape[:2], -1), margin], axis=2)
        logs = np.zeros((drawn.shape[2] + 1, len(self.counts), len(weights)))  # the last is for rows without a cell
        logs[:-1] = np.log(drawn.T) * weights[:, 0]
        return lambda data: logs[data]

    def declare(self) -> dict[str, Any]:
        import pymc as pm

        return {self.variable: pm.Dirichlet(self.variable, a=self.alpha, dims=self._variables[self.variable])}

    def statistics_data(self) -> ModelData:
        dims = self._variables[self.variable]
        return ModelData(
            {f"{self.variable}_total": (dims[:2], self.counts.sum(axis=2))},
            {f"{self.variable}_count": (dims, self.counts)},
        )

    def observe_statistics(self, values: dict[str, Any], data: dict[str, Any]) -> None:
        observe_counts(
            f"{self.variable}_count",
            values[self.variable],
            data[f"{self.variable}_total"],
            data,
            self._variables[self.variable],
        )

    def cells_data(self, name: str, encoded: np.ndarray, term: int) -> ModelData:
        rows, dims = np.flatnonzero(self._are_counted(encoded)), (f"{name}_row",)
        given, cells = np.divmod(encoded[rows], self.counts.shape[2])
        return ModelData({f"{name}_rows": (dims, rows), f"{name}_given": (dims, given)}, {name: (dims, cells)})

    def observe_cells(self, name: str, term: int, values: dict[str, Any], labels: Any, data: dict[str, Any]) -> None:
        import pymc as pm

        p = values[self.variable][labels, data[f"{name}_given"]]
        pm.Categorical(name, p, observed=data[f"{name}_data"], dims=f"{name}_row")
