"""Reading new data in batches, as a model's training file was read."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dendrum.schema.attributes import (
    cell_format_of_release_1,
    restore_cell_format,
    write_cell_formats,
)
from dendrum.schema.cell_formats import NO_LABEL, CellFormat
from dendrum.schema.columns import Column
from dendrum.schema.naming import listing
from dendrum.schema.notices import InputError, Notice, Option, Words
from dendrum.tables.ambiguities import describe_invalid
from dendrum.tables.body import Notify
from dendrum.tables.conventions import settle_new_data
from dendrum.tables.file_column import FileColumn, file_columns
from dendrum.tables.header import Expected
from dendrum.tables.opening import open_file
from dendrum.tables.options import Options, find_column, fold_name, quote
from dendrum.tables.values import read_values


class _InvalidCells(NamedTuple):
    """The cells of a column that were no numbers or dates so far, and the first of them."""

    kind: str
    n_cells: int
    first: str


@dataclass
class Batch:
    """Some rows of new data: the model's features, and any of the file's columns on request.

    ``features`` has the model's columns in the model's order. The methods take a name in any
    letter case, or a position in the file.
    """

    features: pd.DataFrame
    lines: np.ndarray
    _columns: list[FileColumn]
    _invalid_cells: dict[str, _InvalidCells]

    @property
    def names(self) -> list[str]:
        """The file's columns. Without a header, they are named as in the training file."""
        return [cells.name for cells in self._columns]

    def text(self, key: str | int) -> pd.Series:
        """Return a column untouched, such as an ID to carry through."""
        cells = self._find(key)
        return cells.text.to_pandas().rename(cells.name)

    def numbers(self, key: str | int) -> np.ndarray:
        """Return a column as numbers, with NaN for gaps."""
        return _read_values(self._find(key), "numeric", self._invalid_cells)

    def labels(self, key: str | int, classes: Sequence[Any]) -> pd.Series:
        """Return a column spelt as the ``classes``. Other labels stay text, and gaps are NaN."""
        cells = self._find(key)
        labels = cells.categories(NO_LABEL, np.asarray(classes, dtype=object).tolist())
        return pd.Series(labels, name=cells.name)

    def _find(self, key: str | int) -> FileColumn:
        return self._columns[find_column(self.names, key)]


def read_batches(
    path: str | os.PathLike[str],
    features: Sequence[Column],
    layout: Mapping[str, Any] | None = None,
    options: Options | None = None,
    notify: Notify = Notice.warn,
) -> Iterator[Batch]:
    """Yield a file's rows in order. A file with a header and no rows gives one empty batch.

    ``features`` are the columns of the model's schema, with the rules for reading their cells.
    ``layout`` comes from `read_training`, and describes the training file.
    """
    layout, options = layout or {}, options or Options()
    wanted = [feature.name or f"x{index}" for index, feature in enumerate(features)]
    needed = [name for name, one in zip(wanted, features, strict=True) if one.kind != "ignored"]
    had_header = layout.get("header", features[0].name is not None)
    markers = tuple(
        dict.fromkeys(cell for feature in features for cell in feature.cell_format.missing)
    )
    invalid_cells: dict[str, _InvalidCells] = {}
    by_name = dict(zip(wanted, features, strict=True))
    dates = [name for name in wanted if by_name[name].kind == "datetime"]
    expected = Expected(needed, had_header, markers, dates)
    with open_file(path, options, notify, expected, keep_empty=True) as source:
        # The first block settles all that is open, so that later ones can't be read otherwise.
        first = next(source.blocks)
        if not (source.header and (had_header or set(needed) <= set(source.names))):
            if source.header:
                problem = "The model's columns have no names, so they are matched by position."
                notify(Notice("matched_by_position", problem))
            names = _name_by_position(file_columns(source, first), wanted, layout)
            source = source._replace(names=names)
        source = source._replace(names=_respell(source.names, needed))
        settled = file_columns(source, first)
        learnt = _learnt_formats(source.names, by_name, markers, layout, options)
        settle_new_data(settled, learnt, source.separator, options, layout)
        for key, kind in options.kinds.items():
            cells = settled[find_column(source.names, key)]
            if kind == "numeric" and (unit := cells.new_unit()):
                cells.cell_format = cells.cell_format._replace(unit=unit)
                problem = (
                    f"Column {quote(cells.name)} is read as numbers, without the {quote(unit)}."
                )
                notify(Notice("unit_removed", problem, column=cells.name))
        for cells in settled:
            if cells.name in by_name and by_name[cells.name].kind == "numeric":
                cells.refuse_thousands(source.separator)
        cell_formats = [cells.cell_format for cells in settled]
        # The model is told that these have lost their % sign, or it would take 0.5 for a share.
        percentages = {c.name: c.cell_format for c in settled if c.cell_format.needs_percent}
        for block in chain([first], source.blocks):
            columns = {cells.name: cells for cells in file_columns(source, block)}
            for cells, cell_format in zip(columns.values(), cell_formats, strict=True):
                cells.cell_format, cells.known = cell_format, True
            typed = {name: np.zeros(len(block.lines)) for name in wanted}
            typed |= {
                name: _read_feature(columns[name], by_name[name], invalid_cells) for name in needed
            }
            frame = pd.DataFrame(typed, copy=False)
            write_cell_formats(frame.attrs, percentages)
            yield Batch(frame, block.lines, list(columns.values()), invalid_cells)
    for name, found in invalid_cells.items():
        notify(describe_invalid(name, *found))


