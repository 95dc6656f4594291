"""Leave-one-out of p(class | features), and the groups that let ArviZ estimate the same."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from howsure.core.draws import group
from howsure.core.parallel import chunks
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.inference.elpd import LeaveOneOut
from howsure.inference.space import Parameter
from howsure.naive_bayes.family import LeftOut
from howsure.naive_bayes.prediction import Predictor, normalised
from howsure.naive_bayes.scores import class_scores, class_tables
from howsure.naive_bayes.state import NBState
from howsure.naive_bayes.weights import cross_validated

ARVIZ_ROWS = 2000


def leave_one_out(
    predictor: Predictor,
    frame: pd.DataFrame,
    marks: pd.DataFrame,
    calibrate: list[Parameter] | None,
    settings: Settings,
) -> LeaveOneOut:
    """`marks` has each row's position, label and weight. `calibrate` holds the priors of weights to cross-validate."""
    state = predictor.state
    labels, weights = marks["label"].to_numpy(), marks["weight"].to_numpy()
    taken, own = np.minimum(weights, 1), (np.arange(len(labels)), labels)
    shares = np.tile(state.shares.pseudo + state.tally.weights, (len(labels), 1))
    shares[own] -= taken
    with np.errstate(divide="ignore"):
        log_share = np.log(np.where(shares > 1e-9, shares, 0))
    parts, pareto_k = [], []
    for rows in chunks(
        len(labels), len(labels) if calibrate else 2e7 / (len(state.classes) * (len(state.features) + 1))
    ):
        left_out = LeftOut(labels[rows], taken[rows])
        evidence, k = predictor.leave_one_out(frame.iloc[rows], left_out)
        pareto_k.append(k)
        if calibrate:
            parts.append(cross_validated(state, calibrate, log_share, evidence, left_out, weights, settings))
        else:
            parts.append(normalised(log_share[rows] + evidence.sum(axis=2)))
    log_proba = np.concatenate(parts)
    held_out = not settings.is_point or all(family.conjugate for family in state.families)
    if not held_out:
        warnings.warn("This point estimate has seen every row, so its score is too good. Use contrast().", stacklevel=3)
    names = np.array(state.classes, dtype=object)
    columns = {"observed": names[labels], "prediction": names[log_proba.argmax(axis=1)], "weight": weights}
    columns |= {"log_density": log_proba[own]} | {f"p[{name}]": p for name, p in zip(names, np.exp(log_proba).T)}
    return LeaveOneOut.of(
        pd.DataFrame(columns, index=marks["position"].to_numpy()),
        log_proba[own],
        class_scores(log_proba, labels, weights),
        state.tally.rows_used,
        1 if settings.is_point else settings.chains * settings.draws,
        np.concatenate(pareto_k),
        predictor.log_proba(frame)[own],
        weights,
        held_out=held_out,
        tables=class_tables(log_proba, labels, weights, state.classes),
    )


def unit_rows(state: NBState, most: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """At most `most` sampled rows and their labels, with a weighted row repeated as often as it stands for."""
    weights = state.tally.marks["weight"].to_numpy()
    ends = np.cumsum(weights * max(1, len(weights) / weights.sum()))
    total = int(round(ends[-1]))
    units = np.arange(total) if total <= most else np.sort(rng.choice(total, most, replace=False))
    rows = np.searchsorted(ends, units + 0.5).clip(max=len(ends) - 1)
    return state.tally.sample.iloc[rows], state.tally.marks["label"].to_numpy()[rows]


def arviz_tree(predictor: Predictor, settings: Settings) -> Any:
    """The likelihood is log p(label | features, draw), which is what scores a classifier."""
    import xarray as xr

    rng, draws = settings.rng(Stream.REPLICATES), predictor.draws()
    frame, labels = unit_rows(predictor.state, min(ARVIZ_ROWS, 20_000 // len(predictor.state.classes)), rng)
    p = np.concatenate(predictor.over_draws(frame, lambda p: p))
    replicated = (p.cumsum(axis=1)[:, :-1] < rng.random((len(p), 1, p.shape[2]))).sum(axis=1)
    with np.errstate(divide="ignore"):
        arrays = {"log_likelihood": np.log(p[np.arange(len(p)), labels]), "posterior_predictive": replicated}
    tree = draws.tree(draws.thinned(p.shape[2]))
    for name, values in arrays.items():
        tree[name] = group({"y": (["row"], values.T.reshape(draws.shape[0], -1, len(p)))}, {})
    tree["observed_data"] = xr.Dataset({"y": ("row", labels)}, coords={"row": np.arange(len(p))})
    return tree
