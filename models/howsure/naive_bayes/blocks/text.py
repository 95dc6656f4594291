"""Columns of text, as bags of words."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from howsure.core.limits import check_limit
from howsure.inference.model_data import Deferred, ModelData
from howsure.naive_bayes.blocks.base import Parts, Values
from howsure.naive_bayes.blocks.dirichlet import Dirichlet, log_rising
from howsure.naive_bayes.statistics import Counts, Labelled, WordCounts
from howsure.naive_bayes.words import word_counts


class Text(Dirichlet):
    formula = "Multinomial(words[c, j])"
    kind, cells, parameters, level_dim, statistics = "text", "text", ("words",), "word", WordCounts

    @classmethod
    def tally(cls, frame: pd.DataFrame, rows: Labelled, cores: int | None) -> WordCounts:
        members, by_column = rows.members(), {}
        for name in frame.columns:
            matrix, words = word_counts(frame[name])
            check_limit("words in a vocabulary", len(words))
            by_column[name] = Counts.in_order(words, (members @ matrix).toarray())
        return WordCounts(by_column)

    def encode(self, frame: pd.DataFrame) -> sparse.csr_array:
        parts = [word_counts(frame[name], levels)[0] for name, levels in zip(self.columns, self.levels)]
        return sparse.csr_array(sparse.hstack(parts, format="csr"))

    def parts(self, values: Values, data: sparse.csr_array, term: int) -> Parts:
        """Each known word. The predictive's denominator belongs to the whole text, and is shared out by count."""
        places = self._places(term)
        own = data[:, places].tocoo()
        words, counts = own.col + places.start, own.data
        apart = sparse.csr_array((counts, words, np.arange(len(words) + 1)), (len(words), data.shape[1]))
        if self.estimate == "predictive":
            whole = log_rising(self.sums[None, :, term], counts.sum(keepdims=True))
            evidence = log_rising(self.posterior.T[words], counts) - whole * counts[:, None] / max(counts.sum(), 1)
        else:
            evidence = self.evidence(apart)[..., term]
        names = [f"{self.columns[term]}: {self.levels[term][j]}" for j in own.col]
        times = [f"{count:.0f} times" if count > 1 else "" for count in counts]
        return Parts(names, times, evidence.T, self.by_term(values, apart)[:, :, term].transpose(1, 0, 2))

    def cells_data(self, name: str, encoded: sparse.csr_array, term: int) -> ModelData:
        own = encoded[:, self._places(term)].astype(int)
        lengths = own.sum(axis=1)
        rows, row, word = np.flatnonzero(lengths), f"{name}_row", f"{name}_word"
        counts = Deferred((len(rows), own.shape[1]), own.dtype, partial(_dense, own[rows]))
        inputs = {f"{name}_rows": ((row,), rows), f"{name}_length": ((row,), lengths[rows])}
        return ModelData(dict(inputs), {name: ((row, word), counts)}, {word: self.levels[term]})

    def observe_cells(self, name: str, term: int, values: dict[str, Any], labels: Any, data: dict[str, Any]) -> None:
        import pymc as pm

        p, dims = values[self.variable][:, self._places(term)][labels], (f"{name}_row", f"{name}_word")
        pm.Multinomial(name, data[f"{name}_length"], p, observed=data[f"{name}_data"], dims=dims)


def _dense(counts: sparse.csr_array) -> np.ndarray:
    check_limit("simulated values", counts.shape[0] * counts.shape[1], "Use model_, or fit a sample of the texts.")
    return counts.toarray()
