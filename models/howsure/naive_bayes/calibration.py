"""The second stage: a weight on each feature's log evidence, fitted on leave-one-out evidence.

weight = temperature x relative_weight, so the weights share one overall level and depart from it as the data ask.
"""

from dataclasses import dataclass, replace

import numpy as np

from howsure.inference.draws import Draws
from howsure.inference.fitting import fit_target
from howsure.inference.modes import find_modes
from howsure.inference.settings import Settings
from howsure.inference.space import Parameter, Space, Theta
from howsure.inference.target import Target
from howsure.naive_bayes.family import LeftOut
from howsure.naive_bayes.prediction import Predictor, log_sum_exp, weighted
from howsure.naive_bayes.state import Calibration, NBState
from howsure.priors import Prior, PriorBook

MOST_ROWS, _MOST_CELLS = 5000, 2_000_000
FOLDS = 5


def weight_parameters(features: list[str], book: PriorBook) -> list[Parameter]:
    relative = [book.get("relative_weight", name, Prior("LogNormal", mu=0, sigma=1.25)) for name in features]
    return [
        Parameter("temperature", [book.get("temperature", None, Prior("LogNormal", mu=np.log(0.5), sigma=1))]),
        Parameter("relative_weight", relative, "weighted_feature", features),
    ]


@dataclass
class Evidence:
    """The likelihood of the labels. Each row's log odds are measured against its own class, as (K, n, ...) arrays."""

    log_share: np.ndarray
    evidence: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, state: NBState, evidence: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "Evidence":
        # The rows were sampled at the table's class rates, whatever shares the user fixes for prediction.
        log_share = np.log(state.tally.weights + 1)
        relative = (evidence - evidence[np.arange(len(labels)), labels][:, None]).transpose(1, 0, 2)
        return cls(log_share[:, None] - log_share[labels], np.ascontiguousarray(relative), weights)

    @property
    def cells(self) -> int:
        return self.log_share.size

    def _logits(self, theta: Theta) -> np.ndarray:
        products = (theta["temperature"] * theta["relative_weight"]) @ self.evidence.reshape(self.cells, -1).T
        return products.reshape(-1, *self.log_share.shape) + self.log_share

    def values(self, theta: Theta) -> np.ndarray:
        return -log_sum_exp(self._logits(theta), 1)[:, 0] @ self.weights

    def gradient(self, theta: Theta) -> tuple[float, Theta]:
        logits = self._logits(theta)[0]
        top = logits.max(axis=0)
        odds = np.exp(np.maximum(logits - top, -100))
        total = odds.sum(axis=0)
        slope = -(odds * (self.weights / total)).ravel() @ self.evidence.reshape(self.cells, -1)
        by_name = {"temperature": theta["relative_weight"] @ slope, "relative_weight": theta["temperature"][0] * slope}
        return float(-(np.log(total) + top) @ self.weights), by_name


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
    rng, result = settings.rng(11), np.empty_like(log_share)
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
