"""The pieces from which both models write their PyMC form, and fitting of a PyMC model as it stands."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op

from howsure.core.priors import Prior
from howsure.inference.modes import climb
from howsure.inference.space import Parameter, Space
from howsure.inference.target import Likelihood


def declare(name: str, priors: Sequence[Any], dims: Sequence[str]) -> Any:
    """A variable in the open model whose last dim has one prior or fixed value per element.

    Elements that share a family are one random variable. If families differ, `name` joins them.
    """
    if not dims:
        (prior,) = priors
        if isinstance(prior, Prior):
            return getattr(pm, prior.name)(name, **prior.arguments)
        return pm.Deterministic(name, pt.as_tensor(np.float64(prior)))
    groups: dict[Any, list[int]] = {}
    for position, prior in enumerate(priors):
        groups.setdefault((prior.name, *sorted(prior.arguments)) if isinstance(prior, Prior) else None, []).append(
            position
        )
    model = pm.modelcontext(None)
    leading = tuple(len(model.coords[dim]) for dim in dims[:-1])
    parts = []
    for number, (family, positions) in enumerate(groups.items(), 1):
        if family is None:
            parts.append(pt.as_tensor(np.tile([float(priors[j]) for j in positions], (*leading, 1))))
            continue
        arguments = {key: np.array([priors[j][key] for j in positions]) for key in family[1:]}
        if len(groups) == 1:
            return getattr(pm, family[0])(name, **arguments, dims=tuple(dims))
        model.add_coord(dim := f"{name}_{number}_{dims[-1]}", [model.coords[dims[-1]][j] for j in positions])
        parts.append(getattr(pm, family[0])(f"{name}_{number}", **arguments, dims=(*dims[:-1], dim)))
    order = np.argsort(np.concatenate(list(groups.values())))
    return pm.Deterministic(name, pt.concatenate(parts, axis=-1)[..., order], dims=tuple(dims))


def declare_all(parameters: Sequence[Parameter]) -> dict[str, Any]:
    for p in parameters:
        if p.dim:
            pm.modelcontext(None).add_coord(p.dim, p.labels)
    return {p.name: declare(p.name, p.priors, [p.dim] if p.dim else []) for p in parameters}


class LikelihoodOp(Op):
    """A Likelihood in a PyTensor graph: all parameters as one vector, to the value and its gradient."""

    def __init__(self, likelihood: Likelihood, space: Space) -> None:
        self.likelihood, self.slices = likelihood, space.slices

    def make_node(self, x: Any) -> Apply:
        return Apply(self, [pt.as_tensor(x)], [pt.dscalar(), pt.dvector()])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[np.ndarray]]) -> None:
        (x,) = inputs
        with np.errstate(all="ignore"):
            value, by_name = self.likelihood.gradient({name: x[None, place] for name, place in self.slices.items()})
        finite = np.isfinite(value)
        outputs[0][0] = np.array(value if finite else -np.inf)
        outputs[1][0] = np.concatenate([by_name[name] for name in self.slices]) if finite else np.zeros_like(x)

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            raise NotImplementedError("This likelihood has first derivatives only. Use plain_model() for more.")
        return [cotangents[0] * outputs[1]]


def add_likelihood(likelihood: Likelihood, space: Space, variables: dict[str, Any]) -> None:
    x = pt.concatenate([pt.atleast_1d(variables[name]) for name in space.slices])
    pm.Potential("likelihood", LikelihoodOp(likelihood, space)(x)[0])


def compile_for_nuts(model: Any) -> Any:
    import nutpie

    # With fast maths, a cold and a warm compile cache give different draws from one seed.
    with pytensor.config.change_flags(numba__fastmath=False):
        return nutpie.compile_pymc_model(model)


def model_mode(model: Any, jacobian: bool, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The best of three climbs on a model's own density, as the values of its named variables."""
    start = model.initial_point()
    variables = model.value_vars
    named = [*model.free_RVs, *model.deterministics]
    logp = model.logp(jacobian=jacobian)
    density = pm.pytensorf.compile(variables, [logp, *pt.grad(logp, variables)], mode="FAST_COMPILE")
    read = pm.pytensorf.compile(
        variables, model.replace_rvs_by_values(named), mode="FAST_COMPILE", on_unused_input="ignore"
    )
    origin = np.concatenate([start[v.name].ravel() for v in variables])
    ends = np.cumsum([start[v.name].size for v in variables])[:-1]

    def unpack(z: np.ndarray) -> list[np.ndarray]:
        return [part.reshape(start[v.name].shape) for v, part in zip(variables, np.split(z, ends))]

    def gradient(z: np.ndarray) -> tuple[float, np.ndarray]:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            value, *slopes = density(*unpack(z))
        return float(value), np.concatenate([slope.ravel() for slope in slopes])

    def ascend(z: np.ndarray) -> tuple[float, np.ndarray]:
        for _ in range(3):
            # Parameters come in users' units, so scale each by its curvature. All are probed in two calls.
            step = 1e-6 * np.maximum(1, np.abs(z)) * rng.choice([-1, 1], len(z))
            scale = np.clip(np.abs((gradient(z + step)[1] - gradient(z)[1]) / step), 1e-30, None) ** -0.5

            def scaled(u: np.ndarray, z: np.ndarray = z, scale: np.ndarray = scale) -> tuple[float, np.ndarray]:
                value, slope = gradient(z + scale * u)
                return value, slope * scale

            mode = climb(scaled, np.zeros(len(z)), np.full(len(z), 1e6), tight=True)
            z = z + scale * mode.point
        return mode.value, z

    _, best = max(
        (ascend(origin + jitter * rng.standard_normal(len(origin))) for jitter in (0, 0.5, 1)), key=lambda r: r[0]
    )
    return {variable.name: value for variable, value in zip(named, read(*unpack(best)))}
