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
_MOST_MARKS = 128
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
    marks
        For some of the sampled rows, a hash of the cells, and one of the cells and the target.
    predictions
        The mean of the held-out predictions, if the fit made any.
    """

    n_rows: int
    n_sampled: int
    cuts: Singles
    counts: NDArray[np.int16]
    checksums: list[int]
    marks: NDArray[np.uint32]
    predictions: Floats | None

    def is_of(self, matrix: NDArray[Any], targets: NDArray[Any] | None) -> bool:
        """Whether these are the training rows, with their targets if those are given."""
        if len(matrix) != self.n_rows:
            return False
        rows = _sample(self.n_rows, self.n_sampled)
        columns = _by_column(matrix, rows, len(self.cuts))
        found = _checksums(columns, None if targets is None else targets[rows])
        return found == self.checksums[: len(found)]

    def count_among(self, matrix: NDArray[Any], targets: NDArray[Any] | None) -> float:
        """About how many of some rows were training rows, or 0 unless that is beyond doubt."""
        columns = _by_column(matrix, np.arange(len(matrix)), len(self.cuts))
        marks = _marks(columns, targets)
        _, copies = np.unique(marks[0], return_counts=True)
        # A row that is not among these has an equal here as often as one of these has a copy.
        by_chance = self.marks.shape[1] * (copies[copies > 1].sum() + 1) / (len(matrix) + 1)
        found = [np.isin(own, new).sum() for own, new in zip(self.marks, marks, strict=False)]
        excess = found[0] - by_chance
        # The same rows with other answers are a new trial of them.
        if found[-1] < excess or excess <= 3 + 4 * np.sqrt(by_chance):
            return 0
        return float(excess / self.marks.shape[1] * self.n_rows)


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
    marked = _sample(len(rows), min(len(rows), _MOST_MARKS))
    marks = _marks(columns[:, marked], targets[rows[marked]])
    columns.sort()
    cuts = np.full((n_columns, MOST_CUTS), np.nan, np.float32)
    counts = np.zeros((n_columns, 2 * MOST_CUTS + 1), np.int16)
    _cut(columns, cuts, counts)
    means = None if held_out is None else _mean(held_out[rows].reshape(len(rows), -1))
    return Summary(n_rows, len(rows), cuts, counts, checksums, marks, means)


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
        hashes.append(hashes[0] + _answer_bits(targets))
    # Squares tie the cells of a row together, which a plain sum would not.
    return [int(np.square(each).sum()) % 2**63 for each in hashes]


def _marks(columns: Singles, targets: NDArray[Any] | None) -> NDArray[np.uint32]:
    bits = columns.view(np.uint32)
    # Round numbers differ only in their high bits, which a product alone would push out.
    factors = np.square(np.arange(1, 2 * len(bits), 2, dtype=np.uint32) * np.uint32(0x9E3779B1))
    cells = factors @ (bits ^ (bits >> 16))
    if targets is None:
        return cells[None]
    # The sums differ, so that the second mark less the first doesn't give the answer away.
    return np.array([cells, factors @ (bits ^ (bits >> 13)) + _answer_bits(targets)])


def _answer_bits(targets: NDArray[Any]) -> NDArray[np.uint32]:
    return targets.reshape(len(targets), -1)[:, 0].astype(np.float64).view(np.uint32)[1::2]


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
    checksums, marks = fields.list("checksums", int), fields.array("marks", np.uint32, 2, None)
    return Summary(n_rows, n_sampled, cuts, counts, checksums, marks, means)
