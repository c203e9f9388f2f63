"""Choosing how to fit, and the way for a table that fits: rank it here, and grow it everywhere."""

import operator
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from functools import partial
from typing import Any

from dask import is_dask_collection
from dask.utils import parse_bytes
from distributed import Client, Future
from distributed.system import MEMORY_LIMIT

from dendrum._parameters import ParameterError, is_integer
from dendrum.dask._cluster import (
    collect_trees,
    connect,
    find_workers,
    results_in_order,
    split_trees,
)
from dendrum.dask._partitions import open_table
from dendrum.dask._pasting import ClusterFit, bytes_per_row, fit_on_samples
from dendrum.engine.grow.training import grow_forest
from dendrum.estimators.trees.forest import BaseForest
from dendrum.estimators.trees.specs import read_forest_data, spec_of
from dendrum.fitting.data import Data
from dendrum.fitting.forest import finish_forest, grow_trees, prepare_forest
from dendrum.fitting.jobs import Job
from dendrum.model.holder import install
from dendrum.model.trees.forest import Forest

_MOST_SENDINGS = 4


def fit(
    forest: BaseForest, arguments: tuple[Any, ...], client: Any, memory_budget: Any
) -> ClusterFit:
    """Fit a forest. ``arguments`` are X, y, the weights and the groups."""
    if not isinstance(forest, BaseForest):
        raise TypeError(
            "Only Dendrum's random forests, extra trees and quantile forests can be fitted on a "
            f"cluster, not {type(forest).__name__}."
        )
    spec = spec_of(forest)
    budget = _read_budget(memory_budget)
    with connect(client) as client:
        workers = find_workers(client)
        if not is_dask_collection(arguments[0]):
            if budget is not None:
                raise ValueError("memory_budget is for a Dask collection, but X is in memory.")
            local = [
                client.compute(a, sync=True) if is_dask_collection(a) else a for a in arguments
            ]
            return _fit_whole(forest, read_forest_data(forest, *local), client)
        table = open_table(forest, arguments, client)
        budget = budget or min(worker.budget for worker in workers.values())
        row_bytes = bytes_per_row(spec, table)
        # The client ranks a whole table, so it has to fit here too.
        if table.n_rows * row_bytes <= min(budget, MEMORY_LIMIT / 2):
            return _fit_whole(forest, table.gather(), client)
        return fit_on_samples(forest, table, budget // row_bytes)


def _read_budget(budget: Any) -> int | None:
    if budget is None:
        return None
    with suppress(ValueError, OverflowError):
        size = parse_bytes(budget) if isinstance(budget, str | float) else budget
        if is_integer(size) and size > 0:
            return int(size)
    raise ParameterError("memory_budget", "a number of bytes, or a size such as 2GB", budget)


def _fit_whole(forest: BaseForest, data: Data, client: Client) -> ClusterFit:
    spec = spec_of(forest)
    job = prepare_forest(spec, data)
    with closing(_Growers(client, job)) as growers:
        trees, oob = grow_trees(spec, job, partial(collect_trees, growers.batches))
    install(forest, finish_forest(spec, job, trees, oob))
    return ClusterFit(data, oob, len(data.targets), len(data.targets))


class _Growers:
    """Workers that each fetch the ranked table once, and grow any trees from it."""

    def __init__(self, client: Client, job: Job) -> None:
        self._client = client
        self._recipe = partial(grow_forest, job.training, job.params, n_threads=1)
        self._sent: Future | None = None

    def close(self) -> None:
        """Free the table on the cluster."""
        if self._sent is not None:
            self._sent.release()
        self._sent = None

    def batches(self, trees: range) -> Generator[Forest, None, None]:
        """Grow a range of trees, and yield them in order."""
        for _ in range(_MOST_SENDINGS):
            # Dask regrows lost trees, but cancels them if the table died with its last holder.
            with suppress(CancelledError), closing(results_in_order(self._submit(trees))) as found:
                for batch in found:
                    trees = trees[batch.n_trees :]
                    yield batch
                return
            self.close()
        raise ConnectionError(
            f"The cluster lost the table {_MOST_SENDINGS} times. If its workers run out of memory, "
            "give them more, or pass X as a Dask collection."
        )

    def _submit(self, trees: range) -> Iterator[Future]:
        workers = find_workers(self._client)
        if self._sent is None:
            [self._sent] = self._client.scatter([self._recipe], hash=False)
        for batch in split_trees(trees, sum(worker.n_threads for worker in workers.values())):
            yield self._client.submit(
                operator.call, self._sent, batch, pure=False, priority=-batch.start
            )
