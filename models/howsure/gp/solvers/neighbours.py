"""Vecchia's likelihood: small blocks of nearby rows, each given the nearest rows of the blocks before it.

It is the exact density of a GP in which a block depends on the past only through those neighbours. Its work grows
linearly with the rows, and it takes any kernel. The notation is that of exact.py, with C = UᵀU for each block.
"""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from howsure.core.parallel import chunks, thread_map
from howsure.core.streams import Stream
from howsure.gp.solvers import lapack
from howsure.gp.solvers.exact import Solver
from howsure.inference.space import Theta, count_of, pick

BLOCK_ROWS, NEIGHBOURS = 64, 64
_COARSER = 4  # a thin sample of the rows comes first, and a thinner one before it, to carry the slow part of the curve
_GROWTH, _ASKED = 1.5, 24  # of the rows in each search tree; neighbours of each row, of which a block keeps the nearest
_BATCH_CELLS, _KEPT_CELLS = 130_000, 3_000_000
_UNOBSERVED = 1e30  # the noise of a row that only fills a block up, beside the target's variance

type _Pullback = Callable[[np.ndarray], tuple[Theta, float]]  # to the kernel's derivatives, and the noise variance's


def _clusters(Z: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Halve the rows along their widest column. All clusters but one are full."""
    if len(rows) <= BLOCK_ROWS:
        return [np.pad(rows, (0, BLOCK_ROWS - len(rows)), constant_values=-1)]
    half, own = BLOCK_ROWS * (math.ceil(len(rows) / BLOCK_ROWS) // 2), Z[rows]
    rows = rows[np.argpartition(own[:, own.var(axis=0).argmax()], half)]
    return _clusters(Z, rows[:half]) + _clusters(Z, rows[half:])


def _nearest_before(Z: np.ndarray, own: np.ndarray, start: int) -> np.ndarray:
    """The neighbours of the blocks from `start` on."""
    from scipy.spatial import KDTree

    known = np.flatnonzero(own.ravel() >= 0)
    tree = KDTree(Z[own.ravel()[known]], balanced_tree=False)
    distances, found = tree.query(Z[own[start:].clip(0)], np.arange(min(_ASKED, len(known))) + 1, eps=0.3)
    result = np.full((len(found), NEIGHBOURS), -1)
    for block, (gaps, places) in enumerate(zip(distances, known[found]), start):
        places = places[own[block] >= 0].ravel()[np.argsort(gaps[own[block] >= 0], axis=None, kind="stable")]
        nearest = list(dict.fromkeys(places[places < block * BLOCK_ROWS].tolist()))[:NEIGHBOURS]
        result[block - start, : len(nearest)] = own.ravel()[nearest]
    return result


@dataclass
class Blocks:
    """Positions of rows, with -1 for none."""

    given: np.ndarray  # (blocks, neighbours)
    own: np.ndarray  # (blocks, rows)

    @classmethod
    def of(cls, Z: np.ndarray) -> "Blocks":
        """Z has the rows, in length scales."""
        rng = Stream.SIZING.same_for_all()
        rows, levels = rng.permutation(len(Z)), []
        while len(rows):
            rows, level = np.split(rows, [len(rows) // (_COARSER * BLOCK_ROWS) * BLOCK_ROWS])
            levels.append(rng.permutation(_clusters(Z, level)))
        own, given = np.vstack(levels[::-1]), np.empty((0, NEIGHBOURS), dtype=int)
        while len(given) < len(own):
            given = np.vstack([given, _nearest_before(Z, own[: int(_GROWTH * len(given)) + 1], len(given))])
        return cls(given, own)


class _Batch:
    """Some blocks, each with its neighbours first."""

    def __init__(self, full: Solver, given: np.ndarray, own: np.ndarray) -> None:
        places, self.split = np.hstack([given, own]), given.shape[1]
        self.is_real = own >= 0
        self.X = full.X[np.where(places < 0, own[:, :1], places)]
        self.known = np.where(places < 0, _UNOBSERVED * (full.target_variance or 1.0), full.known[places])
        self.targets = np.ascontiguousarray((full.targets[:, places] * (places >= 0)).transpose(1, 0, 2))
        self.covariance = copy.copy(full.covariance)  # each factor keeps what no draw changes of one array of rows
        self.covariance.factors = list(map(copy.copy, full.covariance.factors))

    def _factorise(self, C: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """Overwrites the signal. Returns the whitened T, and the log determinant and Gram matrix of the own rows."""
        lapack.diagonal(C)[:] += noise + self.known
        is_good, white = lapack.factor(C).all(), lapack.whiten(C, self.targets.copy())
        logdet = np.log(2 * np.pi * lapack.diagonal(C)[:, self.split :][self.is_real] ** 2).sum()
        own = white[..., self.split :]
        return white, logdet if is_good else np.nan, np.sum(own @ own.mT, axis=0)

    def grams(self, theta: Theta, noise: np.ndarray) -> tuple[float, np.ndarray]:
        return self._factorise(self.covariance.matrix(theta, self.X, self.X), noise)[1:]

    def with_gradient(self, theta: Theta, noise: np.ndarray) -> tuple[float, np.ndarray, _Pullback]:
        """W is that of a block with its neighbours, less that of the neighbours: U⁻¹'s last columns make it."""
        C, signal_pullback = self.covariance.with_gradient(theta, self.X)
        white, logdet, gram = self._factorise(C, noise)

        def pullback(moments: np.ndarray) -> tuple[Theta, float]:
            is_own = np.arange(C.shape[1]) >= self.split
            units = np.broadcast_to(np.eye(len(is_own))[is_own], (len(C), is_own.sum(), len(is_own)))
            solved = lapack.unwhiten(C, np.concatenate([white * ~is_own, white * is_own, units], axis=1))
            given, own, columns = np.split(solved, [len(moments), 2 * len(moments)], axis=1)
            W = solved.mT @ (np.concatenate([moments @ own, moments @ (own + given), -columns], axis=1) / 2)
            return signal_pullback(W), float(lapack.diagonal(W).sum())

        return logdet, gram, pullback


class NeighbourSolver(Solver):
    def __init__(self, full: Solver, blocks: Blocks) -> None:
        super().__init__(full.problem)
        self.blocks, self._width = blocks, blocks.given.shape[1] + blocks.own.shape[1]
        self.size = int(self._width * len(blocks.own) ** 0.5)  # of a matrix with as many cells

    @cached_property
    def _batches(self) -> list[_Batch]:
        parts = chunks(len(self.blocks.own), _BATCH_CELLS / self._width**2)
        return [_Batch(self, self.blocks.given[part], self.blocks.own[part]) for part in parts]

    def _each[T](self, work: Callable[[_Batch, Theta, np.ndarray], T], theta: Theta) -> list[T]:
        noise = self.noise(theta)
        return thread_map(lambda batch: work(batch, theta, noise), self._batches, self.cores)

    def _summed(self, logdets: Sequence[float], grams: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        return np.array([sum(logdets) - 2 * self.log_jacobian]), np.sum(grams, axis=0)[None]

    def grams(self, theta: Theta) -> tuple[np.ndarray, np.ndarray]:
        found = (self._summed(*zip(*self._each(_Batch.grams, pick(theta, [s])))) for s in range(count_of(theta)))
        logdets, grams = map(np.concatenate, zip(*found))
        return logdets, grams

    def grams_with_gradient(self, theta: Theta) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], Theta]]:
        """Where the blocks' matrices would take too much memory, the pullback makes them again."""
        if self.cells < _KEPT_CELLS:
            logdets, grams, pullbacks = zip(*self._each(_Batch.with_gradient, theta))
            logdet, gram = self._summed(logdets, grams)
        else:
            (logdet, gram), pullbacks = self.grams(theta), ()

        def pullback(moments: np.ndarray) -> Theta:
            found = thread_map(lambda each: each(moments), pullbacks, self.cores)
            found = found or self._each(lambda batch, *given: batch.with_gradient(*given)[2](moments), theta)
            slopes, by_variance = zip(*found)
            result = {name: np.sum([slope[name] for slope in slopes], axis=0) for name in slopes[0]}
            return self._with_noise_slopes(result, theta, sum(by_variance))

        return logdet, gram, pullback
