"""Find the modes of a GP with sites: settle the sites, climb, and settle them again."""

from dataclasses import replace

import numpy as np

from howsure.core.parallel import thread_map
from howsure.core.settings import Settings
from howsure.gp.hints import Hint
from howsure.gp.search import Summit, roughly, search, searched_space, target_of
from howsure.gp.solvers.sites import Sites, SiteSolver
from howsure.gp.spec import Spec
from howsure.inference.modes import Mode, ascend, find_modes
from howsure.inference.space import Theta, count_of, pick

_ROUNDS, _SETTLED_GAIN = 6, 0.2  # nats gained by a climb, below which its sites were already right
_ROUGH_MODES = 2
_WORTH_A_LOOK = 10.0  # nats below the best mode
ERROR_DRAWS = 24


def _ascend(spec: Spec, settings: Settings, start: np.ndarray, precision: np.ndarray | None) -> tuple[Sites, Mode]:
    problem, space, rows = spec.problem_for(spec.rows), searched_space(spec), len(spec.rows)
    sites, point = Sites(np.zeros(rows), np.full(rows, problem.form.targets.var() or 1.0)), start
    for done in range(_ROUNDS):
        sites = sites.solver(problem).settled(space.constrain(point[None]), is_near=done > 0)
        target = target_of(spec, settings, sites.solver(problem))
        before = target.values(point[None])[0]
        if not space.size:
            return sites, Mode(point, before, np.empty(0, dtype=bool))
        mode = ascend(target, point, precision)
        point, precision = mode.point, mode.precision
        if not mode.value > before + _SETTLED_GAIN:
            break
    return sites, mode


def _starts_from_afar(spec: Spec, settings: Settings) -> tuple[np.ndarray, np.ndarray | None]:
    """The modes of a rough model, and the priors' centre."""
    rough, space = roughly(spec), searched_space(spec)
    hint = search(rough, settings, rough.exact, None).hint(_ROUGH_MODES)
    return np.vstack([hint.starts(spec, space), np.zeros(space.size)]), hint.precision_in(spec, space, hint.rows)


def settle(spec: Spec, settings: Settings, hint: Hint | None) -> Summit:
    """Each start has sites of its own. Those at the highest mode are kept."""
    space, rows = searched_space(spec), len(spec.rows)
    if hint is None:
        starts, precision = _starts_from_afar(spec, settings)
    else:
        starts, precision = hint.starts(spec, space), hint.precision_in(spec, space, rows)
    threads = target_of(spec, settings, spec.exact).threads
    found = thread_map(lambda start: _ascend(spec, settings, start, precision), starts, threads)
    sites, best = max(found, key=lambda each: each[1].value)
    spec = replace(spec, sites=sites)
    target = target_of(spec, settings, spec.exact)
    points = np.array([mode.point for _, mode in found if mode is best or mode.value > best.value - _WORTH_A_LOOK])
    is_alone = len(points) == 1 and np.isfinite(best.value)
    return Summit(
        spec, target, [best] if is_alone or not space.size else find_modes(target, points, best.precision), rows
    )


def site_error(solver: SiteSolver, theta: Theta, cores: int | None) -> float:
    """The sd, over posterior draws, of the first terms that the sites leave out of the log density."""
    terms = thread_map(lambda draw: solver.next_terms(pick(theta, [draw])), range(count_of(theta)), cores)
    return float(np.std(terms))
