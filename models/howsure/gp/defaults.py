"""The GP's parameters, each with its final prior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from howsure.core.errors import InputError
from howsure.core.outliers import far_cells
from howsure.core.priors import Prior, PriorBook, log_normal
from howsure.gp.covariance import Covariance
from howsure.gp.inputs import Inputs
from howsure.gp.kernels.series import LINE, NOISE, POWER, Fading
from howsure.gp.observations.base import Observation
from howsure.gp.rows import Rows
from howsure.inference.space import Parameter


def _kernel_parameters(
    covariance: Covariance, inputs: Inputs, rows: int, scale: float
) -> tuple[list[Parameter], dict[str, Any]]:
    """With default priors, and the priors that the kernel's expression states."""
    parameters, stated = [], {}
    for factor in covariance.factors:
        items = [inputs.items[j] for j in factor.columns]
        labels = [item.name for item in items]
        dim = "input" if labels == inputs.names else f"{factor.name}_input"
        for name, priors in factor.leaf.default_priors(items, rows).items():
            by_column = name in factor.leaf.column_parameters
            parameters.append(Parameter(factor.prefix + name, priors, *((dim, labels) if by_column else (None, None))))
            if name in factor.leaf.priors:
                stated[factor.prefix + name] = factor.leaf.priors[name]
    # A term of a sum may carry nearly all of the variation, or nearly none.
    amplitude = log_normal(scale / 2, 1.5) if len(covariance.terms) > 1 else log_normal(scale, 1.0)
    for name, term in zip(covariance.amplitudes, covariance.terms):
        parameters.append(Parameter(name, [amplitude]))
        leaves = [covariance.factors[j].leaf for j in term]
        given = [leaf.priors["amplitude"] for leaf in leaves if "amplitude" in leaf.priors]
        if len(given) > 1:
            raise InputError("A product of kernels has one amplitude. State it on one of its factors.")
        if given:
            stated[name] = given[0]
    return parameters, stated


def _for_a_series(
    parameters: list[Parameter], covariance: Covariance, inputs: Inputs, rows: Rows, targets: np.ndarray
) -> list[Parameter]:
    """With the priors that suit a series, if the kernel is one's. They go by the spread within each group."""
    fading = [factor for factor in covariance.factors if isinstance(factor.leaf, Fading)]
    if not fading:
        return parameters
    kept = ~far_cells(targets)
    series, times = pd.Series(targets[kept]), rows.X[kept, fading[0].index[0]]
    groups = series.iloc[order := np.argsort(times, kind="stable")].groupby(inputs.groups_of(rows.X[kept])[order])
    sd = float((series - groups.transform("mean")).std()) or float(series.std()) or 1.0
    step_sd = float(np.fmax(groups.diff().std(), sd / len(series)))
    priors = {"noise": NOISE.prior(sd, step_sd), "power": POWER}
    for name, term in zip(covariance.amplitudes, covariance.terms):
        for factor in (covariance.factors[j] for j in term):
            if isinstance(factor.leaf, Fading):
                priors[name] = factor.leaf.size.prior(sd, step_sd)
            elif factor.leaf.kind == "linear" and factor.columns == fading[0].columns:
                priors[name] = LINE.prior(sd, step_sd)
    return [replace(p, priors=[priors[p.name]]) if p.name in priors else p for p in parameters]


def _mean_parameters(mean: str, inputs: Inputs, centre: float, scale: float) -> list[Parameter]:
    if mean == "zero":
        return []
    parameters = [Parameter("intercept", [Prior("Normal", mu=centre, sigma=2 * scale)], positive=False)]
    if mean == "linear":
        if not (items := [inputs.items[j] for j in inputs.measured]):
            raise InputError("A linear mean needs a numeric or date input.")
        slopes = [Prior("Normal", mu=0, sigma=scale / item.sd) for item in items]
        parameters.append(Parameter("slope", slopes, "slope_input", [item.name for item in items], positive=False))
    return parameters


def resolve_parameters(
    covariance: Covariance,
    inputs: Inputs,
    observation: Observation,
    rows: Rows,
    mean: str,
    priors: Mapping[str, Any] | None,
    keep_priors: bool,
) -> list[Parameter]:
    """Every parameter's final prior: the user's, else the kernel expression's, else the default.

    Without `keep_priors` (maximum likelihood), only fixed values are kept, and the defaults just scale the search.
    """
    targets = observation.typical_form(rows).targets
    targets = targets[~far_cells(targets)]
    centre = 0.0 if mean == "zero" else float(targets.mean())
    scale = float(np.sqrt(np.mean((targets - centre) ** 2))) or abs(centre) or 1.0
    defaults, stated = _kernel_parameters(covariance, inputs, len(rows), scale)
    named = [str(key).strip() for key in priors] if isinstance(priors, Mapping) else []
    defaults += observation.parameters(float(targets.std()) or scale, named)
    defaults = _for_a_series(defaults, covariance, inputs, rows, observation.typical_form(rows).targets)
    defaults += _mean_parameters(mean, inputs, centre, scale)
    book = PriorBook(priors, {p.name: p.labels or () for p in defaults})

    def final(parameter: Parameter, j: int) -> Any:
        default = parameter.priors[j]
        spec = book.get(
            parameter.name, parameter.labels[j] if parameter.labels else None, stated.get(parameter.name, default)
        )
        if isinstance(spec, list) and len(spec) == len(parameter.priors):
            return spec[j]
        return default if isinstance(spec, Prior) and isinstance(default, Prior) and not keep_priors else spec

    parameters = [replace(p, priors=[final(p, j) for j in range(len(p.priors))]) for p in defaults]
    for parameter in parameters:
        parameter.check()
    return parameters
