"""Findings from the contrast of full Bayes with the point estimates."""

from collections.abc import Sequence
from typing import Any

from howsure.core.finding import Finding, count
from howsure.reporting.posterior_checks import in_order


def scores(result: Any) -> Finding:
    table = result.scores.copy()
    table.insert(1, "full Bayes' lead", result.differences["difference"])
    table.insert(2, "its standard error", result.differences["se"])
    note = result.method
    if result.differences["infinite_rows"].any():
        note += " A lead over an estimate with infinite losses counts only its finite rows."
    return Finding("contrast", "info", f"Did full Bayes matter? {result.conclusion}", table=table, table_note=note)


def parameters(result: Any, order: Sequence[str] = ()) -> Finding:
    table = result.parameters
    outside = {
        name: int(((table[name] < table["lower"]) | (table[name] > table["upper"])).sum()) for name in ("MAP", "MLE")
    }
    text = (
        f"Of {count(len(table), 'parameter')}, MAP puts {outside['MAP']} outside the posterior "
        f"interval, and MLE {outside['MLE']}."
    )
    problems = [f"{name}: {' '.join(fit.draws_.warnings)}" for name, fit in result.fits.items() if fit.draws_.warnings]
    return Finding(
        "parameters side by side", "info", "\n\n".join([text, *problems]), table=in_order(table, order).head(12)
    )


def predictions(result: Any) -> Finding:
    table, note = result.largest(), "Means, with the interval and the sds of a new observation."
    if "prediction" in table:
        note = "Each method's probability of the class that full Bayes predicts."
        if table["difference"].max() < 1e-9:
            table = result.predictions.loc[
                lambda t: (t["full Bayes"] - t["MLE"]).abs().drop_duplicates().nlargest(8).index
            ]
    text = "The training rows on which the point estimates differ most from full Bayes, counted from 1."
    return Finding("predictions side by side", "info", text, table=table.drop(columns="difference"), table_note=note)
