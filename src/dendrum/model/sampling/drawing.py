"""The kernels of `dendrum.model.sampling.plan`. Each fills the counts of a batch of members.

A saved model finds its out-of-bag rows by drawing again, so what they give may never change.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import inline, kernel
from dendrum.model.sampling.randomness import ROWS, fraction_ahead, random_below, start_stream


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


class Weighing(NamedTuple):
    """What steps 2 and 3 of a weighted draw go by.

    The rows of a unit share a lot, so that they are kept together where they can be. ``units`` is
    empty if each row is its own. Unless ``classes`` is empty, each class keeps a row.
    """

    weights: Floats
    thinning: float
    n_units: int
    units: Ints
    classes: Ints


class Scratch(NamedTuple):
    """Room for a list of rows, a number for each of those, and a place for each class."""

    rows: Ints
    numbers: Floats
    luckiest: Longs


@kernel
def draw_by_weight(
    weighing: Weighing, streams: NDArray[np.uint64], scratch: Scratch, counts: Ints
) -> None:
    """Steps 2 and 3 of a weighted draw, which change each member's counts but not their sum."""
    for number in range(len(counts)):
        stream, own = streams[number], counts[number]
        n_drawn, n_draws = _list_drawn(own, scratch.rows)
        drawn, lots = scratch.rows[:n_drawn], scratch.numbers
        total, heaviest = 0.0, 0.0
        for place, row in enumerate(drawn):
            total += own[row] * weighing.weights[row]
            heaviest = max(heaviest, weighing.weights[row])
            lots[place] = fraction_ahead(
                stream, weighing.units[row] if len(weighing.units) else row
            )
        if len(weighing.classes):
            _spare_one_of_each_class(weighing, drawn, lots, scratch.luckiest)
        typical = min(weighing.thinning * total / n_draws, heaviest)
        n_kept, total = _thin(weighing.weights, typical, drawn, lots, own)
        offset = fraction_ahead(stream, weighing.n_units)
        _share_out(n_draws, drawn[:n_kept], lots, total, offset, own)


@inline
def _list_drawn(counts: Ints, rows: Ints) -> tuple[int, int]:
    """The number of rows that were drawn, and of draws."""
    n_drawn, n_draws = 0, 0
    for row in range(len(counts)):
        rows[n_drawn] = row
        n_drawn += counts[row] > 0
        n_draws += counts[row]
    return n_drawn, n_draws


@inline
def _spare_one_of_each_class(weighing: Weighing, rows: Ints, lots: Floats, luckiest: Longs) -> None:
    """Give a sure lot to the row of each class that would be the last to be dropped."""
    weights = weighing.weights
    for code in range(len(luckiest)):
        luckiest[code] = -1
    for place, row in enumerate(rows):
        best = luckiest[weighing.classes[row]]
        if best < 0 or lots[place] * weights[rows[best]] < lots[best] * weights[row]:
            luckiest[weighing.classes[row]] = place
    for place in luckiest:
        if place >= 0:
            lots[place] = 0.0


@inline
def _thin(
    weights: Floats, typical: float, rows: Ints, lots: Floats, counts: Ints
) -> tuple[int, float]:
    """Move the rows that are kept to the front, with their shares in the place of their lots.

    Return their number and the total of their shares. Every count becomes 0.
    """
    n_kept, total = 0, 0.0
    for place in range(len(rows)):
        row = rows[place]
        is_kept = lots[place] * typical <= weights[row]
        # A light row that is kept stands for those that are not, so it counts as a typical one.
        share = (is_kept * counts[row]) * max(weights[row], typical)
        rows[n_kept], lots[n_kept], counts[row] = row, share, 0
        n_kept += is_kept
        total += share
    return n_kept, total


@inline
def _share_out(
    n_draws: int, rows: Ints, shares: Floats, total: float, offset: float, counts: Ints
) -> None:
    """Give every row a draw or more. Rounding the running total, not each share, keeps the sum."""
    due, n_given, n_spare = offset, 0, n_draws - len(rows)
    for place, row in enumerate(rows):
        due += shares[place] / total * n_draws
        extra = min(max(int(due) - n_given - 1, 0), n_spare)
        counts[row] = 1 + extra
        n_given += 1 + extra
        n_spare -= extra
