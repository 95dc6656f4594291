"""Find a density's modes from several starts, each with its Laplace approximation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from howsure.core.errors import InputError
from howsure.core.parallel import thread_map
from howsure.inference.target import Target

REACH = 16.0  # the search stays within this factor of e of each prior's centre
_LEAST_CURVATURE = 0.4  # the prior's is 1
_SLACK = 0.001  # nats that a climb from nearby may leave
_MOST_STEPS, _MOST_TRIES, _LONGEST_STEP = 200, 6, 1.5  # the last is in prior sds
_HEAVY = 4.0  # a mode within this many nats of the heaviest holds at least 2% as much mass
_NEGLIGIBLE = 15.0  # a mode this many nats below the best holds no mass worth drawing


@dataclass
class Mode:
    point: np.ndarray
    value: float
    at_bound: np.ndarray
    root: np.ndarray | None = None  # root @ root.T is the Laplace covariance
    is_measured: bool = False  # otherwise the root is a climb's guess

    @property
    def precision(self) -> np.ndarray | None:
        return None if self.root is None else np.linalg.inv(self.root @ self.root.T)

    @property
    def log_mass(self) -> float:
        return self.value + (0.0 if self.root is None else float(np.linalg.slogdet(self.root)[1]))


def climb(
    gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    bound: np.ndarray,
    tight: bool = False,
    roughness: float = 0.0,
) -> Mode:
    """L-BFGS uphill within ±bound, to about 0.001 nats or, if `tight`, as far as rounding allows."""
    from scipy.optimize import minimize

    point = np.clip(start, -bound, bound)
    value, slope = gradient(point)
    for _ in range(4):
        if not np.isfinite(value):
            break
        # With bounds, the first step is as long as the gradient. Shrinking the objective keeps that step local.
        base, shrink = value, 1 / max(1.0, float(np.linalg.norm(slope)))
        failed = False

        def loss(u: np.ndarray, base: float = base, shrink: float = shrink) -> tuple[float, np.ndarray]:
            nonlocal failed
            height, uphill = gradient(u)
            failed |= not np.isfinite(height)
            return ((base - height) * shrink, -uphill * shrink) if np.isfinite(height) else (10.0, uphill)

        options = {"maxiter": 500, "maxcor": 30, "gtol": shrink * (1e-7 if tight else 5e-3)}
        options["ftol"] = 1e-15 if tight else shrink * 1e-5
        if roughness:
            options |= {"ftol": shrink * roughness, "gtol": shrink * roughness**0.5, "maxls": 5}
        result = minimize(loss, point, jac=True, method="L-BFGS-B", bounds=np.c_[-bound, bound], options=options)
        point, value, slope = result.x, base - result.fun / shrink, -result.jac / shrink
        if value - base < 1e-3 + 10 * roughness or not (
            failed or np.abs(slope[np.abs(point) < bound]).max(initial=0) > 1
        ):
            break
    return Mode(point, value, np.abs(point) >= bound * (1 - 1e-6))


def search_bound(target: Target) -> np.ndarray:
    """In prior sds. A prior keeps the search in by itself; without one, the bound must."""
    if target.prior:
        return np.full(target.space.size, 1e3)
    return np.maximum(REACH / np.minimum(target.space.scale, 3.0), 8.0)


def _root(target: Target, point: np.ndarray, slope: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Of the inverse. Rows of NaN come from differences of the gradient. No direction is much wider than the prior."""
    step, unknown, precision = 1e-4, np.isnan(precision.diagonal()), precision.copy()
    moved = thread_map(target.gradient, point + step * np.eye(len(point))[unknown], target.threads)
    precision[unknown] = (slope - np.reshape([own for _, own in moved], (-1, len(point)))) / step
    precision[np.ix_(~unknown, unknown)] = precision[np.ix_(unknown, ~unknown)].T
    curvatures, directions = np.linalg.eigh((precision + precision.T) / 2)
    return directions / np.sqrt(np.maximum(curvatures, _LEAST_CURVATURE))


