"""A node's rows, in runs of one class each.

A row's *tag* is its class, above its weight in the low 16 bits. Tags move with the rows, so that
the search reads them side by side.
"""

from typing import NamedTuple

from dendrum._arrays import Ints
from dendrum._jit import inline, span, widen
from dendrum.model.sampling.randomness import Stream, random_below
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES, Lanes

TAG_BITS = 16
MAX_CLASSES = 2**15
# The sums of a node of no more than this weight fit in 16 bits, and so do its rows' own weights.
MAX_LIGHT = 2**TAG_BITS - 1
ALL_BITS = -1
# Reading this many tags takes as long as one binary search.
_SHORT_RUN = 48


class Runs(NamedTuple):
    """Run ``k`` of the ``rows`` ends before ``ends[k]``, and ``weight`` is that of them all.

    Only the bits of ``mask`` count in ``weights``, so those may be tags.
    """

    rows: Ints
    weights: Ints
    ends: Ints
    weight: int
    mask: int


@inline
def make_tags(classes: Lanes, weights: Lanes) -> Lanes:
    """The tags of some rows."""
    return (classes << TAG_BITS) | (weights & MAX_LIGHT)


@inline
def same_class(tag: int, other: int) -> bool:
    """Whether two rows have the same class."""
    return (tag >> TAG_BITS) == (other >> TAG_BITS)


@inline
def weight_at(runs: Runs, index: int) -> int:
    """The weight of one of the rows."""
    return runs.weights[index] & runs.mask


@inline
def find_ends(tags: Ints, ends: Ints) -> int:
    """List where each run ends, and count the runs."""
    n_rows, n_runs = len(tags), 0
    most_runs = abs((tags[0] >> TAG_BITS) - (tags[n_rows - 1] >> TAG_BITS)) + 1
    if n_rows <= _SHORT_RUN * most_runs:
        first = 0
        while True:
            differences = lanes.load(tags, first) ^ lanes.load(tags, first + 1)
            is_end = lanes.bits(differences > MAX_LIGHT) & lanes.first_bits(n_rows - 1 - first)
            lanes.store(ends, n_runs, lanes.to_front(is_end, lanes.numbers() + (first + 1)))
            n_runs, first = n_runs + lanes.count(is_end), first + LANES
            if first >= n_rows - 1:
                break
    else:
        start = widen(0)
        while not same_class(tags[start], tags[n_rows - 1]):
            ends[n_runs] = start = _end_of_run(tags, start)
            n_runs += 1
    ends[n_runs] = n_rows
    return n_runs + 1


@inline
def _end_of_run(tags: Ints, start: int) -> int:
    last, n_candidates = start, len(tags) - start
    while n_candidates > 1:
        half = n_candidates >> 1
        last += half * same_class(tags[last + half], tags[start])
        n_candidates -= half
    return last + 1


@inline
def take_sample(runs: Runs, size: int, stream: Stream, room: Runs) -> Runs:
    """About ``size`` of the rows, evenly spaced, each weighing as much as those it stands for.

    Half of them are shared out evenly among the classes, so that a rare one keeps all its rows.
    A heavy node's weights are all divided by one ``unit``, which mostly makes the sample light.
    """
    unit = len(runs.rows) if runs.weight > MAX_LIGHT else 1
    start = 0
    for end in runs.ends:
        unit, start = min(unit, _step(runs, end - start, size)), widen(end)
    start = n_taken = total = 0
    for run in range(len(runs.ends)):
        end = widen(runs.ends[run])
        n_units = (_step(runs, end - start, size) + unit // 2) // unit
        step = min(n_units * unit, end - start)
        for index in range(start + random_below(stream, step), end, step):
            weight = weight_at(runs, index) * n_units
            room.rows[n_taken], room.weights[n_taken] = runs.rows[index], weight
            total += weight
            n_taken += 1
        room.ends[run], start = n_taken, end
    # A heavy row that stands for many could overflow the sums.
    if total >= 2**31:
        return runs
    ends = span(room.ends, 0, len(runs.ends))
    return Runs(span(room.rows, 0, n_taken), room.weights, ends, total, ALL_BITS)


@inline
def _step(runs: Runs, n_rows: int, size: int) -> int:
    """How far apart a sample's rows lie in a run of this many."""
    wanted = (size * n_rows // len(runs.rows) + size // len(runs.ends)) // 2 + 1
    return max(n_rows // wanted, 1)
