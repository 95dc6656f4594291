"""The mode-started sampler: independence Metropolis with a proposal fitted by importance sampling.

Proposals do not depend on the chain's state, so they are evaluated in batches, on all cores and without gradients.
The proposal is frozen before the chains start, which makes them ordinary Markov chains with the exact target.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from howsure.inference.modes import Mode, climb, laplace, search_bound
from howsure.inference.proposal import Proposal, effective_size, log_sum
from howsure.inference.settings import Settings
from howsure.inference.target import Target
from howsure.parallel import chunks, progress

HOPELESS = 0.04  # the share of useful proposals below which NUTS is quicker
_GOOD_ENOUGH = 0.6
_MOST_COMPONENTS = 8


@dataclass
class Chains:
    u: np.ndarray  # chain, draw, element
    stats: dict[str, np.ndarray]
    pareto_k: float | None = None


class Sampler:
    """Keeps every point it has evaluated, and weighs each against all the proposals used so far."""

    def __init__(self, target: Target, modes: list[Mode], settings: Settings) -> None:
        self.target, self.modes, self.settings = target, list(modes), settings
        self.rng = settings.rng(1)
        self.proposal = Proposal.at_modes(modes)
        self.efficiency = 0.0
        self._used: list[tuple[Proposal, int]] = []
        self._u, self._values, self._offered = np.empty((0, target.space.size)), np.empty(0), np.empty(0)

    def _evaluate(self, count: int, advance: Callable[[int], None]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """New proposals, their log densities and their log importance weights."""
        u = self.proposal.draw(self.rng, count)
        values = np.empty(count)
        for rows in chunks(count, max(100, 3e8 / self.target.likelihood.cells)):
            values[rows] = self.target.values(u[rows])
            advance(rows.stop - rows.start)
        self._used.append((self.proposal, count))
        offered = np.array([np.log(size) + proposal.log_density(u) for proposal, size in self._used])
        earlier = np.logaddexp(self._offered, np.log(count) + self.proposal.log_density(self._u))
        self._u, self._values = np.r_[self._u, u], np.r_[self._values, values]
        self._offered = np.r_[earlier, log_sum(offered)]
        log_weights = values - offered[-1] + np.log(count)
        self.efficiency = effective_size(log_weights) / count
        return u, values, log_weights

    def refit(self) -> None:
        log_weights = self._values - self._offered
        size = self.target.space.size
        self.proposal = self.proposal.refitted(self._u, log_weights)
        supported = effective_size(log_weights) / (30 + size * (size + 3))
        wanted = min(_MOST_COMPONENTS, supported, len(self.proposal.shares) + 2)
        while self.efficiency < _GOOD_ENOUGH and len(self.proposal.shares) + 1 <= wanted:
            self.proposal = self.proposal.split(self._u, log_weights).refitted(self._u, log_weights, steps=6)
        # A heavy point that only the prior's share could have offered marks a hill that the starts missed.
        heaviest = self._u[np.argmax(log_weights)]
        if softmax(log_weights).max() > 0.05 and softmax(self.proposal.parts(heaviest[None])[:, 0])[-1] > 0.5:
            mode = climb(self.target.gradient, heaviest, search_bound(self.target))
            if all(np.abs(mode.point - known.point).max() > 0.1 for known in self.modes):
                self.modes.append(laplace(self.target, mode))
                self.proposal = self.proposal.with_mode(mode)

    def adapt(self) -> None:
        """Refit in rounds until most proposals are useful, or more rounds stop helping."""
        batch = max(300, 50 * self.target.space.size)
        rounds = max(1, self.settings.tune // batch) if self.settings.tune else 10 if self.settings.may_extend else 4
        history: list[float] = []
        with progress("Fitting the proposal", None, self.settings.progressbar) as advance:
            for _ in range(rounds):
                self._evaluate(batch, advance)
                self.refit()
                history.append(self.efficiency)
                settled = len(history) >= 4 and self.efficiency > 0.3 and self.efficiency < 1.1 * max(history[:-1])
                if not self.settings.tune and ((len(history) >= 2 and self.efficiency > _GOOD_ENOUGH) or settled):
                    break
        self.efficiency = max(history[-2:])

    def run(self, thin: int) -> Chains:
        chains, draws = self.settings.chains, self.settings.draws
        # Each chain starts from its own importance-resampled point, so none needs to warm up.
        first = self.rng.choice(len(self._u), chains, p=softmax(self._values - self._offered))
        start, start_values = self._u[first], self._values[first]
        with progress("Sampling", chains * draws * thin, self.settings.progressbar) as advance:
            u, values, log_weights = self._evaluate(chains * draws * thin, advance)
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
        stats = {"lp": np.r_[start_values, values][kept], "acceptance_rate": moved.reshape(chains, draws, thin).mean(-1)}
        return Chains(np.r_[start, u][kept], stats, _pareto_k(log_weights))


def _pareto_k(log_weights: np.ndarray) -> float | None:
    from arviz_stats.base import array_stats

    if len(log_weights) < 100:
        return None
    return float(array_stats.psislw(-np.maximum(log_weights - log_weights.max(), -700))[1])
