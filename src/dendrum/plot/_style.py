"""What every plot shares: its axes, its colours, and users' text kept as text."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.legend import Legend

from dendrum._display import one_line

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#666666")
BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW, GREY = PALETTE

# Eleven shapes against eight hues: a pair of the two first repeats at the 89th class.
_MARKERS = "os^DvP<X>*p"
_LEGEND_ROWS = 16


def axes(ax: Axes | None, size: tuple[float, float] = (6.0, 4.2)) -> Axes:
    """The caller's axes as they are, or those of a new figure of ``size`` inches."""
    if ax is not None:
        return ax
    # Importing pyplot starts a backend, which callers who bring their own figure don't need.
    from matplotlib import pyplot

    _, new = pyplot.subplots(figsize=size, layout="constrained")
    new.spines[["top", "right"]].set_visible(False)
    return new


def color(index: int) -> str:
    """The colour of a class or a curve. Past the palette's end its hues come back, shaded."""
    lap, hue = divmod(index, len(PALETTE))
    kept = 0.55 ** ((lap + 1) // 2)
    shade = 0.0 if lap % 2 else 1.0
    red, green, blue = kept * np.array(to_rgb(PALETTE[hue])) + (1 - kept) * shade
    return to_hex((red, green, blue))


def marker(index: int) -> str:
    """The shape of a class or a curve, so that colour is never the only cue."""
    return _MARKERS[index % len(_MARKERS)]


def plain(value: object, width: int = 60) -> str:
    """A user's name or label as one line that Matplotlib shows as it is, never as a formula."""
    return one_line(value, width).replace("$", r"\$")


def legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[object], **options: Any) -> Legend:
    """Add a legend of users' labels: inside the axes, or beside them if it is long."""
    if len(handles) > 6:
        columns = -(-len(handles) // _LEGEND_ROWS)
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "ncols": columns}
        options = {**beside, "fontsize": "small", **options}
    # Matplotlib may drop a label that starts with an underscore, so the words go in afterwards.
    box = ax.legend(handles, ["label"] * len(handles), **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(plain(label))
    return box


def row_axes(ax: Axes | None, labels: Sequence[str], width: float = 5.0) -> Axes:
    """Axes with a row for each label, from the top down. A new figure is sized to hold them."""
    ax = axes(ax, (width + text_inches(labels), 1.2 + 0.3 * max(len(labels), 4)))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return ax


def tell_top(ax: Axes, n_shown: int, n_features: int) -> None:
    """Say in the title if some features are left out."""
    if n_shown < n_features:
        ax.set_title(f"The top {n_shown} of {n_features:,} features", fontsize="medium")


def text_inches(lines: Iterable[str], size: float = 10) -> float:
    """About how wide the longest of some lines is, in a font of ``size`` points."""

    def ems(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF":
            return 1.15
        return 0.6 if letter.isascii() and not letter.isupper() else 0.72

    return max(sum(map(ems, line)) for line in lines) * size / 72
