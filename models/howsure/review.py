"""What a model supplies so that it can be reported on and contrasted, with no switch on its type."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from howsure.core.arithmetic import ranks_within, some_positions
from howsure.core.errors import InputError
from howsure.core.finding import Check, Picture
from howsure.core.predictive import Predictive
from howsure.core.settings import LABELS
from howsure.core.splits import LEAST_GROUPS, Splits, by_groups, by_rows
from howsure.core.streams import Stream
from howsure.core.wording import shortened
from howsure.fit import Fit
from howsure.tables import frames

BAYES, POINTS = LABELS[0], LABELS[1:]
_FOLD_CHAINS = 2
_SAMPLED_GROUPS, EXPLAINED = 20, 12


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

    @property
    def facts(self) -> dict[str, Any]:
        """The model's own entries of summary.json."""
        return {}

    @property
    @abstractmethod
    def model_words(self) -> str:
        """Which model the fit has, in a sentence or two."""

    @property
    def next_step(self) -> str:
        return "Predict new rows with: howsure predict fit.nc TABLE"

    @abstractmethod
    def formulas(self) -> list[str]: ...

    def priors_to_read(self) -> pd.DataFrame:
        table = self.fit.prior_table()
        return table.assign(prior=table["prior"].map(shortened))

    @abstractmethod
    def picture(self) -> Picture:
        """The one that shows the fit."""

    @property
    @abstractmethod
    def inputs_to_explain(self) -> list[str]:
        """Those whose effects a report shows."""

    @cached_property
    def effects(self) -> pd.DataFrame:
        return self.fit.effects(self.inputs_to_explain)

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

    def fold_draws(self, rows: int) -> int:
        """In each chain. Few are enough for a mean, which a score is."""
        return 500

    def fold_predictive(self, X: pd.DataFrame) -> Predictive:
        """Of a fit to one fold."""
        return self.fit.predictive(X)

    def fold_fit(self, cases: Cases, kept: np.ndarray, method: str) -> F:
        """A short refit to these weights of the rows. Checks that split the rows alike share it."""

        def make() -> F:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                draws = self.fold_draws(len(training))
                return self.refit(training, method=method, chains=_FOLD_CHAINS, draws=draws, progressbar=False)

        training = replace(cases, weights=kept)[kept > 1e-12]
        key = hash((training.X.index.to_numpy().tobytes(), training.weights.tobytes()))
        return self.fit._cached(f"fold {key} by {method}", make)

    @property
    @abstractmethod
    def group(self) -> str | None:
        """The column that the user named as the groups'."""

    def group_splits(self, cases: Cases, name: str, folds: int) -> Splits:
        """A row whose group is empty is a group by itself."""
        codes, levels = frames.factorize(cases.X[name])
        labels = np.where(codes < 0, np.arange(len(codes)).astype(str), np.array([f"={x}" for x in levels])[codes])
        return by_groups(cases.weights, self.strata(self.outcomes(cases.y)), folds, pd.Series(labels, name=name))

    @property
    def leaves_out_groups(self) -> bool:
        return self.group is not None and self.held_cases().X[self.group].nunique() >= LEAST_GROUPS

    def splits(self, cases: Cases, folds: int, rng: np.random.Generator) -> Splits:
        """As the fit will be used."""
        if self.leaves_out_groups:
            return self.group_splits(cases, str(self.group), folds)
        return by_rows(cases.weights, self.strata(self.outcomes(cases.y)), folds, rng)

    def cross_validated(self, cases: Cases, splits: Splits, method: str) -> tuple[pd.DataFrame, dict[str, float]]:
        """Each scored row's `log_density`, `weight` and `cluster`, and the other scores."""
        outcomes, tables, digests = self.outcomes(cases.y), [], []
        for fold, (kept, held) in enumerate(splits.parts):
            at = np.flatnonzero(held)
            predictive = self.fold_fit(cases, kept, method)._review.fold_predictive(cases.X.iloc[at])
            columns = {"log_density": predictive.log_density(outcomes[at]), "weight": held[at]}
            tables.append(pd.DataFrame(columns | {"cluster": splits.clusters[fold][at] if splits.clusters else at}, at))
            digests.append(self.digest(predictive))
        table = pd.concat(tables)
        return table, self.scores(np.concatenate(digests), outcomes[table.index], table["weight"].to_numpy())

    @property
    def holds_rows_out_together(self) -> bool:
        return self.leaves_out_groups

    def scored_cases(self, cases: Cases, most: int | None, rng: np.random.Generator, group: str | None = None) -> Cases:
        """A sample to cross-validate on. With groups, it has some rows each of some of them."""
        keys = rng.random(len(cases))
        if (group := group or self.group) is not None and most is not None:
            codes = frames.factorize(cases.X[group])[0] + 1
            is_surplus = ranks_within(codes, keys) >= max(most // _SAMPLED_GROUPS, most / len(np.unique(codes)))
            keys = rng.random(codes.max() + 1)[codes] + is_surplus
        return cases[np.sort(np.argsort(keys, kind="stable")[:most])]

    @abstractmethod
    def score_words(self, scores: Mapping[str, float]) -> str:
        """The most familiar of the scores, beside that of ignoring the inputs."""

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
