"""SIMD vectors, for the loops that the compiler can't vectorise by itself.

A value of type `Lanes` holds 8 numbers, or 16 if it was made by a ``_wide`` function, or 32 if by
a ``double`` one. Operators act on each lane, as they do in NumPy, and a plain number stands for
itself in every lane. Comparing lanes gives a mask::

    codes = lanes.load(array, 0)              # [5, 1, 9, 4, 4, 7, 0, 3]
    left = codes <= 4                         # [0, 1, 0, 1, 1, 0, 1, 1]
    lanes.total(lanes.where(left, codes, 0))  # 12

The bodies below say what each function means, and run when ``NUMBA_DISABLE_JIT=1``. In compiled
kernels each is a few instructions, and gives the same bits on every processor.

Loads and stores always touch every lane, so they can reach past the end of an array, which must
therefore be part of a `padded` one. Masked loads would avoid that, but are slow without AVX-512.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

LANES = 8
WIDE = 16
_CACHE_LINE = 64

# Operators on lanes are resolved while compiling, so there is nothing for a type checker to see.
Lanes = Any


class _NumPyLanes(np.ndarray):
    """Lanes in plain Python. Plain numbers take the lanes' type, and ``+=`` makes new lanes."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **_: Any) -> Any:
        return _lanes(ufunc(*_alike(*inputs)))


def _lanes(values: Any) -> Lanes:
    return np.array(values).view(_NumPyLanes)


def _alike(*values: Any) -> list[NDArray[Any]]:
    dtype = np.result_type(*(value.dtype for value in values if np.ndim(value)))
    return [np.asarray(value).astype(dtype) for value in values]


def _window(array: NDArray[Any], start: int, width: int) -> NDArray[Any]:
    # An empty slice would point to the start of the array, and not to its end.
    return as_strided(array, (start + width,))[start:]


def padded(length: int) -> int:
    """The length to allocate, so that lanes can start anywhere up to ``length``."""
    return length + WIDE


def aligned(length: int, dtype: type) -> NDArray[Any]:
    """An array of zeros that starts a cache line, so that no lanes in it straddle two."""
    memory = np.zeros(length * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : len(memory) - _CACHE_LINE + start].view(dtype)


def full(value: float, dtype: type) -> Lanes:
    """One number in every lane."""
    return _lanes(np.full(LANES, value).astype(dtype))


def full_wide(value: float, dtype: type) -> Lanes:
    """One number in each of 16 lanes."""
    return _lanes(np.full(WIDE, value).astype(dtype))


def spread_wide(array: NDArray[Any], index: int, dtype: type) -> Lanes:
    """`full_wide` of ``array[index]``, or of as many of its low bits as the type holds."""
    return full_wide(array[index], dtype)


def numbers() -> Lanes:
    """Each lane's own number, from 0, in 32 bits."""
    return _lanes(np.arange(LANES, dtype=np.int32))


def numbers_wide() -> Lanes:
    """The `numbers` of 16 lanes."""
    return _lanes(np.arange(WIDE, dtype=np.int32))


def load(array: NDArray[Any], start: int) -> Lanes:
    """The values from ``array[start]`` on."""
    return _lanes(_window(array, start, LANES))


def load_wide(array: NDArray[Any], start: int) -> Lanes:
    """The 16 values from ``array[start]`` on."""
    return _lanes(_window(array, start, WIDE))


def load_double(array: NDArray[Any], start: int) -> Lanes:
    """The 32 values from ``array[start]`` on."""
    return _lanes(_window(array, start, 2 * WIDE))


def doubled(values: Lanes) -> Lanes:
    """The lanes, and then the same again."""
    return _lanes(np.tile(np.asarray(values), 2))


def interleave(values: Lanes, others: Lanes) -> Lanes:
    """Twice as many lanes, taken from each in turn: ``abc`` and ``xyz`` become ``axbycz``."""
    return _lanes(np.stack(_alike(values, others), axis=1).ravel())


def previous(values: Lanes) -> Lanes:
    """In each lane, the value of the lane before. The first gets the last."""
    return _lanes(np.roll(np.asarray(values), 1))


