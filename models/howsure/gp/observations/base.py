"""How a row's target arises from the latent curve."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from howsure.gp.mixtures import Mixture, Normals
from howsure.gp.rows import Rows
from howsure.inference.space import Parameter, Theta


@dataclass
class Form:
    """Rows as Normal measurements of the curve. Each array is (rows,), or (draws, rows) if it depends on parameters."""

    targets: np.ndarray
    variances: np.ndarray  # beside the noise variance that all rows share
    log_jacobian: np.ndarray  # of each target by its y
    # For one draw, from the log likelihood's derivatives by targets and variances to those by the parameters.
    # They include the derivatives of the Jacobians' sum.
    pullback: Callable[[np.ndarray, np.ndarray], Theta] | None = None


@dataclass
class Tilted:
    """Each row's likelihood times a Normal belief about the curve there, as a mixture of Normals along a first axis."""

    log_density: np.ndarray  # (draws, rows): of y under that belief, in the user's units
    weights: np.ndarray
    shifts: np.ndarray  # of the components' means from the belief's
    variances: np.ndarray | float
    slopes: Callable[[], Theta]  # for one draw, of the log densities' sum by the observation's parameters

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The whole mixture's shift and variance."""
        shift = np.sum(self.weights * self.shifts, axis=0)
        return shift, np.sum(self.weights * (self.variances + (self.shifts - shift) ** 2), axis=0)


class Observation:
    """Subclass `Gaussian` if the rows have a Gaussian form, and otherwise `Latent`."""

    name: ClassVar[str]
    hidden: ClassVar[tuple[str, ...]] = ()  # the PyMC model's variables with a value for each row
    has_sites: ClassVar[bool] = False  # whether expectation propagation can take the hidden variables' place

    @property
    def words(self) -> str:
        """What a report calls it, such as "Normal noise"."""
        raise NotImplementedError

    def formulas(self, y: str) -> list[str]:
        return [f"{y} = f(x), with {self.words}"]

    @property
    def varies(self) -> bool:
        """Whether `form` depends on the parameters. A large table freezes it, to be compressed."""
        return False

    @property
    def has_the_curves_mean(self) -> bool:
        """Whether a new observation's mean is the latent curve's, which spares `predict` the variances."""
        return False

    def saved(self) -> dict[str, Any]:
        """Its settings, under the names that they have in a saved fit."""
        return {}

    @classmethod
    def restored(cls, plain: Mapping[str, Any]) -> Self:
        return cls()

    def parameters(self, sd: float, stated: Collection[str]) -> list[Parameter]:
        """With default priors for a target of this sd on the curve's scale. The user gave priors for `stated`."""
        raise NotImplementedError

    def derived(self, values: Mapping[str, Any]) -> dict[str, tuple[str, Any]]:
        """Further values to report, each with the parameter that it comes from. Takes arrays or PyMC variables."""
        return {}

    def typical_form(self, rows: Rows) -> Form:
        """The form at typical parameters. It sets the curve's default priors and where the search starts."""
        return Form(rows.y, rows.known, np.zeros(len(rows)))

    def form(self, theta: Theta, rows: Rows) -> Form:
        """For each draw, if it `varies`."""
        raise NotImplementedError

    def rough_form(self, theta: Theta, rows: Rows) -> Form:
        """For each draw, what each row alone says about the curve, with its whole variance."""
        raise NotImplementedError

    def tilted(self, theta: Theta, rows: Rows, belief: Normals) -> Tilted:
        raise NotImplementedError

    def hidden_given(self, theta: Theta, rows: Rows, curve: np.ndarray, rng: np.random.Generator) -> Theta:
        """Draws of the hidden variables, given (draws, rows) values of the curve."""
        return {}

    def noise_variance(self, theta: Theta) -> np.ndarray:
        """(draws,) the variance that the form's rows share."""
        return np.zeros(len(next(iter(theta.values()))))

    def noise_slopes(self, theta: Theta) -> Theta:
        """For one draw, the derivatives of `noise_variance`."""
        return {}

    def curve(self, theta: Theta, latent: Normals) -> Mixture:
        """The curve in the user's units."""
        return latent

    def predictive(self, theta: Theta, latent: Normals, rows: Rows, noise: np.ndarray) -> Mixture:
        """New observations. `noise` is `noise_variance`, held above the solver's floor."""
        raise NotImplementedError

    def measurement_variance(self, theta: Theta, latent: Normals, rows: Rows, noise: np.ndarray) -> np.ndarray:
        """(draws, rows): how roughly one more observation would measure the latent curve. This is the delta method."""
        step = 1e-3 * np.sqrt(latent.variances.mean() + noise.mean())
        (mean, variance), (moved, _) = (
            self.predictive(theta, Normals(latent.means + shift, np.zeros_like(latent.means)), rows, noise).moments()
            for shift in (0, step)
        )
        return variance / ((moved - mean) / step) ** 2


class Gaussian(Observation):
    """The curve is integrated out, by the fast solver or by `pm.gp.Marginal`."""

    def pymc_hidden(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Declare the hidden variables in the open model."""
        return {}

    def pymc_variances(self, variables: dict[str, Any], X: Any, known: Any, y: Any = None) -> Any:
        """Each row's whole noise variance on the curve's scale, from PyMC's variables and the encoded inputs.

        `y` is None for new rows.
        """
        raise NotImplementedError

    def pymc_transform(self, variables: dict[str, Any]) -> tuple[Callable, Callable, Callable] | None:
        """The functions from y to the targets, back, and to the log Jacobian; None if the targets are y."""
        return None


@dataclass(frozen=True)
class Measured(Observation):
    """For a solver whose form stands in for another observation model: Normal noise, with nothing left to learn."""

    variance: float = 0.0

    def noise_variance(self, theta: Theta) -> np.ndarray:
        return super().noise_variance(theta) + self.variance
