"""The rows of an experiment or of observed data: their features, outcomes and treatments."""

from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum.fitting.data import Data
from dendrum.fitting.ties import read_ties
from dendrum.model.ties import find_ties
from dendrum.schema.cells import Level, to_level
from dendrum.schema.levels import level_key, without_case_variants
from dendrum.schema.naming import listing
from dendrum.schema.notices import InputError, Option, Words, either
from dendrum.schema.targets import read_column, read_numbers
from dendrum.schema.vectors import Factor, find_levels

_UNTREATED = (
    *(0, "no", "n", "none", "control", "ctrl", "placebo", "sham", "usual care"),
    *("untreated", "holdout", "unexposed"),
)
_TREATED = (1, "yes", "y", "treated", "treatment", "treat", "intervention", "exposed")
# What surveys and registers write for "unknown".
_MARKERS = (-9999, -999, -99, -9, 9, 99, 999, 9999)
# Such a code lies this many times the range of the true amounts away from them.
_FAR = 3
_LEAST_UNITS, _LEAST_IN_AN_ARM = 8, 3
# Up to this many whole numbers may be the codes of arms, and not doses.
_MOST_CODES = 5
_MOST_OUTCOMES_COUNTED, _MOST_COUNTED = 20, 5_000_000


class Study(NamedTuple):
    """Checked training rows.

    ``treatment`` is 0 or 1 if there are two ``arms``, and otherwise an amount, which
    ``may_be_coded`` arms if it has a few values in steps of 1. ``propensity`` is its known mean for
    each row. Row ``i`` here is the user's row ``rows[i]``.
    """

    data: Data
    arms: tuple[Level, ...]
    treatment: Floats
    may_be_coded: bool
    propensity: Floats | None
    rows: Longs

    @property
    def outcome(self) -> Floats:
        """Each row's outcome."""
        return self.data.targets[:, 0]

    @property
    def weights(self) -> Floats:
        """Each row's weight, with a mean of 1."""
        weights = self.data.weights
        return np.ones(len(self.rows)) if weights is None else weights / weights.mean()

    @property
    def units(self) -> Ints:
        """Each row's unit, from 0: its group, its copies, or else the row alone."""
        assert self.data.groups is not None
        return self.data.groups

    @property
    def n_units(self) -> int:
        """The number of independent pieces of evidence."""
        return int(self.units.max()) + 1


def read_study(data: Data, treatment: Any, propensity: Any, treated: Any) -> Study:
    """Check the treatment and the propensity, and leave out the rows of weight zero."""
    n_rows, n_outputs = data.targets.shape
    if n_outputs > 1:
        raise ValueError(f"y has {n_outputs} columns, but a causal forest takes one outcome.")
    if treatment is None:
        raise ValueError("The treatment is missing: call fit(X, y, treatment).")
    rows = np.arange(n_rows) if data.weights is None else np.flatnonzero(data.weights)
    arms, amounts, may_be_coded = _read_treatment(treatment, n_rows, rows, treated)
    if propensity is not None:
        propensity = _read_propensity(propensity, n_rows, rows, bool(arms))
    study = Study(data, arms, amounts, may_be_coded, propensity, np.arange(n_rows))
    study = _find_units(study, rows)
    _check_size(study, "rows" if data.groups is None else "groups")
    return study


def _read_treatment(
    treatment: Any, n_rows: int, kept: Longs, treated: Any
) -> tuple[tuple[Level, ...], Floats, bool]:
    """The ``arms``, the ``treatment`` and ``may_be_coded`` of a `Study`."""
    factor = read_column(treatment, "treatment", n_rows)
    levels = [to_level(value) for value in factor.values]
    is_missing = np.array([level is None for level in levels] + [True])[factor.codes[kept]]
    if is_missing.any():
        raise ValueError(
            f"The treatment is missing in {np.count_nonzero(is_missing):,} row(s), first in row "
            f"{kept[is_missing.argmax()]}. Leave those rows out, or fill in what they had."
        )
    present = Factor(factor.codes[kept], factor.values, declared=True).present()
    spellings = find_levels(Factor(factor.codes, present))
    found = without_case_variants(factor, spellings)
    if factor.ordered:
        found = tuple(level for level in dict.fromkeys(levels) if level in set(found))
    if len(found) == 1:
        raise ValueError(
            f"Every row has the same treatment, {found[0]!r}. With one arm only, there is nothing "
            "to compare it with."
        )
    if len(found) == 2:
        arms = _order_arms(found, factor.ordered, treated)
        treated_as = {one for one in spellings if level_key(one) == level_key(arms[1])} - {arms[0]}
        is_treated = np.array([level in treated_as for level in levels])
        return arms, factor.spread(is_treated, np.float64), False
    is_number = not any(isinstance(level, str) for level in found)
    if treated is not None or not (factor.ordered or (is_number and not factor.declared)):
        raise ValueError(
            f"The treatment has {len(found)} arms ({listing(map(repr, found))}), but a causal "
            "forest compares two. Fit one for each arm, on its rows and those of the control. If "
            "the arms are amounts of one thing, give those as numbers."
        )
    if not is_number:
        steps = {level: step for step, level in enumerate(dict.fromkeys(levels))}
        return (), factor.spread(np.array([steps[level] for level in levels]), np.float64), False
    amounts = factor.spread(np.array(levels, np.float64), np.float64)
    if not np.isfinite(amounts[kept]).all():
        raise ValueError("The treatment contains infinity.")
    _refuse_marker(np.unique(amounts[kept]))
    return (), amounts, len(found) <= _MOST_CODES and bool((np.diff(np.array(found)) == 1).all())


