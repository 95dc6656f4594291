"""How an added block reads a column: as one of a few cells, or as numbers."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from howsure.naive_bayes.words import word_counts
from howsure.tables import frames

KINDS = ("bins", "length", "levels", "gaps", "number", "log")


@dataclass(frozen=True)
class Coding:
    """`marks` are the edges between bins or lengths, the levels, or the least value and the shift of a logarithm."""

    column: str
    kind: str
    marks: tuple[Any, ...] = ()

    @property
    def cell_names(self) -> list[str]:
        if self.kind == "gaps":
            return ["filled", "empty"]
        if self.kind == "levels":
            return list(self.marks)
        edges = pairwise([-np.inf, *self.marks, np.inf])
        return [f"{number}: {low:.4g} to {high:.4g}" for number, (low, high) in enumerate(edges, 1)]

    @property
    def size(self) -> int:
        return {"gaps": 2, "levels": len(self.marks)}.get(self.kind, len(self.marks) + 1)

    def cells(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's cell, or -1 where it has none."""
        column = frame[self.column]
        if self.kind == "gaps":
            is_numeric = pd.api.types.is_float_dtype(column)
            return (column.isna().to_numpy() if is_numeric else frames.factorize(column)[0] < 0).astype(int)
        if self.kind == "levels":
            return frames.level_codes(column, self.marks).clip(-1)
        x = lengths(column) if self.kind == "length" else frames.as_numbers(column)
        return np.where(np.isnan(x), -1, np.searchsorted(self.marks, x))

    @property
    def axis_names(self) -> list[str]:
        if self.kind == "levels":
            return [f"{self.column}={level}" for level in self.marks[1:]]
        return [f"log {self.column}" if self.kind == "log" else self.column]

    def numbers(self, frame: pd.DataFrame) -> np.ndarray:
        """(n, axes). Each level but the first is an axis of zeros and ones."""
        if self.kind == "levels":
            cells = self.cells(frame)[:, None]
            return np.where(cells < 0, np.nan, cells == np.arange(1, self.size))
        x = frames.as_numbers(frame[self.column])[:, None]
        return np.log(np.maximum(x, self.marks[0]) + self.marks[1]) if self.kind == "log" else x


def lengths(texts: pd.Series) -> np.ndarray:
    """In words. A text without any is empty."""
    counts = word_counts(texts)[0].sum(axis=1)
    return np.where(counts > 0, counts, np.nan)
