"""Planning an even draw: its units, its strata, and the number of draws from each."""

import numpy as np

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._parameters import ParameterError, check_choice, is_fraction, is_integer
from dendrum.model.sampling.plan import Sampling

SCHEMES = ("uniform", "stratified", "balanced")
MOST_DRAWS = 2**31 - 1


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
