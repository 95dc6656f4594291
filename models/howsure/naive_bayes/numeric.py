"""Gaussian features (Normal-InverseGamma) and count features (Gamma-Poisson)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaln, gammaln, xlogy

from howsure.core.priors import Prior
from howsure.inference.space import Parameter, Space, log_prior
from howsure.naive_bayes.family import FIXED_WEIGHT, Family, LeftOut, Values
from howsure.naive_bayes.tally import Moments, numeric_matrix, refuse_infinite, refuse_non_counts


def _is(spec: Any, name: str) -> bool:
    return isinstance(spec, Prior) and spec.is_standard and spec.name == name


class Numeric(Family):
    dim: str

    def __init__(self, names: list[str], moments: Moments, priors: dict[str, list[Any]], estimate: str) -> None:
        self.names, self.moments, self.priors, self.estimate = names, moments, priors, estimate
        self.free = {name: np.array([isinstance(spec, Prior) for spec in specs]) for name, specs in priors.items()}
        if "mean_strength" in self.free and not self.free["mean_strength"].any():
            del self.free["mean_strength"]
        self.dims, self.coords = {name: ["class", self.dim] for name in self.free}, {self.dim: names}

    def density(self, values: Values, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def predictive(self, moments: Moments, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def point(self, moments: Moments) -> Values:
        raise NotImplementedError

    def linear_form(self, values: Values) -> tuple[Callable[[np.ndarray], list[np.ndarray]], list[np.ndarray]]:
        """The log density as a sum of functions of x times (S, K, F) coefficients, but for terms free of the class."""
        raise NotImplementedError

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        part = frame if list(frame.columns) == self.names else frame[self.names]
        x = numeric_matrix(part)
        with np.errstate(invalid="ignore", over="ignore"):
            if not np.isfinite(x.sum()):
                refuse_infinite(part, x)
        return x

    def _score(self, moments: Moments, x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            score = (
                self.predictive(moments, x) if self.estimate == "predictive" else self.density(self.point(moments), x)
            )
        return np.where(np.isnan(x), 0, score)

    def evidence(self, data: np.ndarray, left_out: LeftOut | None = None) -> np.ndarray:
        result = self._score(self.moments, data[:, None, :])
        if left_out is not None:
            row = Moments(-left_out.weights[:, None] * ~np.isnan(data), np.nan_to_num(data), np.zeros_like(data))
            result[np.arange(len(data)), left_out.labels] = self._score(self.moments[left_out.labels] + row, data)
        return result

    def by_feature(self, values: Values, data: np.ndarray) -> np.ndarray:
        x = data[:, None, :, None]
        with np.errstate(all="ignore"):
            return np.where(
                np.isnan(x), 0, self.density({name: np.moveaxis(values[name], 0, -1) for name in self.dims}, x)
            )

    def summed(self, values: Values, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        design, parts = self.linear_form(values)
        coefficients = np.concatenate([(part * weights[:, None, :]).T for part in parts])
        flat = np.ascontiguousarray(coefficients.reshape(len(coefficients), -1))
        return lambda x: (np.nan_to_num(np.hstack(design(x))) @ flat).reshape(len(x), *coefficients.shape[1:])

    def _independent(self, name: str) -> list[Parameter]:
        """A variable's priors, with a constant in place of each one that depends on the variance."""
        specs = [spec["mu"] if isinstance(spec, Prior) and spec.is_centre else spec for spec in self.priors[name]]
        return [Parameter(name, specs, positive=False)]

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        shape = (count, *self.moments.n.shape)
        return {n: Space(self._independent(n)).draw_prior(rng, count * shape[1])[n].reshape(shape) for n in self.priors}

    def log_prior(self, values: Values) -> np.ndarray:
        total = np.zeros(len(values[next(iter(self.dims))]))
        for name in self.dims:
            count, classes, _ = values[name].shape
            theta = {name: values[name].reshape(count * classes, -1)}
            total += log_prior(self._independent(name), theta).reshape(count, -1).sum(axis=1)
        return total


