"""The additive kernel."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from howsure.gp.inputs import Input
from howsure.gp.kernels.base import Leaf, Pullback, Slope, Values
from howsure.gp.kernels.rbf import RBF

_BENDS = 5  # length scales in an input's range


class Additive(Leaf):
    """The average of one RBF for each input: a sum of curves that do not interact, which few rows can teach.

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
    >>> kernels.RBF() + kernels.Additive("age", "dose")
    rbf + additive('age', 'dose')
    """

    formula = "the mean over its inputs of exp(−r² / 2)"
    kind, takes_labels, fades = "additive", False, False

    def default_priors(self, inputs: list[Input], rows: int) -> dict[str, list[Any]]:
        """Fixed, which spares the sampler a parameter for each input."""
        return {"lengthscale": [item.extent / _BENDS for item in inputs]}

    def matrix(self, values: Values, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        lengths, owners = np.unique(values["lengthscale"], axis=0, return_inverse=True)
        parts = (RBF().matrix({"lengthscale": lengths[:, [j]]}, A[..., [j]], B[..., [j]]) for j in range(A.shape[-1]))
        mean = reduce(np.ndarray.__iadd__, parts) / A.shape[-1]
        return mean[owners] if len(owners) > 1 else mean

    def with_gradient(self, values: Values, X: np.ndarray) -> tuple[np.ndarray, Pullback]:
        lengths = values["lengthscale"]
        parts = [RBF().with_gradient({"lengthscale": lengths[:, [j]]}, X[..., [j]]) for j in range(X.shape[-1])]

        def pullback(slope: Slope) -> Values:
            by_part = slope.plain() / len(parts)
            found = [own(Slope(lambda: by_part, by_part * k))["lengthscale"] for k, own in parts]
            return {"lengthscale": np.concatenate(found)}

        return reduce(add, (k for k, _ in parts)) / len(parts), pullback

    def twin(self, cov: Any, values: dict[str, Any], width: int, columns: list[int]) -> Any:
        parts = (cov.ExpQuad(width, ls=values["lengthscale"][j], active_dims=[c]) for j, c in enumerate(columns))
        return reduce(add, parts) * (1 / len(columns))
