"""Rows as a GP sees them."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rows:
    X: np.ndarray  # the encoded inputs
    y: np.ndarray  # in the user's units; NaN for new rows
    known: np.ndarray  # each row's known noise variance
    empty: np.ndarray  # for each input that has gaps in training, whether this row's cell was one, and is now filled

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, known: np.ndarray) -> "Rows":
        return cls(X, y, known, np.empty((len(X), 0), dtype=bool))

    @classmethod
    def new(cls, X: np.ndarray, known: np.ndarray | None = None) -> "Rows":
        return cls.of(X, np.full(len(X), np.nan), np.zeros(len(X)) if known is None else known)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, positions: Any) -> "Rows":
        return Rows(self.X[positions], self.y[positions], self.known[positions], self.empty[positions])

    @property
    def complete(self) -> np.ndarray:
        """The positions of the rows with every input."""
        return np.flatnonzero(~np.isnan(self.X).any(axis=1))
