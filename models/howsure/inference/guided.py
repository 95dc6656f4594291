"""The guided sampler: Hamiltonian moves on a surrogate, each accepted or refused by one exact evaluation.

The moves are reversible under the surrogate, so with delayed acceptance (Christen and Fox 2005) the chains have the
exact target. The surrogate is frozen while they run. A draw costs one density, where NUTS needs a dozen gradients.
Where even that is dear, and the surrogate's measured error is small, its own draws are kept.
"""

import math
from collections.abc import Callable

import numpy as np

from howsure.core.draws import Draws
from howsure.core.parallel import progress
from howsure.core.settings import Settings
from howsure.inference.convergence import ESS, judge
from howsure.inference.hamiltonian import joined
from howsure.inference.metropolis import Chains
from howsure.inference.modes import Mode, find_modes, with_mass
from howsure.inference.target import Target
from howsure.inference.training import Trainer

_LEAST_LESSONS, _USUAL_LESSONS, _MOST_LESSONS, _FURTHER_LESSONS = 3, 4, 8, 2
_READY = 1.2  # nats: a lesson's error, below which the surrogate is put to use
_SLOW, _HOPELESS = 0.5, 0.15  # shares of moves that are accepted
_MOVES, _CELLS_A_MOVE = (3, 12), 10_000  # the dearer an exact density, the more moves before it
_WARM_UP, _FREE_MOVES = 3, 3  # steps before the first draw; moves for each of the surrogate's own draws
_SHORTEST, _GROWTH = 1200, 1.4  # draws in all, before the first verdict on a run that may stop early
_MOST_STARTS, _HIGHER = 3, 2.0  # nats above the mode
_THINNING = (1, 1, 2, 4)  # of each run
# From the first, a run may stop early, and a short one may keep the surrogate's draws. From the second, any run may.
_COSTLY_CELLS, _DEAR_CELLS = 30_000, 120_000
TOLERANCE = 0.3  # nats. An error of this sd moves no posterior mean by more than about as many sds
_CHECKED, _CHECKS_A_PARAMETER = (48, 96), 6  # draws at which that error is measured
_MOST_CHECKS = 3

type Finish = Callable[[str, Chains], Draws]  # from a route and its chains


def checked_draws(u: np.ndarray) -> np.ndarray:
    """Among a surrogate's draws, the positions of those at which the exact density is evaluated."""
    return np.unique(np.linspace(0, len(u) - 1, np.clip(_CHECKS_A_PARAMETER * u.shape[1], *_CHECKED)).astype(int))


def _teach(trainer: Trainer, least: int, most: int, settings: Settings) -> None:
    with progress("Learning the posterior's shape", min(most, _USUAL_LESSONS), settings.progressbar) as advance:
        for done in range(1, most + 1):
            error = trainer.lesson()
            advance(1)
            if error < _READY and done >= least:
                break


def _trained(target: Target, modes: list[Mode], settings: Settings, least: int) -> Trainer:
    """If it meets a place far above the mode, that was a lesser hill."""
    for _ in range(_MOST_STARTS):
        _teach(trainer := Trainer(target, modes, settings), least, _MOST_LESSONS, settings)
        point, value = trainer.highest()
        if value < modes[0].value + _HIGHER:
            break
        modes = with_mass(target, find_modes(target, point[None], modes[0].precision))
    return trainer


def _own_draws(trainer: Trainer, settings: Settings) -> tuple[Chains, np.ndarray]:
    """The surrogate's draws, and its errors at some of them."""
    walkers, steps = trainer.walkers, []
    for _ in range(math.ceil(settings.draws / walkers.paths) + _WARM_UP):
        for _ in range(_FREE_MOVES):
            walkers.move(trainer.reaches())
        steps.append({"u": walkers.u, "lp": walkers.value})
    chains = joined(steps[_WARM_UP:], settings)
    u, values = chains.u.reshape(-1, len(walkers.root)), chains.stats["lp"].ravel()
    at = checked_draws(u)
    errors = trainer.target.values(u[at]) - values[at]
    return Chains(chains.u, {"lp": chains.stats["lp"] + errors.mean()}), errors


