"""Leave-one-out of p(class | features), and the groups that let ArviZ estimate the same."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from howsure.core.arithmetic import log_sum_exp, some_positions, unit_positions
from howsure.core.parallel import chunks, progress
from howsure.core.priors import PriorBook
from howsure.core.settings import Settings
from howsure.core.splits import FOLDS
from howsure.core.streams import Stream
from howsure.inference.convergence import PARETO_K
from howsure.inference.importance import smoothed_weights
from howsure.inference.row_groups import with_row_groups
from howsure.inference.space import Parameter
from howsure.naive_bayes.blocks.base import LeftOut
from howsure.naive_bayes.building import Unfinished
from howsure.naive_bayes.pool import folds, in_fixed_order
from howsure.naive_bayes.prediction import DRAWS, Predictor, by_weight_draw, normalised
from howsure.naive_bayes.scores import class_scores, class_tables
from howsure.naive_bayes.spec import Spec, Weights
from howsure.naive_bayes.weights import cross_validated

if TYPE_CHECKING:
    from howsure.inference.elpd import LeaveOneOut

ARVIZ_ROWS, _ARVIZ_CELLS = 2000, 20_000  # rows, and rows times classes, that the tree holds for each draw
_CHUNK_CELLS = 20_000_000
_FEW_ROWS = 300  # up to which a fifth of the rows would be missed, so that there are twice the folds
_FOLD_DRAWS = 50  # in each of four chains
_MOST_UNITS = 1_000_000  # weighted rows are spread into this many at most, before some are drawn


def unit_rows(spec: Spec, most: int) -> np.ndarray:
    """Positions of at most `most` of the held rows, with a weighted row repeated as often as it stands for."""
    units = unit_positions(spec.tally.marks["weight"].to_numpy(), _MOST_UNITS)
    return units[some_positions(len(units), most, Stream.SCORED_ROWS.same_for_all())]


def _left_out(spec: Spec, rows: Any) -> tuple[LeftOut, np.ndarray]:
    """What to take out for each of some held rows, and the log class shares without it."""
    marks = spec.tally.marks.iloc[rows]
    left_out = LeftOut(marks["label"].to_numpy(), np.minimum(marks["weight"].to_numpy(), 1))
    shares = np.tile(spec.shares.pseudo + spec.tally.weights, (len(marks), 1))
    shares[np.arange(len(marks)), left_out.labels] -= left_out.weights
    with np.errstate(divide="ignore"):
        return left_out, np.log(np.where(shares > 1e-9, shares, 0))


def _reweighted(
    stage: Weights, log_share: np.ndarray, evidence: np.ndarray, left_out: LeftOut
) -> tuple[np.ndarray, np.ndarray]:
    """Log probabilities with each row taken out of the weights' posterior by PSIS, and each row's Pareto k."""
    weights, parts = stage.draws.subset(DRAWS)["weight"], []
    for rows in chunks(len(evidence), _CHUNK_CELLS / (len(weights) * evidence.shape[1])):
        each = by_weight_draw(log_share[rows], evidence[rows], weights)
        own = each[np.arange(len(each)), left_out.labels[rows]]
        log_weights, pareto_k = smoothed_weights(left_out.weights[rows] * own.T)
        parts.append((log_sum_exp(each + log_weights.T[:, None], -1), pareto_k))
    log_proba, pareto_k = map(np.concatenate, zip(*parts))
    return log_proba, pareto_k


def _calibrated(predictor: Predictor, parameters: list[Parameter], settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Sampled weights are reweighted. Where that is unreliable, or nothing was sampled, they are cross-validated."""
    spec = predictor.spec
    left_out, log_share = _left_out(spec, slice(None))
    evidence, pareto_k = predictor.leave_one_out(spec.tally.sample, left_out)
    log_proba, unreliable = np.empty_like(log_share), np.ones(len(log_share), dtype=bool)
    if spec.weights and not spec.weights.draws.is_point:
        log_proba, weights_k = _reweighted(spec.weights, log_share, evidence, left_out)
        unreliable = ~(weights_k <= PARETO_K)
    if unreliable.any():
        counts = spec.tally.marks["weight"].to_numpy()
        log_proba[unreliable] = cross_validated(spec, parameters, log_share, evidence, left_out, counts, settings)[
            unreliable
        ]
    return log_proba, pareto_k


def _plain(predictor: Predictor) -> tuple[np.ndarray, np.ndarray]:
    spec, parts = predictor.spec, []
    for rows in chunks(len(spec.tally.marks), _CHUNK_CELLS / (len(spec.classes) * (len(spec.terms) + 1))):
        left_out, log_share = _left_out(spec, rows)
        evidence, pareto_k = predictor.leave_one_out(spec.tally.sample.iloc[rows], left_out)
        parts.append((normalised(log_share + evidence.sum(axis=2)), pareto_k))
    log_proba, pareto_k = map(np.concatenate, zip(*parts))
    return log_proba, pareto_k


