"""Decisions under stated costs."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from howsure.core.errors import InputError, listed, unknown
from howsure.naive_bayes.prediction import Predictor
from howsure.tables import frames


def _positions(labels: Any, classes: list[str]) -> np.ndarray:
    return frames.level_codes(pd.Series(list(labels), dtype=object), classes)


def cost_table(costs: Any, classes: list[str], labels: np.ndarray) -> pd.DataFrame:
    """A row for each true class in order, and a column for each decision. A class's own value names its decision."""
    is_short = isinstance(costs, Mapping) and all(isinstance(cost, Real) for cost in costs.values())
    if not isinstance(costs, Mapping | pd.DataFrame):
        raise InputError(f'costs must be a dict such as {{"{classes[-1]}": 10}}, or a table, not {costs!r}.')
    given = pd.DataFrame.from_dict(dict(costs), orient="index") if isinstance(costs, Mapping) else costs
    if (rows := _positions(given.index, classes)).min(initial=0) < 0:
        raise unknown("class", given.index[rows.argmin()], classes)
    values = given.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if not np.isfinite(values).all() or (is_short and (values < 0).any()):
        raise InputError("Every cost must be a finite number, and the cost of missing a class cannot be negative.")
    if is_short:
        missing = np.ones(len(classes))
        missing[rows] = values.ravel()
        return pd.DataFrame(missing[:, None] * (1 - np.eye(len(classes))), columns=pd.Index(labels))
    if sorted(rows) != list(range(len(classes))):
        raise InputError(f"A table of costs needs one row for each true class: {listed(classes)}.")
    decisions = [labels[k] if k >= 0 else name for name, k in zip(given.columns, _positions(given.columns, classes))]
    return pd.DataFrame(values[np.argsort(rows)], columns=pd.Index(decisions))


def decide(
    predictor: Predictor, frame: pd.DataFrame, proba: np.ndarray, costs: pd.DataFrame, tails: tuple[float, float]
) -> dict[str, Any]:
    table, rows = costs.to_numpy(), np.arange(len(frame))
    best = (expected := proba @ table).argmin(axis=1)

    def summarise(p: np.ndarray) -> np.ndarray:
        drawn = np.einsum("nks,kd->nds", p, table)
        return np.array([*np.quantile(drawn, tails, axis=2), (drawn <= drawn.min(axis=1, keepdims=True)).mean(axis=2)])

    lower, upper, p_best = np.concatenate(predictor.over_draws(frame, summarise), axis=1)[:, rows, best]
    found = {"decision": costs.columns.to_numpy()[best], "expected_cost": expected[rows, best]}
    return found | {"cost_lower": lower, "cost_upper": upper, "p_best": p_best}
