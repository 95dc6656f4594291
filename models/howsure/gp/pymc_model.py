"""The GP as PyMC models: the textbook one, and the same with the fast solver behind its log density."""

from dataclasses import dataclass
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from howsure.core.limits import check_limit
from howsure.gp.likelihood import Marginal
from howsure.gp.model_data import rows_data
from howsure.gp.observations.base import Gaussian
from howsure.gp.observations.latent import Latent
from howsure.gp.rows import Rows
from howsure.gp.spec import Spec
from howsure.inference.pymc_parts import LikelihoodOp, ModelSampler, add_data, declare_all
from howsure.inference.target import Likelihood


class _Mean(pm.gp.mean.Mean):
    def __init__(self, function: Any) -> None:
        self.function = function

    def __call__(self, X: Any) -> Any:
        return self.function(pt.as_tensor(X))


class _Noise(pm.gp.cov.BaseCovariance):
    """White noise whose variance is a function of the rows."""

    def __init__(self, variances: Any) -> None:
        self.variances = variances

    def diag(self, X: Any) -> Any:
        return self.variances(X) * pt.ones(X.shape[0])

    def full(self, X: Any, Xs: Any = None) -> Any:
        return pt.diag(self.diag(X)) if Xs is None else pt.zeros((X.shape[0], Xs.shape[0]))


@dataclass
class _Parts:
    """The priors, data, mean and covariance of the open model. X is in the user's units, and is encoded inside."""

    spec: Spec

    def __post_init__(self) -> None:
        spec = self.spec
        self.variables = declare_all(spec.parameters)
        for name, (_, value) in spec.observation.derived(self.variables).items():
            self.variables[name] = pm.Deterministic(name, value)
        self.data = add_data(rows_data(spec, spec.rows))
        self.X, self.y = self.data["X"], self.data["y_data"]
        self.known = self.data.get("known_variance", pt.zeros_like(self.y))
        empty = self.data.get("empty")
        self.variables["gap_variances"] = 0.0 if empty is None else empty @ self.variables["gap_noise"] ** 2
        self.variables["gap_shifts"] = 0.0 if empty is None else empty @ self.variables["gap_shift"]
        self.by_row = pt.concatenate([self.known[:, None], *([] if empty is None else [empty])], axis=1)

    def encode(self, X: Any) -> Any:
        return self.spec.inputs.from_numbers(pt.as_tensor(X), pt)

    def mean(self, X: Any) -> Any:
        spec, level = self.spec, self.variables.get("intercept", 0.0) * pt.ones(X.shape[0])
        if spec.mean != "linear":
            return level
        return (
            level
            + self.encode(X)[:, [spec.inputs.places[j].start for j in spec.inputs.measured]] @ self.variables["slope"]
        )

    def functions(self) -> dict[str, Any]:
        """The arguments of a `pm.gp` class."""
        covariance, width = self.spec.covariance, self.spec.rows.X.shape[1]
        factors = [
            f.leaf.twin(pm.gp.cov, f.values(self.variables), width, f.index.tolist()) for f in covariance.factors
        ]
        terms = [
            self.variables[amplitude] ** 2 * reduce(mul, (factors[j] for j in term))
            for term, amplitude in zip(covariance.terms, covariance.amplitudes)
        ]
        warped = pm.gp.cov.WarpedInput(len(self.spec.inputs.items), reduce(add, terms), self.encode)
        return {"mean_func": _Mean(self.mean), "cov_func": warped}


def _latent(parts: _Parts, observation: Latent) -> Any:
    gp = pm.gp.Latent(**parts.functions())
    curve = gp.prior("curve", parts.X, jitter=observation.jitter(parts.spec.rows), dims="row")
    observation.pymc_likelihood("y", curve, parts.variables, observed=parts.y, dims="row")
    return gp


