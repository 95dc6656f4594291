"""From a kernel expression to a kernel."""

import ast
from typing import Any

import numpy as np

from howsure.core.errors import InputError, unknown
from howsure.core.limits import check_limit
from howsure.core.priors import spec_from_syntax
from howsure.gp.kernels import KERNELS
from howsure.gp.kernels.base import Combined, Kernel

_EXAMPLE = 'Write kernels joined by + and *, such as rbf + rbf * periodic("date", period=1).'


def parse(expression: "str | Kernel") -> Kernel:
    """Read a kernel expression. It is parsed, never run.

    Parameters
    ----------
    expression : str or Kernel
        Kernels' words joined by ``+``, ``*`` and brackets. A kernel is checked and returned as it is.

    Returns
    -------
    Kernel

    Examples
    --------
    >>> from howsure import kernels
    >>> kernels.parse("rbf(age) + linear") == kernels.RBF("age") + kernels.Linear()
    True
    """
    if isinstance(expression, Kernel):
        for leaf in expression.leaves():  # a fit keeps only the expression, which would name another kernel
            if type(leaf) is not KERNELS.get(getattr(leaf, "kind", "")):
                raise InputError(
                    f"The kernel class {type(leaf).__name__} is not one that howsure knows. Give it a `kind` of its "
                    "own and enter it in KERNELS, as docs/architecture.md shows."
                )
        return expression
    if not isinstance(expression, str):
        raise InputError(f"The kernel must be text or come from howsure.kernels, not be {expression!r}.")
    depth = np.cumsum([0, *({"(": 1, ")": -1}.get(c, 0) for c in expression)]).max()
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
    if kind not in KERNELS:
        raise unknown("kernel", call.func.id, KERNELS)
    options: dict[str, Any] = {
        str(k.arg): word(k.value) if k.arg == "name" else spec_from_syntax(k.value) for k in call.keywords
    }
    return KERNELS[kind](*map(word, call.args), **options)
