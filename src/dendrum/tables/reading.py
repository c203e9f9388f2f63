"""The reader for Python users."""

import os
from collections.abc import Mapping, Sequence

import pandas as pd

from dendrum.schema.kinds import is_row_index
from dendrum.tables.options import Options
from dendrum.tables.training import read_training


def read_table(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    date_order: str | None = None,
    sheet: str | int | None = None,
    missing: Sequence[str] = (),
    kinds: Mapping[str | int, str] | None = None,
    skip_lines: str | int | Sequence[int] | None = None,
    quotes: bool | None = None,
    clock: str | None = None,
    last_year: int | None = None,
) -> pd.DataFrame:
    r"""Read a table as the command line does: numbers, dates and categories, ready for a model.

    Most files need no keyword. Where a file is ambiguous, a ValueError names the line, the value
    and the keyword that settles it. Whatever is skipped or doubtful gets a warning.

    Parameters
    ----------
    path : str or path
        Delimited text (gzipped if it ends in ``.gz``), ``.xlsx`` or ``.parquet``.
    separator : str, optional
        One character, ``"tab"``, or ``"space"`` for runs of spaces and tabs.
    header : bool, optional
        Whether the table starts with names. If not, they are ``column_1``, ``column_2``, ...
    skip : int, optional
        The number of lines above the table.
    decimal : {".", ","}, optional
        The decimal mark. The other one then groups thousands.
    encoding : str, optional
        The encoding of a text file, if it isn't UTF-8.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read 01/02/03.
    sheet : str or int, optional
        The name or position (1 is the first) of a workbook's sheet. By default the largest
        visible one.
    missing : sequence of str, optional
        Cells that mean "missing", on top of the usual ones.
    kinds : dict, optional
        For some columns, by name or position (1 is the first, -1 the last): ``"numeric"``,
        ``"categorical"``, ``"datetime"``, ``"text"`` for free text that AutoForest is to read, or
        ``"ignored"``. The last two leave the cells untouched. In a column that is declared numeric
        or datetime, cells of any other kind count as missing.
    skip_lines : str or sequence of int, optional
        Lines to leave out, counting from 1, such as ``"2-3,57,900-"``. The word ``"ragged"`` stands
        for all lines with too few or too many cells, and ``"none"`` keeps the rows below the header
        and at the end that would be skipped as notes.
    quotes : bool, optional
        False if the file never puts cells in quotes, so that a quote is an ordinary character.
        True if it does, even round several lines that look like rows.
    clock : {"h:mm", "m:ss"}, optional
        How to read a time with two parts, such as 53:29.
    last_year : int, optional
        The latest year that two digits can stand for. With 2030, 31 is 1931.

    Returns
    -------
    pandas.DataFrame
        Every column that has a name or a value; an unnamed row index becomes the frame's index.
        ``attrs["ignored"]`` gives the columns that a forest leaves out, such as identifiers and
        free text, each with the reason. A model that is fitted on the frame keeps
        the file's rules, such as its ``missing`` markers, and applies them to new data.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "flats.csv")
    ...     _ = path.write_text("city;area\nBonn;61,5\nUlm;n/a\n")
    ...     flats = read_table(path)
    >>> flats["area"].tolist()
    [61.5, nan]
    """
    options = Options(
        *(separator, header, skip, decimal, encoding, date_order, sheet, missing, kinds or {}),
        *(skip_lines, quotes, clock, last_year),
    )
    table = read_training(path, options)
    for notice in table.notices:
        notice.warn()
    frame = table.frame
    index = [
        name for at, name in enumerate(frame) if name in table.ignored and is_row_index(name, at)
    ]
    if index and len(index) < frame.shape[1]:
        frame = frame.set_index(index).rename_axis([None] * len(index))
    frame.attrs["ignored"] = {name: why for name, why in table.ignored.items() if name in frame}
    return frame
