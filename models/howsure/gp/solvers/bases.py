"""Fixed sets of features that span the GP's likely curves: Hilbert-space sines, or kernels at inducing points."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from howsure.core.arithmetic import some_positions
from howsure.core.parallel import chunks, thread_map
from howsure.core.streams import Stream
from howsure.gp.covariance import Covariance, Factor
from howsure.gp.kernels.stationary import Stationary
from howsure.gp.solvers import lapack
from howsure.inference.space import Theta, count_of, pick

_LEAST_CANDIDATES, _CANDIDATES = 1600, 4000  # rows among which inducing points are chosen: up to 128 MB
# An RBF's length scale that is too short for the basis escapes its penalty, so the basis reaches this much further
# than the anchors. A Matérn's long spectral tail already takes it there.
_BEYOND_ANCHORS = 1.6
_KEPT_CELLS, _PIECE_ROWS = 16_000_000, 512  # of features


def _log_spectrum(q: np.ndarray, nu: float, d: int) -> tuple[np.ndarray, np.ndarray]:
    """The log spectral density of a unit Matérn or RBF kernel at squared frequency q, and its derivative by q."""
    if np.isinf(nu):
        return d / 2 * np.log(2 * np.pi) - q / 2, np.full_like(q, -0.5)
    constant = d / 2 * np.log(2 * np.pi / nu) + special.gammaln(nu + d / 2) - special.gammaln(nu)
    return constant - (nu + d / 2) * np.log1p(q / (2 * nu)), -(nu + d / 2) / (2 * nu + q)


def _bandwidth(lost: float, nu: float, d: int) -> float:
    """The frequency beyond which a share `lost` of a unit kernel's variance lies."""
    return float(np.sqrt(special.chdtri(d, lost) if np.isinf(nu) else d * special.fdtri(d, 2 * nu, 1 - lost)))


