"""Kernels that depend only on a distance r, where r² = Σ ((x - x') / lengthscale)² over their columns."""

from typing import Any, ClassVar

import numpy as np

from howsure.core.priors import log_normal_between
from howsure.gp.inputs import Input
from howsure.gp.kernels.base import Leaf, Pullback, Slope, Values

FAR = 150.0  # beyond exp(-150), underflow only slows the arithmetic
_OFF_CENTRE = 500.0  # beyond this r²/2 from the centre, a matrix product loses too many digits of a distance
_LEAST_SIGMA, _LEAST_SIGMA_OF_SEVERAL = 0.75, 1.0  # of a log length scale: among several, one may matter far less


def decay(h: np.ndarray) -> np.ndarray:
    """exp(h), in place."""
    return np.exp(np.clip(h, -FAR, 0, out=h), out=h)


def _halves(z: np.ndarray) -> np.ndarray:
    return -0.5 * np.einsum("snd,snd->sn", z, z)[..., None]


class Stationary(Leaf):
    """A function of h = -r²/2. A subclass gives `profile`, its derivative `slope`, and `twin`."""

    has_cusp: ClassVar[bool] = False  # not smooth at r = 0, so small distances need all their digits
    is_own_slope: ClassVar[bool] = False  # dk/dh = k, which spares a matrix

    @staticmethod
    def profile(h: np.ndarray, values: Values) -> np.ndarray:
        """The correlation at h ≤ 0, which is (draws, rows, rows). May overwrite h."""
        raise NotImplementedError

    @staticmethod
    def slope(h: np.ndarray, k: np.ndarray, values: Values) -> np.ndarray:
        """dk/dh, given k = profile(h)."""
        raise NotImplementedError

    @staticmethod
    def scalar_slopes(h: np.ndarray, k: np.ndarray, values: Values) -> Values:
        """dk by each scalar parameter."""
        return {}

    def default_priors(self, inputs: list[Input], rows: int) -> dict[str, list[Any]]:
        """Data say nothing about scales below the gap between neighbours, or far above the diagonal of their box."""
        count, priors = len(inputs), []
        for item in inputs:
            gap = 1.0 if item.levels else item.extent / min(item.distinct - 1, rows ** (1 / count))
            least = _LEAST_SIGMA if count == 1 else _LEAST_SIGMA_OF_SEVERAL
            priors.append(log_normal_between(gap, 2 * item.extent * np.sqrt(count), least))
        return {"lengthscale": priors}

    def features(self, values: Values, X: np.ndarray) -> np.ndarray:
        """(draws, rows, features): points between which plain distance is r."""
        return X / values["lengthscale"][:, None, :]

    def feature_slopes(self, values: Values, X: np.ndarray, features: np.ndarray, by_feature: np.ndarray) -> Values:
        """For one draw, from the derivatives by `features` to those by the column parameters."""
        return {"lengthscale": -np.einsum("nd,nd->d", by_feature, features) / values["lengthscale"][0]}

    def _closeness(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """h for all pairs of rows."""
        half_a, half_b = _halves(a), _halves(b)
        if a is b and half_a.min(initial=0) < -_OFF_CENTRE:  # a block of nearby rows has a centre of its own
            a = b = a - a.mean(axis=1, keepdims=True)
            half_a = half_b = _halves(a)
        if self.has_cusp or min(half_a.min(initial=0), half_b.min(initial=0)) < -_OFF_CENTRE:
            from scipy.spatial.distance import cdist

            h = np.empty((len(a), a.shape[1], b.shape[1]))
            for left, right, out in zip(a, b, h):
                cdist(left, right, "sqeuclidean", out=out)
            return np.multiply(h, -0.5, out=h)
        left = np.concatenate([a, half_a, np.ones_like(half_a)], axis=-1)
        right = np.concatenate([b, np.ones_like(half_b), half_b], axis=-1)
        h = left @ right.transpose(0, 2, 1)
        if a is b:
            np.einsum("sii->si", h)[:] = 0
        return h

    def matrix(self, values: Values, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        a = self.features(values, A)
        return self.profile(self._closeness(a, a if B is A else self.features(values, B)), values)

    def with_gradient(self, values: Values, X: np.ndarray) -> tuple[np.ndarray, Pullback]:
        features = self.features(values, X)
        h = self._closeness(features, features)
        k = self.profile(h if self.is_own_slope else h.copy(), values)

        def pullback(slope: Slope) -> Values:
            result: Values = {}
            if self.is_own_slope:
                by_h = slope.times_kernel
            else:
                by_k = slope.plain()
                by_h = by_k * self.slope(h, k, values)
                result = {name: np.array([np.vdot(by_k, d)]) for name, d in self.scalar_slopes(h, k, values).items()}
            padded = np.concatenate([features, np.ones_like(features[..., :1])], axis=-1)
            pulled = by_h @ padded + (padded.mT @ by_h).mT
            by_feature = pulled[..., :-1] - pulled[..., -1:] * features
            return result | self.feature_slopes(
                values, *(x.reshape(-1, x.shape[-1]) for x in (X, features, by_feature))
            )

        return k, pullback