def _marginal(parts: _Parts, observation: Gaussian, fast: bool) -> Any:
    parts.variables |= observation.pymc_hidden(parts.variables)
    fast = fast and not observation.hidden

    def variances(X: Any) -> Any:
        """New rows, for `gp.conditional`, have no known noise."""
        known, y = (parts.known, parts.y) if X is parts.X else (0.0, None)
        return observation.pymc_variances(parts.variables, parts.encode(X), known, y)

    def mean(X: Any) -> Any:
        return parts.mean(X) + parts.variables["gap_shifts"] if X is parts.X else parts.mean(X)

    gp, noise = pm.gp.Marginal(**parts.functions() | {"mean_func": _Mean(mean)}), _Noise(variances)
    transform = observation.pymc_transform(parts.variables)
    if transform is None and not fast:
        gp.marginal_likelihood("y", X=parts.X, y=parts.y, sigma=noise, jitter=0, dims="row")
        return gp
    spec, names = parts.spec, list(parts.spec.space.slices)
    gp.X, gp.y, gp.sigma = parts.X, transform[0](parts.y) if transform else parts.y, noise

    def transform_of(flat: Any) -> Any:
        by_name = {
            p.name: flat[spec.space.slices[p.name]] if p.dim else flat[spec.space.slices[p.name].start]
            for p in spec.parameters
        }
        return observation.pymc_transform(by_name)

    def draw(mean: Any, cov: Any, flat: Any, X: Any, by_row: Any, size: Any) -> Any:
        targets = pm.MvNormal.dist(mean, cov)
        return transform_of(flat)[1](targets) if transform else targets

    def log_density(y: Any, mean: Any, cov: Any, flat: Any, X: Any, by_row: Any) -> Any:
        if fast:
            return LikelihoodOp(_Likelihoods(spec), spec.space)(flat, X, y, by_row)[0]
        forward, _, log_jacobian = transform_of(flat)
        return pm.logp(pm.MvNormal.dist(mean, cov), forward(y)) + log_jacobian(y).sum()

    flat = pt.concatenate([pt.atleast_1d(parts.variables[name]) for name in names])
    pm.CustomDist(
        "y",
        *(gp.mean_func(parts.X), gp.cov_func(parts.X) + noise(parts.X), flat, parts.X, parts.by_row),
        dist=draw,
        logp=log_density,
        signature="(n),(n,n),(p),(n,d),(n,e)->(n)",
        observed=parts.y,
        dims="row",
    )
    return gp


class _Likelihoods:
    """The fit's own likelihood for its training rows, and the exact one for any rows that pm.set_data puts in."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.training = (spec.inputs.as_numbers(spec.rows.X), spec.rows.y, np.c_[spec.rows.known, spec.rows.empty])

    def __call__(self, X: np.ndarray, y: np.ndarray, by_row: np.ndarray) -> Likelihood:
        """`by_row` has the known variances, and then `Rows.empty`."""
        if self.spec.sites is None and all(map(np.array_equal, (X, y, by_row), self.training)):
            return self.spec.marginal
        check_limit("rows for the exact GP", len(y))
        return Marginal(
            self.spec.problem_for(Rows(self.spec.inputs.from_numbers(X), y, by_row[:, 0], by_row[:, 1:] > 0)).solver()
        )


def _model(spec: Spec, fast: bool) -> pm.Model:
    with pm.Model(model=None) as model:
        parts, observation = _Parts(spec), spec.observation
        if isinstance(observation, Gaussian):
            model.gp = _marginal(parts, observation, fast)
        elif isinstance(observation, Latent):
            model.gp = _latent(parts, observation)
    return model


def fast_model(spec: Spec) -> pm.Model:
    return _model(spec, fast=True)


def plain_model(spec: Spec) -> pm.Model:
    return _model(spec, fast=False)


def sampler(spec: Spec, threads: int | None) -> ModelSampler:
    return ModelSampler(fast_model(spec), spec.space, spec.as_draws, spec.observation.hidden, threads)
