"""The rows that come after a series."""

import numpy as np
import pandas as pd

from howsure.core.errors import InputError
from howsure.core.limits import check_limit
from howsure.gp.calendar import LEAST_STEPS, Axis, find_axis
from howsure.gp.spec import Spec


def axis_of(spec: Spec) -> Axis:
    if spec.time is not None:
        return Axis.of(spec.inputs, spec.rows.X, spec.time.name)
    if axis := find_axis(spec.inputs, spec.rows.X):
        return axis
    raise InputError(
        f"A forecast needs an input that orders the rows: dates, or an evenly stepping index, with at least "
        f"{LEAST_STEPS} values. This fit has none, so give the rows to predict."
    )


def next_rows(spec: Spec, count: int) -> pd.DataFrame:
    """Any group, and the time. Each group goes on from its own last row."""
    axis, inputs, X = axis_of(spec), spec.inputs, spec.rows.X
    ends = pd.Series(X[:, axis.column]).groupby(inputs.groups_of(X)).max()
    check_limit("steps to forecast", count * len(ends))
    times = {axis.item.name: np.concatenate([axis.after(last, count) for last in ends])}
    if inputs.group is None:
        return pd.DataFrame(times)
    item = inputs.items[inputs.group]
    return pd.DataFrame({item.name: np.repeat(np.array(item.levels)[ends.index], count)} | times)
