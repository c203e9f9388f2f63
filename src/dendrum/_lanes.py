"""Eight numbers at a time, for the loops that the compiler can't vectorise by itself.

lanes
    Eight numbers from one `load` or `gather`. Operators, `min` and `max` act on each lane, and a
    plain number stands for itself in every lane. ``lanes[i]`` is one of them.
mask
    Eight truth values, which is what comparing lanes gives.

These work only inside kernels. They always touch all eight places, so they can reach past the end
of an array, which must therefore be a part of a `padded` one. Masked memory access and wider lanes
would spare us that, but are several times slower on processors without AVX-512. LLVM picks the
instructions, and every processor gives the same results.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_cast, models, register_model

from dendrum._jit import primitive, processor_has

LANES = 8

_INT, _LONG = ir.IntType(32), ir.IntType(64)
_INTS = ir.VectorType(_INT, LANES)


def padded(length: int) -> int:
    """The length to allocate, so that lanes can start anywhere up to ``length``."""
    return length + LANES


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"lanes of {dtype}")

    def unify(self, _: Any, other: Any) -> Any:
        return _common(self, other)


_MASK = _Lanes(types.boolean)


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def _common(*kinds: Any) -> Any:
    """The lanes that hold all these types, or None. Plain integers don't widen lanes."""
    dtypes = [kind.dtype for kind in kinds if isinstance(kind, _Lanes)]
    floats = [kind for kind in (*kinds, *dtypes) if isinstance(kind, types.Float)]
    return _Lanes(max({*(floats or dtypes)})) if dtypes else None


@lower_cast(types.Boolean, _Lanes)
@lower_cast(types.Number, _Lanes)
def _repeat(context: Any, builder: Any, source: Any, target: _Lanes, value: Any) -> Any:
    value = context.cast(builder, value, source, target.dtype)
    return _join(builder, [value] * LANES)


@lower_cast(_Lanes, _Lanes)
def _widen(context: Any, builder: Any, source: _Lanes, target: _Lanes, value: Any) -> Any:
    widen = builder.fpext if isinstance(source.dtype, types.Float) else builder.sext
    return widen(value, context.get_value_type(target))


def _join(builder: Any, values: list[Any]) -> Any:
    lanes = ir.VectorType(values[0].type, LANES)(None)
    for lane, value in enumerate(values):
        lanes = builder.insert_element(lanes, value, _INT(lane))
    return lanes


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", fnty=kind), arguments)


def _compare(symbol: str, builder: Any, lanes: Any, others: Any) -> Any:
    if isinstance(lanes.type.element, ir.IntType):
        return builder.icmp_signed(symbol, lanes, others)
    compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    return compare(symbol, lanes, others)


def _operator(instruction: str, *functions: Any) -> None:
    for function in functions:

        @primitive(lambda *kinds: (kind := _common(*kinds)) and kind(kind, kind), function)
        def emit(builder: Any, lanes: Any, others: Any) -> Any:
            return getattr(builder, instruction)(lanes, others)


def _comparison(symbol: str, function: Any) -> None:
    @primitive(lambda *kinds: (kind := _common(*kinds)) and _MASK(kind, kind), function)
    def emit(builder: Any, lanes: Any, others: Any) -> Any:
        return _compare(symbol, builder, lanes, others)


def _extreme(symbol: str, function: Any) -> None:
    @primitive(lambda *kinds: (kind := _common(*kinds)) and kind(kind, kind), function)
    def emit(builder: Any, lanes: Any, others: Any) -> Any:
        return builder.select(_compare(symbol, builder, others, lanes), others, lanes)


# Lanes of floats can only be compared.
_operator("add", operator.add, operator.iadd)
_operator("sub", operator.sub)
_operator("mul", operator.mul)
_operator("shl", operator.lshift)
_operator("ashr", operator.rshift)
_operator("and_", operator.and_)
_operator("or_", operator.or_, operator.ior)
_operator("xor", operator.xor)
_comparison("==", operator.eq)
_comparison("!=", operator.ne)
_comparison("<=", operator.le)
_comparison(">", operator.gt)
_extreme("<", min)
_extreme(">", max)


@primitive(lambda lanes, _: _common(lanes) and lanes.dtype(lanes, types.int64), operator.getitem)
def _one_lane(builder: Any, lanes: Any, lane: Any) -> Any:
    return builder.extract_element(lanes, lane)


@primitive(lambda _: _Lanes(types.int32)(_Lanes(types.int32)))
def ints(_: Any, value: Any) -> Any:
    """An integer in every lane, in 32 bits."""
    return value


@primitive(lambda _: _Lanes(types.int64)(_Lanes(types.int64)))
def longs(_: Any, value: Any) -> Any:
    """An integer in every lane, or lanes of integers, in 64 bits."""
    return value


