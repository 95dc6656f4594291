"""Class probabilities as a Predictive."""

from dataclasses import dataclass

import numpy as np

from howsure.core.predictive import Predictive
from howsure.tables.frames import UNSEEN


@dataclass
class Classes(Predictive):
    """A row that a point estimate finds impossible in every class has no probability anywhere."""

    log_proba: np.ndarray

    def mean(self) -> np.ndarray:
        return np.exp(self.log_proba)

    def quantile(self, level: float) -> np.ndarray:
        return np.sum(self.mean().cumsum(axis=1)[:, :-1] < level, axis=1)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return np.sum(self.mean(), axis=1, where=np.arange(self.log_proba.shape[1]) <= np.reshape(y, (-1, 1)))

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """-inf for a label that the fit lacks, and NaN for an empty one."""
        y = np.broadcast_to(y, len(self.log_proba))
        return np.select([y >= 0, y == UNSEEN], [self.log_proba[np.arange(len(y)), y.clip(0)], -np.inf], np.nan)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        shares = self.mean().cumsum(axis=1)[:, :-1]
        return np.column_stack([np.sum(shares < rng.random((len(shares), 1)), axis=1) for _ in range(count)])
