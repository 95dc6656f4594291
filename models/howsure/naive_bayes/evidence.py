"""The likelihood of the weights: a logistic regression of the labels on their held-out evidence."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from howsure.core.parallel import chunks
from howsure.inference.model_data import ModelData
from howsure.inference.space import Parameter, Theta
from howsure.naive_bayes.spec import Spec

_REACH = 70.0  # odds within exp(±70) can be summed in single precision; fainter ones count as that
_CACHED_CELLS = 60_000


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
        weights = weights * spec.tally.independent_share
        if np.isfinite(evidence.sum()):
            return cls(np.tile(np.log(spec.tally.weights + 1), (len(labels), 1)), evidence, labels, weights)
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
        """Each rival class's log odds against the row's own: of the shares (K - 1, n), and by term (T, cells)."""
        count, classes, terms = self.evidence.shape
        own = np.arange(count), self.labels
        rivals = np.arange(count), (self.labels + np.arange(1, classes)[:, None]) % classes
        by_term = self.evidence[rivals] - self.evidence[own]
        return self.log_share[rivals] - self.log_share[own], np.ascontiguousarray(by_term.reshape(-1, terms).T)

    @property
    def cells(self) -> int:
        return max(self._against_own[0].size, 1)

    @cached_property
    def _rounded(self) -> tuple[np.ndarray, ...]:
        """The sampler spends half as long in single precision, which keeps a log likelihood to a hundredth."""
        return tuple(each.astype(np.float32) for each in (*self._against_own, self.weights))

    def _odds(self, weights: np.ndarray, rounded: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each draw's log likelihood, and the rivals' weighted probabilities as two factors."""
        shares, by_term, counts = self._rounded if rounded else (*self._against_own, self.weights)
        logits = (weights.astype(by_term.dtype) @ by_term).reshape(len(weights), *shares.shape)
        logits += shares
        own: Any = 1
        lifted: Any = 0
        if not logits.max(initial=0) < _REACH:
            top = np.maximum(logits.max(axis=1), 0)
            logits -= top[:, None]
            own, lifted = np.exp(-np.minimum(top, _REACH)), top @ counts
        odds = np.exp(logits.clip(-_REACH, _REACH, out=logits), out=logits)
        total = (odds[:, 0] if len(shares) == 1 else odds.sum(axis=1)) + own
        return -(np.log(total) @ counts + lifted), odds, np.divide(counts, total, out=total)

    def slopes(self, weights: np.ndarray, rounded: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The log likelihood of (S, T) weights, and its gradient."""
        by_term = (self._rounded if rounded else self._against_own)[1]
        values, slopes = np.empty(len(weights)), np.empty(weights.shape)
        for some in chunks(len(weights), max(_CACHED_CELLS / self.cells, len(by_term) / 3)):
            values[some], odds, scale = self._odds(weights[some], rounded)
            odds *= scale[:, None]
            slopes[some] = odds.reshape(len(odds), -1) @ by_term.T
        return values, -slopes

    def values(self, theta: Theta) -> np.ndarray:
        return self._odds(theta["temperature"] * theta["relative_weight"])[0]

    def gradient(self, theta: Theta) -> tuple[float, Theta]:
        (value,), (slope,) = self.slopes(theta["temperature"] * theta["relative_weight"])
        return float(value), {
            "temperature": theta["relative_weight"] @ slope,
            "relative_weight": theta["temperature"][0] * slope,
        }

    def sparse_mode(self, rates: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The weights' mode under Exponential priors, which is exactly 0 for a term that adds too little."""
        from scipy.optimize import minimize

        by_term = self._against_own[1].reshape(len(rates), -1, len(self.weights))
        unit = 1 / np.sqrt(np.einsum("tkn,tkn,n->t", by_term, by_term, self.weights) / by_term.shape[1] / 8 + rates**2)

        def loss(u: np.ndarray) -> tuple[float, np.ndarray]:
            values, slopes = self.slopes((u * unit)[None])
            return rates @ (u * unit) - values[0], (rates - slopes[0]) * unit

        options = {"gtol": 0.01, "ftol": 1e-9, "maxcor": 20, "maxiter": 300}
        bounds = np.c_[np.zeros(len(unit)), np.full(len(unit), np.inf)]
        return unit * minimize(loss, start / unit, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
