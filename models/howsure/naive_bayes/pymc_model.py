"""Naive Bayes as PyMC models: the fast one on sufficient statistics, and the textbook one on rows."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from howsure.core.draws import Draws
from howsure.core.errors import InputError
from howsure.core.priors import Prior
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.inference.nuts import Finish, run_nuts
from howsure.inference.pymc_parts import add_likelihood, compile_for_nuts, declare, declare_all, model_mode
from howsure.inference.space import Space
from howsure.naive_bayes.dirichlet import Dirichlet
from howsure.naive_bayes.family import Family
from howsure.naive_bayes.numeric import Gaussian, Numeric
from howsure.naive_bayes.state import Calibration, NBState
from howsure.naive_bayes.weights import Evidence


def _dirichlet(family: Dirichlet, model: pm.Model) -> Any:
    """Columns with the same number of levels are one random variable, which keeps compilation short."""
    name, classes = family.variable, len(family.counts)
    dims = ("class",) if name == "class_share" else ("class", family.dim)
    groups: dict[int, list[int]] = {}
    for j, start in enumerate(family.starts):
        groups.setdefault(len(family.levels[j]) if family.is_free[start] else 0, []).append(j)
    if len(family.names) == 1 and 0 not in groups:
        return pm.Dirichlet(name, a=family.alpha, dims=dims)
    parts, order = [], list[int]()
    for size, columns in groups.items():
        places = np.flatnonzero(np.isin(family.owner, columns))
        order.extend(places.tolist())
        if not size:
            parts.append(pt.as_tensor(family.probabilities()[:, places]))
            continue
        inner = {
            f"{name}_of_{size}_column": [family.names[j] for j in columns],
            f"{name}_of_{size}_position": range(size),
        }
        model.add_coords(inner)
        block = pm.Dirichlet(f"{name}_of_{size}", a=family.alpha[places].reshape(-1, size), dims=("class", *inner))
        parts.append(block.reshape((classes, len(places))))
    joined = pt.concatenate(parts, axis=1)[:, np.argsort(order)]
    return pm.Deterministic(name, joined[0] if name == "class_share" else joined, dims=dims)


def _numeric(family: Numeric, model: pm.Model) -> dict[str, Any]:
    dims = ["class", family.dim]
    tied = np.flatnonzero(family.tied) if isinstance(family, Gaussian) else np.empty(0, dtype=int)
    values = {name: declare(name, family.priors[name], dims) for name in family.dims if name != "mean" or not len(tied)}
    if not len(tied):
        return values
    specs = family.priors["mean"]
    strength = values["mean_strength"] if "mean_strength" in values else np.array(family.priors["mean_strength"])
    centre, sd = np.array([specs[j]["mu"] for j in tied]), pt.sqrt(values["variance"] / strength)
    if len(tied) == len(specs):
        return values | {"mean": pm.Normal("mean", centre, sd, dims=dims)}
    rest = np.setdiff1d(np.arange(len(specs)), tied)
    model.add_coords(
        {"conjugate_feature": [family.names[j] for j in tied], "other_feature": [family.names[j] for j in rest]}
    )
    parts = [
        pm.Normal("conjugate_mean", centre, sd[:, tied], dims=("class", "conjugate_feature")),
        declare("other_mean", [specs[j] for j in rest], ["class", "other_feature"]),
    ]
    return values | {
        "mean": pm.Deterministic("mean", pt.concatenate(parts, axis=1)[:, np.argsort([*tied, *rest])], dims=dims)
    }


def _priors(state: NBState, families: list[Family]) -> tuple[pm.Model, dict[str, Any]]:
    coords = {"class": state.classes} | {dim: labels for family in families for dim, labels in family.coords.items()}
    values = {}
    with pm.Model(coords=coords, model=None) as model:
        for family in families:
            if isinstance(family, Dirichlet):
                values[family.variable] = _dirichlet(family, model)
            elif isinstance(family, Numeric):
                values |= _numeric(family, model)
    return model, values


def fast_model(state: NBState, families: list[Family] | None = None) -> pm.Model:
    """The likelihood reads only the sufficient statistics, so its cost is free of the row count."""
    families = families or [state.shares, *state.families]
    model, values = _priors(state, families)
    with model:
        pm.Potential("likelihood", pt.add(0.0, *(family.log_likelihood(values, pt.log).sum() for family in families)))
    return model


def plain_model(state: NBState) -> pm.Model:
    """The same priors with one observed variable for the labels and one for each feature's filled cells."""
    tally = state.tally
    weights = tally.marks["weight"].to_numpy()
    if len(tally.sample) < tally.rows_used or (weights % 1).any() or weights.sum() > 1e7:
        raise InputError(
            f"plain_model() needs every row, with whole weights, and this fit holds {len(tally.sample):,} of "
            f"{tally.rows_used:,}. Use model_, which has the same density, or fit a sample of the rows."
        )
    rows = np.repeat(np.arange(len(weights)), weights.astype(int))
    frame, y = tally.sample.iloc[rows], tally.marks["label"].to_numpy()[rows]
    model, values = _priors(state, [state.shares, *state.families])
    with model:
        pm.Categorical("y", values["class_share"], observed=y)
        for family in state.families:
            data = family.encode(frame)
            for j, column in enumerate(family.names):
                name = f"x{list(tally.empty_cells).index(column)}_{''.join(c if c.isalnum() else '_' for c in column)}"
                if isinstance(family, Dirichlet):
                    counts = data[:, family.owner == j]
                    seen = np.flatnonzero(counts.sum(axis=1))
                    p = values[family.variable][:, np.flatnonzero(family.owner == j)][y[seen]]
                    if family.is_text:
                        pm.Multinomial(name, counts.sum(axis=1)[seen].astype(int), p, observed=counts[seen].toarray())
                    else:
                        pm.Categorical(name, p, observed=counts.indices)
                    continue
                seen = np.flatnonzero(~np.isnan(data[:, j]))
                if isinstance(family, Gaussian):
                    pm.Normal(
                        name,
                        values["mean"][y[seen], j],
                        pt.sqrt(values["variance"][y[seen], j]),
                        observed=data[seen, j],
                    )
                else:
                    pm.Poisson(name, values["rate"][y[seen], j], observed=data[seen, j])
    return model


