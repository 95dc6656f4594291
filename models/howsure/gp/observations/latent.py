"""Observation models without a Gaussian form. Their PyMC model has the curve at every training row."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from howsure.core.arithmetic import log_sum_exp
from howsure.gp.mixtures import Mixture, Normals, hermite
from howsure.gp.observations.base import Form, Observation
from howsure.gp.rows import Rows
from howsure.inference.space import Theta

JITTER = 1e-6  # of the typical targets' variance, added to the curve's so that its covariance can be factorised
# Gauss-Hermite points over the curve's value. They resolve noise down to about a third of the curve's sd.
_NODES, _NODE_WEIGHTS = hermite(32)


class Latent(Observation):
    """A subclass gives `parameters`, `distribution` and `pymc_likelihood`."""

    varies, hidden = True, ("curve_rotated_", "curve")

    def distribution(self, theta: Theta, curve: np.ndarray) -> Any:
        """SciPy's frozen distribution of the target at (..., draws, rows) values of the curve."""
        raise NotImplementedError

    def pymc_likelihood(self, name: str, curve: Any, variables: dict[str, Any], **options: Any) -> Any:
        """The observed variable, in the open model. `options` are its `observed` and `dims`."""
        raise NotImplementedError

    def jitter(self, rows: Rows) -> float:
        return JITTER * float(np.var(self.typical_form(rows).targets))

    def form(self, theta: Theta, rows: Rows) -> Form:
        """A draw's own curve at the training rows, as all but exact measurements."""
        return Form(theta["curve"], np.full(len(rows), self.jitter(rows)), np.zeros(len(rows)))

    def predictive(self, theta: Theta, latent: Normals, rows: Rows, noise: np.ndarray) -> Mixture:
        return Quadrature(latent, lambda curve: self.distribution(theta, curve))


class Quadrature(Mixture):
    """Any distribution given the curve, averaged over each draw's Normal for the curve."""

    by_row = ("means", "sds")

    def __init__(self, latent: Normals, distribution: Callable[[np.ndarray], Any]) -> None:
        self.means, self.sds, self.distribution = latent.means, np.sqrt(latent.variances), distribution

    def _at_nodes(self) -> Any:
        return self.distribution(self.means + _NODES[:, None, None] * self.sds)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        means, variances = self._at_nodes().stats("mv")
        mean = np.tensordot(_NODE_WEIGHTS, means, 1)
        return mean, np.tensordot(_NODE_WEIGHTS, variances + (means - mean) ** 2, 1)

    def cdfs(self, y: np.ndarray) -> np.ndarray:
        return np.tensordot(_NODE_WEIGHTS, self._at_nodes().cdf(y), 1)

    def log_densities(self, y: np.ndarray) -> np.ndarray:
        return log_sum_exp(self._at_nodes().logpdf(y) + np.log(_NODE_WEIGHTS)[:, None, None])

    def rough_quantiles(self, level: float) -> np.ndarray:
        """A bracket: beyond it, either the curve or the target given the curve is beyond its `tail` quantile."""
        tail = min(level, 1 - level) / 2
        return np.vstack([self.distribution(self.means + ndtri(p) * self.sds).ppf(p) for p in (tail, 1 - tail)])

    def draw_each(self, rng: np.random.Generator) -> np.ndarray:
        curve = self.means + self.sds * rng.standard_normal(self.means.shape)
        return self.distribution(curve).rvs(size=curve.shape, random_state=rng)
