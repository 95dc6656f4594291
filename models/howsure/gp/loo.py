"""Leave-one-out for the GP: closed-form conditionals for each draw, and PSIS over the draws."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtr

from howsure.core.draws import Draws, group
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp.prediction import normal_log_density, over_draws
from howsure.gp.state import GPState
from howsure.inference.elpd import LeaveOneOut, smoothed_weights
from howsure.inference.space import as_theta

MOST_ROWS = 2000


@dataclass
class Conditionals:
    """y given the other rows is Normal(y - residual, variance), for each kept draw and scored row."""

    draws: Draws
    most_draws: int
    rows: np.ndarray
    y: np.ndarray
    residuals: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, state: GPState, draws: Draws, settings: Settings) -> "Conditionals":
        rows, size = np.arange(len(state.y)), state.solver.size
        if state.approximation is not None and len(rows) > MOST_ROWS:
            rows = np.sort(settings.rng(Stream.SCORED_ROWS).choice(rows, MOST_ROWS, replace=False))
        most = 4000 if len(rows) <= 150 else 1000 if max(size, len(rows) / 2) <= 600 else 400 if size <= 1100 else 200
        theta = as_theta(draws.subset(most))
        parts = over_draws(state.solver.conditionals(rows), state, theta, len(rows), settings.cores)
        return cls(draws, most, state.positions[rows], state.y[rows], *parts)

    def tree(self, rng: np.random.Generator) -> Any:
        """The groups on which az.loo, LOO-PIT and the predictive plots are right."""
        import xarray as xr

        tree = self.draws.tree(self.draws.thinned(self.most_draws))
        replicated = self.y - self.residuals + np.sqrt(self.variances) * rng.standard_normal(self.residuals.shape)
        arrays = {
            "log_likelihood": normal_log_density(self.residuals, self.variances),
            "posterior_predictive": replicated,
        }
        for name, values in arrays.items():
            by_chain = values.reshape(self.draws.shape[0], -1, len(self.y))
            tree[name] = group({"y": (["row"], by_chain)}, {"row": self.rows})
        tree["observed_data"] = xr.Dataset({"y": ("row", self.y)}, coords={"row": self.rows})
        return tree

    def result(self, ci_prob: float, total_rows: int) -> LeaveOneOut:
        terms = normal_log_density(self.residuals, self.variances)
        log_weights, pareto_k = smoothed_weights(terms)
        weights = np.exp(log_weights)
        residual = np.sum(weights * self.residuals, axis=0)
        sd = np.sqrt(np.sum(weights * (self.variances + (self.residuals - residual) ** 2), axis=0))
        pit = np.sum(weights * ndtr(self.residuals / np.sqrt(self.variances)), axis=0)
        elpd = logsumexp(terms + log_weights, axis=0)
        table = pd.DataFrame(
            {"observed": self.y, "mean": self.y - residual, "sd": sd, "pit": pit, "log_density": elpd}, index=self.rows
        )
        scores = {
            "rmse": float(np.sqrt(np.mean(residual**2))),
            "coverage": float(np.mean(np.abs(pit - 0.5) <= ci_prob / 2)),
            "log_density": float(elpd.mean()),
        }
        held_out = self.draws.route not in ("map", "mle")
        if not held_out:
            message = "A point estimate has seen every row, so its leave-one-out score is too good. Use contrast()."
            warnings.warn(message, stacklevel=4)
        fitted = logsumexp(terms, axis=0) - np.log(len(terms))
        return LeaveOneOut.of(table, elpd, scores, total_rows, len(terms), pareto_k, fitted, held_out=held_out)
