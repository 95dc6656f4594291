"""What every kernel is: an expression of sums and products, whose leaves do the arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from howsure.core.errors import InputError, unknown
from howsure.core.limits import check_limit
from howsure.core.priors import Prior, as_spec
from howsure.gp.inputs import Input

type Values = dict[str, np.ndarray]  # parameter -> (draws, encoded columns), or (draws, 1) for a scalar
type Pullback = Callable[["Slope"], Values]


class Kernel:
    """A covariance function. Kernels combine with ``+`` and ``*``, and print as the expression that `parse` reads.

    Examples
    --------
    >>> from howsure import kernels
    >>> kernels.RBF(name="trend") + kernels.RBF() * kernels.Periodic(period=1)
    rbf(name='trend') + rbf * periodic(period=1)
    """

    def __add__(self, other: "Kernel") -> "Kernel":
        return Combined("+", self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Combined("*", self, other) if isinstance(other, Kernel) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def leaves(self) -> list["Leaf"]:
        """The simple kernels, from left to right."""
        raise NotImplementedError

    def terms(self) -> list[list[int]]:
        """The kernel as a sum of products of positions in `leaves`. Each product has one amplitude."""
        raise NotImplementedError


class Combined(Kernel):
    def __init__(self, sign: str, left: Kernel, right: Kernel) -> None:
        self.sign, self.left, self.right = sign, left, right
        first, offset = left.terms(), len(left.leaves())
        second = [[offset + position for position in term] for term in right.terms()]
        self._terms = first + second if sign == "+" else [a + b for a in first for b in second]
        check_limit("kernel terms", len(self._terms))
        check_limit("kernel nesting levels", max(map(len, self._terms)))

    def leaves(self) -> list["Leaf"]:
        return self.left.leaves() + self.right.leaves()

    def terms(self) -> list[list[int]]:
        return self._terms

    def __repr__(self) -> str:
        sides = (self.left, self.right)
        loose = [self.sign == "*" and isinstance(side, Combined) and side.sign == "+" for side in sides]
        return f" {self.sign} ".join(f"({side!r})" if wrap else repr(side) for side, wrap in zip(sides, loose))


class Leaf(Kernel):
    """A simple kernel with unit amplitude: its parameters, default priors, value, derivative and PyMC twin.

    Its methods see only its own encoded columns, and `Values` with one entry for each of those columns. With one draw,
    the rows may be a stack of blocks, (blocks, rows, columns). The blocks then take the draws' place in the result.
    """

    kind: ClassVar[str]  # its word in an expression
    formula: ClassVar[str] = ""  # for a report
    column_parameters: ClassVar[tuple[str, ...]] = ("lengthscale",)  # one value for each input
    scalar_parameters: ClassVar[tuple[str, ...]] = ()
    takes_labels: ClassVar[bool] = True
    takes_groups: ClassVar[bool] = False  # it acts on the groups' column, which the others skip unless they name it
    settings: ClassVar[tuple[str, ...]] = ()  # numbers in its expression that are no parameters
    fades: ClassVar[bool] = True  # rows many length scales apart are independent
    repeats: ClassVar[bool] = False
    smoothness: ClassVar[float | None] = None  # Matérn's ν, where the spectral density is that of a Matérn or an RBF

    def __init__(self, *columns: Any, name: str | None = None, **priors: Any) -> None:
        self.columns = [c for column in columns for c in (column if isinstance(column, list | tuple) else [column])]
        if name is not None and not (isinstance(name, str) and name.isidentifier() and name.isascii()):
            raise InputError(f"A kernel's name must be a plain word such as trend, not {name!r}.")
        accepted = (*self.column_parameters, *self.scalar_parameters, *self.settings, "amplitude")
        for key in priors:
            if key not in accepted:
                raise unknown(f"{self.kind} parameter", key, (*accepted, "name"))
        self.name, self.priors = name, {key: as_spec(value) for key, value in priors.items()}

    def leaves(self) -> list["Leaf"]:
        return [self]

    def terms(self) -> list[list[int]]:
        return [[0]]

    def __repr__(self) -> str:
        def exact(spec: Any) -> str:
            if isinstance(spec, Prior):
                return f"{spec.name}({', '.join(f'{key}={value!r}' for key, value in spec.arguments.items())})"
            return repr(spec).removesuffix(".0")

        parts = [*map(repr, self.columns), *(f"{key}={exact(spec)}" for key, spec in self.priors.items())]
        if self.name:
            parts.append(f"name={self.name!r}")
        return f"{self.kind}({', '.join(parts)})" if parts else self.kind

    def default_priors(self, inputs: list[Input], rows: int) -> dict[str, list[Any]]:
        """For each parameter, a prior or fixed value for each input, or just one for a scalar."""
        raise NotImplementedError

    def matrix(self, values: Values, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        """(draws, rows of A, rows of B)."""
        raise NotImplementedError

    def variance(self, values: Values, X: np.ndarray) -> np.ndarray | float:
        """The diagonal of `matrix(values, X, X)`."""
        return 1.0

    def with_gradient(self, values: Values, X: np.ndarray) -> tuple[np.ndarray, Pullback]:
        """For one draw: `matrix(values, X, X)` as k, and the function from dL/dk to the parameters' derivatives."""
        raise NotImplementedError

    def twin(self, cov: Any, values: dict[str, Any], width: int, columns: list[int]) -> Any:
        """The same kernel from `cov`, which is `pymc.gp.cov`, on some columns of a matrix of that width."""
        raise NotImplementedError

    def guesses(self, x: np.ndarray, y: np.ndarray) -> dict[str, list[float]]:
        """Values of one input's parameters from which the search must start, if a climb would not find them."""
        return {}


@dataclass
class Slope:
    """dL/dk in two forms. Only its symmetric part matters."""

    plain: Callable[[], np.ndarray]  # made on demand, since an RBF does without it
    times_kernel: np.ndarray
