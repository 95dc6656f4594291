"""The linear kernel."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from howsure.gp.inputs import Input
from howsure.gp.kernels.base import Leaf, Pullback, Slope, Values


class Linear(Leaf):
    """Σ x x' / lengthscale², with x measured from its training mean: a straight line or a plane.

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
    >>> kernels.Linear("dose")
    linear('dose')
    """

    formula = "Σ x x′ / lengthscale²"
    kind, fades = "linear", False

    def default_priors(self, inputs: list[Input], rows: int) -> dict[str, list[Any]]:
        """Fixed, since they would only trade off with the amplitude."""
        return {"lengthscale": [float(item.sd * np.sqrt(len(inputs))) for item in inputs]}

    @staticmethod
    def _scaled(values: Values, X: np.ndarray) -> np.ndarray:
        return X / values["lengthscale"][:, None, :]

    def matrix(self, values: Values, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return self._scaled(values, A) @ self._scaled(values, B).transpose(0, 2, 1)

    def variance(self, values: Values, X: np.ndarray) -> np.ndarray:
        return np.sum(self._scaled(values, X) ** 2, axis=-1)

    def with_gradient(self, values: Values, X: np.ndarray) -> tuple[np.ndarray, Pullback]:
        Z = self._scaled(values, X)

        def pullback(slope: Slope) -> Values:
            return {"lengthscale": -2 * np.einsum("snd,snd->d", slope.plain() @ Z, Z) / values["lengthscale"][0]}

        return Z @ Z.mT, pullback

    def twin(self, cov: Any, values: dict[str, Any], width: int, columns: list[int]) -> Any:
        lengths = values["lengthscale"]
        return reduce(add, (cov.Linear(width, c=0, active_dims=[c]) * lengths[j] ** -2 for j, c in enumerate(columns)))
