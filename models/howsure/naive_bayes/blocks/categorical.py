"""Columns of labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from howsure.core.limits import LIMITS
from howsure.inference.model_data import ModelData
from howsure.naive_bayes.blocks.base import Summary, Values
from howsure.naive_bayes.blocks.dirichlet import Dirichlet
from howsure.naive_bayes.statistics import ColumnCounts, Counts, Labelled
from howsure.tables import frames

_ROWS_FOR_A_TABLE = 100  # with fewer rows, a table of every level's log probability costs more than it saves


def share_summary(
    column: str, title: str, count: float, rows: float, p: np.ndarray, rng: np.random.Generator
) -> Summary:
    """Never judged: a flat Dirichlet finds any lopsided column unlikely, and yields to it within a few rows."""
    whole = int(np.ceil(rows))
    return Summary(column, f"share of {title}", count / rows, rng.binomial(whole, p.clip(0, 1)) / whole, False)


class Categorical(Dirichlet):
    formula = "Categorical(levels[c, j])"
    kind, cells, parameters, level_dim, statistics = "categorical", "label", ("levels",), "level", ColumnCounts

    @classmethod
    def tally(cls, frame: pd.DataFrame, rows: Labelled, cores: int | None) -> ColumnCounts:
        by_column, overflowed = {}, []
        for name in frame.columns:
            codes, levels = frames.factorize(frame[name])
            if len(levels) > LIMITS["levels of a categorical feature"]:
                overflowed.append(name)
                codes, levels = np.full_like(codes, frames.MISSING), []
            cells = np.bincount(
                (codes + 1) * rows.classes + rows.labels, rows.weights, (len(levels) + 1) * rows.classes
            )
            by_column[name] = Counts.in_order(levels, cells.reshape(-1, rows.classes).T[:, 1:])
        return ColumnCounts(by_column, overflowed)

    def encode(self, frame: pd.DataFrame) -> sparse.csr_array:
        codes = np.array([frames.level_codes(frame[name], levels) for name, levels in zip(self.columns, self.levels)]).T
        seen = codes >= 0
        ends = np.r_[0, np.cumsum(seen.sum(axis=1))]
        return sparse.csr_array(
            (np.ones(ends[-1]), (codes + self.starts_at)[seen], ends), (len(codes), len(self.owner))
        )

    def total(self, data: sparse.csr_array) -> np.ndarray:
        if data.shape[0] < _ROWS_FOR_A_TABLE:
            return super().total(data)
        with np.errstate(divide="ignore"):
            return data @ np.log(self.probabilities().T)

    def notes(self, frame: pd.DataFrame) -> Iterator[tuple[np.ndarray, list[str]]]:
        for name, levels in zip(self.columns, self.levels):
            unseen = frames.level_codes(frame[name], levels) == frames.UNSEEN
            yield unseen, [f"unseen level of {name}: {frames.label_text(value)}" for value in frame[name][unseen]]

    def cells_data(self, name: str, encoded: sparse.csr_array, term: int) -> ModelData:
        own, dims = encoded[:, self._places(term)], (f"{name}_row",)
        rows = np.flatnonzero(np.diff(own.indptr))
        return ModelData({f"{name}_rows": (dims, rows)}, {name: (dims, own.indices.astype(int))})

    def observe_cells(self, name: str, term: int, values: dict[str, Any], labels: Any, data: dict[str, Any]) -> None:
        import pymc as pm

        p = values[self.variable][:, self._places(term)][labels]
        pm.Categorical(name, p, observed=data[f"{name}_data"], dims=f"{name}_row")

    def prior_summaries(self, prior: Values, rng: np.random.Generator) -> list[Summary]:
        """The share of each column's commonest level."""
        if self.redrawn:
            return []
        found = []
        for term, name in enumerate(self.columns):
            counts = self.counts[:, self._places(term)]
            level, sizes = self.starts_at[term] + counts.sum(axis=0).argmax(), counts.sum(axis=1)
            p = prior[self.variable][..., level] @ sizes / sizes.sum()
            found.append(
                share_summary(name, self.coords[self.dim][level], self.counts[:, level].sum(), sizes.sum(), p, rng)
            )
        return found
