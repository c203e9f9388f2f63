"""A table kept in many Parquet files, read a few row groups at a time."""

import glob
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from dendrum.schema.attributes import write_cell_formats
from dendrum.schema.cell_formats import CellFormat
from dendrum.schema.notices import InputError
from dendrum.tables.conventions import settle_new_data
from dendrum.tables.file_column import FileColumn
from dendrum.tables.opening import PARQUET_SUFFIXES, find_periods, open_parquet, with_dates
from dendrum.tables.options import Options, quote
from dendrum.tables.values import read_values

# Small row groups are read together, up to about this many cells.
_PART_CELLS = 2**21
# A sample has a row for each of this many of a part's targets, so that it misses no rare class.
_MOST_TARGETS = 25


class Part(NamedTuple):
    """Some row groups of a file. ``rows`` are the places of their rows in it.

    ``constants`` are the columns that only its folders' names hold, as in ``town=Ulm/0.parquet``.
    """

    path: Path
    row_groups: range
    rows: range
    constants: dict[str, str | None]

    def read(self, columns: Sequence[str]) -> pa.Table:
        """Some columns, as they are stored."""
        stored = [name for name in columns if name not in self.constants]
        with _naming(self.path), open_parquet(self.path) as file:
            table = file.read_row_groups(self.row_groups, stored, use_threads=False)
            table = with_dates(table, find_periods(file.schema_arrow))
        for name, value in self.constants.items():
            if name in columns:
                table = table.append_column(name, pa.repeat(pa.scalar(value, "string"), len(table)))
        return table

    def sample(self, columns: Sequence[str], target: str, share: float) -> pa.Table:
        """A random share of the rows, in their order."""
        table = self.read(columns)
        chosen = np.random.default_rng(self.rows.start).random(len(table)) < share
        text = FileColumn(target, table[target], np.arange(0), "row").text.to_pandas()
        if len(firsts := text.drop_duplicates().index) <= _MOST_TARGETS:
            chosen[firsts] = True
        return table.filter(chosen)

    def convert(
        self, kinds: Mapping[str, Any], options: Options, cell_formats: Mapping[str, CellFormat]
    ) -> pd.DataFrame:
        """Some columns as training reads them. Each has a kind, or else a list of its labels."""
        table, lines = self.read(list(kinds)), np.arange(self.rows.start, self.rows.stop) + 1
        columns = [FileColumn(name, table[name], lines, "row") for name in kinds]
        with _naming(self.path):
            settle_new_data(columns, [cell_formats[name] for name in kinds], None, options, {})
            frame = pd.DataFrame({c.name: _convert(c, kinds[c.name]) for c in columns}, copy=False)
        write_cell_formats(frame.attrs, {name: cell_formats[name] for name in kinds})
        return frame


def _convert(cells: FileColumn, kind: Any) -> Any:
    if not isinstance(kind, str):
        return cells.categories({"", "nan"}, kind)
    values = read_values(cells, kind, {""})
    # Half the bytes for a row make twice the rows for a tree.
    is_single = kind == "numeric" and cells.array.type == pa.float32()
    return values.astype(np.float32) if is_single else values


def is_pattern(path: Path) -> bool:
    """Whether a path stands for the files that match it."""
    return any(mark in str(path) for mark in "*?[") and not path.exists()


def is_parquet(path: Path) -> bool:
    """Whether a path is one for `find_files`."""
    return is_pattern(path) or path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES


def find_files(pattern: Path) -> list[Path]:
    """The Parquet files that a path, a folder or a pattern names, in the order of their names."""
    if pattern.is_dir():
        if not (paths := list(_files_in(pattern.absolute()))):
            raise ValueError(f"The folder {quote(str(pattern))} has no Parquet files.")
        return paths
    if not is_pattern(pattern):
        return [pattern.absolute()]
    paths = sorted(Path(name).absolute() for name in glob.glob(str(pattern), recursive=True))
    if not paths:
        raise ValueError(f"No file matches {quote(str(pattern))}.")
    if others := [path for path in paths if path.suffix.lower() not in PARQUET_SUFFIXES]:
        raise ValueError(f"A pattern may match only Parquet files, but it matches {others[0]}.")
    return paths


def _files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir() and "=" in path.name:
            yield from _files_in(path)
        elif path.suffix.lower() in PARQUET_SUFFIXES:
            yield path


def _folder_columns(paths: Sequence[Path]) -> Iterator[dict[str, str | None]]:
    """For each file, what the folders that not all of them share say of its rows."""
    n_shared = len(Path(os.path.commonpath([path.parent for path in paths])).parts)
    for path in paths:
        folders = [name for name in path.parent.parts[n_shared:] if "=" in name]
        # As text, so that the rules for any column decide what 007 is.
        fields = pa.schema([(unquote(name.partition("=")[0]), pa.string()) for name in folders])
        yield ds.get_partition_keys(ds.HivePartitioning(fields).parse("/".join([*folders, ""])))


def find_parts(paths: Sequence[Path]) -> tuple[list[str], list[Part]]:
    """The names of the columns that the files share, and their parts. Only footers are read."""
    names: list[str] = []
    parts = []
    for path, in_folders in zip(paths, _folder_columns(paths), strict=True):
        with _naming(path), open_parquet(path) as file:
            stored, footer = file.schema_arrow.names, file.metadata
            constants = {name: value for name, value in in_folders.items() if name not in stored}
            own = [*stored, *constants]
            names = names or own
            if not own or len(set(own)) < len(own):
                raise ValueError("The file needs a different name for each column.")
            if odd := sorted(set(own) ^ set(names)):
                raise ValueError(f"Only one of it and {paths[0]} has a column {quote(odd[0])}.")
        sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        starts = [0, *itertools.accumulate(sizes)]
        step = max(1, _PART_CELLS // (len(names) * max([1, *sizes])))
        for first in range(0, len(sizes), step):
            last = min(first + step, len(sizes))
            if rows := range(starts[first], starts[last]):
                parts.append(Part(path, range(first, last), rows, constants))
    if not parts:
        raise ValueError("The files have no rows of data.")
    return names, parts


def write_together(tables: Sequence[pa.Table], path: Path) -> None:
    """Write the rows of several files as one."""
    try:
        pq.write_table(pa.concat_tables(tables, promote_options="permissive"), path)
    except pa.ArrowException as error:
        raise ValueError(f"The files don't agree on the type of a column. {error}") from None


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        kind, problem, *rest = error.args
        raise InputError(kind, f"Can't read {path}: {problem}", *rest) from None
    except (pa.ArrowException, ValueError) as error:
        raise ValueError(f"Can't read {path}: {error}") from None
