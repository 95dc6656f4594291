"""Draws of a Dirichlet with too many levels to store, made again from a seed whenever they are needed.

A Dirichlet splits exactly into the masses of bundles of levels and the shares within each bundle. So only the bundles
that a row touches are drawn, and a row's draws do not depend on which rows come with it.
"""

import numpy as np
from scipy import sparse

_BUNDLE = 32  # levels that are drawn together: few enough to waste little, and enough to spread the cost of a seed
_MASSES, _SHARES = 1, 2  # their parts of the seed


class Redrawn:
    def __init__(self, posterior: np.ndarray, counts: np.ndarray, is_free: bool, seed: tuple[int, int]) -> None:
        # Common levels share bundles, so that a few rows touch few of them.
        self.order = np.argsort(-counts.sum(axis=0), kind="stable")
        self.weights, self.is_free, self.seed = posterior.T[self.order], is_free, seed

    def _log_shares(self, weights: np.ndarray, count: int, *parts: int) -> np.ndarray:
        """(elements, K, S) logs of Dirichlet draws over the first axis."""
        gammas = np.repeat(weights[..., None], count, axis=2)
        if self.is_free:
            gammas = np.random.default_rng([*self.seed, *parts]).standard_gamma(gammas).clip(1e-280)
        return np.log(gammas / gammas.sum(axis=0))

    def log_probability(self, data: sparse.csr_array, count: int, depth: float = np.inf) -> np.ndarray:
        """(n, K, S), from each row's counts of the levels. `depth` is as for `Block.summed`."""
        ordered, weights = data[:, self.order].tocsc(), self.weights
        masses = self._log_shares(np.add.reduceat(weights, np.arange(0, len(weights), _BUNDLE)), count, _MASSES)
        totals = weights.sum(axis=0)
        result = np.zeros((data.shape[0], weights.shape[1] * count))
        for bundle in np.unique(np.flatnonzero(np.diff(ordered.indptr)) // _BUNDLE).tolist():
            levels = slice(bundle * _BUNDLE, (bundle + 1) * _BUNDLE)
            logs = masses[bundle] + self._log_shares(weights[levels], count, _SHARES, bundle)
            logs = np.maximum(logs, np.log(weights[levels] / totals)[..., None] - depth)
            part = ordered[:, levels].tocsr()
            rows = np.flatnonzero(np.diff(part.indptr))
            result[rows] += part[rows] @ logs.reshape(len(logs), -1)
        return result.reshape(data.shape[0], weights.shape[1], count)
