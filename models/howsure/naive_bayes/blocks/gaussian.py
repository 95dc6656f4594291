"""Normal columns, with a Normal-InverseGamma prior."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betaln, ndtr

from howsure.core.priors import Prior
from howsure.inference.model_data import Arrays, ModelData
from howsure.inference.pieces import Piece, family_pieces
from howsure.inference.space import check_scalar_prior
from howsure.naive_bayes.blocks.base import FIXED_WEIGHT, Summary, Values
from howsure.naive_bayes.blocks.numeric import Numeric, is_family
from howsure.naive_bayes.statistics import ColumnMoments, Moments

_MEAN_STRENGTH = 0.1  # in rows: class means may lie about three sds from the overall mean
# Families of priors under which any value near the data is possible.
_FREE_TO_START = {
    "mean": ("Normal", "StudentT", "Cauchy", "Laplace"),
    "variance": ("InverseGamma", "Gamma", "LogNormal", "HalfNormal"),
}


class Gaussian(Numeric):
    """variance ~ InverseGamma(alpha, beta), and mean | variance ~ Normal(centre, variance / strength)."""

    formula = "Normal(mean[c, j], variance[c, j])"
    kind, dim, parameters = "gaussian", "feature", ("mean", "mean_strength", "variance")

    @classmethod
    def is_constant(cls, statistics: ColumnMoments, column: str) -> bool:
        total = statistics.overall(column)
        return bool(np.sqrt(total.m2 / total.n) <= 1e-15 * abs(total.mean))

    @classmethod
    def default_priors(cls, statistics: ColumnMoments, column: str) -> dict[str, Any]:
        """As much as two rows at the within-class variance, and class means a few total sds from the overall mean."""
        by_class, total = statistics.by_class(column), statistics.overall(column)
        variance = total.m2 / total.n
        within = (by_class.m2.sum() + variance) / (np.maximum(by_class.n - 1, 0).sum() + 1)
        return {
            "mean": Prior("Normal", mu=float(total.mean)),
            "mean_strength": float(_MEAN_STRENGTH * min(1, within / variance)),
            "variance": Prior("InverseGamma", alpha=1, beta=float(within)),
        }

    @classmethod
    def check_prior(cls, parameter: str, column: str, prior: Any) -> None:
        if parameter != "mean":
            super().check_prior(parameter, column, prior)
        elif not (isinstance(prior, Prior) and prior.is_centre):
            check_scalar_prior(f"mean[{column}]", prior, positive=False)

    def __init__(self, columns: list[str], moments: Moments, priors: dict[str, list[Any]], estimate: str) -> None:
        super().__init__(columns, moments, priors, estimate)
        if not self.free["mean_strength"].any():
            del self.free["mean_strength"], self.dims["mean_strength"]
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
        elif is_family(variance, "InverseGamma"):
            spread = (0.0, 0.0) if flat else (variance["alpha"], variance["beta"])
        else:
            return None
        if not isinstance(mean, Prior):
            return mean, FIXED_WEIGHT, *spread
        if mean.is_centre and not isinstance(strength, Prior):
            return mean["mu"], 0.0 if flat else strength, *spread
        if is_family(mean, "Normal") and not isinstance(variance, Prior) and not isinstance(strength, Prior):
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
        power = alpha if self.estimate == "mle" else alpha + np.where(self.tied, 0.5, 0)
        if self.estimate == "flat map":
            power = power + 1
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
        sd = np.where(self.free["mean"], np.sqrt(variance / strength), 0)
        return {"mean": centre + sd * rng.standard_normal(shape), "variance": variance}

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

    def log_likelihood(self, values: Values) -> np.ndarray:
        data, variance = self.moments, values["variance"]
        return -0.5 * (
            np.log(2 * np.pi * variance) * data.n + ((values["mean"] - data.mean) ** 2 * data.n + data.m2) / variance
        )

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        values = super().draw_prior(rng, count)
        spread = np.where(self.tied, np.sqrt(values["variance"] / values["mean_strength"]), 0)
        return values | {"mean": values["mean"] + spread * rng.standard_normal(spread.shape)}

    def _strength(self, values: dict[str, Any]) -> Any:
        return values["mean_strength"] if "mean_strength" in self.dims else np.array(self.priors["mean_strength"])

    def _centres(self) -> np.ndarray:
        return np.array([prior["mu"] if tied else 0 for prior, tied in zip(self.priors["mean"], self.tied)])

    def log_prior(self, values: Values) -> np.ndarray:
        precision = self._strength(values) / values["variance"]
        conjugate = (np.log(precision) - precision * (values["mean"] - self._centres()) ** 2) / 2
        return super().log_prior(values) + conjugate[..., self.tied].sum(axis=(1, 2))

    def collapses(self, classes: list[str]) -> list[str]:
        flat = np.argwhere(self.point(self.moments)["variance"] == 0)
        return [f"{self.columns[j]} has variance 0 in class {classes[k]}" for k, j in flat]

    def _mean_pieces(self) -> list[Piece]:
        """Means whose prior follows the variance, and the others, if there are both."""
        if self.tied.all() or not self.tied.any():
            return []
        groups = {"conjugate": np.flatnonzero(self.tied), "other": np.flatnonzero(~self.tied)}
        return [
            Piece(f"{name}_mean", "mean", at, {f"{name}_feature": [self.columns[j] for j in at]})
            for name, at in groups.items()
        ]

    def pieces(self) -> list[Piece]:
        found = [piece for piece in super().pieces() if piece.source != "mean" or not self.tied.any()]
        if both := self._mean_pieces():
            at = both[1].positions
            priors, labels = [self.priors["mean"][j] for j in at], [self.columns[j] for j in at]
            found += [*both, *family_pieces("other_mean", priors, "other_feature", labels)]
        return found

    def declare(self) -> dict[str, Any]:
        import pymc as pm

        from howsure.inference.pymc_parts import declare, joined

        if not self.tied.any():
            return super().declare()
        dims, priors = ("class", self.dim), self.priors["mean"]
        values = {name: declare(name, self.priors[name], dims) for name in self.dims if name != "mean"}
        sd = pm.math.sqrt(values["variance"] / self._strength(values))
        if self.tied.all():
            return values | {"mean": pm.Normal("mean", self._centres(), sd, dims=dims)}

        def make(piece: Piece, own_dims: tuple) -> Any:
            at = piece.positions
            if self.tied[at[0]]:
                return pm.Normal(piece.name, self._centres()[at], sd[:, at], dims=own_dims)
            return declare(piece.name, [priors[j] for j in at], own_dims)

        return values | {"mean": joined("mean", np.zeros(self.moments.n.shape), dims, self._mean_pieces(), make)}

    def starts(self) -> dict[str, np.ndarray]:
        data = self.moments
        near = {
            "mean": np.where(data.n > 0, data.mean, self.pooled.mean),
            "variance": (data.m2 + self.spread**2) / (data.n + 1),
        }
        return {
            name: value
            for name, value in near.items()
            if all(isinstance(prior, Prior) and prior.name in _FREE_TO_START[name] for prior in self.priors[name])
        }

    def statistics_data(self) -> ModelData:
        dims, data = ("class", self.dim), self.moments
        observed: Arrays = {"feature_average": (dims, data.mean), "feature_squares": (dims, data.m2)}
        return ModelData({"feature_rows": (dims, data.n)}, observed)

    def observe_statistics(self, values: dict[str, Any], data: dict[str, Any]) -> None:
        """A class's average takes one row's share of the normalising constant, and its squared deviations the rest."""
        import pymc as pm

        def share(rows: Any, variance: Any, squares: Any) -> Any:
            return -0.5 * (rows * pm.math.log(2 * np.pi * variance) + squares / variance)

        dims, rows = ("class", self.dim), data["feature_rows"]
        pm.CustomDist(
            "feature_average",
            *(values["mean"], values["variance"], rows),
            dist=lambda mean, variance, n, size: pm.Normal.dist(
                mean, (variance / pm.math.where(n > 0, n, 1)) ** 0.5, size=size
            ),
            logp=lambda average, mean, variance, n: share(pm.math.minimum(n, 1), variance, n * (average - mean) ** 2),
            observed=data["feature_average_data"],
            dims=dims,
        )
        pm.CustomDist(
            "feature_squares",
            *(values["variance"], rows),
            dist=lambda variance, n, size: variance * pm.ChiSquared.dist(pm.math.maximum(n - 1, 1e-12), size=size),
            logp=lambda squares, variance, n: share(pm.math.maximum(n - 1, 0), variance, squares),
            observed=data["feature_squares_data"],
            dims=dims,
        )

    def observe_cells(self, name: str, term: int, values: dict[str, Any], labels: Any, data: dict[str, Any]) -> None:
        import pymc as pm

        mean, variance = values["mean"][labels, term], values["variance"][labels, term]
        pm.Normal(name, mean, pm.math.sqrt(variance), observed=data[f"{name}_data"], dims=f"{name}_row")

    def prior_summaries(self, prior: Values, rng: np.random.Generator) -> list[Summary]:
        found = self._average_summaries(prior["mean"], prior["variance"], rng)
        for j, name in enumerate(self.columns):
            rows = self.pooled.n[j]
            if rows > 1 and (real := np.sqrt(self.moments.m2[:, j].sum() / rows)):
                within = prior["variance"][..., j] @ self.moments.n[:, j] / rows
                simulated = np.sqrt(within * rng.chisquare(rows - 1, len(within)) / rows)
                found.append(Summary(name, f"class sd of {name}", real, simulated))
        return found

    def fitted_cdf(self, values: Values, column: str, k: int, x: np.ndarray) -> np.ndarray:
        own = self._own(values, column, k)
        return ndtr((x - own["mean"]) / np.sqrt(own["variance"] + 1e-300))
