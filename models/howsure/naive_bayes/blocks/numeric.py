"""What blocks share whose columns are numbers, each summed up by its count, mean and squared deviations."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from howsure.core.priors import Prior
from howsure.inference.model_data import ModelData
from howsure.inference.pieces import Piece, family_pieces
from howsure.inference.space import Parameter, Space, check_scalar_prior, log_prior
from howsure.naive_bayes.blocks.base import Block, LeftOut, Priors, Summary, Values
from howsure.naive_bayes.statistics import ColumnMoments, Labelled, Moments, numeric_matrix, refuse_infinite


def is_family(prior: Any, name: str) -> bool:
    return isinstance(prior, Prior) and prior.is_standard and prior.name == name


class Numeric(Block):
    cells, statistics, has_shape = "number", ColumnMoments, True
    dim: ClassVar[str]
    cell_type: ClassVar[type] = float

    def __init__(self, columns: list[str], moments: Moments, priors: dict[str, list[Any]], estimate: str) -> None:
        self.columns, self.moments, self.priors, self.estimate = columns, moments, priors, estimate
        self.pooled = moments.pooled()
        self.free = {name: np.array([isinstance(spec, Prior) for spec in specs]) for name, specs in priors.items()}
        self.dims, self.coords = {name: ["class", self.dim] for name in self.free}, {self.dim: columns}

    @classmethod
    def tally(cls, frame: pd.DataFrame, rows: Labelled, cores: int | None) -> ColumnMoments:
        return ColumnMoments(list(frame.columns), Moments.of(frame, rows, cores))

    @classmethod
    def check_prior(cls, parameter: str, column: str, prior: Any) -> None:
        check_scalar_prior(f"{parameter}[{column}]", prior, positive=True)

    @classmethod
    def build(cls, statistics: ColumnMoments, priors: Priors, estimate: str, seed: int, number: int) -> list[Block]:
        own = {name: [priors[name][column] for column in statistics.columns] for name in cls.parameters}
        return [cls(statistics.columns, statistics.moments, own, estimate)]

    def density(self, values: Values, x: np.ndarray) -> np.ndarray:
        """log p(x | parameters), elementwise."""
        raise NotImplementedError

    def predictive(self, moments: Moments, x: np.ndarray) -> np.ndarray:
        """log p(x | rows with these moments), with the parameters integrated out."""
        raise NotImplementedError

    def point(self, moments: Moments) -> Values:
        """The point estimate from rows with these moments."""
        raise NotImplementedError

    def linear_form(self, values: Values) -> tuple[Callable[[np.ndarray], list[np.ndarray]], list[np.ndarray]] | None:
        """The log density as a sum of functions of x times (S, K, T) coefficients, but for terms free of the class.

        With this, intervals take one matrix product.
        """
        return None

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        part = frame if list(frame.columns) == self.columns else frame[self.columns]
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
            row = Moments(
                np.where(np.isnan(data), 0, -left_out.weights[:, None]), np.nan_to_num(data), np.zeros_like(data)
            )
            result[np.arange(len(data)), left_out.labels] = self._score(self.moments[left_out.labels] + row, data)
        return result

    def by_term(self, values: Values, data: np.ndarray) -> np.ndarray:
        x = data[:, None, :, None]
        with np.errstate(all="ignore"):
            return np.where(
                np.isnan(x), 0, self.density({name: np.moveaxis(values[name], 0, -1) for name in self.dims}, x)
            )

    def summed(self, values: Values, weights: np.ndarray, depth: float = np.inf) -> Callable[[np.ndarray], np.ndarray]:
        if (form := self.linear_form(values)) is None:
            return super().summed(values, weights)
        design, parts = form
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

    def pieces(self) -> list[Piece]:
        return [piece for name in self.dims for piece in family_pieces(name, self.priors[name], self.dim, self.columns)]

    def declare(self) -> dict[str, Any]:
        from howsure.inference.pymc_parts import declare

        return {name: declare(name, self.priors[name], dims) for name, dims in self.dims.items()}

    def cells_data(self, name: str, encoded: np.ndarray, term: int) -> ModelData:
        rows, dims = np.flatnonzero(~np.isnan(encoded[:, term])), (f"{name}_row",)
        return ModelData({f"{name}_rows": (dims, rows)}, {name: (dims, encoded[rows, term].astype(self.cell_type))})

    def _average_summaries(self, means: np.ndarray, variances: np.ndarray, rng: np.random.Generator) -> list[Summary]:
        """Each column's average, from a cell's (S, K, T) mean and variance under the priors."""
        found = []
        for j, name in enumerate(self.columns):
            if (rows := self.pooled.n[j]) > 1:
                shares = self.moments.n[:, j] / rows
                simulated = rng.normal(means[..., j] @ shares, np.sqrt(variances[..., j] @ shares / rows))
                found.append(Summary(name, f"mean of {name}", self.pooled.mean[j], simulated))
        return found

    def _own(self, values: Values, column: str, k: int) -> Values:
        """One column's draws in one class, each (S, 1)."""
        return {name: values[name][:, k, self.columns.index(column), None] for name in self.dims}

    def fitted_density(self, values: Values, column: str, k: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            return x, self.density(self._own(values, column, k), x)
