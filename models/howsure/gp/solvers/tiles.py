"""The solver for curves with finer detail than any affordable basis holds: exact GPs on small blocks of nearby rows.

Short length scales defeat a low-rank basis for the same reason that they make distant rows nearly independent. The
likelihood takes the blocks to be independent; a prediction uses its block and the rows nearest to it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from howsure.core.codec import storable
from howsure.gp.solvers.exact import Solver, Terms
from howsure.inference.space import Theta

BLOCK_ROWS, NEARBY_ROWS, MOST_ROWS = 280, 600, 30_000


@storable
@dataclass
class Blocks:
    """Boxes that tile the input space."""

    lows: np.ndarray
    highs: np.ndarray
    weights: np.ndarray  # one over each encoded column's shortest length scale

    @classmethod
    def of(cls, full: Solver, theta: Theta) -> "Blocks | None":
        """Halve the rows along their widest input, in length scales, until the blocks are small."""
        weights = np.zeros(full.X.shape[1])
        for factor in full.covariance.factors:
            if factor.leaf.fades:
                inverse = 1 / theta[factor.prefix + "lengthscale"][0, factor.owner]
                weights[factor.index] = np.maximum(weights[factor.index], inverse)
        boxes, waiting = [], [(full.X, np.full(len(weights), -np.inf), np.full(len(weights), np.inf))]
        while waiting:
            X, low, high = waiting.pop()
            spread = X.std(axis=0) * weights * (np.ptp(X, axis=0) > 0)
            if len(X) <= BLOCK_ROWS or not spread.any():
                if len(X) > 3 * BLOCK_ROWS:  # too many rows share one input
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

    def nearby(self, X: np.ndarray, block: int, own: int) -> np.ndarray:
        """The block's rows and the nearest others."""
        outside = np.maximum(np.maximum(self.lows[block] - X, X - self.highs[block]), 0) * self.weights
        return np.sort(np.argsort(np.sum(outside**2, axis=1), kind="stable")[: max(NEARBY_ROWS, 2 * own)])

    def solver(self, full: Solver) -> "BlockSolver":
        return BlockSolver(full, self)

    def __str__(self) -> str:
        return f"exact solves in {len(self.lows)} blocks of nearby rows"


class BlockSolver(Solver):
    def __init__(self, full: Solver, blocks: Blocks) -> None:
        super().__init__(full.covariance, full.X, full.targets, full.known)
        self.blocks, self.owners = blocks, blocks.owners(full.X)
        self.parts = [full.on_rows(np.flatnonzero(self.owners == block)) for block in np.unique(self.owners)]
        self.size = int(np.sqrt(sum(part.size**2 for part in self.parts)))  # of a matrix with as many cells

    @cached_property
    def _nearby(self) -> list[np.ndarray]:
        sizes = np.bincount(self.owners, minlength=len(self.blocks.lows))
        return [self.blocks.nearby(self.X, block, own) for block, own in enumerate(sizes.tolist())]

    def grams(self, theta: Theta) -> tuple[np.ndarray, np.ndarray]:
        logdets, grams = zip(*(part.grams(theta) for part in self.parts))
        return np.sum(logdets, axis=0), np.sum(grams, axis=0)

    def grams_with_gradient(self, theta: Theta) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], Theta]]:
        logdets, grams, pullbacks = zip(*(part.grams_with_gradient(theta) for part in self.parts))

        def pullback(moments: np.ndarray) -> Theta:
            slopes = [each(moments) for each in pullbacks]
            return {name: np.sum([slope[name] for slope in slopes], axis=0) for name in slopes[0]}

        return np.sum(logdets, axis=0), np.sum(grams, axis=0), pullback

    def _by_block(self, owners: np.ndarray, make: Callable[[Solver, np.ndarray, np.ndarray], Callable]) -> Callable:
        """Join each block's function of draws. `make` gets the local solver, its rows, and the block's positions."""
        places = {block: np.flatnonzero(owners == block) for block in np.unique(owners)}
        work = [make(self.on_rows(self._nearby[block]), self._nearby[block], at) for block, at in places.items()]
        order = np.argsort(np.concatenate(list(places.values())))
        return lambda theta, c: tuple(np.hstack(parts)[:, order] for parts in zip(*(each(theta, c) for each in work)))

    def moments(self, X: np.ndarray, terms: Terms = None, with_variance: bool = True) -> Callable:
        return self._by_block(self.blocks.owners(X), lambda local, _, at: local.moments(X[at], terms, with_variance))

    def conditionals(self, rows: np.ndarray) -> Callable:
        return self._by_block(
            self.owners[rows], lambda local, near, at: local.conditionals(np.searchsorted(near, rows[at]))
        )

    def linked(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return self.blocks.owners(A)[:, None] == self.blocks.owners(B)

    def joint(self, theta: Theta, c: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        def at(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            owners = self.blocks.owners(X)
            mean, V = np.empty(len(X)), np.zeros((len(X), max(map(len, self._nearby))))
            for block in np.unique(owners):
                rows, near = owners == block, self._nearby[block]
                mean[rows], V[rows, : len(near)] = self.on_rows(near).joint(theta, c)(X[rows])
            return mean, V

        return at