def _in_folds(spec: Spec, calibrate: list[Parameter] | None, count: int, settings: Settings) -> np.ndarray:
    """The sample's log probabilities, each from a model that was chosen, counted and weighted without its fold."""
    tally = in_fixed_order(spec.tally, spec.kinds)
    short = replace(
        settings,
        method=settings.method if settings.is_point else "sample",
        chains=4,
        draws=_FOLD_DRAWS,
        tune=None,
        progressbar=False,
    )
    wishes, book = spec.plan.wishes, PriorBook(None, {})
    if not spec.plan.is_chosen:
        priors = {name: prior for p in calibrate or () for name, prior in zip(p.element_names(), p.priors)}
        wishes = replace(wishes, calibrate=bool(calibrate))
        book = PriorBook(priors, {"temperature": [], "relative_weight": list(spec.groups)})
    total = np.zeros((len(tally.pool), len(spec.classes)))
    with progress("Cross-validating", count, settings.progressbar) as advance:
        for kept, held in folds(tally, count):
            if len(rows := np.flatnonzero(held)):
                textbook = replace(spec.textbook, tally=tally.of_pool(kept))
                refit, _ = Unfinished(textbook, wishes, spec.plan.is_chosen, book, short).finished
                total[rows] += held[rows, None] * Predictor.exact(refit, settings.cores).log_proba(
                    tally.pool.iloc[rows]
                )
            advance(1)
    places = pd.Index(tally.pool_marks["position"]).get_indexer(spec.tally.marks["position"])
    return normalised(total[places] / spec.tally.marks["weight"].to_numpy()[:, None])


def leave_one_out(predictor: Predictor, calibrate: list[Parameter] | None, settings: Settings) -> "LeaveOneOut":
    """`calibrate` holds the priors of the weights."""
    from howsure.inference.elpd import LeaveOneOut

    spec = predictor.spec
    marks = spec.tally.marks
    labels, weights = marks["label"].to_numpy(), marks["weight"].to_numpy()
    own = np.arange(len(labels)), labels
    count = None
    if spec.plan.is_chosen or spec.tally.group is not None:
        count = 2 * FOLDS if weights.sum() <= _FEW_ROWS and spec.tally.group is None else FOLDS
        log_proba, pareto_k = _in_folds(spec, calibrate, count, settings), np.zeros(len(labels))
    else:
        log_proba, pareto_k = _calibrated(predictor, calibrate, settings) if calibrate else _plain(predictor)
    held_out = not settings.is_point or spec.is_conjugate or count is not None
    if not held_out:
        warnings.warn("This point estimate has seen every row, so its score is too good. Use contrast().", stacklevel=6)
    names = np.array(spec.classes, dtype=object)
    columns = {"observed": names[labels], "prediction": names[log_proba.argmax(axis=1)], "weight": weights}
    columns |= {"log_density": log_proba[own]} | {f"p[{name}]": p for name, p in zip(names, np.exp(log_proba).T)}
    return LeaveOneOut.of(
        pd.DataFrame(columns, index=marks["position"].to_numpy()),
        log_proba[own],
        class_scores(log_proba, labels, weights),
        spec.tally.rows_used,
        1 if settings.is_point else settings.chains * settings.draws,
        pareto_k,
        predictor.log_proba(spec.tally.sample)[own],
        weights,
        held_out=held_out,
        folds=count,
        leaves_out="rows" if spec.tally.group is None else "groups",
        tables=class_tables(log_proba, labels, weights, spec.classes),
    )


def row_tree(predictor: Predictor, settings: Settings) -> Any:
    """The likelihood is log p(label | features, draw), which is what scores a classifier.

    With calibration, the draws that az.loo must reweight are the weights', and the evidence is already held out.
    """
    spec, draws = predictor.spec, predictor.draws()
    rows = unit_rows(spec, min(ARVIZ_ROWS, _ARVIZ_CELLS // len(spec.classes)))
    frame, (left_out, log_share) = spec.tally.sample.iloc[rows], _left_out(spec, rows)
    if spec.weights is None or settings.is_point:
        p = np.concatenate(predictor.over_draws(frame, lambda p: p))
    else:
        weights = predictor.weight_draws(len(predictor.values["class_share"]))
        p = np.exp(by_weight_draw(log_share, predictor.leave_one_out(frame, left_out)[0], weights).clip(-690))
    chances = settings.rng(Stream.REPLICATES).random((len(p), 1, p.shape[2]))
    replicates = (p.cumsum(axis=1)[:, :-1] < chances).sum(axis=1)
    with np.errstate(divide="ignore"):
        log_likelihood = np.log(p[np.arange(len(p)), left_out.labels])
    tree = draws.tree(draws.thinned(p.shape[2]))
    return with_row_groups(tree, left_out.labels, log_likelihood.T, replicates.T, np.arange(len(p)))
