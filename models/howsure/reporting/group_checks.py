"""Findings about rows that belong together: the scores on new groups, and columns that look like groups."""

import numpy as np
import pandas as pd

from howsure.core.finding import Check, Finding, Section, judged
from howsure.core.splits import FOLDS
from howsure.core.streams import Stream
from howsure.core.wording import count
from howsure.fit import Fit
from howsure.tables.groups import looks_like_groups

_MATTERS = 0.05  # in log score per row


def new_groups(fit: Fit) -> Finding | None:
    review = fit._review
    if (name := review.group) is None:
        return None
    if not review.leaves_out_groups:
        return Finding("new groups", "info", f"{name} has too few groups to hold any out, so all scores are of rows.")
    rows, groups = fit.loo(groups=False).scores, fit.loo().scores
    text = (
        f"On new groups of {name}, the fit has {review.score_words(groups)}. On a further row among those of a known "
        f"group, it has {review.score_words(rows).partition(', against')[0]}."
    )
    table = pd.DataFrame({"new rows of known groups": rows, "new groups": groups}).T
    return Finding("new groups", "info", text, table=table.rename_axis("held out"))


def _scores_on_new(fit: Fit, name: str) -> dict[str, float]:
    review = fit._review
    cases = review.scored_cases(review.held_cases(), review.contrast_rows, fit.settings_.rng(Stream.CONTRAST), name)
    method = fit.settings_.method if fit.settings_.is_point or fit.draws_.latent else "map"
    rows, scores = review.cross_validated(cases, review.group_splits(cases, name, FOLDS), method)
    return scores | {"log_score": float(np.average(rows["log_density"], weights=rows["weight"]))}


def unstated_groups(fit: Fit) -> Finding | None:
    """For the column with the most groups."""
    review, X = fit._review, fit._review.held_cases().X
    found = [name for name, kind in fit.table_.kinds.items() if kind != "text" and looks_like_groups(X[name])]
    if review.group is not None or not found:
        return None
    name, loo = max(found, key=lambda name: X[name].nunique()), fit.loo()
    scores, is_measurement = _scores_on_new(fit, name), fit.table_.kinds[name] != "categorical"
    loss = loo.elpd / loo.table.get("weight", pd.Series(1.0, loo.table.index)).sum() - scores["log_score"]
    text = f"{name} looks like a group: {count(X[name].nunique(), 'value')} that each have several rows. "
    text += f"The fit took it for {'a measurement' if is_measurement else 'labels'}. "
    text += f"On new groups it has {review.score_words(scores)}. The other scores are of further rows of known groups."
    advice = f"If it will meet new groups, pass --group {name}."
    return judged("groups", loss < _MATTERS and not is_measurement, text, advice)


CHECKS = [Check(Section.HELD_OUT, "new groups", new_groups), Check(Section.HELD_OUT, "groups", unstated_groups)]
