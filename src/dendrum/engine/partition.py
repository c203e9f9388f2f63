"""Sending a node's rows to its children."""

from dendrum import _lanes as lanes
from dendrum._jit import inline
from dendrum.engine.buckets import replace_codes
from dendrum.engine.gathering import gather_all
from dendrum.engine.nodes import Ints
from dendrum.engine.splitting import Split, Splitter


@inline
def partition(splitter: Splitter, split: Split, rows: Ints, spare: Ints) -> tuple[int, int, int]:
    """Put the left rows first. Return their number, and the codes on either side of the cut."""
    ladder, codes = splitter.ladder, splitter.codes[: len(rows)]
    missing = ladder.starts[split.feature + 1] - ladder.starts[split.feature]
    gather_all(splitter.table, split.feature, rows, codes)
    if split.cut.missing_left:
        replace_codes(codes, missing, missing, 0)
    cut = lanes.repeated(min(split.code, missing - 1))

    # Both sides stay in order, which keeps later reads of a column moving forwards in memory.
    n_left = n_right = 0
    left_highs, right_lows = lanes.repeated(0), lanes.repeated(missing)
    for start in range(0, len(rows), lanes.LANES):
        present = lanes.first(len(rows) - start)
        some_rows, some = lanes.load(rows, start, present), lanes.load(codes, start, present)
        left = present & lanes.at_most(some, cut)
        n_left = lanes.append(rows, n_left, left, some_rows)
        n_right = lanes.append(spare, n_right, present ^ left, some_rows)
        left_highs = lanes.where(left, lanes.maximum(left_highs, some), left_highs)
        right_lows = lanes.where(present ^ left, lanes.minimum(right_lows, some), right_lows)
    for start in range(0, n_right, lanes.LANES):
        present = lanes.first(n_right - start)
        lanes.store(rows, n_left + start, present, lanes.load(spare, start, present))

    return n_left, lanes.highest(left_highs), lanes.lowest(right_lows)
