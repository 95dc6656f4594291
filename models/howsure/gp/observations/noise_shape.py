"""Noise whose log sd is a weighted sum of simple functions of the inputs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from howsure.core.priors import Prior
from howsure.gp.inputs import Inputs
from howsure.inference.space import Parameter

_BUMPS = 5  # along a lone input, where the noise can rise and fall
# A weight's prior sd. Along a line it is per sd of the input; a bump or a level may be about twice or half as noisy.
_LINE_SIGMA, _LOCAL_SIGMA = 0.4, 0.8
# Among several inputs, up to this many get one bump at their mean, which bends the line.
_BENT_INPUTS, _MIDDLE_WIDTH, _MIDDLE_SIGMA = 2, 0.8, 0.5


@dataclass(frozen=True)
class NoiseTerm:
    """A line, or with a `bump` a Gaussian bump there, in one encoded column. It is flat beyond the training range."""

    label: str
    column: int
    low: float
    high: float
    width: float
    bump: float | None
    average: float = 0.0  # over the training rows, so that `noise` is the typical sd
    sigma: float = _LOCAL_SIGMA

    def at(self, X: Any, math: Any = np) -> Any:
        x = math.clip(X[:, self.column], self.low, self.high)
        return (
            x / self.width if self.bump is None else math.exp(-0.5 * ((x - self.bump) / self.width) ** 2)
        ) - self.average


def noise_terms(inputs: Inputs, X: np.ndarray, names: list[str]) -> tuple[NoiseTerm, ...]:
    terms = []
    for item, place in zip(inputs.items, inputs.places):
        if item.name not in names:
            continue
        if item.levels:
            on = float(X[:, place].max())
            terms += [
                NoiseTerm(f"{item.name}={level}", place.start + j, 0, on, on, None)
                for j, level in enumerate(item.levels)
            ]
            continue
        span = (place.start, item.low, item.high)
        terms.append(NoiseTerm(item.name, *span, item.sd, None, sigma=_LINE_SIGMA))
        if len(inputs.items) == 1:
            centres = np.linspace(item.low, item.high, _BUMPS).tolist()
            width = item.extent / _BUMPS * 0.75
            terms += [NoiseTerm(f"{item.name}, bump {j}", *span, width, at) for j, at in enumerate(centres, 1)]
        elif len(names) <= _BENT_INPUTS and item.distinct > 3:
            terms.append(NoiseTerm(f"{item.name}, middle", *span, _MIDDLE_WIDTH * item.sd, 0.0, sigma=_MIDDLE_SIGMA))
    return tuple(replace(term, average=float(term.at(X).mean())) for term in terms)


def weights_parameter(terms: tuple[NoiseTerm, ...]) -> Parameter:
    priors = [Prior("Normal", mu=0, sigma=term.sigma) for term in terms]
    return Parameter("noise_weight", priors, "noise_term", [term.label for term in terms], positive=False)
