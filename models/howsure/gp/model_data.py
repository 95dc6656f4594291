"""The data of the GP's PyMC models, as plain arrays."""

import numpy as np

from howsure.gp.rows import Rows
from howsure.gp.spec import Spec
from howsure.inference.model_data import Arrays, ModelData


def rows_data(spec: Spec, rows: Rows) -> ModelData:
    inputs: Arrays = {"X": (("row", "input"), spec.inputs.as_numbers(rows.X))}
    if spec.rows.known.any():
        inputs["known_variance"] = (("row",), rows.known)
    coords = {"input": spec.inputs.names}
    if gappy := spec.inputs.gappy:
        coords["gap_input"] = [spec.inputs.names[j] for j in gappy]
        inputs["empty"] = (
            ("row", "gap_input"),
            rows.empty * 1.0 if rows.empty.size else np.zeros((len(rows), len(gappy))),
        )
    return ModelData(inputs, {"y": (("row",), rows.y)}, coords)
