"""Sixteen int32 values at a time, for the few loops that the compiler can't vectorise well.

Each function is one or two vector instructions where the processor has them, and LLVM spells it
out where it hasn't. They work only inside kernels. A mask is an integer with a bit for each lane.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 16

_INT = ir.IntType(32)
_VECTOR, _FLAGS = ir.VectorType(_INT, LANES), ir.VectorType(ir.IntType(1), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes, _number, _array = _LanesType(), types.int64, types.Array(types.int32, 1, "C")


def _instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a kernel's function from one that takes an LLVM builder and LLVM values."""

    def define(build: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data if kind == _array else value
                for kind, value in zip(signature.args, arguments, strict=True)
            ]
            result = build(builder, *values)
            return context.get_dummy_value() if signature.return_type == types.none else result

        typers: dict[int, Any] = {
            1: lambda _, a: (signature, generate),
            2: lambda _, a, b: (signature, generate),
            3: lambda _, a, b, c: (signature, generate),
            4: lambda _, a, b, c, d: (signature, generate),
        }
        return intrinsic(typers[len(signature.args)])

    return define


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)


def _flags(builder: Any, mask: Any) -> Any:
    return builder.bitcast(builder.trunc(mask, ir.IntType(LANES)), _FLAGS)


def _store(builder: Any, data: Any, start: Any, mask: Any, lanes: Any) -> None:
    arguments = lanes, builder.gep(data, [start]), _INT(4), _flags(builder, mask)
    _call(builder, "llvm.masked.store.v16i32.p0", ir.VoidType(), *arguments)


@_instruction(_lanes(_number))
def repeated(builder: Any, value: Any) -> Any:
    """A value in every lane."""
    first = builder.insert_element(_VECTOR(None), builder.trunc(value, _INT), _INT(0))
    return builder.shuffle_vector(first, first, _VECTOR(None))


@_instruction(_lanes(_array, _number, _number))
def load(builder: Any, data: Any, start: Any, mask: Any) -> Any:
    """The values from ``array[start]`` on. Lanes outside the mask read nothing and hold 0."""
    arguments = builder.gep(data, [start]), _INT(4), _flags(builder, mask), _VECTOR(None)
    return _call(builder, "llvm.masked.load.v16i32.p0", _VECTOR, *arguments)


@_instruction(types.none(_array, _number, _number, _lanes))
def store(builder: Any, data: Any, start: Any, mask: Any, lanes: Any) -> Any:
    """Write the lanes of the mask from ``array[start]`` on."""
    _store(builder, data, start, mask, lanes)


@_instruction(_number(_number))
def first(builder: Any, count: Any) -> Any:
    """The mask of the first ``count`` lanes, or of all if there are more."""
    one = count.type(1)
    count = _call(builder, "llvm.umin.i64", count.type, count, count.type(LANES))
    return builder.sub(builder.shl(one, count), one)


@_instruction(_number(_lanes, _lanes))
def at_most(builder: Any, lanes: Any, limits: Any) -> Any:
    """The mask of the lanes that are no higher than their limits."""
    flags = builder.icmp_signed("<=", lanes, limits)
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))


@_instruction(_lanes(_number, _lanes, _lanes))
def where(builder: Any, mask: Any, inside: Any, outside: Any) -> Any:
    """Lanes from ``inside`` within the mask, and from ``outside`` elsewhere."""
    return builder.select(_flags(builder, mask), inside, outside)


@_instruction(_number(_array, _number, _number, _lanes))
def append(builder: Any, data: Any, end: Any, mask: Any, lanes: Any) -> Any:
    """Write the lanes of the mask side by side from ``array[end]`` on. Return the new end."""
    arguments = lanes, _flags(builder, mask), _VECTOR(ir.Undefined)
    packed = _call(builder, "llvm.experimental.vector.compress.v16i32", _VECTOR, *arguments)
    count, one = builder.ctpop(mask), mask.type(1)
    _store(builder, data, end, builder.sub(builder.shl(one, count), one), packed)
    return builder.add(end, count)


@_instruction(_lanes(_lanes, _lanes))
def minimum(builder: Any, lanes: Any, others: Any) -> Any:
    """The lower of each pair of lanes."""
    return _call(builder, "llvm.smin.v16i32", _VECTOR, lanes, others)


@_instruction(_lanes(_lanes, _lanes))
def maximum(builder: Any, lanes: Any, others: Any) -> Any:
    """The higher of each pair of lanes."""
    return _call(builder, "llvm.smax.v16i32", _VECTOR, lanes, others)


@_instruction(_number(_lanes))
def lowest(builder: Any, lanes: Any) -> Any:
    """The lowest of the lanes."""
    return builder.sext(
        _call(builder, "llvm.vector.reduce.smin.v16i32", _INT, lanes), ir.IntType(64)
    )


@_instruction(_number(_lanes))
def highest(builder: Any, lanes: Any) -> Any:
    """The highest of the lanes."""
    return builder.sext(
        _call(builder, "llvm.vector.reduce.smax.v16i32", _INT, lanes), ir.IntType(64)
    )


@_instruction(_lanes(_lanes, _lanes))
def subtract(builder: Any, lanes: Any, others: Any) -> Any:
    """The difference of each pair of lanes."""
    return builder.sub(lanes, others)


@_instruction(_lanes(_lanes, _lanes))
def multiply(builder: Any, lanes: Any, others: Any) -> Any:
    """The product of each pair of lanes."""
    return builder.mul(lanes, others)


@_instruction(_lanes(_lanes, _lanes))
def shift_right(builder: Any, lanes: Any, shifts: Any) -> Any:
    """Each lane shifted by fewer than 32 bits."""
    return builder.ashr(lanes, shifts)


@_instruction(_number(_number, _lanes))
def as_bits(builder: Any, mask: Any, lanes: Any) -> Any:
    """A word with bit ``value % 64`` set for each value in the mask."""
    wide = ir.VectorType(ir.IntType(64), LANES)
    shifts = builder.zext(builder.and_(lanes, _VECTOR([63] * LANES)), wide)
    bits = builder.shl(builder.zext(_flags(builder, mask), wide), shifts)
    return _call(builder, "llvm.vector.reduce.or.v16i64", wide.element, bits)
