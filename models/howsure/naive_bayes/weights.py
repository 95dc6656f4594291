"""The second stage: a weight on each term's log evidence, fitted on leave-one-out evidence.

weight = temperature x relative_weight, so the weights share one overall level and depart from it as the data ask.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from howsure.core.draws import Draws
from howsure.core.priors import Prior, PriorBook, log_normal
from howsure.core.settings import Settings
from howsure.core.splits import FOLDS
from howsure.core.streams import Stream
from howsure.inference.fitting import fit_target
from howsure.inference.modes import find_modes
from howsure.inference.space import Parameter, Space, Theta
from howsure.inference.target import Target
from howsure.naive_bayes.blocks.base import LeftOut
from howsure.naive_bayes.evidence import Evidence
from howsure.naive_bayes.grouped import WithoutOwnGroup
from howsure.naive_bayes.pool import MOST_ROWS, in_fixed_order, picked
from howsure.naive_bayes.prediction import Predictor, weighted
from howsure.naive_bayes.spec import Spec, Weights
from howsure.naive_bayes.weights_sampler import sample_weights

if TYPE_CHECKING:
    from howsure.inference.pymc_parts import ModelSampler

# The weights are fitted on MOST_ROWS rows, or fewer if their evidence would have more cells than this.
_MOST_CELLS, _LEAST_ROWS = 2_000_000, 1000
_MOST_RIVALS, _LEAST_AMENDED_ROWS = 40_000, 400  # rows x other classes, each of which costs an exponential
_FEW_TERMS = 5


def rate_for(terms: int, is_joint: bool) -> float:
    """The rate of a weight's prior. Many terms repeat each other, and a joint block repeats nothing within itself."""
    return 1.0 if is_joint else 2 * max(terms / _FEW_TERMS, 1) ** 0.5


def weight_parameters(spec: Spec, book: PriorBook) -> list[Parameter]:
    joint, terms = {block.name for block in spec.plan.added if block.is_joint}, list(spec.groups)
    rates = {name: rate_for(len(members), name in joint) for name, members in spec.groups.items()}
    relative = [book.get("relative_weight", name, Prior("Gamma", alpha=2, beta=rates[name])) for name in terms]
    share = spec.tally.independent_share  # the blocks count a group's rows as if they were independent
    parameters = [
        Parameter("temperature", [book.get("temperature", None, log_normal(0.4 * share, 0.7 + (1 - share) / 2))]),
        Parameter("relative_weight", relative, "weighted_feature", terms),
    ]
    for parameter in parameters:
        parameter.check()
    return parameters


def _textbook_rows(spec: Spec) -> int:
    return int(np.clip(_MOST_CELLS / (len(spec.classes) * len(spec.groups)), _LEAST_ROWS, MOST_ROWS))


def affordable_rows(spec: Spec, groups: int) -> int:
    """For an amended model."""
    classes = len(spec.classes)
    return int(
        np.clip(min(_MOST_RIVALS / (classes - 1), 2 * _MOST_CELLS / (classes * groups)), _LEAST_AMENDED_ROWS, MOST_ROWS)
    )


def training_evidence(predictor: Predictor) -> Evidence:
    """From the rows with the lowest keys: of the sample or, for an amended model, of each class."""
    spec = predictor.spec
    if spec.plan.groups is None and spec.tally.group is None:
        marks = spec.tally.marks.nsmallest(_textbook_rows(spec), "key").sort_index()
        frame, weights = spec.tally.sample.iloc[marks.index], marks["weight"].to_numpy()
    else:
        tally = in_fixed_order(spec.tally, spec.kinds)
        some = picked(tally, tally.pool_marks["weight"].to_numpy(), affordable_rows(spec, len(spec.groups)))
        frame, marks, weights = tally.pool.iloc[some.rows], tally.pool_marks.iloc[some.rows], some.weights
    labels = marks["label"].to_numpy()
    if spec.tally.group is None:
        evidence, _ = predictor.leave_one_out(frame, LeftOut(labels, np.minimum(marks["weight"].to_numpy(), 1)))
    else:
        evidence = WithoutOwnGroup(tally, some.rows).of_model(spec)
    if spec.plan.groups is not None:  # without the last digits, in which batches differ, they give the same draws
        evidence, weights = (
            each.astype(np.float32).astype(float)
            for each in (evidence - np.nan_to_num(evidence.max(axis=1, keepdims=True)), weights)
        )
    return Evidence.of(spec, evidence, labels, weights)


def fit_weights(
    likelihood: Evidence, parameters: list[Parameter], settings: Settings, is_amended: bool = False
) -> Weights:
    space = Space(parameters)

    def package(route: str, theta: Theta, chains: int) -> Draws:
        draws = space.as_draws(route, theta, chains)
        draws.values["weight"] = draws.values["temperature"][..., None] * draws.values["relative_weight"]
        draws.dims["weight"], draws.free["weight"] = ["weighted_feature"], parameters[0].free | parameters[1].free
        return draws

    if not space.size:
        return Weights(parameters, package("fixed", space.constrain(np.empty((1, 0))), 1))

    if is_amended and settings.method == "sample":
        return Weights(parameters, sample_weights(likelihood, parameters, settings, package))

    def sampler() -> "ModelSampler":
        from howsure.inference.pymc_parts import ModelSampler

        return ModelSampler(likelihood.model(parameters), space, package, threads=settings.cores)

    target = Target.for_settings(space, likelihood, settings)
    return Weights(
        parameters,
        fit_target(target, find_modes(target, np.zeros((1, space.size))), settings, package, sampler),
    )


def cross_validated(
    spec: Spec,
    parameters: list[Parameter],
    log_share: np.ndarray,
    evidence: np.ndarray,
    left_out: LeftOut,
    weights: np.ndarray,
    settings: Settings,
) -> np.ndarray:
    """Log probabilities in which each row's weights are a point estimate from the other folds."""
    rng, result = settings.rng(Stream.WEIGHT_FOLDS), np.empty_like(log_share)
    folds = rng.permutation(len(weights)) % FOLDS
    point = settings if settings.is_point else replace(settings, method="map", jacobian=True)
    for fold in np.unique(folds):
        held = folds == fold
        # A row that stands for many keeps all its other copies in the fit.
        remaining = np.where(held, weights - left_out.weights, weights)
        rows = rng.permutation(np.flatnonzero(remaining > 0))[: _textbook_rows(spec)]
        likelihood = Evidence.of(spec, evidence[rows], left_out.labels[rows], remaining[rows])
        mode = fit_weights(likelihood, parameters, point).draws.values["weight"][0]
        result[held] = weighted(log_share[held], evidence[held], mode)
    return result