def calibration_model(calibration: Calibration, likelihood: Evidence) -> pm.Model:
    with pm.Model(model=None) as model:
        variables = declare_all(calibration.parameters)
        pm.Deterministic("weight", variables["temperature"] * variables["relative_weight"], dims="weighted_feature")
        add_likelihood(likelihood, Space(calibration.parameters), variables)
    return model


def _start_near_data(model: pm.Model, families: list[Family]) -> dict[str, np.ndarray]:
    """Starting values for means and variances. A prior's own centre can be many posterior sds away."""
    starts = {}
    for family in (family for family in families if isinstance(family, Gaussian)):
        data, unbounded = family.moments, ("Normal", "StudentT", "Cauchy", "Laplace")
        near = {
            "mean": (np.where(data.n > 0, data.mean, family.pooled.mean), unbounded),
            "variance": (
                (data.m2 + family.spread**2) / (data.n + 1),
                ("InverseGamma", "Gamma", "LogNormal", "HalfNormal"),
            ),
        }
        for name, (value, allowed) in near.items():
            if model[name] in model.free_RVs and all(
                isinstance(p, Prior) and p.name in allowed for p in family.priors[name]
            ):
                starts[name] = value
    return starts


def fit(state: NBState, families: list[Family], settings: Settings, finish: Finish) -> Draws:
    """NUTS or the mode of some families' part of the model."""
    model = fast_model(state, families)
    for name, value in _start_near_data(model, families).items():
        model.set_initval(model[name], value)
    if settings.is_point:
        return finish(model_mode(model, settings.jacobian, settings.rng(Stream.STARTS)), {})
    return run_nuts(compile_for_nuts(model), settings, finish, settings.cores)
