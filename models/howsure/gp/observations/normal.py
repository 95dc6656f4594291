"""Normal noise, on the target or on a transform of it, of one size or varying with the inputs."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from howsure.core.errors import InputError
from howsure.core.priors import log_normal
from howsure.core.words import Words
from howsure.gp.mixtures import Mixture, Normals
from howsure.gp.observations.base import Form, Gaussian, Tilted
from howsure.gp.observations.gap_noise import gap_parameters, gap_shifts, gap_slopes, gap_variances
from howsure.gp.observations.noise_shape import NoiseTerm, weights_parameter
from howsure.gp.observations.scale_mixtures import mixed
from howsure.gp.observations.transformed import Transformed
from howsure.gp.observations.transforms import TRANSFORMS, BoxCox, Transform
from howsure.gp.rows import Rows
from howsure.inference.space import Parameter, Theta

# The noise is about a quarter of the target's sd, within a factor of ten. It is never 0, where MAP would collapse.
NOISE_SHARE, NOISE_SIGMA = 0.25, 1.2
# The Box-Cox power lies between the logarithm's 0 and about 1. Below 0, the target would have no mean.
_POWER_PRIOR, _TYPICAL_POWER = log_normal(0.4, 0.75), 0.4
_TRANSFORM = Words(
    low="low", high="high", below="margin_below", above="margin_above", typical="typical", nearest="nearest"
)
_TERM = Words(
    label="label",
    column="column",
    low="low",
    high="high",
    width="width",
    bump="bump",
    average="average",
    sigma="prior_sd",
)


@dataclass(frozen=True)
class Normal(Gaussian):
    """Known noise is stated in the user's units, and is carried to the curve's scale by the transform's slope."""

    name = "normal"
    noise_words: ClassVar[str] = "Normal noise"
    family: ClassVar[str] = "Normal("

    transform: Transform | None = None
    noise_terms: tuple[NoiseTerm, ...] = ()
    fixed_power: float | None = None  # for a table too large to sample it on
    gaps: Mapping[str, int] = field(default_factory=dict)

    @property
    def _samples_power(self) -> bool:
        return self.transform is not None and self.transform.has_power and self.fixed_power is None

    @property
    def words(self) -> str:
        noise = f"{self.noise_words} that varies with the inputs" if self.noise_terms else self.noise_words
        return f"{noise}, on {self.transform.words} of the target" if self.transform else noise

    def formulas(self, y: str) -> list[str]:
        sd = "noise × exp(Σ noise_weight × term(x))" if self.noise_terms else "noise"
        return [f"{y} ~ {self.family}f(x), {sd})", *([f"g(y) ∝ {self.transform.formula}"] if self.transform else [])]

    @property
    def varies(self) -> bool:
        return self._samples_power or bool(self.noise_terms or self.gaps)

    @property
    def has_the_curves_mean(self) -> bool:
        return self.transform is None

    def saved(self) -> dict[str, Any]:
        transform = self.transform and {"name": self.transform.name, "power": self.fixed_power} | _TRANSFORM.write(
            self.transform
        )
        return {
            "transform": transform,
            "noise_terms": list(map(_TERM.write, self.noise_terms)),
            "empty_cells": self.gaps,
        }

    @classmethod
    def restored(cls, plain: Mapping[str, Any]) -> Self:
        terms, own = tuple(NoiseTerm(**_TERM.read(term)) for term in plain["noise_terms"]), plain["transform"]
        transform = own and TRANSFORMS[own["name"]](**_TRANSFORM.read(own))
        return cls(transform, terms, own and own["power"], plain["empty_cells"])

    def parameters(self, sd: float, stated: Collection[str]) -> list[Parameter]:
        parameters = [Parameter("noise", [log_normal(NOISE_SHARE * sd, NOISE_SIGMA)])]
        if "noise_variance" in stated:
            if "noise" in stated:
                raise InputError("Give a prior for noise or for noise_variance, not both.")
            parameters = [Parameter("noise_variance", [log_normal((NOISE_SHARE * sd) ** 2, 2 * NOISE_SIGMA)])]
        if self.noise_terms:
            parameters.append(weights_parameter(self.noise_terms))
        if self._samples_power:
            parameters.append(Parameter("power", [_POWER_PRIOR]))
        return parameters + gap_parameters(self.gaps, sd)

    def derived(self, values: Mapping[str, Any]) -> dict[str, tuple[str, Any]]:
        return {"noise": ("noise_variance", values["noise_variance"] ** 0.5)} if "noise_variance" in values else {}

    def _power(self, values: Mapping[str, Any]) -> Any:
        return values["power"] if self._samples_power else self.fixed_power or _TYPICAL_POWER

    def _form_at(self, power: Any, rows: Rows) -> Form:
        if self.transform is None:
            return Form(rows.y, rows.known, np.zeros(len(rows)))
        log_slope = self.transform.log_slope(rows.y, power)
        return Form(self.transform.forward(rows.y, power), rows.known * np.exp(2 * log_slope), log_slope)

    def typical_form(self, rows: Rows) -> Form:
        return self._form_at(self.fixed_power or _TYPICAL_POWER, rows)

    def _features(self, X: np.ndarray) -> np.ndarray:
        return np.array([term.at(X) for term in self.noise_terms])

    def _growth(self, theta: Theta, features: np.ndarray) -> np.ndarray | float:
        """Each row's noise variance over the typical one."""
        return np.exp(2 * theta["noise_weight"] @ features) if self.noise_terms else 1.0

    def rough_form(self, theta: Theta, rows: Rows) -> Form:
        power, typical, features = self._power(theta), self.noise_variance(theta)[:, None], self._features(rows.X)
        own, growth = self._form_at(power, rows), self._growth(theta, features)

        def pullback(by_targets: np.ndarray, by_variances: np.ndarray) -> Theta:
            by_typical = by_variances * np.ravel(growth)
            result = {name: by_typical.sum() * slope for name, slope in self.noise_slopes(theta).items()}
            if self.noise_terms:
                result["noise_weight"] = 2 * typical[0] * (features @ by_typical)
            if isinstance(self.transform, BoxCox) and self._samples_power:
                by_log_slope = 1 + 2 * by_variances * own.variances[0]
                by_power = self.transform.by_power(rows.y, power) @ by_targets
                result["power"] = by_power + by_log_slope @ self.transform.log_ratio(rows.y)
            return result | gap_slopes(theta, rows, -by_targets, by_variances)

        variances = own.variances + typical * growth + gap_variances(theta, rows)
        return Form(own.targets - gap_shifts(theta, rows), variances, own.log_jacobian, pullback)

    def form(self, theta: Theta, rows: Rows) -> Form:
        whole = self.rough_form(theta, rows)

        def pullback(by_targets: np.ndarray, by_variances: np.ndarray) -> Theta:
            assert whole.pullback is not None
            result = whole.pullback(by_targets, by_variances)
            return result | {k: result[k] - by_variances.sum() * own for k, own in self.noise_slopes(theta).items()}

        return Form(whole.targets, whole.variances - self.noise_variance(theta)[:, None], whole.log_jacobian, pullback)

    def tilted(self, theta: Theta, rows: Rows, belief: Normals) -> Tilted:
        whole = self.rough_form(theta, rows)
        residuals = whole.targets - belief.means
        found = mixed(residuals, belief.variances, whole.variances, theta.get("freedom"), whole.pullback)
        return replace(found, log_density=found.log_density + whole.log_jacobian)

    def noise_variance(self, theta: Theta) -> np.ndarray:
        return theta["noise_variance"][:, 0] if "noise_variance" in theta else theta["noise"][:, 0] ** 2

    def noise_slopes(self, theta: Theta) -> Theta:
        return {"noise_variance": np.ones(1)} if "noise_variance" in theta else {"noise": 2 * theta["noise"][0]}

    def _in_users_units(self, theta: Theta, belief: Mixture) -> Mixture:
        return Transformed(belief, self.transform, self._power(theta)) if self.transform else belief

    def curve(self, theta: Theta, latent: Normals) -> Mixture:
        return self._in_users_units(theta, latent)

    def measurement_variance(self, theta: Theta, latent: Normals, rows: Rows, noise: np.ndarray) -> np.ndarray:
        known = rows.known
        if self.transform and known.any():  # at the curve's value, since a new row has no target
            power, margin = self._power(theta), 1e-6 * self.transform.typical
            y = np.clip(
                self.transform.backward(latent.means, power), self.transform.low + margin, self.transform.high - margin
            )
            known = known * np.exp(2 * self.transform.log_slope(y, power))
        return noise[:, None] * self._growth(theta, self._features(rows.X)) + known + gap_variances(theta, rows)

    def _around(self, theta: Theta, latent: Normals, variances: np.ndarray) -> Mixture:
        return Normals(latent.means, latent.variances + variances)

    def predictive(self, theta: Theta, latent: Normals, rows: Rows, noise: np.ndarray) -> Mixture:
        variances = self.measurement_variance(theta, latent, rows, noise)
        shifted = Normals(latent.means + gap_shifts(theta, rows), latent.variances)
        return self._in_users_units(theta, self._around(theta, shifted, variances))

    def pymc_variances(self, variables: dict[str, Any], X: Any, known: Any, y: Any = None) -> Any:
        import pytensor.tensor as pt

        log_growth = sum(variables["noise_weight"][j] * term.at(X, pt) for j, term in enumerate(self.noise_terms))
        if self.transform and y is not None:
            known = known * pt.exp(2 * self.transform.log_slope(y, self._power(variables), pt))
        if y is not None:
            known = known + variables["gap_variances"]
        return variables["noise"] ** 2 * pt.exp(2.0 * log_growth) + known

    def pymc_transform(self, variables: dict[str, Any]) -> tuple[Callable, Callable, Callable] | None:
        import pytensor.tensor as pt

        if (transform := self.transform) is None:
            return None
        given = {"power": self._power(variables), "math": pt}
        return (
            partial(transform.forward, **given),
            partial(transform.backward, **given),
            partial(transform.log_slope, **given),
        )
