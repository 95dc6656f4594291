"""Teach a surrogate its target: evaluate the exact gradient wherever the surrogate is least sure of itself."""

import math

import numpy as np

from howsure.core.parallel import thread_map
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.inference.hamiltonian import Walkers
from howsure.inference.modes import Mode, near_a_mode
from howsure.inference.surrogate import Surrogate
from howsure.inference.target import Target

_BATCH = 24, 44  # points a lesson: the least, and the most
_ROAMED, _MOST_MOVES, _TUNING_MOVES = 336, 20, 2  # points on offer from each power of the surrogate
_POWER = 0.72  # below 1, so that walkers also roam where the surrogate may be too low
_FADE = 0.15  # for each nat below the usual density, a point's doubt counts this much less
_CLIFF = 1e12  # a steeper slope would overflow the regression
_FAR = 2.5, 4.5  # sds
_SHORT, _SHORT_SHARE = 0.2, 0.08  # some moves are short, and get out of places where the surrogate is too low


class Trainer:
    def __init__(self, target: Target, modes: list[Mode], settings: Settings) -> None:
        self.target, self.rng = target, settings.rng(Stream.PROPOSALS, 1)
        self.centre, self.root = modes[0].point, np.asarray(modes[0].root)
        self.batch = int(np.clip(8 + 3 * len(self.root), *_BATCH))
        self.is_brief = not settings.may_extend
        self.known: list[tuple[np.ndarray, ...]] = []
        self.visited: list[np.ndarray] = []
        self.learn(np.array([self.centre, *(near_a_mode(modes, self.rng) for _ in range(self.batch - 1))]))
        self.surrogate = self._fitted()
        self.walkers = Walkers(self.surrogate, self.centre, self.root, settings)

    def learn(self, u: np.ndarray) -> np.ndarray:
        values, slopes = map(np.array, zip(*thread_map(self.target.gradient, u, self.target.threads)))
        is_usable = np.isfinite(values) & (np.abs(slopes).max(axis=1) < _CLIFF)
        self.known.append(tuple(each[is_usable] for each in (u, values, slopes)))
        return values

    def highest(self) -> tuple[np.ndarray, float]:
        u, values, _ = map(np.concatenate, zip(*self.known))
        return u[values.argmax()], values.max()

    def reaches(self) -> np.ndarray:
        return np.where(self.rng.random((len(self.walkers.u), 1)) < _SHORT_SHARE, _SHORT, 1)

    def _fitted(self) -> Surrogate:
        if self.visited:
            u, memory = np.vstack(self.visited[len(self.visited) // 3 :]), 2 * len(self.root)
            self.centre, gaps = u.mean(axis=0), u - u.mean(axis=0)
            self.root = np.linalg.cholesky((gaps.T @ gaps + memory * self.root @ self.root.T) / (len(u) + memory))
        u, values, slopes = map(np.concatenate, zip(*self.known))
        return Surrogate.of(u, values, slopes, self.centre, self.root, self.rng, self.is_brief)

    def _outskirts(self) -> np.ndarray:
        """Walkers carried far along each parameter. Where the surrogate is too low, none would go to find out."""
        size, covariance = len(self.root), self.root @ self.root.T
        own, sign = np.resize(np.arange(size), (2, size)).ravel(), np.repeat([-1, 1], size)
        u = self.rng.choice(self.walkers.u, 2 * size)
        far = self.centre[own] + sign * self.rng.uniform(*_FAR, 2 * size) * np.sqrt(covariance[own, own])
        return u + covariance[own] * ((far - u[np.arange(len(u)), own]) / covariance[own, own])[:, None]

    def _follow(self, power: float) -> None:
        def gradients(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, slopes = self.surrogate(u)
            return power * values, power * slopes

        self.walkers.gradients, self.walkers.root = gradients, self.root
        self.walkers.place(self.walkers.u)
        self.walkers.tune(_TUNING_MOVES)

    def _roam(self) -> np.ndarray:
        path = []
        for _ in range(min(math.ceil(_ROAMED / len(self.walkers.u)), _MOST_MOVES)):
            self.walkers.move(self.reaches())
            path.append(self.walkers.u)
        return np.vstack(path)

    def lesson(self) -> float:
        """Returns the sd of the surrogate's error at the new points, which is a few times that over the posterior."""
        self._follow(1.0)
        usual = self._roam()
        self.visited.append(usual[len(usual) // 3 :])
        least, places = np.quantile(self.walkers.value, 0.1), self.walkers.u
        self._follow(_POWER)
        u = np.unique(np.vstack([usual, self._roam(), self._outskirts()]), axis=0)
        expected = self.surrogate(u)[0]
        at = self.surrogate.most_doubted(u, np.exp(-_FADE * np.maximum(least - expected, 0)), self.batch)
        errors = self.learn(u[at]) - expected[at]
        self.surrogate, self.walkers.u = self._fitted(), places
        self._follow(1.0)
        return float(np.nan_to_num(errors.std(), nan=np.inf))
