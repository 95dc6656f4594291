"""Covariance functions, combined with ``+`` and ``*``, or written as ``"rbf + rbf * periodic(period=1)"``.

Each takes the columns it acts on (all, if none are named), an optional ``name``, and priors or fixed values for its
parameters. Below, r² = Σ ((x - x') / lengthscale)² over its columns.
"""

import ast
from typing import Any, ClassVar

import numpy as np

from howsure.core.errors import InputError, unknown
from howsure.core.limits import check_limit
from howsure.core.priors import Prior, as_spec, spec_from_syntax

__all__ = ["RBF", "Kernel", "Linear", "Matern12", "Matern32", "Matern52", "Periodic", "RationalQuadratic", "parse"]
_FAR = 150.0  # beyond exp(-150), underflow only slows the arithmetic


class Kernel:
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
    """A simple kernel: a function of h = -r²/2, given by `profile` and its derivative `slope`."""

    kind: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]] = ("lengthscale",)
    smoothness: ClassVar[float | None] = None  # Matérn's ν, where the spectral density is that of a Matérn or an RBF

    def __init__(self, *columns: Any, name: str | None = None, **priors: Any) -> None:
        self.columns = [c for column in columns for c in (column if isinstance(column, list | tuple) else [column])]
        if name is not None and not (isinstance(name, str) and name.isidentifier() and name.isascii()):
            raise InputError(f"A kernel's name must be a plain word such as trend, not {name!r}.")
        for key in priors:
            if key not in (*self.parameters, "amplitude"):
                raise unknown(f"{self.kind} parameter", key, (*self.parameters, "amplitude", "name"))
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
        parts += [f"name={self.name!r}"] if self.name else []
        return f"{self.kind}({', '.join(parts)})" if parts else self.kind

    @staticmethod
    def profile(h: np.ndarray, alpha: Any) -> np.ndarray:
        """The correlation at h ≤ 0. May overwrite h."""
        raise NotImplementedError

    @staticmethod
    def slope(h: np.ndarray, k: np.ndarray, alpha: Any) -> np.ndarray:
        """dk/dh, given k = profile(h)."""
        raise NotImplementedError


class RBF(Leaf):
    """exp(-r²/2): a very smooth curve."""

    kind = "rbf"
    smoothness: ClassVar[float | None] = np.inf

    @staticmethod
    def profile(h: np.ndarray, alpha: Any) -> np.ndarray:
        return np.exp(np.clip(h, -_FAR, 0, out=h), out=h)

    @staticmethod
    def slope(h: np.ndarray, k: np.ndarray, alpha: Any) -> np.ndarray:
        return k


class Periodic(RBF):
    """exp(-2 Σ sin²(π (x - x') / period) / lengthscale²): the RBF of the inputs wrapped onto circles."""

    kind = "periodic"
    parameters = ("lengthscale", "period")
    smoothness = None


def _distance(h: np.ndarray, factor: float) -> np.ndarray:
    """√factor r."""
    return np.sqrt(np.clip(-2 * factor * h, 0, _FAR**2))


class Matern12(Leaf):
    """exp(-r): a continuous but jagged curve."""

    kind, smoothness = "matern12", 0.5

    @staticmethod
    def profile(h: np.ndarray, alpha: Any) -> np.ndarray:
        return np.exp(-_distance(h, 1))

    @staticmethod
    def slope(h: np.ndarray, k: np.ndarray, alpha: Any) -> np.ndarray:
        r = _distance(h, 1)
        return np.divide(k, r, out=np.zeros_like(r), where=r > 1e-7)


class Matern32(Leaf):
    """(1 + s) exp(-s) with s = √3 r: a curve with one derivative."""

    kind, smoothness = "matern32", 1.5

    @staticmethod
    def profile(h: np.ndarray, alpha: Any) -> np.ndarray:
        s = _distance(h, 3)
        return (1 + s) * np.exp(-s)

    @staticmethod
    def slope(h: np.ndarray, k: np.ndarray, alpha: Any) -> np.ndarray:
        return 3 * k / (1 + _distance(h, 3))


class Matern52(Leaf):
    """(1 + s + s²/3) exp(-s) with s = √5 r: a curve with two derivatives."""

    kind, smoothness = "matern52", 2.5

    @staticmethod
    def profile(h: np.ndarray, alpha: Any) -> np.ndarray:
        s = _distance(h, 5)
        return (1 + s * (1 + s / 3)) * np.exp(-s)

    @staticmethod
    def slope(h: np.ndarray, k: np.ndarray, alpha: Any) -> np.ndarray:
        s = _distance(h, 5)
        return 5 / 3 * (1 + s) * np.exp(-s)


class RationalQuadratic(Leaf):
    """(1 + r²/(2 alpha))^-alpha: a mixture of RBFs of many length scales."""

    kind = "rational_quadratic"
    parameters = ("lengthscale", "alpha")

    @staticmethod
    def profile(h: np.ndarray, alpha: Any) -> np.ndarray:
        return RBF.profile(-alpha * np.log1p(-h / alpha), None)

    @staticmethod
    def slope(h: np.ndarray, k: np.ndarray, alpha: Any) -> np.ndarray:
        return k / (1 - h / alpha)

    @staticmethod
    def alpha_slope(h: np.ndarray, k: np.ndarray, alpha: Any) -> np.ndarray:
        return k * (h / (h - alpha) - np.log1p(-h / alpha))


class Linear(Leaf):
    """Σ x x' / lengthscale², with x measured from its training mean. The length scales are fixed by default."""

    kind = "linear"


_KINDS: dict[str, type[Leaf]] = {
    **{leaf.kind: leaf for leaf in (RBF, Matern12, Matern32, Matern52, Periodic, RationalQuadratic, Linear)},
    "rq": RationalQuadratic,
}
_EXAMPLE = 'Write kernels joined by + and *, such as rbf + rbf * periodic("date", period=1).'


def parse(expression: "str | Kernel") -> Kernel:
    """Read a kernel expression. It is parsed, never run."""
    if isinstance(expression, Kernel):
        return expression
    if not isinstance(expression, str):
        raise InputError(f"The kernel must be text or come from howsure.kernels, not be {expression!r}.")
    depth = np.cumsum([0, *((c == "(") - (c == ")") for c in expression)]).max()
    check_limit("kernel nesting levels", int(depth))
    try:
        return _from_syntax(ast.parse(expression.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise InputError(f"Cannot read the kernel {expression[:200]!r}. {_EXAMPLE}") from None


def _from_syntax(node: ast.expr) -> Kernel:
    def word(part: ast.expr) -> Any:
        if isinstance(part, ast.List | ast.Tuple):
            return [word(element) for element in part.elts]
        if not isinstance(part, ast.Name | ast.Constant):
            raise SyntaxError
        return part.id if isinstance(part, ast.Name) else part.value

    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
        return Combined("+" if isinstance(node.op, ast.Add) else "*", _from_syntax(node.left), _from_syntax(node.right))
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    if not isinstance(call.func, ast.Name):
        raise SyntaxError
    kind = call.func.id.lower().replace("rationalquadratic", "rq")
    if kind not in _KINDS:
        raise unknown("kernel", call.func.id, _KINDS)
    options: dict[str, Any] = {
        str(k.arg): word(k.value) if k.arg == "name" else spec_from_syntax(k.value) for k in call.keywords
    }
    return _KINDS[kind](*map(word, call.args), **options)
