"""The class shares: the one Dirichlet that is not given a class."""

from typing import Any

import numpy as np

from howsure.inference.model_data import ModelData
from howsure.naive_bayes.blocks.base import Summary, Values
from howsure.naive_bayes.blocks.categorical import share_summary
from howsure.naive_bayes.blocks.dirichlet import Dirichlet, observe_counts
from howsure.naive_bayes.statistics import Counts


class Shares(Dirichlet):
    """Its arrays have one row, in the place of the other blocks' classes."""

    parameters, level_dim = ("class_share",), "class"

    def __init__(self, classes: list[str], weights: np.ndarray, prior: Any, estimate: str) -> None:
        super().__init__({"": Counts(classes, weights[None])}, [prior], estimate)
        self.dims, self.coords = {"class_share": ["class"]}, {"class": classes}

    def log_prior(self, values: Values) -> np.ndarray:
        return super().log_prior({"class_share": values["class_share"][:, None]})

    def log_likelihood(self, values: Values) -> np.ndarray:
        return super().log_likelihood({"class_share": values["class_share"][:, None]})

    def declare(self) -> dict[str, Any]:
        import pymc as pm

        if self.is_free[0]:
            return {"class_share": pm.Dirichlet("class_share", a=self.alpha, dims="class")}
        return {
            "class_share": pm.Deterministic("class_share", pm.math.as_tensor(self.probabilities()[0]), dims="class")
        }

    def statistics_data(self) -> ModelData:
        return ModelData({"total_rows": ((), self.counts.sum())}, {"class_rows": (("class",), self.counts[0])})

    def observe_statistics(self, values: dict[str, Any], data: dict[str, Any]) -> None:
        observe_counts("class_rows", values["class_share"], data["total_rows"], data, ("class",))

    def prior_summaries(self, prior: Values, rng: np.random.Generator) -> list[Summary]:
        if not self.is_free[0]:
            return []
        k = int(self.counts.argmax())
        return [
            share_summary("", self.levels[0][k], self.counts[0, k], self.counts.sum(), prior["class_share"][:, k], rng)
        ]
