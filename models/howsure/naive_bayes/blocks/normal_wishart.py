"""The arithmetic of a multivariate Normal with a Normal-inverse-Wishart prior.

Shapes use d axes, and G covariances: one for each class, or one for all. A `root` R has R Rᵀ = the inverse matrix.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from howsure.naive_bayes.blocks.base import LeftOut

_STRENGTHS = np.r_[0.03, 0.1, 0.3, np.unique(np.geomspace(1, 3000, 15).round())]  # of a prior, in rows


def freedom(strength: float, axes: int) -> int:
    """Degrees that make the prior's mean its scale over about `strength`. PyMC's Wishart needs a whole number."""
    return axes + 1 + max(round(strength), 1)


def likeliest_strength(scatter: np.ndarray, rows: np.ndarray, centre: np.ndarray) -> float:
    """The strength of a prior around the covariance `centre` that makes (G, d, d) scatter matrices most probable."""
    whitener, axes = np.linalg.inv(np.linalg.cholesky(centre)), len(centre)
    eigenvalues = np.linalg.eigvalsh(whitener @ scatter @ whitener.T).clip(0)
    strength, n = _STRENGTHS[:, None, None], rows[:, None]
    nu = np.array([freedom(each, axes) for each in _STRENGTHS])[:, None, None]
    by_axis = gammaln((nu + n - np.arange(axes)) / 2) - gammaln((nu - np.arange(axes)) / 2)
    by_axis -= n / 2 * np.log(strength) + (nu + n) / 2 * np.log1p(eigenvalues / strength)
    return float(_STRENGTHS[by_axis.sum(axis=(1, 2)).argmax()])


def by_gaps(x: np.ndarray) -> Iterator[tuple[np.ndarray | slice, np.ndarray]]:
    """Rows that lack the same axes, with those axes. Rows that lack all are left out."""
    gaps = np.isnan(x)
    if not gaps.any():
        yield slice(None), np.empty(0, dtype=int)
        return
    packed = np.ascontiguousarray(np.packbits(gaps, axis=1))
    _, first, kinds = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    for row, rows in zip(first, np.split(np.argsort(kinds, kind="stable"), np.cumsum(np.bincount(kinds))[:-1])):
        if not gaps[row].all():
            yield rows, np.flatnonzero(gaps[row])


@dataclass
class Whitened:
    """Normals whose squared distance from x is |x root - mean|². Any leading axes are draws."""

    root: np.ndarray  # (G, d, d)
    mean: np.ndarray  # (G, K / G, d)
    log_root: np.ndarray  # (G,), the log of the root's determinant

    def without(self, axes: np.ndarray) -> "Whitened":
        """The marginal of the other axes: the least distance that any values of these could give."""
        if not len(axes):
            return self
        q, r = np.linalg.qr(self.root[..., axes, :].mT)
        lost = np.log(np.abs(np.diagonal(r, axis1=-2, axis2=-1))).sum(axis=-1)
        return Whitened(self.root - self.root @ q @ q.mT, self.mean - self.mean @ q @ q.mT, self.log_root - lost)

    def coefficients(self) -> np.ndarray:
        """(features, K, S) of `features`, which give each draw's log density but for terms free of the class."""
        parts = [(self.log_root[..., None] - np.sum(self.mean**2, axis=-1) / 2)[..., None], self.mean @ self.root.mT]
        if self.root.shape[-3] > 1:
            i, j = np.triu_indices(self.root.shape[-1])
            parts.append(((self.root @ self.root.mT)[..., i, j] * np.where(i == j, -0.5, -1))[:, :, None])
        joined = np.concatenate(parts, axis=-1)
        return np.ascontiguousarray(joined.reshape(len(joined), -1, joined.shape[-1]).T)

    def features(self, x: np.ndarray) -> np.ndarray:
        i, j = np.triu_indices(x.shape[1] if self.root.shape[-3] > 1 else 0)
        return np.column_stack([np.ones(len(x)), x, x[:, i] * x[:, j]])


