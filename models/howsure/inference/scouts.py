"""A few Hamiltonian walkers that look for posterior mass which a proposal misses.

Importance weights and R-hat cannot show a region that the proposal never offers. The scouts follow the gradient
instead, so they spend time there in proportion to its mass.
"""

import numpy as np

from howsure.core.parallel import thread_map
from howsure.inference.target import Target

_LEAPS = 3


class Scouts:
    def __init__(self, target: Target, points: np.ndarray, rng: np.random.Generator) -> None:
        self.target, self.points, self.rng = target, points, rng
        self.states = thread_map(target.gradient, points, target.threads)
        self.step = min(0.8, target.space.size**-0.25)

    def walk(self, roots: np.ndarray, moves: int) -> tuple[np.ndarray, np.ndarray]:
        """The points visited and their log densities. `roots` gives each scout the local shape of the posterior."""
        streams = self.rng.spawn(len(self.points))
        paths = thread_map(
            lambda j: self._path(j, roots[j], moves, streams[j]), range(len(streams)), self.target.threads
        )
        points, values, accepted = (np.concatenate(part) for part in zip(*paths))
        self.step *= np.exp((accepted.mean() - 0.7) / 2)
        return points, values

    def _path(self, j: int, root: np.ndarray, moves: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        visited = []
        for _ in range(moves):
            u, (value, slope) = self.points[j], self.states[j]
            momentum, step = rng.standard_normal(len(u)), self.step * rng.uniform(0.6, 1.3)
            energy = momentum @ momentum / 2 - value
            for _ in range(_LEAPS):
                momentum = momentum + step / 2 * slope @ root
                u = u + step * root @ momentum
                value, slope = self.target.gradient(u)
                momentum = (momentum + step / 2 * slope @ root).clip(-1e100, 1e100)
            accepted = np.log(rng.random()) < energy - (momentum @ momentum / 2 - value)
            if accepted:
                self.points[j], self.states[j] = u, (value, slope)
            visited.append((self.points[j].copy(), self.states[j][0], accepted))
        return tuple(map(np.array, zip(*visited)))
