"""What a model supplies so that it can be reported on and contrasted, with no switch on its type."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from howsure.core.arithmetic import some_positions
from howsure.core.errors import InputError
from howsure.core.finding import Check
from howsure.core.predictive import Predictive
from howsure.core.streams import Stream
from howsure.fit import Fit

BAYES, POINTS = "full Bayes", ("MAP", "MLE")


@dataclass(frozen=True)
class Cases:
    """Rows with their targets, indexed by their positions in the user's table."""

    X: pd.DataFrame
    y: pd.Series
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Any) -> "Cases":
        return Cases(self.X.iloc[rows], self.y.iloc[rows], self.weights[rows])


class Review[F: Fit](ABC):
    title: ClassVar[str]
    checks: ClassVar[Sequence[Check]]
    why_rows_are_lost: ClassVar[str]  # completes "It left out 3 rows with ..."
    ways_to_include: ClassVar[Mapping[str, str]]  # the reason for leaving a column out -> the option that keeps it
    side_by_side_note: ClassVar[str]

    def __init__(self, fit: F) -> None:
        self.fit = fit

    @property
    def order(self) -> list[str]:
        """The columns from the most telling, if the model ranks them."""
        return []

    @property
    def affordable_draws(self) -> int:
        """How many draws a check may evaluate the likelihood at."""
        return 1000

    @property
    @abstractmethod
    def contrast_rows(self) -> int:
        """The most rows that a report cross-validates on."""

    @property
    def why_map_is_the_same(self) -> str | None:
        """A sentence, if MAP's predictions can equal full Bayes' in this model."""
        return None

    @property
    def shared_by_folds(self) -> str:
        """A sentence, if a refit keeps something that was learned from all the rows."""
        return ""

    def by_method(self, label: str) -> F:
        """The same model by full Bayes, MAP or MLE."""
        fit = self.fit
        if label == fit.settings_.label:
            return fit
        return fit._cached(f"by {label}", lambda: fit.with_method("sample" if label == BAYES else label.lower()))

    @property
    def beside(self) -> F | None:
        """The fit to draw beside this one, if the model has one."""
        try:
            return self.by_method(BAYES if self.fit.settings_.is_point else "MAP")
        except InputError:
            return None

    @abstractmethod
    def held_cases(self) -> Cases:
        """The training rows that the fit holds."""

    def some_cases(self, most: int) -> Cases:
        cases = self.held_cases()
        return cases[some_positions(len(cases), most, self.fit.settings_.rng(Stream.CHECKED_ROWS))]

    def all_cases(self, X: Any, y: Any, sample_weight: Any) -> Cases:
        """The rows that the fit used of its training table."""
        return self.held_cases()

    @abstractmethod
    def refit(self, cases: Cases, **changes: Any) -> F: ...

    @abstractmethod
    def outcomes(self, y: pd.Series) -> np.ndarray:
        """Targets as `Predictive` takes them."""

    def unseen(self, outcomes: np.ndarray) -> np.ndarray:
        """Which outcomes the model has no place for."""
        return np.zeros(len(outcomes), dtype=bool)

    def strata(self, outcomes: np.ndarray) -> np.ndarray:
        """The groups that every fold should have its share of."""
        return np.zeros(len(outcomes), dtype=int)

    @abstractmethod
    def digest(self, predictive: Predictive) -> np.ndarray:
        """(rows, ...): what `scores` needs of some rows' predictions."""

    @abstractmethod
    def scores(self, digest: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        """Those beside the log score, the most familiar first."""

    @abstractmethod
    def side_by_side(self, fits: Mapping[str, F], X: pd.DataFrame) -> pd.DataFrame:
        """Each method's prediction for the rows, and MAP's `difference` from full Bayes."""

    @property
    def has_stated_priors(self) -> bool:
        return bool(self.fit.get_params()["priors"])

    @property
    def conflict_advice(self) -> str:
        if self.has_stated_priors:
            return "Check the units of your priors, or leave them out for defaults that follow the data's scale."
        return (
            "The default priors follow the bulk of the data. Check the extreme cells, or state your own with --prior."
        )

    @property
    def sensitivity_advice(self) -> str:
        if self.has_stated_priors:
            return "These few rows leave much to your priors. Quote them with the results, or collect more rows."
        return "These few rows leave much to the priors. State what you know with --prior, or collect more rows."
