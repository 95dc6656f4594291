"""Hamiltonian Monte Carlo, whitened at the mode, with many walkers moving as one array.

It suits a posterior with one hill and dozens of parameters or more, where independent proposals are seldom accepted.
Nearly Normal, such a hill is crossed in a quarter turn, so a trajectory's length needs no search, and a walker soon
forgets its start. A chain is the paths of several walkers end to end, so any difference among them lowers its ESS.
"""

import math
from collections.abc import Callable

import numpy as np

from howsure.core.draws import Draws
from howsure.core.limits import check_limit
from howsure.core.parallel import one_blas_thread, progress
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.inference.convergence import judge
from howsure.inference.metropolis import Chains

_WALKERS, _LEAST_PATH = 48, 25
_TUNE, _ACCEPT = 15, 0.85
_TURN = 1.6  # about a quarter turn, beyond which a draw's distance from the centre mixes more slowly
_MOST_STEPS, _MOST_RUNS = 32, 4
_STEEPEST = 12.0  # a longer pull would hurl a walker off an edge. Any pull keeps the chains exact
_DIVERGENT = 1000.0  # an error in the energy, as in Stan

type Gradients = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # of points; NaN outside the density's support


class Walkers:
    def __init__(self, gradients: Gradients, centre: np.ndarray, root: np.ndarray, settings: Settings) -> None:
        self.gradients, self.root, self.settings, self.rng = gradients, root, settings, settings.rng(Stream.MOMENTA)
        self.paths = max(1, min(_WALKERS // settings.chains, settings.draws // _LEAST_PATH))  # in each chain
        self.u = centre + 0.5 * self._momenta() @ root.T  # further out, a walker may start on a cliff
        self.u[np.isnan(gradients(self.u)[0])] = centre
        self.place(self.u)
        self.step, self.accept = 1.3 * len(centre) ** -0.25, settings.target_accept or _ACCEPT

    def place(self, u: np.ndarray) -> None:
        self.u, (self.value, self.slope) = u, self._gradients(u)

    def tune(self, moves: int) -> None:
        for done in range(moves):
            surplus = self.move()["acceptance_rate"].mean() - self.accept
            self.step = min(self.step * math.exp(surplus * 2 / (done + 2) ** 0.5), _TURN / 2)

    def _momenta(self) -> np.ndarray:
        return self.rng.standard_normal((self.settings.chains * self.paths, len(self.root)))

    def _gradients(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, slope = self.gradients(u)
        return value, (slope @ self.root).clip(-_STEEPEST, _STEEPEST)

    def move(self, reach: np.ndarray | float = 1.0) -> dict[str, np.ndarray]:
        """One transition of every chain. Steps vary in length, so that a steep place cannot hold a chain."""
        count = min(math.ceil(_TURN / self.step), _MOST_STEPS)
        step = reach * min(self.step, _TURN / count) * self.rng.uniform(0.75, 1.2, (len(self.u), 1))
        u, value, slope, momentum = self.u, self.value, self.slope, self._momenta()
        before = np.sum(momentum**2, axis=1) / 2 - value
        for done in range(count):
            momentum = momentum + (step if done else step / 2) * slope
            u = u + (step * momentum) @ self.root.T
            value, slope = self._gradients(u)
        after = np.sum((momentum + step / 2 * slope) ** 2, axis=1) / 2 - value
        error = after - before
        chance = np.nan_to_num(np.exp(-np.maximum(error, 0)))
        moves = self.rng.random(len(u)) < chance
        self.u, self.slope = np.where(moves[:, None], u, self.u), np.where(moves[:, None], slope, self.slope)
        self.value = np.where(moves, value, self.value)
        energy = np.where(moves, after, before)
        return {"lp": self.value, "acceptance_rate": chance, "energy": energy, "diverging": error > _DIVERGENT}

    def run(self, thin: int) -> Chains:
        settings, kept = self.settings, []
        tune, length = settings.tune or _TUNE, math.ceil(settings.draws / self.paths)
        with progress("Sampling", length * thin, settings.progressbar) as advance:
            self.tune(tune)
            for _ in range(length):
                moves = [self.move() for _ in range(thin)]
                kept.append(moves[-1] | {"u": self.u, "diverging": np.any([m["diverging"] for m in moves], axis=0)})
                advance(thin)
        return joined(kept, settings)


def joined(steps: list[dict[str, np.ndarray]], settings: Settings) -> Chains:
    """From each step's `u` and statistics, by walker."""
    paths = {name: np.stack([each[name] for each in steps], axis=1) for name in steps[0]}
    stats = {name: x.reshape(settings.chains, -1, *x.shape[2:])[:, : settings.draws] for name, x in paths.items()}
    return Chains(stats.pop("u"), stats)


def sample(
    gradients: Gradients, centre: np.ndarray, root: np.ndarray, settings: Settings, finish: Callable[[Chains], Draws]
) -> Draws:
    """`root` @ `root`.T is about the posterior's covariance. A run that falls short is repeated with more steps."""
    check_limit("sampled draws x parameters", settings.chains * settings.draws * len(centre))
    with one_blas_thread(), np.errstate(all="ignore"):
        walkers, thin, notes = Walkers(gradients, centre, root, settings), 1, list[str]()
        for run in range(1, _MOST_RUNS + 1):
            draws = finish(walkers.run(thin))
            if (
                run == _MOST_RUNS
                or not settings.may_extend
                or (found := judge(draws, settings.tails)).verdict == "pass"
            ):
                break
            if not settings.target_accept:  # where a ridge bends, long steps stick even without diverging
                walkers.accept += (1 - walkers.accept) * 0.75
            if len(found.problems) > bool(found.figures.get("divergences")):
                thin *= 2
            notes.append(f"The sampler ran again with more steps, because {found.problems[0]}.")
    draws.notes += notes
    return draws
