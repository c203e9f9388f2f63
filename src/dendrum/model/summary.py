"""A few figures on a model's training rows, by which new rows can be told to have drifted.

Each column is cut at up to 19 quantiles, and the rows on each side are counted. For ages of

    20 20 20 ... 20 | 21 23 ... 38 | 39 ... 90         (30 rows in all, and 12 are 20)

the cuts are 20 and 38.5. Below them lie 0 and 20 rows, and at or below them 12 and 20. No row can
be read from that: cuts are ten rows apart, and each lies between two rows or on a value that
several share. A category is cut by its codes, so every common level gets a cut of its own.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum._jit import kernel
from dendrum.model.stored.fields import Fields, State, require, within

Singles = NDArray[np.float32]

MOST_CUTS, FEWEST_BETWEEN = 19, 10
# A plain fit is so quick that it can spare time for only one row in 16. The fewest still show
# every shift that is large enough to flag.
_FEWEST_SAMPLED, _ONE_IN, _MOST_SAMPLED = 400, 16, 10_000
_MOST_PLAIN_COLUMNS = 1000
# Without these, evenly spaced rows could fall in step with a cycle, such as the hours of a day.
_OFFSETS = np.random.default_rng(0).random(_MOST_SAMPLED)


class Summary(NamedTuple):
    """What is kept of a sample of ``n_sampled`` among ``n_rows`` training rows.

    Attributes
    ----------
    cuts
        For each column, its cuts and then NaN.
    counts
        For each column: the sampled rows below each cut, those at or below each, and those that
        have any value.
    checksums
        Of the sampled rows in any order, without their targets and with them.
    predictions
        The mean of the held-out predictions, if the fit made any.
    """

    n_rows: int
    n_sampled: int
    cuts: Singles
    counts: NDArray[np.int16]
    checksums: list[int]
    predictions: Floats | None

    def is_of(self, matrix: NDArray[Any], targets: NDArray[Any] | None) -> bool:
        """Whether these are the training rows, with their targets if those are given."""
        if len(matrix) != self.n_rows:
            return False
        rows = _sample(self.n_rows, self.n_sampled)
        columns = _by_column(matrix, rows, len(self.cuts))
        found = _checksums(columns, None if targets is None else targets[rows])
        return found == self.checksums[: len(found)]


def summarize(
    matrix: Any,
    n_columns: int,
    targets: NDArray[Any],
    weights: Floats | None,
    held_out: Floats | None = None,
) -> Summary | None:
    """Sum up the first columns of the rows that have any weight, unless that costs too much."""
    if not isinstance(matrix, np.ndarray) or (held_out is None and n_columns > _MOST_PLAIN_COLUMNS):
        return None
    counted = None if weights is None else np.flatnonzero(weights)
    n_rows = len(matrix if counted is None else counted)
    wanted = max(n_rows // _ONE_IN, _FEWEST_SAMPLED) if held_out is None else n_rows
    rows = _sample(n_rows, min(wanted, n_rows, _MOST_SAMPLED))
    rows = rows if counted is None else counted[rows]
    columns = _by_column(matrix, rows, n_columns)
    checksums = _checksums(columns, targets[rows])
    columns.sort()
    cuts = np.full((n_columns, MOST_CUTS), np.nan, np.float32)
    counts = np.zeros((n_columns, 2 * MOST_CUTS + 1), np.int16)
    _cut(columns, cuts, counts)
    means = None if held_out is None else _mean(held_out[rows].reshape(len(rows), -1))
    return Summary(n_rows, len(rows), cuts, counts, checksums, means)


def count_like(summary: Summary, matrix: NDArray[Any]) -> Longs:
    """The ``counts`` of other rows, at a summary's cuts."""
    columns = _by_column(matrix, np.arange(len(matrix)), len(summary.cuts))
    columns.sort()
    counts = [
        np.r_[values.searchsorted(cuts), values.searchsorted(cuts, "right")]
        for values, cuts in zip(columns, summary.cuts, strict=True)
    ]
    is_cut = np.tile(~np.isnan(summary.cuts), 2)
    return np.column_stack([counts * is_cut, np.count_nonzero(~np.isnan(columns), axis=1)])


def _sample(n_rows: int, size: int) -> Longs:
    """One row from each of some equal stretches of the table."""
    ends = np.arange(size + 1) * n_rows // size
    return ends[:-1] + (_OFFSETS[:size] * (ends[1:] - ends[:-1])).astype(np.int64)


def _by_column(matrix: NDArray[Any], rows: Longs, n_columns: int) -> Singles:
    # In single precision, a value is the same whether it came as a float32, a float64 or text.
    with np.errstate(over="ignore"):
        return matrix[rows, :n_columns].T.astype(np.float32, order="C")


def _checksums(columns: Singles, targets: NDArray[Any] | None) -> list[int]:
    hashes = [columns.view(np.uint32).sum(axis=0, dtype=np.uint64)]
    if targets is not None:
        first = targets.reshape(len(targets), -1)[:, 0].astype(np.float64)
        hashes.append(hashes[0] + first.view(np.uint32)[1::2])
    # Squares tie the cells of a row together, which a plain sum would not.
    return [int(np.square(each).sum()) % 2**63 for each in hashes]


def _mean(values: Floats) -> Floats | None:
    known = values[np.isfinite(values).all(axis=1)]
    return (known / len(known)).sum(axis=0) if len(known) else None


@kernel
def _cut(columns: Singles, cuts: Singles, counts: NDArray[np.int16]) -> None:
    """Each of the ``columns`` is sorted, with its gaps last."""
    for column in range(len(columns)):
        values = columns[column]
        n_values = len(values)
        while n_values and np.isnan(values[n_values - 1]):
            n_values -= 1
        counts[column, 2 * MOST_CUTS] = n_values
        n_parts = min(n_values // FEWEST_BETWEEN, MOST_CUTS + 1)
        n_cuts = at_most = 0
        for part in range(1, n_parts):
            rank = part * n_values // n_parts
            if rank <= at_most:
                continue
            cut = np.float32(values[rank - 1] / 2 + values[rank] / 2)
            below = at_most = rank
            while below and values[below - 1] >= cut:
                below -= 1
            while at_most < n_values and values[at_most] <= cut:
                at_most += 1
            cuts[column, n_cuts] = cut
            counts[column, n_cuts], counts[column, MOST_CUTS + n_cuts] = below, at_most
            n_cuts += 1


def describe_summary(summary: Summary | None) -> State:
    """The entry "summary", if there is one."""
    return {} if summary is None else {"summary": summary._asdict()}


def restore_summary(state: Fields, n_columns: int) -> Summary | None:
    """The reverse of `describe_summary`."""
    if not state.has("summary"):
        return None
    fields = state.part("summary")
    n_rows = fields.integer("n_rows", 1)
    n_sampled = fields.integer("n_sampled", 1, min(n_rows, _MOST_SAMPLED))
    cuts = fields.array("cuts", np.float32, n_columns, MOST_CUTS)
    counts = fields.array("counts", np.int16, n_columns, 2 * MOST_CUTS + 1)
    require(within(counts, 0, n_sampled), "the summary counts more rows than it has")
    means = fields.finite("predictions", None) if fields.has("predictions") else None
    return Summary(n_rows, n_sampled, cuts, counts, fields.list("checksums", int), means)
