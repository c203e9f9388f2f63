"""Floating-point numbers as fractions, without losing a bit.

A mean of prices looks like 52 random bits, but it is a small sum over the leaf's weight. So is a
class's share, a variance is a whole number over the weight's square, and a threshold between two
measurements is a short decimal. Each is stored as the whole number ``number * weight * scale``,
and the few steps from one float to the next that the quotient misses it by.
"""

from typing import Any

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum.model.stored.fields import Fields, require, within

_SAMPLE_SIZE = 20_000
# Compression leaves little of a float but its significand, less any zeros that it ends in.
_PLAIN_BITS = 52


@np.errstate(all="ignore")
def as_fractions(
    numbers: Floats, weights: Floats, choices: Longs, groups: Ints | None = None
) -> dict[str, Any]:
    """Each group's numbers at the best of some scales, or with scale 0 as they are."""
    groups = np.zeros(len(numbers), np.int32) if groups is None else groups
    sample = slice(None, None, len(numbers) // _SAMPLE_SIZE + 1)
    bits = numbers[sample].view(np.uint64)
    costs = [np.maximum(_PLAIN_BITS - np.bitwise_count(~bits & (bits - 1)).astype(float), 0)]
    for scale in choices:
        parts = _split(numbers[sample], weights[sample] * scale)
        costs.append(np.log2(2 * np.abs(parts, dtype=float) + 1).sum(axis=0))
    n_groups = groups.max(initial=0) + 1
    totals = [np.bincount(groups[sample], cost, n_groups) for cost in costs]
    scales = np.r_[0, choices][np.argmin(totals, axis=0)]

    scaled = scales[groups] > 0
    numerators, misses = _split(numbers[scaled], (weights * scales[groups])[scaled])
    return {"scales": scales, "numerators": numerators, "misses": misses, "plain": numbers[~scaled]}


@np.errstate(all="ignore")
def from_fractions(fields: Fields, weights: Floats, groups: Ints | None = None) -> Floats:
    """The reverse of `as_fractions`."""
    groups = np.zeros(len(weights), np.int32) if groups is None else groups
    scales = fields.array("scales", np.int64, None)
    require(within(groups, 0, len(scales) - 1), "a scale is missing")
    scales = scales[groups]
    scaled = scales > 0
    n_scaled = int(np.count_nonzero(scaled))
    numerators = fields.array("numerators", np.int64, n_scaled)
    misses = fields.array("misses", np.int64, n_scaled)
    numbers = np.empty(len(weights))
    numbers[scaled] = (_quotient_bits(numerators, (weights * scales)[scaled]) + misses).view(float)
    numbers[~scaled] = fields.array("plain", np.float64, len(weights) - n_scaled)
    return numbers


def _split(numbers: Floats, denominators: Floats) -> tuple[Longs, Longs]:
    rounded = np.rint(numbers * denominators)
    numerators = np.where(abs(rounded) < 2**53, rounded, 0).astype(np.int64)
    return numerators, numbers.view(np.int64) - _quotient_bits(numerators, denominators)


def _quotient_bits(numerators: Longs, denominators: Floats) -> Longs:
    # Division rounds alike on every machine, but the bits of 0 / 0 differ.
    return np.where(numerators == 0, 0.0, numerators / denominators).view(np.int64)