def lower_half(values: Lanes) -> Lanes:
    """The first half of the lanes."""
    return values[: len(values) // 2]


def upper_half(values: Lanes) -> Lanes:
    """The second half of the lanes."""
    return values[len(values) // 2 :]


def load_every(array: NDArray[Any], start: int, step: int) -> Lanes:
    """Eight values from ``array[start]`` on, ``step`` apart."""
    return _lanes(array[start + step * np.arange(LANES)])


def store(array: NDArray[Any], start: int, values: Lanes) -> None:
    """Write lanes from ``array[start]`` on, converted to the array's type."""
    _window(array, start, len(values))[:] = values


def gather(array: NDArray[Any], indices: NDArray[Any], start: int) -> Lanes:
    """``array[indices[start : start + 8]]``, in 32 bits or more. Pad with valid indices."""
    found = np.asarray(array)[_window(indices, start, LANES)]
    return _lanes(found.astype(np.int32) if found.itemsize < 4 else found)


def pick(array: NDArray[Any], rows: NDArray[Any], start: int, step: int) -> Lanes:
    """``array[step * rows[start : start + 8]]``, in the array's own type. Pad with valid rows."""
    return _lanes(np.asarray(array)[step * _window(rows, start, LANES).astype(np.int64)])


def pick_wide(array: NDArray[Any], rows: NDArray[Any], start: int, step: int) -> Lanes:
    """As `pick`, for 16 rows."""
    return _lanes(np.asarray(array)[step * _window(rows, start, WIDE).astype(np.int64)])


def touch(array: NDArray[Any], index: int) -> None:
    """Bring an element into the cache. A busy processor would drop a mere prefetch."""
    array[index]


def convert(values: Lanes, dtype: DTypeLike) -> Lanes:
    """The same numbers in another type. Floats become integers by dropping their fraction."""
    return values.astype(dtype)


def bitcast(values: Lanes, dtype: type) -> Lanes:
    """The same bits, read as another type of the same size."""
    return values.view(dtype)


def where(mask: Lanes, inside: Lanes, outside: Lanes) -> Lanes:
    """Lanes from ``inside`` where the mask is set, and from ``outside`` elsewhere."""
    return _lanes(np.where(mask, *_alike(inside, outside)))


def minimum(values: Lanes, others: Lanes) -> Lanes:
    """The smaller value in each lane."""
    return where(others < values, others, values)


def maximum(values: Lanes, others: Lanes) -> Lanes:
    """The larger value in each lane."""
    return where(others > values, others, values)


def multiply_high(values: Lanes, others: Lanes) -> Lanes:
    """The upper halves of the products of 32 lanes of 16 bits."""
    return convert((convert(values, np.int64) * others) >> 16, np.uint16)


def lowest(values: Lanes) -> int:
    """The smallest integer in any lane."""
    return min(values.tolist())


def highest(values: Lanes) -> int:
    """The largest integer in any lane."""
    return max(values.tolist())


def union(values: Lanes) -> int:
    """An integer with every bit that any lane has."""
    return np.bitwise_or.reduce(np.asarray(values), dtype=np.int64)


def total(values: Lanes) -> Any:
    """The sum of the lanes. Halves are added again and again, which fixes how floats round."""
    while len(values) > 1:
        values = values[: len(values) // 2] + values[len(values) // 2 :]
    return values[0] if values.dtype.kind == "f" else np.int64(values[0])


def first(count: int) -> Lanes:
    """The mask of the first ``count`` lanes, or of all 8 if there are more."""
    return numbers() < count


def bits(mask: Lanes) -> int:
    """A mask as an integer, with a bit for each lane."""
    return sum(1 << lane for lane in np.flatnonzero(mask).tolist())


def mask_wide(bits: int) -> Lanes:
    """The mask of 16 lanes that has these `bits`."""
    return _lanes([bool((bits >> lane) & 1) for lane in range(WIDE)])


def first_bits(count: int) -> int:
    """The `bits` of the `first` lanes."""
    return bits(first(count))


def count(bits: int) -> int:
    """The number of bits that are set."""
    return int(bits).bit_count()


def to_front(bits: int, values: Lanes) -> Lanes:
    """Eight 32-bit lanes with those of the ``bits`` first, and the others from the far end.

    With the bits of lanes 1 and 2, ``abcdefgh`` becomes ``bchgfeda``.
    """
    inside = [lane for lane in range(LANES) if (bits >> lane) & 1]
    return values[inside + [lane for lane in reversed(range(LANES)) if lane not in inside]]
