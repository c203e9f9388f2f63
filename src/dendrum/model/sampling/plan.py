"""Which rows each member of an ensemble learns from.

unit
    What is drawn: a row, or a whole group of rows. Rows of weight zero are in no unit.
stratum
    Units with a number of draws of their own: one class, or else all the units. Units are
    numbered stratum by stratum.

Weights must act on the draw, since a leaf of one class predicts the same whatever its rows weigh.
But drawing by weight alone would put a heavy row in every tree, and leave no tree to test it on.
So a weighted draw has three steps:

1. Draw evenly, as if there were no weights. That leaves out every row equally often.
2. Of the rows drawn, keep those above the typical weight. Keep a lighter one with a chance in
   proportion to its weight.
3. Share the draws out again among the rows kept, so that a row's expected count is in proportion
   to its weight.

That relies on other rows to stand in for one that is left out, and two kinds of table have none.
A row with a large share of the weight is *certain*, as in a survey: every member has it. And in a
table of counts, what is drawn is the *individuals* that were counted. A row is then out of bag
where its first individual is, just as that one would be in the long form of the table.

A saved model finds its out-of-bag rows by drawing again, so no step here may ever change.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum.model.sampling.drawing import Scratch, Weighing, draw_by_weight, draw_evenly
from dendrum.model.sampling.randomness import second_seed

# The share of the rows that a bootstrap draws, 1 - 1/e.
_IN_BAG = 0.632
# A row this much lighter than another is never drawn beside it. Any less might underflow.
_LIGHTEST = 1e-100
# A row's first few individuals are drawn one by one. Chance would hardly change the number of the
# rest, so they count as expected, up to a limit that keeps counts small. Factors make up for it.
_DRAWN_INDIVIDUALS, _MOST_INDIVIDUALS = 4, 64


@dataclass(frozen=True, eq=False)
class Sampling:
    """The plan of a draw. With a seed and a member's index, it gives that member's rows.

    Attributes
    ----------
    n_rows, n_units
        The number of rows, those of weight zero included, and of units.
    replace
        Whether a unit can be drawn again.
    sizes, draws
        The units in each stratum, and the draws from it.
    units
        The unit of each row, or ``n_units`` if it has none. None if each row is its own.
    chances
        How likely each unit is to be drawn, relative to the others. None if all are alike.
    weights
        Each row's weight, for a weighted draw. The largest is 1. None for an even draw.
    thinning
        The typical weight of step 2, as a multiple of the mean weight.
    balanced_labels
        Each row's classes, if each member weighs the classes of its own even draw equally.
    kept_classes
        Each row's class, if step 2 must leave a row of each.
    certain
        The rows that every member has, once each.
    individuals
        In a table of counts, the individuals of each row.
    factors
        With either of those, the weight that one draw of each row has.
    """

    n_rows: int
    n_units: int
    replace: bool
    sizes: Longs
    draws: Longs
    units: Ints | None = None
    chances: Floats | None = None
    weights: Floats | None = None
    thinning: float = 1.0
    balanced_labels: Ints | None = None
    kept_classes: Ints | None = None
    certain: Bools | None = None
    individuals: Ints | None = None
    factors: Floats | None = None

    @property
    def leaves_rows_out(self) -> bool:
        """Whether members differ in their rows, so that some are out of bag."""
        return self.replace or bool((self.draws < self.sizes).any())

    @property
    def most_draws(self) -> int:
        """The most that a member's counts can add up to."""
        n_draws = int(self.draws.sum())
        if self.individuals is not None:
            return n_draws * _MOST_INDIVIDUALS
        if self.units is not None:
            n_draws *= int(np.bincount(self.units)[: self.n_units].max())
        return n_draws + (0 if self.certain is None else int(self.certain.sum()))

    def draws_like(self, other: "Sampling") -> bool:
        """Whether another plan is the same, so that a seed gives the same rows under both."""
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))

    def counts(self, seed: int, index: int) -> Ints:
        """How often member ``index`` draws each row."""
        return self.batch_counts(seed, range(index, index + 1))[0]

    def batch_counts(self, seed: int, members: range) -> Ints:
        """The `counts` of several members, as members by rows."""
        counts = self._drawn(seed, members)
        if self.individuals is not None:
            counts += self._other_individuals(self.individuals, seed, members)
        return counts

    def left_out(self, seed: int, index: int) -> Bools:
        """Which rows are out of bag for member ``index``: it drew nothing of their unit."""
        return self.batch_left_out(seed, range(index, index + 1))[0]

    def batch_left_out(self, seed: int, members: range) -> Bools:
        """What several members have `left_out`, as members by rows."""
        counts = self._drawn(seed, members)
        if self.weights is None or self.units is None:
            return counts == 0
        return np.array([(np.bincount(self.units, own) == 0)[self.units] for own in counts])

    def weighted(self, weights: Floats | None, labels: Ints | None, balance: bool) -> "Sampling":
        """The weighted form of an even plan. ``labels`` has a column of classes for each output.

        With ``balance``, each member also gives its classes equal weight.
        """
        weights = np.ones(self.n_rows) if weights is None else weights
        kept = weights > 0
        if np.ptp(weights[kept]) == 0 and not balance:
            return self
        weights = _relative(weights)
        if labels is None:
            return replace(self, weights=weights)
        balanced = labels if balance else None
        thinning = _thinning(_balance(weights, balanced, kept)[kept], labels[kept])
        return replace(self, weights=weights, thinning=thinning, balanced_labels=balanced)

    def weighted_around(self, certain: Bools, weights: Floats, labels: Ints | None) -> "Sampling":
        """The `weighted` form of an even plan in which every member has the ``certain`` rows."""
        weights = _relative(weights)
        rates = self._by_row(np.r_[np.repeat(self.draws / self.sizes, self.sizes), 0])
        others = weights[~certain & (weights > 0)]
        usual = others[0] if np.ptp(others) == 0 else others.mean()
        plan = self.weighted(np.where(certain, usual, weights), labels, balance=False)
        return replace(plan, certain=certain, factors=np.where(certain, weights * rates / usual, 1))

    def counting(self, individuals: Floats, weights: Floats) -> "Sampling":
        """The form of an even plan for rows that each stand for a number of ``individuals``."""
        plan = replace(
            self, individuals=np.minimum(individuals, _MOST_INDIVIDUALS).astype(np.int32)
        )
        assert plan.individuals is not None
        drawn = np.minimum(plan.individuals, _DRAWN_INDIVIDUALS) * self._rate
        expected = drawn + self._undrawn_individuals(plan.individuals)
        return replace(plan, factors=weights * self._rate / np.where(expected, expected, 1))

    @property
    def _rate(self) -> float:
        """How often the average unit is drawn."""
        return float(self.draws.sum() / self.n_units)

    def _drawn(self, seed: int, members: range) -> Ints:
        counts, streams = self._drawn_evenly(seed, members)
        if self.weights is not None:
            self._draw_by_weight(self.weights, streams, counts)
        if self.certain is not None:
            counts[:, self.certain] = 1
        return counts

    def _drawn_evenly(self, seed: int, members: range) -> tuple[Ints, NDArray[np.uint64]]:
        indices = np.arange(members.start, members.stop, dtype=np.int64)
        counts = np.zeros((len(members), self.n_units + (self.units is not None)), np.int32)
        streams = np.empty((len(members), 1), np.uint64)
        if self.chances is not None:
            for index, own in zip(indices.tolist(), counts, strict=True):
                self._draw_by_chances(self.chances, np.random.default_rng([seed, index]), own)
        elif self.leaves_rows_out or self.weights is not None:
            draw_evenly(seed, indices, self.replace, self.sizes, self.draws, streams, counts)
        else:
            counts[:, : self.n_units] = 1
        return self._by_row(counts), streams

    def _draw_by_weight(self, weights: Floats, streams: NDArray[np.uint64], counts: Ints) -> None:
        units, classes = (
            np.empty(0, np.int32) if codes is None else np.require(codes, np.int32, ["C", "W"])
            for codes in (self.units, self.kept_classes)
        )
        luckiest = np.empty(classes.max(initial=-1) + 1, np.int64)
        scratch = Scratch(np.empty(self.n_rows, np.int32), np.empty(self.n_rows), luckiest)
        # Members that balance their own classes each have their own weights.
        step = len(counts) if self.balanced_labels is None else 1
        for first in range(0, len(counts), step):
            own = _balance(weights, self.balanced_labels, counts[first])
            part = slice(first, first + step)
            weighing = Weighing(own, float(self.thinning), int(self.n_units), units, classes)
            draw_by_weight(weighing, streams[part], scratch, counts[part])

    def _other_individuals(self, individuals: Ints, seed: int, members: range) -> Ints:
        """The draws of all but the first individual of each row."""
        counts = self._undrawn_individuals(individuals)
        for place in range(1, _DRAWN_INDIVIDUALS):
            drawn = self._drawn_evenly(second_seed(seed) ^ place, members)[0]
            counts = counts + drawn * (individuals > place)
        return counts

    def _undrawn_individuals(self, individuals: Ints) -> Ints:
        return (np.maximum(individuals - _DRAWN_INDIVIDUALS, 0) * self._rate).astype(np.int32)

    def _by_row(self, by_unit: NDArray[Any]) -> NDArray[Any]:
        if self.units is None:
            return by_unit[..., : self.n_rows]
        return by_unit.take(self.units, axis=-1)

    def _draw_by_chances(self, chances: Floats, random: np.random.Generator, counts: Ints) -> None:
        for stop, size, draws in zip(self.sizes.cumsum(), self.sizes, self.draws, strict=True):
            stratum = slice(stop - size, stop)
            shares = chances[stratum] / chances[stratum].sum()
            drawn = random.choice(size, draws, self.replace, shares)
            counts[stratum] = np.bincount(drawn, minlength=size)


def _relative(weights: Floats) -> Floats:
    return np.maximum(weights / weights.max(), _LIGHTEST) * (weights > 0)


def _balance(weights: Floats, labels: Ints | None, counts: NDArray[Any]) -> Floats:
    """The weights, each divided by the count of its row's class if there are ``labels``."""
    if labels is None:
        # An unpickled array may be read-only, which would compile the kernel again.
        return weights if weights.flags.writeable else weights.copy()
    for codes in labels.T:
        weights = weights / np.maximum(np.bincount(codes, counts), 1)[codes]
    return weights


def _thinning(weights: Floats, labels: Ints) -> float:
    """The root mean square of the classes' mean weights, over the mean weight.

    A heavy class can be in only 63% of the trees, where a draw by weight alone would have it in
    all. Keeping fewer rows of the light classes, by up to that share, makes up for it. Weights
    that vary only within the classes give 1.
    """
    spreads = []
    for codes in labels.T:
        means = np.bincount(codes, weights / weights.mean()) / np.maximum(np.bincount(codes), 1)
        spreads.append(np.sqrt(np.mean(means[codes] ** 2)))
    return float(min(max(spreads), 1 / _IN_BAG))
