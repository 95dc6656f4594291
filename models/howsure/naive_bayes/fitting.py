"""The draws of a Naive Bayes model: exact for each block that has a closed form, and by PyMC for the others."""

import math

import numpy as np

from howsure.core.draws import Draws
from howsure.core.errors import listed
from howsure.core.limits import check_limit
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.naive_bayes.blocks.base import Block
from howsure.naive_bayes.spec import Spec


def in_pymc(spec: Spec, settings: Settings) -> list[Block]:
    """The blocks that have no closed form, or that the user wants sampled."""
    with_free = [block for block in spec.factors if any(mask.any() for mask in block.free.values())]
    return [block for block in with_free if settings.method == "nuts" or not block.conjugate]


def posterior_draws(spec: Spec, settings: Settings) -> Draws:
    blocks, delegated = spec.factors, in_pymc(spec, settings)
    free = {name: mask for block in blocks for name, mask in block.free.items()}
    dims = {name: dims for block in blocks for name, dims in block.dims.items()}
    coords = {dim: labels for block in blocks if block.dims for dim, labels in block.coords.items()}
    shapes = {name: [len(coords[dim]) for dim in dims[name]] for name in dims}
    if settings.is_point:
        route = settings.method
    elif delegated:
        route = "nuts"
    elif any(mask.any() for mask in free.values()) or not all(block.dims for block in blocks):
        route = "exact"
    else:
        route = "fixed"
    asked = (settings.chains, settings.draws) if route in ("exact", "nuts") else (1, 1)
    size = math.prod(asked) * sum(map(math.prod, shapes.values()))
    check_limit("stored draws x parameters", size, "Ask for fewer draws, or leave columns out.")

    def finish(found: dict[str, np.ndarray], stats: dict[str, np.ndarray]) -> Draws:
        chains, length = stats["energy"].shape if stats else asked
        for number, block in enumerate(blocks):
            if block not in delegated:
                found |= block.draw(settings.rng(Stream.EXACT_DRAWS, number), chains * length)
        values = {name: found[name].reshape(chains, length, *shapes[name]) for name in dims}
        return Draws(route, values, dims, coords, free, stats, warnings=_collapses(spec))

    if not delegated:
        return finish({}, {})
    from howsure.naive_bayes import pymc_model

    return pymc_model.fit(spec, delegated, settings, finish)


def _collapses(spec: Spec) -> list[str]:
    if spec.estimate not in ("mle", "flat map"):
        return []
    found = [text for block in spec.blocks if block.conjugate for text in block.collapses(spec.classes)]
    return [f"The estimate collapsed, and rules out what it has not seen: {listed(found, 5)}."] if found else []
