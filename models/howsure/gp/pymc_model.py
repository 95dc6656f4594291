"""The GP as PyMC models: the fast one that defines it, and the textbook one."""

from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from howsure.gp.state import GPState
from howsure.inference.pymc_parts import add_likelihood, declare_all


class _RowNoise(pm.gp.cov.BaseCovariance):
    """White noise with its own variance for each training row."""

    def __init__(self, variances: Any) -> None:
        self.variances = variances

    def diag(self, X: Any) -> Any:
        return self.variances

    def full(self, X: Any, Xs: Any = None) -> Any:
        return pt.diag(self.variances) if Xs is None else pt.zeros((X.shape[0], Xs.shape[0]))


def _priors(state: GPState) -> dict[str, Any]:
    variables = declare_all(state.parameters)
    if "noise_variance" in variables:
        variables["noise"] = pm.Deterministic("noise", pt.sqrt(variables["noise_variance"]))
    return variables


def fast_model(state: GPState) -> pm.Model:
    """The priors, and the solver's marginal likelihood with its hand-derived gradient as one Op."""
    with pm.Model(model=None) as model:
        add_likelihood(state.marginal, state.space, _priors(state))
    return model


def plain_model(state: GPState) -> pm.Model:
    """The same priors with pm.gp.Marginal on the observed rows."""
    with pm.Model(coords={"row": np.arange(len(state.y))}, model=None) as model:
        variables = _priors(state)
        factors = [
            f.leaf.twin(pm.gp.cov, f.values(variables), state.X.shape[1], f.index.tolist())
            for f in state.covariance.factors
        ]
        terms = [
            variables[amplitude] ** 2 * reduce(mul, (factors[j] for j in term))
            for term, amplitude in zip(state.covariance.terms, state.covariance.amplitudes)
        ]
        mean = pm.gp.mean.Zero() if state.mean == "zero" else pm.gp.mean.Constant(variables["intercept"])
        if state.mean == "linear":
            measured = [state.inputs.places[j].start for j in state.inputs.measured]
            mean = pm.gp.mean.Linear(
                pt.zeros(state.X.shape[1])[measured].set(variables["slope"]), variables["intercept"]
            )
        gp = pm.gp.Marginal(mean_func=mean, cov_func=reduce(add, terms))
        noise = _RowNoise(variables["noise"] ** 2 + state.known) if state.known.any() else variables["noise"]
        gp.marginal_likelihood("y", X=state.X, y=state.y, sigma=noise, jitter=0, dims="row")
    return model
