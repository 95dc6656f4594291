"""The second stage: a weight on each feature's log evidence, fitted on leave-one-out evidence.

weight = temperature x relative_weight, so the weights share one overall level and depart from it as the data ask.
"""

from dataclasses import dataclass, replace

import numpy as np

from howsure.core.draws import Draws
from howsure.core.priors import Prior, PriorBook
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.inference.fitting import fit_target
from howsure.inference.modes import find_modes
from howsure.inference.space import Parameter, Space, Theta
from howsure.inference.target import Target
from howsure.naive_bayes.family import LeftOut
from howsure.naive_bayes.prediction import Predictor, weighted
from howsure.naive_bayes.state import Calibration, NBState

MOST_ROWS, _MOST_CELLS = 5000, 2_000_000
FOLDS = 5


def weight_parameters(features: list[str], book: PriorBook) -> list[Parameter]:
    relative = [book.get("relative_weight", name, Prior("Gamma", alpha=2, beta=2)) for name in features]
    return [
        Parameter("temperature", [book.get("temperature", None, Prior("LogNormal", mu=np.log(0.4), sigma=0.7))]),
        Parameter("relative_weight", relative, "weighted_feature", features),
    ]


@dataclass
class Evidence:
    """The likelihood of the labels, from each rival class's log odds against the row's own: (K - 1, n, ...) arrays."""

    log_share: np.ndarray
    evidence: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, state: NBState, evidence: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "Evidence":
        # The rows were sampled at the table's class rates, whatever shares the user fixes for prediction.
        log_share, rows = np.log(state.tally.weights + 1), np.arange(len(labels))
        rivals = (labels + np.arange(1, len(log_share))[:, None]) % len(log_share)
        return cls(log_share[rivals] - log_share[labels], evidence[rows, rivals] - evidence[rows, labels], weights)

    @property
    def cells(self) -> int:
        return self.log_share.size

    def _odds(self, theta: Theta) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each draw's log likelihood, and the rivals' probabilities as a numerator and a denominator."""
        logits = (theta["temperature"] * theta["relative_weight"]) @ self.evidence.reshape(self.cells, -1).T
        logits = logits.reshape(-1, *self.log_share.shape) + self.log_share
        top = logits.max(axis=1, initial=0)
        odds = np.exp(np.maximum(logits - top[:, None], -100))
        total = odds.sum(axis=1) + np.exp(-np.minimum(top, 100))
        return -(np.log(total) + top) @ self.weights, odds, total

    def values(self, theta: Theta) -> np.ndarray:
        return self._odds(theta)[0]

    def gradient(self, theta: Theta) -> tuple[float, Theta]:
        value, odds, total = self._odds(theta)
        slope = -(odds * (self.weights / total)).ravel() @ self.evidence.reshape(self.cells, -1)
        by_name = {"temperature": theta["relative_weight"] @ slope, "relative_weight": theta["temperature"][0] * slope}
        return float(value[0]), by_name


def training_evidence(predictor: Predictor) -> Evidence:
    """From the rows with the lowest keys in the fit's seeded sample."""
    state = predictor.state
    most = int(np.clip(_MOST_CELLS / (len(state.classes) * len(state.features)), 1000, MOST_ROWS))
    marks = state.tally.marks.nsmallest(most, "key").sort_index()
    labels, weights = marks["label"].to_numpy(), marks["weight"].to_numpy()
    evidence, _ = predictor.leave_one_out(state.tally.sample.iloc[marks.index], LeftOut(labels, np.minimum(weights, 1)))
    return Evidence.of(state, evidence, labels, weights)


def fit_weights(likelihood: Evidence, parameters: list[Parameter], settings: Settings) -> Calibration:
    space = Space(parameters)

    def package(route: str, theta: Theta, chains: int) -> Draws:
        draws = space.as_draws(route, theta, chains)
        draws.values["weight"] = draws.values["temperature"][..., None] * draws.values["relative_weight"]
        draws.dims["weight"], draws.free["weight"] = ["weighted_feature"], parameters[0].free | parameters[1].free
        return draws

    if not space.size:
        return Calibration(parameters, package("fixed", space.constrain(np.empty((1, 0))), 1))
    target = Target(space, likelihood, settings.cores, jacobian=settings.jacobian or not settings.is_point)
    modes = find_modes(target, np.zeros((1, space.size)))
    return Calibration(parameters, fit_target(target, modes, settings, package))


def cross_validated(
    state: NBState,
    parameters: list[Parameter],
    log_share: np.ndarray,
    evidence: np.ndarray,
    left_out: LeftOut,
    weights: np.ndarray,
    settings: Settings,
) -> np.ndarray:
    """Log probabilities in which each row's weights are the mode fitted on the other folds."""
    rng, result = settings.rng(Stream.WEIGHT_FOLDS), np.empty_like(log_share)
    folds = rng.permutation(len(weights)) % FOLDS
    point = replace(settings, method="map", jacobian=True, progressbar=False)
    for fold in np.unique(folds):
        held = folds == fold
        # A row that stands for many keeps all its other copies in the fit.
        remaining = weights - held * left_out.weights
        rows = rng.permutation(np.flatnonzero(remaining > 0))[
            : max(1000, min(MOST_ROWS, _MOST_CELLS // evidence[0].size))
        ]
        likelihood = Evidence.of(state, evidence[rows], left_out.labels[rows], remaining[rows])
        mode = fit_weights(likelihood, parameters, point).draws.values["weight"][0]
        result[held] = weighted(log_share[held], evidence[held], mode)
    return result
