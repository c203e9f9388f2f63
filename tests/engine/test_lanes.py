import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dendrum._jit import kernel, processor_has
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES

BIT_VALUES = 2 ** np.arange(LANES)


def integers(shape, dtype=np.int32, limit=1000):
    return np.random.default_rng(0).integers(-limit, limit, shape).astype(dtype)


@kernel
def _arithmetic(first, second, shifts, out):
    a, b, by = lanes.load(first, 0), lanes.load(second, 0), lanes.load(shifts, 0)
    results = (
        a + b,
        a - b,
        a * b,
        a & b,
        a | b,
        a ^ b,
        a << by,
        a >> by,
        lanes.minimum(a, b),
        lanes.maximum(a, b),
    )
    for row, result in enumerate(results):
        lanes.store(out[row], 0, result)
    lanes.store(out[10], 0, 7 - lanes.where(a > b, a, 3))
    a += b
    a |= 1
    lanes.store(out[11], 0, a)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_operators_act_on_each_lane(dtype):
    (a, b), by = integers((2, LANES), dtype), np.arange(LANES, dtype=dtype)
    out = np.empty((12, LANES), dtype)
    _arithmetic(a, b, by, out)
    expected = [a + b, a - b, a * b, a & b, a | b, a ^ b, a << by, a >> by]
    expected += [np.minimum(a, b), np.maximum(a, b), 7 - np.where(a > b, a, 3), a + b | 1]
    np.testing.assert_array_equal(out, expected)


@kernel
def _compare(first, second):
    a, b = lanes.load(first, 0), lanes.load(second, 0)
    return lanes.bits(a == b), lanes.bits(a != b), lanes.bits(a <= b), lanes.bits(a > b)


@pytest.mark.parametrize(
    "dtypes", [(np.int32, np.int64), (np.float32, np.float32), (np.float32, np.float64)]
)
def test_comparisons_equal_numpys(dtypes):
    is_float = dtypes[0] is np.float32
    values = [np.nan, -np.inf, -0.0, 0.0, 1e-45, 0.1, np.inf] if is_float else [-(2**31), -1, 0, 5]
    for pair in np.random.default_rng(0).choice(values, (30, 2, LANES)):
        a, b = map(np.ndarray.astype, pair, dtypes)
        assert _compare(a, b) == tuple(np.array([a == b, a != b, a <= b, a > b]) @ BIT_VALUES)


@kernel
def _reduce(values, lane):
    some = lanes.load(values, 0)
    wide = lanes.total(lanes.convert(some, np.int64))
    return lanes.lowest(some), lanes.highest(some), wide, lanes.union(some), some[lane]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_reductions_equal_numpys(dtype):
    for lane, some in enumerate(integers((LANES, LANES), dtype, 2**31)):
        expected = some.min(), some.max(), some.sum(), np.bitwise_or.reduce(some), some[lane]
        assert _reduce(some, lane) == expected


@kernel
def _count(n, out):
    lanes.store(out, 0, lanes.full(n, np.int32) + lanes.numbers())
    return lanes.bits(lanes.first(n)), lanes.first_bits(n), lanes.count(n)


@pytest.mark.parametrize("n", [*range(LANES + 2), 64, 2**30 - 1])
def test_counting(n):
    out, first = np.empty(LANES, np.int32), (np.arange(LANES) < n) @ BIT_VALUES
    assert _count(n, out) == (first, first, n.bit_count())
    np.testing.assert_array_equal(out, n + np.arange(LANES))


@kernel
def _copy(values, start, out, to):
    lanes.touch(values, 0)
    lanes.store(out, to, lanes.load(values, start))


@pytest.mark.parametrize("start", range(6))
def test_lanes_start_anywhere_up_to_the_end_of_a_padded_array(start):
    values, out = integers(lanes.padded(5)), np.zeros(20, np.int32)
    _copy(values[:5], start, out, 3)
    np.testing.assert_array_equal(out, np.pad(values[start : start + LANES], (3, 17 - LANES)))


@kernel
def _gather(values, indices, start, out):
    lanes.store(out, 0, lanes.gather(values, indices, start))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("stride", [1, 3])
def test_gather_equals_indexing(dtype, stride):
    values = integers(300, dtype, 2**31)[::stride]
    indices = abs(integers(LANES + 3, limit=99))
    out = np.empty(LANES, np.int32 if values.itemsize < 4 else dtype)
    _gather(values, indices, 3, out)
    np.testing.assert_array_equal(out, values[indices[3:]])


@kernel
def _to_front(values, out):
    for bits in range(len(out)):
        lanes.store(out[bits], 0, lanes.to_front(bits, lanes.load(values, 0)))


