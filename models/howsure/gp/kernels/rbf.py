"""The radial basis function, or squared exponential."""

from typing import Any

import numpy as np

from howsure.gp.kernels.base import Values
from howsure.gp.kernels.stationary import Stationary, decay


class RBF(Stationary):
    """exp(-r²/2), where r is the distance in length scales: a very smooth curve.

    Parameters
    ----------
    *columns : str or int
        The inputs that it acts on, by name or position. By default, all that it can take.
    name : str, optional
        Replaces the kernel's own word in its parameters' names.
    **priors
        A prior or a fixed number for `amplitude` or `lengthscale`.

    Examples
    --------
    >>> from howsure import kernels
    >>> kernels.RBF("age", lengthscale=2)
    rbf('age', lengthscale=2)
    """

    formula = "exp(−r² / 2)"
    kind, smoothness, is_own_slope = "rbf", np.inf, True

    @staticmethod
    def profile(h: np.ndarray, values: Values) -> np.ndarray:
        return decay(h)

    def twin(self, cov: Any, values: dict[str, Any], width: int, columns: list[int]) -> Any:
        return cov.ExpQuad(width, ls=values["lengthscale"], active_dims=columns)
