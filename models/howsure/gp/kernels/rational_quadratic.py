"""The rational quadratic kernel."""

from typing import Any

import numpy as np

from howsure.core.priors import log_normal
from howsure.gp.inputs import Input
from howsure.gp.kernels.base import Values
from howsure.gp.kernels.stationary import Stationary, decay


class RationalQuadratic(Stationary):
    """(1 + r²/(2 alpha))^-alpha, where r is the distance in length scales: a mixture of RBFs of many scales.

    Parameters
    ----------
    *columns : str or int
        The inputs that it acts on, by name or position. By default, all that it can take.
    name : str, optional
        Replaces the kernel's own word in its parameters' names.
    **priors
        A prior or a fixed number for `amplitude`, `lengthscale` or `alpha`.

    Examples
    --------
    >>> from howsure import kernels
    >>> kernels.RationalQuadratic(alpha=2)
    rational_quadratic(alpha=2)
    """

    formula = "(1 + r² / (2 alpha))^−alpha"
    kind, scalar_parameters = "rational_quadratic", ("alpha",)

    def default_priors(self, inputs: list[Input], rows: int) -> dict[str, list[Any]]:
        return super().default_priors(inputs, rows) | {"alpha": [log_normal(1.5, 1.0)]}

    @staticmethod
    def profile(h: np.ndarray, values: Values) -> np.ndarray:
        alpha = values["alpha"][:, :, None]
        return decay(-alpha * np.log1p(-h / alpha))

    @staticmethod
    def slope(h: np.ndarray, k: np.ndarray, values: Values) -> np.ndarray:
        return k / (1 - h / values["alpha"])

    @staticmethod
    def scalar_slopes(h: np.ndarray, k: np.ndarray, values: Values) -> Values:
        return {"alpha": k * (h / (h - values["alpha"]) - np.log1p(-h / values["alpha"]))}

    def twin(self, cov: Any, values: dict[str, Any], width: int, columns: list[int]) -> Any:
        return cov.RatQuad(width, alpha=values["alpha"], ls=values["lengthscale"], active_dims=columns)
