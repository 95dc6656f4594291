"""The pieces from which both models write their PyMC form, and fitting of a PyMC model as it stands."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op

from howsure.core.draws import Draws
from howsure.core.priors import Prior, distribution
from howsure.core.settings import Settings
from howsure.inference.model_data import ModelData
from howsure.inference.modes import climb
from howsure.inference.nuts import STARTED_TUNE, run_nuts
from howsure.inference.pieces import Piece, family_pieces
from howsure.inference.space import Parameter, Space, Theta, as_theta
from howsure.inference.target import Likelihood

_LATENT_ACCEPT = 0.9  # a variable for each row makes funnels


def declare(name: str, priors: Sequence[Any], dims: Sequence[str]) -> Any:
    """A variable in the open model whose last dim has one prior or fixed value per element."""

    def one_family(name: str, priors: Sequence[Prior], dims: Sequence[str]) -> Any:
        arguments = {key: np.array([prior[key] for prior in priors]) for key in priors[0].arguments}
        return distribution(priors[0].name)(name, **arguments, dims=tuple(dims))

    if not dims:
        (prior,) = priors
        if isinstance(prior, Prior):
            return distribution(prior.name)(name, **prior.arguments)
        return pm.Deterministic(name, pt.as_tensor(np.float64(prior)))
    coords = pm.modelcontext(None).coords
    pieces = family_pieces(name, priors, dims[-1], coords[dims[-1]])
    if not pieces and isinstance(priors[0], Prior):
        return one_family(name, priors, dims)
    fixed = [0.0 if isinstance(prior, Prior) else float(prior) for prior in priors]
    return joined(
        name,
        np.tile(fixed, (*(len(coords[dim]) for dim in dims[:-1]), 1)),
        dims,
        pieces,
        lambda piece, own_dims: one_family(piece.name, [priors[j] for j in piece.positions], own_dims),
    )


def joined(
    name: str, fixed: np.ndarray, dims: Sequence[str], pieces: Sequence[Piece], make: Callable[[Piece, tuple], Any]
) -> Any:
    """The parameter as one Deterministic: the `fixed` values, overlaid by the variables that `make` declares."""
    parts, sources, size = [pt.as_tensor(fixed)], np.arange(fixed.shape[-1]), fixed.shape[-1]
    for piece in pieces:
        pm.modelcontext(None).add_coords(piece.coords)
        parts.append(make(piece, (*dims[:-1], *piece.coords)).reshape((*fixed.shape[:-1], piece.positions.size)))
        sources[piece.positions.ravel()] = size + np.arange(piece.positions.size)
        size += piece.positions.size
    return pm.Deterministic(name, pt.concatenate(parts, axis=-1)[..., sources], dims=tuple(dims))


def add_data(data: ModelData) -> dict[str, Any]:
    """Each array as pm.Data in the open model. An observed variable's is named NAME_data."""
    model = pm.modelcontext(None)
    model.add_coords({dim: labels for dim, labels in data.coords.items() if dim not in model.coords})
    return {name: pm.Data(name, np.asarray(values), dims=dims) for name, (dims, values) in data.arrays().items()}


def declare_all(parameters: Sequence[Parameter]) -> dict[str, Any]:
    for p in parameters:
        if p.dim:
            pm.modelcontext(None).add_coord(p.dim, p.labels)
    return {p.name: declare(p.name, p.priors, [p.dim] if p.dim else []) for p in parameters}


class LikelihoodOp(Op):
    """A Likelihood in a PyTensor graph: from all parameters as one vector, and data, to the value and its gradient."""

    def __init__(self, for_data: Callable[..., Likelihood], space: Space) -> None:
        self.for_data, self.slices = for_data, space.slices

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.as_tensor(each) for each in inputs], [pt.dscalar(), pt.dvector()])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[np.ndarray]]) -> None:
        x, *data = inputs
        with np.errstate(all="ignore"):
            value, by_name = self.for_data(*data).gradient({name: x[None, at] for name, at in self.slices.items()})
        finite = np.isfinite(value)
        outputs[0][0] = np.array(value if finite else -np.inf)
        outputs[1][0] = np.concatenate([by_name[name] for name in self.slices]) if finite else np.zeros_like(x)

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            raise NotImplementedError("This likelihood has first derivatives only. Use plain_model() for more.")
        by_data = [grad_not_implemented(self, position, each) for position, each in enumerate(inputs[1:], 1)]
        return [cotangents[0] * outputs[1], *by_data]


def compile_for_nuts(model: Any, small_data: bool = False) -> Any:
    """Small data are compiled in as constants, which is quicker."""
    import nutpie

    # With fast maths, a cold and a warm compile cache give different draws from one seed.
    with pytensor.config.change_flags(numba__fastmath=False), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")  # for LikelihoodOp, which is meant to
        return nutpie.compile_pymc_model(model, freeze_model=small_data)


@dataclass
class ModelSampler:
    """NUTS on a PyMC model whose priors are those of `space`. `latent` names further variables to keep."""

    model: Any
    space: Space
    package: Callable[[str, Theta, int], Draws]
    latent: Sequence[str] = ()
    threads: int | None = None

    def _flat(self, draws: Draws) -> np.ndarray:
        """One draw as PyMC's vector of transformed free variables."""
        space = self.space
        z = space.split(space.centre + space.scale * space.unconstrain(as_theta(draws.subset(1))))
        by_variable = {name: values[0] for name, values in z.items()}
        by_variable |= {piece.name: z[p.name][0, piece.positions] for p in space.parameters for piece in p.pieces()}
        for name, values in draws.latent.items():
            is_positive = self.model.rvs_to_transforms.get(self.model[name]) is not None
            by_variable[name] = np.log(values[0, 0]) if is_positive else values[0, 0]
        return np.concatenate([by_variable[variable.name] for variable in self.model.free_RVs])

    def sample(self, settings: Settings, start: Callable[[np.random.Generator], Draws] | None = None) -> Draws:
        """Chains begin where `start` says, or else where PyMC would begin them."""

        def finish(found: dict[str, np.ndarray], stats: dict[str, np.ndarray]) -> Draws:
            theta = {p.name: found[p.name].reshape(-1, len(p.priors)) for p in self.space.parameters}
            draws = self.package("nuts", theta, settings.chains)
            return replace(draws, stats=stats, latent={name: found[name] for name in self.latent})

        compiled = compile_for_nuts(self.model)
        if start is None:
            return run_nuts(compiled, settings, finish, self.threads)
        compiled = replace(compiled, initial_point_func=lambda seed: self._flat(start(np.random.default_rng(seed))))
        if self.latent:
            return run_nuts(compiled, settings, finish, self.threads, accept=_LATENT_ACCEPT)
        # Length scales and the amplitude are correlated, which a diagonal mass matrix cannot follow.
        return run_nuts(compiled, settings, finish, self.threads, STARTED_TUNE, adaptation="low_rank")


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
