"""NUTS by nutpie, on a Target or a compiled PyMC model, retried within a bound until it passes."""

from collections.abc import Callable
from threading import Event
from typing import Any

import numpy as np

from howsure.core.draws import Draws
from howsure.core.parallel import one_blas_thread, progress, worker_count
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.inference.convergence import judge
from howsure.inference.modes import Mode, near_a_mode
from howsure.inference.target import Target

# nutpie's names to PyMC's, which are the ones that ArviZ looks for.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "mean_tree_accept": "acceptance_rate",
    "n_steps": "n_steps",
    "step_size": "step_size",
}
_STRICTER = (0.95, 0.99)
_MOST_RUNS = 3
STARTED_TUNE = 200  # for chains that start at the modes
_HANDED_OVER_ACCEPT = 0.9  # what defeats the mode-started sampler also causes divergences
_ROUGH_ACCEPT, _ROUGH_DEPTH = 0.7, 6  # no step is short enough to follow a rough gradient better

type Finish = Callable[[dict[str, np.ndarray], dict[str, np.ndarray]], Draws]


def run_nuts(
    compiled: Any,
    settings: Settings,
    finish: Finish,
    cores: int | None,
    tune: int = 400,
    accept: float = 0.8,
    stop: Event | None = None,
    **options: Any,
) -> Draws:
    """`finish` turns nutpie's posterior and statistics into Draws.

    `stop` is set on Ctrl-C. nutpie ends only between draws, so a slow density should then give up at once.
    `options` are nutpie's.
    """
    import nutpie

    stop = stop or Event()

    draws, tune, accept = settings.draws, settings.tune or tune, settings.target_accept or accept
    notes = []
    for run in range(_MOST_RUNS):
        with one_blas_thread(), progress("Sampling with NUTS", None, settings.progressbar):
            running = nutpie.sample(
                compiled,
                draws=draws,
                tune=tune,
                chains=settings.chains,
                cores=min(worker_count(cores), settings.chains),
                seed=int(settings.rng(Stream.NUTS, run).integers(2**31)),
                target_accept=accept,
                save_warmup=False,
                progress_bar=False,
                blocking=False,  # left to wait by itself, nutpie swallows Ctrl-C and returns the draws so far
                **options,
            )
            try:
                trace = running.wait()
            except KeyboardInterrupt:
                stop.set()
                running.cancel()
                raise
        result = finish(
            {str(name): values.to_numpy() for name, values in trace["posterior"].data_vars.items()},
            {ours: trace["sample_stats"][theirs].to_numpy() for theirs, ours in _STATS.items()},
        )
        if (
            not settings.may_extend
            or run == _MOST_RUNS - 1
            or (found := judge(result, settings.tails)).verdict == "pass"
        ):
            break
        stricter = [level for level in _STRICTER if level > accept and settings.target_accept is None]
        if found.figures.get("divergences") and stricter:
            accept, tune = stricter[0], settings.tune or max(tune, 800)
            notes.append(f"NUTS ran again with target_accept={accept}, because {found.problems[-1]}.")
        elif len(found.problems) > bool(found.figures.get("divergences")):
            draws *= 2
            notes.append(f"NUTS ran again with {draws:,} draws a chain, because {found.problems[0]}.")
        else:
            break
    result.notes += notes
    return result


def nuts_on_target(
    target: Target, modes: list[Mode], settings: Settings, finish: Callable[[np.ndarray, dict[str, np.ndarray]], Draws]
) -> Draws:
    """Without compiling anything, in coordinates whitened at the heaviest mode."""
    from nutpie.compiled_pyfunc import from_pyfunc

    centre, root, size = modes[0].point, np.asarray(modes[0].root), target.space.size
    stop = Event()

    def density(white: np.ndarray) -> tuple[float, np.ndarray]:
        if stop.is_set():
            return -np.inf, np.zeros(size)
        value, slope = target.gradient(centre + root @ white)
        return value, slope @ root

    def start(seed: int) -> np.ndarray:
        return np.linalg.solve(root, near_a_mode(modes, np.random.default_rng(seed)) - centre)

    compiled = from_pyfunc(
        size,
        lambda: density,
        lambda *seeds: lambda white: {"u": centre + root @ white},
        [np.dtype("float64")],
        [(size,)],
        ["u"],
        make_initial_point_fn=start,
    )
    return run_nuts(
        compiled,
        settings,
        lambda drawn, stats: finish(drawn["u"], stats),
        target.threads,
        STARTED_TUNE,
        _ROUGH_ACCEPT if target.roughness else _HANDED_OVER_ACCEPT,
        stop,
        **{"maxdepth": _ROUGH_DEPTH} if target.roughness else {},
    )
