"""Any PyMC or ArviZ result, as a Posterior that the shared checks can read."""

import os
from typing import Any

import numpy as np

from howsure.core.draws import Draws, group
from howsure.core.errors import InputError
from howsure.core.limits import check_limit
from howsure.core.settings import Settings
from howsure.inference.posterior import Posterior

# Our name for each sampler statistic, by the names that PyMC, nutpie, NumPyro and Stan's converters give it.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "reached_max_treedepth": "reached_max_treedepth",
    "maxdepth_reached": "reached_max_treedepth",
}


def is_tree(value: object) -> bool:
    return type(value).__name__ == "DataTree"


def read_tree(path: str) -> Any:
    """The groups that a report reads, in memory."""
    import xarray as xr

    if not os.path.isfile(path):
        raise InputError(f"There is no file {path!r}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", create_default_indexes=False) as tree:
            check_limit("stored draws x parameters", tree.nbytes // 8, "Thin the draws, or drop groups.")
            return tree.load()
    except InputError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{path} is damaged, or is not a NetCDF file of draws ({error}).") from None


class Trace(Posterior):
    def __init__(self, tree: Any) -> None:
        self.tree, self.settings_, self._cache = tree, Settings(), {}
        if not self.arrays("posterior"):
            raise InputError("The result has no posterior group with numbers by chain and draw.")

    def arrays(self, name: str) -> dict[str, Any]:
        """A group's numeric variables, with chain and draw first if it is a group of draws."""
        if name not in self.tree.children:
            return {}
        found = {
            str(key): array
            for key, array in self.tree[name].data_vars.items()
            if array.dtype.kind in "fiub" and array.size
        }
        if name == "observed_data":
            return found
        return {
            key: array.transpose("chain", "draw", ...)
            for key, array in found.items()
            if {"chain", "draw"} <= set(array.dims)
        }

    def _as_draws(self, name: str, route: str) -> Draws:
        arrays = self.arrays(name)
        values = {key: array.to_numpy().astype(float) for key, array in arrays.items()}
        dims = {key: list(map(str, array.dims[2:])) for key, array in arrays.items()}
        coords = {dim: list(map(str, arrays[key][dim].to_numpy())) for key in arrays for dim in dims[key]}
        # What never moves is a constant, such as a correlation matrix's diagonal, unless nothing moves at all.
        free = {key: (each != each[:1, :1]).any(axis=(0, 1)) for key, each in values.items()}
        if not any(mask.any() for mask in free.values()):
            free = {key: np.ones_like(mask) for key, mask in free.items()}
        return Draws(route, values, dims, coords, free)

    @property
    def draws_(self) -> Draws:
        def make() -> Draws:
            stats = {
                _STATS[key]: array.to_numpy()
                for key, array in self.arrays("sample_stats").items()
                if key in _STATS and array.ndim == 2
            }
            draws = self._as_draws("posterior", "nuts" if "diverging" in stats else "other")
            draws.stats = stats
            return draws

        return self._cached("draws", make)

    @property
    def prior_draws_(self) -> Draws | None:
        return self._cached("prior", lambda: self._as_draws("prior", "exact") if self.arrays("prior") else None)

    def _power_scaling_tree(self) -> Any:
        import xarray as xr

        groups = {}
        for name in ("log_prior", "log_likelihood"):
            arrays = [array.to_numpy() for array in self.arrays(name).values()]
            if not arrays or any(array.shape[:2] != self.draws_.shape for array in arrays):
                return None
            total = np.sum([array.reshape(*self.draws_.shape, -1).sum(axis=2) for array in arrays], axis=0)
            groups[name] = group({"total": ((), total)}, {})
        return xr.DataTree.from_dict(groups)

    def _convergence_advice(self) -> str:
        if np.prod(self.draws_.shape) == 1:
            return "One draw is a point estimate, which shows no doubt. Sample the posterior."
        if self.convergence_.figures.get("divergences"):
            return "Write hierarchical parts in their non-centred form, or sample with a higher target_accept."
        return "Sample longer, with at least four chains."
