"""Naive Bayes as PyMC models: the fast one on sufficient statistics, and the textbook one on rows."""

from typing import Any

import pymc as pm

from howsure.core.draws import Draws
from howsure.core.errors import InputError
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.inference.nuts import Finish, run_nuts
from howsure.inference.pymc_parts import add_data, compile_for_nuts, model_mode
from howsure.naive_bayes.blocks.base import Block
from howsure.naive_bayes.model_data import statistics_data, training_data, variable_names
from howsure.naive_bayes.spec import Spec


def _priors(spec: Spec, blocks: list[Block]) -> tuple[pm.Model, dict[str, Any]]:
    coords = {"class": spec.classes} | {dim: labels for block in blocks for dim, labels in block.coords.items()}
    with pm.Model(coords=coords, model=None) as model:
        return model, {name: value for block in blocks for name, value in block.declare().items()}


def fast_model(spec: Spec, blocks: list[Block] | None = None) -> pm.Model:
    """It observes only the sufficient statistics, so its cost is free of the row count."""
    blocks = blocks or spec.factors
    model, values = _priors(spec, blocks)
    with model:
        data = add_data(statistics_data(blocks))
        for block in blocks:
            block.observe_statistics(values, data)
    return model


def plain_model(spec: Spec) -> pm.Model:
    """The same priors with one observed variable for the labels and one for each feature's filled cells."""
    if (rows := training_data(spec)) is None:
        raise InputError(
            f"plain_model() needs every row, with whole weights, and this fit holds {len(spec.tally.sample):,} of "
            f"{spec.tally.rows_used:,}. Use model_, which has the same density, or fit a sample of the rows."
        )
    model, values = _priors(spec, spec.factors)
    with model:
        data = add_data(rows)
        pm.Categorical("y", values["class_share"], observed=data["y_data"], dims="row")
        for name, block, term in variable_names(spec):
            block.observe_cells(name, term, values, data["y_data"][data[f"{name}_rows"]], data)
    return model


def fit(spec: Spec, blocks: list[Block], settings: Settings, finish: Finish) -> Draws:
    """NUTS or the mode of some blocks' part of the model."""
    model = fast_model(spec, blocks)
    for block in blocks:
        for name, value in block.starts().items():
            if model[name] in model.free_RVs:
                model.set_initval(model[name], value)
    if settings.is_point:
        return finish(model_mode(model, settings.jacobian, settings.rng(Stream.STARTS)), {})
    return run_nuts(compile_for_nuts(model, small_data=True), settings, finish, settings.cores)
