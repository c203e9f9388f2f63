"""A column of text, read as numbers or dates. Files and data frames both come through here.

This module imports pandas and PyArrow, so the rest of the package imports it only when it finds
text where numbers or dates belong.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dendrum.schema.cell_formats import (
    NO_VALUE,
    CellFormat,
    find_date_order,
    needs_date_order,
    tidy,
)
from dendrum.schema.parsing import move_century, parse_dates, parse_numbers
from dendrum.schema.vectors import without_markers

SAMPLE_SIZE = 100
_NO_VALUE = pa.array(sorted(NO_VALUE), pa.string())


class TextColumn:
    """Cells of text. Each distinct cell is parsed once, and the results are spread over the rows.

    Results are cached, so ``spelling`` must be final before `numbers` or `dates` is first read.
    A column that is ``known`` to hold numbers also takes true and false for 1 and 0, and plain
    numbers among times.
    """

    def __init__(
        self, array: pa.Array | list[str], cell_format: CellFormat, *, known: bool
    ) -> None:
        self.array = pa.array(array, pa.string()) if isinstance(array, list) else array
        self.cell_format, self.known = cell_format, known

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
        """Up to 100 distinct cells that are not missing, evenly spaced from top to bottom."""
        size, missing = len(self.distinct), self.cell_format.missing
        places = np.linspace(0, size - 1, min(size, SAMPLE_SIZE)).astype(np.intp)
        cells = self.distinct.take(places).to_pylist()
        return [cell for cell in cells if cell.lower() not in NO_VALUE and cell not in missing]

    @cached_property
    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's number or NaN, and a mask of the stray rows, which hold something else."""
        numbers = parse_numbers(self._filled, self.cell_format, known=self.known)
        invalid = ~np.isfinite(numbers) & ~self._blank
        numbers = without_markers(
            np.where(invalid, np.nan, numbers), self.cell_format.marker_numbers
        )
        return self.spread(numbers), self.spread(invalid)

    @cached_property
    def dates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's date or NaT, and a mask of the stray rows, which hold something else."""
        dates, is_short = self._parsed_dates
        dates = np.where(is_short, move_century(dates, self.cell_format.last_year), dates)
        return self.spread(dates), self.spread(np.isnat(dates) & ~self._blank)

    @property
    def short_years(self) -> np.ndarray:
        """The distinct years that are written with two digits, as numbers from 0 to 99."""
        dates, is_short = self._parsed_dates
        return np.unique((dates[is_short].astype("M8[Y]").astype(np.int64) + 1970) % 100)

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

    @cached_property
    def _parsed_dates(self) -> tuple[np.ndarray, np.ndarray]:
        return parse_dates(self._filled, self.cell_format.date_order, known=self.known)
