"""Draws as plain arrays with names, so that predicting needs neither xarray nor ArviZ."""

import itertools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

ROUTES = {
    "exact": "exact draws from the conjugate posterior",
    "mode-started": "the mode-started sampler",
    "guided": "the guided sampler",
    "surrogate": "the guided sampler's surrogate",
    "hamiltonian": "Hamiltonian Monte Carlo",
    "nuts": "NUTS",
    "map": "MAP (the posterior mode)",
    "mle": "maximum likelihood",
    "fixed": "fixed parameters",
    "other": "another sampler",
}


@dataclass
class Draws:
    """A posterior. A point estimate is one chain of one draw."""

    route: str
    values: dict[str, np.ndarray]  # chain, draw, then the variable's dims
    dims: dict[str, list[str]]
    coords: dict[str, list[str]]
    free: dict[str, np.ndarray]  # which elements of each variable are not fixed
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    pareto_k: float | None = None
    latent: dict[str, np.ndarray] = field(default_factory=dict)  # (chain, draw, row): sampled, but not summarised
    verdicts: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)  # `judge` fills it

    @property
    def shape(self) -> tuple[int, int]:
        chains, draws = next(iter(self.values.values())).shape[:2]
        return chains, draws

    @property
    def is_point(self) -> bool:
        return self.route in ("map", "mle", "fixed")

    @property
    def from_chains(self) -> bool:
        return self.route in ("mode-started", "guided", "surrogate", "hamiltonian", "nuts", "other")

    def thinned(self, most: int) -> np.ndarray:
        """Evenly spaced positions within a chain, for at most about `most` draws in all."""
        chains, draws = self.shape
        keep = min(draws, max(1, most // chains))
        return np.arange(keep) * draws // keep

    def subset(self, most: int) -> dict[str, np.ndarray]:
        """The thinned draws, with the chains joined on the first axis."""
        keep = self.thinned(most)
        both = self.values | self.latent
        return {name: v[:, keep].reshape(len(v) * len(keep), *v.shape[2:]) for name, v in both.items()}

    def labels(self) -> list[str]:
        """ArviZ's label for each element, in the order of `matrix`."""
        return [
            f"{name}[{', '.join(place)}]" if place else name
            for name in self.values
            for place in itertools.product(*(self.coords[dim] for dim in self.dims[name]))
        ]

    def matrix(self) -> np.ndarray:
        """All elements as (chain, draw, element)."""
        return np.concatenate([values.reshape(*self.shape, -1) for values in self.values.values()], axis=-1)

    def free_elements(self) -> dict[str, np.ndarray]:
        """Each free element's (chain, draw) values, by its label."""
        matrix = self.matrix()
        return {label: matrix[..., j] for j, (label, free) in enumerate(zip(self.labels(), self.free_mask())) if free}

    def free_mask(self) -> np.ndarray:
        return np.concatenate([np.broadcast_to(self.free[k], v.shape[2:]).ravel() for k, v in self.values.items()])

    def tree(self, keep: Any = slice(None), latent: bool = True) -> "xr.DataTree":
        import xarray as xr

        posterior = {name: (self.dims[name], values[:, keep]) for name, values in self.values.items()}
        if latent:
            posterior |= {name: (["row"], values[:, keep]) for name, values in self.latent.items()}
        stats = {name: ((), values[:, keep]) for name, values in self.stats.items()}
        groups = {"posterior": group(posterior, self.coords), "sample_stats": group(stats, {})}
        groups["posterior"].attrs = {"inference_library": "howsure", "route": self.route}
        return xr.DataTree.from_dict(groups)


def group(variables: dict[str, tuple[Any, np.ndarray]], coords: dict[str, Any]) -> "xr.Dataset":
    """One DataTree group from arrays that start with chain and draw, given with their other dims."""
    import xarray as xr

    data = xr.Dataset({name: (("chain", "draw", *dims), values) for name, (dims, values) in variables.items()})
    return data.assign_coords({dim: coords.get(str(dim), np.arange(size)) for dim, size in data.sizes.items()})
