"""The posterior predictive check of each numeric feature: the largest gap between fitted and observed CDFs."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from howsure.core.errors import listed
from howsure.core.finding import Finding, Picture, judged
from howsure.core.wording import count, either
from howsure.naive_bayes import plots

if TYPE_CHECKING:
    from howsure.naive_bayes.estimator import NaiveBayes

_ROWS, _DRAWS, _POINTS = 5000, 40, 100
_LEAST_ROWS = 10  # in a class
_GAP, _CHANCE = 0.1, 1.4  # a gap matters above the first, and is beyond chance above the second over √rows


def _gaps(fit: "NaiveBayes", frame: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame:
    values, rows = fit.draws_.subset(_DRAWS), []
    for block in (block for block in fit.spec_.blocks if block.has_shape):
        for name in block.columns:
            column, gaps = frame[name].to_numpy(), []
            for k in np.unique(labels):
                x, counts = np.unique(column[(labels == k) & ~np.isnan(column)], return_counts=True)
                if counts.sum() < _LEAST_ROWS:
                    continue
                at = np.unique(np.linspace(0, len(x) - 1, _POINTS).astype(int))
                observed = (np.cumsum(counts) - counts / 2) / counts.sum()  # a value stands for all that round to it
                gap = np.abs(block.fitted_cdf(values, name, k, x[at]).mean(axis=0) - observed[at]).max()
                gaps.append((gap > max(_GAP, _CHANCE / np.sqrt(counts.sum())), gap, fit.spec_.classes[k]))
            if gaps:
                rows.append((name, *max(gaps)))
    table = pd.DataFrame(rows, columns=["feature", "misfit", "largest gap", "in class"])
    return table.sort_values("largest gap", ascending=False)


def feature_fit(fit: "NaiveBayes") -> Finding:
    frame, labels = fit._review.some_rows(_ROWS)
    table = _gaps(fit, frame, labels)
    if table.empty:
        text = (
            "No numeric feature has ten rows in a class. Categorical features can take any shares, so they always fit."
        )
        return Finding("feature densities", "not applicable", text)
    misfits = list(table.loc[table["misfit"], "feature"])
    text = f"No fitted density is far from its data, among {count(len(table), 'numeric feature')}."
    if misfits:
        text = (
            f"The textbook density misses the shape of {len(misfits)} of "
            f"{count(len(table), 'numeric feature')}: {listed(misfits, 5)}."
        )
    plan = fit.spec_.plan
    is_answered = bool(misfits and plan.steps) and not set(misfits) & set(plan.wishes.stated)
    if is_answered:
        text += " The fit tried other shapes for them, and kept those that predicted better."
    elif few := [name for name in table["feature"] if frame[name].nunique() <= 5]:
        text += f" With five values or fewer, these may do better as --categorical: {listed(few, 5)}."
    caption = (
        "Shaded: the data in the largest classes. Lines: the textbook predictive density. Look for "
        "skew, second peaks and spikes."
    )
    picture = Picture(
        lambda: plots.feature_densities(fit, list(dict.fromkeys([*misfits[:3], *fit._review.order]))),
        "Histograms under fitted densities",
        caption,
    )
    as_normal = [frame[name].dropna() for name in misfits if fit.table_.kinds[name] == "gaussian"]
    may_count = any(((column >= 0) & (column % 1 == 0)).all() for column in as_normal)
    advice = either(
        "use --categorical for codes", "--count for counts" if may_count else None, "take logarithms of skewed columns"
    )
    note = "The gap is the largest difference between the fitted and the observed share of rows below a value."
    shown = table[table["misfit"]].drop(columns="misfit").set_index("feature")
    parts: dict[str, Any] = {"table": shown, "table_note": note, "figures": [picture]}
    if is_answered:
        return Finding("feature densities", "info", text, **parts)
    return judged("feature densities", not misfits, text, advice, **parts)
