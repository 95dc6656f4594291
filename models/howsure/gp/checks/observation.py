"""Findings about the observation model: whether it suits the target, whom it discounts, and how well it is solved."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from howsure.core.errors import listed
from howsure.core.finding import Finding, judged
from howsure.core.parallel import chunks
from howsure.core.wording import count, either
from howsure.gp.fitting import SITE_TOLERANCE
from howsure.gp.observations.student import Student

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess

_DISCOUNTED = 0.1  # of the weight of a row on the curve. With 4 degrees of freedom, that is six scales away
_DRAWS, _CHUNK_ROWS, _MOST_SHOWN = 20, 50_000, 20


def two_values(fit: "GaussianProcess") -> Finding | None:
    if len(values := np.unique(fit.spec_.rows.y)) != 2 or len(fit.spec_.rows) < 5:
        return None
    text = f"The target is only ever {values[0]:g} or {values[1]:g}, so it is a class and not a quantity."
    return Finding("two values", "warn", text, "Use howsure classify, which gives each class's probability.")


def row_weights(fit: "GaussianProcess") -> pd.Series:
    """How much each training row counts, by its position in the table."""

    def weigh() -> pd.Series:
        spec, predictor, weights = fit.spec_, fit._predictor(_DRAWS), np.ones(len(fit.spec_.rows))
        if isinstance(spec.observation, Student):
            for part in chunks(len(weights), _CHUNK_ROWS):
                curve = predictor.latent(spec.rows.X[part], with_variance=False).means
                weights[part] = spec.observation.weights(predictor.theta, spec.rows[part], curve).mean(axis=0)
        return pd.Series(weights, spec.positions)

    return fit._cached("row weights", weigh)


def is_discounted(fit: "GaussianProcess") -> pd.Series:
    return row_weights(fit) < _DISCOUNTED


def discounted_rows(fit: "GaussianProcess") -> Finding | None:
    if not isinstance(fit.spec_.observation, Student):
        return None
    if (weights := row_weights(fit)[is_discounted(fit)].sort_values()).empty:
        return Finding("discounted rows", "info", "No row is so far from the curve that it counts under a tenth.")
    text = (
        f"Student-t noise discounts {count(len(weights), 'row')} far from the curve: "
        f"{listed(f'row {position + 1}' for position in weights.index)}. Check for slips there."
    )
    shown = weights[:_MOST_SHOWN]
    rows = fit.spec_.rows[np.searchsorted(fit.spec_.positions, shown.index)]
    columns = {"observed": rows.y, "expected": fit._predictor(_DRAWS).mean(rows), "weight": shown.to_numpy()}
    table, note = pd.DataFrame(columns, pd.Index(shown.index + 1, name="row")), "A row on the curve has the weight 1."
    return Finding("discounted rows", "info", text, table=table, table_note=note)


def sites(fit: "GaussianProcess") -> Finding | None:
    spec = fit.spec_
    if spec.site_error is None:
        return None
    text = (
        f"The likelihood comes from {spec.sites}. Over the posterior, the error that this makes in the log density "
        f"has an sd of about {spec.site_error:.2f} (the tolerance is {SITE_TOLERANCE:g}). It moves no "
        "parameter's mean by "
        "more than about as many sds."
    )
    advice = either("use --method nuts, which samples the exact model slowly", "use --textbook")
    return judged("likelihood approximation", spec.site_error <= SITE_TOLERANCE, text, advice)
