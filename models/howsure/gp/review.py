"""How a Gaussian process is reported on and contrasted."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from howsure.core.predictive import Predictive
from howsure.gp.checks import CHECKS
from howsure.review import BAYES, POINTS, Cases, Review
from howsure.tables import frames

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess


class RegressionReview(Review["GaussianProcess"]):
    title, checks, contrast_rows = "Gaussian process", CHECKS, 500
    why_rows_are_lost = "an empty target or empty inputs"
    ways_to_include = {
        "looks like a row id": "--categorical NAME, or name it in --kernel",
        "looks like free text": "--categorical NAME",
    }
    side_by_side_note = "Means, with the interval and the sds of a new observation."

    @property
    def affordable_draws(self) -> int:
        return 1000 if self.fit.spec_.solver.size < 600 else 400

    @property
    def has_stated_priors(self) -> bool:
        return super().has_stated_priors or any(factor.leaf.priors for factor in self.fit.spec_.covariance.factors)

    @property
    def shared_by_folds(self) -> str:
        is_chosen = any(step.kept for step in self.fit.spec_.steps)
        return " The amendments to the model were chosen on all the rows." if is_chosen else ""

    @cached_property
    def _cases(self) -> Cases:
        X, y = self.fit.training_rows()
        return Cases(X, y, np.ones(len(y)))

    def held_cases(self) -> Cases:
        return self._cases

    def refit(self, cases: Cases, **changes: Any) -> "GaussianProcess":
        return self.fit.refit(cases.X, cases.y, **changes)

    def outcomes(self, y: pd.Series) -> np.ndarray:
        return frames.as_numbers(y)

    def digest(self, predictive: Predictive) -> np.ndarray:
        return np.column_stack([predictive.mean(), *map(predictive.quantile, self.fit.settings_.tails)])

    def scores(self, digest: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        mean, lower, upper = digest.T
        return {
            "rmse": float(np.sqrt(np.mean((outcomes - mean) ** 2))),
            "coverage": float(np.mean((lower <= outcomes) & (outcomes <= upper))),
            "interval_width": float(np.mean(upper - lower)),
        }

    def side_by_side(self, fits: Mapping[str, "GaussianProcess"], X: pd.DataFrame) -> pd.DataFrame:
        """The difference is Kullback and Leibler's, in nats, as if both were Normal."""
        table = fits[BAYES].predict_table(X)
        columns = {BAYES: table["mean"], "lower": table["obs_lower"], "upper": table["obs_upper"]}
        (columns["MAP"], map_sd), (columns["MLE"], mle_sd) = (fits[name].predict(X, return_std=True) for name in POINTS)
        columns |= {"sd": table["obs_sd"], "MAP sd": map_sd, "MLE sd": mle_sd}
        ratio = (table["obs_sd"] ** 2 + (table["mean"] - columns["MAP"]) ** 2) / map_sd**2
        return pd.DataFrame(columns).assign(difference=np.log(map_sd / table["obs_sd"]) + (ratio - 1) / 2)