def test_to_front_parts_the_lanes_of_every_mask():
    values, out = integers(LANES, limit=2**31), np.empty((2**LANES, LANES), np.int32)
    _to_front(values, out)
    for bits, parted in enumerate(out):
        inside = bits & BIT_VALUES > 0
        np.testing.assert_array_equal(parted, np.r_[values[inside], values[~inside][::-1]])


@kernel
def _floats(first, second, out):
    a, b = lanes.load_wide(first, 0), lanes.convert(lanes.load_wide(second, 0), np.float32)
    lanes.store(out[0], 0, (a * a - b) / (b + 0.5))
    lanes.store(out[1], 0, lanes.convert(a, np.int32) + lanes.numbers_wide())
    lanes.store(out[2], 0, lanes.where(lanes.mask_wide(0x8005), lanes.bitcast(a, np.int32), 7))
    return lanes.total(a), lanes.highest(lanes.load_wide(second, 0) >> 1)


def test_wide_lanes_of_floats_and_of_unsigned_codes_equal_numpys():
    random = np.random.default_rng(0)
    a = random.normal(0, 1000, lanes.WIDE).astype(np.float32)
    codes, out = random.integers(2**16, size=lanes.WIDE, dtype=np.uint16), np.empty((3, lanes.WIDE))
    total, highest = _floats(a, codes, out)
    b = codes.astype(np.float32)
    chosen = np.where(np.isin(range(lanes.WIDE), [0, 2, 15]), a.view(np.int32), 7)
    expected = [(a * a - b) / (b + 0.5), np.trunc(a) + range(lanes.WIDE), chosen]
    np.testing.assert_array_equal(out, expected)
    assert total == a.reshape(2, 2, 2, 2).sum(axis=0).sum(axis=0).sum(axis=0).sum()
    assert highest == codes.max() // 2


@kernel
def _doubles(a, b, out):
    products = lanes.multiply_high(lanes.load_double(a, 0), lanes.doubled(lanes.load_wide(b, 0)))
    lanes.store(out, 0, lanes.upper_half(products))
    lanes.store(out, 16, lanes.lower_half(products))
    lanes.store(out, 32, lanes.load_every(a, 1, 3))
    lanes.store(out, 40, lanes.interleave(lanes.load(a, 0), lanes.load(b, 0)))


def test_double_lanes_equal_numpys():
    a, b = np.random.default_rng(0).integers(2**16, size=(2, 32), dtype=np.uint16)
    out = np.empty(56, np.uint16)
    _doubles(a, b, out)
    products = a.astype(np.int64) * np.tile(b[:16], 2) >> 16
    in_turn = np.c_[a[:8], b[:8]].ravel()
    np.testing.assert_array_equal(out, np.r_[products[16:], products[:16], a[1:25:3], in_turn])


@kernel
def _picks(codes, rows, tags, out):
    wide = lanes.pick_wide(codes, rows, 0, 3)
    lanes.store(out[0], 0, lanes.previous(wide))
    lanes.store(out[1], 0, lanes.doubled(lanes.pick(codes, rows, 8, 1)))
    lanes.store(out[2], 0, lanes.spread_wide(tags, 1, np.uint16))
    return lanes.lowest(wide), lanes.bits(wide > 0)


def test_picked_lanes_of_signed_codes_equal_numpys():
    codes, rows = integers(300, np.int16, 2**15), abs(integers(16, limit=99))
    tags, out = integers(lanes.padded(2), limit=2**31), np.empty((3, 16), np.int32)
    picked = codes[3 * rows]
    assert _picks(codes, rows, tags, out) == (picked.min(), (picked > 0) @ 2 ** np.arange(16))
    expected = [np.roll(picked, 1), np.tile(codes[rows[8:]], 2), np.full(16, tags[1] & 0xFFFF)]
    np.testing.assert_array_equal(out, expected)


def check_a_plain_processor():
    assert not processor_has("avx2")
    test_double_lanes_equal_numpys()
    test_to_front_parts_the_lanes_of_every_mask()


def check_the_bounds():
    values, out = integers(lanes.padded(6)), np.zeros(LANES, np.int32)
    _copy(values[:5], 5, out, 0)
    with pytest.raises(IndexError):
        _copy(values[:5], 6, out, 0)
    with pytest.raises(IndexError):
        _gather(values[:5], np.full(LANES, 5, np.int32), 0, out)


@pytest.mark.parametrize(
    ("check", "variables"),
    [
        ("check_a_plain_processor", {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}),
        ("check_the_bounds", {"NUMBA_BOUNDSCHECK": "1"}),
    ],
)
def test_other_settings_of_the_compiler(check, variables):
    # Cached kernels name their module, so it is imported under the name that pytest gives it.
    command = [sys.executable, "-c", f"from tests.engine import test_lanes; test_lanes.{check}()"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | variables)
    assert done.returncode == 0
