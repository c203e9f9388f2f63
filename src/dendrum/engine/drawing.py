"""The kernels of `dendrum.engine.sampling`. Each fills the counts of a batch of members.

A saved model finds its out-of-bag rows by drawing again, so what they give may never change.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import inline, kernel
from dendrum.engine.randomness import ROWS, Stream, random_below, random_fraction, start_stream


@kernel
def draw_evenly(
    seed: int,
    members: Longs,
    replace: bool,
    sizes: Longs,
    draws: Longs,
    streams: NDArray[np.uint64],
    counts: Ints,
) -> None:
    """Count each member's draws of each unit, and leave its stream where that ended."""
    for number in range(len(members)):
        stream, own, first = streams[number], counts[number], 0
        start_stream(stream, seed, members[number], ROWS)
        for stratum in range(len(sizes)):
            size, wanted = sizes[stratum], draws[stratum]
            if replace:
                for _ in range(wanted):
                    own[first + random_below(stream, size)] += 1
            else:
                # Taking each unit with chance wanted / remaining makes all subsets equally likely.
                for unit in range(size):
                    taken = random_below(stream, size - unit) < wanted
                    own[first + unit] = taken
                    wanted -= taken
            first += size


class Lots(NamedTuple):
    """A uniform random number for each unit and one to spare, and the same for each row.

    The rows of a group share a lot, so that they are kept together where they can be. ``units``
    is empty if each row is its own. Unless ``classes`` is empty, each class keeps a row, and
    ``luckiest`` has room to note which.
    """

    units: Ints
    classes: Ints
    by_unit: Floats
    by_row: Floats
    luckiest: Longs


@kernel
def draw_by_weight(
    weights: Floats, thinning: float, streams: NDArray[np.uint64], lots: Lots, counts: Ints
) -> None:
    """Steps 2 and 3 of a weighted draw, which change each member's counts but not their sum."""
    for number in range(len(counts)):
        _cast_lots(streams[number], lots)
        if len(lots.classes):
            _spare_one_of_each_class(weights, lots, counts[number])
        _resample(weights, thinning, lots.by_row, lots.by_unit[-1], counts[number])


@inline
def _cast_lots(stream: Stream, lots: Lots) -> None:
    for unit in range(len(lots.by_unit)):
        lots.by_unit[unit] = random_fraction(stream)
    for row in range(len(lots.by_row)):
        lots.by_row[row] = lots.by_unit[lots.units[row] if len(lots.units) else row]


@inline
def _spare_one_of_each_class(weights: Floats, lots: Lots, counts: Ints) -> None:
    """Give a sure lot to the row of each class that would be the last to be dropped."""
    by_row, luckiest = lots.by_row, lots.luckiest
    for code in range(len(luckiest)):
        luckiest[code] = -1
    for row in range(len(counts)):
        best = luckiest[lots.classes[row]]
        if counts[row] and (best < 0 or by_row[row] * weights[best] < by_row[best] * weights[row]):
            luckiest[lots.classes[row]] = row
    for row in luckiest:
        if row >= 0:
            by_row[row] = 0.0


@inline
def _resample(weights: Floats, thinning: float, lots: Floats, offset: float, counts: Ints) -> None:
    """``lots`` and ``offset`` are uniform random numbers. The lots are used up as scratch."""
    n_draws, total, heaviest = 0, 0.0, 0.0
    for row in range(len(counts)):
        n_draws += counts[row]
        total += counts[row] * weights[row]
        heaviest = max(heaviest, (counts[row] > 0) * weights[row])
    typical = min(thinning * total / n_draws, heaviest)

    # A light row that is kept stands for those that are not, so it counts as a typical one.
    n_kept, total = 0, 0.0
    for row in range(len(counts)):
        kept = (counts[row] > 0) & (lots[row] * typical <= weights[row])
        lots[row] = kept * counts[row] * max(weights[row], typical)
        n_kept += kept
        total += lots[row]

    # Rounding the running total, not each share, keeps the sum. Every row kept gets a draw.
    due, n_given, n_spare = offset, 0, n_draws - n_kept
    for row in range(len(counts)):
        due += lots[row] / total * n_draws
        kept = lots[row] > 0
        extra = kept * min(max(int(due) - n_given - 1, 0), n_spare)
        counts[row] = kept + extra
        n_given += kept + extra
        n_spare -= extra
