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

A saved model finds its out-of-bag rows by drawing again, so no step here may ever change.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._jit import kernel
from dendrum._parameters import ParameterError, check_choice, is_fraction, is_integer
from dendrum.engine.randomness import (
    ROWS,
    Stream,
    random_below,
    random_fraction,
    second_seed,
    start_stream,
)

SCHEMES = ("uniform", "stratified", "balanced")
MOST_DRAWS = 2**31 - 1
# The share of the rows that a bootstrap draws, 1 - 1/e.
_IN_BAG = 0.632
# A row this much lighter than another is never drawn beside it. Any less might underflow.
_LIGHTEST = 1e-100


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
    shared_by
        The consecutive members that share one draw, so that their spread shows its noise.
    honest
        Whether a member splits on a random half of its draw, and holds the other half back.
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
    shared_by: int = 1
    honest: bool = False

    @property
    def leaves_rows_out(self) -> bool:
        """Whether members differ in their rows, so that some are out of bag."""
        return self.replace or bool((self.draws < self.sizes).any())

    def draws_like(self, other: "Sampling") -> bool:
        """Whether another plan is the same, so that a seed gives the same rows under both."""
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))

    def counts(self, seed: int, index: int) -> Ints:
        """How often member ``index`` draws each row, to choose its splits."""
        counts = self._drawn(seed, index // self.shared_by)
        return counts * self._splitting_half(seed, index, counts) if self.honest else counts

    def held_back(self, seed: int, index: int) -> Ints:
        """How often an honest member draws each row to fill its leaves, and not to split."""
        counts = self._drawn(seed, index // self.shared_by)
        return counts * ~self._splitting_half(seed, index, counts)

    def _splitting_half(self, seed: int, index: int, counts: Ints) -> Bools:
        """The rows of a random half of the units that were drawn, rounded up."""
        drawn = np.flatnonzero(counts if self.units is None else np.bincount(self.units, counts))
        taken, stream = np.zeros(len(drawn), np.int32), np.empty(1, np.uint64)
        size = np.array([len(drawn)], np.int64)
        _draw(second_seed(seed), index, False, size, size - size // 2, stream, taken)
        half = np.zeros(self.n_units + 1, bool)
        half[drawn] = taken
        return self._by_row(half)

    def _drawn(self, seed: int, index: int) -> Ints:
        counts, stream = np.zeros(self.n_units + 1, np.int32), np.empty(1, np.uint64)
        if self.chances is not None:
            self._draw_by_chances(self.chances, np.random.default_rng([seed, index]), counts)
        elif self.leaves_rows_out:
            _draw(seed, index, self.replace, self.sizes, self.draws, stream, counts)
        else:
            counts[:-1] = 1
        counts = self._by_row(counts)
        if self.weights is not None:
            lots = np.empty(self.n_units + 1)
            _draw_fractions(stream, lots)
            # The rows of a group share a lot, so that they are kept together where they can be.
            weights = _balance(self.weights, self.balanced_labels, counts)
            _resample(weights, self.thinning, self._by_row(lots), lots[-1], counts)
        return counts

    def left_out(self, seed: int, index: int) -> Bools:
        """Which rows are out of bag for member ``index``: it drew nothing of their unit."""
        counts = self._drawn(seed, index // self.shared_by)
        if self.weights is None or self.units is None:
            return counts == 0
        return (np.bincount(self.units, counts) == 0)[self.units]

    def weighted(self, weights: Floats | None, labels: Ints | None, balance: bool) -> "Sampling":
        """The weighted form of an even plan. ``labels`` has a column of classes for each output.

        With ``balance``, each member also gives its classes equal weight.
        """
        weights = np.ones(self.n_rows) if weights is None else weights
        kept = weights > 0
        if np.ptp(weights[kept]) == 0 and not balance:
            return self
        weights = np.maximum(weights / weights.max(), _LIGHTEST) * kept
        if labels is None:
            return replace(self, weights=weights)
        balanced = labels if balance else None
        thinning = _thinning(_balance(weights, balanced, kept)[kept], labels[kept])
        return replace(self, weights=weights, thinning=thinning, balanced_labels=balanced)

    def _by_row(self, by_unit: NDArray[Any]) -> NDArray[Any]:
        return by_unit[:-1] if self.units is None else by_unit[self.units]

    def _draw_by_chances(self, chances: Floats, random: np.random.Generator, counts: Ints) -> None:
        for stop, size, draws in zip(self.sizes.cumsum(), self.sizes, self.draws, strict=True):
            stratum = slice(stop - size, stop)
            shares = chances[stratum] / chances[stratum].sum()
            drawn = random.choice(size, draws, self.replace, shares)
            counts[stratum] = np.bincount(drawn, minlength=size)


@kernel
def _draw(
    seed: int, index: int, replace: bool, sizes: Longs, draws: Longs, stream: Stream, counts: Ints
) -> None:
    start_stream(stream, seed, index, ROWS)
    first = 0
    for stratum in range(len(sizes)):
        size, wanted = sizes[stratum], draws[stratum]
        if replace:
            for _ in range(wanted):
                counts[first + random_below(stream, size)] += 1
        else:
            # Taking each unit with chance wanted / remaining makes all subsets equally likely.
            for unit in range(size):
                taken = random_below(stream, size - unit) < wanted
                counts[first + unit] = taken
                wanted -= taken
        first += size


@kernel
def _draw_fractions(stream: Stream, lots: Floats) -> None:
    for unit in range(len(lots)):
        lots[unit] = random_fraction(stream)


@kernel
def _resample(weights: Floats, thinning: float, lots: Floats, offset: float, counts: Ints) -> None:
    """Steps 2 and 3 of a weighted draw, which change ``counts`` but not their sum.

    ``lots`` and ``offset`` are uniform random numbers. The lots are used up as scratch.
    """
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


def plan_sampling(
    n_rows: int,
    *,
    replace: bool,
    max_samples: float | None = None,
    kept: Bools | None = None,
    groups: Ints | None = None,
    labels: Ints | None = None,
    scheme: str = "uniform",
    chances: Floats | None = None,
) -> Sampling:
    """Check and plan a draw.

    Parameters
    ----------
    n_rows
        The number of rows.
    replace
        True for the bootstrap, False for pasting.
    max_samples
        The rows to draw, or a share of the default number. Groups are drawn in the number that
        gives that many rows on average.
    kept
        The rows of non-zero weight. The draw is the one that these would get on their own.
    groups, labels
        Each row's group and class, as codes. Only ``scheme`` reads the labels, which may have a
        column for each output.
    scheme
        "stratified" draws each class in proportion, and at least once. "balanced" draws all
        classes equally often, by default as often as the rarest has units.
    chances
        Weights to draw by, for members that take none themselves.
    """
    check_choice("sampling", scheme, SCHEMES)
    rows = slice(None) if kept is None or kept.all() else np.flatnonzero(kept)
    n_kept = n_rows if isinstance(rows, slice) else len(rows)
    if n_kept == 0:
        raise ValueError("Every sample weight is zero, so there are no rows to learn from.")

    units = None
    sizes = np.array([n_kept])
    if groups is not None:
        units = _number_by_first_row(groups[rows])
        sizes[0] = units.max() + 1
    if scheme != "uniform":
        units, sizes = _stratify(units, _one_output(labels, scheme)[rows], scheme)
    n_units = int(sizes.sum())
    draws = _share_draws(sizes, max_samples, n_kept, replace, scheme)
    if chances is not None:
        chances = _unit_chances(chances[rows], units, n_units)

    unit_of_row = None
    if units is not None or n_kept < n_rows:
        unit_of_row = np.full(n_rows, n_units, np.int32)
        unit_of_row[rows] = np.arange(n_kept) if units is None else units
    return Sampling(n_rows, n_units, bool(replace), sizes, draws, unit_of_row, chances)


def _number_by_first_row(groups: Ints) -> Longs:
    # This way the draw doesn't depend on what the groups are called.
    _, firsts, codes = np.unique(groups, return_index=True, return_inverse=True)
    return _places(firsts)[codes]


def _places(keys: Longs) -> Longs:
    """Where a stable sort would put each key."""
    places = np.empty(len(keys), np.int64)
    places[np.argsort(keys, kind="stable")] = np.arange(len(keys))
    return places


def _one_output(labels: Ints | None, scheme: str) -> Ints:
    if labels is None or labels.size != len(labels):
        raise ValueError(f"sampling={scheme!r} needs a target with one class label for each row.")
    return labels.ravel()


def _stratify(groups: Longs | None, labels: Ints, scheme: str) -> tuple[Longs, Longs]:
    """The unit of each row, and the size of each stratum."""
    strata = _places(np.bincount(labels))[labels]
    if groups is not None:
        # A group counts under its rarest class, which is the one in danger of being missed.
        rarest = np.full(groups.max() + 1, strata.max())
        np.minimum.at(rarest, groups, strata)
        if scheme == "balanced" and (rarest[groups] != strata).any():
            raise ValueError(
                "sampling='balanced' can't balance the classes by drawing whole groups, since some "
                "groups hold several classes. Use sampling='stratified' with class weights."
            )
        strata = rarest
    units, sizes = _places(strata), np.bincount(strata)
    return units if groups is None else units[groups], sizes[sizes > 0]


def _share_draws(
    sizes: Longs, max_samples: float | None, n_kept: int, replace: bool, scheme: str
) -> Longs:
    """The number of draws from each stratum."""
    # The draws of a full sample, which are also the most that pasting can give.
    full = np.full_like(sizes, sizes.min()) if scheme == "balanced" else sizes
    n_full = int(full.sum())
    units_per_row = sizes.sum() / n_kept
    if max_samples is None:
        return full
    if not (is_integer(max_samples) or is_fraction(max_samples)) or max_samples <= 0:
        raise ParameterError("max_samples", "None, an int or a float above 0", max_samples)
    most = n_full if not replace else MOST_DRAWS
    limit = round(most / units_per_row) if is_integer(max_samples) else most / n_full
    if max_samples > limit:
        reason = "" if replace else " to draw without replacement (bootstrap=False)"
        raise ParameterError("max_samples", f"at most {limit}{reason}", max_samples)
    if is_integer(max_samples):
        total = round(max_samples * units_per_row)
    else:
        total = int(max_samples * n_full)
    if scheme == "balanced":
        return np.full_like(sizes, max(total // len(sizes), 1))
    return _apportion(total, sizes)


def _apportion(total: int, sizes: Longs) -> Longs:
    """Split a total in proportion to sizes, by largest remainder, giving each at least 1."""
    draws, remainders = np.divmod(total * sizes, sizes.sum())
    # Strata that would get nothing are served first, then the largest pay for any excess.
    remainders[draws == 0] = -1
    draws = np.maximum(draws, 1)
    draws[np.argsort(-remainders, kind="stable")[: max(total - draws.sum(), 0)]] += 1
    for _ in range(draws.sum() - max(total, len(sizes))):
        draws[draws.argmax()] -= 1
    return draws


def _unit_chances(weights: Floats, units: Longs | None, n_units: int) -> Floats | None:
    if weights.min() == weights.max():
        return None
    if units is None:
        return weights / weights.max()
    chances = np.empty(n_units)
    chances[units] = weights
    if (chances[units] != weights).any():
        raise ValueError(
            "The estimator takes no sample_weight, so weights can only decide how often a group "
            "is drawn. Give all the rows of a group the same weight."
        )
    return chances / weights.max()
