"""The GP's parameters with their priors, and where the search for modes starts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from howsure.core.errors import InputError
from howsure.core.priors import Prior, PriorBook
from howsure.gp.covariance import Covariance, Factor
from howsure.gp.inputs import Input, Inputs
from howsure.inference.space import Parameter, Theta, check_scalar_prior
from howsure.inference.target import Target
from howsure.kernels import Linear, Periodic


def _log_normal(median: float, sigma: float) -> Prior:
    return Prior("LogNormal", mu=np.log(median), sigma=sigma)


def _between(low: float, high: float, least_sigma: float) -> Prior:
    """A LogNormal with about 95% of its mass between the two."""
    return _log_normal(np.sqrt(low * high), max(np.log(high / low) / 4, least_sigma))


def _column_default(name: str, factor: Factor, item: Input, rows: int) -> Prior | float:
    count, extent = len(factor.columns), item.high - item.low
    if isinstance(factor.leaf, Linear):
        return float(item.sd * np.sqrt(count))
    if name == "period":
        return _between(2 * extent / (item.distinct - 1), extent, 0.75)
    if isinstance(factor.leaf, Periodic):
        return _log_normal(np.sqrt(count), 0.75)
    # Data say nothing about scales below the gap between neighbours, or far above the diagonal of their box.
    gap = 1.0 if item.kind == "categorical" else extent / min(item.distinct - 1, rows ** (1 / count))
    return _between(gap, 2 * extent * np.sqrt(count), 0.75 if count == 1 else 1.0)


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
        for name in factor.leaf.parameters:
            stated = factor.leaf.priors.get(name)
            if name == "alpha":
                table[factor.prefix + name] = (None, None, [_log_normal(1.5, 1.0)], stated)
            else:
                defaults: list[Any] = [_column_default(name, factor, item, len(y)) for item in items]
                table[factor.prefix + name] = (dim, labels, defaults, stated)
    several = len(covariance.terms) > 1
    for name, term in zip(covariance.amplitudes, covariance.terms):
        given = [p["amplitude"] for j in term if "amplitude" in (p := covariance.factors[j].leaf.priors)]
        if len(given) > 1:
            raise InputError("A product of kernels has one amplitude. State it on one of its factors.")
        default: Any = _log_normal(scale / 2, 1.5) if several else _log_normal(scale, 1.0)
        table[name] = (None, None, [default], given[0] if given else None)
    noise_scale = float(y.std()) or scale
    table["noise"] = (None, None, [_log_normal(noise_scale / 4, 1.2)], None)
    table["noise_variance"] = (None, None, [_log_normal((noise_scale / 4) ** 2, 2.4)], None)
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


def starting_points(
    target: Target, covariance: Covariance, X: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The prior's centre, a wiggly and exact curve, a smooth and noisy one, and the best of some prior draws."""
    space = target.space
    names = np.array([name.partition("[")[0] for name in space.names])
    lengths, noise = np.char.endswith(names, "lengthscale"), np.char.startswith(names, "noise")
    designed = np.array([0.0, -1.3, 1.2])[:, None] * (lengths + 0.9 * noise)
    # The terms of a sum can swap roles, and each way is a mode. Let each in turn carry the slow, large trend.
    terms = [[covariance.factors[j] for j in term] for term in covariance.terms]
    seasonal = [any(isinstance(factor.leaf, Periodic) for factor in term) for term in terms]
    for leader in (t for t in range(min(len(terms), 6)) if len(terms) > 1 and not seasonal[t]):
        roles = np.zeros(space.size)
        for t, term in enumerate(terms):
            slow = [factor.prefix + "lengthscale" for factor in term if not isinstance(factor.leaf, Periodic)]
            roles[np.isin(names, slow)] = (
                1.5 if seasonal[t] or t == leader else -0.2 - 0.5 * ((t - leader - 1) % len(terms))
            )
            roles[names == covariance.amplitudes[t]] = 0.5 if t == leader else -1.5
        designed = np.r_[designed, [roles - noise, roles - 2.5 * noise - 0.5 * lengths]]
    extra = 1 + 2 * (target.likelihood.cells < 400_000) + len(covariance.factors) - 1
    if target.likelihood.cells < 50_000:  # with few rows, related inputs stand in for each other: a mode for each way
        extra += min(2 * max(int(lengths.sum()) - 1, 0), 10)
    drawn = space.unconstrain(space.draw_prior(rng, 12 * extra))
    starts = np.r_[designed, drawn[np.argsort(-target.values(drawn))[:extra]]]
    theta = space.constrain(starts)
    return (
        np.r_[starts, space.unconstrain(guessed)]
        if (guessed := _with_periods(theta, covariance, X, y, names))
        else starts
    )


def _with_periods(theta: Theta, covariance: Covariance, X: np.ndarray, y: np.ndarray, free: np.ndarray) -> Theta | None:
    """The starts with free periods at the periodogram's peaks. The likelihood has a mode at every near miss."""
    periodic = [factor for factor in covariance.factors if factor.prefix + "period" in free]
    if not periodic or len(y) < 6:
        return None
    from scipy.signal import find_peaks, lombscargle

    theta = {
        name: np.repeat(values[[0, 1, -3, -2, *range(3, min(len(values), 5))]], 3, axis=0)
        for name, values in theta.items()
    }
    for order, factor in enumerate(periodic):
        for j, column in enumerate(factor.index):
            x = X[:, column] / np.ptp(X[:, column])
            wiggles = y - np.polynomial.Polynomial.fit(x, y, min(2, len(np.unique(x)) - 1))(x)
            cycles = np.arange(1.5, max(4, len(np.unique(x)) / 2), 0.1)
            power = np.concatenate([lombscargle(x, wiggles, 2 * np.pi * part) for part in np.array_split(cycles, 8)])
            peaks = np.r_[find_peaks(power)[0], np.argmax(power), 0]
            first, second = np.ptp(X[:, column]) / cycles[peaks[np.argsort(-power[peaks])][[0, min(2, len(peaks) - 1)]]]
            periods = theta[factor.prefix + "period"]
            periods[:, j] = np.resize(np.roll([first, second, 2 * first], -order), len(periods))
    return theta
