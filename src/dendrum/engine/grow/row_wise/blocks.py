"""A block: up to 16 features of a node's rows, with a lane for each feature.

If nodes try all the features, or the table has at most 16, the records already lie in such
blocks. Otherwise the drawn features are picked out of them into a buffer.
"""

from typing import NamedTuple

from dendrum._arrays import Ints
from dendrum._jit import inline, widen
from dendrum.engine.grow.row_wise.records import Codes, RowTable, column_start
from dendrum.engine.simd import lanes
from dendrum.engine.simd.lanes import WIDE, Lanes

# A larger node goes through the buffer in parts, once for its range and once for its sums.
BUFFER_ROWS = 2**15


class Block(NamedTuple):
    """The lanes are the ``picked`` columns of some records, or if none are, their first 16."""

    records: Codes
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
    records, table, n_rows, picked, buffer = block
    if len(picked) == 0:
        return Part(records, first, n_rows)
    part = Part(buffer, first, min(n_rows - first, BUFFER_ROWS))
    for lane in range(0 if again and n_rows <= BUFFER_ROWS else len(picked)):
        source, out = (
            records[first * WIDE + column_start(table, widen(picked[lane])) :],
            buffer[lane:],
        )
        at = 0
        while at < part.n_rows * WIDE:
            for row in range(4):
                out[at + row * WIDE] = source[at + row * WIDE]
            at += 4 * WIDE
    return part


@inline
def find_ranges(block: Block, n_lanes: int) -> Ranges:
    """Find which of a block's first lanes vary, and over what range."""
    missing, first = block.table.missing, 0
    low = (lanes.load_double(block.records, 0) & 0) + missing
    # The missing code is the highest there is, so adding 1 wraps it around to the lowest.
    highest = above = low + 1
    while first < block.n_rows:
        part = load_part(block, first, False)
        # Two rows at a time, and an odd one twice.
        codes, row = lanes.doubled(lanes.load_wide(part.codes, (part.n_rows - 1) * WIDE)), 0
        while True:
            low, highest = lanes.minimum(low, codes), lanes.maximum(highest, codes)
            above = lanes.maximum(above, codes + 1)
            if row + 1 >= part.n_rows:
                break
            codes, row = lanes.load_double(part.codes, row * WIDE), row + 2
        first += part.n_rows
    lows = lanes.minimum(lanes.lower_half(low), lanes.upper_half(low))
    tops = lanes.maximum(lanes.lower_half(highest), lanes.upper_half(highest))
    highs = lanes.maximum(lanes.lower_half(above), lanes.upper_half(above)) - 1
    varying = lanes.bits(lows != tops) & (1 << min(n_lanes, WIDE)) - 1
    return Ranges(varying, lanes.bits(tops == missing), lows, highs, missing)
