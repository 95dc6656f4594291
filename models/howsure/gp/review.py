"""How a Gaussian process is reported on and contrasted."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from howsure.core.finding import Picture
from howsure.core.predictive import Predictive
from howsure.core.splits import Splits, by_origin
from howsure.core.wording import number, shortened
from howsure.gp.checks import CHECKS
from howsure.gp.checks.predictions import opening
from howsure.gp.formulas import formulas
from howsure.gp.hints import HINTED_ROWS
from howsure.gp.plots import by_effect
from howsure.gp.prediction import prediction_draws
from howsure.gp.series.backtest import Backtest, horizon
from howsure.gp.series.future import axis_of
from howsure.review import BAYES, EXPLAINED, POINTS, Cases, Review
from howsure.tables import frames

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess


_FOLD_MIX = 64  # draws in a prediction that is only scored


class RegressionReview(Review["GaussianProcess"]):
    title, checks = "Gaussian process", CHECKS
    why_rows_are_lost = "an empty target or empty inputs"
    ways_to_include = {
        "looks like a row id": "--categorical NAME, or name it in --kernel",
        "looks like free text": "--categorical NAME",
    }
    side_by_side_note = "Means, with the interval and the sds of a new observation."

    @property
    def contrast_rows(self) -> int:
        return 2000 if self.fit.spec_.is_recursive and not self.fit.spec_.observation.has_sites else 500

    @property
    def group(self) -> str | None:
        inputs = self.fit.spec_.inputs
        return None if inputs.group is None else inputs.names[inputs.group]

    def _times(self, cases: Cases) -> np.ndarray:
        item = axis_of(self.fit.spec_).item
        return item.encode(cases.X[item.name])[:, 0]

    def splits(self, cases: Cases, folds: int, rng: np.random.Generator) -> Splits:
        if not self.fit.spec_.is_series:
            return super().splits(cases, folds, rng)
        times = self._times(cases)
        return by_origin(times, min(horizon(self.fit.spec_), max(len(np.unique(times)) // 5, 1)), folds)

    def scored_cases(self, cases: Cases, most: int | None, rng: np.random.Generator, group: str | None = None) -> Cases:
        """Of several series, a few whole ones; and of those, the latest rows."""
        if not self.fit.spec_.is_series or group is not None or most is None:
            return super().scored_cases(cases, most, rng, group)
        if self.group is not None:
            codes = frames.factorize(cases.X[self.group])[0]
            cases = cases[rng.permutation(codes.max() + 1)[codes] < max(2, most / np.bincount(codes).mean())]
        return cases[np.sort(np.argsort(self._times(cases), kind="stable")[-most:])]

    @property
    def holds_rows_out_together(self) -> bool:
        return self.fit.spec_.is_series or self.leaves_out_groups

    @property
    def model_words(self) -> str:
        spec, kept = self.fit.spec_, [step.name for step in self.fit.spec_.steps if step.kept]
        offsets = f" Each group of {self.group} has its own level." if self.group else ""
        if kept:
            return f"A Gaussian process, for which the fit chose {'; '.join(kept)}.{offsets}"
        text = f"A Gaussian process with the kernel {shortened(spec.kernel)} and {spec.observation.words}.{offsets}"
        return text + " The data asked for no amendment." * bool(spec.steps)

    @property
    def next_step(self) -> str:
        return "Forecast with: howsure predict fit.nc --ahead N" if self.fit.spec_.is_series else super().next_step

    def formulas(self) -> list[str]:
        return formulas(self.fit.spec_, self.fit.table_.target)

    def picture(self) -> Picture:
        return opening(self.fit)

    @property
    def inputs_to_explain(self) -> list[str]:
        spec = self.fit.spec_
        time = [spec.time.name] if spec.time and spec.is_series else []
        own = [item.name for item in spec.inputs.own if item.name not in time]
        return own if len(own) <= EXPLAINED else [name for name in by_effect(self.fit) if name in own][:EXPLAINED]

    @cached_property
    def backtest(self) -> Backtest:
        return Backtest.of(self.fit)

    @property
    def facts(self) -> dict[str, Any]:
        if "backtest" not in vars(self):
            return {}
        return {"forecasts": self.backtest.scores | {"by_horizon": self.backtest.by_horizon().to_dict("index")}}

    def score_words(self, scores: Mapping[str, float]) -> str:
        baseline = number(float(self.fit.spec_.rows.y.std(ddof=1)))
        return f"an RMSE of {number(scores['rmse'])}, against {baseline} for always predicting the mean"

    @property
    def affordable_draws(self) -> int:
        cells = self.fit.spec_.solver.cells
        return 1000 if cells < 250**2 else 400 if cells < 800**2 else 200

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
        return self.fit._refit(cases.X, cases.y, changes, is_near=True)

    def fold_draws(self, rows: int) -> int:
        return 200 if rows > HINTED_ROWS else super().fold_draws(rows)

    def fold_predictive(self, X: pd.DataFrame) -> Predictive:
        most = min(_FOLD_MIX, prediction_draws(self.fit.spec_)) if len(self.fit.spec_.rows) > HINTED_ROWS else None
        return self.fit._predictor(most).predictive(self.fit._rows(X)[1])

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
