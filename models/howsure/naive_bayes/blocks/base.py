"""What the model asks of a block of columns. Shapes use n rows, K classes, T terms and S draws.

A term is one summand of a row's log evidence. Each column is a term of its own, unless the block says otherwise.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from howsure.inference.model_data import Arrays, ModelData
from howsure.inference.pieces import Piece
from howsure.naive_bayes.statistics import Labelled, Statistics

type Values = dict[str, np.ndarray]  # variable -> (S, K, elements)
type Priors = Mapping[str, Mapping[str, Any]]  # parameter -> column -> prior or fixed value

# A fixed value is the limit of a conjugate prior with ever more weight. This much makes them equal to rounding.
FIXED_WEIGHT = 1e18


@dataclass
class LeftOut:
    """Each row's class, and the weight to take out of the statistics before scoring that row."""

    labels: np.ndarray
    weights: np.ndarray


@dataclass
class Summary:
    """A number from one column of the real table, and the same from tables simulated from the priors."""

    column: str
    title: str
    real: float
    simulated: np.ndarray
    is_judged: bool = True


@dataclass
class Parts:
    """Summands of one row's evidence."""

    names: list[str]
    values: list[str]  # what the row has there
    evidence: np.ndarray  # (K, parts)
    drawn: np.ndarray  # (K, parts, S)
    are_shares: bool = True  # of a Dirichlet, and not densities


class Block:
    """`estimate` is "predictive", or the point estimate in use: "map", "flat map" (without the Jacobian) or "mle"."""

    kind: ClassVar[str]  # its word in `features`
    formula: ClassVar[str] = "the block's own distribution"  # of a term given the class, for a report
    cells: ClassVar[str]  # what its columns hold: "number", "label" or "text"
    parameters: ClassVar[tuple[str, ...]]
    statistics: ClassVar[type[Statistics]]
    has_shape: ClassVar[bool] = False  # which the data can contradict: it then has `fitted_cdf` and `fitted_density`

    reads_gaps = False  # whether an empty cell is its evidence

    columns: list[str]
    estimate: str
    conjugate: bool
    dims: dict[str, list[str]]  # of its variables in the draws; none if they are too many to store
    coords: dict[str, list[str]]
    free: dict[str, np.ndarray]

    # From rows to blocks.

    @classmethod
    def check_cells(cls, column: pd.Series) -> None:
        """Refuse a cell that the block cannot model."""

    @classmethod
    def tally(cls, frame: pd.DataFrame, rows: Labelled, cores: int | None) -> Statistics:
        raise NotImplementedError

    @classmethod
    def is_constant(cls, statistics: Any, column: str) -> bool:
        """Whether the column has too little variety to be modelled."""
        return False

    @classmethod
    def default_priors(cls, statistics: Any, column: str) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def check_prior(cls, parameter: str, column: str, prior: Any) -> None:
        """Refuse a prior that does not suit the parameter."""

    @classmethod
    def build(cls, statistics: Any, priors: Priors, estimate: str, seed: int, number: int) -> list["Block"]:
        """The blocks for all columns of this kind. `number` blocks come before them."""
        raise NotImplementedError

    @property
    def terms(self) -> dict[str, list[str]]:
        """Each term's name and columns."""
        return {name: [name] for name in self.columns}

    # Evidence.

    def encode(self, frame: pd.DataFrame) -> Any:
        """The block's columns in a form that the methods below take, and that a slice of rows can index."""
        raise NotImplementedError

    def evidence(self, data: Any, left_out: LeftOut | None = None) -> np.ndarray:
        """(n, K, T) log p(cells | class) in closed form, 0 for empty cells."""
        raise NotImplementedError

    def total(self, data: Any) -> np.ndarray:
        """(n, K): the evidence summed over terms."""
        return self.evidence(data).sum(axis=2)

    def by_term(self, values: Values, data: Any) -> np.ndarray:
        """(n, K, T, S) log p(cells | class, draw)."""
        raise NotImplementedError

    def summed(self, values: Values, weights: np.ndarray, depth: float = np.inf) -> Callable[[Any], np.ndarray]:
        """A function from data to (n, K, S): `by_term` times the (S, T) weights, summed over terms.

        A drawn share counts as no more than `depth` nats below its mean.
        """
        return lambda data: np.einsum("nkts,st->nks", self.by_term(values, data), weights)

    def parts(self, values: Values, data: Any, term: int) -> Parts | None:
        """One row's term, split further."""
        return None

    def notes(self, frame: pd.DataFrame) -> Iterator[tuple[np.ndarray, list[str]]]:
        """Rows about whose prediction a reader should know something, and the words for each."""
        return iter(())

    # Draws.

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        """Exact posterior draws, or the one point estimate."""
        raise NotImplementedError

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        raise NotImplementedError

    def unstored(self, chains: int, draws: int) -> Arrays:
        """Draws of the variables that are too many to store, for `idata_`."""
        return {}

    def log_prior(self, values: Values) -> np.ndarray:
        """(S,), up to a constant."""
        raise NotImplementedError

    def log_likelihood(self, values: Values) -> np.ndarray:
        """Of all training rows, from the statistics, for each draw, class and element."""
        raise NotImplementedError

    def collapses(self, classes: list[str]) -> list[str]:
        """Where a point estimate rules something out altogether."""
        return []

    # PyMC. Methods that declare variables run inside the open model.

    def pieces(self) -> list[Piece]:
        return []

    def declare(self) -> dict[str, Any]:
        """The block's parameters, by name."""
        raise NotImplementedError

    def starts(self) -> dict[str, np.ndarray]:
        """Starting values for free variables whose priors' centre can be far from the posterior."""
        return {}

    def statistics_data(self) -> ModelData:
        raise NotImplementedError

    def observe_statistics(self, values: dict[str, Any], data: dict[str, Any]) -> None:
        """Observed variables for `statistics_data`, whose log density is that of all training rows."""
        raise NotImplementedError

    def cells_data(self, name: str, encoded: Any, term: int) -> ModelData:
        """One term's filled cells as the observed `name`, and their rows as the input `name`_rows."""
        raise NotImplementedError

    def observe_cells(self, name: str, term: int, values: dict[str, Any], labels: Any, data: dict[str, Any]) -> None:
        """The textbook likelihood of `cells_data`, whose rows are of the classes `labels`."""
        raise NotImplementedError

    # For the checks.

    def prior_summaries(self, prior: Values, rng: np.random.Generator) -> list[Summary]:
        return []

    def fitted_cdf(self, values: Values, column: str, k: int, x: np.ndarray) -> np.ndarray:
        """(S, len(x)) P(cell < x) + P(cell = x) / 2 in class k."""
        raise NotImplementedError

    def fitted_density(self, values: Values, column: str, k: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Possible values near x, and the (S, values) log density there."""
        raise NotImplementedError
