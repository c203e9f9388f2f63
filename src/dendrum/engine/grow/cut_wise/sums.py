"""Adding up the weight on the right of each cut."""

from typing import Any, NamedTuple, Self

import numpy as np

from dendrum._arrays import Ints, Longs
from dendrum._jit import inline, onward
from dendrum.engine.grow.cut_wise.runs import ALL_BITS, MAX_LIGHT, Runs
from dendrum.engine.grow.cut_wise.table import CodeReader, Codes, place_of
from dendrum.simd import lanes
from dendrum.simd.lanes import WIDE, Lanes

# This many features share one pass over the rows. Their cuts and sums fill the registers of AVX2.
GROUP = 4
# From the sums of one run to those of the next.
RUN_STEP = GROUP * WIDE


class Sums(NamedTuple):
    """Running totals over the runs, so that the last run's are those of the whole node.

    Runs 0 to ``k`` weigh ``totals[k]``, of which ``right[k * RUN_STEP + slot * 16 + lane]`` lies on
    the right of a cut of the group's feature ``slot``. After the last run comes one more such entry
    with the number of rows on the right, if those are counted. ``moved`` is room for the same with
    the missing values on the left.
    """

    right: Ints
    moved: Ints
    totals: Longs

    @classmethod
    def allocate(cls, n_classes: int) -> Self:
        """One thread's arrays."""
        right, moved = lanes.aligned(2 * (n_classes + 1) * RUN_STEP, np.int32).reshape(2, -1)
        return cls(right, moved, np.zeros(n_classes, np.int64))


@inline
def sum_group(
    sums: Sums, runs: Runs, reader: CodeReader, features: Ints, cuts: Codes, counts_rows: bool
) -> None:
    """Fill the sums for up to `GROUP` features, whose ``cuts`` lie end to end."""
    # With constants for the last arguments, each loop is compiled without its tests.
    if runs.weight > MAX_LIGHT:
        for slot in range(len(features)):
            its_sums = Sums(onward(sums.right, slot * WIDE), sums.moved, sums.totals)
            its_cuts = onward(cuts, slot * WIDE)
            _sum(its_sums, runs, reader, onward(features, slot), its_cuts, np.int32, 1, counts_rows)
    elif counts_rows:
        _sum_light(sums, runs, reader, features, cuts, True)
    else:
        _sum_light(sums, runs, reader, features, cuts, False)


@inline
def _sum_light(
    sums: Sums, runs: Runs, reader: CodeReader, features: Ints, cuts: Codes, counts_rows: bool
) -> None:
    # Sums of 16 bits read no more of a tag than its weight.
    runs = Runs(runs.rows, runs.weights, runs.ends, runs.weight, ALL_BITS)
    if len(features) == 4:
        _sum(sums, runs, reader, features, cuts, np.uint16, 4, counts_rows)
    elif len(features) == 3:
        _sum(sums, runs, reader, features, cuts, np.uint16, 3, counts_rows)
    elif len(features) == 2:
        _sum(sums, runs, reader, features, cuts, np.uint16, 2, counts_rows)
    else:
        _sum(sums, runs, reader, features, cuts, np.uint16, 1, counts_rows)


class _Tally(NamedTuple):
    """One feature's column and cuts, and the weight and the rows on their right so far."""

    column: Codes
    cuts: Lanes
    weight: Lanes
    count: Lanes


@inline
def _sum(
    sums: Sums,
    runs: Runs,
    reader: CodeReader,
    features: Ints,
    cuts: Codes,
    dtype: Any,
    n_features: int,
    counts_rows: bool,
) -> None:
    """The compiler drops all work on the tallies past ``n_features``, since none is stored."""
    a, b = _start(reader, features, cuts, 0, dtype), _start(reader, features, cuts, 1, dtype)
    c, d = _start(reader, features, cuts, 2, dtype), _start(reader, features, cuts, 3, dtype)
    index, total = 0, lanes.full_wide(0, dtype)
    for run in range(len(runs.ends)):
        # A loop that tests at its end is not unrolled, which would slow the small nodes.
        while True:
            place = place_of(reader, runs.rows, index)
            weight = lanes.spread_wide(runs.weights, index, dtype) & runs.mask
            a, b = _add(a, place, weight), _add(b, place, weight)
            c, d = _add(c, place, weight), _add(d, place, weight)
            total += weight
            index += 1
            if index >= runs.ends[run]:
                break
        sums.totals[run] = total[0]
        _store(sums, run, (a.weight, b.weight, c.weight, d.weight), n_features)
    if counts_rows:
        _store(sums, len(runs.ends), (a.count, b.count, c.count, d.count), n_features)


@inline
def _start(reader: CodeReader, features: Ints, cuts: Codes, slot: int, dtype: Any) -> _Tally:
    slot, zero = min(slot, len(features) - 1), lanes.full_wide(0, dtype)
    column = onward(reader.codes, features[slot] * reader.feature_step)
    return _Tally(column, lanes.load_wide(cuts, slot * WIDE), zero, zero)


@inline
def _add(tally: _Tally, place: int, weight: Lanes) -> _Tally:
    right, zero = tally.column[place] > tally.cuts, tally.weight & 0
    weights, counts = lanes.where(right, weight, 0), lanes.where(right, 1, zero)
    return _Tally(tally.column, tally.cuts, tally.weight + weights, tally.count + counts)


@inline
def _store(sums: Sums, run: int, group: tuple[Lanes, ...], n_features: int) -> None:
    # A loop over a tuple would be compiled to a table of jumps.
    right = onward(sums.right, run * RUN_STEP)
    lanes.store(right, 0, group[0])
    if n_features > 1:
        lanes.store(right, WIDE, group[1])
    if n_features > 2:
        lanes.store(right, 2 * WIDE, group[2])
    if n_features > 3:
        lanes.store(right, 3 * WIDE, group[3])
