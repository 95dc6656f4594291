"""What the model asks of a group of features. Shapes use n rows, K classes, F features and S draws."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

type Values = dict[str, np.ndarray]  # variable -> (S, K, elements)

# A fixed value is the limit of a conjugate prior with ever more weight. This much makes them equal to rounding.
FIXED_WEIGHT = 1e18


@dataclass
class LeftOut:
    """Each row's class, and the weight to take out of the statistics before scoring that row."""

    labels: np.ndarray
    weights: np.ndarray


class Family:
    """`estimate` is "predictive", or the point estimate in use: "map", "flat map" (without the Jacobian) or "mle"."""

    names: list[str]
    estimate: str
    conjugate: bool
    dims: dict[str, list[str]]  # of its variables in the posterior; none if they are too many to store
    coords: dict[str, list[str]]
    free: dict[str, np.ndarray]

    def encode(self, frame: pd.DataFrame) -> Any:
        """The family's columns in a form that the methods below take, and that a slice of rows can index."""
        raise NotImplementedError

    def evidence(self, data: Any, left_out: LeftOut | None = None) -> np.ndarray:
        """(n, K, F) log p(cell | class) in closed form, 0 for an empty cell."""
        raise NotImplementedError

    def total(self, data: Any) -> np.ndarray:
        """(n, K): the evidence summed over features."""
        return self.evidence(data).sum(axis=2)

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        """Exact posterior draws, or the one point estimate."""
        raise NotImplementedError

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        raise NotImplementedError

    def by_feature(self, values: Values, data: Any) -> np.ndarray:
        """(n, K, F, S) log p(cell | class, draw)."""
        raise NotImplementedError

    def summed(self, values: Values, weights: np.ndarray) -> Callable[[Any], np.ndarray]:
        """A function from data to (n, K, S): `by_feature` times the (S, F) weights, summed over features."""
        raise NotImplementedError

    def log_prior(self, values: Values) -> np.ndarray:
        """(S,), up to a constant."""
        raise NotImplementedError

    def log_likelihood(self, values: Any, log: Callable[[Any], Any] = np.log) -> Any:
        """Of all training rows, from the statistics, for each class and element. Takes arrays or PyTensor variables."""
        raise NotImplementedError

    def collapses(self, classes: list[str]) -> list[str]:
        """Where a point estimate rules something out altogether."""
        raise NotImplementedError
