"""The second stage as a PyMC model."""

import pymc as pm

from howsure.inference.model_data import ModelData
from howsure.inference.pymc_parts import add_data, declare_all
from howsure.inference.space import Parameter


def weights_model(parameters: list[Parameter], held_out: ModelData) -> pm.Model:
    """A weighted logistic likelihood of the labels, on each row's leave-one-out evidence."""
    with pm.Model(model=None) as model:
        variables = declare_all(parameters)
        weight = variables["temperature"] * variables["relative_weight"]
        pm.Deterministic("weight", weight, dims="weighted_feature")
        data = add_data(held_out)
        logits = data["log_share"] + (data["evidence"] * weight).sum(axis=-1)
        pm.CustomDist(
            "y",
            *(logits, data["row_weight"]),
            dist=lambda logits, counts, size: pm.Categorical.dist(logit_p=logits, size=size),
            logp=lambda y, logits, counts: counts * pm.logp(pm.Categorical.dist(logit_p=logits), y),
            observed=data["y_data"],
            dims="row",
        )
    return model
