"""Leave-one-out results in ArviZ's own form, so that az.compare takes them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDDataLOO

from howsure.inference.convergence import PARETO_K


def smoothed_weights(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """PSIS log weights (draws, rows) that remove each row from the posterior, and each row's Pareto k."""
    count, rows = log_likelihood.shape
    log_weights, pareto_k = -log_likelihood - np.logaddexp.reduce(-log_likelihood, axis=0), np.zeros(rows)
    varied = np.ptp(log_likelihood, axis=0) > 1e-10
    if count < 50:
        pareto_k[varied] = np.inf
    elif varied.any():
        # Repeated draws tie in the tail, which the Pareto fit cannot take.
        jitter = 1e-9 * np.linspace(0, 1, count)
        with np.errstate(all="ignore"):
            smoothed, pareto_k[varied] = array_stats.psislw(log_likelihood[:, varied].T + jitter)
        log_weights[:, varied] = smoothed.T
    return log_weights, pareto_k


@dataclass(kw_only=True, repr=False)
class LeaveOneOut(ELPDDataLOO):
    """ArviZ's result, with the rows' held-out predictions and the scores computed from them.

    Each score is also an attribute: ``loo.rmse``, ``loo.log_loss``, ``loo.accuracy``.
    """

    table: pd.DataFrame
    scores: dict[str, float]
    total_rows: int  # more than the table's if that is a sample
    held_out: bool = True
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        terms: np.ndarray,
        scores: dict[str, float],
        total_rows: int,
        draws: int,
        pareto_k: np.ndarray,
        fitted: np.ndarray,
        weights: np.ndarray | None = None,
        **extras: Any,
    ) -> "LeaveOneOut":
        weights = np.ones(len(terms)) if weights is None else weights
        with np.errstate(invalid="ignore"):
            se = np.sqrt(weights @ (terms - np.average(terms, weights=weights)) ** 2)
            effective_parameters = float(weights @ (fitted - terms))

        def by_row(values: np.ndarray) -> xr.DataArray:
            return xr.DataArray(values, coords={"row": table.index.to_numpy()}, dims="row")

        good_k = min(1 - 1 / np.log10(draws), PARETO_K) if draws > 10 else PARETO_K
        return cls(
            elpd=float(weights @ terms),
            se=float(se),
            p=effective_parameters,
            n_samples=draws,
            n_data_points=len(terms),
            scale="log",
            warning=bool((pareto_k > good_k).any()) or not extras.get("held_out", True),
            good_k=good_k,
            elpd_i=by_row(weights * terms),
            pareto_k=by_row(pareto_k),
            table=table,
            scores=scores,
            total_rows=total_rows,
            **extras,
        )

    def __getattr__(self, name: str) -> Any:
        found = self.__dict__.get("scores", {}) | self.__dict__.get("tables", {})
        if name not in found:
            raise AttributeError(name)
        return found[name]

    def __str__(self) -> str:
        lines = [f"{name}: {value:.4g}" for name, value in self.scores.items()]
        if len(self.table) < self.total_rows:
            lines.append(f"Scored on a seeded sample of {len(self.table):,} of {self.total_rows:,} rows.")
        return "\n".join([super().__str__(), *lines])
