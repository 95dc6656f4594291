"""Scoring the rows given to a report, unless they are the training table itself."""

import numpy as np
import pandas as pd

from howsure.core.errors import listed
from howsure.core.finding import Finding
from howsure.core.parallel import chunks
from howsure.core.wording import count, number
from howsure.fit import Fit

_COMPARED_ROWS, _CHUNK_ROWS = 500, 5000


def _is_training_table(fit: Fit, X: pd.DataFrame, y: pd.Series) -> bool:
    """Two rows are the same to a model if it gives their targets the same density."""
    if len(X) != fit.table_.rows_given:
        return False
    held = fit._review.held_cases()
    some = held[:: len(held) // _COMPARED_ROWS + 1]
    if np.allclose(
        fit.log_predictive(X.iloc[some.X.index], y.iloc[some.X.index]), fit.log_predictive(some.X, some.y), 1e-9, 0
    ):
        return True
    if len(held) > _CHUNK_ROWS:
        return False
    given = fit.log_predictive(X, y)  # perhaps in another order
    given = np.sort(given[~np.isnan(given)])
    return len(given) == len(held) and np.allclose(given, np.sort(fit.log_predictive(held.X, held.y)), 1e-9, 0)


def other_rows(fit: Fit, X: pd.DataFrame, y: pd.Series) -> Finding | None:
    if _is_training_table(fit, X, y):
        return None
    review, terms = fit._review, fit.log_predictive(X, y)
    outcomes = review.outcomes(y)
    unseen = review.unseen(outcomes)
    scored = np.flatnonzero(~np.isnan(terms) & ~unseen)
    text = f"The {count(len(X), 'row')} given to this report are not the training table."
    if len(scored):
        digests = [review.digest(fit.predictive(X.iloc[scored[part]])) for part in chunks(len(scored), _CHUNK_ROWS)]
        name, value = next(iter(review.scores(np.concatenate(digests), outcomes[scored], np.ones(len(scored))).items()))
        score = f"accuracy {value:.1%}" if name == "accuracy" else f"{name.upper()} {number(value)}"
        which = "them" if len(scored) == len(X) else f"the {len(scored):,} that can be scored,"
        text += f" On {which} the fit has {score} and log score {number(float(terms[scored].mean()))} per row."
    if not unseen.any():
        return Finding("other rows", "info", text)
    text += f" {count(unseen.sum(), 'row')} have a label that the fit has never seen: {listed(y[unseen].unique(), 5)}."
    return Finding(
        "other rows", "warn", text, "Give the labels as the training table had them, or train on these classes too."
    )
