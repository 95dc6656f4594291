"""The solver for curves with finer detail than any affordable basis holds.

Short length scales defeat a low-rank basis for the same reason that they make distant rows nearly independent. So the
likelihood is Vecchia's, and a prediction is that of an exact GP on its tile of the inputs and the rows nearest to it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from howsure.core.parallel import thread_map
from howsure.gp.solvers.exact import Solver, Terms
from howsure.gp.solvers.neighbours import Blocks, NeighbourSolver
from howsure.inference.space import Theta

TILE_ROWS = 280  # small enough to factorise in about a millisecond
NEARBY_ROWS = 600  # behind a prediction: the tile and a margin around it
MOST_ROWS = 250_000  # every evaluation visits all rows, and beyond this a posterior takes too long


def equal_rank(rows: int) -> int:
    """The size of a basis whose evaluations cost about as much."""
    return int(10 * rows**0.5)


@dataclass
class Tiles:
    """Boxes that tile the input space."""

    lows: np.ndarray
    highs: np.ndarray
    weights: np.ndarray  # one over each encoded column's shortest length scale
    blocks: Blocks

    @classmethod
    def of(cls, full: Solver, theta: Theta) -> "Tiles | None":
        """Halve the rows along their widest input, in length scales, until the tiles are small."""
        weights = np.zeros(full.X.shape[1])
        for factor in full.covariance.factors:
            if factor.leaf.fades:
                inverse = 1 / theta[factor.prefix + "lengthscale"][0, factor.owner]
                weights[factor.index] = np.maximum(weights[factor.index], inverse)
        if not weights.any():
            return None
        boxes, waiting = [], [(full.X, np.full(len(weights), -np.inf), np.full(len(weights), np.inf))]
        while waiting:
            X, low, high = waiting.pop()
            spread = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0) * weights, 0)
            if len(X) <= TILE_ROWS or not spread.any():
                if len(X) > 3 * TILE_ROWS:  # too many rows share one input
                    return None
                boxes.append((low, high))
                continue
            axis = np.arange(len(weights)) == spread.argmax()
            values, counts = np.unique(X[:, axis], return_counts=True)
            middle = np.abs(np.cumsum(counts[:-1]) - len(X) / 2).argmin()
            cut = (values[middle] + values[middle + 1]) / 2
            left = X[:, spread.argmax()] <= values[middle]
            waiting += [(X[left], low, np.where(axis, cut, high)), (X[~left], np.where(axis, cut, low), high)]
        lows, highs = map(np.array, zip(*boxes))
        return cls(lows, highs, weights, Blocks.of((full.X * weights)[:, weights > 0]))

    def owners(self, X: np.ndarray) -> np.ndarray:
        inside = [((low < X) & (high >= X)).all(axis=1) for low, high in zip(self.lows, self.highs)]
        return np.argmax(inside, axis=0)

    def nearby(self, X: np.ndarray, tile: int, own: int) -> np.ndarray:
        """The tile's rows and the nearest others, the furthest first."""
        outside = np.maximum(np.maximum(self.lows[tile] - X, X - self.highs[tile]), 0) * self.weights
        return np.argsort(np.sum(outside**2, axis=1), kind="stable")[: max(NEARBY_ROWS, 2 * own)][::-1]

    def again(self, full: Solver, theta: Theta, cores: int | None) -> "Tiles":
        """For another form of the same rows, or for some of them."""
        return self.of(full, theta) or replace(self, blocks=Blocks.of(full.X * self.weights))

    def solver(self, full: Solver) -> "TileSolver":
        return TileSolver(full, self)

    def __str__(self) -> str:
        text = f"exact solves in {len(self.lows)} tiles of nearby rows"
        return f"a nearest-neighbour likelihood, with {text}" if self.blocks.given.size else text


class TileSolver(NeighbourSolver):
    def __init__(self, full: Solver, tiles: Tiles) -> None:
        super().__init__(full, tiles.blocks)
        self.tiles = tiles

    @cached_property
    def owners(self) -> np.ndarray:
        return self.tiles.owners(self.X)

    @cached_property
    def _nearby(self) -> list[np.ndarray]:
        sizes = np.bincount(self.owners, minlength=len(self.tiles.lows))
        return [self.tiles.nearby(self.X, tile, own) for tile, own in enumerate(sizes.tolist())]

    def _by_tile(self, owners: np.ndarray, make: Callable[[Solver, np.ndarray, np.ndarray], Callable]) -> Callable:
        """Join each tile's function of draws. `make` gets the local solver, its rows, and the tile's positions."""
        places = {tile: np.flatnonzero(owners == tile) for tile in np.unique(owners)}
        work = [make(self.on_rows(self._nearby[tile]), self._nearby[tile], at) for tile, at in places.items()]
        order = np.argsort(np.concatenate(list(places.values())))

        def compute(theta: Theta, c: np.ndarray) -> tuple[np.ndarray, ...]:
            found = thread_map(lambda each: each(theta, c), work, self.cores)
            return tuple(np.hstack(parts)[:, order] for parts in zip(*found))

        return compute

    def moments(self, X: np.ndarray, terms: Terms = None, with_variance: bool = True) -> Callable:
        return self._by_tile(self.tiles.owners(X), lambda local, _, at: local.moments(X[at], terms, with_variance))

    def conditionals(self, rows: np.ndarray) -> Callable:
        def of_tile(local: Solver, near: np.ndarray, at: np.ndarray) -> Callable:
            order = np.argsort(near)
            return local.conditionals(order[np.searchsorted(near, rows[at], sorter=order)])

        return self._by_tile(self.owners[rows], of_tile)

    def linked(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return self.tiles.owners(A)[:, None] == self.tiles.owners(B)

    def joint(self, theta: Theta, c: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        def at(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            owners = self.tiles.owners(X)
            mean, V = np.empty(len(X)), np.zeros((len(X), max(map(len, self._nearby))))
            for tile in np.unique(owners):
                rows, near = owners == tile, self._nearby[tile]
                mean[rows], V[rows, : len(near)] = self.on_rows(near).joint(theta, c)(X[rows])
            return mean, V

        return at
