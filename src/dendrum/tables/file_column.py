"""One column of a file: its cells as numbers, dates or categories, and errors that name a line."""

import re
from collections.abc import Collection, Sequence
from datetime import UTC, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dendrum.schema.array_source import zone_named
from dendrum.schema.calendar import zone_of
from dendrum.schema.cell_formats import (
    DATE_ORDERS,
    SHORT_DATE,
    find_unit,
    may_group_thousands,
    tidy,
)
from dendrum.schema.cells import Level, to_level, to_seconds
from dendrum.schema.columns import count_ticks, find_share, marker_instants, to_numbers
from dendrum.schema.levels import NO_LEVEL, UNSEEN, LevelFinder
from dendrum.schema.notices import InputError, Option, Words, either
from dendrum.schema.other_frames import from_arrow
from dendrum.schema.parsing import find_ambiguity
from dendrum.schema.text import TextColumn
from dendrum.schema.vectors import Factor, Vector, to_factor
from dendrum.tables.blocks import HEAD_ROWS, Block, OpenFile
from dendrum.tables.options import as_kind, quote

# A refusal offers to name the invalid cells, or their lines, only if they are this few.
_MOST_MARKERS = 5
_SERIAL_DATE = re.compile(r"[1-6]\d{4}([.,]\d+)?")