@dataclass
class NormalWishart:
    """covariance ~ InverseWishart(nu, scale), and each class's mean ~ Normal(centre, covariance / kappa)."""

    centre: np.ndarray  # (K, d)
    kappa: np.ndarray  # (K,)
    scale: np.ndarray  # (G, d, d)
    nu: np.ndarray  # (G,)

    @cached_property
    def _whitened(self) -> Whitened:
        lower = np.linalg.cholesky(self.scale)
        root = np.linalg.inv(lower).mT
        mean = self.centre.reshape(len(root), -1, root.shape[1]) @ root
        return Whitened(root, mean, -np.log(np.diagonal(lower, axis1=1, axis2=2)).sum(axis=1))

    def draw(self, rng: np.random.Generator, count: int) -> Whitened:
        """By Bartlett's decomposition of the precision."""
        own, axes = self._whitened, np.arange(self.scale.shape[1])
        bartlett = np.tril(rng.standard_normal((count, *self.scale.shape)), -1)
        bartlett[..., axes, axes] = diagonal = np.sqrt(rng.chisquare(self.nu[:, None] - axes, bartlett.shape[:3]))
        noise = rng.standard_normal((count, *own.mean.shape)) / np.sqrt(self.kappa).reshape(len(self.nu), -1, 1)
        return Whitened(own.root @ bartlett, own.mean @ bartlett + noise, own.log_root + np.log(diagonal).sum(axis=2))

    def log_density(self, x: np.ndarray, left_out: LeftOut | None, extra: float | None = None) -> np.ndarray:
        """(n, K): the Student-t predictive or, with `extra`, the Normal whose covariance is scale / (nu + extra).

        Only whole rows were counted, so only they are taken out again.
        """
        result, filled = np.zeros((len(x), len(self.kappa))), np.nan_to_num(x)
        for rows, gaps in by_gaps(x):
            out = left_out and not len(gaps) and LeftOut(left_out.labels[rows], left_out.weights[rows])
            distance, log_root, kappa, nu = self._distances(self._whitened.without(gaps), filled[rows], out or None)
            axes = x.shape[1] - len(gaps)
            if extra is None:
                degrees, wider = nu - x.shape[1] + 1, 1 + 1 / kappa
                constant = gammaln((degrees + axes) / 2) - gammaln(degrees / 2) - axes / 2 * np.log(np.pi * wider)
                result[rows] = constant + log_root - (degrees + axes) / 2 * np.log1p(distance / wider)
            else:
                power = np.maximum(nu + extra, 1)
                result[rows] = log_root + (axes * np.log(power / (2 * np.pi)) - power * distance) / 2
        return result

    def _distances(self, own: Whitened, x: np.ndarray, left_out: LeftOut | None) -> tuple[np.ndarray, ...]:
        """Squared distances, log determinants, kappa and nu, all against (n, K), after a rank-one downdate."""
        z, is_shared = x @ own.root, len(self.nu) == 1
        cross = (z @ own.mean.mT).transpose(1, 0, 2).reshape(len(x), len(self.kappa))
        distance = (np.einsum("gnd,gnd->ng", z, z) - 2 * cross + np.sum(own.mean**2, axis=2).ravel()).clip(0)
        if left_out is None:
            return distance, own.log_root, self.kappa, self.nu
        labels, weights, rows = left_out.labels, left_out.weights, np.arange(len(x))
        log_root, kappa, nu = (np.tile(each, (len(x), 1)) for each in (own.log_root, self.kappa, self.nu))
        kappa[rows, labels] = remaining = np.maximum(self.kappa[labels] - weights, 1e-9)
        mine, further = distance[rows, labels], self.kappa[labels] / remaining
        shrunk, group = np.maximum(1 - weights * further * mine, 1e-12), 0 if is_shared else labels
        if is_shared:
            gap = z[0] - own.mean[0, labels]
            along = np.sum(z[0] * gap, axis=1, keepdims=True) - gap @ own.mean[0].T
            distance += (weights * further / shrunk)[:, None] * along**2
        distance[rows, labels] = further**2 * mine / shrunk
        log_root[rows, group] -= np.log(shrunk) / 2
        nu[rows, group] -= weights
        return distance, log_root, kappa, nu
