"""What a fit believes about new rows, as one distribution for each row."""

from abc import ABC, abstractmethod

import numpy as np


class Predictive(ABC):
    """The distribution of each row's target, in the user's units. A class counts as its position in `classes_`.

    Examples
    --------
    >>> from howsure import GaussianProcess
    >>> fit = GaussianProcess(mean="zero", priors={"lengthscale": 1, "amplitude": 1, "noise": 0.5})
    >>> belief = fit.fit([[0], [1]], [1, 2]).predictive([[0.5]])
    >>> belief.mean().round(2), belief.cdf(belief.quantile(0.9)).round(2)
    (array([1.43]), array([0.9]))
    """

    @abstractmethod
    def mean(self) -> np.ndarray:
        """Each row's expected value, or for classes their (rows, classes) probabilities."""

    @abstractmethod
    def quantile(self, level: float) -> np.ndarray:
        """The least value at which each row's `cdf` reaches `level`."""

    @abstractmethod
    def cdf(self, y: np.ndarray) -> np.ndarray:
        """The probability that each row's target is at most its `y`."""

    @abstractmethod
    def log_density(self, y: np.ndarray) -> np.ndarray:
        """The log density of each row's `y`, or its log probability if the target is discrete."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(rows, count) draws from `rng`, each row by itself."""
