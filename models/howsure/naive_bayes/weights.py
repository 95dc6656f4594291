"""The second stage: a weight on each term's log evidence, fitted on leave-one-out evidence.

weight = temperature x relative_weight, so the weights share one overall level and depart from it as the data ask.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from howsure.core.draws import Draws
from howsure.core.priors import Prior, PriorBook, log_normal
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.inference.fitting import fit_target
from howsure.inference.model_data import ModelData
from howsure.inference.modes import find_modes
from howsure.inference.space import Parameter, Space, Theta
from howsure.inference.target import Target
from howsure.naive_bayes.blocks.base import LeftOut
from howsure.naive_bayes.prediction import Predictor, weighted
from howsure.naive_bayes.spec import Spec, Weights

if TYPE_CHECKING:
    from howsure.inference.pymc_parts import ModelSampler

# The weights are fitted on this many rows, or fewer if their evidence would have more cells than this.
MOST_ROWS, _MOST_CELLS, _LEAST_ROWS = 5000, 2_000_000, 1000
FOLDS = 5
_FAINTEST = 100.0  # odds below exp(-100) count as that, since underflow only slows the arithmetic


def weight_parameters(terms: list[str], book: PriorBook) -> list[Parameter]:
    relative = [book.get("relative_weight", name, Prior("Gamma", alpha=2, beta=2)) for name in terms]
    parameters = [
        Parameter("temperature", [book.get("temperature", None, log_normal(0.4, 0.7))]),
        Parameter("relative_weight", relative, "weighted_feature", terms),
    ]
    for parameter in parameters:
        parameter.check()
    return parameters


@dataclass
class Evidence:
    """The likelihood of the rows' labels, given their (n, K, T) evidence."""

    log_share: np.ndarray  # (n, K)
    evidence: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, spec: Spec, evidence: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "Evidence":
        """A class that a point estimate rules out stays ruled out at any weight, so its own rows say nothing."""
        ruled_out = np.isneginf(evidence).any(axis=2)
        kept = ~ruled_out[np.arange(len(labels)), labels]
        # The rows were sampled at the table's class rates, whatever shares the user fixes for prediction.
        log_share = np.where(ruled_out, -np.inf, np.log(spec.tally.weights + 1))
        return cls(log_share[kept], np.where(ruled_out[..., None], 0, evidence)[kept], labels[kept], weights[kept])

    def data(self) -> ModelData:
        inputs = {
            "log_share": (("row", "class"), self.log_share),
            "evidence": (("row", "class", "weighted_feature"), self.evidence),
            "row_weight": (("row",), self.weights),
        }
        return ModelData(inputs, {"y": (("row",), self.labels)})

    def model(self, parameters: list[Parameter]) -> Any:
        from howsure.naive_bayes.weights_model import weights_model

        return weights_model(parameters, self.data())

    @cached_property
    def _against_own(self) -> tuple[np.ndarray, np.ndarray]:
        """Each rival class's log odds against the row's own: of the shares (K - 1, n), and by term (cells, T)."""
        count, classes, terms = self.evidence.shape
        own = np.arange(count), self.labels
        rivals = np.arange(count), (self.labels + np.arange(1, classes)[:, None]) % classes
        by_term = self.evidence[rivals] - self.evidence[own]
        return self.log_share[rivals] - self.log_share[own], by_term.reshape(-1, terms)

    @property
    def cells(self) -> int:
        return max(self._against_own[0].size, 1)

    def _odds(self, theta: Theta) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each draw's log likelihood, and the rivals' probabilities as a numerator and a denominator."""
        shares, by_term = self._against_own
        weights = theta["temperature"] * theta["relative_weight"]
        logits = (weights @ by_term.T).reshape(len(weights), *shares.shape) + shares
        top = logits.max(axis=1, initial=0)
        odds = np.exp(np.maximum(logits - top[:, None], -_FAINTEST))
        total = odds.sum(axis=1) + np.exp(-np.minimum(top, _FAINTEST))
        return -(np.log(total) + top) @ self.weights, odds, total

    def values(self, theta: Theta) -> np.ndarray:
        return self._odds(theta)[0]

    def gradient(self, theta: Theta) -> tuple[float, Theta]:
        value, odds, total = self._odds(theta)
        slope = -(odds * (self.weights / total)).ravel() @ self._against_own[1]
        by_name = {"temperature": theta["relative_weight"] @ slope, "relative_weight": theta["temperature"][0] * slope}
        return float(value[0]), by_name


def _affordable_rows(spec: Spec) -> int:
    return int(np.clip(_MOST_CELLS / (len(spec.classes) * len(spec.terms)), _LEAST_ROWS, MOST_ROWS))


def training_evidence(predictor: Predictor) -> Evidence:
    """From the rows with the lowest keys in the fit's sample."""
    spec = predictor.spec
    marks = spec.tally.marks.nsmallest(_affordable_rows(spec), "key").sort_index()
    labels, weights = marks["label"].to_numpy(), marks["weight"].to_numpy()
    evidence, _ = predictor.leave_one_out(spec.tally.sample.iloc[marks.index], LeftOut(labels, np.minimum(weights, 1)))
    return Evidence.of(spec, evidence, labels, weights)


def fit_weights(likelihood: Evidence, parameters: list[Parameter], settings: Settings) -> Weights:
    space = Space(parameters)

    def package(route: str, theta: Theta, chains: int) -> Draws:
        draws = space.as_draws(route, theta, chains)
        draws.values["weight"] = draws.values["temperature"][..., None] * draws.values["relative_weight"]
        draws.dims["weight"], draws.free["weight"] = ["weighted_feature"], parameters[0].free | parameters[1].free
        return draws

    if not space.size:
        return Weights(parameters, package("fixed", space.constrain(np.empty((1, 0))), 1))

    def sampler() -> "ModelSampler":
        from howsure.inference.pymc_parts import ModelSampler

        return ModelSampler(likelihood.model(parameters), space, package, threads=settings.cores)

    target = Target.for_settings(space, likelihood, settings)
    return Weights(
        parameters, fit_target(target, find_modes(target, np.zeros((1, space.size))), settings, package, sampler)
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
        rows = rng.permutation(np.flatnonzero(remaining > 0))[: _affordable_rows(spec)]
        likelihood = Evidence.of(spec, evidence[rows], left_out.labels[rows], remaining[rows])
        mode = fit_weights(likelihood, parameters, point).draws.values["weight"][0]
        result[held] = weighted(log_share[held], evidence[held], mode)
    return result
