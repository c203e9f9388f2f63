"""Which rows each isolation tree draws."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum.model.sampling.plan import Sampling
from dendrum.model.sampling.strata import plan_sampling

# A tree needs only a few hundred rows, but the engine bins all that it is given. So a batch of
# trees draws from a random pool of rows, which is this many times the size of one tree's sample.
_BATCH_TREES, _POOL_SAMPLES = 128, 32
# What a random generator is for.
FOR_POOL, FOR_FEATURES, FOR_TARGET, FOR_LEVELS = range(1, 5)


class Samples(NamedTuple):
    """Each tree draws ``size`` of the ``n_rows``, with chances in proportion to any ``weights``."""

    seed: int
    n_rows: int
    size: int
    replace: bool
    weights: Floats | None

    def equals(self, other: "Samples") -> bool:
        """Whether another plan draws the same rows."""
        pairs: Any = zip(self, other, strict=True)
        return all(np.array_equal(*pair) for pair in pairs)

    def batches(self, trees: range) -> Iterator[tuple[list[int], Longs, Sampling]]:
        """Yield the indices of some trees, their pool of rows, and their draw from that pool."""
        n_pooled = min(self.n_rows, _POOL_SAMPLES * self.size)
        for number, batch in groupby(trees, lambda index: index // _BATCH_TREES):
            if self.weights is not None:
                # A pool might miss the few rows that have most of the weight.
                pool = np.flatnonzero(self.weights)
            else:
                random = np.random.default_rng([self.seed, number, FOR_POOL])
                pool = np.sort(random.choice(self.n_rows, n_pooled, replace=False))
            chances = None if self.weights is None else self.weights[pool]
            sampling = plan_sampling(
                len(pool), replace=self.replace, max_samples=self.size, chances=chances
            )
            yield list(batch), pool, sampling

    def rows(self, trees: range) -> Iterator[Longs]:
        """Yield the rows that each tree draws, in order and with their repeats."""
        for batch, pool, sampling in self.batches(trees):
            for index in batch:
                yield np.repeat(pool, sampling.counts(self.seed, index))
