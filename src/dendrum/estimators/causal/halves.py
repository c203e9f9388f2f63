"""Which rows an honest tree splits on, which fill its leaves, and which it never sees.

Consecutive trees form a *little bag*, and share one half of the units. Each tree splits on its own
half of that half, and holds the rest back. With eight rows and bags of two trees:

    tree 0    S H . S . . H .        S  splits
    tree 1    H H . S . . S .        H  held back
    tree 2    . S H . . H . S        .  left out
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Ints
from dendrum._jit import inline, kernel
from dendrum.model.sampling.plan import Sampling
from dendrum.model.sampling.randomness import ROWS, Stream, random_below, second_seed, start_stream

Roles = NDArray[np.int8]
LEFT_OUT, HELD_BACK, SPLITS = range(3)
_FEWEST_BAGS = 20


@dataclass(frozen=True, eq=False)
class LittleBags(Sampling):
    """The draw of honest trees, of which each ``shared_by`` have the same half of the units."""

    shared_by: int = 2

    @classmethod
    def of(cls, even: Sampling, n_trees: int) -> "LittleBags":
        """The bags for the units of an ``even`` draw."""
        # Many bags and many trees to a bag are both needed for a steady variance.
        shared_by = min(round((1.25 * n_trees) ** 0.5), n_trees // _FEWEST_BAGS)
        return cls(**vars(even), shared_by=max(shared_by, 2))

    def roles(self, seed: int, trees: range) -> Roles:
        """What each row is to each of some trees, as an array of trees by rows."""
        roles, stream = np.empty((len(trees), self.n_units), np.int8), np.empty(1, np.uint64)
        seeds, in_bag = (seed, second_seed(seed)), np.empty(self.n_units, np.int8)
        _deal(seeds, trees.start, self.shared_by, stream, in_bag, roles)
        return self._by_row(roles)

    def batch_counts(self, seed: int, members: range) -> Ints:
        """The rows that some trees split on."""
        return (self.roles(seed, members) == SPLITS).astype(np.int32)

    def batch_left_out(self, seed: int, members: range) -> Bools:
        """The rows that some trees never see."""
        return self.roles(seed, members) == LEFT_OUT


@kernel
def _deal(
    seeds: tuple[int, int], first: int, shared_by: int, stream: Stream, in_bag: Roles, roles: Roles
) -> None:
    n_units = len(in_bag)
    for tree in range(first, first + len(roles)):
        if tree == first or tree % shared_by == 0:
            for unit in range(n_units):
                in_bag[unit] = LEFT_OUT
            start_stream(stream, seeds[0], tree // shared_by, ROWS)
            _take_half(stream, in_bag, n_units, LEFT_OUT, in_bag)
        start_stream(stream, seeds[1], tree, ROWS)
        _take_half(stream, in_bag, (n_units + 1) // 2, HELD_BACK, roles[tree - first])


@inline
def _take_half(stream: Stream, before: Roles, n_left: int, role: int, after: Roles) -> None:
    """Give the next role to half of the ``n_left`` units that have a role, rounded up.

    Taking each with the chance wanted / left makes all halves equally likely.
    """
    n_wanted = (n_left + 1) // 2
    for unit in range(len(before)):
        may_be_taken = before[unit] == role
        is_taken = may_be_taken & (random_below(stream, n_left) < n_wanted)
        after[unit] = before[unit] + is_taken
        n_wanted -= is_taken
        n_left -= may_be_taken
