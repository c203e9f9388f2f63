"""A table in partitions: lining up its arguments, and agreeing on its schema and classes."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from numbers import Real
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed, is_dask_collection
from dask.delayed import Delayed
from distributed import Client, Future
from scipy import sparse

from dendrum._arrays import Longs
from dendrum.dask._cluster import results_in_order
from dendrum.dask._survey import Survey, merge_surveys, settle_kinds
from dendrum.estimators.trees.forest import BaseForest
from dendrum.estimators.trees.specs import spec_of, table_spec_of
from dendrum.fitting.calendar import choose_parts, sample_rows
from dendrum.fitting.data import Data, read_data
from dendrum.fitting.spec import TableSpec
from dendrum.schema.matrices import by_rows
from dendrum.schema.targets import check_weights, encode_groups

_ARGUMENTS = ("y", "sample_weight", "groups")
_SAMPLE_ROWS = 50_000


class Rows(NamedTuple):
    """Encoded rows. The groups keep their own values, which mean the same in every partition."""

    matrix: Any
    targets: Any
    weights: Any
    groups: Any

    def take(self, chosen: Any) -> "Rows":
        """A copy of some of the rows."""
        return Rows(*(None if part is None else part[chosen] for part in self))


@dataclass(frozen=True)
class Reader:
    """Reads partitions as the ``spec`` says, once the schema and classes are ``known``.

    ``is_warm`` says that those come from an earlier fit, and must stay as they are.
    """

    spec: TableSpec
    known: Any = None
    is_warm: bool = False

    def read(self, number: int, partition: Sequence[Any]) -> Rows:
        """Check and encode a partition that has rows."""
        data = self._read(number, partition)
        matrix = by_rows(data.matrix)
        groups = None if data.groups is None else np.asarray(partition[3])
        return Rows(matrix, data.targets, data.weights, groups)

    def read_some(
        self, number: int, partition: Sequence[Any], wanted: Longs, starts: dict[int, int]
    ) -> Rows:
        """A partition's share of some rows of the whole table. ``starts`` has its first."""
        rows, places = self.read(number, partition), wanted - starts[number]
        return rows.take(places[(places >= 0) & (places < len(rows.targets))])

    def survey(
        self, number: int, partition: Sequence[Any], n_sampled: int
    ) -> Survey | Exception | None:
        """What a partition holds, or what is wrong with it, or None if it is empty."""
        if all(part.shape[0] == 0 for part in partition if np.ndim(part)):
            return None
        try:
            data = self._read(number, partition)
        except (TypeError, ValueError) as error:
            return error  # Raised here, it would fill the log with a traceback for each partition.
        matrix, n_rows = data.matrix, len(data.targets)
        if sparse.issparse(matrix):
            n_bytes, filled = 2 * matrix.data.nbytes, np.ones(matrix.shape[1], bool)
        else:
            own_columns = matrix[:, : len(data.schema.columns)]
            n_bytes, filled = matrix.nbytes, ~np.isnan(own_columns).all(axis=0)
        n_kept = n_rows if data.weights is None else np.count_nonzero(data.weights)
        sizes, X, samples = np.array([n_rows, n_kept, n_bytes]), partition[0], []
        if isinstance(X, pd.DataFrame) and not self.is_warm:
            rows = np.sort(np.random.default_rng(number).permutation(n_rows)[:n_sampled])
            samples = [X.iloc[rows]]
        return Survey(data.schema, data.classes, filled, sizes, samples)

    def join(self, pieces: Sequence[Rows]) -> Data:
        """Rows from several partitions as one table."""
        matrices, *others = zip(*pieces, strict=True)
        matrix = (sparse.vstack if sparse.issparse(matrices[0]) else np.concatenate)(matrices)
        targets, weights, groups = (None if p[0] is None else np.concatenate(p) for p in others)
        assert targets is not None
        schema, classes = self.known
        if not self.is_warm:
            schema = schema.with_typical_levels(matrix, targets)
        return Data(schema, classes, matrix, targets, weights, encode_groups(groups, len(targets)))

    def _read(self, number: int, partition: Sequence[Any]) -> Data:
        X, y, weights, groups = partition
        with _naming_partition(number):
            data = read_data(self.spec, X, y, None, groups, self.known, is_whole=False)
            n_rows = len(data.targets)
            # Only the whole table needs some weight.
            if np.shape(weights) == (n_rows,) and not np.asarray(weights).any():
                return data._replace(weights=np.zeros(n_rows))
            return data._replace(weights=check_weights(weights, n_rows))


@dataclass(frozen=True)
class PartitionedTable:
    """The partitions that have rows, by number. ``n_kept`` counts the rows that have weight."""

    client: Client
    reader: Reader
    partitions: dict[int, tuple[Any, ...]]
    n_rows: int = 0
    n_kept: int = 0
    n_bytes: int = 0

    def scan(self, function: Callable[..., Any], *arguments: Any) -> list[Future]:
        """Start ``function(reader, number, partition, *arguments)`` on each partition.

        The partitions are computed afresh, and dropped as soon as they have been used.
        """
        reader, task = (delayed(x, pure=False, traverse=False) for x in (self.reader, function))
        calls = [task(reader, *numbered, *arguments) for numbered in self.partitions.items()]
        return self.client.compute(calls, optimize_graph=False)

    def gather(self) -> Data:
        """The whole table, just as a local fit would read it."""
        return self.reader.join(list(results_in_order(self.scan(Reader.read))))


