"""The GP's parameters with their priors, and where the search for modes starts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from howsure.core.errors import InputError
from howsure.core.priors import Prior, PriorBook, log_normal
from howsure.gp.covariance import Covariance
from howsure.gp.inputs import Inputs
from howsure.inference.space import Parameter, check_scalar_prior


def resolve_parameters(
    covariance: Covariance,
    inputs: Inputs,
    y: np.ndarray,
    mean: str,
    priors: Mapping[str, Any] | None,
    keep_priors: bool,
) -> list[Parameter]:
    """Every parameter's final prior: the user's, else the kernel expression's, else the default.

    Without `keep_priors` (maximum likelihood), only fixed values are kept, and the defaults just scale the search.
    """
    offset = 0.0 if mean == "zero" else float(y.mean())
    scale = float(np.sqrt(np.mean((y - offset) ** 2))) or abs(offset) or 1.0
    # name -> (dim, labels, default priors, the kernel expression's prior)
    table: dict[str, tuple[str | None, list[str] | None, list[Any], Any]] = {}
    for factor in covariance.factors:
        items = [inputs.items[j] for j in factor.columns]
        labels = [item.name for item in items]
        dim = "input" if labels == inputs.names else f"{factor.name}_input"
        for name, defaults in factor.leaf.default_priors(items, len(y)).items():
            shape = (dim, labels) if name in factor.leaf.column_parameters else (None, None)
            table[factor.prefix + name] = (*shape, defaults, factor.leaf.priors.get(name))
    several = len(covariance.terms) > 1
    for name, term in zip(covariance.amplitudes, covariance.terms):
        given = [p["amplitude"] for j in term if "amplitude" in (p := covariance.factors[j].leaf.priors)]
        if len(given) > 1:
            raise InputError("A product of kernels has one amplitude. State it on one of its factors.")
        default: Any = log_normal(scale / 2, 1.5) if several else log_normal(scale, 1.0)
        table[name] = (None, None, [default], given[0] if given else None)
    noise_scale = float(y.std()) or scale
    table["noise"] = (None, None, [log_normal(noise_scale / 4, 1.2)], None)
    table["noise_variance"] = (None, None, [log_normal((noise_scale / 4) ** 2, 2.4)], None)
    if mean != "zero":
        table["intercept"] = (None, None, [Prior("Normal", mu=offset, sigma=2 * scale)], None)
    if mean == "linear":
        items = [inputs.items[j] for j in inputs.measured]
        if not items:
            raise InputError("A linear mean needs a numeric or date input.")
        defaults = [Prior("Normal", mu=0, sigma=scale / item.sd) for item in items]
        table["slope"] = ("slope_input", [item.name for item in items], defaults, None)

    book = PriorBook(priors, {name: entry[1] or () for name, entry in table.items()})
    on_variance = book.get("noise_variance", None, None) is not None
    if on_variance and book.get("noise", None, None) is not None:
        raise InputError("Give a prior for noise or for noise_variance, not both.")
    del table["noise" if on_variance else "noise_variance"]
    parameters = []
    for name, (dim_name, columns, defaults, stated) in table.items():
        specs = []
        for j, default in enumerate(defaults):
            spec = book.get(name, columns[j] if columns else None, default if stated is None else stated)
            spec = spec[j] if isinstance(spec, list) and len(spec) == len(defaults) else spec
            specs.append(
                default if isinstance(spec, Prior) and isinstance(default, Prior) and not keep_priors else spec
            )
        parameters.append(Parameter(name, specs, dim_name, columns, positive=name not in ("intercept", "slope")))
        for label, spec in zip(parameters[-1].element_names(), specs):
            check_scalar_prior(label, spec, parameters[-1].positive, name.startswith("noise"))
    return parameters
