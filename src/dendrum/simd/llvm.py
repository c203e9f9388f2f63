"""The machine code of each function in `lanes`, as LLVM vector instructions.

LLVM splits a vector that is wider than the processor's registers, so one definition serves
AVX-512, AVX2, plain x86 and ARM.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_cast, models, register_model

from dendrum._jit import primitive, processor_has
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES, WIDE

# llvmlite has no annotations.
Builder = Any
Value = Any

_INT, _LONG = ir.IntType(32), ir.IntType(64)


class _Vector(types.Type):
    def __init__(self, dtype: Any, width: int = LANES) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"{width} lanes of {dtype}")

    def of(self, dtype: Any) -> "_Vector":
        return _Vector(dtype, self.width)

    def unify(self, _: Any, other: Any) -> Any:
        return _common(self, other)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def _common(*kinds: Any) -> Any:
    """The widest type of lanes among these, or None. Plain numbers take the type of the lanes."""
    vectors = [kind for kind in kinds if isinstance(kind, _Vector)]
    return max(vectors, key=lambda kind: getattr(kind.dtype, "bitwidth", 1), default=None)


def _is_float(value: Value) -> bool:
    return not isinstance(value.type.element, ir.IntType)


def _is_unsigned(value: Value) -> bool:
    return not getattr(value.kind.dtype, "signed", True)


def _join(builder: Builder, values: list[Value]) -> Value:
    vector = ir.VectorType(values[0].type, len(values))(None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT(lane))
    return vector


def _shuffle(builder: Builder, vector: Value, order: Any) -> Value:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(order))(list(order)))


def _call(builder: Builder, name: str, result: Any, *arguments: Value) -> Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", fnty=kind), arguments)


@lower_cast(types.Boolean, _Vector)
@lower_cast(types.Number, _Vector)
def _broadcast(context: Any, builder: Builder, source: Any, target: _Vector, value: Value) -> Value:
    value = context.cast(builder, value, source, target.dtype)
    return _shuffle(builder, _join(builder, [value]), [0] * target.width)


@lower_cast(_Vector, _Vector)
def _cast(context: Any, builder: Builder, source: _Vector, target: _Vector, value: Value) -> Value:
    widens, value.kind = target.dtype.bitwidth > source.dtype.bitwidth, source
    if isinstance(target.dtype, types.Float):
        between_floats = builder.fpext if widens else builder.fptrunc
        from_integers = builder.uitofp if _is_unsigned(value) else builder.sitofp
        cast = between_floats if _is_float(value) else from_integers
    elif _is_float(value):
        cast = builder.fptosi
    else:
        cast = (builder.zext if _is_unsigned(value) else builder.sext) if widens else builder.trunc
    return cast(value, context.get_value_type(target))


def _unchanged(_: Builder, value: Value, dtype: Value) -> Value:
    """For functions whose signature does all the work, by casting the argument."""
    return value


primitive(lambda _, to: (kind := _Vector(to.dtype))(kind, to), lanes.full)(_unchanged)
primitive(lambda _, to: (kind := _Vector(to.dtype, WIDE))(kind, to), lanes.full_wide)(_unchanged)
primitive(lambda old, to: (kind := old.of(to.dtype))(kind, to), lanes.convert)(_unchanged)


@primitive(lambda old, to: old.of(to.dtype)(old, to), lanes.bitcast)
def _bitcast(builder: Builder, vector: Value, _: Value) -> Value:
    pairs = [(ir.FloatType(), _INT), (ir.DoubleType(), _LONG)]
    other = next(b for pair in pairs for a, b in (pair, pair[::-1]) if a == vector.type.element)
    return builder.bitcast(vector, ir.VectorType(other, vector.type.count))


def _two_alike(*kinds: Any) -> Any:
    return (kind := _common(*kinds)) and kind(kind, kind)


def _operator(instruction: str, *functions: Any) -> None:
    def emit(builder: Builder, vector: Value, other: Value) -> Value:
        name = "lshr" if instruction == "ashr" and _is_unsigned(vector) else instruction
        return getattr(builder, f"f{name}" if _is_float(vector) else name)(vector, other)

    for function in functions:
        primitive(_two_alike, function)(emit)


def _compare(symbol: str, builder: Builder, vector: Value, other: Value) -> Value:
    if _is_float(vector):
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    else:
        compare = builder.icmp_unsigned if _is_unsigned(vector) else builder.icmp_signed
    return compare(symbol, vector, other)


def _comparison(symbol: str, function: Any) -> None:
    @primitive(lambda *kinds: (k := _common(*kinds)) and k.of(types.boolean)(k, k), function)
    def emit(builder: Builder, vector: Value, other: Value) -> Value:
        return _compare(symbol, builder, vector, other)


def _extreme(symbol: str, function: Any) -> None:
    @primitive(_two_alike, function)
    def emit(builder: Builder, vector: Value, other: Value) -> Value:
        return builder.select(_compare(symbol, builder, other, vector), other, vector)


_operator("add", operator.add, operator.iadd)
_operator("sub", operator.sub, operator.isub)
_operator("mul", operator.mul)
_operator("div", operator.truediv)
_operator("shl", operator.lshift)
_operator("ashr", operator.rshift)
_operator("and_", operator.and_)
_operator("or_", operator.or_, operator.ior)
_operator("xor", operator.xor)
_comparison("==", operator.eq)
_comparison("!=", operator.ne)
_comparison("<=", operator.le)
_comparison(">", operator.gt)
_extreme("<", lanes.minimum)
_extreme(">", lanes.maximum)


@primitive(lambda kind, _: _common(kind) and kind.dtype(kind, types.int64), operator.getitem)
def _one_lane(builder: Builder, vector: Value, lane: Value) -> Value:
    return builder.extract_element(vector, lane)


@primitive(lambda mask, *kinds: (kind := _common(*kinds))(mask, kind, kind), lanes.where)
def _where(builder: Builder, mask: Value, inside: Value, outside: Value) -> Value:
    return builder.select(mask, inside, outside)


def _as_vector(builder: Builder, address: Value, width: int) -> Value:
    return builder.bitcast(address, ir.VectorType(address.type.pointee, width).as_pointer())


def _load(width: int, function: Any) -> None:
    @primitive(lambda array, _: _Vector(array.dtype, width)(array, types.int64), function)
    def emit(builder: Builder, array: Any, start: Value) -> Value:
        return builder.load(_as_vector(builder, array(start, may_be_end=True), width), align=1)


@primitive(lambda array, _, to: _Vector(to.dtype, WIDE)(array, types.int64, to), lanes.spread_wide)
def _spread_wide(builder: Builder, array: Any, index: Value, dtype: Value) -> Value:
    # From a single number, LLVM would take two more instructions to narrow it and move it.
    narrow = ir.VectorType(ir.IntType(dtype.kind.dtype.bitwidth), LANES)
    values = builder.load(builder.bitcast(array(index), narrow.as_pointer()), align=1)
    return _shuffle(builder, values, [0] * WIDE)


def _numbers(width: int, function: Any) -> None:
    numbers = ir.VectorType(_INT, width)(list(range(width)))
    primitive(lambda: _Vector(types.int32, width)(), function)(lambda _: numbers)


def _rearrange(order: Any, function: Any) -> None:
    @primitive(lambda kind: _Vector(kind.dtype, len(order(kind.width)))(kind), function)
    def emit(builder: Builder, vector: Value) -> Value:
        return _shuffle(builder, vector, order(vector.type.count))


_load(LANES, lanes.load)
_load(WIDE, lanes.load_wide)
_load(2 * WIDE, lanes.load_double)
_numbers(LANES, lanes.numbers)
_numbers(WIDE, lanes.numbers_wide)
_rearrange(lambda width: [*range(width)] * 2, lanes.doubled)
_rearrange(lambda width: [width - 1, *range(width - 1)], lanes.previous)
_rearrange(lambda width: range(width // 2), lanes.lower_half)
_rearrange(lambda width: range(width // 2, width), lanes.upper_half)


@primitive(lambda kind, _: _Vector(kind.dtype, 2 * kind.width)(kind, kind), lanes.interleave)
def _interleave(builder: Builder, vector: Value, other: Value) -> Value:
    count = vector.type.count
    order = [lane + side * count for lane in range(count) for side in range(2)]
    return builder.shuffle_vector(vector, other, ir.VectorType(_INT, 2 * count)(order))


@primitive(lambda array, _, kind: types.none(array, types.int64, kind.of(array.dtype)), lanes.store)
def _store(builder: Builder, array: Any, start: Value, vector: Value) -> None:
    address = _as_vector(builder, array(start, may_be_end=True), vector.type.count)
    builder.store(vector, address, align=1)


def _gathered(array: Any, indices: Any, _: Any) -> Any:
    dtype = types.int32 if array.dtype.bitwidth < 32 else array.dtype
    return _Vector(dtype)(array, indices, types.int64)


@primitive(_gathered, lanes.gather)
def _gather(builder: Builder, array: Any, indices: Any, start: Value) -> Value:
    # Separate loads beat the gather instructions of today's processors.
    found = [builder.load(builder.gep(indices(start), [_LONG(lane)])) for lane in range(LANES)]
    vector = _join(builder, [builder.load(array(builder.zext(index, _LONG))) for index in found])
    is_narrow = not _is_float(vector) and vector.type.element.width < 32
    return builder.zext(vector, ir.VectorType(_INT, LANES)) if is_narrow else vector


def _pick(width: int, function: Any) -> None:
    def typer(array: Any, rows: Any, *_: Any) -> Any:
        return _Vector(array.dtype, width)(array, rows, types.int64, types.int64)

    @primitive(typer, function)
    def emit(builder: Builder, array: Any, rows: Any, start: Value, step: Value) -> Value:
        found = [builder.load(builder.gep(rows(start), [_LONG(lane)])) for lane in range(width)]
        places = [builder.mul(builder.zext(row, _LONG), step) for row in found]
        return _join(builder, [builder.load(array(place)) for place in places])


_pick(LANES, lanes.pick)
_pick(WIDE, lanes.pick_wide)


@primitive(
    lambda array, *_: _Vector(array.dtype)(array, types.int64, types.int64), lanes.load_every
)
def _load_every(builder: Builder, array: Any, start: Value, step: Value) -> Value:
    indices = [builder.add(start, builder.mul(step, _LONG(lane))) for lane in range(LANES)]
    return _join(builder, [builder.load(array(index)) for index in indices])


@primitive(_two_alike, lanes.multiply_high)
def _multiply_high(builder: Builder, vector: Value, other: Value) -> Value:
    # LLVM doesn't see that the general way is this one instruction, once a loop has split it.
    if processor_has("avx512bw"):
        return _call(builder, "x86.avx512.pmulhu.w.512", vector.type, vector, other)
    if processor_has("avx2"):
        halves = [
            [_shuffle(builder, each, range(at, at + WIDE)) for each in (vector, other)]
            for at in (0, WIDE)
        ]
        low, high = (_call(builder, "x86.avx2.pmulhu.w", pair[0].type, *pair) for pair in halves)
        return builder.shuffle_vector(low, high, ir.VectorType(_INT, 32)(list(range(32))))
    wide = ir.VectorType(_INT, 32)
    product = builder.mul(builder.zext(vector, wide), builder.zext(other, wide))
    return builder.trunc(builder.lshr(product, wide([16] * 32)), vector.type)


@primitive(lambda array, _: types.none(array, types.int64), lanes.touch)
def _touch(builder: Builder, array: Any, index: Value) -> None:
    builder.load_atomic(builder.bitcast(array(index), ir.IntType(8).as_pointer()), "monotonic", 1)


def _reduction(signed: str, unsigned: str, function: Any) -> None:
    @primitive(lambda kind: types.int64(kind), function)
    def emit(builder: Builder, vector: Value) -> Value:
        name, extend = (unsigned, builder.zext) if _is_unsigned(vector) else (signed, builder.sext)
        count, element = vector.type.count, vector.type.element
        result = _call(builder, f"vector.reduce.{name}.v{count}{element}", element, vector)
        return extend(result, _LONG)


_reduction("smin", "umin", lanes.lowest)
_reduction("smax", "umax", lanes.highest)
_reduction("or", "or", lanes.union)


@primitive(lambda k: (k.dtype if k.dtype in types.real_domain else types.int64)(k), lanes.total)
def _total(builder: Builder, vector: Value) -> Value:
    add = builder.fadd if _is_float(vector) else builder.add
    while half := vector.type.count // 2:
        vector = add(*(_shuffle(builder, vector, range(at, at + half)) for at in (0, half)))
    result = builder.extract_element(vector, _INT(0))
    return result if _is_float(vector) else builder.sext(result, _LONG)


@primitive(lambda _: _Vector(types.boolean)(_Vector(types.int32)), lanes.first)
def _first(builder: Builder, count: Value) -> Value:
    return builder.icmp_signed("<", count.type(list(range(LANES))), count)


@primitive(lambda mask: types.int64(mask), lanes.bits)
def _bits(builder: Builder, mask: Value) -> Value:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _LONG)


@primitive(lambda _: _Vector(types.boolean, WIDE)(types.uint16), lanes.mask_wide)
def _mask_wide(builder: Builder, bits: Value) -> Value:
    return builder.bitcast(bits, ir.VectorType(ir.IntType(1), WIDE))


@primitive(lambda _: types.int64(types.int64), lanes.first_bits)
def _first_bits(builder: Builder, count: Value) -> Value:
    count = _call(builder, "umin.i64", _LONG, count, _LONG(LANES))
    return builder.sub(builder.shl(_LONG(1), count), _LONG(1))


@primitive(lambda _: types.int64(types.int64), lanes.count)
def _count(builder: Builder, bits: Value) -> Value:
    return builder.ctpop(bits)


@primitive(lambda _, kind: kind(types.int64, kind), lanes.to_front)
def _to_front(builder: Builder, bits: Value, vector: Value) -> Value:
    orders = builder.module.globals.get("lane_orders")
    if orders is None:
        rows = [lanes.to_front(each, np.arange(LANES)).tolist() for each in range(2**LANES)]
        table = ir.ArrayType(vector.type, len(rows))(list(map(vector.type, rows)))
        orders = ir.GlobalVariable(builder.module, table.type, "lane_orders")
        orders.initializer, orders.global_constant, orders.linkage = table, True, "linkonce_odr"
    order = builder.load(builder.gep(orders, [_LONG(0), bits]))
    # LLVM doesn't see that the general way is this one instruction.
    if processor_has("avx2"):
        return _call(builder, "x86.avx2.permd", vector.type, vector, order)
    sources = [builder.extract_element(order, _INT(lane)) for lane in range(LANES)]
    return _join(builder, [builder.extract_element(vector, source) for source in sources])
