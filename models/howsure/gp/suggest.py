"""Where to measure next: the points that most reduce the curve's variance, each given those before it."""

import numpy as np

from howsure.core.parallel import thread_map
from howsure.gp.inputs import Inputs
from howsure.gp.prediction import Predictor
from howsure.inference.space import count_of, pick

DRAWS = 40
_SHORTLIST, _REFERENCE = 512, 256


def spread_points(inputs: Inputs, rng: np.random.Generator) -> np.ndarray:
    """Encoded points that fill the box of the training inputs."""
    if len(inputs.items) == 1:
        unit = np.linspace(0, 1, _REFERENCE - 5)[:, None]
    else:
        from scipy.stats.qmc import Sobol

        unit = Sobol(len(inputs.items), rng=rng).random(_SHORTLIST)
    columns = [
        item.indicators((u * len(item.levels) * (1 - 1e-9)).astype(int))
        if item.kind == "categorical"
        else (item.low + u * (item.high - item.low))[:, None]
        for item, u in zip(inputs.items, unit.T)
    ]
    return np.hstack(columns)


def choose(
    predictor: Predictor, candidates: np.ndarray, count: int, repeats: bool, rng: np.random.Generator
) -> tuple[list[int], list[float]]:
    """Positions among the candidates, and the share of the curve's mean variance over them gone after each."""
    state, theta = predictor.state, predictor.theta
    pool = rng.permutation(len(candidates))
    half = max(_SHORTLIST // 2, count)
    if len(pool) > 2 * half:  # a random half, which also serves as the reference, and the least certain of the rest
        unsure = predictor.table(candidates[pool[half:]], np.zeros(len(pool) - half), None)["var_function"]
        pool = np.r_[pool[:half], pool[half:][np.argsort(-unsure)[:half]]]
    X = candidates[pool]

    def posterior(draw: int) -> np.ndarray:
        one = pick(theta, [draw])
        V = state.solver.joint(one, state.contrast(one))(X)[1]
        return (state.covariance.matrix(one, X, X)[0] - V @ V.T) * state.solver.linked(X, X)

    full = np.array(thread_map(posterior, range(count_of(theta)), predictor.cores))
    noise = state.solver.noise(theta)[:, None] + np.median(state.known)
    reference = full[:, :_REFERENCE]
    before = np.einsum("sii->", reference[:, :, :_REFERENCE])
    chosen, gains = list[int](), []
    for _ in range(count):
        spread = np.einsum("sii->si", full).clip(0) + noise
        gain = np.sum(np.einsum("src,src->sc", reference, reference) / spread, axis=0)
        gain[[] if repeats else chosen] = -1
        chosen.append(best := int(np.argmax(gain)))
        gains.append(gain[best] / before)
        for matrix, variance in zip(full, spread[:, best]):
            matrix -= np.outer(matrix[best], matrix[best] / variance)
    return pool[chosen].tolist(), np.cumsum(gains).tolist()
