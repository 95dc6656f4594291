"""The kernels of a series. Each is a few states that fade, so a Kalman filter solves any sum of them.

Their default priors are the spread of the parameters over series of the M3 competition.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, ClassVar

import numpy as np

from howsure.core.errors import InputError
from howsure.core.priors import Prior, log_normal
from howsure.gp.inputs import Input
from howsure.gp.kernels.base import Leaf, Pullback, Slope, Values
from howsure.gp.kernels.matern import Matern12, Matern32
from howsure.gp.kernels.stationary import decay

MOST_HARMONICS = 24


@dataclass(frozen=True)
class Size:
    """The log-normal prior of an sd in a series. Its median goes by the series' sd and by the sd of its steps."""

    median: float
    sigma: float
    by_steps: float  # the power of the steps' sd

    def prior(self, sd: float, step_sd: float) -> Prior:
        return log_normal(self.median * sd ** (1 - self.by_steps) * step_sd**self.by_steps, self.sigma)


LINE, NOISE, POWER = Size(0.65, 0.8, 0.25), Size(0.32, 0.9, 1.2), log_normal(0.45, 0.52)
_SEASON_LIFE = 40  # periods, over which a season's shape changes


class Fading(Leaf):
    """On one input, k(t, s) = basis(t)[0] @ transition(t - s) @ (shares * basis(s)[1]): see solvers/recursions.py."""

    takes_labels = False
    is_sheared: ClassVar[bool] = False
    size: ClassVar[Size]

    @property
    def states(self) -> int:
        return 1

    def time_of(self, inputs: list[Input]) -> Input:
        if len(inputs) > 1:
            raise InputError(f"A {self.kind} kernel acts on one input. Name it, as in {self.kind}({inputs[0].name!r}).")
        return inputs[0]

    def basis(self, values: Values, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def dynamics(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """(draws, states) shares of the variance, and the (draws, 1) rate at which they fade."""
        raise NotImplementedError


class Trend(Fading, Matern32):
    """A slow change that keeps its direction for a while: the Matérn 3/2 kernel, with priors for a series.

    Parameters
    ----------
    *columns : str or int
        The input that is time, by name or position. It can be left out if there is one numeric or date input.
    name : str, optional
        Replaces the kernel's own word in its parameters' names.
    **priors
        A prior or a fixed number for `amplitude` or `lengthscale`.

    Examples
    --------
    >>> from howsure import kernels
    >>> kernels.Trend("date")
    trend('date')
    """

    kind, is_sheared, states, size = "trend", True, 2, Size(0.64, 0.7, 0.0)

    def default_priors(self, inputs: list[Input], rows: int) -> dict[str, list[Any]]:
        return {"lengthscale": [log_normal(0.44 * self.time_of(inputs).extent, 0.87)]}

    def basis(self, values: Values, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.tile([1.0, 0.0], (len(times), 1)), np.ones((len(times), 2))

    def dynamics(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        return np.ones((len(values["lengthscale"]), 2)), np.sqrt(3) / values["lengthscale"]


class Drift(Fading, Matern12):
    """A rough wandering that returns to the rest: the Matérn 1/2 kernel, with priors for a series.

    Parameters
    ----------
    *columns : str or int
        The input that is time, by name or position. It can be left out if there is one numeric or date input.
    name : str, optional
        Replaces the kernel's own word in its parameters' names.
    **priors
        A prior or a fixed number for `amplitude` or `lengthscale`.

    Examples
    --------
    >>> from howsure import kernels
    >>> kernels.Trend("date") + kernels.Drift("date")
    trend('date') + drift('date')
    """

    kind, size = "drift", Size(1.0, 1.0, 0.35)

    def default_priors(self, inputs: list[Input], rows: int) -> dict[str, list[Any]]:
        """Midway between one step and the whole series. The longer that is, the less is known."""
        time = self.time_of(inputs)
        sigma = max(1.05, np.log(time.distinct) / 5)
        return {"lengthscale": [log_normal(1.5 * time.extent / np.sqrt(time.distinct), sigma)]}

    def basis(self, values: Values, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.ones((len(times), 1)), np.ones((len(times), 1))

    def dynamics(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        return np.ones_like(values["lengthscale"]), 1 / values["lengthscale"]


class Season(Fading):
    """exp(-|lag| / lengthscale) Σⱼ wⱼ cos(2π j lag / period), with wⱼ ∝ j^-decay: a season whose shape changes slowly.

    Parameters
    ----------
    *columns : str or int
        The input that is time, by name or position. It can be left out if there is one numeric or date input.
    name : str, optional
        Replaces the kernel's own word in its parameters' names.
    **priors
        The `period`, which is needed, and the number of `harmonics`, by default 6. A prior or a fixed number for
        `amplitude`, `lengthscale` or `decay`.

    Examples
    --------
    >>> from howsure import kernels
    >>> kernels.Season("date", period=1, harmonics=2)
    season('date', period=1, harmonics=2)
    """

    formula = "exp(−r) Σⱼ wⱼ cos(2π j (x − x′) / period), with wⱼ ∝ j^−decay"
    kind, fades, repeats, size = "season", False, True, Size(0.3, 1.1, 1.0)
    column_parameters, scalar_parameters, settings = ("lengthscale", "period"), ("decay",), ("harmonics",)

    def __init__(self, *columns: Any, name: str | None = None, **priors: Any) -> None:
        super().__init__(*columns, name=name, **priors)
        period, harmonics = self.priors.get("period"), self.priors.get("harmonics", 6)
        if not (isinstance(period, float) and period > 0):
            raise InputError("A season needs its period as a number, as in season(period=1). periodic can learn one.")
        if not isinstance(harmonics, float | int) or harmonics not in range(1, MOST_HARMONICS + 1):
            raise InputError(f"A season's harmonics must be a whole number from 1 to {MOST_HARMONICS}.")
        self.period, self.orders = period, np.arange(1, int(harmonics) + 1)

    @property
    def states(self) -> int:
        return 2 * len(self.orders)

    def default_priors(self, inputs: list[Input], rows: int) -> dict[str, list[Any]]:
        cycles = max(_SEASON_LIFE, self.time_of(inputs).extent / self.period)
        lengthscale = log_normal(cycles * self.period, 1.1 + np.log(cycles / _SEASON_LIFE) / 3)
        return {"lengthscale": [lengthscale], "period": [self.period], "decay": [log_normal(1.6, 0.8)]}

    def _shares(self, power: Any) -> Any:
        weights = self.orders**-power
        return weights / weights.sum(axis=-1, keepdims=True)

    def basis(self, values: Values, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        angles = times[..., None] * (2 * np.pi * self.orders / values["period"][0])
        return (waves := np.concatenate([np.cos(angles), np.sin(angles)], axis=-1)), waves

    def dynamics(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        return np.tile(self._shares(values["decay"]), 2), 1 / values["lengthscale"]

    def _weighted(self, values: Values, shares: np.ndarray, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        left, right = (self.basis(values, X[..., 0])[0] for X in (A, B))
        return (left * shares[:, None]) @ right.mT * decay(-np.abs(A - B.mT) / values["lengthscale"][:, None])

    def matrix(self, values: Values, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return self._weighted(values, self.dynamics(values)[0], A, B)

    def with_gradient(self, values: Values, X: np.ndarray) -> tuple[np.ndarray, Pullback]:
        def pullback(slope: Slope) -> Values:
            shares, logs = self._shares(values["decay"]), np.log(self.orders)
            by_decay = self._weighted(values, np.tile(shares * (shares @ logs - logs), 2), X, X)
            return {
                "lengthscale": np.vdot(slope.times_kernel, np.abs(X - X.mT)) / values["lengthscale"][0] ** 2,
                "period": np.zeros(1),
                "decay": np.array([np.vdot(slope.plain(), by_decay)]),
            }

        return self.matrix(values, X, X), pullback

    def twin(self, cov: Any, values: dict[str, Any], width: int, columns: list[int]) -> Any:
        shares = self._shares(values["decay"])
        waves = (cov.Cosine(width, ls=values["period"] / j, active_dims=columns) * shares[j - 1] for j in self.orders)
        return reduce(add, waves) * cov.Matern12(width, ls=values["lengthscale"], active_dims=columns)
