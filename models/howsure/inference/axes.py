"""Draws from a nearly Normal density that is too dear to sample: a few evaluations along each of its axes."""

import numpy as np

from howsure.inference.modes import Mode, laplace
from howsure.inference.target import Target

_NODES = np.array([-6, -3, -1.2, 0, 1.2, 3, 6])  # in sds of Laplace's approximation
_FINE = np.linspace(_NODES[0], _NODES[-1], 601)


def draws_along_axes(target: Target, mode: Mode, count: int, rng: np.random.Generator) -> np.ndarray:
    """The axes are taken to be independent, and each keeps its skew. With one parameter, this is quadrature."""
    from scipy.interpolate import PchipInterpolator

    drawn = np.tile(mode.point, (count, 1))
    for axis in np.asarray(laplace(target, mode).root).T:
        values = target.values(mode.point + _NODES[:, None] * axis)
        deviations = np.sign(_NODES) * np.sqrt(2 * np.clip(values.max() - values, 0, 1e4))  # straight, for a Normal
        density = np.exp(-0.5 * PchipInterpolator(_NODES, deviations)(_FINE) ** 2)
        shares = (np.cumsum(density) - density / 2) / density.sum()
        drawn += np.interp(rng.random(count), shares, _FINE)[:, None] * axis
    return drawn