def _learnt_formats(
    names: list[str],
    features: Mapping[str, Column],
    markers: tuple[str, ...],
    layout: Mapping[str, Any],
    options: Options,
) -> list[CellFormat]:
    """The rules from training for each of a file's columns, whether it is a feature or not."""
    cell_formats = []
    for name in names:
        if name in features:
            cell_formats.append(features[name].cell_format)
        elif "units" in layout:
            cell_formats.append(cell_format_of_release_1(layout, name))
        elif fold_name(name) == fold_name(layout.get("target") or ""):
            cell_formats.append(restore_cell_format(layout.get("target_spelling", {})))
        else:
            cell_formats.append(CellFormat(missing=markers))
    for key, kind in options.kinds.items():
        position = find_column(names, key)
        if names[position] in features and features[names[position]].kind != kind:
            raise ValueError(
                f"Column {quote(names[position])} is {features[names[position]].kind} in the "
                f"model, so it can't be read as {kind}."
            )
        cell_formats[position] = cell_formats[position]._replace(drop_invalid=True)
    return cell_formats


def _name_by_position(
    columns: list[FileColumn], wanted: list[str], layout: Mapping[str, Any]
) -> list[str]:
    """Name columns as in the training file, with or without its target, or as the features."""
    trained = layout.get("columns", wanted)
    choices = [trained, [name for name in trained if name != layout.get("target")], wanted]
    used = [index for index, cells in enumerate(columns) if not cells.is_empty] or [0]
    # Empty columns at the edges are features with gaps if the count fits, and otherwise margins.
    for start, stop in product((0, used[0]), range(len(columns), used[-1], -1)):
        for choice in choices:
            if len(choice) == stop - start:
                names = [f"Unnamed: {index}" for index in range(len(columns))]
                return [*names[:start], *choice, *names[stop:]]
    counts = " or ".join(map(str, sorted({len(choice) for choice in choices})))
    raise InputError(
        "wrong_number_of_columns",
        f"The file has {len(columns)} columns and no names to match, but the model needs {counts}.",
        ("Give it the training file's columns, or a header and ", Option("header", True), "."),
    )


def _respell(names: list[str], wanted: list[str]) -> list[str]:
    """Give the file's columns the model's spelling of their names."""
    spare: dict[str, list[int]] = {}
    taken, present, names = set(wanted), set(names), list(names)
    for index, name in enumerate(names):
        if name not in taken:
            spare.setdefault(fold_name(name), []).append(index)
    absent = []
    for name in (name for name in wanted if name not in present):
        if len(places := spare.pop(fold_name(name), [])) == 1:
            names[places[0]] = name
        else:
            absent.append(name)
    if absent:
        others = [name for name in names if name not in taken]
        nearest = difflib.get_close_matches(absent[0], others, n=1)
        remedy: str | Words = ""
        if nearest:
            remedy = f"Is {quote(nearest[0])} meant to be {quote(absent[0])}?"
        elif len(absent) == len(wanted):
            remedy = ("If it has no header, pass ", Option("header", False), ".")
        problem = f"The file lacks columns that the model needs: {listing(map(quote, absent), 5)}."
        raise InputError("columns_missing", problem, remedy)
    return names


def _read_feature(
    cells: FileColumn, feature: Column, invalid_cells: dict[str, _InvalidCells]
) -> Any:
    if feature.kind == "text":
        return read_values(cells, "text", ())
    if feature.kind == "categorical":
        return cells.categories(NO_LABEL, feature.levels)
    values = _read_values(cells, feature.kind, invalid_cells)
    return cells.with_zones(values) if feature.kind == "datetime" else values


def _read_values(
    cells: FileColumn, kind: str, invalid_cells: dict[str, _InvalidCells]
) -> np.ndarray:
    """Read numbers or dates, and add the cells that were lost to the count in ``invalid_cells``."""
    values, invalid = cells.read(kind), cells.invalid(kind)
    cells.refuse_shares()
    if invalid.any():
        found = invalid_cells.get(cells.name) or _InvalidCells(
            kind, 0, cells.show(int(invalid.argmax()))
        )
        invalid_cells[cells.name] = found._replace(n_cells=found.n_cells + int(invalid.sum()))
    return values