def _unchecked(trainer: Trainer, settings: Settings, finish: Finish) -> Draws | None:
    """The surrogate's own draws, if a few more lessons at most bring its error within the tolerance."""
    for _ in range(_MOST_CHECKS):
        chains, errors = _own_draws(trainer, settings)
        if (error := float(errors.std())) <= TOLERANCE:
            draws = finish("surrogate", chains)
            draws.notes.append(
                f"At {len(errors)} of the draws, the surrogate's error in log "
                f"density had an sd of {error:.2g} (the tolerance is {TOLERANCE})."
            )
            return draws if not settings.may_extend or judge(draws, settings.tails).verdict == "pass" else None
        _teach(trainer, _FURTHER_LESSONS, _FURTHER_LESSONS, settings)
        if not error < 1.5 * TOLERANCE:
            break
    return None


class _Chains:
    """Walkers whose moves on the surrogate are each accepted or refused by the exact density."""

    def __init__(self, trainer: Trainer, settings: Settings) -> None:
        self.trainer, self.target, self.settings = trainer, trainer.target, settings
        self.moves = int(np.clip(self.target.likelihood.cells / _CELLS_A_MOVE, *_MOVES))
        self.u = trainer.walkers.u
        self.values = self.target.values(self.u)
        if not np.isfinite(self.values).all():
            point, value = trainer.highest()
            self.u = np.where(np.isfinite(self.values)[:, None], self.u, point)
            self.values = np.where(np.isfinite(self.values), self.values, value)
        self.share = float(np.mean([self._step()["acceptance_rate"] for _ in range(_WARM_UP)][1:]))

    def _step(self) -> dict[str, np.ndarray]:
        walkers, reach = self.trainer.walkers, self.trainer.reaches()
        walkers.place(self.u)
        before = self.values - walkers.value
        for _ in range(self.moves):
            walkers.move(reach)
        values = self.target.values(walkers.u)
        chance = np.nan_to_num(np.exp(np.minimum(values - walkers.value - before, 0)))
        moves = self.trainer.rng.random(len(chance)) < chance
        self.u, self.values = np.where(moves[:, None], walkers.u, self.u), np.where(moves, values, self.values)
        return {"u": self.u, "lp": self.values, "acceptance_rate": chance}

    def run(self, thin: int, finish: Finish) -> tuple[Chains, Draws]:
        settings, steps = self.settings, list[dict[str, np.ndarray]]()
        length = math.ceil(settings.draws / self.trainer.walkers.paths)
        stops_early = settings.may_stop and self.target.likelihood.cells > _COSTLY_CELLS
        due = min(length, math.ceil(_SHORTEST / len(self.u))) if stops_early else length
        with progress("Sampling", length, settings.progressbar) as advance:
            while True:
                steps.append([self._step() for _ in range(thin * (1 if self.share > _SLOW else 2))][-1])
                advance(1)
                if len(steps) == due:
                    draws = finish("guided", chains := joined(steps, settings))
                    found = judge(draws, settings.tails)
                    is_stuck = found.figures.get("ess_tail", 0) * length / due < ESS[0]
                    if due == length or found.verdict == "pass" or is_stuck:
                        return chains, draws
                    due = min(length, math.ceil(due * _GROWTH))


def sample(target: Target, modes: list[Mode], settings: Settings, finish: Finish) -> tuple[Draws | None, str]:
    """The draws, or None and the reason."""
    least_cells = _DEAR_CELLS if settings.may_extend else min(_DEAR_CELLS, _COSTLY_CELLS)
    is_dear, notes = target.allows_surrogate and target.likelihood.cells > least_cells, list[str]()
    problem = "its surrogate could not follow the posterior"
    with np.errstate(all="ignore"):
        trainer = _trained(target, modes, settings, _LEAST_LESSONS if settings.may_extend and not is_dear else 1)
        if is_dear and (found := _unchecked(trainer, settings, finish)):
            return found, ""
        for thin in _THINNING:
            walkers = _Chains(trainer, settings)
            if walkers.share < _HOPELESS and settings.may_extend:
                break
            chains, draws = walkers.run(thin, finish)
            if not settings.may_extend or (verdict := judge(draws, settings.tails)).verdict == "pass":
                draws.notes += notes
                return draws, ""
            problem = verdict.problems[0]
            notes.append(f"The sampler refitted its surrogate and drew again, because {problem}.")
            points, stays = np.unique(chains.u.reshape(-1, target.space.size), axis=0, return_counts=True)
            trainer.learn(points[np.argsort(-stays)[: trainer.batch]])  # there the surrogate is too low
            _teach(trainer, _FURTHER_LESSONS, _FURTHER_LESSONS, settings)
    return None, problem
