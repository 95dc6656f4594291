"""The periodic kernel: the RBF of the inputs wrapped onto circles."""

from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from howsure.core.priors import log_normal, log_normal_between
from howsure.gp.inputs import Input
from howsure.gp.kernels.base import Values
from howsure.gp.kernels.stationary import Stationary, decay

_LEAST_ROWS = 6  # for a periodogram, after a parabola has been taken out


class Periodic(Stationary):
    """exp(-2 Σ sin²(π (x - x') / period) / lengthscale²): a curve that repeats exactly.

    Parameters
    ----------
    *columns : str or int
        The inputs that it acts on, by name or position. By default, all that it can take.
    name : str, optional
        Replaces the kernel's own word in its parameters' names.
    **priors
        A prior or a fixed number for `amplitude`, `lengthscale` or `period`.

    Examples
    --------
    >>> from howsure import kernels
    >>> kernels.Periodic("date", period=1)
    periodic('date', period=1)
    """

    formula = "exp(−2 Σ sin²(π (x − x′) / period) / lengthscale²)"
    kind, column_parameters = "periodic", ("lengthscale", "period")
    takes_labels, fades, repeats, is_own_slope = False, False, True, True

    def default_priors(self, inputs: list[Input], rows: int) -> dict[str, list[Any]]:
        return {
            "lengthscale": [log_normal(np.sqrt(len(inputs)), 0.75) for _ in inputs],
            "period": [log_normal_between(2 * i.extent / (i.distinct - 1), i.extent, 0.75) for i in inputs],
        }

    @staticmethod
    def profile(h: np.ndarray, values: Values) -> np.ndarray:
        return decay(h)

    @staticmethod
    def _angles(values: Values, X: np.ndarray) -> np.ndarray:
        return X * (2 * np.pi / values["period"][:, None, :])

    def features(self, values: Values, X: np.ndarray) -> np.ndarray:
        angles, lengths = self._angles(values, X), values["lengthscale"][:, None, :]
        return np.concatenate([np.cos(angles) / lengths, np.sin(angles) / lengths], axis=-1)

    def feature_slopes(self, values: Values, X: np.ndarray, features: np.ndarray, by_feature: np.ndarray) -> Values:
        (cos, sin), (by_cos, by_sin) = np.hsplit(features, 2), np.hsplit(by_feature, 2)
        by_angle = by_sin * cos - by_cos * sin
        return {
            "period": -np.sum(by_angle * self._angles(values, X)[0], axis=0) / values["period"][0],
            "lengthscale": -np.sum(by_cos * cos + by_sin * sin, axis=0) / values["lengthscale"][0],
        }

    def twin(self, cov: Any, values: dict[str, Any], width: int, columns: list[int]) -> Any:
        periods, lengths = values["period"], values["lengthscale"] / 2  # PyMC's exponent is a quarter of ours
        return reduce(
            mul, (cov.Periodic(width, periods[j], lengths[j], active_dims=[c]) for j, c in enumerate(columns))
        )

    def guesses(self, x: np.ndarray, y: np.ndarray) -> dict[str, list[float]]:
        """The periodogram's peaks. The likelihood has a mode at every near miss."""
        from scipy.signal import find_peaks, lombscargle

        if len(y) < _LEAST_ROWS:
            return {}
        extent, distinct = np.ptp(x), len(np.unique(x))
        x = x / extent
        wiggles = y - np.polynomial.Polynomial.fit(x, y, min(2, distinct - 1))(x)
        cycles = np.arange(1.5, max(4, distinct / 2), 0.1)
        power = np.concatenate([lombscargle(x, wiggles, 2 * np.pi * part) for part in np.array_split(cycles, 8)])
        peaks = np.r_[find_peaks(power)[0], np.argmax(power), 0]  # the highest is there twice
        ranked = peaks[np.argsort(-power[peaks])]
        first, second = extent / cycles[ranked[[0, min(2, len(ranked) - 1)]]]
        return {"period": [first, second, 2 * first]}