class _Basis:
    @property
    def size(self) -> int:
        raise NotImplementedError

    @cached_property
    def _cache(self) -> dict[str, np.ndarray]:
        return {}

    def features(self, covariance: Covariance, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def of_rows(
        self, covariance: Covariance, X: np.ndarray, cores: int | None, may_keep: bool = True
    ) -> Callable[[np.ndarray | slice], np.ndarray]:
        """From positions to those rows' features. The longest X that fits is kept, for other forms of its rows."""
        self.features(covariance, X[:1])  # fills the cache before threads share it
        if may_keep and len(self._cache.get("rows", ())) < len(X) <= _KEPT_CELLS / self.size:
            parts = thread_map(lambda rows: self.features(covariance, X[rows]), chunks(len(X), _PIECE_ROWS), cores)
            self._cache.update(rows=X, features=np.vstack(parts))
        if self._cache.get("rows") is X:
            return self._cache["features"].__getitem__
        return lambda rows: self.features(covariance, X[rows])


@dataclass
class HilbertBasis(_Basis):
    """For each term of the kernel, products of sines that vanish on a box around the data (Solin and Särkkä)."""

    corners: list[np.ndarray]
    widths: list[np.ndarray]
    orders: list[np.ndarray]  # (functions, inputs) whole numbers

    @staticmethod
    def serves(covariance: Covariance) -> bool:
        def simple(factor: Factor) -> bool:
            return factor.leaf.smoothness is not None and len(factor.index) == len(factor.columns) <= 3

        return all(len(term) == 1 for term in covariance.terms) and all(map(simple, covariance.factors))

    @classmethod
    def sized(
        cls, covariance: Covariance, X: np.ndarray, anchors: Theta, tolerance: float, most: int
    ) -> "HilbertBasis | None":
        """A box wide enough for the longest length scale, with frequencies enough for the shortest.

        `tolerance` is the variance that may be lost. None means that inducing points would need fewer functions.
        """
        basis, room = cls([], [], []), most // len(covariance.terms)
        for factor, amplitude in zip(covariance.factors, covariance.amplitudes):
            x, lengths = X[:, factor.index], anchors[factor.prefix + "lengthscale"]
            nu, d = float(factor.leaf.smoothness or 0), x.shape[1]
            lost = float(np.clip(tolerance / anchors[amplitude].max() ** 2, 1e-14, 1e-3))
            gaps = np.linspace(0, 40, 401)
            assert isinstance(factor.leaf, Stationary)
            reach = gaps[np.argmax(factor.leaf.profile(-(gaps**2) / 2, {}) < max(lost, 1e-4))]
            width = np.ptp(x, axis=0) + 2 * reach * lengths.max(axis=0)
            shortest = lengths[0] * (lengths.min(axis=0) / lengths[0]) ** (_BEYOND_ANCHORS if np.isinf(nu) else 1)
            needed = 1.1 * _bandwidth(lost, nu, d) * width / (np.pi * shortest)
            if d > 1 and np.prod(needed) > 4 * room:
                return None
            orders = np.indices(np.minimum(np.ceil(needed), room).astype(int)).reshape(d, -1).T + 1
            orders = orders[np.sum(((orders - 1) / needed) ** 2, axis=1) <= 1]
            if len(orders) > room:
                return None
            basis.corners.append((x.min(axis=0) + x.max(axis=0) - width) / 2)
            basis.widths.append(width)
            basis.orders.append(orders)
        return basis

    @property
    def size(self) -> int:
        return sum(map(len, self.orders))

    def features(self, covariance: Covariance, X: np.ndarray) -> np.ndarray:
        """Zero outside the box, where the sines would mirror the data. A new row there gets the prior's band."""
        parts = []
        for factor, corner, width, orders in zip(covariance.factors, self.corners, self.widths, self.orders):
            part = np.sqrt(np.prod(2 / width))
            for place, order in zip(np.clip((X[:, factor.index] - corner) / width, 0, 1).T, orders.T):
                # Powers of one complex number give every sine at the price of a multiplication each.
                turns = np.broadcast_to(np.exp(1j * np.pi * place), (order.max(), len(X)))
                part = part * np.cumprod(turns, axis=0).imag[order - 1]
            parts.append(part)
        return np.vstack(parts).T

    def spectra(self, covariance: Covariance, theta: Theta) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each term, the weights' prior variances (draws, functions) and their log's slope by log length scale."""
        result = []
        for factor, amplitude, width, orders in zip(
            covariance.factors, covariance.amplitudes, self.widths, self.orders
        ):
            lengths = theta[factor.prefix + "lengthscale"]
            squares = (lengths[:, None, :] * np.pi * orders / width) ** 2
            log_density, slope = _log_spectrum(squares.sum(axis=-1), float(factor.leaf.smoothness or 0), len(width))
            variances = theta[amplitude] ** 2 * lengths.prod(axis=1, keepdims=True) * np.exp(log_density.clip(-200))
            result.append((variances, 1 + 2 * slope[..., None] * squares))
        return result


@dataclass
class InducingBasis(_Basis):
    """Curves are interpolated from their values at some training rows.

    The interpolation uses the kernel averaged over the anchors, which span the posterior, and then stays fixed. The
    values' own prior still follows the parameters. So a density evaluation never revisits the rows.
    """

    points: np.ndarray
    anchors: dict[str, np.ndarray]

    @classmethod
    def sized(
        cls,
        covariance: Covariance,
        X: np.ndarray,
        anchors: Theta,
        tolerance: float,
        most: int,
        rng: np.random.Generator,
    ) -> "InducingBasis":
        candidates = X[rng.permutation(len(X))[: min(_CANDIDATES, max(_LEAST_CANDIDATES, 4 * most))]]
        K = cls(candidates, anchors).average(covariance, candidates)
        chosen = lapack.pivots(K, float(np.clip(tolerance / K.diagonal().max(), 1e-11, 1e-3) * K.diagonal().max()))
        return cls(candidates[chosen[:most]], anchors)

    @property
    def size(self) -> int:
        return len(self.points)

    def average(self, covariance: Covariance, X: np.ndarray) -> np.ndarray:
        """The first anchor, the mode, has nine tenths of the weight."""
        count = count_of(self.anchors)
        total = np.zeros((len(X), self.size))
        for s in range(count):
            weight = 1.0 if count == 1 else 0.9 if s == 0 else 0.1 / (count - 1)
            total += weight * covariance.matrix(pick(self.anchors, slice(s, s + 1)), X, self.points)[0]
        return total

    def root(self, covariance: Covariance) -> np.ndarray:
        """U with UᵀU the points' averaged covariance."""
        if "root" not in self._cache:
            K = self.average(covariance, self.points)[None]
            lapack.diagonal(K)[:] *= 1 + 1e-13
            lapack.factor(K)
            self._cache["root"] = np.triu(K[0])
        return self._cache["root"]

    def features(self, covariance: Covariance, X: np.ndarray) -> np.ndarray:
        return lapack.whiten(self.root(covariance)[None], self.average(covariance, X)[None])[0]


def rank_needed(covariance: Covariance, X: np.ndarray, theta: Theta, tolerance: float, most: int) -> int:
    """The inducing points that leave no more variance than this at any of enough rows to tell it from `most`."""
    rows = X[some_positions(len(X), 2 * most, Stream.SIZING.same_for_all())]
    K = covariance.matrix(theta, rows, rows)[0]
    return len(lapack.pivots(K, max(tolerance, 1e-11 * K.diagonal().max())))
