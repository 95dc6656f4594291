"""Priors as small values that print, parse and save without PyMC."""

import ast
import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from howsure.core.errors import InputError, unknown
from howsure.core.names import find_name

# Families whose density and conjugate updates are known here, with their arguments. PyMC checks all others.
ARGUMENTS = {
    "Normal": ("mu", "sigma"),
    "LogNormal": ("mu", "sigma"),
    "HalfNormal": ("sigma",),
    "Gamma": ("alpha", "beta"),
    "InverseGamma": ("alpha", "beta"),
    "Exponential": ("lam",),
    "Dirichlet": ("a",),
}


@dataclass(init=False, repr=False)
class Prior:
    """A PyMC distribution by name and keyword arguments.

    Parameters
    ----------
    name : str
        Any continuous distribution of PyMC, or "Dirichlet".
    **arguments
        Its arguments by PyMC's names, each one number. Dirichlet's `a` may be a list, or a dict by level.

    Examples
    --------
    >>> from howsure import Prior
    >>> print(Prior("Gamma", alpha=25, beta=4))
    Gamma(alpha=25, beta=4)
    """

    name: str
    arguments: dict[str, Any]

    def __init__(self, name: str, /, **arguments: Any) -> None:
        self.name = name
        self.arguments = {}
        for key, value in arguments.items():
            if name == "Dirichlet" and not _is_number(value):
                self.arguments[key] = _numbers(value, f"{key} of Dirichlet")
            elif _is_number(value):
                self.arguments[key] = float(value)
            else:
                raise InputError(f"{key} of {name} must be one finite number, not {value!r}.")
        if not (self.is_standard or self.is_centre):
            self._check_with_pymc()
            return
        for key, value in self.arguments.items():
            if key != "mu" and np.min(list(value.values()) if isinstance(value, dict) else value) <= 0:
                raise InputError(f"{key} of {name} must be above 0, not {value!r}.")

    @property
    def is_standard(self) -> bool:
        return self.name in ARGUMENTS and set(self.arguments) == set(ARGUMENTS[self.name])

    @property
    def is_centre(self) -> bool:
        """A Normal without a sigma. On a Naive Bayes mean, it centres the conjugate prior."""
        return self.name == "Normal" and set(self.arguments) == {"mu"}

    def __getitem__(self, key: str) -> Any:
        return self.arguments[key]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={_show(value)}' for key, value in self.arguments.items())})"

    def __repr__(self) -> str:
        return f"Prior({self.name!r}{''.join(f', {key}={value!r}' for key, value in self.arguments.items())})"

    @classmethod
    def parse(cls, text: str) -> "Spec":
        """Read a prior from text, which is parsed and never run.

        Parameters
        ----------
        text : str
            A distribution, a number, or a list of numbers.

        Returns
        -------
        Prior, or the fixed value

        Examples
        --------
        >>> from howsure import Prior
        >>> Prior.parse("Gamma(2, beta=1)"), Prior.parse("0.3")
        (Prior('Gamma', alpha=2.0, beta=1.0), 0.3)
        """
        try:
            return spec_from_syntax(ast.parse(text.strip(), mode="eval").body)
        except (SyntaxError, RecursionError, MemoryError):
            raise InputError(f"Cannot read the prior {text!r}. {_FORMS}") from None

    @classmethod
    def _trusted(cls, name: str, arguments: dict[str, Any]) -> "Prior":
        """A saved prior. It was checked when it was made, and checking again would import PyMC."""
        prior = object.__new__(cls)
        prior.name, prior.arguments = name, arguments
        return prior

    def _check_with_pymc(self) -> None:
        import pymc as pm

        if self.name == "Dirichlet":
            raise InputError("Dirichlet takes one argument, a: a number, or one number per level.")
        signature = inspect.signature(distribution(self.name).dist).parameters.values()
        accepted = [p.name for p in signature if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        for key in self.arguments:
            if key not in accepted:
                raise unknown(f"{self.name} argument", key, accepted)
        try:
            dist = distribution(self.name).dist(**self.arguments)
            value = pm.distributions.distribution.support_point(dist)
            pm.logp(dist, value).eval(mode="FAST_COMPILE")
        except (TypeError, ValueError, AssertionError, pm.logprob.utils.ParameterValueError) as error:
            raise InputError(f"PyMC refuses the prior {self}: {str(error).splitlines()[0]}") from None


type Spec = Prior | float | list[float] | dict[str, float]
_FORMS = "Write a number to fix the parameter, or a distribution such as Gamma(alpha=2, beta=1)."


def distribution(name: str) -> Any:
    """PyMC's continuous distribution of that name. A name from a file can reach nothing else in PyMC."""
    import pymc as pm

    families = [family for family in pm.distributions.continuous.__all__ if "Flat" not in family]
    if name not in families:
        raise unknown("continuous PyMC distribution", name, families)
    return getattr(pm, name)


def _is_number(value: object) -> bool:
    size: Any = abs(value) if isinstance(value, Real) and not isinstance(value, bool) else math.inf
    return bool(size < 1e308)  # math.isfinite raises on a whole number beyond the floats


def _numbers(value: Any, what: str) -> list[float] | dict[str, float]:
    if hasattr(value, "items") and len(value) and all(_is_number(number) for _, number in value.items()):
        return {str(key): float(number) for key, number in value.items()}
    if isinstance(value, list | tuple | np.ndarray) and np.ndim(value) and len(value) and all(map(_is_number, value)):
        return [float(number) for number in value]
    raise InputError(f"Cannot use {value!r} for {what}. {_FORMS}")


def _show(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_show, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {_show(number)}' for key, number in value.items())}}}"
    return f"{value:.6g}"


def log_normal(median: float, sigma: float) -> Prior:
    return Prior("LogNormal", mu=np.log(median), sigma=sigma)


def log_normal_between(low: float, high: float, least_sigma: float) -> Prior:
    """A LogNormal with about 95% of its mass between the two."""
    return log_normal(np.sqrt(low * high), max(np.log(high / low) / 4, least_sigma))


def describe(spec: Spec) -> str:
    return str(spec) if isinstance(spec, Prior) else f"fixed at {_show(spec)}"


def spec_from_syntax(node: ast.expr) -> Spec:
    def literal(part: ast.expr) -> Any:
        try:
            return ast.literal_eval(part)
        except (ValueError, TypeError):
            raise InputError(f"Cannot read {ast.unparse(part)!r} in a prior. {_FORMS}") from None

    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        value = literal(node)
        return float(value) if _is_number(value) else _numbers(value, "a prior")
    names = ARGUMENTS.get(node.func.id, ())
    if len(node.args) > len(names):
        raise InputError(f"Name the arguments of {ast.unparse(node)}. {_FORMS}")
    keywords = {str(keyword.arg): literal(keyword.value) for keyword in node.keywords}
    return Prior(node.func.id, **dict(zip(names, map(literal, node.args))) | keywords)


def as_spec(value: Any) -> Spec:
    """Whatever users give as a prior: a Prior, its text, a PreliZ distribution, or fixed numbers."""
    if isinstance(value, Prior):
        return value
    if isinstance(value, str):
        return Prior.parse(value)
    if type(value).__module__.startswith("preliz."):
        name = type(value).__name__
        if not value.is_frozen:
            raise InputError(f"Give the PreliZ {name} all of its parameters.")
        if name == "Dirichlet":
            return Prior(name, a=value.alpha)
        keys = ARGUMENTS.get(name, value.param_names)
        numbers = {key: np.asarray(getattr(value, key)).tolist() for key in keys}
        return Prior(name, **{key: number for key, number in numbers.items() if number not in (np.inf, -np.inf)})
    return float(value) if _is_number(value) else _numbers(value, "a prior")


class PriorBook:
    """The user's priors, checked against the names a model has, and looked up by parameter and column."""

    def __init__(self, priors: Mapping[str, Any] | None, columns_of: Mapping[str, Sequence[str]]) -> None:
        if priors is not None and not isinstance(priors, Mapping):
            raise InputError(f"priors must map parameter names to priors, not be {priors!r}.")
        self._specs: dict[tuple[str, str | None], Spec] = {}
        for key, value in (priors or {}).items():
            name, bracket, rest = str(key).strip().partition("[")
            if name not in columns_of:
                raise unknown("parameter", name, columns_of)
            column = find_name(rest.removesuffix("]"), columns_of[name]) if bracket else None
            if bracket and column is None:
                raise unknown("parameter", key, [name, *(f"{name}[{label}]" for label in columns_of[name])])
            self._specs[name, column] = as_spec(value)

    def get(self, name: str, column: str | None, default: Any) -> Any:
        return self._specs.get((name, column), self._specs.get((name, None), default))
