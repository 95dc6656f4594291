"""The kernel of groups."""

from typing import Any

import numpy as np

from howsure.gp.inputs import Input
from howsure.gp.kernels.base import Leaf, Pullback, Values


class Group(Leaf):
    """1 for two rows of one group, and otherwise 0. Alone it is an offset for each group; times a kernel, a curve.

    Parameters
    ----------
    *columns : str or int
        None are needed: it acts on the column that `group` names.
    name : str, optional
        Replaces the kernel's own word in its parameters' names.
    **priors
        A prior or a fixed number for `amplitude`.

    Examples
    --------
    >>> from howsure import kernels
    >>> kernels.RBF() + kernels.Linear() * kernels.Group()
    rbf + linear * group
    """

    formula = "1 within a group, and otherwise 0"
    kind, column_parameters, takes_groups, fades = "group", (), True, False

    def default_priors(self, inputs: list[Input], rows: int) -> dict[str, list[Any]]:
        return {}

    def matrix(self, values: Values, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return np.array(2 * A @ B.mT, ndmin=3, copy=None).round()

    def variance(self, values: Values, X: np.ndarray) -> np.ndarray:
        return X.any(axis=1)[None] * 1.0

    def with_gradient(self, values: Values, X: np.ndarray) -> tuple[np.ndarray, Pullback]:
        return self.matrix(values, X, X), lambda _: {}

    def twin(self, cov: Any, values: dict[str, Any], width: int, columns: list[int]) -> Any:
        return 2.0 * cov.Linear(width, c=0, active_dims=columns)
