"""Notices about a column that was read in one way, and that a user might have meant in another."""

import re
from collections.abc import Hashable, Iterator, Mapping
from datetime import date

import numpy as np
import pandas as pd

from dendrum.schema.cell_formats import USUAL_LAST_YEAR, find_affix, is_amount
from dendrum.schema.cells import Level
from dendrum.schema.kinds import starts_with_number
from dendrum.schema.levels import level_key
from dendrum.schema.naming import name_words
from dendrum.schema.notices import Notice, Option, Words
from dendrum.schema.times import is_short_clock
from dendrum.tables.file_column import FileColumn
from dendrum.tables.options import Options, as_kind, quote

_DATE_NAME = re.compile(r"\b(date|day|time|timestamp|when|at)\b")


def _about(name: str, kind: str, finding: str, remedy: str | Words = "") -> Notice:
    return Notice(kind, f"Column {quote(name)} {finding}", remedy, name)


def describe_reading(column: FileColumn, kind: str, options: Options) -> Iterator[Notice]:
    """Say which cells were lost, and which rules were guessed, in reading numbers or dates."""
    name, style = column.name, column.cell_format
    if (invalid := column.invalid(kind)).any():
        yield describe_invalid(name, kind, int(invalid.sum()), column.show(int(invalid.argmax())))
    if kind == "datetime":
        if options.last_year is None and not column.stores_dates:
            yield from _describe_century(column)
    elif style.time == "hours":
        example, other = "1:30 is 1.5", "m:ss"
        if style.clock == "m:ss":
            example, other = "30:00 is 30 minutes, or 0.5", "h:mm"
        remedy: Words = ("If that is wrong, pass ", Option("clock", other), ".")
        if not any(map(is_short_clock, column.sample)):
            example, remedy = "1:30:00 or 1h 30m is 1.5", ()
        finding = f"is read as hours, so that {example}."
        yield _about(name, "unit_guessed", finding, () if options.clock else remedy)
    elif style.unit == "s" and style.clock:
        yield _about(name, "unit_guessed", "is read as seconds, so that 1:30.5 is 90.5.")
    elif style.unit:
        bare = [one for one in column.sample if is_amount(one) and style.without_unit(one) == one]
        lack = f" Some cells lack it, such as {quote(bare[0])}." if bare else ""
        finding = f"is read as numbers, without the {quote(style.unit)}.{lack}"
        yield _about(name, "unit_removed", finding)


def describe_invalid(name: str, kind: str, count: int, first: str) -> Notice:
    """The notice for cells that count as missing because they are no numbers, or no dates."""
    noun = "number" if kind == "numeric" else "date"
    finding = f"has {count:,} cells that are not {noun}s, and so are missing. The first is {first}."
    if count == 1:
        finding = f"has 1 cell that is not a {noun}, and so is missing: {first}."
    return _about(name, "invalid_cells", finding)


def describe_numbers(column: FileColumn, values: pd.Series) -> Iterator[Notice]:
    """Point out numbers that could count days from 1900, as a spreadsheet's dates do."""
    if column.cell_format.unit or column.cell_format.time or values.dtype.kind == "m":
        return
    # With no hint from the name, only the years 2000 to 2036, which few amounts stay within.
    is_named = _DATE_NAME.search(name_words(column.name))
    low, high = (20_000, 70_000) if is_named else (36_526, 50_000)
    if low <= values.min() <= values.max() < high and (is_named or values.nunique() >= 10):
        finding = "is read as numbers, though they may be a spreadsheet's dates."
        yield _about(column.name, "kind_guessed", finding)


