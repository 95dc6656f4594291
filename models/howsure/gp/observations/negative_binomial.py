"""A negative binomial whose log mean is Normal. A `spread` is 1 / α: a count's variance is μ + spread μ²."""

from collections.abc import Callable

import numpy as np
from scipy.special import betainc, digamma, expit, gammaln, ndtri

from howsure.core.arithmetic import log_sum_exp
from howsure.gp.mixtures import Mixture, Normals, by_pieces, hermite
from howsure.gp.observations.base import Tilted
from howsure.inference.space import Theta

_NODES, _NODE_WEIGHTS = (part[:, None, None] for part in hermite(12))  # around the mode of each row's product
_LOG_WEIGHTS = np.log(_NODE_WEIGHTS) + _NODES**2 / 2
_NEWTON_STEPS, _LONGEST_STEP = 4, 2.0
_CDF_NODES, _CDF_WEIGHTS = hermite(8)
_RESOLVED = 0.25  # those nodes follow a count whose own variance, in logs, is at least this share of the curve's
_LARGEST_LOG = 36.0  # beyond this, a float no longer holds every whole number
_GUIDED_STEPS = 5


def counted(
    y: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    spreads: np.ndarray,
    pullback: Callable[[np.ndarray, np.ndarray], Theta] | None = None,
) -> Tilted:
    alpha, variances = 1 / spreads, np.maximum(variances, 1e-14)
    odds = means + np.log(spreads)  # log(μ / α)
    shift = (np.log(y + 0.5) - means) * variances / (variances + 1 / (y + 0.5) + spreads)
    shift = np.where(y > 0, shift, np.minimum(shift, 0))
    for _ in range(_NEWTON_STEPS):
        share = expit(odds + shift)
        precision = 1 / variances + (y + alpha) * share * (1 - share)
        shift += np.clip((y - (y + alpha) * share - shift / variances) / precision, -_LONGEST_STEP, _LONGEST_STEP)
    shifts = shift + _NODES / np.sqrt(precision)
    crowding = np.log1p(np.exp(np.minimum(odds + shifts, 700)))  # log(1 + μ / α)
    terms = _LOG_WEIGHTS + shifts * (y - shifts / (2 * variances)) - (y + alpha) * crowding
    total = log_sum_exp(terms)
    weights = np.exp(terms - total)
    constant = y * odds + gammaln(y + alpha) - gammaln(alpha) - gammaln(y + 1) - np.log(precision * variances) / 2

    def slopes() -> Theta:
        assert pullback is not None
        by_alpha = np.sum(weights * (-(1 + y * spreads) * np.expm1(-crowding) - crowding), axis=0)
        by_spreads = -(alpha**2) * (by_alpha - y * spreads + digamma(y + alpha) - digamma(alpha))
        return pullback((np.sum(weights * shifts, axis=0) / variances)[0], by_spreads[0])

    return Tilted(total + constant, weights, shifts, 0.0, slopes)


class Counts(Mixture):
    by_row = ("means", "variances", "spreads")

    def __init__(self, curve: Normals, spreads: np.ndarray) -> None:
        self.means, self.variances = np.minimum(curve.means, _LARGEST_LOG), curve.variances
        self.spreads = np.broadcast_to(spreads, curve.means.shape)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        variances = np.minimum(self.variances, 2 * _LARGEST_LOG)
        mean = np.exp(self.means + variances / 2)
        return mean, mean + mean**2 * ((1 + self.spreads) * np.exp(variances) - 1)

    def cdfs(self, y: np.ndarray) -> np.ndarray:
        """By quadrature over the curve. Where a count is too sharp for the nodes, it takes on some of their spread."""
        whole = np.floor(y)
        moved = np.clip(_RESOLVED * self.variances - self.spreads - 1 / (np.maximum(whole, 0) + 1), 0, None)
        spreads, sds = (1 + self.spreads) * np.exp(moved.clip(max=_LARGEST_LOG)) - 1, np.sqrt(self.variances - moved)
        odds, total = self.means + moved / 2 + np.log(spreads), 0.0 * spreads
        for node, weight in zip(_CDF_NODES, _CDF_WEIGHTS):
            total += weight * betainc(1 / spreads, np.maximum(whole, 0) + 1, expit(-odds - node * sds))
        return total * (whole >= 0)

    def log_densities(self, y: np.ndarray) -> np.ndarray:
        is_possible = (y >= 0) & (y == np.floor(y))
        parts = np.where(is_possible, y, 0), self.means, self.variances, self.spreads
        terms = by_pieces(lambda *piece: counted(*piece).log_density, *parts)
        return np.where(is_possible, terms, np.where(np.isnan(y), np.nan, -np.inf))

    def step(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.cdf(y - 1), self.cdf(y)

    def _log_sd(self) -> np.ndarray:
        """Roughly, of log(count + 1)."""
        return np.sqrt(self.variances + self.spreads + expit(-self.means))

    def rough_quantiles(self, level: float) -> np.ndarray:
        return np.expm1(np.logaddexp(0, self.means) + ndtri(level) * self._log_sd()).clip(0)

    def quantile(self, level: float) -> np.ndarray:
        """Whole numbers. Each guess follows the Normal curve through the last, inside a shrinking bracket."""
        sd, guess = self._log_sd().mean(axis=0), np.median(self.rough_quantiles(level), axis=0).round()
        low, high = np.full(len(guess), -1.0), np.where(np.isnan(guess), np.nan, np.floor(np.exp(_LARGEST_LOG)))
        step = 0
        while len(at := np.flatnonzero(high - low > 1)):
            tried = np.clip(guess[at], low[at] + 1, high[at] - 1)
            reached = self.take(at).cdf(tried)
            low[at], high[at] = np.where(reached < level, [tried, high[at]], [low[at], tried])
            gap = (ndtri(level) - ndtri(reached.clip(1e-9, 1 - 1e-9))) * sd[at] * (1 + step) ** 0.5
            guess[at] = np.ceil((tried + 1) * np.exp(gap.clip(-2, 2)) - 1)
            if (step := step + 1) > _GUIDED_STEPS:  # halve the bracket once it is closed
                is_closed = high[at] < 8 * (low[at] + 2)
                guess[at] = np.where(is_closed, (low[at] + high[at]) // 2, np.floor(np.sqrt(8) * (low[at] + 2)))
        return high

    def draw_each(self, rng: np.random.Generator) -> np.ndarray:
        logs = Normals(self.means, self.variances).draw_each(rng)
        rates = np.exp(np.minimum(logs, _LARGEST_LOG)) * rng.gamma(1 / self.spreads, self.spreads)
        return np.where(np.isnan(rates), np.nan, rng.poisson(np.nan_to_num(rates).clip(max=1e18)))
