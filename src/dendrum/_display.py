"""Results that show themselves as a short table, in a terminal and in a notebook."""

import html
import math
import unicodedata
from collections.abc import Sequence
from numbers import Integral, Real
from typing import NamedTuple

# The rows that a result shows. Its attributes hold the rest.
MOST_ROWS = 10
_WIDEST_CELL = 40


class Display(NamedTuple):
    """A table under a title, and a note below it. Any of them may hold users' text.

    The first column is set to the left, and the others to the right. A float shows three digits,
    and a gap shows nothing.
    """

    title: str
    header: Sequence[object]
    rows: Sequence[Sequence[object]]
    note: str = ""

    def text(self) -> str:
        """The table in columns of a fixed width."""
        cells = self._cells()
        widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
        lines = [one_line(self.title)]
        for first, *others in cells:
            padded = [first + " " * (widths[0] - _width(first))]
            for cell, width in zip(others, widths[1:], strict=True):
                padded.append(" " * (width - _width(cell)) + cell)
            lines.append("  ".join(padded).rstrip())
        return "\n".join([*lines, one_line(self.note)]).strip("\n")

    def html(self) -> str:
        """The table as a fragment of a page, which takes its look from the notebook."""
        header, *rows = self._cells()
        body = "".join(_html_row(row, "td") for row in rows)
        note = f"<p>{html.escape(self.note)}</p>" if self.note else ""
        # Without these classes, a notebook would typeset what lies between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(self.title)}</b></p>'
            f"<table><thead>{_html_row(header, 'th')}</thead><tbody>{body}</tbody></table>"
            f"{note}</div>"
        )

    def _cells(self) -> list[list[str]]:
        return [[show_cell(cell) for cell in row] for row in (self.header, *self.rows)]


class Displayed:
    """Shows the table of `_display` as its ``repr``. A dataclass must pass ``repr=False``."""

    def _display(self) -> Display:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()


def one_line(value: object, width: int | None = None) -> str:
    """Text that can't break its line or steer a terminal, and is at most ``width`` long."""
    text = "".join(" " if unicodedata.category(c) == "Cc" else c for c in str(value))
    if width is None or len(text) <= width:
        return text
    # Long names that differ often do so at the end, so the middle gives way.
    tail = width // 3
    return f"{text[: width - tail - 1]}…{text[len(text) - tail :]}"


def show_cell(cell: object) -> str:
    """A cell as a table shows it."""
    if cell is None:
        return ""
    if isinstance(cell, bool) or not isinstance(cell, Real):
        return one_line(cell, _WIDEST_CELL)
    number = float(cell) + 0.0
    if isinstance(cell, Integral) or 99.95 <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return "" if math.isnan(number) else f"{number:#.3g}" if number else "0"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _html_row(cells: list[str], tag: str) -> str:
    sides = ["left"] + ["right"] * (len(cells) - 1)
    parts = (
        f'<{tag} style="text-align: {side}">{html.escape(cell)}</{tag}>'
        for cell, side in zip(cells, sides, strict=True)
    )
    return f"<tr>{''.join(parts)}</tr>"
