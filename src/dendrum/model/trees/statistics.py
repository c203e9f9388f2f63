"""The statistics of a forest's nodes, plainly and as a forest keeps them.

Nearly every leaf of a full-depth tree is pure and has a few rows, so its plain `Statistics` are
mostly zeros. `PackedStatistics` say the same in about a fifth of the memory.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Ints, Longs


class Statistics(NamedTuple):
    """The payloads of a forest, tree after tree.

    Payload ``r`` predicts ``values[e]`` in ``columns[e]`` for ``starts[r] <= e < starts[r + 1]``,
    and 0 elsewhere. Columns ascend. Regressions and two-class trees list every column.
    """

    rows: Ints
    weight: Floats
    impurity: Floats
    starts: Longs
    columns: Ints
    values: Floats


class PackedStatistics(NamedTuple):
    """`Statistics`, without what goes without saying.

    Attributes
    ----------
    rows, weight
        Each payload's, in any type that holds them exactly.
    impure, impurity
        The payloads whose impurity isn't 0, and what it is.
    picks
        For one output of classes, ``~k`` if a payload predicts only class ``k``, or else the number
        of its *listing*. Otherwise this is empty, and listing ``r`` is that of payload ``r``.
    starts, columns, values
        The listings, laid out as in `Statistics`. If each has every column, there are only values.
    """

    rows: NDArray[Any]
    weight: NDArray[Any]
    impure: NDArray[Any]
    impurity: Floats
    picks: Ints
    starts: Longs
    columns: Ints
    values: Floats

    @classmethod
    def allocate(cls, n_payloads: int, n_entries: int, n_classes: tuple[int, ...]) -> Self:
        """Room for payloads that have this many values in all, in types that hold anything."""
        is_sparse = not _lists_every_column(n_classes)
        return cls(
            rows=np.empty(n_payloads, np.int32),
            weight=np.empty(n_payloads),
            impure=np.empty(n_payloads + 1, np.int64),
            impurity=np.empty(n_payloads + 1),
            picks=np.empty(n_payloads * _has_picks(n_classes), np.int32),
            starts=np.zeros((n_payloads + 1) * is_sparse, np.int64),
            columns=np.empty(n_entries, np.int32),
            values=np.empty(n_entries),
        )

    def n_listings(self, n_columns: int) -> int:
        """The number of listings."""
        return len(self.starts) - 1 if len(self.starts) else len(self.values) // n_columns

    def select(self, first: int, stop: int, n_columns: int) -> "PackedStatistics":
        """The payloads from ``first`` up to ``stop``."""
        picks, starts, low, high = self.picks[first:stop], self.starts, first, stop
        if len(picks):
            listed = picks[picks >= 0]
            low, high = (int(listed[0]), int(listed[-1]) + 1) if len(listed) else (0, 0)
            picks = np.where(picks < 0, picks, picks - low)
        entries = slice(low * n_columns, high * n_columns)
        if len(starts):
            entries, starts = slice(starts[low], starts[high]), starts[low : high + 1] - starts[low]
        # With bounds of a wider type, NumPy would convert the whole array before it searched.
        bounds = np.minimum([first, stop], np.iinfo(self.impure.dtype).max)
        impure = slice(*np.searchsorted(self.impure, bounds.astype(self.impure.dtype)))
        return PackedStatistics(
            self.rows[first:stop],
            self.weight[first:stop],
            (self.impure[impure].astype(np.int64) - first),
            self.impurity[impure],
            picks,
            starts,
            self.columns[entries],
            self.values[entries],
        )

    def unpack(self, n_columns: int) -> Statistics:
        """The plain form, which is mostly a copy."""
        impurity = np.zeros(len(self.rows))
        impurity[self.impure] = self.impurity
        rows, weight = self.rows.astype(np.int32), self.weight.astype(np.float64)
        return Statistics(rows, weight, impurity, *self.predictions(n_columns))

    def predictions(self, n_columns: int) -> tuple[Longs, Ints, Floats]:
        """The ``starts``, ``columns`` and ``values`` of the plain form."""
        picks, n_payloads = self.picks, len(self.rows)
        if not len(self.starts):
            values = self.values
            if len(picks):
                # Negative picks count from the end, where the pure listings stand in reverse.
                values = np.vstack([values.reshape(-1, n_columns), np.eye(n_columns)[::-1]])[picks]
            columns = np.tile(np.arange(n_columns, dtype=np.int32), n_payloads)
            return np.arange(n_payloads + 1, dtype=np.int64) * n_columns, columns, values.ravel()
        if not len(picks):
            return self.starts, self.columns, self.values
        is_listed, lengths = picks >= 0, np.ones(n_payloads, np.int64)
        lengths[is_listed] = np.diff(self.starts)
        columns, listed = np.repeat(~picks, lengths), np.repeat(is_listed, lengths)
        values = np.ones(len(columns))
        columns[listed], values[listed] = self.columns, self.values
        return np.r_[0, lengths.cumsum()], columns, values


def pack_statistics(statistics: Statistics, n_classes: tuple[int, ...]) -> PackedStatistics:
    """The reverse of `PackedStatistics.unpack`."""
    rows, weight, impurity, starts, columns, values = statistics
    picks, is_dense = np.empty(0, np.int32), _lists_every_column(n_classes)
    if _has_picks(n_classes):
        lengths, firsts = np.diff(starts), starts[:-1]
        is_pure = (np.add.reduceat(values != 0, firsts, dtype=np.int32) == 1) & (
            np.add.reduceat(values, firsts) == 1
        )
        labels = np.add.reduceat(columns * (values != 0), firsts, dtype=np.int32)
        picks = np.where(is_pure, ~labels, np.cumsum(~is_pure, dtype=np.int32) - 1)
        listed = np.repeat(~is_pure, lengths)
        starts = np.r_[0, lengths[~is_pure].cumsum()]
        columns = columns[listed]
        values = values[listed]
    if is_dense:
        starts, columns = np.empty(0, np.int64), np.empty(0, np.int32)
    impure = np.flatnonzero(impurity)
    by_payload = narrow(rows), narrow(weight), narrow(impure), impurity[impure]
    return PackedStatistics(*by_payload, picks, starts, columns, values)


def narrow(numbers: NDArray[Any]) -> NDArray[Any]:
    """Numbers, none negative, in the smallest type that holds one more, if they are whole."""
    largest = numbers.max(initial=0)
    if not largest < 2**32 - 1:
        return numbers
    whole = numbers.astype(np.min_scalar_type(int(largest) + 1))
    return whole if numbers.dtype.kind != "f" or (whole == numbers).all() else numbers


def _has_picks(n_classes: tuple[int, ...]) -> bool:
    return len(n_classes) == 1 and n_classes[0] > 0


def _lists_every_column(n_classes: tuple[int, ...]) -> bool:
    return sum(n_classes) <= 2
