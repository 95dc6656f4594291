"""Rows in the order of time, and a kernel as states that fade along it, beside features of a fixed shape."""

from dataclasses import dataclass

import numpy as np

from howsure.core.errors import InputError
from howsure.gp.covariance import Covariance, Factor
from howsure.gp.kernels.group import Group
from howsure.gp.kernels.series import Fading
from howsure.inference.space import Theta, count_of, pick

MOST_FEATURES = 150
_LEFT_OVER = 1e-9  # of a fixed term's largest variance, that its features may leave out


def _fading(covariance: Covariance, term: list[int]) -> Factor | None:
    own = [covariance.factors[j] for j in term if not isinstance(covariance.factors[j].leaf, Group)]
    return own[0] if len(own) == 1 and isinstance(own[0].leaf, Fading) else None


@dataclass(frozen=True)
class Split:
    """The kernel's terms, by position. Those with `states` are all for each group by itself, or none of them is."""

    covariance: Covariance
    states: dict[int, Factor | None]  # None for the groups' offsets
    fixed: list[int]
    time: int  # the encoded column
    group: np.ndarray | None  # the encoded columns

    @classmethod
    def of(cls, covariance: Covariance) -> "Split | None":
        """None unless the kernel is such a sum."""
        terms, factors = covariance.terms, covariance.factors
        found = {t: factor for t, term in enumerate(terms) if (factor := _fading(covariance, term))}
        sizes, times = {len(terms[t]) for t in found}, {int(factor.index[0]) for factor in found.values()}
        periods = {f.prefix + "period" for f in found.values() if "period" in f.leaf.column_parameters}
        if len(sizes) != 1 or len(times) != 1 or not periods <= covariance.fixed:
            return None
        states: dict[int, Factor | None] = dict(found)
        group = next(f.index for f in factors if isinstance(f.leaf, Group)) if sizes != {1} else None
        if group is not None:
            states |= {t: None for t, term in enumerate(terms) if all(isinstance(factors[j].leaf, Group) for j in term)}
        fixed = [t for t in range(len(terms)) if t not in states]
        if not all(factors[j].is_fixed for t in fixed for j in terms[t]):
            return None
        return cls(covariance, states, fixed, times.pop(), group)

    @property
    def sizes(self) -> list[int]:
        """Each term's number of states."""
        return [f.leaf.states if f and isinstance(f.leaf, Fading) else 1 for f in self.states.values()]

    def dynamics(self, theta: Theta) -> tuple[np.ndarray, np.ndarray]:
        """(states, draws) variances and rates."""
        variances, rates = [], []
        for t, factor in self.states.items():
            shares, rate = np.ones((count_of(theta), 1)), np.zeros((count_of(theta), 1))
            if factor is not None and isinstance(factor.leaf, Fading):
                shares, rate = factor.leaf.dynamics(factor.values(theta))
            variances.append(shares * theta[self.covariance.amplitudes[t]] ** 2)
            rates.append(np.broadcast_to(rate, shares.shape))
        return np.ascontiguousarray(np.hstack(variances).T), np.ascontiguousarray(np.hstack(rates).T)

    def features(self, t: int, theta: Theta, X: np.ndarray, most: int) -> np.ndarray:
        """(rows, features) of a fixed term at unit amplitude, by pivoted Cholesky."""
        unit = theta | {self.covariance.amplitudes[t]: np.ones((1, 1))}
        left, found = self.covariance.variance(unit, X, [t])[0], np.empty((most, len(X)))
        least = _LEFT_OVER * left.max()
        for count in range(most + 1):
            if left[pivot := left.argmax()] <= least:
                return found[:count].T
            if count < most:
                column = self.covariance.matrix(unit, X[[pivot]], X, [t])[0, 0] - found[:count, pivot] @ found[:count]
                found[count] = column / np.sqrt(left[pivot])
                left -= found[count] ** 2
        raise InputError(
            f"A term of this kernel needs over {most} features, too many beside a trend, drift or season. Leave it out."
        )


class Timeline:
    """Every array is in `order`. `theta` gives the fixed parameters."""

    def __init__(self, split: Split, theta: Theta, X: np.ndarray, most_features: int = MOST_FEATURES) -> None:
        theta = pick(theta, [0])
        series = np.zeros(len(X)) if split.group is None else X[:, split.group] @ np.arange(1, len(split.group) + 1)
        self.order = np.lexsort((X[:, split.time], series))
        X, series = X[self.order], series[self.order]
        gaps = np.diff(times := X[:, split.time], prepend=times[0])
        # Equal steps that differ in their last digits would each need their own exponentials.
        unit = 1e-9 * (np.median(gaps[gaps > 0]) if (gaps > 0).any() else 1.0)
        self.gaps = np.where(np.diff(series, prepend=-1) == 0, np.round(gaps / unit, -2) * unit, np.inf)
        bases = [
            f.leaf.basis(f.values(theta), times) if f and isinstance(f.leaf, Fading) else (np.ones((len(X), 1)),) * 2
            for f in split.states.values()
        ]
        in_group = np.ones((len(X), 1)) if split.group is None else (series > 0)[:, None]
        self.U, self.V = (np.hstack(parts) * in_group for parts in zip(*bases))
        sizes = split.sizes
        self.state_terms = np.repeat(list(split.states), sizes)
        is_sheared = [bool(f and isinstance(f.leaf, Fading) and f.leaf.is_sheared) for f in split.states.values()]
        self.sheared = np.cumsum([0, *sizes[:-1]])[is_sheared]
        features = [split.features(t, theta, X, most_features) for t in split.fixed]
        self.features = np.hstack([np.empty((len(X), 0)), *features])
        self.feature_terms = np.array([t for t, own in zip(split.fixed, features) for _ in own.T], dtype=int)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.U, self.V, self.gaps, self.sheared
