"""Run the chosen method on a Target."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from howsure.core.draws import Draws
from howsure.core.errors import listed
from howsure.core.limits import check_limit
from howsure.core.parallel import one_blas_thread
from howsure.core.settings import Settings
from howsure.inference import guided
from howsure.inference.convergence import PARETO_K, Convergence, judge
from howsure.inference.metropolis import HOPELESS, Chains, Sampler
from howsure.inference.modes import Mode, climb, count_heavy, find_modes, near_a_mode, search_bound, with_mass
from howsure.inference.nuts import nuts_on_target
from howsure.inference.space import Theta
from howsure.inference.target import Target

if TYPE_CHECKING:
    from howsure.inference.pymc_parts import ModelSampler

_WANTED_USEFUL = 1500  # useful proposals that give a bulk ESS comfortably above 400
_MOST_THIN = 20  # with more steps than this for each draw, NUTS is quicker
_MOST_MISSED = 0.05  # of the scouts' points, the share that may lie where the proposal is thin
_MOST_RUNS = 3
_NEAR_R_HAT, _NEAR_ESS = 1.016, 250
_SPARE_STEPS, _SPARE_CELLS, _SPARE_PROPOSALS = 5, 25_000, 200_000  # extra steps that a small table gets for free
_FEW_PARAMETERS, _MANY_PARAMETERS, _COSTLY_CELLS = 8, 14, 62_500
_CLOSE_OPTIMUM = 3.0  # nats; a second optimum this close is about as good an answer
_POLISHED_CELLS = 250_000  # beyond this, an optimum's last digits cost seconds and change no prediction
_BRIEF_CELLS = 22_500  # beyond this, a short run is spared both the scouts and those digits

type Package = Callable[[str, Theta, int], Draws]  # route, parameters, chains


def fit_target(
    target: Target, modes: list[Mode], settings: Settings, package: Package, pymc_model: Callable[[], "ModelSampler"]
) -> Draws:
    """`modes` are the target's, highest first. `package` adds whatever the model derives from the parameters.

    `pymc_model` builds the model that the target is a shortcut for. It is called only if the user asks for NUTS.
    """
    with one_blas_thread():
        if settings.is_point:
            return _point(target, modes, settings, package)
        check_limit("sampled draws x parameters", settings.chains * settings.draws * target.space.size)

        def finish(route: str, chains: Chains) -> Draws:
            theta = target.space.constrain(chains.u.reshape(-1, target.space.size))
            draws = package(route, theta, len(chains.u))
            draws.stats, draws.pareto_k = chains.stats, chains.pareto_k
            return draws

        modes, notes = with_mass(target, modes), []
        if settings.method == "nuts":

            def start(rng: np.random.Generator) -> Draws:
                return package("nuts", target.space.constrain(near_a_mode(modes, rng)[None]), 1)

            draws = pymc_model().sample(settings, start)
        else:
            if not _suits_a_surrogate(target, modes, settings):
                found, modes, problem = _mode_started(target, modes, settings, finish)
                if found is not None:
                    if (count := count_heavy(modes)) > 1:
                        found.notes.append(
                            f"The posterior has {count} separate modes; the draws weigh each by its mass."
                        )
                    return found
                notes = [f"The mode-started sampler handed over, because {problem}."]
            found, problem = guided.sample(target, modes, settings, finish)
            if found is not None:
                found.notes[:0] = notes
                return found
            notes.append(f"The guided sampler handed over to NUTS, because {problem}.")
            draws = nuts_on_target(target, modes, settings, lambda u, stats: finish("nuts", Chains(u, stats)))
        draws.notes[:0] = notes
        if count_heavy(modes) > 1:
            draws.notes.append("The posterior has several modes, between which NUTS may move slowly.")
        return draws


def _suits_a_surrogate(target: Target, modes: list[Mode], settings: Settings) -> bool:
    """Independent proposals are better for few, cheap parameters, and they alone can jump between hills."""
    if not target.affords_gradients:
        return False
    size = target.space.size
    is_hard = size > _FEW_PARAMETERS or target.likelihood.cells > (
        _COSTLY_CELLS if settings.may_extend else _BRIEF_CELLS
    )
    return size > _MANY_PARAMETERS or (is_hard and count_heavy(modes) == 1)


def _mode_started(
    target: Target, modes: list[Mode], settings: Settings, finish: Callable[[str, Chains], Draws]
) -> tuple[Draws | None, list[Mode], str]:
    """The draws or None, the modes with any found on the way, and the reason if there are no draws."""
    # On a small table, further steps between the kept draws cost next to nothing and make them nearly independent.
    count, spare = settings.chains * settings.draws, 1
    if settings.may_extend:
        spare = min(_SPARE_STEPS, _SPARE_CELLS // target.likelihood.cells, _SPARE_PROPOSALS // count)
    wanted = min(_WANTED_USEFUL / count, 0.75 if settings.may_extend else 0.3)
    sampler, thin, notes, problem = None, 0, list[str](), ""
    for _ in range(_MOST_RUNS):
        if sampler is None:
            sampler = Sampler(target, modes, settings)
            sampler.adapt()
            if sampler.efficiency < HOPELESS or (settings.may_extend and sampler.missed > _MOST_MISSED):
                return None, modes, "its proposal could not cover the posterior"
        thin = min(_MOST_THIN, max(2 * thin, spare, math.ceil(wanted / sampler.efficiency)))
        draws = finish("mode-started", sampler.run(thin))
        if not settings.may_extend or (found := judge(draws, settings.tails)).verdict == "pass":
            draws.notes += notes
            if thin > max(1, spare):
                draws.notes.append(f"The sampler took {thin} steps for each draw that it kept.")
            return draws, modes, ""
        problem = found.problems[0]
        if not notes and thin < _MOST_THIN and _is_near_miss(found):
            notes.append(f"The sampler drew more, because {problem}.")
            continue
        notes.append(f"The sampler refitted its proposal and drew more, because {problem}.")
        # The points at which the chains stuck may lie on hills that the starts missed. If so, begin again.
        known = len(modes)
        modes = with_mass(target, find_modes(target, np.r_[[mode.point for mode in modes], sampler.heaviest(6)]))
        if len(modes) > known:
            sampler = None
        else:
            sampler.mend()
    return None, modes, problem


def _is_near_miss(found: Convergence) -> bool:
    """Whether chains of twice the length would pass: that doubles an ESS, and halves R-hat's excess over 1."""
    figures = found.figures
    is_covered = found.verdict == "warn" and figures.get("pareto_k", 0) <= PARETO_K
    return is_covered and figures["r_hat"] < _NEAR_R_HAT and min(figures["ess_bulk"], figures["ess_tail"]) > _NEAR_ESS


def _point(target: Target, modes: list[Mode], settings: Settings, package: Package) -> Draws:
    best = modes[0]
    most = _POLISHED_CELLS if settings.may_extend else _BRIEF_CELLS * (target.space.size <= _FEW_PARAMETERS)
    if target.likelihood.cells < most and not target.roughness:
        best = climb(target.gradient, best.point, search_bound(target), tight=True)
    draws = package(settings.method, target.space.constrain(best.point[None]), 1)
    draws.stats = {"lp": np.array([[best.value]])}
    if len(modes) > 1:
        gap = best.value - modes[1].value
        text = f"The starts reached {len(modes)} different optima; the second best is {gap:.1f} lower in log density."
        (draws.warnings if gap < _CLOSE_OPTIMUM else draws.notes).append(text)
    if best.at_bound.any():
        names = listed(name for name, hit in zip(target.space.names, best.at_bound) if hit)
        draws.warnings.append(f"{names} ran to the edge of the search range, where the data no longer constrain it.")
    return draws