def describe_labels(
    column: FileColumn, values: pd.Series, merged: Mapping[str, Level]
) -> Iterator[Notice]:
    """Say where a category might be numbers, and which of its labels are alike."""
    if column.cell_format.time or 2 * sum(map(is_amount, column.sample)) >= len(column.sample) > 0:
        yield from _describe_mixture(column, "read as categories")
    for variant, label in list(merged.items())[:1]:
        more = f", and likewise for {len(merged) - 1} more" if len(merged) > 1 else ""
        remedy = ("To keep them apart, pass ", as_kind(column.name, "categorical"), ".")
        finding = f"has {quote(variant)}, which is read as {quote(str(label))}{more}."
        yield _about(column.name, "labels_merged", finding, remedy)
    seen: dict[Hashable, str] = {}
    for level in map(str, values.cat.categories[:1000]):
        if (twin := seen.setdefault(level_key(level), level)) != level:
            finding = f"has both {quote(twin)} and {quote(level)}, as separate categories."
            yield _about(column.name, "labels_alike", finding)
            break


def describe_left_out(column: FileColumn) -> Iterator[Notice]:
    """Point out an ignored column of text that might be one of measurements."""
    affix = find_affix(column.sample)
    # Letters right before a number, as in P1001, are how identifiers are made.
    if affix and not (affix[-1].isalpha() and column.sample[0].startswith(affix)):
        effect = f" reads it as numbers, without the {quote(affix.strip())}."
        remedy = (as_kind(column.name, "numeric"), effect)
        yield _about(column.name, "kind_guessed", "is ignored.", remedy)
    elif 2 * sum(map(starts_with_number, column.sample)) >= len(column.sample) > 0:
        yield from _describe_mixture(column, "ignored")


def describe_markers(frame: pd.DataFrame) -> Iterator[Notice]:
    """Point out a number such as -999 or 9999 that lies far from the rest of its columns."""
    suspects: dict[float, list[str]] = {}
    for name, column in frame.items():
        if column.dtype.kind in "if" and (marker := find_marker(column)):
            suspects.setdefault(marker, []).append(str(name))
    for marker, names in suspects.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        yield Notice(
            "suspect_marker",
            f"{marker} lies far {'below' if marker < 0 else 'above'} the other values of column "
            f"{quote(names[0])}{more}.",
            ("If it means missing, pass ", Option("missing", [str(marker)]), "."),
            names[0],
        )


def find_marker(column: pd.Series) -> float | None:
    """A number that lies far from all others, and is a row of nines or round and repeated."""
    low, high = column.min(), column.max()
    if low <= -99 and column[column > low].min() > low / 2:
        marker = low
    elif high >= 99 and column[column < high].max() < high / 5:
        marker = high
    else:
        return None
    text, repeats = f"{marker:.15g}", (column == marker).sum() > 1
    is_nines = re.fullmatch(r"-?9{2,}(\.9+)?" if repeats else r"-9{2,}(\.9+)?|9{4,}", text)
    if is_nines or (repeats and marker < 0 and marker % 1 == 0):
        return float(marker) if marker % 1 else int(marker)
    return None


def _describe_mixture(column: FileColumn, fate: str) -> Iterator[Notice]:
    numbers, invalid = column.numbers
    if invalid.any():
        expected = "times" if column.cell_format.time else "plain numbers"
        finding = (
            f"is {fate}, because {invalid.sum():,} of its cells are not {expected}, "
            f"such as {column.show(int(invalid.argmax()))}."
        )
        remedy = (
            as_kind(column.name, "numeric"),
            " reads it as numbers, with those cells missing.",
        )
        yield _about(
            column.name, "kind_guessed", finding, () if np.isnan(numbers).all() else remedy
        )


def _describe_century(column: FileColumn) -> Iterator[Notice]:
    last_year, this_year = column.cell_format.last_year, date.today().year
    years = last_year - (last_year - column.short_years) % 100
    if len(years) and (years.min() <= USUAL_LAST_YEAR - 100 or years.max() > this_year):
        finding = f"has years of two digits, which are read as {years.min()} to {years.max()}."
        option = Option("last_year", this_year)
        remedy = ("If that is wrong, name the latest possible year, as in ", option, ".")
        yield _about(column.name, "century_guessed", finding, remedy)
