"""The Matérn kernels, for curves rougher than the RBF's."""

from typing import Any

import numpy as np

from howsure.gp.kernels.base import Values
from howsure.gp.kernels.stationary import FAR, Stationary, decay


def _distance(h: np.ndarray, factor: float, out: np.ndarray | None = None) -> np.ndarray:
    """√factor r."""
    squares = np.multiply(h, -2 * factor, out=out)
    return np.sqrt(np.clip(squares, 0, FAR**2, out=squares), out=squares)


def _decayed(polynomial: np.ndarray, s: np.ndarray) -> np.ndarray:
    """polynomial exp(-s). Overwrites both, since new arrays would take most of the time."""
    polynomial *= np.exp(np.negative(s, out=s), out=s)
    return polynomial


class Matern12(Stationary):
    """exp(-r), where r is the distance in length scales: a continuous but jagged curve.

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
    >>> kernels.Matern12("depth", "width")
    matern12('depth', 'width')
    """

    formula = "exp(−r)"
    kind, smoothness = "matern12", 0.5
    has_cusp = True

    @staticmethod
    def profile(h: np.ndarray, values: Values) -> np.ndarray:
        return decay(np.negative(_distance(h, 1, out=h), out=h))

    @staticmethod
    def slope(h: np.ndarray, k: np.ndarray, values: Values) -> np.ndarray:
        r = _distance(h, 1)
        return np.divide(k, r, out=np.zeros_like(r), where=r > 1e-7)

    def twin(self, cov: Any, values: dict[str, Any], width: int, columns: list[int]) -> Any:
        return cov.Matern12(width, ls=values["lengthscale"], active_dims=columns)


class Matern32(Stationary):
    """(1 + s) exp(-s), where s is √3 times the distance in length scales: a curve with one derivative.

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
    >>> kernels.Matern32("depth", "width")
    matern32('depth', 'width')
    """

    formula = "(1 + √3 r) exp(−√3 r)"
    kind, smoothness = "matern32", 1.5

    @staticmethod
    def profile(h: np.ndarray, values: Values) -> np.ndarray:
        s = _distance(h, 3, out=h)
        return _decayed(1 + s, s)

    @staticmethod
    def slope(h: np.ndarray, k: np.ndarray, values: Values) -> np.ndarray:
        return 3 * k / (1 + _distance(h, 3))

    def twin(self, cov: Any, values: dict[str, Any], width: int, columns: list[int]) -> Any:
        return cov.Matern32(width, ls=values["lengthscale"], active_dims=columns)


class Matern52(Stationary):
    """(1 + s + s²/3) exp(-s), where s is √5 times the distance in length scales: a curve with two derivatives.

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
    >>> kernels.Matern52("depth", "width")
    matern52('depth', 'width')
    """

    formula = "(1 + √5 r + 5 r² / 3) exp(−√5 r)"
    kind, smoothness = "matern52", 2.5

    @staticmethod
    def profile(h: np.ndarray, values: Values) -> np.ndarray:
        polynomial = h * (-10 / 3)  # s² / 3
        s = _distance(h, 5, out=h)
        polynomial += s
        polynomial += 1
        return _decayed(polynomial, s)

    @staticmethod
    def slope(h: np.ndarray, k: np.ndarray, values: Values) -> np.ndarray:
        s = _distance(h, 5)
        return 5 / 3 * _decayed(1 + s, s)

    def twin(self, cov: Any, values: dict[str, Any], width: int, columns: list[int]) -> Any:
        return cov.Matern52(width, ls=values["lengthscale"], active_dims=columns)
