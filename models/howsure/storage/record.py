"""A saved fit in memory, and the plain words for the values that both models have."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from howsure.core.draws import ROUTES, Draws
from howsure.core.priors import Prior
from howsure.core.words import Words
from howsure.inference.space import Parameter

type Plain = dict[str, Any]  # what JSON holds


@dataclass
class Record:
    """Arrays named posterior/... and sample_stats/... are ArviZ's groups."""

    specification: Plain = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def put(self, prefix: str, arrays: dict[str, np.ndarray]) -> None:
        self.arrays |= {prefix + name: values for name, values in arrays.items()}

    def under(self, prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): values for name, values in self.arrays.items() if name.startswith(prefix)}


def require(is_sound: Any, what: str) -> None:
    if not is_sound:
        raise ValueError(what)


TABLE = Words(
    names="columns",
    named="columns_have_names",
    target="target",
    reading="reading",
    kinds="columns_used",
    left_out="columns_left_out",
    empty_cells="empty_cells",
    rows_given="rows_given",
    rows_used="rows_used",
    copied_rows="copied_rows",
)
SETTINGS = Words(
    method="method",
    jacobian="jacobian",
    draws="draws",
    tune="tuning_steps",
    chains="chains",
    cores="cores",
    target_accept="target_acceptance",
    ci_prob="interval_probability",
    progressbar="show_progress",
    seed="seed",
)
STEP = Words(name="step", gain="gain", kept="kept")
_PARAMETER = Words(name="name", dim="dimension", labels="labels", positive="positive")
_DRAWS = Words(
    route="sampler", dims="dimensions", coords="labels", notes="notes", warnings="warnings", pareto_k="pareto_k"
)


def write_prior(prior: Any) -> Plain:
    return {"distribution": prior.name, "arguments": prior.arguments} if isinstance(prior, Prior) else {"fixed": prior}


def read_prior(plain: Plain) -> Any:
    return plain["fixed"] if "fixed" in plain else Prior._trusted(plain["distribution"], plain["arguments"])


def write_parameters(parameters: list[Parameter]) -> list[Plain]:
    return [_PARAMETER.write(p) | {"priors": list(map(write_prior, p.priors))} for p in parameters]


def read_parameters(plain: list[Plain]) -> list[Parameter]:
    return [Parameter(priors=list(map(read_prior, p["priors"])), **_PARAMETER.read(p)) for p in plain]


def write_draws(record: Record, draws: Draws, prefix: str = "") -> Plain:
    record.put(f"{prefix}posterior/", draws.values)
    record.put(f"{prefix}sample_stats/", draws.stats)
    record.put(f"{prefix}latent/", draws.latent)
    return _DRAWS.write(draws) | {"free": {name: mask.tolist() for name, mask in draws.free.items()}}


def read_draws(record: Record, plain: Plain, prefix: str = "") -> Draws:
    values = record.under(f"{prefix}posterior/")
    draws = Draws(
        values={name: values[name] for name in plain["dimensions"]},
        free={name: np.array(mask, dtype=bool) for name, mask in plain["free"].items()},
        stats=record.under(f"{prefix}sample_stats/"),
        latent=record.under(f"{prefix}latent/"),
        **_DRAWS.read(plain),
    )
    require(draws.route in ROUTES, "its sampler is unknown")
    for name, dims in draws.dims.items():
        expected = (*draws.shape, *(len(draws.coords[dim]) for dim in dims))
        require(draws.values[name].shape == expected, f"the draws of {name} do not match their labels")
    return draws
