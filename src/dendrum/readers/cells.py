"""One column's cells, and reading them as numbers, dates or categories.

Text is read once for each distinct value, and the results are then spread over the rows.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dendrum.readers import spelling
from dendrum.readers.options import Options, flag, fold, kind_flag, quote, tidy
from dendrum.readers.parsing import is_date_in_some_order, parse_dates, parse_numbers
from dendrum.readers.sources import Block, Source
from dendrum.readers.spelling import NO_VALUE, NUMBER, Spelling

SAMPLE_SIZE = 100
# More kinds of unreadable cell than this are no way of writing "missing".
_MOST_MARKERS = 5
_NO_VALUE = pa.array(sorted(NO_VALUE), pa.string())


class Cells:
    """A column as the file has it: text, or whatever type Parquet stored."""

    def __init__(self, name: str, array: pa.Array, lines: np.ndarray, noun: str) -> None:
        self.name, self.array, self.lines, self.noun = name, array, lines, noun
        self.spelling = Spelling()
        stored = array.type
        self.stores_numbers = any(
            test(stored)
            for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        )
        self.stores_dates = pa.types.is_timestamp(stored) or pa.types.is_date(stored)

    @cached_property
    def text(self) -> pa.Array:
        """Every cell untouched, and empty where it has nothing."""
        try:
            text = self.array.cast(pa.string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists, records and bytes.
            values = self.array.to_pylist()
            text = pa.array([None if v is None else str(v) for v in values], pa.string())
        return text.fill_null("")

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        encoded = self.text.dictionary_encode()
        return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded

    @cached_property
    def distinct(self) -> pa.Array:
        """The different cells, in order of appearance, without spaces round them."""
        values = self._encoded.dictionary
        if pc.all(pc.ascii_is_printable(values)).as_py():
            return pc.ascii_trim_whitespace(values)
        return pa.array(map(tidy, values.to_pylist()), pa.string())

    @property
    def is_empty(self) -> bool:
        """Whether no cell holds anything."""
        return len(self.distinct) == 1 and not self.distinct[0].as_py()

    @property
    def is_boolean(self) -> bool:
        """Whether the cells say true and false, in any letter case."""
        return bool(self.sample) and {cell.lower() for cell in self.sample} <= {"true", "false"}

    def spread(self, results: Any) -> np.ndarray:
        """Turn one result for each distinct cell into one for each row."""
        return np.asarray(results)[self._encoded.indices.to_numpy()]

    @cached_property
    def _blank(self) -> np.ndarray:
        blank = np.asarray(pc.is_in(pc.ascii_lower(self.distinct), _NO_VALUE))
        if self.spelling.missing:
            extra = pa.array(self.spelling.missing, pa.string())
            return blank | np.asarray(pc.is_in(self.distinct, extra))
        return blank

    @cached_property
    def sample(self) -> list[str]:
        """Distinct cells that hold something, from top to bottom. Stored values need none."""
        if self.stores_numbers or self.stores_dates:
            return []
        size, missing = len(self.distinct), self.spelling.missing
        places = np.linspace(0, size - 1, min(size, SAMPLE_SIZE)).astype(np.intp)
        cells = self.distinct.take(places).to_pylist()
        return [cell for cell in cells if cell.lower() not in NO_VALUE and cell not in missing]

    @cached_property
    def markers(self) -> set[str]:
        """The cells that would mean "missing" among numbers."""
        return set() if self.stores_numbers else set(self.distinct.filter(self._blank).to_pylist())

    @cached_property
    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's number or NaN, and a mask of the rows that hold something else."""
        if self.stores_numbers:
            numbers = np.asarray(self.array.cast(pa.float64(), safe=False))
            blank = np.isnan(numbers)
        else:
            text = pc.if_else(self._blank, None, self.distinct)
            numbers = self.spread(parse_numbers(text, self.spelling))
            blank = self.spread(self._blank)
        for marker in self.spelling.missing:
            with suppress(ValueError):  # So that -200 also stands for -200.0.
                blank |= numbers == float(marker.replace(",", "."))
        stray = ~np.isfinite(numbers) & ~blank
        return np.where(blank | stray, np.nan, numbers), stray

    @cached_property
    def dates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's date or NaT, and a mask of the rows that hold something else."""
        if self.stores_dates:
            dates = np.asarray(self.array).astype("datetime64[us]")
            return dates, np.zeros(len(dates), bool)
        text = pc.if_else(self._blank, None, self.distinct)
        dates = parse_dates(text, self.spelling.date_order)
        return self.spread(dates), self.spread(np.isnat(dates) & ~self._blank)

    def read(self, kind: str, *, may_retype: bool = False) -> np.ndarray:
        """Return every row's number or date, or say which cell isn't one and what to do."""
        values, stray = self.numbers if kind == "numeric" else self.dates
        if not stray.any():
            return values
        row, is_numeric = int(stray.argmax()), kind == "numeric"
        cell, problem = self.cell(row), f"which is not a {'number' if is_numeric else 'date'}"
        remedies = [f"{flag('missing', cell)} if it means missing"]
        if is_numeric and re.fullmatch(f"{NUMBER['.']}|{NUMBER[',']}", cell):
            problem = "whose decimal mark is in doubt"
            remedies = [f"{flag('decimal', '.')} or {flag('decimal', ',')}"]
        elif not is_numeric and spelling.needs_date_order(cell) and is_date_in_some_order(cell):
            problem = "whose order of day and month is in doubt"
            remedies = [f"{flag('date_order', 'dmy')} or {flag('date_order', 'mdy')}"]
        elif len(self.text.filter(stray).unique()) > _MOST_MARKERS:
            remedies = []
        if may_retype:
            remedies.append(f"{kind_flag(self.name, 'categorical')} if the column holds categories")
        more = f" It is the first of {stray.sum():,} such cells." if stray.sum() > 1 else ""
        advice = f", or pass {', or '.join(remedies)}" if remedies else ""
        raise ValueError(
            f"Column {quote(self.name)} has {self.show(row)}, {problem}.{more} "
            f"Mend the file{advice}."
        )

    def cell(self, row: int) -> str:
        """Return the text of one row."""
        return tidy(self.text[row].as_py())

    def show(self, row: int) -> str:
        """Quote a cell and say where it is."""
        return f"{quote(self.cell(row))} on {self.noun} {self.lines[row]}"

    def categories(self, missing: Collection[str], levels: Sequence[Any] = ()) -> pd.Categorical:
        """Return the cells as categories, spelt as the known ``levels`` that they stand for."""
        exact = {str(level): level for level in levels}
        similar: dict[object, list[Any]] = {}
        for level in levels:
            similar.setdefault(level_key(str(level)), []).append(level)

        def as_level(cell: str) -> Any:
            if cell in exact:
                return exact[cell]
            if cell in missing or cell in self.spelling.missing:
                return None
            matches = similar.get(level_key(cell), ()) if similar else ()
            return matches[0] if len(matches) == 1 else cell

        found = np.array([as_level(cell) for cell in self.distinct.to_pylist()], dtype=object)
        codes, categories = pd.factorize(found, sort=True)
        return pd.Categorical.from_codes(self.spread(codes), pd.Index(categories.tolist()))