@primitive(lambda: _Lanes(types.int32)())
def numbers(_: Any) -> Any:
    """Each lane's own number, from 0."""
    return _INTS(list(range(LANES)))


@primitive(lambda _: _MASK(_Lanes(types.int32)))
def first(builder: Any, count: Any) -> Any:
    """The mask of the first ``count`` lanes, or of all if there are more."""
    return builder.icmp_signed("<", numbers(builder), count)


@primitive(lambda _, *kinds: (kind := _common(*kinds))(_MASK, kind, kind))
def where(builder: Any, mask: Any, inside: Any, outside: Any) -> Any:
    """Lanes from ``inside`` within the mask, and from ``outside`` elsewhere."""
    return builder.select(mask, inside, outside)


def _as_lanes(builder: Any, address: Any) -> Any:
    return builder.bitcast(address, ir.VectorType(address.type.pointee, LANES).as_pointer())


@primitive(lambda array, _: _Lanes(array.dtype)(array, types.int64))
def load(builder: Any, array: Any, start: Any) -> Any:
    """The values from ``array[start]`` on."""
    return builder.load(_as_lanes(builder, array(start, may_be_end=True)), align=1)


@primitive(lambda array, *_: types.none(array, types.int64, _Lanes(array.dtype)))
def store(builder: Any, array: Any, start: Any, lanes: Any) -> None:
    """Write lanes from ``array[start]`` on."""
    builder.store(lanes, _as_lanes(builder, array(start, may_be_end=True)), align=1)


@primitive(lambda _: types.int64(_MASK))
def bits(builder: Any, mask: Any) -> Any:
    """A mask as an integer, with a bit for each lane."""
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), _LONG)


@primitive(lambda _: types.int64(types.int64))
def first_bits(builder: Any, count: Any) -> Any:
    """The `bits` of the `first` lanes."""
    count = _call(builder, "umin.i64", _LONG, count, _LONG(LANES))
    return builder.sub(builder.shl(_LONG(1), count), _LONG(1))


@primitive(lambda _: types.int64(types.int64))
def count(builder: Any, bits: Any) -> Any:
    """The number of bits that are set."""
    return builder.ctpop(bits)


def _order(bits: int) -> list[int]:
    inside = [lane for lane in range(LANES) if bits >> lane & 1]
    return inside + [lane for lane in reversed(range(LANES)) if lane not in inside]


@primitive(lambda _, lanes: lanes(types.int64, lanes))
def to_front(builder: Any, bits: Any, lanes: Any) -> Any:
    """32-bit lanes with those of the ``bits`` first, in order, and the others from the far end."""
    orders = builder.module.globals.get("lane_orders")
    if orders is None:
        table = ir.ArrayType(_INTS, 2**LANES)([_INTS(_order(each)) for each in range(2**LANES)])
        orders = ir.GlobalVariable(builder.module, table.type, "lane_orders")
        orders.initializer, orders.global_constant, orders.linkage = table, True, "linkonce_odr"
    order = builder.load(builder.gep(orders, [_LONG(0), bits]))
    # LLVM doesn't see that the general way is this one instruction.
    if processor_has("avx2"):
        return _call(builder, "x86.avx2.permd", _INTS, lanes, order)
    sources = [builder.extract_element(order, _INT(lane)) for lane in range(LANES)]
    return _join(builder, [builder.extract_element(lanes, source) for source in sources])


def _gathered(array: Any, indices: Any, _: Any) -> Any:
    dtype = types.int32 if array.dtype.bitwidth < 32 else array.dtype
    return _Lanes(dtype)(array, indices, types.int64)


@primitive(_gathered)
def gather(builder: Any, array: Any, indices: Any, start: Any) -> Any:
    """``array[indices[start : start + LANES]]``. So the padding must hold valid indices too."""
    # Separate loads beat the gather instructions of today's processors.
    found = [builder.load(builder.gep(indices(start), [_LONG(lane)])) for lane in range(LANES)]
    lanes = _join(builder, [builder.load(array(builder.zext(index, _LONG))) for index in found])
    return builder.zext(lanes, _INTS) if getattr(lanes.type.element, "width", 32) < 32 else lanes


def _reduction(name: str) -> Any:
    @primitive(lambda lanes: types.int64(lanes))
    def emit(builder: Any, lanes: Any) -> Any:
        element = lanes.type.element
        result = _call(builder, f"vector.reduce.{name}.v{LANES}{element}", element, lanes)
        return builder.sext(result, _LONG)

    return emit


# One integer from lanes of them. The union has every bit that any lane has.
lowest, highest, total, union = map(_reduction, ("smin", "smax", "add", "or"))


@primitive(lambda array, _: types.none(array, types.int64))
def touch(builder: Any, array: Any, index: Any) -> None:
    """Bring an element into the cache. A busy processor would drop a mere prefetch."""
    builder.load_atomic(builder.bitcast(array(index), ir.IntType(8).as_pointer()), "monotonic", 1)
