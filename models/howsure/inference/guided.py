"""The guided sampler: Hamiltonian moves on a surrogate, each accepted or refused by one exact evaluation.

The moves are reversible under the surrogate, so with delayed acceptance (Christen and Fox 2005) the chains have the
exact target. The surrogate is frozen while they run. A draw costs one density, where NUTS needs a dozen gradients.
"""

import math
from collections.abc import Callable

import numpy as np

from howsure.core.draws import Draws
from howsure.core.parallel import progress, thread_map
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.inference.convergence import ESS, judge
from howsure.inference.hamiltonian import Walkers, joined
from howsure.inference.metropolis import Chains
from howsure.inference.modes import Mode, find_modes, near_a_mode, with_mass
from howsure.inference.surrogate import Surrogate
from howsure.inference.target import Target

_BATCH = 48  # points a round
_LESSONS = (1, 1, 1, 1, 2, 2)  # rounds between one fit of the surrogate and the next
_LEAST_FITS, _GOOD, _SLOW, _HOPELESS = 3, 0.8, 0.5, 0.15  # shares of moves that are accepted
_MOVES, _CELLS_A_MOVE, _TUNING_MOVES = (3, 12), 10_000, 3  # the dearer an exact density, the more moves before it
_SHORTEST, _GROWTH = 1200, 1.4  # draws in all, before the first verdict on a run that may stop early
_FAR = 2.5, 4.5  # sds
_SHORT, _SHORT_SHARE = 0.2, 0.08  # some moves are short, and get out of places where the surrogate is too low
_MOST_STARTS, _HIGHER = 3, 2.0  # nats above the mode
_THINNING = (1, 1, 2, 4)  # of each run


