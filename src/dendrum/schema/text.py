"""A column of text that is about to be learnt from. Files and data frames both come through here.

It is held by PyArrow, which reads plain numbers and dates without an object for each cell. So this
module is imported only when a fit finds text with digits, and never to predict.
"""

from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dendrum.schema.cell_formats import (
    NO_VALUE,
    PLAIN,
    find_date_order,
    needs_date_order,
    sample_places,
    tidy,
)
from dendrum.schema.parsing import move_century, parse_dates, parse_numbers
from dendrum.schema.vectors import without_markers

_NO_VALUE = pa.array(sorted(NO_VALUE), pa.string())


class TextColumn:
    """Cells of text. Each distinct cell is parsed once, and the results are spread over the rows.

    Results are cached, so ``cell_format`` must be final before `numbers` or `dates` is first read.
    `parse_numbers` and `parse_dates` explain ``known``.
    """

    def __init__(self, name: str, array: pa.Array) -> None:
        self.name, self.array = name, array
        self.cell_format, self.known = PLAIN, False

    @classmethod
    def from_codes(cls, name: str, cells: list[str], codes: np.ndarray) -> "TextColumn":
        """The column whose rows are positions among distinct ``cells``, with -1 for a gap."""
        codes = np.where(codes < 0, len(cells), codes.astype(np.intp))
        return cls(name, pa.DictionaryArray.from_arrays(codes, pa.array([*cells, ""], pa.string())))

    @cached_property
    def text(self) -> pa.Array:
        """Every cell untouched, and empty where it has nothing."""
        return self.array

    @cached_property
    def distinct(self) -> pa.Array:
        """The different cells, in order of appearance, without spaces round them."""
        values = self._encoded.dictionary
        if pc.all(pc.ascii_is_printable(values)).as_py():
            return pc.ascii_trim_whitespace(values)
        return pa.array(map(tidy, values.to_pylist()), pa.string())

    @cached_property
    def sample(self) -> list[str]:
        """Some distinct cells that are not missing, evenly spaced from top to bottom."""
        missing = self.cell_format.missing
        cells = self.distinct.take(sample_places(len(self.distinct))).to_pylist()
        return [cell for cell in cells if cell.lower() not in NO_VALUE and cell not in missing]

    @cached_property
    def markers(self) -> set[str]:
        """The cells that would mean "missing" among numbers."""
        return set(self.distinct.filter(self._blank).to_pylist())

    @cached_property
    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's number or NaN, and a mask of the invalid rows, which hold something else."""
        numbers = self._parse_numbers()
        invalid = ~np.isfinite(numbers) & ~self._blank
        numbers = np.where(invalid, np.nan, numbers)
        numbers = without_markers(numbers, self.cell_format.marker_numbers)
        return self.spread(numbers), self.spread(invalid)

    @cached_property
    def dates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's date or NaT, and a mask of the invalid rows, which hold something else."""
        dates, is_short = self._parsed_dates
        dates = np.where(is_short, move_century(dates, self.cell_format.last_year), dates)
        return self.spread(dates), self.spread(np.isnat(dates) & ~self._blank)

    @property
    def short_years(self) -> np.ndarray:
        """The distinct years that are written with two digits, as numbers from 0 to 99."""
        dates, is_short = self._parsed_dates
        return np.unique((dates[is_short].astype("M8[Y]").astype(np.int64) + 1970) % 100)

    def invalid(self, kind: str) -> np.ndarray:
        """A mask of the rows that hold something other than a number, or other than a date."""
        return (self.numbers if kind == "numeric" else self.dates)[1]

    def cells_in(self, rows: np.ndarray) -> list[str]:
        """The distinct cells of the rows in a mask."""
        return self.distinct.take(self._encoded.indices.filter(rows).unique()).to_pylist()

    def cells_like(self, pattern: str) -> np.ndarray:
        """Which of the distinct cells match a pattern somewhere."""
        return np.asarray(pc.match_substring_regex(self.distinct, pattern))

    def with_decimal(self, mark: str) -> "TextColumn":
        """The same cells, to be read with this decimal mark."""
        other = TextColumn(self.name, self._encoded)
        other.cell_format = self.cell_format._replace(decimal=mark)
        return other

    def find_date_order(self) -> str | None:
        """The order of day and month that the column proves, if it proves one."""
        if not any(map(needs_date_order, self.sample[:20])):
            return None
        return find_date_order(self.distinct.to_pylist())

    def spread(self, results: np.ndarray) -> np.ndarray:
        """Turn one result for each distinct cell into one for each row."""
        return results[self._encoded.indices.to_numpy()]

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        encoded = self.text.dictionary_encode()
        return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded

    @cached_property
    def _blank(self) -> np.ndarray:
        """Which distinct cells mean "missing" among numbers or dates."""
        blank = np.asarray(pc.is_in(pc.ascii_lower(self.distinct), _NO_VALUE))
        if self.cell_format.missing:
            extra = pa.array(self.cell_format.missing, pa.string())
            return blank | np.asarray(pc.is_in(self.distinct, extra))
        return blank

    @property
    def _filled(self) -> pa.Array:
        return pc.if_else(self._blank, None, self.distinct)

    def _parse_numbers(self) -> np.ndarray:
        plain = self._filled
        if self.cell_format.decimal == ",":
            # A point groups thousands here, so it has to fail the cast.
            plain = pc.replace_substring(pc.replace_substring(plain, ".", "_"), ",", ".")
        with suppress(pa.ArrowInvalid):
            if self.known or self.cell_format.time != "hours":
                return np.asarray(plain.cast(pa.float64()))
        return parse_numbers(self._filled.to_pylist(), self.cell_format, known=self.known)

    @cached_property
    def _parsed_dates(self) -> tuple[np.ndarray, np.ndarray]:
        for zone in (None, "UTC"):  # Arrow reads ISO 8601 if all cells have an offset, or none.
            with suppress(pa.ArrowInvalid):
                dates = np.asarray(self._filled.cast(pa.timestamp("us", zone)))
                return dates, np.zeros(len(dates), bool)
        return parse_dates(self._filled.to_pylist(), self.cell_format.date_order, known=self.known)