def open_table(forest: BaseForest, arguments: tuple[Any, ...], client: Client) -> PartitionedTable:
    """Check every partition, and learn the schema and classes that one table of them would have."""
    previous = spec_of(forest).previous
    known = (previous.schema, previous.classes) if previous else None
    partitions = dict(enumerate(_line_up(arguments, client)))
    table = PartitionedTable(client, Reader(table_spec_of(forest), known, bool(known)), partitions)
    whole, occupied, lengths = None, {}, []
    n_sampled = -(-_SAMPLE_ROWS // len(partitions))
    with closing(results_in_order(table.scan(Reader.survey, n_sampled))) as surveys:
        for number, survey in enumerate(surveys):
            if isinstance(survey, Exception):
                raise survey
            if survey is not None:
                with _naming_partition(number):
                    whole = survey if whole is None else merge_surveys(whole, survey)
                occupied[number] = partitions[number]
                lengths.append(survey.sizes[0])
    if whole is None:
        raise ValueError("X is empty: none of its partitions has a row.")
    if whole.sizes[1] == 0:
        raise ValueError("Every sample_weight is zero: at least one weight must be positive.")
    schema, classes = known or (settle_kinds(whole, table.reader.spec), whole.classes)
    reader = replace(table.reader, known=(schema, classes))
    table = PartitionedTable(client, reader, occupied, *whole.sizes.tolist())
    return _choose_calendar(table, lengths) if schema.calendar and not known else table


def _choose_calendar(table: PartitionedTable, lengths: list[int]) -> PartitionedTable:
    """Keep the parts of dates that a local fit would, by gathering the same sample of rows."""
    (schema, classes), test = table.reader.known, table.reader.spec.calendar == "auto"
    starts = dict(zip(table.partitions, accumulate(lengths, initial=0), strict=False))
    pieces = table.scan(Reader.read_some, sample_rows(table.n_rows, schema), starts)
    sample = table.reader.join(list(results_in_order(pieces)))
    chosen = choose_parts(schema, sample.matrix, sample.targets, sample.weights, test)
    known = replace(schema, calendar=chosen), classes
    return replace(table, reader=replace(table.reader, known=known))


def check_collection(X: Any) -> Any:
    """A Dask DataFrame, or a Dask Array whose blocks hold whole rows."""
    if isinstance(X, dd.DataFrame):
        return X
    if isinstance(X, da.Array) and X.ndim == 2:
        return X.rechunk({1: -1})
    found = f"an Array of shape {X.shape}" if isinstance(X, da.Array) else type(X).__name__
    raise TypeError(f"X must be a Dask DataFrame or a 2D Dask Array, not {found}.")


def _line_up(arguments: tuple[Any, ...], client: Client) -> Iterator[tuple[Any, ...]]:
    """X, y, the weights and the groups of each partition."""
    X = check_collection(arguments[0])
    columns: list[list[Any]] = [blocks_of(X)]
    lengths = _known_lengths(X)
    for name, values in zip(_ARGUMENTS, arguments[1:], strict=True):
        if isinstance(values, str):
            raise TypeError(f"{name} must hold values, not a name: pass table[{values!r}].")
        if values is None or isinstance(values, Real):
            columns.append([values] * len(columns[0]))
            continue
        blocks = blocks_of(values) if is_dask_collection(values) else []
        own = _known_lengths(values)
        if len(blocks) != len(columns[0]) or (own and own != lengths):
            lengths = lengths or _count_rows(columns[0], client)
            blocks = _cut(name, blocks or values, lengths, client)
        columns.append(blocks)
    return zip(*columns, strict=True)


def blocks_of(collection: Any) -> list[Delayed]:
    """The partitions of a collection, each with whole rows."""
    if isinstance(collection, da.Array):
        collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    # Optimised one by one, X and y would each get a read or a shuffle of their own, and then
    # neither their partitions nor the order of their rows need match.
    blocks = collection.to_delayed(optimize_graph=False)
    return blocks if isinstance(blocks, list) else blocks.ravel().tolist()


def _known_lengths(values: Any) -> list[int] | None:
    known = isinstance(values, da.Array) and not np.isnan(values.shape[0])
    return list(values.chunks[0]) if known else None


def _count_rows(blocks: list[Delayed], client: Client) -> list[int]:
    return client.compute([block.shape[0] for block in blocks], sync=True)


def _cut(name: str, values: Any, lengths: list[int], client: Client) -> list[Delayed]:
    """Values in memory, or a list of blocks, as blocks of the given lengths."""
    if isinstance(values, list) and values and isinstance(values[0], Delayed):
        blocks, own = values, _count_rows(values, client)
    else:
        blocks, own = [delayed(np.asarray(values), traverse=False)], [len(values)]
    if sum(own) != sum(lengths):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {sum(lengths)} rows, "
            f"but {name} has {sum(own)}."
        )
    starts, cut = [0, *accumulate(own)], []
    for stop, length in zip(accumulate(lengths), lengths, strict=True):
        first = min(bisect_right(starts, stop - length), len(own)) - 1
        last = max(bisect_left(starts, stop), first + 1)
        rows = slice(stop - length - starts[first], stop - starts[first])
        cut.append(delayed(_splice)(blocks[first:last], rows))
    return cut


def _splice(blocks: list[Any], rows: slice) -> Any:
    return (np.asarray(blocks[0]) if len(blocks) == 1 else np.concatenate(blocks))[rows]


@contextmanager
def _naming_partition(number: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        if type(error) not in (TypeError, ValueError):
            raise  # A wrong parameter is no fault of the partition.
        raise type(error)(f"In partition {number}: {error}") from None
