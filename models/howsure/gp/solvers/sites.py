"""Expectation propagation: each row's likelihood is replaced by a Normal measurement of the curve, its site.

A site is right when it moves the belief that the other rows give, the cavity, to the same mean and variance as the
likelihood itself would. For each draw, all sites start from the cavities at the posterior's mode and are renewed
together until they are nearly right. The density's error is then of second order. Its gradient holds the sites still.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import factorial

import numpy as np

from howsure.core.arithmetic import normal_log_density
from howsure.gp.mixtures import Normals
from howsure.gp.observations.base import Form, Measured, Tilted
from howsure.gp.solvers import lapack
from howsure.gp.solvers.exact import Factored, Problem, VaryingSolver
from howsure.inference.space import Theta, pick

# A row that would widen the belief gets a weak site instead, this many times as far away as the row itself.
_REACH = 20.0
_DAMPING, _LATE = 0.8, 6  # after so many steps the sites are swinging, and get half as large a share
_WARY_REACHES = (1.0, 1.0, 2.0, 5.0)  # far from the answer, sites that lie at their rows cannot overshoot
_MOST_STEPS = 20
# Of the summed squared moves, in sds, that the rows still ask of the curve. A density is the least harmed by them.
_DENSITY_SLACK, _CAREFUL_SLACK, _SETTLED_SLACK = 0.4, 0.1, 0.001
_LEAST_PRECISION = 1e-6  # of a site, beside its row's and its cavity's
_MOST_ORDER = 4
_CELLS_PER_ROW = 200  # of the quadratures


@dataclass(frozen=True)
class Sites:
    """The cavities from which the sites start."""

    gaps: np.ndarray  # each mean less its row's rough target, which moves with a transform's power
    variances: np.ndarray

    def solver(self, problem: Problem) -> "SiteSolver":
        return SiteSolver(problem, self)

    def __str__(self) -> str:
        return "expectation propagation, which puts a Normal measurement of the curve in each row's place"


def matched(tilted: Tilted, cavity: Normals, rough: Form, reach: float) -> Form:
    """The sites that give each cavity the tilted mean and, as far as a site can, the tilted variance."""
    (shift, variance), own = tilted.moments(), cavity.variances
    spread = own + rough.variances
    least = np.abs(shift) / (reach * (np.abs(rough.targets - cavity.means) + np.sqrt(spread)))
    removed = np.clip(1 - variance / own, np.clip(least, _LEAST_PRECISION * own / spread, 0.9), 1 - 1e-12)
    return Form(cavity.means + shift / removed, own * (1 - removed) / removed, np.zeros(1))


def shortfall(tilted: Tilted, cavity: Normals, sites: Form) -> np.ndarray:
    """Each row's log density under its cavity, less its site's. The sum turns the sites' likelihood into the rows'."""
    return tilted.log_density - normal_log_density(sites.targets - cavity.means, cavity.variances + sites.variances)


def between(old: Form, new: Form, share: np.ndarray | float, draws: np.ndarray | slice = slice(None)) -> Form:
    precisions = (1 - share) / old.variances, share / new.variances
    total = np.add(*precisions)
    targets = (precisions[0] * old.targets + precisions[1] * new.targets) / total
    return Form(targets[draws], 1 / total[draws], new.log_jacobian)


@dataclass
class _State:
    found: Factored
    sites: Form
    cavity: Normals
    tilted: Tilted
    inverse: np.ndarray  # of the factors
    loads: np.ndarray  # what the mean's coefficients take from C⁻¹ is loadsᵀ loads

    def unrest(self, wanted: Form) -> np.ndarray:
        """For each draw, about twice the divergence from the rows' present beliefs to those under the wanted sites."""
        own, means = self.cavity.variances, self.cavity.means
        gain, new_gain = (own / (own + sites.variances) for sites in (self.sites, wanted))
        moves = new_gain * (wanted.targets - means) - gain * (self.sites.targets - means)
        variance, new_variance = gain * self.sites.variances, new_gain * wanted.variances
        return np.sum(moves**2 / variance + np.log(new_variance / variance) ** 2 / 2, axis=1)


