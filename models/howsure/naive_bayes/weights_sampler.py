"""Draws of an amended model's weights, which are many and have the default priors.

The sampler sees each weight's cube root, and the temperature's logarithm. A Gamma's cube root is nearly Normal, and
two terms that can stand in for each other make a nearly straight ridge there. In logarithms it has a sharp bend.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from howsure.core.draws import Draws
from howsure.core.parallel import one_blas_thread
from howsure.core.settings import Settings
from howsure.inference import hamiltonian
from howsure.inference.fitting import Package
from howsure.inference.metropolis import Chains
from howsure.inference.modes import climb
from howsure.inference.space import Parameter
from howsure.naive_bayes.evidence import Evidence

_POWER = 3
_STEP = 1e-6  # of the differences that give the curvature


@dataclass
class _Density:
    likelihood: Evidence
    mu: float  # the temperature is LogNormal
    sigma: float
    alpha: np.ndarray  # the relative weights are Gamma
    beta: np.ndarray

    def gradients(self, u: np.ndarray, rounded: bool = False) -> tuple[np.ndarray, np.ndarray]:
        t, roots = u[:, :1], np.where(u[:, 1:] > 0, u[:, 1:], np.nan)
        weights, z = roots**_POWER, (t[:, 0] - self.mu) / self.sigma
        values, slopes = self.likelihood.slopes(np.nan_to_num(weights.clip(max=1e6)), rounded)
        decay, power = self.beta * weights * np.exp(-t), _POWER * self.alpha - 1
        values += np.sum(power * np.log(roots) - decay - self.alpha * t, axis=1) - z**2 / 2
        by_roots = (_POWER * (slopes * weights - decay) + power) / roots
        return values, np.column_stack([np.sum(decay - self.alpha, axis=1) - z / self.sigma, by_roots])

    def laplace(self) -> tuple[np.ndarray, np.ndarray]:
        """The mode, and the root of the covariance there. The climb is in logarithms, which have no edge."""

        def point(x: np.ndarray) -> np.ndarray:
            return np.r_[x[0], np.exp(x[1:])]

        def gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
            (value,), (slope,) = self.gradients(point(x)[None])
            return value, slope * np.r_[1, np.exp(x[1:])]

        start = np.r_[self.mu, np.log(self.alpha / self.beta / len(self.beta)) / _POWER]
        centre = point(climb(gradient, start, np.full(len(start), 15.0)).point)
        slopes = self.gradients(centre + _STEP * np.vstack([np.zeros(len(start)), np.eye(len(start))]))[1]
        hessian = (slopes[0] - slopes[1:]) / _STEP
        curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
        # The symmetric root is the one that does not depend on the eigenvectors' signs.
        return centre, directions / np.sqrt(np.maximum(curvatures, 1)) @ directions.T


def sample_weights(likelihood: Evidence, parameters: list[Parameter], settings: Settings, package: Package) -> Draws:
    (temperature,), relative = (parameter.priors for parameter in parameters)
    alpha, beta = (np.array([prior[name] for prior in relative]) for name in ("alpha", "beta"))
    density = _Density(likelihood, temperature["mu"], temperature["sigma"], alpha, beta)

    def finish(chains: Chains) -> Draws:
        u = chains.u.reshape(-1, len(alpha) + 1)
        theta = {"temperature": np.exp(u[:, :1]), "relative_weight": u[:, 1:] ** _POWER * np.exp(-u[:, :1])}
        return replace(package("hamiltonian", theta, len(chains.u)), stats=chains.stats)

    with one_blas_thread():
        return hamiltonian.sample(partial(density.gradients, rounded=True), *density.laplace(), settings, finish)