class FileColumn(TextColumn):
    """A column as the file has it: text, or whatever type Parquet stored.

    ``lines`` has each row's place in the file, which ``noun`` calls a line or a row. ``title``
    is the header's own cell, which unlike the name may be empty or repeat another.
    """

    def __init__(
        self, name: str, array: pa.Array, lines: np.ndarray, noun: str, title: str = ""
    ) -> None:
        super().__init__(name, array)
        self.lines, self.noun, self.title = lines, noun, title
        # Whether the user gave its kind.
        self.is_declared = False
        stored = array.type
        self.stores_durations = pa.types.is_duration(stored)
        self.stores_numbers = self.stores_durations or any(
            test(stored)
            for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        )
        self.stores_dates = pa.types.is_timestamp(stored) or pa.types.is_date(stored)

    @cached_property
    def text(self) -> pa.Array:
        """Every cell untouched, and empty where it has nothing."""
        if not self.stores_durations:
            try:
                return self.array.cast(pa.string()).fill_null("")
            except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
                pass  # Arrow has no text for lists, records and bytes.
        return pa.array(map(_as_text, self.array.to_pylist()), pa.string())

    @property
    def is_empty(self) -> bool:
        """Whether no cell holds anything."""
        return len(self.distinct) == 1 and not self.distinct[0].as_py()

    @property
    def is_boolean(self) -> bool:
        """Whether the cells say true and false, in any letter case."""
        return bool(self.sample) and {cell.lower() for cell in self.sample} <= {"true", "false"}

    @cached_property
    def sample(self) -> list[str]:
        """Some distinct cells of text. Stored numbers and dates have no format to judge."""
        return [] if self.stores_numbers or self.stores_dates else super().sample

    @cached_property
    def markers(self) -> set[str]:
        """The cells that would mean "missing" among numbers."""
        return set() if self.stores_numbers else super().markers

    @cached_property
    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's number or NaN, and a mask of the invalid rows, which hold something else."""
        if not self.stores_numbers:
            return super().numbers
        if pa.types.is_decimal(self.array.type):
            # Arrow's direct cast may be off in the last bit, and Python's decimals are slow.
            stored: Vector = np.asarray(self.array.cast(pa.string()).cast(pa.float64()))
        else:
            stored = self._stored()
        numbers = to_numbers(stored, self.cell_format).values.astype(np.float64)
        invalid = np.isinf(numbers)
        return np.where(invalid, np.nan, numbers), invalid

    @cached_property
    def dates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's date or NaT, and a mask of the invalid rows, which hold something else."""
        if self.stores_dates:
            dates, invalid = np.asarray(self.array), np.zeros(len(self.array), bool)
            dates = dates if dates.dtype == "M8[ns]" else dates.astype("M8[us]")
        else:
            dates, invalid = super().dates
        if markers := marker_instants(self.cell_format):
            dates = np.where(np.isin(to_seconds(dates), markers), np.datetime64("NaT"), dates)
        return dates, invalid

    def read(self, kind: str, *, may_retype: bool = False) -> np.ndarray:
        """Return every row's number or date, or say which cell isn't one and what to do."""
        values, invalid = self.numbers if kind == "numeric" else self.dates
        if not invalid.any():
            return values
        cells = self.text.filter(invalid).unique().to_pylist()
        self._refuse_ambiguous(cells, kind, may_retype)
        if self.cell_format.drop_invalid:
            return values
        row, count = int(invalid.argmax()), int(invalid.sum())
        those = "it" if count == 1 else "them"
        remedies: list[Words] = [(as_kind(self.name, kind), f" to treat {those} as missing")]
        if may_retype and pd.isna(values).all():
            # Training refuses a column that has nothing but invalid cells.
            remedies = [(as_kind(self.name, "ignored"), " to leave the column out")]
        elif kind == "numeric" and (unit := self.new_unit()):
            remedies = [(as_kind(self.name, kind), f" to read {those} without the {quote(unit)}")]
        if len(cells) <= _MOST_MARKERS:
            remedies.insert(0, (Option("missing", [self.cell(row)]), " if it always means missing"))
        if count <= _MOST_MARKERS and self.noun == "line":
            lines = Option("skip_lines", ",".join(map(str, self.lines[invalid])))
            subject = "that line is" if count == 1 else "those lines are"
            remedies.append((lines, f" if {subject} not data"))
        if may_retype and (header := self._find_header(invalid)):
            remedies.append((Option("skip", header - 1), f" if {self.noun} {header} is the header"))
        more = f" It is the first of {count:,} such cells." if count > 1 else ""
        problem = f"which is not a {'number' if kind == 'numeric' else 'date'}.{more}"
        if kind != "numeric" and _SERIAL_DATE.fullmatch(self.cell(row)):
            problem += " A spreadsheet saves a date so unless its cell is formatted as one."
        raise self._refusal(row, problem, remedies, may_retype)

    def with_zones(self, dates: np.ndarray) -> pd.Series:
        """Its dates in the time zones that the file gives them, which their calendar needs.

        No type of pandas holds several offsets, so times that have them become objects.
        """
        instants = pd.Series(dates)
        if name := getattr(self.array.type, "tz", None):
            return instants.dt.tz_localize(UTC).dt.tz_convert(zone_named(name))
        if not any(map(zone_of, self.sample)):
            return instants
        zones = self.spread(np.array(list(map(zone_of, self.distinct.to_pylist())), object))
        instants, found = instants.dt.tz_localize(UTC), set(zones[~np.isnat(dates)])
        if len(found) == 1:
            return instants.dt.tz_convert(found.pop())
        return pd.Series(
            [at.tz_convert(zone) for at, zone in zip(instants, zones, strict=True)], dtype=object
        )

    def refuse_shares(self) -> None:
        """Refuse 0.5 for a column that had 50% in training, unless the user vouches for it."""
        if self.cell_format.needs_percent and not self.cell_format.drop_invalid:
            bare = np.where(self.spread(self.cells_like("%")), np.nan, self.numbers[0])
            if (row := find_share(bare)) is not None:
                problem = f"which may mean {bare[row]:g}% or {100 * bare[row]:g}%."
                remedy = (as_kind(self.name, "numeric"), f" if it means {bare[row]:g}%")
                raise self._refusal(row, f"{problem} Training had the % sign.", [remedy], False)

    def refuse_thousands(self, separator: str | None) -> None:
        """Refuse 1.200 beside 850, unless the decimal mark is known."""
        if self.cell_format.decimal is None and (
            number := may_group_thousands(self.sample, separator)
        ):
            row = int(self.spread(self.cells_like(re.escape(number))).argmax())
            remedies = [either(Option("decimal", "."), Option("decimal", ","))]
            raise self._refusal(row, "whose decimal mark is in doubt.", remedies, may_retype=False)

    def without(self, rows: np.ndarray) -> "FileColumn":
        """The column less the rows in a mask."""
        array, lines = self.array.filter(~rows), self.lines[~rows]
        return FileColumn(self.name, array, lines, self.noun, self.title)

    def new_unit(self) -> str:
        """The unit that new data has beside its numbers, in a column that had none in training."""
        had_unit = self.cell_format.unit or self.cell_format.time in ("hours", "seconds")
        return find_unit(self.sample) if self.known and not had_unit else ""

    def cell(self, row: int) -> str:
        """Return the text of one row."""
        return tidy(self.text[row].as_py())

    def show(self, row: int) -> str:
        """Quote a cell and say where it is."""
        return f"{quote(self.cell(row))} on {self.noun} {self.lines[row]}"

    def categories(self, missing: Collection[str], levels: Sequence[Level] = ()) -> pd.Categorical:
        """Return the cells as categories, spelt as the known ``levels`` that they stand for.

        The ``missing`` words are gaps, and a cell that stands for no level is a new category.
        """
        finder = LevelFinder(levels, {*missing, *self.cell_format.missing})
        if levels and not self._holds_text:
            factor = to_factor(self._stored())
        else:
            codes = self._encoded.indices.to_numpy()
            if self.array.null_count:
                codes = np.where(np.asarray(self.array.is_null()), -1, codes)
            factor = Factor(codes, self._encoded.dictionary.to_pylist())

        def as_level(cell: object) -> Level | None:
            code = finder.find(cell)
            if code == UNSEEN:
                return tidy(cell) if isinstance(cell, str) else to_level(cell)
            return None if code == NO_LEVEL else levels[code]

        found = np.array([*map(as_level, factor.present()), None], dtype=object)
        codes, categories = pd.factorize(found, sort=True)
        # With no label in it, the column keeps the type that other parts of the table give it.
        labels = pd.Index(categories.tolist() or [*levels] or [""])[: len(categories)]
        return pd.Categorical.from_codes(codes[factor.codes], labels)

    @property
    def _holds_text(self) -> bool:
        """Whether the cells are text, or are of a type whose only reading is their text."""
        is_value = pa.types.is_boolean(self.array.type) or pa.types.is_time(self.array.type)
        if pa.types.is_dictionary(self.array.type) or pa.types.is_binary(self.array.type):
            return False
        return not (self.stores_numbers or self.stores_dates or is_value)

    def _stored(self) -> Vector:
        """The values of a type that Parquet stored, as a data frame would hand them to a model."""
        vector = from_arrow(self.array)
        if self.stores_durations and self.cell_format.time == "ticks":
            return count_ticks(vector, f"column {self.name!r}")
        return vector

    def _find_header(self, invalid: np.ndarray) -> int | None:
        """The line of a word near the top below which all is well, as it is below a header."""
        last = int(np.flatnonzero(invalid)[-1])
        is_high = last < min(HEAD_ROWS, len(invalid) / 2) and self.cell(last)[0].isalpha()
        return int(self.lines[last]) if is_high else None

    def _refuse_ambiguous(self, cells: list[str], kind: str, may_retype: bool) -> None:
        """Refuse a cell that another decimal mark or order of dates would read."""
        dates = kind != "numeric"
        if self.cell_format.time == "hours" and not (self.known or dates):
            return  # Among times, a number is invalid with either mark.
        for cell in cells[:1000]:
            if ambiguity := find_ambiguity(self.cell_format.without_unit(cell), dates=dates):
                is_settled = self.cell_format.date_order if dates else self.cell_format.decimal
                if is_settled and self.cell_format.drop_invalid:
                    return
                orders = DATE_ORDERS if SHORT_DATE.match(cell) else DATE_ORDERS[:2]
                name, choices = ("date_order", orders) if dates else ("decimal", ".,")
                remedies = [either(*(Option(name, choice) for choice in choices))]
                if is_settled:
                    remedies.append((as_kind(self.name, kind), " to treat such cells as missing"))
                row = self.text.index(cell).as_py()
                raise self._refusal(row, f"whose {ambiguity} is in doubt.", remedies, may_retype)

    def _refusal(
        self, row: int, problem: str, remedies: list[Words], may_retype: bool
    ) -> InputError:
        if may_retype:
            remedies.append((as_kind(self.name, "categorical"), " if the column holds categories"))
        return InputError(
            "unreadable_cell",
            f"Column {quote(self.name)} has {self.show(row)}, {problem}",
            ("Mend the file, or pass ", *either(*remedies), "."),
            self.name,
        )


def file_columns(source: OpenFile, block: Block) -> list[FileColumn]:
    """Wrap each column of a block."""
    return [
        FileColumn(name, array, block.lines, source.noun, title)
        for name, title, array in zip(source.names, source.titles, block.arrays, strict=True)
    ]


def _as_text(value: Any) -> str:
    if isinstance(value, timedelta):
        return str(pd.Timedelta(value))
    return "" if value is None else str(value)