class Gaussian(Numeric):
    """variance ~ InverseGamma(alpha, beta), and mean | variance ~ Normal(centre, variance / strength)."""

    dim = "feature"

    def __init__(self, names: list[str], moments: Moments, priors: dict[str, list[Any]], estimate: str) -> None:
        super().__init__(names, moments, priors, estimate)
        self.pooled = moments.pooled()
        self.spread = np.sqrt(self.pooled.m2 / self.pooled.n)
        self.tied = np.array([isinstance(spec, Prior) and spec.is_centre for spec in priors["mean"]])
        rows = [
            self._conjugate_form(*specs) for specs in zip(priors["mean"], priors["mean_strength"], priors["variance"])
        ]
        self.conjugate = None not in rows
        if self.conjugate:
            self.centre, self.strength, self.alpha, self.beta = np.array(rows).T

    def _conjugate_form(self, mean: Any, strength: Any, variance: Any) -> tuple[float, ...] | None:
        flat = self.estimate == "mle"
        if not isinstance(variance, Prior):
            spread = (FIXED_WEIGHT, FIXED_WEIGHT * variance)
        elif _is(variance, "InverseGamma"):
            spread = (0.0, 0.0) if flat else (variance["alpha"], variance["beta"])
        else:
            return None
        if not isinstance(mean, Prior):
            return mean, FIXED_WEIGHT, *spread
        if mean.is_centre and not isinstance(strength, Prior):
            return mean["mu"], 0.0 if flat else strength, *spread
        if _is(mean, "Normal") and not isinstance(variance, Prior) and not isinstance(strength, Prior):
            return mean["mu"], variance / mean["sigma"] ** 2, *spread
        return None

    def _update(self, data: Moments) -> tuple[np.ndarray, ...]:
        strength = self.strength + data.n
        share, gap = self.strength / np.where(strength > 0, strength, 1), self.centre - data.mean
        centre = np.where(
            share > 0.5, self.centre - gap * data.n / np.maximum(strength, 1e-300), data.mean + gap * share
        )
        return centre, strength, self.alpha + data.n / 2, self.beta + (data.m2 + data.n * share * gap**2) / 2

    def _student(self, moments: Moments) -> tuple[np.ndarray, ...]:
        """The predictive log density is constant - power * log1p(((x - centre) * inverse)²)."""
        centre, strength, alpha, beta = self._update(moments)
        width = 2 * beta * (1 + 1 / strength)
        return centre, width**-0.5, alpha + 0.5, -betaln(alpha, 0.5) - np.log(width) / 2

    def predictive(self, moments: Moments, x: np.ndarray) -> np.ndarray:
        centre, inverse, power, constant = self._student(moments)
        return constant - power * np.log1p(((x - centre) * inverse).clip(-1e150, 1e150) ** 2)

    def total(self, data: np.ndarray) -> np.ndarray:
        if self.estimate != "predictive":
            return super().total(data)
        x = np.ascontiguousarray(data.T)
        result, z = np.empty((len(self.moments.n), len(data))), np.empty_like(x)
        with np.errstate(over="ignore"):
            for out, centre, inverse, power, constant in zip(result, *self._student(self.moments)):
                np.multiply(np.subtract(x, centre[:, None], out=z), inverse[:, None], out=z)
                out[:] = constant.sum() - power @ np.log1p(np.square(z, out=z), out=z)
        if len(odd := np.flatnonzero(~np.isfinite(result.sum(axis=0)))):  # rows with an empty cell
            result[:, odd] = super().total(data[odd]).T
        return result.T

    def point(self, moments: Moments) -> Values:
        centre, _, alpha, beta = self._update(moments)
        # The mean's prior adds a half to the variance's power, and leaving out the Jacobian adds one.
        power = alpha + (0 if self.estimate == "mle" else self.tied / 2 + (self.estimate == "flat map"))
        unseen = (moments.n == 0) & (self.estimate == "mle")  # no data and no prior: use all classes' values
        variance = beta / np.where(power > 0, power, 1)
        return {
            "mean": np.where(unseen & self.free["mean"], self.pooled.mean, centre),
            "variance": np.where(unseen & self.free["variance"], self.spread**2, variance),
        }

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        if self.estimate != "predictive":
            return {name: value[None] for name, value in self.point(self.moments).items()}
        centre, strength, alpha, beta = self._update(self.moments)
        shape = (count, *centre.shape)
        variance = beta / np.where(self.free["variance"], rng.standard_gamma(alpha, shape).clip(1e-100), alpha)
        return {
            "mean": centre + self.free["mean"] * np.sqrt(variance / strength) * rng.standard_normal(shape),
            "variance": variance,
        }

    def density(self, values: Values, x: np.ndarray) -> np.ndarray:
        gap, variance = x - values["mean"], values["variance"]
        score = -0.5 * (np.log(2 * np.pi * variance) + gap**2 / variance)
        if variance.all():
            return score
        # No spread at all: the one value outweighs any finite density, and every other is impossible.
        return np.where(variance > 0, score, np.where(np.abs(gap) <= 1e-12 * np.abs(x), 700.0, -np.inf))

    def linear_form(self, values: Values) -> tuple[Callable[[np.ndarray], list[np.ndarray]], list[np.ndarray]]:
        mean, precision = (values["mean"] - self.pooled.mean) / self.spread, self.spread**2 / values["variance"]

        def design(x: np.ndarray) -> list[np.ndarray]:
            u = ((x - self.pooled.mean) / self.spread).clip(-1e100, 1e100)
            return [~np.isnan(u), u, u**2]

        return design, [(np.log(precision) - precision * mean**2) / 2, precision * mean, -precision / 2]

    def log_likelihood(self, values: Any, log: Callable[[Any], Any] = np.log) -> Any:
        data, variance = self.moments, values["variance"]
        return -0.5 * (
            log(2 * np.pi * variance) * data.n + ((values["mean"] - data.mean) ** 2 * data.n + data.m2) / variance
        )

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        values = super().draw_prior(rng, count)
        spread = np.sqrt(values["variance"] / values["mean_strength"])
        return values | {"mean": values["mean"] + self.tied * spread * rng.standard_normal(spread.shape)}

    def log_prior(self, values: Values) -> np.ndarray:
        strength = values["mean_strength"] if "mean_strength" in self.dims else np.array(self.priors["mean_strength"])
        centre = np.array([spec["mu"] if tied else 0 for spec, tied in zip(self.priors["mean"], self.tied)])
        precision = strength / values["variance"]
        tied = (np.log(precision) - precision * (values["mean"] - centre) ** 2) / 2
        return super().log_prior(values) + np.sum(tied * self.tied, axis=(1, 2))

    def collapses(self, classes: list[str]) -> list[str]:
        flat = np.argwhere(self.point(self.moments)["variance"] == 0)
        return [f"{self.names[j]} has variance 0 in class {classes[k]}" for k, j in flat]


