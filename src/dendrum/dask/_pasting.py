"""Fitting on a table that no worker can hold, by pasting (Breiman, 1999).

sample
    The rows that a batch of trees draws from. Each partition is shuffled and dealt out to the
    samples in turn, so every sample has the same share of it, and all rows get used before any is
    used again.
round
    One pass over the table, which makes a sample for each worker thread. Only the current round's
    samples are in memory.
watched rows
    A few random rows that the client holds, to score the forest. They may be in samples too, so
    each tree reports which of them it drew.
key
    A number for what a tree draws, which is a row or a group, that is the same in every round.
"""

import hashlib
import math
import operator
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from distributed import Future

from dendrum._arrays import Bools, Longs
from dendrum._parameters import is_fraction, is_integer
from dendrum.dask._cluster import collect_trees, find_workers, results_in_order, split_trees
from dendrum.dask._partitions import PartitionedTable, Reader, Rows
from dendrum.engine.grow.training import TrainingSet, grow_forest
from dendrum.engine.params import TreeParams
from dendrum.estimators.trees.forest import BaseForest
from dendrum.estimators.trees.specs import spec_of
from dendrum.fitting.data import Data
from dendrum.fitting.draws import draw_seed
from dendrum.fitting.forest import finish_forest, grow_trees, prepare_forest
from dendrum.fitting.jobs import Job
from dendrum.fitting.spec import ForestSpec
from dendrum.model.draw import DrawRule, digest_training
from dendrum.model.holder import install
from dendrum.model.sampling.plan import Sampling
from dendrum.model.trees.forest import Forest
from dendrum.oob.sums import OutOfBag
from dendrum.schema.cells import to_level
from dendrum.schema.limits import MAX_ROWS
from dendrum.schema.vectors import from_array, to_factor

# This many rows measure an accuracy to within 0.003, 19 times in 20.
MOST_WATCHED_ROWS = 100_000
_FEWEST_ROWS = 100
_FEWEST_SAMPLES = 4
# Every round reads the whole table, so only a cluster with more threads makes more samples.
_USUAL_MOST_SAMPLES = 16
# For each row: the scratch for ranking a column and growing a tree, and that tree itself.
_SCRATCH_BYTES = 200
# Trees that drew all of one sample without replacement would be much alike.
_MOST_PASTED = 0.8
# Twice as many draws as rows reach 86% of a sample, where the usual bootstrap reaches 63%.
_MOST_BOOTSTRAPPED = 2.0
_SAMPLES, _WATCHED = range(2)


class ClusterFit(NamedTuple):
    """The rows that the client held, their OOB sums, and the rows of the table and of a sample."""

    data: Data
    oob: OutOfBag | None
    n_rows: int
    sample_rows: int


