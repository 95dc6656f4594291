"""The mode-started sampler: independence Metropolis with a proposal fitted by importance sampling.

Proposals do not depend on the chain's state, so they are evaluated in batches, on all cores and without gradients.
The proposal is frozen before the chains start, which makes them ordinary Markov chains with the exact target.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from howsure.core.arithmetic import log_sum_exp
from howsure.core.parallel import chunks, progress
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.inference.modes import Mode
from howsure.inference.proposal import Proposal, effective_size
from howsure.inference.scouts import Scouts
from howsure.inference.target import Target

HOPELESS = 0.06  # the share of useful proposals below which NUTS is quicker
HEAVY = 25.0  # a chain would stay about this many steps at a point of this relative weight
_MOST_COMPONENTS = 12  # each one adds to the cost of every proposal's density
_SCOUTS, _MOVES = 16, 5  # 80 points a round show a missed region of a few percent
_ROUNDS, _SHORT_ROUNDS = 12, 3  # of refitting: a proposal that twelve do not mend is left to NUTS
_UNSCOUTED_ROUNDS = 5  # without scouts, each round reaches only a little further into the tails
_SMALL_SPACE = 3  # so few parameters are searched well enough for a short run by the proposal's share of the prior
_REFIT_POINTS = 6000  # the heaviest points carry nearly all of the weight
_CLIPPED_WEIGHTS = 15  # before any scout has walked, about this many of the largest weights are clipped
_BRIDGE_STEPS = 20  # bridge sampling's fixed point has settled well before this
_COVERED = 4.0  # a point is covered if the posterior is at most this many times the proposal there
_UNCOVERED, _MENDING_ROUNDS = 0.01, 3  # the share of the posterior that gets a component; after a failed run, a tenth
_PROGRESS_CELLS = 3e8  # work between two steps of the progress bar


@dataclass
class Chains:
    u: np.ndarray  # chain, draw, element
    stats: dict[str, np.ndarray]
    pareto_k: float | None = None


class Sampler:
    """Keeps every point it has evaluated, and weighs each against all the ways in which it could have come up."""

    def __init__(self, target: Target, modes: list[Mode], settings: Settings) -> None:
        self.target, self.settings, self.rng = target, settings, settings.rng(Stream.PROPOSALS)
        self.proposal = Proposal.at_modes(modes)
        self.efficiency, self.missed = 0.0, 0.0  # the share of useful proposals, and of mass at heavy weights
        self._used: list[tuple[Proposal, int]] = []
        self._u, self._values, self._offered = np.empty((0, target.space.size)), np.empty(0), np.empty(0)
        self._offers = self._u, self._values  # the chains', from the present proposal
        self._scouted, self._log_evidence = 0, 0.0
        self._batch = max(300, 50 * target.space.size, min(2000, 5_000_000 // target.likelihood.cells))

    def _keep(self, u: np.ndarray, values: np.ndarray) -> None:
        offered = log_sum_exp(np.array([np.log(size) + proposal.log_density(u) for proposal, size in self._used]))
        self._u, self._values, self._offered = (
            np.r_[self._u, u],
            np.r_[self._values, values],
            np.r_[self._offered, offered],
        )

    def _evaluate(self, count: int, advance: Callable[[int], None]) -> tuple[np.ndarray, np.ndarray]:
        u = self.proposal.draw(self.rng, count)
        values = np.empty(count)
        for rows in chunks(count, max(100, _PROGRESS_CELLS / self.target.likelihood.cells)):
            values[rows] = self.target.values(u[rows])
            advance(rows.stop - rows.start)
        self._used.append((self.proposal, count))
        self._offered = np.logaddexp(self._offered, np.log(count) + self.proposal.log_density(self._u))
        self._keep(u, values)
        return u, values

    def _masses(self) -> np.ndarray:
        """Each point's share of the posterior. The scouts' points count as offers from the posterior itself."""
        ratios = self._values - self._offered
        self._log_evidence = float(np.sort(ratios)[-20:].min() + np.log(100))
        for _ in range(_BRIDGE_STEPS):
            masses = 1 / (np.exp(np.minimum(self._log_evidence - ratios, 700)) + max(self._scouted, _CLIPPED_WEIGHTS))
            self._log_evidence += np.log(masses.sum())
        return masses / masses.sum()

    def _relative(self, u: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Posterior density over proposal density."""
        return np.exp(np.minimum(values - self._log_evidence - self.proposal.log_density(u), 20))

    def heaviest(self, count: int) -> np.ndarray:
        return self._u[np.argsort(self._offered - self._values)[:count]]

    def refit(self, least_uncovered: float = _UNCOVERED) -> None:
        masses, self._offers = self._masses(), (self._u[:0], self._values[:0])
        useful = np.argsort(-masses)[: min(_REFIT_POINTS, np.count_nonzero(masses > 1e-7))]
        u, values, masses = self._u[useful], self._values[useful], masses[useful]
        counts = masses * effective_size(masses)
        self.proposal = self.proposal.refitted(u, counts)
        for _ in range(2):
            uncovered = masses * (1 - _COVERED / self._relative(u, values).clip(_COVERED))
            if uncovered.sum() < least_uncovered or len(self.proposal.shares) >= _MOST_COMPONENTS:
                break
            self.proposal = self.proposal.extended(u, uncovered).refitted(u, counts)

    def mend(self) -> None:
        """Chains stick at a few heavy points, which show only a corner of the region that they come from."""
        with progress("Fitting the proposal", None, self.settings.progressbar) as advance:
            for _ in range(_MENDING_ROUNDS):
                self.refit(_UNCOVERED / 10)
                self._evaluate(self._batch, advance)
        self.refit(_UNCOVERED / 10)

    def _send_scouts(self) -> Scouts:
        """They set out from well beyond the bulk, so that some roll into neighbouring modes."""
        outskirts = softmax(0.25 * self._values - self._offered).clip(1e-300, 5 / len(self._u))
        starts = self.rng.choice(len(self._u), _SCOUTS, replace=False, p=outskirts / outskirts.sum())
        scouts = Scouts(self.target, self._u[starts], self.rng)
        scouts.walk(self.proposal.root_near(scouts.points), 3)
        return scouts

    def adapt(self) -> None:
        """Refit in rounds, until the proposal covers what the scouts find, or it is plain that it will not."""
        target, settings, batch = self.target, self.settings, self._batch
        rounds = _ROUNDS if settings.may_extend else _SHORT_ROUNDS
        if settings.tune:
            rounds = max(2, settings.tune // batch)
        scouts, seen = None, list[np.ndarray]()
        has_scouts = target.affords_gradients and (settings.may_extend or target.space.size > _SMALL_SPACE)
        with progress("Fitting the proposal", None, settings.progressbar) as advance:
            for done in range(1, rounds + 1):
                u, values = self._evaluate(batch, advance)
                offered = effective_size(softmax(values - self.proposal.log_density(u))) / batch
                if not has_scouts:
                    self.efficiency = offered
                elif done > 1:
                    scouts = scouts or self._send_scouts()
                    found = scouts.walk(self.proposal.root_near(scouts.points), _MOVES)
                    self._keep(*found)
                    self._scouted += len(found[0])
                    self._masses()
                    seen.append(self._relative(*found))
                    recent = np.concatenate(seen[-2:])
                    self.missed = float(np.mean(recent > HEAVY))
                    self.efficiency = min(1 / np.mean(recent.clip(max=4 * HEAVY)), 1.0)
                self.refit()
                covered = (
                    done > (2 if has_scouts else _UNSCOUTED_ROUNDS)
                    and self.missed == 0
                    and (self.efficiency > 0.25 or done > 5)
                )
                if not settings.tune and (covered or (done > 3 and max(offered, self.efficiency) < HOPELESS)):
                    break

    def run(self, thin: int) -> Chains:
        """A longer run with the same proposal uses the last one's offers again."""
        chains, draws = self.settings.chains, self.settings.draws
        # Each chain starts from its own importance-resampled point, so none needs to warm up.
        first = self.rng.choice(len(self._u), chains, p=self._masses())
        start, start_values = self._u[first], self._values[first]
        missing = chains * draws * thin - len(self._offers[1])
        with progress("Sampling", missing, self.settings.progressbar) as advance:
            new_u, new_values = self._evaluate(missing, advance)
        u, values = self._offers = np.r_[self._offers[0], new_u], np.r_[self._offers[1], new_values]
        log_weights = values - self.proposal.log_density(u)
        weights = np.r_[start_values - self.proposal.log_density(start), log_weights].tolist()
        hurdles = np.log(self.rng.random(len(weights))).tolist()
        states = np.empty((chains, draws * thin), dtype=int)
        for chain in range(chains):
            state, path = chain, []
            for offer in range(chains + chain, len(weights), chains):
                if weights[offer] - weights[state] > hurdles[offer]:
                    state = offer
                path.append(state)
            states[chain] = path
        moved = states != np.c_[np.arange(chains), states[:, :-1]]
        kept = states[:, thin - 1 :: thin]
        stats = {
            "lp": np.r_[start_values, values][kept],
            "acceptance_rate": moved.reshape(chains, draws, thin).mean(-1),
        }
        return Chains(np.r_[start, u][kept], stats, _pareto_k(log_weights))


def _pareto_k(log_weights: np.ndarray) -> float | None:
    """None when no weight is heavy: the fit to the tail of such even weights is noise."""
    from arviz_stats.base import array_stats

    if len(log_weights) < 100 or softmax(log_weights).max() * len(log_weights) < HEAVY:
        return None
    return float(array_stats.psislw(-np.maximum(log_weights - log_weights.max(), -700))[1])
