"""Columns that are Normal together, with one covariance for all classes or one for each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from howsure.inference.model_data import Arrays, ModelData
from howsure.naive_bayes.blocks.added import Added
from howsure.naive_bayes.blocks.base import LeftOut, Values
from howsure.naive_bayes.blocks.coding import Coding
from howsure.naive_bayes.blocks.normal_wishart import NormalWishart, by_gaps, freedom, likeliest_strength
from howsure.naive_bayes.statistics import Labelled

MEAN_STRENGTH = 0.1  # in rows
_RIDGE = 1e-7  # keeps maximum likelihood's covariance invertible


def _lower(precision: Any) -> Any:
    """The covariance's Cholesky factor. PyMC's MvNormal fails on a batch of precisions."""
    import pytensor.tensor as pt

    return pt.linalg.cholesky(pt.linalg.inv(precision))


@dataclass(eq=False)
class Covariance(Added):
    """Its numbers are those of the codings, less `origin` and over `unit`. Only rows without a gap are counted."""

    formula = "MultivariateNormal(centre[c], covariance)"
    origin: np.ndarray
    unit: np.ndarray
    rows: np.ndarray  # (K,)
    average: np.ndarray  # (K, d)
    scatter: np.ndarray  # (K, d, d), or (1, d, d) if the covariance is shared
    typical: np.ndarray  # (d, d): the covariance that the prior is centred on
    strength: float  # of that prior, in rows

    @classmethod
    def of(cls, name: str, codings: list[Coding], x: np.ndarray, labelled: Labelled, is_shared: bool) -> "Covariance":
        """A shared covariance shrinks towards independence, and the classes' own towards the shared one."""
        whole = ~np.isnan(x).any(axis=1) & (labelled.weights > 0)
        x, labels, weights = x[whole], labelled.labels[whole], labelled.weights[whole]
        origin = x[0] + weights @ (x - x[0]) / weights.sum()
        unit = np.sqrt(weights @ (x - origin) ** 2 / weights.sum())
        unit[unit == 0] = 1
        z, rows = (x - origin) / unit, np.bincount(labels, weights, labelled.classes)
        average = Labelled(labels, weights, len(rows)).members() @ z / np.where(rows > 0, rows, 1)[:, None]
        gaps = (z - average[labels]) * np.sqrt(weights)[:, None]
        scatter, degrees = (gaps.T @ gaps)[None], np.maximum(rows - 1, 0)
        typical = np.diag((scatter[0].diagonal() + 1) / (degrees.sum() + 1))
        strength = likeliest_strength(scatter, degrees.sum(keepdims=True), typical)
        if not is_shared:
            typical = (scatter[0] + strength * typical) / (degrees.sum() + strength)
            scatter = np.array([(own := gaps[labels == k]).T @ own for k in range(len(rows))])
            strength = likeliest_strength(scatter, degrees, typical)
        return cls(name, tuple(codings), origin, unit, rows, average, scatter, typical, strength)

    @cached_property
    def coords(self) -> dict[str, list[str]]:  # type: ignore[override]
        axes = [name for coding in self.codings for name in coding.axis_names]
        return {self.named("axis"): axes, self.named("other_axis"): axes}

    @property
    def is_shared(self) -> bool:
        return len(self.scatter) == 1

    def _as_in_pymc(self, matrices: np.ndarray) -> np.ndarray:
        """There, a shared matrix has no axis for the classes."""
        return matrices[..., 0, :, :] if self.is_shared else matrices

    @property
    def _variables(self) -> dict[str, tuple[str, ...]]:
        axis, other = self.coords
        return {
            self.named("precision"): ("class", axis, other)[self.is_shared :],
            self.named("centre"): ("class", axis),
        }

    @property
    def classes(self) -> int:
        return len(self.rows)

    @property
    def _freedom(self) -> int:
        return freedom(self.strength, len(self.origin))

    @property
    def prior_text(self) -> str:
        centre = "independence" if self.is_shared else "the shared covariance"
        return f"InverseWishart(nu={self._freedom}), centred on {centre} with strength {self.strength:.3g}"

    def with_prior_times(self, factor: float) -> "Covariance":
        return replace(self, strength=self.strength * factor)

    def evidence_given(self, data: np.ndarray, rows: Labelled, at: np.ndarray) -> np.ndarray:
        if not rows.weights @ ~np.isnan(data).any(axis=1) > 0:
            return np.zeros((len(at), self.classes, 1))
        own = replace(self.of(self.name, list(self.codings), data, rows, self.is_shared), estimate=self.estimate)
        return own.evidence(own.standardised(data[at]))

    def _by_covariance(self, by_class: np.ndarray) -> np.ndarray:
        return by_class.sum(axis=0, keepdims=True) if self.is_shared else by_class

    @cached_property
    def _posterior(self) -> NormalWishart:
        kappa, nu, scale = MEAN_STRENGTH, self._freedom, self.strength * self.typical
        if self.estimate == "mle":
            kappa, nu, scale = _RIDGE, 0, _RIDGE * self.rows.sum() * np.eye(len(self.origin))
        share = self.rows / (self.rows + kappa)
        pulled = (self.average * np.sqrt(kappa * share)[:, None]).reshape(len(self.scatter), -1, len(self.origin))
        scale = scale + self.scatter + pulled.mT @ pulled
        return NormalWishart(
            self.average * share[:, None], self.rows + kappa, scale, nu + self._by_covariance(self.rows)
        )

    @property
    def _extra(self) -> float | None:
        """What a point estimate adds to nu. MAP is the mode under the measure that no change of axes alters."""
        means = len(self.rows) // len(self.scatter)
        return {"mle": 0, "map": means, "flat map": means + len(self.origin) + 1}.get(self.estimate)

    def standardised(self, numbers: np.ndarray) -> np.ndarray:
        return ((numbers - self.origin) / self.unit).clip(-1e50, 1e50)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        return self.standardised(np.hstack([coding.numbers(frame) for coding in self.codings]))

    def evidence(self, data: np.ndarray, left_out: LeftOut | None = None) -> np.ndarray:
        return self._posterior.log_density(data, left_out, self._extra)[..., None]

    def posterior_draws(self, count: int) -> Values:
        posterior = self._posterior
        if self._extra is not None:
            precision = np.linalg.inv(posterior.scale) * np.maximum(posterior.nu + self._extra, 1)[:, None, None]
            found = [np.broadcast_to(each, (count, *each.shape)) for each in (precision, posterior.centre)]
        else:
            drawn = posterior.draw(self._rng(), count)
            found = [
                drawn.root @ drawn.root.mT,
                np.linalg.solve(drawn.root.mT, drawn.mean.mT).mT.reshape(count, *self.average.shape),
            ]
        return dict(zip(self._variables, (self._as_in_pymc(found[0]), found[1])))

    def summed(self, values: Values, weights: np.ndarray, depth: float = np.inf) -> Callable[[np.ndarray], np.ndarray]:
        drawn = self._posterior.draw(self._rng(), len(weights))
        whole = drawn.coefficients()

        def evidence(x: np.ndarray) -> np.ndarray:
            result = np.zeros((len(x), *whole.shape[1:]))
            for rows, gaps in by_gaps(x):
                coefficients = drawn.without(gaps).coefficients() if len(gaps) else whole
                result[rows] = np.tensordot(drawn.features(np.nan_to_num(x[rows])), coefficients, 1)
            return result * weights[:, 0]

        return evidence

    def declare(self) -> dict[str, Any]:
        import pymc as pm

        (name, dims), (mean, mean_dims) = self._variables.items()
        precision = pm.Wishart(name, self._freedom, np.linalg.inv(self.strength * self.typical), dims=dims)
        origin = np.zeros(self.average.shape)
        return {
            name: precision,
            mean: pm.MvNormal(mean, origin, chol=_lower(MEAN_STRENGTH * precision), dims=mean_dims),
        }

    def statistics_data(self) -> ModelData:
        dims, mean_dims = self._variables.values()
        observed: Arrays = {
            self.named("average"): (mean_dims, self.average),
            self.named("scatter"): (dims, self._as_in_pymc(self.scatter)),
        }
        return ModelData({self.named("whole_rows"): (("class",), self.rows)}, observed)

    def observe_statistics(self, values: dict[str, Any], data: dict[str, Any]) -> None:
        """The averages take their squared distances, and the scatter the rest. Each is spread over its elements."""
        import pymc as pm
        import pytensor.tensor as pt

        (precision, mean), (dims, mean_dims) = (values[name] for name in self._variables), self._variables.values()
        rows, axes = data[self.named("whole_rows")], len(self.origin)

        def of_average(average: Any, mean: Any, precision: Any, n: Any) -> Any:
            return -n[:, None] / 2 * (average - mean) * (precision * (average - mean)[:, None]).sum(axis=2)

        def of_scatter(scatter: Any, precision: Any, n: Any) -> Any:
            return ((n * pt.linalg.slogdet(precision)[1])[..., None, None] / axes**2 - precision * scatter) / 2

        pm.CustomDist(
            self.named("average"),
            *(mean, precision, rows),
            dist=lambda mean, precision, n, size: pm.MvNormal.dist(
                mean, chol=_lower(pt.maximum(n, 1)[:, None, None] * precision)
            ),
            logp=of_average,
            observed=data[f"{self.named('average')}_data"],
            dims=mean_dims,
        )
        pm.CustomDist(
            self.named("scatter"),
            *(precision, rows.sum() if self.is_shared else rows),
            dist=lambda precision, n, size: pm.Wishart.dist(
                pt.maximum(n - len(self.rows) // len(self.scatter), axes).round().astype("int64"),
                pt.linalg.inv(precision),
            ),
            logp=of_scatter,
            observed=data[f"{self.named('scatter')}_data"],
            dims=dims,
        )

    def cells_data(self, name: str, encoded: np.ndarray, term: int) -> ModelData:
        rows, row = np.flatnonzero(~np.isnan(encoded).any(axis=1)), f"{name}_row"
        return ModelData({f"{name}_rows": ((row,), rows)}, {name: ((row, self.named("axis")), encoded[rows])})

    def observe_cells(self, name: str, term: int, values: dict[str, Any], labels: Any, data: dict[str, Any]) -> None:
        import pymc as pm

        precision, mean = (values[each] for each in self._variables)
        lower = _lower(precision) if self.is_shared else _lower(precision)[labels]
        pm.MvNormal(
            name, mean[labels], chol=lower, observed=data[f"{name}_data"], dims=(f"{name}_row", self.named("axis"))
        )
