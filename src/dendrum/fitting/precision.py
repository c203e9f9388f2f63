"""Finding the columns that trees cut more finely than float32, which other libraries compare in.

Any large column of float64 has a few neighbours that meet in float32 by chance, and a tool that
rounds them is wrong for a few rows in a million. That is allowed. What is not allowed is a cut
among values that are *crowded*:

- Their range is narrow beside their size, as with timestamps in seconds.
- They are far closer than their neighbours, as 0.3 and 0.30000000000000004 are.
- One of a few distinct values lies a hair above the middle of its neighbours, where a cut may
  fall. The logarithm of 12,001 is such a value.

The bin edges show where values are crowded, and the trees whether that matters.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Longs
from dendrum._jit import inline, kernel
from dendrum.engine.binning.codes import MAX_CODES, BinEdges
from dendrum.model.trees.forest import Forest
from dendrum.schema.float32 import (
    BLURRED,
    DECIMAL,
    FIRST_GAP,
    FLOAT32,
    FLOAT64,
    Precision,
    join_precisions,
)
from dendrum.schema.schema import Schema

# A step of float32 is at most this share of the number, and never less than the second.
_RELATIVE_STEP, _LEAST_STEP = 2.0**-23, 2.0**-149
_LARGEST = float(np.finfo(np.float32).max)
# A range is narrow once a step is this share of it. For normal numbers around zero it is 5e-8, for
# the logarithms of people's heights 5e-6, and for a year of timestamps 6e-6. The second is for
# numbers past `FIRST_GAP`.
_MOST_BLUR, _STRICT_BLUR = 3e-5, 3e-6
# Values are closer than chance would have them if a column holds so few such runs on average.
_UNLIKELY = 0.02
_LONGEST_RUN, _CLOSE_STEPS = 8, 16
# What is crowded: nothing, a value, or the whole gap from a value to the next.
_NOTHING, _VALUE, _GAP = range(3)


def with_precision(schema: Schema, edges: BinEdges, n_rows: int, trees: Forest) -> Schema:
    """The schema with the precision of each column, for trees that were grown on these edges."""
    codes = np.full(len(edges.starts) - 1, DECIMAL, np.int8)
    crowded = np.zeros(len(edges.highs), np.int8)
    # In a wide table, most columns are never cut, and need no look.
    is_suspect = np.full(len(codes), len(trees.nodes) > len(crowded))
    _judge_columns(trees.nodes, edges.starts, edges.highs, n_rows, codes, is_suspect, crowded)
    return replace(schema, precision=join_precisions(codes, schema.precision))


@kernel
def _judge_columns(
    nodes: NDArray[np.void],
    starts: Longs,
    edges: Floats,
    n_rows: int,
    codes: Precision,
    is_suspect: Bools,
    crowded: NDArray[np.int8],
) -> None:
    """Set the ``codes``. If no column ``is_suspect`` at the start, those that are cut become so."""
    if not is_suspect[0]:
        for node in nodes:
            is_suspect[node["slot"] >> 1] |= not np.isnan(node["threshold"])

    n_suspects = 0
    for column in range(len(codes)):
        if not is_suspect[column]:
            continue
        first, stop = starts[column], starts[column + 1]
        if _are_float32(edges[first:stop]):
            codes[column], is_suspect[column] = FLOAT32, False
        else:
            codes[column] = DECIMAL if _are_mostly_short(edges[first:stop]) else FLOAT64
            is_suspect[column] = _mark_crowds(edges[first:stop], n_rows, crowded[first:stop])
            n_suspects += is_suspect[column]

    for node in nodes:
        if n_suspects == 0:
            break
        column, threshold = node["slot"] >> 1, node["threshold"]
        # This is false at a leaf, and where only the gaps are parted from the values.
        if is_suspect[column] and abs(threshold) <= _LARGEST:
            first, stop = starts[column], starts[column + 1]
            if _cuts_a_crowd(threshold, edges[first:stop], crowded[first:stop]):
                codes[column], is_suspect[column] = BLURRED, False
                n_suspects -= 1


@inline
def _cuts_a_crowd(threshold: float, values: Floats, crowded: NDArray[np.int8]) -> bool:
    """Whether a crowded value or gap lies within a step of float32 from the threshold."""
    step = max(abs(threshold) * _RELATIVE_STEP, _LEAST_STEP)
    at = max(int(np.searchsorted(values, threshold - step)) - 1, 0)
    while at < len(values) and values[at] <= threshold + step:
        is_near = values[at] >= threshold - step
        if crowded[at] == _GAP or (crowded[at] == _VALUE and is_near):
            return True
        at += 1
    return False


@inline
def _are_float32(values: Floats) -> bool:
    at = 0
    while at < len(values) and np.float32(values[at]) == values[at]:
        at += 1
    return at == len(values)


@inline
def _are_mostly_short(values: Floats) -> bool:
    """Whether most have six decimals or fewer. A few hundred of them tell that."""
    n_seen = n_short = 0
    for at in range(0, len(values), len(values) // 256 + 1):
        n_seen += 1
        n_short += np.rint(values[at] * 1e6) / 1e6 == values[at]
    return 2 * n_short > n_seen


@inline
def _mark_crowds(values: Floats, n_rows: int, crowded: NDArray[np.int8]) -> bool:
    """Mark the crowds among a column's ``values``, which ascend. Say if there are any."""
    n_values, is_marked = len(values), False
    # A column with more values than codes has had neighbours merged.
    n_distinct = n_rows if n_values > MAX_CODES // 2 else n_values
    is_discrete = 4 * n_values <= n_rows
    reach = min(max(n_values // 16, 4), n_values - 1)
    windows_in_column = n_values / max(reach, 1)
    for at in range(n_values - 1):
        value, gap = values[at], values[at + 1] - values[at]
        step = max(abs(value) * _RELATIVE_STEP, _LEAST_STEP)
        # The range that the column would have if it were everywhere as dense as it is here.
        first, last = max(at - reach, 0), min(at + reach, n_values - 1)
        window = min(values[first + reach] - values[first], values[last] - values[last - reach])
        spread = window * windows_in_column
        is_narrow = step > spread * (_STRICT_BLUR if abs(value) >= FIRST_GAP else _MOST_BLUR)
        if is_narrow or gap < _CLOSE_STEPS * step:
            is_crowded = is_narrow or _starts_unlikely_run(values[at:], step, spread, n_distinct)
            if is_crowded and _loses_digits(value, values[at + 1], step):
                crowded[at], is_marked = _GAP, True
        elif is_discrete and at > 0:
            above_middle = (value - values[at - 1] - gap) / 2
            # A value that is halfway but for its last bits goes left, in float32 too.
            is_just_above = gap * 2.0**-36 < above_middle < step
            if is_just_above and n_distinct * n_distinct * above_middle < _UNLIKELY * spread:
                crowded[at], is_marked = _VALUE, True
    return is_marked


@inline
def _starts_unlikely_run(values: Floats, step: float, spread: float, n_distinct: int) -> bool:
    """Whether the first few values are closer together than any would be by chance."""
    factorial = 1.0
    for n_gaps in range(1, min(_LONGEST_RUN, len(values))):
        span, factorial = values[n_gaps] - values[0], factorial * n_gaps
        # Two values alone must be close enough to meet in float32.
        widest = step if n_gaps == 1 else n_gaps * _CLOSE_STEPS * step
        # The values that fall in such a span by chance follow Poisson's law.
        usual_count = n_distinct * span / spread
        if span < widest and n_distinct * usual_count**n_gaps / factorial < _UNLIKELY:
            return True
    return False


@inline
def _loses_digits(low: float, high: float, step: float) -> bool:
    """Whether a cut between two neighbours needs digits that float32 lacks."""
    n_lost = int(not _survives(low)) + int(not _survives(high))
    # One long number among short ones, such as a mean that fills the gaps, is harmless.
    return n_lost == 2 or (n_lost == 1 and high - low < 4 * step)


@inline
def _survives(value: float) -> bool:
    """Whether a number can be told from its float32: it is one, or a decimal of few digits."""
    if np.float32(value) == value:
        return True
    # A float32 has 23 bits after its leading one.
    step = max(2.0 ** (math.floor(math.log2(abs(value))) - 23.0), _LEAST_STEP)
    decimals = math.floor(-math.log10(step))
    scale = 10.0 ** float(abs(decimals))
    rounded = np.rint(value * scale) / scale if decimals >= 0 else np.rint(value / scale) * scale
    return rounded == value
