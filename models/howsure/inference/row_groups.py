"""The groups with one entry for each row, on which az.loo, LOO-PIT and the predictive plots work."""

import warnings
from typing import Any

import numpy as np

from howsure.core.draws import group


def with_row_groups(
    tree: Any, y: np.ndarray, log_likelihood: np.ndarray, replicates: np.ndarray, rows: np.ndarray
) -> Any:
    """The two arrays are (draws, rows), for the draws of the tree's posterior with their chains joined."""
    import xarray as xr

    groups = {"posterior_predictive": replicates, "log_likelihood": log_likelihood}
    if len(replicates) == 1:
        del groups["log_likelihood"]
        message = "az.loo needs draws, and a point estimate has one, so this tree has no log_likelihood."
        warnings.warn(f"{message} Use the fit's loo(), or contrast().", stacklevel=4)
    for name, values in groups.items():
        by_chain = values.reshape(tree["posterior"].sizes["chain"], -1, len(y))
        tree[name] = group({"y": (["row"], by_chain)}, {"row": rows})
    tree["observed_data"] = xr.Dataset({"y": ("row", y)}, coords={"row": rows})
    return tree
