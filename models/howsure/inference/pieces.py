"""How a named parameter is split into PyMC's free variables. Both the model and `idata_` follow this one account."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from howsure.core.draws import Draws
from howsure.core.priors import Prior


@dataclass
class Piece:
    """The free variable `name` holds some positions along the last dim of the parameter `source`."""

    name: str
    source: str
    positions: np.ndarray  # one axis for each of `coords`
    coords: dict[str, list[Any]]


def family_pieces(name: str, priors: Sequence[Any], dim: str, labels: Sequence[str]) -> list[Piece]:
    """One piece for each family of priors. None if one family covers all: the parameter is then free itself."""
    families: dict[tuple[str, ...], list[int]] = {}
    for position, prior in enumerate(priors):
        family = (prior.name, *sorted(prior.arguments)) if isinstance(prior, Prior) else ()
        families.setdefault(family, []).append(position)
    if len(families) == 1:
        return []
    return [
        Piece(f"{name}_{number}", name, np.array(positions), {f"{name}_{number}_{dim}": [labels[j] for j in positions]})
        for number, (family, positions) in enumerate(families.items(), 1)
        if family
    ]


def with_pieces(draws: Draws, pieces: Sequence[Piece]) -> Draws:
    values, dims, coords = dict(draws.values), dict(draws.dims), dict(draws.coords)
    for piece in pieces:
        values[piece.name] = values[piece.source][..., piece.positions]
        dims[piece.name] = [*dims[piece.source][:-1], *piece.coords]
        coords |= piece.coords
    return replace(draws, values=values, dims=dims, coords=coords)
