"""Where the search for a GP's modes starts. Starts are in prior sds from the priors' centre."""

import numpy as np

from howsure.gp.covariance import Covariance
from howsure.inference.space import Space, pick
from howsure.inference.target import Target

# The priors' centre, a wiggly and exact curve, and a smooth and noisy one. The noise moves nine tenths as far.
_DESIGNED, _NOISE_SHARE = np.array([0.0, -1.3, 1.2]), 0.9
_MOST_LEADERS = 6
_CHEAP_CELLS, _VERY_CHEAP_CELLS = 400_000, 50_000  # tables that can afford more starts
_MANY_PARAMETERS = 20  # whose climbs are long
_DRAWS_PER_START = 12  # a drawn start is the best of this many prior draws


def starting_points(
    target: Target, covariance: Covariance, X: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    space, cells = target.space, target.likelihood.cells
    names = np.array([name.partition("[")[0] for name in space.names])
    lengths = np.where(np.char.endswith(names, "lengthscale"), 1.0, 0.0)
    noise = np.where(np.isin(names, ["noise", "noise_variance"]), 1.0, 0.0)
    designed = list(_DESIGNED[:, None] * (lengths + _NOISE_SHARE * noise))
    for roles in _roles(covariance, names):
        designed += [roles - noise, roles - 2.5 * noise - 0.5 * lengths]
    extra = len(covariance.factors)
    if cells < _CHEAP_CELLS:
        extra += 2
    if cells < _VERY_CHEAP_CELLS:  # with few rows, related inputs stand in for each other: a mode for each way
        extra += min(2 * max(int(lengths.sum()) - 1, 0), 10 if space.size <= _MANY_PARAMETERS else 3)
    drawn = space.unconstrain(space.draw_prior(rng, _DRAWS_PER_START * extra))
    starts = np.r_[designed, drawn[np.argsort(-target.values(drawn))[:extra]]]
    return np.r_[starts, _guessed(space, starts, covariance, X, y, names)]


def _roles(covariance: Covariance, names: np.ndarray) -> list[np.ndarray]:
    """The terms of a sum can swap roles, and each way is a mode. Let each in turn carry the slow, large trend."""
    terms = [[covariance.factors[j] for j in term] for term in covariance.terms]
    if len(terms) == 1:
        return []
    seasonal = [any(factor.leaf.repeats for factor in term) for term in terms]
    found = []
    for leader in (t for t in range(min(len(terms), _MOST_LEADERS)) if not seasonal[t]):
        roles = np.zeros(len(names))
        for t, term in enumerate(terms):
            scales = np.isin(names, [factor.prefix + "lengthscale" for factor in term if not factor.leaf.repeats])
            place_after_leader = (t - leader - 1) % len(terms)
            roles[scales] = 1.5 if seasonal[t] or t == leader else -0.2 - 0.5 * place_after_leader
            roles[names == covariance.amplitudes[t]] = 0.5 if t == leader else -1.5
        found.append(roles)
    return found


def _guessed(
    space: Space, starts: np.ndarray, covariance: Covariance, X: np.ndarray, y: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Some of the starts again, with the values that the kernels themselves guess, such as periods."""
    chosen = [0, 1, -3, -2, *range(3, min(len(starts), 5))]
    theta, guessers = pick(space.constrain(starts), np.repeat(chosen, 3)), 0
    for factor in covariance.factors:
        changed = False
        for j, column in zip(factor.owner, factor.index):
            for name, guesses in factor.leaf.guesses(X[:, column], y).items():
                if factor.prefix + name in free:
                    # Two kernels of one kind start from different guesses.
                    theta[factor.prefix + name][:, j] = np.resize(np.roll(guesses, -guessers), 3 * len(chosen))
                    changed = True
        if changed:
            guessers += 1
    return space.unconstrain(theta) if guessers else starts[:0]