class _Guided:
    def __init__(self, target: Target, modes: list[Mode], settings: Settings) -> None:
        self.target, self.settings, self.rng = target, settings, settings.rng(Stream.PROPOSALS, 1)
        self.centre, self.root = modes[0].point, np.asarray(modes[0].root)
        self.moves = int(np.clip(target.likelihood.cells / _CELLS_A_MOVE, *_MOVES))
        self.known: list[tuple[np.ndarray, ...]] = []
        self.visited: list[np.ndarray] = []
        points = np.array([near_a_mode(modes, self.rng) for _ in range(_BATCH)])
        values = self._learn(points)
        self.walkers = Walkers(self._surrogate(), self.centre, self.root, settings)
        best = np.resize(np.argsort(-values)[: _BATCH * 2 // 3], len(self.walkers.u))
        self.u, self.values = points[best], values[best]

    def _learn(self, u: np.ndarray) -> np.ndarray:
        values, slopes = map(np.array, zip(*thread_map(self.target.gradient, u, self.target.threads)))
        self.known.append(tuple(each[np.isfinite(values)] for each in (u, values, slopes)))
        return values

    def _surrogate(self) -> Surrogate:
        if self.visited:
            u, memory = np.vstack(self.visited[len(self.visited) // 3 :]), 2 * len(self.root)
            self.centre, gaps = u.mean(axis=0), u - u.mean(axis=0)
            self.root = np.linalg.cholesky((gaps.T @ gaps + memory * self.root @ self.root.T) / (len(u) + memory))
        u, values, slopes = map(np.concatenate, zip(*self.known))
        return Surrogate.of(u, values, slopes, self.centre, self.root, self.rng)

    def _outskirts(self) -> np.ndarray:
        """Walkers carried far along each parameter. Where the surrogate is too low, none would go to find out."""
        size, covariance = len(self.root), self.root @ self.root.T
        own, sign = np.resize(np.arange(size), (2, size)).ravel(), np.repeat([-1, 1], size)
        u = self.u[self.rng.integers(len(self.u), size=2 * size)]
        far = self.centre[own] + sign * self.rng.uniform(*_FAR, 2 * size) * np.sqrt(covariance[own, own])
        return u + covariance[own] * ((far - u[np.arange(len(u)), own]) / covariance[own, own])[:, None]

    def _step(self, exact: Callable[[np.ndarray], np.ndarray]) -> dict[str, np.ndarray]:
        walkers = self.walkers
        walkers.place(self.u)
        before = self.values - walkers.value
        reach = np.where(self.rng.random((len(self.u), 1)) < _SHORT_SHARE, _SHORT, 1)
        for _ in range(self.moves):
            walkers.move(reach)
        values = exact(walkers.u)
        chance = np.nan_to_num(np.exp(np.minimum(values - walkers.value - before, 0)))
        moves = self.rng.random(len(chance)) < chance
        self.u, self.values = np.where(moves[:, None], walkers.u, self.u), np.where(moves, values, self.values)
        return {"u": self.u, "lp": self.values, "acceptance_rate": chance}

    def _tune(self) -> None:
        self.walkers.place(self.u)
        self.walkers.tune(_TUNING_MOVES)

    def train(self, lessons: tuple[int, ...], least: int) -> float:
        """Learn from the moves that are offered, until nearly all are accepted. Returns the last share that was."""
        with progress("Learning the posterior's shape", len(lessons), self.settings.progressbar) as advance:
            for done, rounds in enumerate(lessons, 1):
                self._tune()
                steps = [self._step(self._learn) for _ in range(math.ceil(rounds * _BATCH / len(self.u)))]
                self.visited += [step["u"] for step in steps]
                self._learn(self._outskirts())
                self.walkers.gradients, self.walkers.root = self._surrogate(), self.root
                advance(1)
                share = float(np.mean([step["acceptance_rate"] for step in steps]))
                if share > _GOOD and done >= least:
                    break
        self._tune()
        return share

    def run(self, thin: int, finish: Callable[[Chains], Draws], stops_early: bool) -> Draws:
        settings, steps = self.settings, list[dict[str, np.ndarray]]()
        length = math.ceil(settings.draws / self.walkers.paths)
        due = min(length, math.ceil(_SHORTEST / len(self.u))) if stops_early else length
        with progress("Sampling", length, settings.progressbar) as advance:
            while True:
                steps.append([self._step(self.target.values) for _ in range(thin)][-1])
                advance(1)
                if len(steps) == due:
                    draws = finish(joined(steps, settings))
                    found = judge(draws, settings.tails)
                    is_stuck = found.figures.get("ess_tail", 0) * length / due < ESS[0]
                    if due == length or found.verdict == "pass" or is_stuck:
                        return draws
                    due = min(length, math.ceil(due * _GROWTH))

    def relearn(self, u: np.ndarray) -> None:
        """Where walkers stayed longest, the surrogate is too low."""
        points, stays = np.unique(u, axis=0, return_counts=True)
        self._learn(points[np.argsort(-stays)[:_BATCH]])
        self.visited.append(u[:: len(u) // 500 + 1])
        self.train(_LESSONS[-2:], 2)


def sample(
    target: Target, modes: list[Mode], settings: Settings, finish: Callable[[Chains], Draws], stops_early: bool
) -> tuple[Draws | None, str]:
    """The draws, or None and the reason."""
    runs, notes, problem = list[Chains](), list[str](), "its surrogate could not follow the posterior"

    def keep(chains: Chains) -> Draws:
        runs.append(chains)
        return finish(chains)

    with np.errstate(all="ignore"):
        for _ in range(_MOST_STARTS):
            guided = _Guided(target, modes, settings)
            share = guided.train(_LESSONS, _LEAST_FITS)
            if guided.values.max() < modes[0].value + _HIGHER:
                break
            # The walkers have left a lesser hill. While they climb every move is accepted, however poor the surrogate.
            modes = with_mass(target, find_modes(target, guided.u[np.argmax(guided.values)][None]))
        if share < _HOPELESS and settings.may_extend:
            return None, problem
        for thin in _THINNING:
            draws = guided.run(thin * (1 if share > _SLOW else 2), keep, stops_early)
            if not settings.may_extend or (found := judge(draws, settings.tails)).verdict == "pass":
                draws.notes += notes
                return draws, ""
            problem = found.problems[0]
            notes.append(f"The sampler refitted its surrogate and drew again, because {problem}.")
            guided.relearn(runs[-1].u.reshape(-1, target.space.size))
    return None, problem
