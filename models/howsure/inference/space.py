"""Named parameters with independent priors, seen as one unconstrained vector.

A free element x has PyMC's default transform z, and the samplers see u = (z - centre) / scale, with the prior's centre
and scale. So u is free of the data's units, and roughly standard normal before the data are seen.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np

from howsure.core.draws import Draws
from howsure.core.errors import InputError
from howsure.core.priors import Prior, Spec, distribution
from howsure.inference.pieces import Piece, family_pieces

type Theta = dict[str, np.ndarray]  # name -> (draws, elements)


@dataclass
class Parameter:
    """A scalar, or a vector along `dim`, with a prior or a fixed value for each element."""

    name: str
    priors: list[Any]
    dim: str | None = None
    labels: list[str] | None = None
    positive: bool = True

    def element_names(self) -> list[str]:
        return [self.name] if self.labels is None else [f"{self.name}[{label}]" for label in self.labels]

    def pieces(self) -> list[Piece]:
        return family_pieces(self.name, self.priors, self.dim, self.labels or ()) if self.dim else []

    def check(self) -> None:
        """Refuse priors that do not suit the parameter."""
        for label, prior in zip(self.element_names(), self.priors):
            check_scalar_prior(label, prior, self.positive, may_be_zero=self.name.startswith("noise"))

    @property
    def free(self) -> np.ndarray:
        return np.array([isinstance(prior, Prior) for prior in self.priors], dtype=bool)


def _allows_negatives(prior: Prior) -> bool:
    """For all but the standard families, where PyMC's own transform can reach."""
    if prior.is_standard:
        return prior.name == "Normal"
    with _compiled_lock, np.errstate(all="ignore"):
        reached = _compile(prior.name, tuple(prior.arguments.items())).terms(np.array([-1e300, -1, 1, 1e300]))[0]
    return bool((reached < 0).any())


def check_scalar_prior(label: str, prior: Spec, positive: bool, may_be_zero: bool = False) -> None:
    if isinstance(prior, Prior) and prior.is_centre:
        raise InputError(f"{label} has the prior {prior}, which lacks a sigma. Write Normal(mu=..., sigma=...).")
    if isinstance(prior, list | dict) or (isinstance(prior, Prior) and prior.name == "Dirichlet"):
        raise InputError(
            f"{label} takes one number or a distribution of one number. Write name[column] for one column."
        )
    if isinstance(prior, Prior):
        if positive and _allows_negatives(prior):
            raise InputError(
                f"{label} is positive, but {prior} is not. Use LogNormal, Gamma or HalfNormal, or a prior with lower=0."
            )
    elif positive and (prior < 0 or (prior == 0 and not may_be_zero)):
        raise InputError(f"{label} must be above 0, not {prior:g}.")


def _coefficients(prior: Prior) -> tuple[float, float, float, float, float]:
    """(a, b, c, centre, scale) of a standard family. Its log density in z is a z - b exp(c z), or Normal if b is 0."""
    match prior.name:
        case "Normal" | "LogNormal":
            return 0, 0, 0, prior["mu"], prior["sigma"]
        case "Gamma":
            a, b, c = prior["alpha"], prior["beta"], 1
        case "InverseGamma":
            a, b, c = -prior["alpha"], prior["beta"], -1
        case "Exponential":
            a, b, c = 1, prior["lam"], 1
        case _:
            a, b, c = 1, 0.5 / prior["sigma"] ** 2, 2
    return a, b, c, np.log(a / (b * c)) / c, min((a * c) ** -0.5, 3.0)


@dataclass
class _Compiled:
    terms: Callable[[np.ndarray], list[np.ndarray]]
    forward: Callable[[np.ndarray], np.ndarray]
    centre: float
    scale: float


_compiled_lock = Lock()  # a PyTensor function keeps its storage between calls


@lru_cache(maxsize=256)
def _compile(name: str, arguments: tuple[tuple[str, float], ...]) -> _Compiled:
    """Any other family, through PyMC's own density and transform."""
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

    with pm.Model(model=None) as model:
        variable = distribution(name)("x", **dict(arguments))
    transform, inputs = model.rvs_to_transforms[variable], variable.owner.inputs
    z = pt.vector("z")
    x = transform.backward(z, *inputs) if transform else z + 0.0
    jacobian = transform.log_jac_det(z, *inputs) if transform else 0.0 * z
    outputs = [x, pm.logp(variable, x), jacobian]
    outputs += [pt.grad(output.sum(), z, disconnected_inputs="ignore") for output in outputs]
    terms = pm.pytensorf.compile([z], outputs, mode="FAST_COMPILE")
    forward = pytensor.function([z], transform.forward(z, *inputs) if transform else z + 0.0, mode="FAST_COMPILE")
    sample = pm.draw(distribution(name).dist(**dict(arguments), shape=2000), random_seed=0, mode="FAST_COMPILE")
    low, centre, high = forward(np.quantile(sample, [0.16, 0.5, 0.84]))
    return _Compiled(terms, forward, centre, (high - low) / 2)


