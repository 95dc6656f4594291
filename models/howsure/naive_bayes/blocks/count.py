"""Poisson columns, with a Gamma prior."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaln, gammaln, pdtr, xlogy

from howsure.core.priors import Prior
from howsure.inference.model_data import ModelData
from howsure.naive_bayes.blocks.base import FIXED_WEIGHT, Summary, Values
from howsure.naive_bayes.blocks.numeric import Numeric, is_family
from howsure.naive_bayes.statistics import ColumnMoments, Moments
from howsure.tables import frames


class Count(Numeric):
    """rate ~ Gamma(alpha, beta), and the cell is Poisson."""

    formula = "Poisson(rate[c, j])"
    kind, dim, parameters, cell_type = "count", "count_feature", ("rate",), int

    @classmethod
    def check_cells(cls, column: pd.Series) -> None:
        x = frames.as_numbers(column)
        if (bad := (x < 0) | (x % 1 > 0)).any():
            raise frames.cell_error(column, bad, "a count must be a whole number from 0 up")

    @classmethod
    def default_priors(cls, statistics: ColumnMoments, column: str) -> dict[str, Any]:
        """One row's worth, or less where counts are large, so that it does not drag them down."""
        return {"rate": Prior("Gamma", alpha=1, beta=1 / max(1, float(statistics.overall(column).mean) / 2))}

    def __init__(self, columns: list[str], moments: Moments, priors: dict[str, list[Any]], estimate: str) -> None:
        super().__init__(columns, moments, priors, estimate)
        rows = [self._conjugate_form(spec) for spec in priors["rate"]]
        self.conjugate = None not in rows
        if self.conjugate:
            self.alpha, self.beta = np.array(rows).T

    def _conjugate_form(self, rate: Any) -> tuple[float, float] | None:
        if not isinstance(rate, Prior):
            return FIXED_WEIGHT * rate, FIXED_WEIGHT
        if self.estimate == "mle":
            return 0, 0
        if is_family(rate, "Exponential"):
            return 1, rate["lam"]
        return (rate["alpha"], rate["beta"]) if is_family(rate, "Gamma") else None

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        for name in self.columns:
            self.check_cells(frame[name])
        return super().encode(frame)

    def _update(self, data: Moments) -> tuple[np.ndarray, np.ndarray]:
        total = data.n * data.mean
        return self.alpha + np.where(total > 1e-9, total, 0), self.beta + data.n

    def predictive(self, moments: Moments, x: np.ndarray) -> np.ndarray:
        alpha, beta = self._update(moments)
        ways = np.where(x > 0, -np.log(x) - betaln(alpha, x), 0)
        return ways - alpha * np.log1p(1 / beta) - x * np.log1p(beta)

    def point(self, moments: Moments) -> Values:
        alpha, beta = self._update(moments)
        if self.estimate == "flat map":
            alpha = np.maximum(alpha - 1, 0)
        rate = alpha / np.where(beta > 0, beta, 1)
        return {"rate": np.where(beta > 0, rate, self.pooled.mean)}

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        if self.estimate != "predictive":
            return {"rate": self.point(self.moments)["rate"][None]}
        alpha, beta = self._update(self.moments)
        return {
            "rate": np.where(self.free["rate"], rng.standard_gamma(alpha, (count, *alpha.shape)).clip(1e-290), alpha)
            / beta
        }

    def density(self, values: Values, x: np.ndarray) -> np.ndarray:
        return xlogy(x, values["rate"]) - values["rate"] - gammaln(x + 1)

    def linear_form(self, values: Values) -> tuple[Callable[[np.ndarray], list[np.ndarray]], list[np.ndarray]]:
        return lambda x: [~np.isnan(x), x], [-values["rate"], np.log(values["rate"])]

    def log_likelihood(self, values: Values) -> np.ndarray:
        return (np.log(values["rate"]) * self.moments.mean - values["rate"]) * self.moments.n

    def collapses(self, classes: list[str]) -> list[str]:
        zero = np.argwhere(self.point(self.moments)["rate"] == 0)
        return [f"{self.columns[j]} has rate 0 in class {classes[k]}" for k, j in zero]

    def statistics_data(self) -> ModelData:
        dims, data = ("class", self.dim), self.moments
        return ModelData({"count_rows": (dims, data.n)}, {"count_total": (dims, data.n * data.mean)})

    def observe_statistics(self, values: dict[str, Any], data: dict[str, Any]) -> None:
        """Poisson, but for totals of fractional weights too, and without the factorials, which are not kept."""
        import pymc as pm

        pm.CustomDist(
            "count_total",
            *(values["rate"], data["count_rows"]),
            dist=lambda rate, n, size: pm.Poisson.dist(n * rate, size=size).astype("float64"),
            logp=lambda total, rate, n: total * pm.math.log(rate) - n * rate,
            observed=data["count_total_data"],
            dims=("class", self.dim),
        )

    def observe_cells(self, name: str, term: int, values: dict[str, Any], labels: Any, data: dict[str, Any]) -> None:
        import pymc as pm

        pm.Poisson(name, values["rate"][labels, term], observed=data[f"{name}_data"], dims=f"{name}_row")

    def prior_summaries(self, prior: Values, rng: np.random.Generator) -> list[Summary]:
        return self._average_summaries(prior["rate"], prior["rate"], rng)

    def fitted_cdf(self, values: Values, column: str, k: int, x: np.ndarray) -> np.ndarray:
        own = self._own(values, column, k)
        return pdtr(x, own["rate"]) - np.exp(self.density(own, x)) / 2

    def fitted_density(self, values: Values, column: str, k: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return super().fitted_density(values, column, k, np.unique(x.round().clip(0)))
