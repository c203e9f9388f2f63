"""Random numbers for kernels: SplitMix64 (Steele, Lea and Flood, 2014).

A stream is one word of state in an array. It depends only on a seed, a member's index and what
the numbers are for, which is why threads, warm starts and clusters all grow the same forest.
"""

import numpy as np
from numpy.typing import NDArray

from dendrum._jit import inline
from dendrum.simd import lanes

Stream = NDArray[np.uint64]

# What a stream is for. A fifth purpose would be the next member's first, and a wider spacing would
# change the rows of saved models, so any other takes a seed of its own from `second_seed`.
ROWS, LEVELS, SPLITS, PERMUTATIONS = range(4)

# The random bits in each of `random_lanes`.
LANE_BITS = 24

_STEP = np.uint64(0x9E3779B97F4A7C15)


def second_seed(seed: int) -> int:
    """A seed whose streams have nothing in common with those of ``seed``."""
    return seed ^ 0x5851F42D4C957F2D


@inline
def _scramble(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inline
def start_stream(stream: Stream, seed: int, index: int, purpose: int) -> None:
    """Put a stream at the start of the numbers that member ``index`` uses for one purpose."""
    # Scrambling the seed first keeps member 1 of seed 0 apart from member 0 of seed 1.
    stream[0] = _scramble(_scramble(np.uint64(seed) + _STEP) + np.uint64(4 * index + purpose))


@inline
def random_word(stream: Stream) -> np.uint64:
    """64 random bits."""
    stream[0] += _STEP
    return _scramble(stream[0])


@inline
def random_fraction(stream: Stream) -> float:
    """A uniform number in [0, 1)."""
    return np.int64(random_word(stream) >> np.uint64(11)) * 2.0**-53


@inline
def fraction_ahead(stream: Stream, n_skipped: int) -> float:
    """The `random_fraction` that would come after some others. The stream stays where it is."""
    word = _scramble(stream[0] + np.uint64(n_skipped + 1) * _STEP)
    return np.int64(word >> np.uint64(11)) * 2.0**-53


@inline
def random_below(stream: Stream, bound: int) -> int:
    """A uniform integer in [0, bound)."""
    return int(random_fraction(stream) * bound)


@inline
def random_lanes(stream: Stream) -> lanes.Lanes:
    """16 uniform integers below ``2 ** LANE_BITS``, which are hashes of one random word."""
    word = lanes.numbers_wide() * 0x61C88647 + np.int64(random_word(stream) >> np.uint64(33))
    word = (word ^ ((word >> 16) & 0xFFFF)) * 0x21F0AAAD
    word = (word ^ ((word >> 15) & 0x1FFFF)) * 0x735A2D97
    return (word >> (32 - LANE_BITS)) & (2**LANE_BITS - 1)


@inline
def random_lots(stream: Stream) -> lanes.Lanes:
    """16 lots of 16 bits, which each end in the four bits of their lane's number."""
    numbers, word = lanes.convert(lanes.numbers_wide(), np.uint16), np.int64(random_word(stream))
    lots = numbers * 0x9E37 + word
    lots = (lots ^ (lots >> 8)) * 0x88B5 + (word >> 16)
    lots = (lots ^ (lots >> 7)) * 0xDB2D
    return (lots & 0xFFF0) | numbers
