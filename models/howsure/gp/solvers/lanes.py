"""Eight floats that numba treats as one number, so that a compiled recursion runs eight draws in one instruction.

Numba vectorises only long, simple loops by itself, and a Kalman filter has neither.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_instruction: Any = intrinsic  # a caller leaves out its first argument


class _Lanes(types.Type):
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    first = cgutils.get_item_pointer(context, builder, signature.args[0], array, values[1:3])
    return builder.bitcast(first, _VECTOR.as_pointer())


@_instruction
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + LANES] of a C-ordered matrix, with no check of its bounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values), align=8, typ=_VECTOR)

    return _lanes(array, types.intp, types.intp), generate


@_instruction
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _pointer(context, builder, signature, values), align=8)

    return types.none(array, types.intp, types.intp, _lanes), generate


@_instruction
def spread(_: Any, value: Any) -> Any:
    """The same float in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float64), generate


def _define(operation: Any, instruction: str) -> None:
    @_instruction
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda _, builder, __, both: getattr(builder, instruction)(
            *both, flags=["contract"]
        )

    overload(operation)(
        lambda left, right: (lambda left, right: apply(left, right)) if left == right == _lanes else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