def _refuse_marker(amounts: Floats) -> None:
    """Refuse a 9 beside 0 and 1, or a -99 among doses, which would pass for an extreme dose."""
    for marker, rest in (amounts[0], amounts[1:]), (amounts[-1], amounts[:-1]):
        is_far = np.abs(rest - marker).min() > _FAR * np.ptp(rest)
        if marker in _MARKERS and (is_far or marker < 0 <= rest[0]):
            raise ValueError(
                f"The treatment {marker:g} seems to mean that it is missing, since the others are "
                f"from {rest[0]:g} to {rest[-1]:g}. Leave those rows out, or fill in what they "
                "had. If it is a true amount, give the amounts in another unit."
            )


def _order_arms(arms: tuple[Level, ...], is_ordered: bool, treated: Any) -> tuple[Level, ...]:
    """The untreated and then the treated value. The alphabet has no say."""
    keys, names = [level_key(arm) for arm in arms], " and ".join(map(repr, arms))
    if treated is not None:
        if (key := level_key(to_level(treated) or 0)) not in keys:
            remedy: Words = "Set ", Option("treated"), " to one of them."
            raise InputError("unknown_arm", f"The arms are {names}, not {treated!r}.", remedy)
        return arms if key == keys[1] else arms[::-1]
    if not any(isinstance(arm, str) for arm in arms):
        return tuple(sorted(arms))
    first, second = ((key in _TREATED) - (key in _UNTREATED) for key in keys)
    if first == second and not is_ordered:
        remedy = "Say which, with ", *either(*(Option("treated", arm) for arm in arms)), "."
        raise InputError("unclear_arms", f"Either of {names} may be the treated arm.", remedy)
    return arms if first <= second else arms[::-1]


def _read_propensity(propensity: Any, n_rows: int, kept: Longs, has_arms: bool) -> Floats:
    values = read_numbers(propensity, "propensity", n_rows)
    wrong = kept[(values[kept] <= 0) | (values[kept] >= 1)]
    if has_arms and len(wrong):
        raise ValueError(
            f"A propensity must be above 0 and below 1, but row {wrong[0]} has "
            f"{values[wrong[0]]:g}. A row that was sure of its arm has no overlap with the other."
        )
    return values


def _find_units(study: Study, kept: Longs) -> Study:
    """The ``kept`` rows in their units. A table of counts becomes the rows that it counts."""
    data, groups, weights = study.data, study.data.groups, study.data.weights
    if groups is None:
        facts = np.column_stack([study.outcome, study.treatment])
        has_classes = len(np.unique(study.outcome[kept])) <= _MOST_OUTCOMES_COUNTED
        ties = read_ties(data.matrix, facts, weights, has_classes)
        if ties == "counts" and weights is not None and not (weights % 1).any():
            kept, weights = _repeat(weights), None
        elif ties in ("counts", "together"):
            groups = find_ties(data.matrix)
    units = (
        np.arange(len(kept)) if groups is None else np.unique(groups[kept], return_inverse=True)[1]
    )
    study = study._replace(data=data._replace(weights=weights, groups=units.astype(np.int32)))
    return study if np.array_equal(kept, study.rows) else _take(study, kept)


def _repeat(counts: Floats) -> Longs:
    if counts.sum() > _MOST_COUNTED:
        raise ValueError(
            f"The weights of this table of counts add up to {counts.sum():,.0f} rows, but the "
            f"limit is {_MOST_COUNTED:,}. Divide them, and round them to whole numbers."
        )
    return np.repeat(np.arange(len(counts)), counts.astype(np.int64))


def _take(study: Study, rows: Longs) -> Study:
    data = study.data
    weights, propensity = (
        None if part is None else part[rows] for part in (data.weights, study.propensity)
    )
    data = data._replace(matrix=data.matrix[rows], targets=data.targets[rows], weights=weights)
    return study._replace(
        data=data, treatment=study.treatment[rows], propensity=propensity, rows=rows
    )


def _check_size(study: Study, noun: str) -> None:
    if (n_units := study.n_units) < _LEAST_UNITS:
        raise ValueError(f"A causal forest needs at least {_LEAST_UNITS} {noun}, not {n_units}.")
    for code, arm in enumerate(study.arms):
        if (n_units := len(np.unique(study.units[study.treatment == code]))) < _LEAST_IN_AN_ARM:
            raise ValueError(
                f"Each arm needs at least {_LEAST_IN_AN_ARM} {noun}, but the arm {arm!r} has only "
                f"{n_units}."
            )
