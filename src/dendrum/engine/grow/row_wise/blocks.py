"""A block: up to 16 features of a node's rows, with a lane for each feature.

If nodes try all the features, or the table has at most 16, the copies already lie in such
blocks. Otherwise the drawn features are picked out of them into a buffer.
"""

from typing import NamedTuple

from dendrum._arrays import Ints
from dendrum._jit import inline, widen
from dendrum.engine.grow.row_wise.copies import Codes, RowTable, column_start
from dendrum.simd import lanes
from dendrum.simd.lanes import WIDE, Lanes

# A larger node goes through the buffer in parts, once for its range and once for its sums.
BUFFER_ROWS = 2**15


class Block(NamedTuple):
    """The lanes are the ``picked`` columns of some copies, or if none are, their first 16."""

    copies: Codes
    table: RowTable
    n_rows: int
    picked: Ints
    buffer: Codes


class Part(NamedTuple):
    """Some rows of a block, from ``first`` on. Row ``first + i`` is at ``codes[16 * i]``."""

    codes: Codes
    first: int
    n_rows: int


class Ranges(NamedTuple):
    """Each lane's lowest code and its highest but for the missing one.

    The lanes to search, and those with missing values, have a bit in ``active`` and in ``gaps``.
    """

    active: int
    gaps: int
    low: Lanes
    high: Lanes
    missing: int


@inline
def load_part(block: Block, first: int, again: bool) -> Part:
    """The next rows of a block. If it is read ``again``, a small one is still in the buffer."""
    copies, table, n_rows, picked, buffer = block
    if len(picked) == 0:
        return Part(copies, first, n_rows)
    part = Part(buffer, first, min(n_rows - first, BUFFER_ROWS))
    if again and n_rows <= BUFFER_ROWS:
        return part
    # Four rows are put together in registers, since storing each code alone is slower.
    a = b = c = d = lanes.load_wide(copies, 0) & 0
    for at in range(0, part.n_rows * WIDE, 4 * WIDE):
        distance = lanes.convert(lanes.numbers_wide(), copies.dtype)
        for column in picked:
            here, distance = distance == 0, distance - 1
            source = first * WIDE + at + column_start(table, widen(column))
            a = lanes.where(here, copies[source], a)
            b = lanes.where(here, copies[source + WIDE], b)
            c = lanes.where(here, copies[source + 2 * WIDE], c)
            d = lanes.where(here, copies[source + 3 * WIDE], d)
        lanes.store(buffer, at, a)
        lanes.store(buffer, at + WIDE, b)
        lanes.store(buffer, at + 2 * WIDE, c)
        lanes.store(buffer, at + 3 * WIDE, d)
    return part


@inline
def find_ranges(block: Block, n_lanes: int) -> Ranges:
    """Find which of a block's first lanes vary, and over what range."""
    missing, first, used = block.table.missing, 0, (1 << min(n_lanes, WIDE)) - 1
    low = (lanes.load_wide(block.copies, 0) & 0) + missing
    # The missing code is the highest there is, so adding 1 wraps it around to the lowest.
    top = above = low + 1
    while first < block.n_rows:
        part = load_part(block, first, False)
        part_low, part_top = _extremes(part, 0)
        low, top = lanes.minimum(low, part_low), lanes.maximum(top, part_top)
        has_gaps = lanes.bits(part_top == missing) & used
        above = lanes.maximum(above, _extremes(part, 1)[1] if has_gaps else part_top + 1)
        first += part.n_rows
    varying = lanes.bits(low != top) & used
    return Ranges(varying, lanes.bits(top == missing), low, above - 1, missing)


@inline
def _extremes(part: Part, added: int) -> tuple[Lanes, Lanes]:
    """Each lane's lowest and highest code, once a number is added to them all."""
    # Two rows at a time, and an odd one twice.
    low = high = lanes.doubled(lanes.load_wide(part.codes, (part.n_rows - 1) * WIDE)) + added
    for row in range(0, part.n_rows - 1, 2):
        codes = lanes.load_double(part.codes, row * WIDE) + added
        low, high = lanes.minimum(low, codes), lanes.maximum(high, codes)
    low = lanes.minimum(lanes.lower_half(low), lanes.upper_half(low))
    return low, lanes.maximum(lanes.lower_half(high), lanes.upper_half(high))
