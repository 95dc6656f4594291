"""The data of a PyMC model as plain arrays, which both `pm.Data` and `idata_` are made from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from howsure.core.draws import Draws
from howsure.inference.pieces import Piece, with_pieces

type Arrays = dict[str, tuple[tuple[str, ...], Any]]  # name -> dims, and an array or a Deferred


@dataclass
class Deferred:
    """A large array that is made only if it is read."""

    shape: tuple[int, ...]
    dtype: Any
    make: Callable[[], np.ndarray]

    @cached_property
    def values(self) -> np.ndarray:
        return self.make()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.values, dtype)


@dataclass
class ModelData:
    inputs: Arrays = field(default_factory=dict)
    observed: Arrays = field(default_factory=dict)
    coords: dict[str, Any] = field(default_factory=dict)  # dims of rows have none, so pm.set_data can resize them

    @classmethod
    def joined(cls, parts: Iterable["ModelData"]) -> "ModelData":
        whole = cls()
        for part in parts:
            whole.inputs |= part.inputs
            whole.observed |= part.observed
            whole.coords |= part.coords
        return whole

    def arrays(self) -> Arrays:
        """By the names of their pm.Data."""
        return self.inputs | {f"{name}_data": entry for name, entry in self.observed.items()}


def dataset(arrays: Arrays, coords: dict[str, Any]) -> Any:
    """The arrays as one xarray Dataset, with those of `coords` that it uses."""
    import xarray as xr

    from howsure.inference.lazy import lazy_array

    def held(values: Any) -> Any:
        if isinstance(values, Deferred):
            return lazy_array(values)
        return values.astype(np.int32) if values.dtype.kind == "i" else values  # as pm.Data holds whole numbers

    variables = {name: (dims, held(values)) for name, (dims, values) in arrays.items()}
    used = {dim for dims, _ in arrays.values() for dim in dims}
    return xr.Dataset(variables, {dim: labels for dim, labels in coords.items() if dim in used})


def pymc_tree(
    draws: Draws, pieces: list[Piece], data: ModelData, unstored: Arrays, unstored_coords: dict[str, Any]
) -> Any:
    """The DataTree that `pm.sample` would return: every free variable, and the model's data."""
    whole = with_pieces(draws, pieces)
    tree, coords = whole.tree(), whole.coords | unstored_coords | data.coords
    if unstored:
        tree["posterior"] = tree["posterior"].to_dataset().merge(dataset(unstored, coords))
    tree["observed_data"] = dataset(data.observed, coords)
    tree["constant_data"] = dataset(data.inputs, coords)
    return tree