class Count(Numeric):
    """rate ~ Gamma(alpha, beta), and the cell is Poisson."""

    dim = "count_feature"

    def __init__(self, names: list[str], moments: Moments, priors: dict[str, list[Any]], estimate: str) -> None:
        super().__init__(names, moments, priors, estimate)
        rows = [self._conjugate_form(spec) for spec in priors["rate"]]
        self.conjugate = None not in rows
        if self.conjugate:
            self.alpha, self.beta = np.array(rows).T

    def _conjugate_form(self, rate: Any) -> tuple[float, float] | None:
        if not isinstance(rate, Prior):
            return FIXED_WEIGHT * rate, FIXED_WEIGHT
        if self.estimate == "mle":
            return 0, 0
        if _is(rate, "Exponential"):
            return 1, rate["lam"]
        return (rate["alpha"], rate["beta"]) if _is(rate, "Gamma") else None

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        for name in self.names:
            refuse_non_counts(frame[name])
        return super().encode(frame)

    def _update(self, data: Moments) -> tuple[np.ndarray, np.ndarray]:
        total = data.n * data.mean
        return self.alpha + np.where(total > 1e-9, total, 0), self.beta + data.n

    def predictive(self, moments: Moments, x: np.ndarray) -> np.ndarray:
        alpha, beta = self._update(moments)
        ways = np.where(x > 0, -np.log(x) - betaln(alpha, x), 0)
        return ways - alpha * np.log1p(1 / beta) - x * np.log1p(beta)

    def point(self, moments: Moments) -> Values:
        alpha, beta = self._update(moments)
        rate = np.maximum(alpha - (self.estimate == "flat map"), 0) / np.where(beta > 0, beta, 1)
        return {"rate": np.where(beta > 0, rate, self.moments.pooled().mean)}

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        if self.estimate != "predictive":
            return {"rate": self.point(self.moments)["rate"][None]}
        alpha, beta = self._update(self.moments)
        return {
            "rate": np.where(self.free["rate"], rng.standard_gamma(alpha, (count, *alpha.shape)).clip(1e-290), alpha)
            / beta
        }

    def density(self, values: Values, x: np.ndarray) -> np.ndarray:
        return xlogy(x, values["rate"]) - values["rate"] - gammaln(x + 1)

    def linear_form(self, values: Values) -> tuple[Callable[[np.ndarray], list[np.ndarray]], list[np.ndarray]]:
        return lambda x: [~np.isnan(x), x], [-values["rate"], np.log(values["rate"])]

    def log_likelihood(self, values: Any, log: Callable[[Any], Any] = np.log) -> Any:
        return (log(values["rate"]) * self.moments.mean - values["rate"]) * self.moments.n

    def collapses(self, classes: list[str]) -> list[str]:
        zero = np.argwhere(self.point(self.moments)["rate"] == 0)
        return [f"{self.names[j]} has rate 0 in class {classes[k]}" for k, j in zero]