def bytes_per_row(spec: ForestSpec, table: PartitionedTable) -> int:
    """About the most memory that a row costs the thread that learns from it."""
    encoded = -(-table.n_bytes // table.n_rows)
    n_cells = min(len(table.reader.known[0].columns), encoded)
    # Any search but a histogram's has wider codes, and keeps every distinct value.
    ranked = n_cells * (2 if spec.tree.search == "histogram" else 20)
    # The pieces of a sample are still there while they are joined.
    return 2 * encoded + ranked + _SCRATCH_BYTES


def fit_on_samples(forest: BaseForest, table: PartitionedTable, sample_rows: int) -> ClusterFit:
    """Fit a forest whose trees each see at most ``sample_rows`` of the table."""
    spec = spec_of(forest)
    _refuse_impossible(spec, sample_rows)
    sample_rows = min(sample_rows, table.n_kept, MAX_ROWS // 2)
    previous = spec.previous
    seed = previous.draw.seed if previous and previous.draw else draw_seed(spec.random_state)
    pasting = _Pasting(spec, table, _Deal(seed, _SAMPLES, sample_rows / table.n_kept))
    job = pasting.job
    trees, oob = grow_trees(spec, job, partial(collect_trees, pasting.batches))
    record = finish_forest(spec, job, trees, oob)
    # Predictions for rows that the user can't identify would only mislead.
    install(forest, replace(record, oob=record.oob and record.oob._replace(predictions=None)))
    return ClusterFit(job.data, oob, table.n_rows, sample_rows)


def _refuse_impossible(spec: ForestSpec, sample_rows: int) -> None:
    if sample_rows < _FEWEST_ROWS:
        raise ValueError(
            f"The memory budget holds only {sample_rows} rows of X, too few to learn from. "
            "Raise memory_budget, or give the workers more memory."
        )
    if spec.keeps_leaf_rows:
        raise ValueError(
            "A quantile forest keeps all its training rows, but X is past the memory budget. "
            "Fit it on a part of X, or use RandomForestRegressor and its predict_interval."
        )
    if spec.n_kept and spec.needs_out_of_bag:
        raise ValueError(
            "With warm_start and X past the memory budget, there is no telling which rows the "
            "earlier trees have seen, so oob_score and n_estimators='auto' can't be used."
        )


class _Piece(NamedTuple):
    """What one partition gives to one sample."""

    rows: Rows
    keys: Longs


@dataclass(frozen=True)
class _Deal:
    """How rows go to samples, each of which gets a ``share`` of those that have weight."""

    seed: int
    stream: int
    share: float

    def __call__(
        self, reader: Reader, number: int, partition: Sequence[Any], samples: range
    ) -> list[Any]:
        """A partition's piece of each of the samples, and then its digest."""
        rows = reader.read(number, partition)
        random = np.random.default_rng([self.stream, number, self.seed])
        kept = len(rows.targets) if rows.weights is None else np.flatnonzero(rows.weights)
        order = random.permutation(kept)
        # Rounding at random gives even a partition of one row its fair chance.
        ends = np.arange(samples.start, samples.stop + 1) * self.share * len(order)
        ends = (ends + random.random()).astype(np.int64)
        pieces = []
        for places in map(np.arange, ends[:-1], ends[1:]):
            chosen = np.sort(order[places % max(len(order), 1)])
            taken = rows.take(chosen)
            keys = (number << 32) + chosen if taken.groups is None else _group_keys(taken.groups)
            pieces.append(_Piece(taken, keys))
        return [*pieces, digest_training(rows.matrix, rows.targets, rows.weights, None)]


def _group_keys(groups: Any) -> Longs:
    codes, values, *_ = to_factor(from_array(groups))
    hashes = (hashlib.blake2b(repr(to_level(value)).encode(), digest_size=8) for value in values)
    return np.frombuffer(b"".join(one.digest() for one in hashes), "<i8")[codes]


def _prepare(
    spec: ForestSpec, reader: Reader, deal: _Deal, pieces: Sequence[_Piece]
) -> tuple[Job, Longs]:
    """Rank a sample, as the model would a table of its own, and list the keys of its rows."""
    data = reader.join([piece.rows for piece in pieces])
    rule = spec.draw._replace(max_samples=_draws_from_sample(spec.draw, data, deal.share))
    keys = np.concatenate([piece.keys for piece in pieces])
    return prepare_forest(replace(spec, draw=rule), data), keys


def _draws_from_sample(rule: DrawRule, sample: Data, share: float) -> Any:
    """``max_samples`` speaks of the whole table, but a tree can't have more than its sample."""
    wanted: Any = rule.max_samples
    most = _MOST_PASTED
    if rule.replace:
        wanted = 1.0 if wanted is None else wanted
        # A sample may have rows of every group, so more draws would leave few groups out of bag.
        most = _MOST_BOOTSTRAPPED if sample.groups is None else 1.0
    if is_integer(wanted):
        return min(wanted, int(most * len(sample.targets)))
    if is_fraction(wanted) and wanted > 0:
        return min(wanted / share, max(wanted, most))
    return wanted


@dataclass(frozen=True)
class _Sample:
    """A ranked sample. For each watched row, ``twins`` has a row of it with the same key, or -1."""

    training: TrainingSet
    settings: TreeParams
    twins: Longs

    def grow(self, trees: range) -> tuple[Forest, list[Bools]]:
        """Some trees, and for each the watched rows that it drew."""
        sampling, seed = self.training.sampling, self.training.seed
        drawn = [~sampling.left_out(seed, t)[self.twins] & (self.twins >= 0) for t in trees]
        return grow_forest(self.training, self.settings, trees, n_threads=1), drawn


def _rank_sample(
    pieces: Sequence[_Piece], spec: ForestSpec, reader: Reader, deal: _Deal, watched: Longs
) -> _Sample:
    job, keys = _prepare(spec, reader, deal, pieces)
    order = np.argsort(keys)
    nearest = order[np.searchsorted(keys, watched, sorter=order) % len(keys)]
    return _Sample(job.training, job.params, np.where(keys[nearest] == watched, nearest, -1))


class _Pasting:
    """Grows trees round by round. Its ``job`` has the watched rows, and it is their draw."""

    # No row is sure to be in every tree's sample.
    certain = None

    def __init__(self, spec: ForestSpec, table: PartitionedTable, deal: _Deal) -> None:
        self._table, self._deal = table, deal
        self._spec = replace(spec, random_state=deal.seed, n_jobs=1, previous=None)
        self._scoring = spec.needs_out_of_bag
        self._drawn: dict[int, Bools] = {}
        n_trees = 100 if spec.sizes_itself else int(spec.n_estimators) - spec.n_kept
        n_threads = sum(worker.n_threads for worker in find_workers(table.client).values())
        n_samples = np.clip(1 / deal.share, _FEWEST_SAMPLES, max(_USUAL_MOST_SAMPLES, n_threads))
        self._trees_per_sample = max(1, math.ceil(n_trees / math.ceil(n_samples)))

        watch = _Deal(deal.seed, _WATCHED, min(deal.share, MOST_WATCHED_ROWS / table.n_kept))
        pieces, self._digests = zip(*results_in_order(table.scan(watch, range(1))), strict=True)
        job, keys = _prepare(self._spec, table.reader, deal, pieces)
        self._watched = keys if self._scoring else keys[:0]
        self.job = job._replace(draw=replace(job.draw, sampling=cast(Sampling, self), digest=None))

    def batch_left_out(self, seed: int, trees: range) -> Bools:
        """Which watched rows each tree left out. `OutOfBag` asks once for each tree."""
        return ~np.array([self._drawn.pop(index) for index in trees])

    def batches(self, trees: range) -> Generator[Forest, None, None]:
        """Grow a range of trees, and yield them in order."""
        while trees:
            with closing(results_in_order(self._start_round(trees))) as found:
                for batch, drawn in found:
                    self._drawn.update(zip(trees, drawn, strict=False))
                    trees = trees[batch.n_trees :]
                    yield batch

    def _start_round(self, trees: range) -> Iterator[Future]:
        """Start on as many of the trees as one sample for each thread provides for."""
        client, size = self._table.client, self._trees_per_sample
        reader, deal, workers = self._table.reader, self._deal, find_workers(client)
        threads = [address for address, worker in workers.items() for _ in range(worker.n_threads)]
        samples = range(trees.start // size, trees[-1] // size + 1)[: len(threads)]
        dealt = self._table.scan(deal, samples)
        # As a task of its own, the recipe travels once for all the samples.
        recipe = client.submit(
            partial,
            _rank_sample,
            spec=self._spec,
            reader=reader,
            deal=deal,
            watched=self._watched,
            pure=False,
        )
        for place, sample in enumerate(samples):
            # Left to itself, Dask might bring several samples to one worker.
            homes = threads[place :: len(samples)]
            where = {"workers": set(homes), "allow_other_workers": True, "pure": False}
            pieces = client.map(operator.getitem, dealt, [place] * len(dealt), pure=False)
            ranked = client.submit(operator.call, recipe, pieces, **where)
            own = range(max(sample * size, trees.start), min((sample + 1) * size, trees.stop))
            for batch in split_trees(own, len(homes)):
                yield client.submit(_Sample.grow, ranked, batch, priority=-batch.start, **where)
        digests = client.map(operator.getitem, dealt, [-1] * len(dealt), pure=False)
        del dealt, pieces
        if tuple(results_in_order(digests)) != self._digests and self._scoring:
            raise ValueError(
                "The rows of X, or their order, change each time Dask computes them, as after a "
                "shuffle, so there is no telling which are out of bag. Write X to Parquet first, "
                "or fit without oob_score and n_estimators='auto'."
            )