class SiteSolver(VaryingSolver):
    def __init__(self, problem: Problem, start: Sites) -> None:
        super().__init__(replace(problem, observation=Measured()))
        self.model, self.start = problem.observation, start

    @property
    def cells(self) -> int:
        return self.size * (self.size + _CELLS_PER_ROW)

    def _state(self, C: np.ndarray, theta: Theta, sites: Form) -> _State:
        """Overwrites the signal. The cavities have the mean's coefficients integrated out."""
        found, basis = self._with_form(C, theta, sites), self.problem.mean_basis
        inverse, precision = self._inverted(C.copy())
        pulls = basis.T @ found.white @ inverse.transpose(0, 2, 1)
        gram = np.where(np.isnan(found.logdet)[:, None, None], 0, np.nan_to_num(basis.T @ found.gram @ basis))
        strengths, directions = np.linalg.eigh(gram[:, 1:, 1:])
        root = directions.transpose(0, 2, 1) / np.sqrt(1 + strengths.clip(0))[..., None]
        loads = root @ pulls[:, 1:]
        pull, precision = pulls[:, 0] - np.sum((root @ gram[:, 1:, :1]) * loads, 1), precision - np.sum(loads**2, 1)
        floor = self.floor(theta)[:, None]
        cavity = Normals(sites.targets - pull / precision, np.maximum(1 / precision - sites.variances, floor))
        return _State(found, sites, cavity, self.model.tilted(theta, self.problem.rows, cavity), inverse, loads)

    def _renewals(
        self, signal: np.ndarray, theta: Theta, slack: float, first_reaches: Sequence[float] = (), least: int = 1
    ) -> Iterator[tuple[np.ndarray, _State]]:
        """Each step's state, with the positions of the draws that were still unsettled before it.

        A draw whose sites never settle lies far from the mode, and its density is lowered by their unrest.
        """
        rows, at = self.problem.rows, np.arange(len(signal))
        reaches = [*first_reaches, *[_REACH] * (_MOST_STEPS + 1)]
        rough = self.model.rough_form(theta, rows)
        means = rough.targets + self.start.gaps + np.zeros((len(signal), 1))
        cavity = Normals(means, np.broadcast_to(self.start.variances, means.shape))
        sites = matched(self.model.tilted(theta, rows, cavity), cavity, rough, reaches[0])
        for step, reach in enumerate(reaches[1:], 1):
            own = pick(theta, at)
            state = self._state(signal[at], own, sites)
            state.found.logdet -= 2 * shortfall(state.tilted, state.cavity, sites).sum(axis=1)
            wanted = matched(state.tilted, state.cavity, self.model.rough_form(own, rows), reach)
            unrest = state.unrest(wanted)
            if step == len(reaches) - 1:
                state.found.logdet += (unrest - _DENSITY_SLACK).clip(0)
            yield at, state
            going = (unrest > slack) | (step < max(least, len(first_reaches) + 1))
            if not going.any():
                return
            share = 1.0 if reach < _REACH else _DAMPING if step < _LATE + len(first_reaches) else _DAMPING / 2
            sites, at = between(sites, wanted, share, going), at[going]

    def _merged(self, signal: np.ndarray, theta: Theta, slack: float, least: int) -> Factored:
        steps = self._renewals(signal, theta, slack, least=least)
        state = next(steps)[1]
        whole = state.found
        for at, state in steps:
            for name in ("factors", "white", "logdet", "gram"):
                getattr(whole, name)[at] = getattr(state.found, name)
            whole.form.targets[at], whole.form.variances[at] = state.found.form.targets, state.found.form.variances
        slopes = state.tilted.slopes  # of the one draw that a gradient has
        whole.form.pullback = lambda *_: slopes()
        return whole

    def _factorise(self, C: np.ndarray, theta: Theta) -> Factored:
        return self._merged(C, theta, _CAREFUL_SLACK, least=2)

    def grams(self, theta: Theta) -> tuple[np.ndarray, np.ndarray]:
        found = self._merged(self.signal(theta), theta, _DENSITY_SLACK, least=1)
        return found.logdet, found.gram

    def _last(self, theta: Theta, slack: float, first_reaches: Sequence[float] = ()) -> _State:
        """For one draw."""
        with np.errstate(all="ignore"):
            return deque(self._renewals(self.signal(theta), theta, slack, first_reaches), 1)[0][1]

    def settled(self, theta: Theta, is_near: bool) -> Sites:
        """The cavities at one draw. `is_near` says that those at the start are nearly right."""
        cavity = self._last(theta, _SETTLED_SLACK, () if is_near else _WARY_REACHES).cavity
        gaps = cavity.means - self.model.rough_form(theta, self.problem.rows).targets
        return Sites(gaps[0], cavity.variances[0]) if np.isfinite(gaps + cavity.variances).all() else self.start

    def next_terms(self, theta: Theta) -> np.ndarray:
        """For one draw, what pairs of rows add to the log likelihood: the first terms that this solver leaves out.

        This is the expansion of Opper, Paquet and Winther (2013), in the tilted distributions' Hermite moments.
        """
        state = self._last(theta, _DENSITY_SLACK)
        own, noise, tilted = state.cavity.variances, state.sites.variances, state.tilted
        gain = own / (own + noise)
        sds = np.sqrt(gain * noise)
        correlation = state.loads.transpose(0, 2, 1) @ state.loads - state.inverse @ state.inverse.transpose(0, 2, 1)
        correlation *= (noise / sds)[:, None] * (noise / sds)[..., None]
        lapack.diagonal(correlation)[:] = 0
        means = (tilted.shifts - gain * (state.sites.targets - state.cavity.means)) / sds
        excess = tilted.variances / sds**2 - 1
        before, hermite, power, total = 0.0, np.ones_like(means), np.ones_like(correlation), np.zeros(len(sds))
        for order in range(1, _MOST_ORDER + 1):
            before, hermite = hermite, means * hermite + (order - 1) * excess * before
            power *= correlation
            moments = np.sum(tilted.weights * hermite, axis=0)
            total += np.einsum("si,sij,sj->s", moments, power, moments) / (2 * factorial(order))
        return total
