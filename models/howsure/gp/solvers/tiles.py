"""The solver for curves with finer detail than any affordable basis holds: exact GPs on small tiles of nearby rows.

Short length scales defeat a low-rank basis for the same reason that they make distant rows nearly independent. The
likelihood takes the tiles to be independent; a prediction uses its tile and the rows nearest to it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from howsure.gp.solvers.exact import Solver, Terms
from howsure.inference.space import Theta

TILE_ROWS = 280  # small enough to factorise in about a millisecond
NEARBY_ROWS = 600  # behind a prediction: the tile and a margin around it
MOST_ROWS = 30_000  # every evaluation visits all rows, and beyond this a posterior takes too long


@dataclass
class Tiles:
    """Boxes that tile the input space."""

    lows: np.ndarray
    highs: np.ndarray
    weights: np.ndarray  # one over each encoded column's shortest length scale

    @classmethod
    def of(cls, full: Solver, theta: Theta) -> "Tiles | None":
        """Halve the rows along their widest input, in length scales, until the tiles are small."""
        weights = np.zeros(full.X.shape[1])
        for factor in full.covariance.factors:
            if factor.leaf.fades:
                inverse = 1 / theta[factor.prefix + "lengthscale"][0, factor.owner]
                weights[factor.index] = np.maximum(weights[factor.index], inverse)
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
        return cls(lows, highs, weights)

    def owners(self, X: np.ndarray) -> np.ndarray:
        inside = [((low < X) & (high >= X)).all(axis=1) for low, high in zip(self.lows, self.highs)]
        return np.argmax(inside, axis=0)

    def nearby(self, X: np.ndarray, tile: int, own: int) -> np.ndarray:
        """The tile's rows and the nearest others."""
        outside = np.maximum(np.maximum(self.lows[tile] - X, X - self.highs[tile]), 0) * self.weights
        return np.sort(np.argsort(np.sum(outside**2, axis=1), kind="stable")[: max(NEARBY_ROWS, 2 * own)])

    def again(self, full: Solver, theta: Theta, cores: int | None) -> "Tiles":
        """For another form of the same rows."""
        return self

    def solver(self, full: Solver) -> "TileSolver":
        return TileSolver(full, self)

    def __str__(self) -> str:
        return f"exact solves in {len(self.lows)} tiles of nearby rows"


class TileSolver(Solver):
    def __init__(self, full: Solver, tiles: Tiles) -> None:
        super().__init__(full.problem)
        self.tiles, self.owners = tiles, tiles.owners(full.X)
        self.parts = [full.on_rows(np.flatnonzero(self.owners == tile)) for tile in np.unique(self.owners)]
        self.size = int(np.sqrt(sum(part.size**2 for part in self.parts)))  # of a matrix with as many cells

    @cached_property
    def _nearby(self) -> list[np.ndarray]:
        sizes = np.bincount(self.owners, minlength=len(self.tiles.lows))
        return [self.tiles.nearby(self.X, tile, own) for tile, own in enumerate(sizes.tolist())]

    def grams(self, theta: Theta) -> tuple[np.ndarray, np.ndarray]:
        logdets, grams = zip(*(part.grams(theta) for part in self.parts))
        return np.sum(logdets, axis=0), np.sum(grams, axis=0)

    def grams_with_gradient(self, theta: Theta) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], Theta]]:
        logdets, grams, pullbacks = zip(*(part.grams_with_gradient(theta) for part in self.parts))

        def pullback(moments: np.ndarray) -> Theta:
            slopes = [each(moments) for each in pullbacks]
            return {name: np.sum([slope[name] for slope in slopes], axis=0) for name in slopes[0]}

        return np.sum(logdets, axis=0), np.sum(grams, axis=0), pullback

    def _by_tile(self, owners: np.ndarray, make: Callable[[Solver, np.ndarray, np.ndarray], Callable]) -> Callable:
        """Join each tile's function of draws. `make` gets the local solver, its rows, and the tile's positions."""
        places = {tile: np.flatnonzero(owners == tile) for tile in np.unique(owners)}
        work = [make(self.on_rows(self._nearby[tile]), self._nearby[tile], at) for tile, at in places.items()]
        order = np.argsort(np.concatenate(list(places.values())))
        return lambda theta, c: tuple(np.hstack(parts)[:, order] for parts in zip(*(each(theta, c) for each in work)))

    def moments(self, X: np.ndarray, terms: Terms = None, with_variance: bool = True) -> Callable:
        return self._by_tile(self.tiles.owners(X), lambda local, _, at: local.moments(X[at], terms, with_variance))

    def conditionals(self, rows: np.ndarray) -> Callable:
        return self._by_tile(
            self.owners[rows], lambda local, near, at: local.conditionals(np.searchsorted(near, rows[at]))
        )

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
