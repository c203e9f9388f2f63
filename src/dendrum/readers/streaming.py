"""Reading new data in batches, as a model's training file was read."""

import difflib
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dendrum.readers.cells import Cells, block_cells, settle_spelling
from dendrum.readers.layout import Expected, Notify
from dendrum.readers.options import Options, find_column, flag, fold_name, quote, quote_some
from dendrum.readers.sources import open_source
from dendrum.readers.spelling import DASHES, MISSING

if TYPE_CHECKING:
    from dendrum.encoding.schema import Column


@dataclass
class Batch:
    """Some rows of new data: the model's features, and any of the file's columns on request.

    ``features`` has the model's columns in the model's order. The methods take a name in any
    letter case, or a position in the file.
    """

    features: pd.DataFrame
    lines: np.ndarray
    _columns: list[Cells]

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
        return self._find(key).read("numeric")

    def labels(self, key: str | int, classes: Sequence[Any]) -> pd.Series:
        """Return a column spelt as the ``classes``. Other labels stay text, and gaps are NaN."""
        cells = self._find(key)
        labels = cells.categories(MISSING | DASHES, np.asarray(classes, dtype=object).tolist())
        return pd.Series(labels, name=cells.name)

    def _find(self, key: str | int) -> Cells:
        return self._columns[find_column(self.names, key)]


def read_batches(
    path: str | os.PathLike[str],
    features: Sequence["Column"],
    habits: Mapping[str, Any] | None = None,
    options: Options | None = None,
    notify: Notify = warnings.warn,
) -> Iterator[Batch]:
    """Yield a file's rows in order. A file with a header and no rows gives one empty batch.

    ``features`` are the columns of the model's schema, and ``habits`` come from `read_training`.
    """
    habits, options = habits or {}, options or Options()
    wanted = [feature.name or f"x{index}" for index, feature in enumerate(features)]
    had_header = habits.get("header", features[0].name is not None)
    with open_source(path, options, notify, Expected(wanted, had_header)) as source:
        # The first block settles all that is open, so that later ones can't be read otherwise.
        first = next(source.blocks)
        if not (source.header and (had_header or set(wanted) <= set(source.names))):
            if source.header:
                notify("The model's columns have no names, so they are matched by position.")
            names = _name_by_position(block_cells(source, first), wanted, habits)
            source = source._replace(names=names)
        source = source._replace(names=_respell(source.names, wanted))
        settled = block_cells(source, first)
        settle_spelling(settled, source.separator, options, habits)
        spellings = [cells.spelling for cells in settled]
        for block in chain([first], source.blocks):
            columns = {cells.name: cells for cells in block_cells(source, block)}
            for cells, spelling in zip(columns.values(), spellings, strict=True):
                cells.spelling = spelling
            typed = {
                name: _read_feature(columns[name], feature)
                for name, feature in zip(wanted, features, strict=True)
            }
            yield Batch(pd.DataFrame(typed, copy=False), block.lines, list(columns.values()))


def _name_by_position(
    columns: list[Cells], wanted: list[str], habits: Mapping[str, Any]
) -> list[str]:
    """Name columns as in the training file, with or without its target, or as the features."""
    trained = habits.get("columns", wanted)
    layouts = [trained, [name for name in trained if name != habits.get("target")], wanted]
    used = [index for index, cells in enumerate(columns) if not cells.is_empty] or [0]
    # Empty columns at the edges are features with gaps if the count fits, and otherwise margins.
    for start, stop in product((0, used[0]), range(len(columns), used[-1], -1)):
        for layout in layouts:
            if len(layout) == stop - start:
                names = [f"Unnamed: {index}" for index in range(len(columns))]
                return [*names[:start], *layout, *names[stop:]]
    counts = " or ".join(map(str, sorted({len(layout) for layout in layouts})))
    raise ValueError(
        f"The file has {len(columns)} columns and no names to match, but the model needs {counts}. "
        f"Give it the training file's columns, or a header and {flag('header', True)}."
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
        hint = f" Is {quote(nearest[0])} meant to be {quote(absent[0])}?" if nearest else ""
        if len(absent) == len(wanted) and not nearest:
            hint = f" If it has no header, pass {flag('header', False)}."
        raise ValueError(
            f"The file lacks columns that the model needs: {quote_some(absent, 5)}.{hint}"
        )
    return names


def _read_feature(cells: Cells, feature: "Column") -> Any:
    if feature.kind == "categorical":
        return cells.categories(MISSING | DASHES, feature.levels)
    return cells.read(feature.kind)
