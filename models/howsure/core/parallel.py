"""Run array work on several cores, one BLAS thread each, and show progress."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock, local
from typing import Any

import numpy as np

BATCH_CELLS = 900_000  # per array in a batch: large enough that threads seldom meet at the interpreter lock

_MOST_WORKERS = 8  # beyond this, threads wait on memory and on the interpreter lock

_lock = Lock()
_limiters: list[Any] = []
_thread = local()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for libraries)
    from threadpoolctl import ThreadpoolController

    # glibc hands freed arrays back to the system, and pays page faults for the next ones, until it has seen one large
    # block freed. Showing it one halves the time of the samplers' inner loops, and is harmless elsewhere.
    np.empty(4_000_000)
    return ThreadpoolController()


def _release() -> None:
    """Let any thread set the next limit. threadpoolctl obeys only the last setter until a `with` block ends in it."""
    with _controller().limit(limits=None):
        pass


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, which also makes results independent of the core count.

    The limit is process-wide, so the last thread to leave restores what the first one found.
    """
    with _lock:
        if _limiters:
            _limiters.append(_limiters[0])
        else:
            _limiters.append(_controller().limit(limits=1, user_api="blas"))
            _release()
    try:
        yield
    finally:
        with _lock:
            limiter = _limiters.pop()
            if not _limiters:
                limiter.restore_original_limits()
                _release()


def worker_count(cores: int | None) -> int:
    if cores:
        return cores
    return min(_MOST_WORKERS, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def thread_map[T, R](work: Callable[[T], R], items: Iterable[T], cores: int | None = None) -> list[R]:
    """Apply `work`, which should spend its time outside the interpreter lock, to each item in order.

    Work that is already in one of several threads starts no more.
    """
    items = list(items)
    workers = min(worker_count(cores), len(items))
    with one_blas_thread():
        if workers <= 1 or hasattr(_thread, "is_worker"):
            return [work(item) for item in items]
        with ThreadPoolExecutor(workers, initializer=setattr, initargs=(_thread, "is_worker", True)) as pool:
            return list(pool.map(work, items))


def chunks(total: int, size: float) -> list[slice]:
    """Consecutive slices of at most `size` items; one empty slice when there are none."""
    step = max(1, int(size))
    return [slice(start, min(start + step, total)) for start in range(0, max(total, 1), step)]


@contextmanager
def progress(label: str, total: int | None, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar on standard error, if that is a terminal.

    With a total, it shows the time left. Work that outruns its total is taken to need one step more.
    """
    if not (show and sys.stderr.isatty()):
        yield lambda steps: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False, speed_estimate_period=3600
    ) as bar:
        task = bar.add_task(label, total=total)
        bar.advance(task, 0)  # so that the first step already gives a speed

        def advance(steps: int) -> None:
            if total is not None and bar.tasks[0].completed + steps > total:
                bar.update(task, total=bar.tasks[0].completed + steps + 1)
            bar.advance(task, steps)

        yield advance
