"""Normal noise of one size, beside any that is known for each row."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from howsure.core.errors import InputError
from howsure.core.priors import log_normal
from howsure.gp.mixtures import Mixture, Normals
from howsure.gp.observations.base import Gaussian
from howsure.gp.rows import Rows
from howsure.inference.space import Parameter, Theta

# The noise is about a quarter of the target's sd, within a factor of ten. It is never 0, where MAP would collapse.
NOISE_SHARE, NOISE_SIGMA = 0.25, 1.2


class Normal(Gaussian):
    name, words, has_the_curves_mean = "normal", "Normal noise", True

    def parameters(self, sd: float, stated: Collection[str]) -> list[Parameter]:
        if "noise_variance" not in stated:
            return [Parameter("noise", [log_normal(NOISE_SHARE * sd, NOISE_SIGMA)])]
        if "noise" in stated:
            raise InputError("Give a prior for noise or for noise_variance, not both.")
        return [Parameter("noise_variance", [log_normal((NOISE_SHARE * sd) ** 2, 2 * NOISE_SIGMA)])]

    def derived(self, values: Mapping[str, Any]) -> dict[str, tuple[str, Any]]:
        return {"noise": ("noise_variance", values["noise_variance"] ** 0.5)} if "noise_variance" in values else {}

    def noise_variance(self, theta: Theta) -> np.ndarray:
        return theta["noise_variance"][:, 0] if "noise_variance" in theta else theta["noise"][:, 0] ** 2

    def noise_slopes(self, theta: Theta) -> Theta:
        return {"noise_variance": np.ones(1)} if "noise_variance" in theta else {"noise": 2 * theta["noise"][0]}

    def predictive(self, theta: Theta, latent: Normals, rows: Rows, noise: np.ndarray) -> Mixture:
        return Normals(latent.means, latent.variances + noise[:, None] + rows.known)

    def measurement_variance(self, theta: Theta, latent: Normals, rows: Rows, noise: np.ndarray) -> np.ndarray:
        return noise[:, None] + rows.known

    def pymc_variances(self, variables: dict[str, Any], X: Any, known: Any, y: Any = None) -> Any:
        return variables["noise"] ** 2 + known
