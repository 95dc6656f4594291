"""Whether features are independent within each class, as Naive Bayes assumes.

Within a class, each feature becomes standardised columns: its ranks, or one indicator per level. The squared
cross-products of two features then sum to Spearman's r², η² or χ² per row, whichever the pairing calls for.
"""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from howsure.core.errors import listed
from howsure.core.finding import Finding, Picture, judged
from howsure.core.wording import count
from howsure.naive_bayes import plots
from howsure.naive_bayes.spec import Spec

if TYPE_CHECKING:
    from howsure.naive_bayes.estimator import NaiveBayes

MOST_ROWS, MOST_FEATURES, _MOST_LEVELS = 5000, 250, 12
STRONG, _DISCOVERY_RATE = 0.3, 0.05


def _standardised(x: np.ndarray, is_categorical: bool) -> tuple[np.ndarray, int]:
    """Columns that are 0 for an empty cell, and their degrees of freedom."""
    from scipy.stats import rankdata

    seen = ~np.isnan(x)
    values, codes, counts = np.unique(x[seen], return_inverse=True, return_counts=True)
    if len(values) < 2:
        return np.zeros((len(x), 1)), 0
    if is_categorical:
        shares = counts / counts.sum()
        columns = (np.eye(len(values))[codes] - shares) / np.sqrt(shares)
    else:
        ranks = rankdata(x[seen])
        columns = ((ranks - ranks.mean()) / ranks.std())[:, None]
    full = np.zeros((len(x), columns.shape[1]))
    full[seen] = columns
    return full, len(values) - 1 if is_categorical else 1


def pair_table(frame: pd.DataFrame, labels: np.ndarray, categorical: list[bool]) -> pd.DataFrame:
    """Every pair's strength from 0 to 1, with chance association taken off, and its p-value."""
    columns = []
    for (_, column), is_categorical in zip(frame.items(), categorical):
        if is_categorical:  # rare levels are pooled
            rank = {level: min(j, _MOST_LEVELS - 1) for j, level in enumerate(column.value_counts().index)}
            column = column.map(rank)
        columns.append(column.to_numpy(float, na_value=np.nan))
    X = np.array(columns)
    statistic, freedom, most = np.zeros((3, len(X), len(X)))
    for label in np.unique(labels):
        x = X[:, labels == label]
        parts, degrees = zip(*map(_standardised, x, categorical))
        Z, starts = np.hstack(parts), np.cumsum([0, *(part.shape[1] for part in parts[:-1])])
        both = (seen := np.isfinite(x).astype(float)) @ seen.T
        rows = np.where(both > 2, both - 1, 0)
        squares = np.add.reduceat(np.add.reduceat((Z.T @ Z) ** 2, starts, axis=0), starts, axis=1)
        statistic += squares * rows / np.maximum(both, 1) ** 2
        freedom += np.where(rows > 0, np.multiply.outer(degrees, degrees), 0)
        most += np.minimum.outer(degrees, degrees).clip(1) * rows
    a, b = np.triu_indices(len(X), 1)
    statistic, freedom, most = statistic[a, b], freedom[a, b], most[a, b]
    strength = np.sqrt(np.clip((statistic - freedom) / np.maximum(most - freedom, 1), 0, 1))
    p = np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), statistic), 1)
    table = pd.DataFrame({"first": frame.columns[a], "second": frame.columns[b], "strength": strength, "p": p})
    return table.sort_values("strength", ascending=False, kind="stable", ignore_index=True)


def _remedy(spec: Spec) -> str | None:
    if any(len(block.columns) > 1 for block in spec.plan.added):
        return "The model has terms for that."
    if spec.weights is not None:
        return "The calibration weights correct for it."
    return "Correcting for it did not predict clearly better." if spec.plan.steps else None


def independence(fit: "NaiveBayes") -> Finding:
    from scipy.stats import false_discovery_control

    kinds = fit.table_.kinds
    names = [name for name in fit._review.order if kinds[name] != "text"]
    words = " Words within a text are not tested; they always depend on each other." if "text" in kinds.values() else ""
    if len(names) < 2:
        return Finding("independence", "not applicable", "There is no pair of features to test." + words)
    frame, labels = fit._review.some_rows(MOST_ROWS)
    checked = names[:MOST_FEATURES]
    table = pair_table(frame[checked], labels, [kinds[name] == "categorical" for name in checked])
    # A copy of a column stands out even in a table too small for the correction.
    clear = (false_discovery_control(table["p"]) < _DISCOVERY_RATE) | ((table["strength"] > 0.95) & (table["p"] < 0.05))
    flagged = table[clear & (table["strength"] > STRONG)]
    text = f"Within classes, none of the {count(len(table), 'pair')} of features is clearly and strongly related."
    if len(flagged):
        pairs = listed((f"{a} and {b} ({strength:.2f})" for a, b, strength, _ in flagged.head(3).values), 3)
        text = (
            f"Within classes, {len(flagged):,} of {count(len(table), 'pair')} of features depend on "
            f"each other, most of all {pairs}."
        )
    if len(checked) < len(names):
        text += f" The {len(checked)} most telling of {len(names):,} features were checked."
    if len(frame) < fit.spec_.tally.weights.sum() - 1:
        text += f" The check used a sample of {len(frame):,} rows."
    top = list(dict.fromkeys(table[["first", "second"]].head(100).to_numpy().ravel()))[:10]
    square = table.pivot(index="first", columns="second", values="strength").reindex(index=top, columns=top)
    caption = (
        "How strongly pairs are related within classes, from 0 to 1: rank correlation, η or "
        f"Cramér's V. Above {STRONG} matters."
    )
    figures = [
        Picture(
            lambda: plots.dependence(square.combine_first(square.T).loc[top, top]),
            "Strength of dependence for each pair",
            caption,
        )
    ]
    if len(flagged) and (remedy := _remedy(fit.spec_)):
        return Finding("independence", "info", f"{text} {remedy}{words}", figures=figures)
    if len(flagged):
        text += " Naive Bayes counts their shared evidence twice, and no posterior interval shows that error."
    advice = "Pass --calibrate to weigh down shared evidence, or drop one of each pair with --ignore."
    return judged("independence", not len(flagged), text + words, advice, figures=figures if len(top) > 2 else [])