def level_key(text: str) -> object:
    """Return what "Yes", "yes" and "yes." have in common, or "7", "07" and "7.0"."""
    if len(text) < 16 and re.fullmatch(r"-?[0-9]+([.,][0-9]*)?", text):
        return float(text.replace(",", "."))
    return fold(text).removesuffix(".")


def block_cells(source: Source, block: Block) -> list[Cells]:
    """Wrap each column of a block."""
    noun = "row" if source.separator is None else "line"
    pairs = zip(source.names, block.arrays, strict=True)
    return [Cells(name, array, block.lines, noun) for name, array in pairs]


def settle_spelling(
    columns: list[Cells],
    separator: str | None,
    options: Options,
    training: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """Give each column its spelling, and return the habits that the file shows.

    An option decides first, then the column's own cells, then the file's other columns. The
    habits of the ``training`` file fill the gaps, and fix the units and the order of dates.
    """
    habits = training or {}
    missing = (*habits.get("missing", ()), *options.missing)
    for column in columns:
        column.spelling = Spelling(missing=missing)
    marks = [spelling.find_decimal(column.sample) for column in columns]
    decimal = options.decimal or _agreed(marks)
    if decimal is None and separator == habits.get("separator"):
        decimal = habits.get("decimal")
    if decimal is None and separator == ";":
        cells = (cell for column in columns for cell in column.sample)
        decimal = "," if any("," in cell and spelling.is_amount(cell) for cell in cells) else None
    orders = [
        spelling.find_date_order(column.distinct.to_pylist())
        if any(map(spelling.needs_date_order, column.sample[:20]))
        else None
        for column in columns
    ]
    units = habits.get("units", {})
    for column, mark, order in zip(columns, marks, orders, strict=True):
        learnt = habits.get("date_orders", {}).get(column.name)
        column.spelling = Spelling(
            options.decimal or mark or decimal,
            units.get(column.name, "")
            if training is not None
            else spelling.find_unit(column.sample),
            options.date_order or learnt or order or _agreed(orders),
            missing,
            booleans=training is not None,
        )
    return {"separator": separator, "decimal": decimal, "missing": list(missing)}


def _agreed(findings: list[str | None]) -> str | None:
    found = set(findings) - {None}
    return found.pop() if len(found) == 1 else None
