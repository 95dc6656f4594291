"""Where to measure next: the points that most reduce the curve's variance, each given those before it."""

import numpy as np

from howsure.core.parallel import chunks, thread_map
from howsure.gp.inputs import Input
from howsure.gp.prediction import Predictor
from howsure.gp.rows import Rows
from howsure.gp.spec import Spec
from howsure.gp.surface import parameter_draws
from howsure.inference.space import count_of, pick

_CHUNK_ROWS = 20_000
_SHORTLIST, _REFERENCE = 512, 256  # points to choose from, and points over which the variance is measured


def draws_for(spec: Spec) -> int:
    """Each holds a covariance matrix of the shortlist."""
    return min(40, parameter_draws(spec))


def on_its_grid(item: Input, values: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Whole numbers, days or months, if the training values are."""
    step = item.natural_step
    counts = item.uncentred(training) / step
    if np.abs(counts - counts.round()).max() > 1e-6:
        return values
    return item.centred(item.on_its_scale(np.round(item.uncentred(values) / step) * step))


def spread_points(spec: Spec, rng: np.random.Generator) -> Rows:
    """Points that fill the box of the training inputs."""
    items = spec.inputs.items
    if len(items) == 1:
        unit = np.linspace(0, 1, _REFERENCE - 5)[:, None]  # 250 steps, so that the points are round numbers
    else:
        from scipy.stats.qmc import Sobol

        unit = Sobol(len(items), rng=rng).random(_SHORTLIST)
    columns = [
        item.indicators((u * len(item.levels) * (1 - 1e-9)).astype(int))
        if item.levels
        else on_its_grid(item, item.low + u[:, None] * item.extent, spec.rows.X[:, place])
        for item, place, u in zip(items, spec.inputs.places, unit.T)
    ]
    return Rows.new(np.hstack(columns), np.full(len(unit), np.median(spec.rows.known)))


def _promise(predictor: Predictor, rows: Rows) -> np.ndarray:
    """The variance that a measurement would remove at its own point."""
    latent = predictor.latent(rows.X)
    return np.mean(latent.variances**2 / (latent.variances + predictor.measurement_variance(latent, rows)), axis=0)


def choose(
    predictor: Predictor, candidates: Rows, count: int, repeats: bool, rng: np.random.Generator
) -> tuple[list[int], list[float]]:
    """Positions among the candidates, and the share of the curve's mean variance over them gone after each."""
    spec, theta = predictor.spec, predictor.theta
    pool = rng.permutation(len(candidates))
    half = max(_SHORTLIST // 2, count)
    if len(pool) > 2 * half:  # a random half, which also serves as the reference, and the most promising of the rest
        rest = pool[half:]
        promise = np.concatenate(
            [_promise(predictor, candidates[rest[part]]) for part in chunks(len(rest), _CHUNK_ROWS)]
        )
        pool = np.r_[pool[:half], rest[np.argsort(-promise)[:half]]]
    X, noise = (
        candidates.X[pool],
        predictor.measurement_variance(predictor.latent(candidates.X[pool]), candidates[pool]),
    )
    full = np.empty((count_of(theta), len(X), len(X)))

    def fill(draw: int) -> None:
        one = pick(theta, [draw])
        V = spec.solver.joint(one, spec.combination(one))(X)[1]
        full[draw] = (spec.covariance.matrix(one, X, X)[0] - V @ V.T) * spec.solver.linked(X, X)

    thread_map(fill, range(len(full)), predictor.cores)
    reference = full[:, :_REFERENCE]
    before = np.einsum("sii->", reference[:, :, :_REFERENCE])
    chosen, gains = list[int](), []
    for _ in range(count):
        spread = np.einsum("sii->si", full).clip(0) + noise
        gain = np.sum(np.einsum("src,src->sc", reference, reference) / spread, axis=0)
        if not repeats:
            gain[chosen] = -1
        best = int(np.argmax(gain))
        chosen.append(best)
        gains.append(gain[best] / before)
        for matrix, variance in zip(full, spread[:, best]):
            matrix -= np.outer(matrix[best], matrix[best] / variance)
    return pool[chosen].tolist(), np.cumsum(gains).tolist()