def laplace(target: Target, mode: Mode) -> Mode:
    """Add the inverse Hessian's root."""
    if not mode.is_measured and (size := len(mode.point)):
        mode.root = _root(target, mode.point, target.gradient(mode.point)[1], np.full((size, size), np.nan))
    mode.is_measured = True
    return mode


def _approach(target: Target, point: np.ndarray, precision: np.ndarray) -> Mode:
    """Damped BFGS from a known curvature. It needs a third of the gradients of L-BFGS, which cannot be told one."""
    value, slope = target.gradient(point)
    if not np.isfinite(value):
        return Mode(point, value, np.zeros(len(point), dtype=bool))
    root = _root(target, point, slope, precision)
    precision = np.linalg.inv(root @ root.T)
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(precision, slope)
        if slope @ step / 2 < _SLACK + 3 * target.roughness:
            break
        step /= max(1, np.abs(step).max() / _LONGEST_STEP)
        for _ in range(_MOST_TRIES):
            height, uphill = target.gradient(point + step)
            if height > value:
                break
            step *= np.clip(slope @ step / (slope @ step + value - height) / 2, 0.1, 0.5)
        else:
            break
        expected, change = precision @ step, slope - uphill
        if (share := step @ change / (step @ expected)) < 0.2:
            change = expected + 0.8 / (1 - share) * (change - expected)
        precision += np.outer(change, change) / (step @ change) - np.outer(expected, expected) / (step @ expected)
        point, value, slope = point + step, height, uphill
    return Mode(point, value, np.zeros(len(point), dtype=bool), _root(target, point, slope, precision))


def ascend(target: Target, start: np.ndarray, precision: np.ndarray | None) -> Mode:
    """`precision` is that of a like posterior nearby, with NaN for the parameters which that one lacks."""
    bound = search_bound(target)
    if precision is not None:
        if (np.abs((mode := _approach(target, start, precision)).point) < bound).all():
            return mode
        start = mode.point
    return climb(target.gradient, start, bound, roughness=target.roughness)


def find_modes(target: Target, starts: np.ndarray, precision: np.ndarray | None = None) -> list[Mode]:
    """Distinct summits reached from the starts, highest first."""
    found = thread_map(lambda start: ascend(target, start, precision), starts, target.threads)
    found = sorted((mode for mode in found if np.isfinite(mode.value)), key=lambda mode: -mode.value)
    if not found:
        raise InputError("The model gives these data no probability at any start. Check the priors and fixed values.")
    modes: list[Mode] = []
    for mode in found:
        if not any(_same_hill(target, mode, higher) for higher in modes):
            modes.append(mode)
    return modes


def _same_hill(target: Target, low: Mode, high: Mode) -> bool:
    """No valley lies on the line between them."""
    if np.abs(low.point - high.point).max() < 0.02:
        return True
    between = low.point + np.array([[0.1], [0.35], [0.65]]) * (high.point - low.point)
    return bool(target.values(between).min() > low.value - 0.02)


def with_mass(target: Target, modes: list[Mode]) -> list[Mode]:
    """The modes that may hold posterior mass, with their Laplace approximations, heaviest first."""
    near = [laplace(target, mode) for mode in modes if mode.value > modes[0].value - _NEGLIGIBLE]
    return sorted(near, key=lambda mode: -mode.log_mass)


def near_a_mode(modes: list[Mode], rng: np.random.Generator) -> np.ndarray:
    """A chain's start. Light modes get more than their share, so that R-hat sees a split."""
    mode = modes[rng.choice(len(modes), p=softmax([mode.log_mass / 2 for mode in modes]))]
    return mode.point + np.asarray(mode.root) @ rng.standard_normal(len(mode.point))


def count_heavy(modes: list[Mode]) -> int:
    """How many of them, heaviest first, hold mass that matters."""
    return sum(mode.log_mass > modes[0].log_mass - _HEAVY for mode in modes)
