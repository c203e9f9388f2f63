"""Notices about a column that was read in one way, and that a user might have meant in another."""

import re
from collections.abc import Hashable, Iterator
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from dendrum.schema.cell_formats import USUAL_LAST_YEAR, find_affix, is_amount
from dendrum.schema.kinds import starts_with_number
from dendrum.schema.levels import level_key
from dendrum.schema.naming import name_words
from dendrum.schema.times import is_short_clock
from dendrum.tables.file_column import FileColumn
from dendrum.tables.options import Options, flag, kind_flag, quote

_DATE_NAME = re.compile(r"\b(date|day|time|timestamp|when|at)\b")
_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}([.,])\d{3}(?![\d.,])")


def reading_doubts(column: FileColumn, kind: str, options: Options) -> Iterator[str]:
    """Say which cells were lost, and which rules were guessed, in reading numbers or dates."""
    name, cell_format = f"Column {quote(column.name)}", column.cell_format
    if (invalid := column.invalid(kind)).any():
        yield describe_invalid(
            column.name, kind, int(invalid.sum()), column.show(int(invalid.argmax()))
        )
    if kind == "datetime":
        if options.last_year is None and not column.stores_dates:
            yield from _century_doubts(column)
    elif cell_format.time == "hours":
        if not any(map(is_short_clock, column.sample)):
            yield f"{name} is read as hours, so that 1:30:00 or 1h 30m is 1.5."
        elif cell_format.clock == "m:ss":
            other = "" if options.clock else f" If that is wrong, pass {flag('clock', 'h:mm')}."
            yield f"{name} is read as hours, with 30:00 as 30 minutes, or 0.5.{other}"
        else:
            other = f" For minutes and seconds, pass {flag('clock', 'm:ss')}." * (not options.clock)
            yield f"{name} is read as hours, so that 1:30 is 1.5.{other}"
    elif cell_format.unit == "s" and cell_format.clock:
        yield f"{name} is read as seconds, so that 1:30.5 is 90.5."
    elif cell_format.unit:
        bare = [
            cell
            for cell in column.sample
            if is_amount(cell) and cell_format.without_unit(cell) == cell
        ]
        ambiguity = f" Some cells lack it, such as {quote(bare[0])}." if bare else ""
        yield f"{name} is read as numbers, without the {quote(cell_format.unit)}.{ambiguity}"


def describe_invalid(name: str, kind: str, count: int, first: str) -> str:
    """The notice for cells that count as missing because they are no numbers, or no dates."""
    noun = "number" if kind == "numeric" else "date"
    if count == 1:
        return f"Column {quote(name)} has 1 cell that is not a {noun}, and so is missing: {first}."
    return (
        f"Column {quote(name)} has {count:,} cells that are not {noun}s, and so are missing. "
        f"The first is {first}."
    )


def kind_doubts(column: FileColumn, values: pd.Series, kind: str) -> Iterator[str]:
    """Say where a column whose kind was guessed might be of another kind."""
    name = f"Column {quote(column.name)}"
    is_bare = kind == "numeric" and not (column.cell_format.unit or column.cell_format.time)
    if is_bare and _may_be_serial_dates(column.name, values):
        yield f"{name} is read as numbers, though they may be a spreadsheet's dates."
    if kind != "categorical" or pa.types.is_dictionary(column.array.type):
        return
    if column.cell_format.time or 2 * sum(map(is_amount, column.sample)) >= len(column.sample) > 0:
        yield from _numbers_among_words(column, "read as categories")
    seen: dict[Hashable, str] = {}
    for level in map(str, values.cat.categories[:1000]):
        if (twin := seen.setdefault(level_key(level), level)) != level:
            yield f"{name} has both {quote(twin)} and {quote(level)}, as separate categories."
            break


def ignoring_doubts(column: FileColumn) -> Iterator[str]:
    """Point out an ignored column of text that might be one of measurements."""
    affix = find_affix(column.sample)
    # Letters right before a number, as in P1001, are how identifiers are made.
    if affix and not (affix[-1].isalpha() and column.sample[0].startswith(affix)):
        yield (
            f"Column {quote(column.name)} is ignored. {kind_flag(column.name, 'numeric')} reads it "
            f"as numbers, without the {quote(affix.strip())}."
        )
    elif 2 * sum(map(starts_with_number, column.sample)) >= len(column.sample) > 0:
        yield from _numbers_among_words(column, "ignored")


def suspect_marker(frame: pd.DataFrame) -> Iterator[str]:
    """Point out a number such as -999 or 9999 that lies far from the rest of its columns."""
    suspects: dict[int, list[str]] = {}
    for name, column in frame.items():
        if column.dtype.kind in "if" and (marker := _find_marker(column)):
            suspects.setdefault(marker, []).append(str(name))
    for marker, names in suspects.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        yield (
            f"{marker} lies far {'below' if marker < 0 else 'above'} the other values of column "
            f"{quote(names[0])}{more}. If it means missing, pass {flag('missing', str(marker))}."
        )


def _find_marker(column: pd.Series) -> int | None:
    low, high = column.min(), column.max()
    is_low = low <= -99 and low % 1 == 0 and column[column > low].min() > low / 2
    is_high = re.fullmatch(r"9{2,15}(\.0)?", str(high)) and column[column < high].max() < high / 5
    marker = low if is_low else high if is_high else None
    return int(marker) if marker and (column == marker).sum() > 1 else None


def _numbers_among_words(column: FileColumn, fate: str) -> Iterator[str]:
    numbers, invalid = column.numbers
    if not invalid.any():
        return
    kind = "times" if column.cell_format.time else "plain numbers"
    remedy = f" {kind_flag(column.name, 'numeric')} reads it as numbers, with those cells missing."
    yield (
        f"Column {quote(column.name)} is {fate}, because {invalid.sum():,} of its cells are not "
        f"{kind}, such as {column.show(int(invalid.argmax()))}."
        + ("" if np.isnan(numbers).all() else remedy)
    )


def _century_doubts(column: FileColumn) -> Iterator[str]:
    last_year = column.cell_format.last_year
    years = last_year - (last_year - column.short_years) % 100
    if len(years) and (years.min() <= USUAL_LAST_YEAR - 100 or years.max() > date.today().year):
        yield (
            f"Column {quote(column.name)} has years of two digits, which are read as "
            f"{years.min()} to {years.max()}. If that is wrong, name the latest possible year, "
            f"as in {flag('last_year', date.today().year)}."
        )


def _may_be_serial_dates(name: str, values: pd.Series) -> bool:
    """Whether numbers could count days from 1900, as spreadsheets do."""
    if _DATE_NAME.search(name_words(name)):
        return bool(20_000 < values.min() <= values.max() < 70_000)
    # With no hint from the name, only the years 2000 to 2036, which few amounts stay within.
    return bool(36_526 <= values.min() <= values.max() < 50_000) and values.nunique() >= 10
