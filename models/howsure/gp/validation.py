"""Predictions of rows that are held out together: whole groups, or a series' future."""

from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from howsure.core.arithmetic import some_positions
from howsure.core.parallel import progress
from howsure.core.splits import FOLDS, Splits
from howsure.core.streams import Stream
from howsure.gp.mixtures import Mixture
from howsure.gp.prediction import Predictor
from howsure.inference.space import pick

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess
    from howsure.inference.elpd import LeaveOneOut

_REFITTED_ROWS = 600  # among more, a fold hardly moves the parameters, and a refit is dear
_SCORED_ROWS = 400  # in each fold


def is_refitted(fit: "GaussianProcess") -> bool:
    return len(fit.spec_.rows) <= _REFITTED_ROWS or bool(fit.draws_.latent)


def _belief(fit: "GaussianProcess", kept: np.ndarray, at: np.ndarray) -> Mixture:
    if is_refitted(fit):
        cases = fit._review.held_cases()
        refit = fit._review.fold_fit(cases, kept, fit.settings_.method)
        return cast(Mixture, refit._review.fold_predictive(cases.X.iloc[at]))
    theta, cores = fit._predictor().theta, fit.settings_.cores
    fewer = fit.spec_.on_rows(np.flatnonzero(kept), pick(theta, [0]), cores)
    return Predictor(fewer, theta, cores).predictive(fit.spec_.rows[at])


def validated(fit: "GaussianProcess", splits: Splits) -> pd.DataFrame:
    """Each scored row's prediction in each fold that scores it. `at` is its position among the fit's rows."""
    tables = []
    with progress("Cross-validating", len(splits.parts), fit.settings_.progressbar) as advance:
        for fold, (kept, held) in enumerate(splits.parts):
            at = np.flatnonzero(held)
            at = at[some_positions(len(at), _SCORED_ROWS, Stream.SCORED_ROWS.same_for_all())]
            belief, y = _belief(fit, kept, at), fit.spec_.rows.y[at]
            columns = {"observed": y, "mean": belief.mean(), "sd": belief.sd(), "pit": belief.pit(y)}
            lower, upper = map(belief.quantile, fit.settings_.tails)
            columns |= {"log_density": belief.log_density(y), "is_covered": (lower <= y) & (y <= upper)}
            tables.append(pd.DataFrame(columns, fit.spec_.positions[at]).assign(at=at, fold=fold))
            advance(1)
    return pd.concat(tables)


def scores_of(table: pd.DataFrame) -> dict[str, float]:
    return {
        "rmse": float(np.sqrt(np.mean((table["observed"] - table["mean"]) ** 2))),
        "coverage": float(table["is_covered"].mean()),
        "log_density": float(table["log_density"].mean()),
    }


def leave_groups_out(fit: "GaussianProcess") -> "LeaveOneOut":
    from howsure.inference.elpd import LeaveOneOut

    splits = fit._review.group_splits(fit._review.held_cases(), str(fit._review.group), FOLDS)
    found = validated(fit, splits).sort_index()
    return LeaveOneOut.of(
        found.drop(columns=["is_covered", "at", "fold"]),
        found["log_density"].to_numpy(),
        scores_of(found),
        len(fit.spec_.rows),
        int(np.prod(fit.draws_.shape)),
        np.zeros(len(found)),
        fit._predictor().log_density(fit.spec_.rows[found["at"].to_numpy()]),
        folds=len(splits.parts),
        leaves_out="groups",
    )
