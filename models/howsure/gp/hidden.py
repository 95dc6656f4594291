"""Draws of the PyMC model's hidden variables, for a fit whose sites took their place."""

from functools import cache, partial

import numpy as np

from howsure.core.draws import Draws
from howsure.core.limits import check_limit
from howsure.core.parallel import thread_map
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp.observations.latent import Latent
from howsure.gp.prediction import JOINT_ROWS, Predictor
from howsure.gp.solvers import lapack
from howsure.gp.spec import Spec
from howsure.inference.model_data import Arrays, Deferred
from howsure.inference.space import Theta, as_theta, count_of, pick


def draw_hidden(spec: Spec, theta: Theta, rng: np.random.Generator, cores: int | None) -> Theta:
    """(draws, rows) of each, from a curve that is drawn at the training rows."""
    observation, X = spec.observation, spec.rows.X

    def draw(job: tuple[int, np.random.Generator]) -> Theta:
        one, stream = pick(theta, [job[0]]), job[1]
        curve = Predictor(spec, one, 1).curve_drawer(X[:JOINT_ROWS], X)(one, 1, stream).T
        if not isinstance(observation, Latent):
            return observation.hidden_given(one, spec.rows, curve, stream)
        jitter, K = observation.jitter(spec.rows), spec.covariance.matrix(one, X, X)
        curve = curve + np.sqrt(jitter) * stream.standard_normal(curve.shape)
        lapack.diagonal(K)[:] += jitter
        lapack.factor(K)
        return {"curve": curve, "curve_rotated_": lapack.whiten(K, (curve - spec.prior_mean(one, X))[None])[0]}

    found = thread_map(draw, enumerate(rng.spawn(count_of(theta))), cores)
    return {name: np.vstack([each[name] for each in found]) for name in observation.hidden}


def deferred_hidden(spec: Spec, draws: Draws, settings: Settings) -> Arrays:
    """Made only if they are read. A table too large for the PyMC model to be of use has none."""
    if draws.latent or len(spec.rows) > JOINT_ROWS:
        return {}
    shape = (*draws.shape, len(spec.rows))

    @cache
    def all_of_them() -> Theta:
        check_limit("simulated values", int(np.prod(shape)))
        theta = as_theta(draws.subset(shape[0] * shape[1]))
        return draw_hidden(spec, theta, settings.rng(Stream.HIDDEN), settings.cores)

    def make(name: str) -> np.ndarray:
        return all_of_them()[name].reshape(shape)

    return {
        name: (("chain", "draw", "row"), Deferred(shape, np.dtype(float), partial(make, name)))
        for name in spec.observation.hidden
    }
