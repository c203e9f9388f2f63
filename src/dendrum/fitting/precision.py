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

from dendrum._arrays import Floats, Longs
from dendrum._jit import inline, kernel
from dendrum.engine.binning.codes import MAX_CODES, BinEdges
from dendrum.model.trees.forest import Forest
from dendrum.schema.float32 import BLURRED, DECIMAL, FIRST_GAP, FLOAT32, FLOAT64, keep_blurred
from dendrum.schema.schema import Schema

# A step of float32 is at most this share of the number, and never less than the second.
_RELATIVE_STEP, _LEAST_STEP = 2.0**-23, 2.0**-149
# A range is narrow once a step is this share of it. For normal numbers around zero it is 5e-8, for
# the logarithms of people's heights 5e-6, and for a year of timestamps 6e-6. The second is for
# numbers past `FIRST_GAP`.
_MOST_BLUR, _STRICT_BLUR = 3e-5, 3e-6
# Values are closer than chance would have them if a column holds so few such runs on average.
_UNLIKELY = 0.02
_LONGEST_RUN, _CLOSE_STEPS = 8, 16
# What is crowded: nothing, a value, or the whole gap from a value to the next.
_NOTHING, _VALUE, _GAP = range(3)
_TREES_AT_A_TIME = 8


def with_precision(schema: Schema, edges: BinEdges, n_rows: int, trees: Forest) -> Schema:
    """The schema with the precision of each column, for trees that were grown on these edges."""
    codes, crowded = np.empty(len(edges.starts) - 1, np.int8), np.zeros(len(edges.highs), np.int8)
    _inspect_columns(edges.starts, edges.highs, n_rows, codes, crowded)
    suspects = _suspects(edges, crowded)
    for first in range(0, trees.n_trees if suspects else 0, _TREES_AT_A_TIME):
        batch = trees.select(first, min(first + _TREES_AT_A_TIME, trees.n_trees))
        features, thresholds, _ = batch.routing()
        for feature in list(suspects):
            own = slice(*edges.starts[feature : feature + 2])
            if _cuts_a_crowd(thresholds[features == feature], edges.highs[own], crowded[own]):
                codes[feature] = BLURRED
                suspects.remove(feature)
        if not suspects:
            break
    return replace(schema, precision=keep_blurred(codes, schema.precision))


def _suspects(edges: BinEdges, crowded: NDArray[np.int8]) -> set[int]:
    """The columns that have crowded values."""
    if not crowded.any():
        return set()
    return set(np.unique(np.searchsorted(edges.starts, crowded.nonzero()[0], "right") - 1).tolist())


def _cuts_a_crowd(thresholds: Floats, values: Floats, crowded: NDArray[np.int8]) -> bool:
    places = np.flatnonzero(crowded)
    starts, ends = values[places], values[places + (crowded[places] == _GAP)]
    thresholds = thresholds[abs(thresholds) <= np.finfo(np.float32).max]
    step = np.maximum(abs(thresholds) * _RELATIVE_STEP, _LEAST_STEP)
    nearest = np.searchsorted(starts, thresholds + step, "right") - 1
    return bool(((nearest >= 0) & (ends[nearest] >= thresholds - step)).any())


@kernel
def _inspect_columns(
    starts: Longs, edges: Floats, n_rows: int, codes: NDArray[np.int8], crowded: NDArray[np.int8]
) -> None:
    for column in range(len(codes)):
        values = edges[starts[column] : starts[column + 1]]
        if _are_float32(values):
            codes[column] = FLOAT32
        else:
            codes[column] = DECIMAL if _are_mostly_short(values) else FLOAT64
            _mark_crowds(values, n_rows, crowded[starts[column] : starts[column + 1]])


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
def _mark_crowds(values: Floats, n_rows: int, crowded: NDArray[np.int8]) -> None:
    """``values`` are a column's distinct ones, in ascending order."""
    n_values = len(values)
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
                crowded[at] = _GAP
        elif is_discrete and at > 0:
            above_middle = (value - values[at - 1] - gap) / 2
            # A value that is halfway but for its last bits goes left, in float32 too.
            is_just_above = gap * 2.0**-36 < above_middle < step
            if is_just_above and n_distinct * n_distinct * above_middle < _UNLIKELY * spread:
                crowded[at] = _VALUE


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
