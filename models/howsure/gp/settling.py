"""Find the modes of a GP with sites: settle the sites, climb, and settle them again."""

from dataclasses import replace

import numpy as np

from howsure.core.parallel import thread_map
from howsure.core.settings import Settings
from howsure.gp.search import Summit, carried, roughly, search, searched_space, target_of, with_mean
from howsure.gp.solvers.sites import Sites, SiteSolver
from howsure.gp.spec import Spec
from howsure.inference.modes import Mode, climb, search_bound
from howsure.inference.space import Theta, count_of, pick

_ROUNDS, _SETTLED_GAIN = 6, 0.2  # nats gained by a climb, below which its sites were already right
_ROUGH_MODES = 2
_WORTH_A_LOOK = 10.0  # nats below the best mode
ERROR_DRAWS = 24


def _ascend(spec: Spec, settings: Settings, start: np.ndarray) -> tuple[Sites, Mode]:
    problem, space, rows = spec.problem_for(spec.rows), searched_space(spec), len(spec.rows)
    sites, point = Sites(np.zeros(rows), np.full(rows, problem.form.targets.var() or 1.0)), start
    for done in range(_ROUNDS):
        sites = sites.solver(problem).settled(space.constrain(point[None]), is_near=done > 0)
        target = target_of(spec, settings, sites.solver(problem))
        before = target.values(point[None])[0]
        if not space.size:
            return sites, Mode(point, before, np.empty(0, dtype=bool))
        mode = climb(target.gradient, point, search_bound(target), roughness=target.roughness)
        point = mode.point
        if not mode.value > before + _SETTLED_GAIN:
            break
    return sites, mode


def settle(spec: Spec, settings: Settings, starts: np.ndarray) -> Summit:
    """Each start has sites of its own. Those at the highest mode are kept."""
    threads = target_of(spec, settings, spec.exact).threads
    found = thread_map(lambda start: _ascend(spec, settings, start), starts, threads)
    sites, best = max(found, key=lambda each: each[1].value)
    spec = replace(spec, sites=sites)
    points = np.array([mode.point for _, mode in found if mode is best or mode.value > best.value - _WORTH_A_LOOK])
    return Summit(spec, *search(spec, settings, spec.exact, points))


def settle_from_afar(spec: Spec, settings: Settings, hint: Theta | None) -> Summit:
    """From a mode that is known, or else from those of a rough model and from the priors' centre."""
    space = searched_space(spec)
    if hint is not None:
        return settle(spec, settings, carried(hint, space))
    rough = roughly(spec)
    target, modes = search(rough, settings, rough.exact, None)
    starts = [carried(with_mean(target, mode.point), space) for mode in modes[:_ROUGH_MODES]]
    return settle(spec, settings, np.vstack([*starts, np.zeros(space.size)]))


def site_error(solver: SiteSolver, theta: Theta, cores: int | None) -> float:
    """The sd, over posterior draws, of the first terms that the sites leave out of the log density."""
    terms = thread_map(lambda draw: solver.next_terms(pick(theta, [draw])), range(count_of(theta)), cores)
    return float(np.std(terms))
