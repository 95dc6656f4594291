"""Why one row is one class and not another."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from howsure.core import upward
from howsure.core.arithmetic import log_mean_exp
from howsure.core.finding import Finding
from howsure.core.settings import Settings
from howsure.core.wording import cell_text
from howsure.naive_bayes import plots
from howsure.naive_bayes.blocks.base import Parts
from howsure.naive_bayes.blocks.dirichlet import Dirichlet
from howsure.naive_bayes.blocks.table import Table
from howsure.naive_bayes.prediction import DEPTH, Predictor, spread
from howsure.tables.frames import label_text

PRIOR, REMAINDER = "(class shares)", "(remainder)"
_SHOWN_CELLS = 3


@dataclass
class Explanation:
    """`table` has each term's log evidence for `classes[0]` against `classes[1]`. Its sum is `log_odds`."""

    classes: tuple[str, str]
    log_odds: float
    table: pd.DataFrame
    ci_prob: float
    method: str

    def plot(self) -> Any:
        """A matplotlib Figure of the terms with their intervals."""
        return plots.explanation(self)

    def _title(self) -> str:
        return f"Log odds of {self.classes[0]} against {self.classes[1]}: {self.log_odds:.3f}"

    def __repr__(self) -> str:
        return f"{self._title()}\n{self.table.to_string(max_rows=40, max_colwidth=30, float_format='{:.3f}'.format)}"

    def _repr_html_(self) -> str:
        return upward.as_html(self._title(), [Finding("explanation", "info", "", table=self.table)])


def _shown(value: Any) -> str:
    return cell_text(value) if isinstance(value, float) else label_text(value)


def _parts(predictor: Predictor, row: pd.DataFrame) -> Iterator[tuple[int, Parts]]:
    """Each term in use, by its position."""
    spec, first = predictor.spec, 0
    for block, data in zip(spec.blocks, spec.encode(row)):
        evidence, drawn = predictor.block_evidence(block, data)[0], block.by_term(predictor.values, data)[0]
        for term, (name, columns) in enumerate(block.terms.items()):
            if spec.group_of[first + term] >= 0:
                cells = [_shown(row[column].iloc[0]) for column in columns if row[column].notna().all()]
                is_shown = len(columns) <= _SHOWN_CELLS and all(spec.kinds[column] != "text" for column in columns)
                whole = Parts(
                    [name],
                    [", ".join(cells) if is_shown else ""],
                    evidence[:, [term]],
                    drawn[:, [term]],
                    isinstance(block, Dirichlet | Table),
                )
                yield first + term, block.parts(predictor.values, data, term) or whole
        first += len(block.terms)


def _weighted(parts: Parts, weights: np.ndarray, is_chosen: bool) -> np.ndarray:
    """(K, parts, S), as in `Predictor.over_draws`."""
    if not is_chosen:
        return parts.drawn * weights
    drawn = np.maximum(parts.drawn, log_mean_exp(parts.drawn)[..., None] - DEPTH) if parts.are_shares else parts.drawn
    return parts.evidence[..., None] * weights + spread(weights.mean()) * (drawn - drawn.mean(axis=2, keepdims=True))


def explain_row(
    predictor: Predictor, row: pd.DataFrame, pair: tuple[int, int] | None, settings: Settings
) -> Explanation:
    spec = predictor.spec
    log_proba = predictor.log_proba(row)[0]
    a, b = pair or np.argsort(-log_proba, kind="stable")[:2]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.log(predictor.values["class_share"].T)
        mean_weights, weights = predictor.term_weights().mean(axis=0), predictor.term_weights(shares.shape[1])
        found = list(_parts(predictor, row))
        terms = np.hstack(
            [
                predictor.log_share[a] - predictor.log_share[b],
                *((own.evidence[a] - own.evidence[b]) * mean_weights[j] for j, own in found),
            ]
        )
        drawn = np.vstack(
            [
                shares[a] - shares[b],
                *(np.subtract(*_weighted(own, weights[:, j], spec.plan.is_chosen)[[a, b]]) for j, own in found),
            ]
        )
        lower, upper = np.quantile(drawn, settings.tails, axis=1) if drawn.shape[1] > 1 else (terms, terms)
        log_odds = float(log_proba[a] - log_proba[b])
    names = [PRIOR, *(name for _, own in found for name in own.names)]
    values = ["", *(value for _, own in found for value in own.values)]
    table = pd.DataFrame({"value": values, "evidence": terms, "lower": lower, "upper": upper}, names)
    table = table.iloc[np.r_[0, 1 + np.argsort(-np.abs(terms[1:]), kind="stable")]]
    if spec.weights is not None:  # averaging over the weights does not factorise
        table.loc[REMAINDER] = ["", log_odds - terms.sum(), np.nan, np.nan]
    classes = spec.classes[a], spec.classes[b]
    return Explanation(classes, log_odds, table.rename_axis("term"), settings.ci_prob, settings.label)
