"""The data of the GP's PyMC models, as plain arrays."""

from howsure.gp.rows import Rows
from howsure.gp.spec import Spec
from howsure.inference.model_data import Arrays, ModelData


def rows_data(spec: Spec, rows: Rows) -> ModelData:
    inputs: Arrays = {"X": (("row", "input"), spec.inputs.as_numbers(rows.X))}
    if spec.rows.known.any():
        inputs["known_variance"] = (("row",), rows.known)
    return ModelData(inputs, {"y": (("row",), rows.y)}, {"input": spec.inputs.names})