class Space:
    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = list(parameters)
        ends = np.cumsum([len(p.priors) for p in parameters])
        self.slices = {p.name: slice(end - len(p.priors), end) for p, end in zip(parameters, ends)}
        specs = [prior for p in parameters for prior in p.priors]
        self._fixed = np.array([np.nan if isinstance(spec, Prior) else spec for spec in specs])
        self.free = np.flatnonzero(np.isnan(self._fixed))
        self.names = [name for p in parameters for name, free in zip(p.element_names(), p.free) if free]
        self.size = len(self.free)
        priors = [specs[position] for position in self.free]
        self._others = {
            j: (prior.name, tuple(prior.arguments.items())) for j, prior in enumerate(priors) if not prior.is_standard
        }
        rows = [
            (0, 0, 0, (other := _compile(*self._others[j])).centre, other.scale)
            if j in self._others
            else _coefficients(p)
            for j, p in enumerate(priors)
        ]
        self._a, self._b, self._c, self.centre, self.scale = np.array(rows, dtype=float).reshape(-1, 5).T
        self._normal = (self._b == 0).astype(float)
        self._log = np.array([p.is_standard and p.name != "Normal" for p in priors], dtype=bool)

    def terms(self, u: np.ndarray) -> list[np.ndarray]:
        """Each element's x, log prior in x and log Jacobian, then the three's derivatives by z. All shaped as u."""
        z = self.centre + self.scale * u
        jacobian = self._log * z
        grown = np.exp(np.minimum(jacobian, 300))
        decay = self._b * np.exp(np.minimum(self._c * z, 600))
        pull = self._normal * u
        terms = [
            np.where(self._log, grown, z),
            self._a * z - decay - 0.5 * pull * u - jacobian,
            jacobian,
            grown,
            self._a - self._c * decay - pull / self.scale - self._log,
            self._log + 0.0 * z,
        ]
        for j, key in self._others.items():
            with _compiled_lock:
                for term, column in zip(terms, _compile(*key).terms(z[:, j].copy())):
                    term[:, j] = column
        return terms

    def split(self, x: np.ndarray) -> Theta:
        """Free values (draws, size) to all parameters by name."""
        full = np.empty((len(x), len(self._fixed)))
        full[:] = self._fixed
        full[:, self.free] = x
        return {name: full[:, place] for name, place in self.slices.items()}

    def join(self, theta: Theta) -> np.ndarray:
        """The inverse of `split`."""
        return np.concatenate([theta[name] for name in self.slices], axis=-1)[..., self.free]

    def constrain(self, u: np.ndarray) -> Theta:
        return self.split(self.terms(u)[0])

    def unconstrain(self, theta: Theta) -> np.ndarray:
        """Values outside a prior's support go to its centre."""
        x = self.join(theta)
        with np.errstate(all="ignore"):
            z = np.where(self._log, np.log(x), x)
            for j, key in self._others.items():
                with _compiled_lock:
                    z[:, j] = _compile(*key).forward(x[:, j].copy())
        return np.nan_to_num((z - self.centre) / self.scale, nan=0, posinf=0, neginf=0)

    def draw_prior(self, rng: np.random.Generator, count: int) -> Theta:
        u = rng.standard_normal((count, self.size))
        for j in np.flatnonzero(self._b).tolist():
            a, b, c = self._a[j], self._b[j], self._c[j]
            u[:, j] = (np.log(rng.gamma(a / c, size=count).clip(1e-300) / b) / c - self.centre[j]) / self.scale[j]
        x = self.terms(u)[0]
        for j, (name, arguments) in self._others.items():
            import pymc as pm

            dist = distribution(name).dist(**dict(arguments), shape=count)
            x[:, j] = pm.draw(dist, random_seed=rng, mode="FAST_COMPILE")
        return self.split(x)

    def as_draws(self, route: str, theta: Theta, chains: int = 1, **extras: Any) -> Draws:
        def shaped(p: Parameter) -> np.ndarray:
            values = theta[p.name].reshape(chains, -1, len(p.priors))
            return np.ascontiguousarray(values if p.dim else values[..., 0])

        return Draws(
            route,
            values={p.name: shaped(p) for p in self.parameters},
            dims={p.name: [p.dim] if p.dim else [] for p in self.parameters},
            coords={p.dim: list(p.labels or ()) for p in self.parameters if p.dim},
            free={p.name: p.free if p.dim else np.array(p.free[0]) for p in self.parameters},
            **extras,
        )


def log_prior(parameters: Sequence[Parameter], theta: Theta) -> np.ndarray:
    """Each draw's log prior density in the parameters' own units, up to a constant."""
    space = Space(parameters)
    return space.terms(space.unconstrain(theta))[1].sum(axis=1)


def as_theta(values: dict[str, np.ndarray]) -> Theta:
    """Draws with joined chains to (draws, elements) arrays."""
    return {name: value.reshape(len(value), -1) for name, value in values.items()}


def pick(theta: Theta, rows: Any) -> Theta:
    return {name: value[rows] for name, value in theta.items()}


def count_of(theta: Theta) -> int:
    return len(next(iter(theta.values())))
