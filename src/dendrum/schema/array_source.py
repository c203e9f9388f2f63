"""The interface of every table, as an array has it, and what the readers of data frames share."""

from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from dendrum.schema.cell_formats import CellFormat
from dendrum.schema.matrices import Matrix, readable
from dendrum.schema.vectors import Factor, Vector, from_array


class Source:
    """An array. Subclasses hold other tables, and only those have labels."""

    labels: list[str] | None = None

    def __init__(self, table: Any) -> None:
        self.table = table
        self.shape: tuple[int, ...] = tuple(table.shape)

    def cell_formats(self) -> Mapping[str, CellFormat]:
        """How the file behind this table wrote its columns, if `read_table` read it."""
        return {}

    def left_out(self) -> Mapping[str, str]:
        """Why `read_table` would leave out some columns, if it read this table."""
        return {}

    def select(self, positions: Sequence[int]) -> "Source":
        """Some of a labelled table's columns, in the given order."""
        raise NotImplementedError

    def native(self) -> Any:
        """The table, as its library holds it."""
        return self.table

    def matrix(self) -> Matrix | None:
        """The whole table in one step, if it holds nothing but numbers."""
        return readable(self.table) if self.table.dtype.kind in "biuf" else None

    def rows(self) -> Sequence[Sequence[Any]]:
        """The rows as Python values. Only numbers and text are sure to be exact."""
        # NumPy would turn times in nanoseconds into integers.
        return self.table if self.table.dtype.kind in "mM" else self.table.tolist()

    def column(self, position: int) -> Any:
        """One column, as its library holds it."""
        return self.table[:, position]

    def time_zone(self, position: int) -> tzinfo | None:
        """The zone that a column's type gives all its times. Its `vector` has them in UTC."""
        return None

    def vector(self, position: int) -> Vector:
        """One column, free of its library."""
        return from_array(self.column(position))


def arrow_factor(chunks: Any) -> Factor:
    """The factor for a chunked Arrow array that is encoded as a dictionary."""
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    indices = array.indices
    codes = (indices.cast("int64").fill_null(-1) if indices.null_count else indices).to_numpy()
    return Factor(codes, array.dictionary.to_pylist(), array.type.ordered)


def zone_named(name: str) -> tzinfo | None:
    """The zone that Arrow and Polars call "Europe/Oslo" or "+01:00"."""
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)
