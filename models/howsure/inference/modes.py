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
_HEAVY = 4.0  # a mode within this many nats of the heaviest holds at least 2% as much mass
_NEGLIGIBLE = 15.0  # a mode this many nats below the best holds no mass worth drawing


@dataclass
class Mode:
    point: np.ndarray
    value: float
    at_bound: np.ndarray
    root: np.ndarray | None = None  # root @ root.T is the Laplace covariance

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


def laplace(target: Target, mode: Mode) -> Mode:
    """Add the inverse Hessian's root, from differences of the gradient. No direction is much wider than the prior."""
    step = 1e-4
    points = mode.point + step * np.vstack([np.zeros(len(mode.point)), np.eye(len(mode.point))])
    slopes = np.array([slope for _, slope in thread_map(target.gradient, points, target.threads)])
    hessian = (slopes[0] - slopes[1:]) / step
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
    mode.root = directions / np.sqrt(np.maximum(curvatures, _LEAST_CURVATURE))
    return mode


def find_modes(target: Target, starts: np.ndarray) -> list[Mode]:
    """Distinct summits reached from the starts, highest first."""
    bound = search_bound(target)
    found = thread_map(
        lambda start: climb(target.gradient, start, bound, roughness=target.roughness), starts, target.threads
    )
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
