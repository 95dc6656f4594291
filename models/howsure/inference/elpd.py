"""Leave-one-out results in ArviZ's own form, so that az.compare takes them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from howsure.core.arithmetic import unit_positions
from howsure.core.wording import count
from howsure.inference.convergence import PARETO_K

_MOST_TERMS = 200_000


@dataclass(kw_only=True, repr=False)
class LeaveOneOut(ELPDDataLOO):
    """ArviZ's result, with the rows' held-out predictions and the scores computed from them.

    Each score is also an attribute: ``loo.rmse``, ``loo.log_loss``, ``loo.accuracy``.
    """

    table: pd.DataFrame
    scores: dict[str, float]
    total_rows: int  # more than the table's if that is a sample
    held_out: bool = True
    folds: int | None = None  # if the rows were held out in folds, and not one by one
    leaves_out: str = "rows"  # or "groups"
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

        # az.compare takes each term for one row, so a row that stands for many is repeated. Where they would be too
        # many, a term stands for `scale` rows, and is stretched to keep both the sum and its standard error.
        units = unit_positions(weights, _MOST_TERMS)
        scale = weights.sum() / len(units)
        pointwise = terms[units]
        if scale != 1 and np.isfinite(pointwise).all():
            pointwise = scale * np.average(terms, weights=weights) + np.sqrt(scale) * (pointwise - pointwise.mean())
        index = table.index.to_numpy() if (weights == 1).all() else np.arange(len(units))

        def by_row(values: np.ndarray) -> xr.DataArray:
            return xr.DataArray(values, coords={"row": index}, dims="row")

        good_k = min(1 - 1 / np.log10(draws), PARETO_K) if draws > 10 else PARETO_K
        return cls(
            elpd=float(weights @ terms),
            se=float(se),
            p=effective_parameters,
            n_samples=draws,
            n_data_points=len(units),
            scale="log",
            warning=bool((pareto_k > good_k).any()) or not extras.get("held_out", True),
            good_k=good_k,
            elpd_i=by_row(pointwise),
            pareto_k=by_row(pareto_k[units]),
            table=table,
            scores=scores,
            total_rows=total_rows,
            **extras,
        )

    @property
    def caveats(self) -> str:
        """Sentences on why these scores may be too good or rough, each after a space."""
        if not self.held_out:
            return " The point estimate had seen every row, so these figures flatter it; the contrast's are held out."
        if rough := int((self.pareto_k > self.good_k).sum()):
            return f" For {count(rough, 'influential row')} the estimate is rough (Pareto k above {self.good_k:.2g})."
        return ""

    def __getattr__(self, name: str) -> Any:
        found = self.__dict__.get("scores", {}) | self.__dict__.get("tables", {})
        if name not in found:
            raise AttributeError(name)
        return found[name]

    def __str__(self) -> str:
        lines = [f"{name}: {value:.4g}" for name, value in self.scores.items()]
        if len(self.table) < self.total_rows:
            lines.append(f"Scored on a sample of {len(self.table):,} of {self.total_rows:,} rows.")
        if self.folds:
            lines.append(f"The {self.leaves_out} were held out in {self.folds} folds.")
        return "\n".join([super().__str__(), *lines])
