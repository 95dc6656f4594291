"""Why one row is one class and not another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from howsure.core import upward
from howsure.core.finding import Finding
from howsure.core.settings import Settings
from howsure.naive_bayes import plots
from howsure.naive_bayes.prediction import Predictor
from howsure.tables.frames import label_text

PRIOR, REMAINDER = "(class shares)", "(remainder)"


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
        return f"{self._title()}\n{self.table}"

    def _repr_html_(self) -> str:
        return upward.as_html(self._title(), [Finding("explanation", "info", "", table=self.table)])


def explain_row(
    predictor: Predictor, row: pd.DataFrame, pair: tuple[int, int] | None, settings: Settings
) -> Explanation:
    spec = predictor.spec
    log_proba = predictor.log_proba(row)[0]
    a, b = pair or np.argsort(-log_proba, kind="stable")[:2]
    data = [block.encode(row) for block in spec.blocks]
    evidence = predictor.evidence(data, 1)[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.log(predictor.values["class_share"].T)
        each = [block.by_term(predictor.values, part)[0] for block, part in zip(spec.blocks, data)]
        drawn = np.vstack([shares[a] - shares[b], *(values[a] - values[b] for values in each)])
        drawn[1:] *= predictor.weight_draws(drawn.shape[1]).T
        terms = np.r_[
            predictor.log_share[a] - predictor.log_share[b],
            (evidence[a] - evidence[b]) * predictor.weight_draws().mean(axis=0),
        ]
        lower, upper = np.quantile(drawn, settings.tails, axis=1) if drawn.shape[1] > 1 else (terms, terms)
        log_odds = float(log_proba[a] - log_proba[b])
    values = [
        "",
        *(", ".join(label_text(row[c].iloc[0]) for c in own if row[c].notna().all()) for own in spec.terms.values()),
    ]
    table = pd.DataFrame({"value": values, "evidence": terms, "lower": lower, "upper": upper}, [PRIOR, *spec.terms])
    table = table.iloc[np.r_[0, 1 + np.argsort(-np.abs(terms[1:]), kind="stable")]]
    if spec.weights is not None:  # averaging over the weights does not factorise
        table.loc[REMAINDER] = ["", log_odds - terms.sum(), np.nan, np.nan]
    classes = spec.classes[a], spec.classes[b]
    return Explanation(classes, log_odds, table.rename_axis("term"), settings.ci_prob, settings.label)
