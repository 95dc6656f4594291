"""Student-t noise, under which a row far from the others hardly moves the curve."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from howsure.core.priors import log_normal
from howsure.gp.mixtures import Mixture, Normals
from howsure.gp.observations.base import Form
from howsure.gp.observations.normal import Normal
from howsure.gp.observations.scale_mixtures import Students
from howsure.gp.rows import Rows
from howsure.inference.space import Parameter, Theta

_FREEDOM_PRIOR = log_normal(5.0, 0.6)  # from about 1.5, with a wild row in ten, to 16, which is nearly Normal


@dataclass(frozen=True)
class Student(Normal):
    """What is the Normal's sd is this one's scale. In PyMC, a hidden `stretch` multiplies each row's variance."""

    name, noise_words, hidden, has_sites, varies = "student", "Student-t noise", ("stretch",), True, True
    family = "StudentT(freedom, "

    def parameters(self, sd: float, stated: Collection[str]) -> list[Parameter]:
        return [*super().parameters(sd, stated), Parameter("freedom", [_FREEDOM_PRIOR])]

    def typical_form(self, rows: Rows) -> Form:
        """With wild targets drawn in, so that they set no prior."""
        form = super().typical_form(rows)
        low, high = np.quantile(form.targets, [0.1, 0.9])
        return replace(form, targets=form.targets.clip(2 * low - high, 2 * high - low)) if high > low else form

    def form(self, theta: Theta, rows: Rows) -> Form:
        whole = self.rough_form(theta, rows)
        variances = whole.variances * theta["stretch"] - self.noise_variance(theta)[:, None]
        return Form(whole.targets, variances, whole.log_jacobian)

    def _stretch_given(self, theta: Theta, rows: Rows, curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The two arguments of its inverse Gamma distribution."""
        whole = self.rough_form(theta, rows)
        return (theta["freedom"] + 1) / 2, (theta["freedom"] + (whole.targets - curve) ** 2 / whole.variances) / 2

    def hidden_given(self, theta: Theta, rows: Rows, curve: np.ndarray, rng: np.random.Generator) -> Theta:
        alpha, beta = self._stretch_given(theta, rows, curve)
        return {"stretch": beta / rng.gamma(alpha, size=beta.shape)}

    def weights(self, theta: Theta, rows: Rows, curve: np.ndarray) -> np.ndarray:
        """How much each row counts, beside one that lies on the curve."""
        return theta["freedom"] / 2 / self._stretch_given(theta, rows, curve)[1]

    def _around(self, theta: Theta, latent: Normals, variances: np.ndarray) -> Mixture:
        return Students(latent, variances, theta["freedom"])

    def pymc_hidden(self, variables: dict[str, Any]) -> dict[str, Any]:
        import pymc as pm

        half = variables["freedom"] / 2
        return {"stretch": pm.InverseGamma("stretch", alpha=half, beta=half, dims="row")}

    def pymc_variances(self, variables: dict[str, Any], X: Any, known: Any, y: Any = None) -> Any:
        return super().pymc_variances(variables, X, known, y) * (1.0 if y is None else variables["stretch"])
