"""The geometry of charts, in percent of their frames, for the template to draw.

The browser then sets all text, so it keeps its size on a phone and can be in any script.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from dendrum.evaluation.words import amount, moment

_MOST_STEPS, _STEPS_OF_LONG_LABELS, _SHORT_LABEL = 5, 3, 6
# On a narrower range of shares, noise would look like a trend.
_NARROWEST = 0.02


class Axis(NamedTuple):
    """A range of values, and the labels of some of them."""

    title: str
    low: float
    high: float
    labels: dict[float, str]

    def place(self, values: ArrayLike) -> Any:
        """How far along the axis values lie, in percent."""
        return np.round(100 * (np.asarray(values) - self.low) / (self.high - self.low), 2).tolist()

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The place of each label."""
        return [(self.place(value), label) for value, label in self.labels.items()]


class Marks(NamedTuple):
    """Points, measured from the top left, and the way in which to draw them."""

    shape: str
    points: list[tuple[float, float]]
    color: int


@dataclass
class Chart:
    """Two axes, and what lies between them."""

    x: Axis
    y: Axis
    marks: list[Marks] = field(default_factory=list)

    def draw(self, shapes: str, x: ArrayLike, y: ArrayLike, color: int = 0) -> Self:
        """Add any of "line", "guide", "area", "band", "dots" and "cloud" through some points."""
        heights = np.round(100 - np.array(self.y.place(y)), 2).tolist()
        points = list(zip(self.x.place(x), heights, strict=True))
        self.marks += [Marks(shape, points, color) for shape in shapes.split()]
        return self


def number_axis(title: str, values: ArrayLike) -> Axis:
    """An axis of round numbers that holds the values."""

    def label(value: float, step: float) -> str:
        for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
            if max(size / 2, 2e3) <= step < size * 1e3 and value:
                return amount(value / size, 12) + suffix
        # Without a comma, so that a year looks like one.
        return amount(value, 12).replace(",", "", int(abs(value) < 1e4))

    return _round_axis(title, values, label)


def snug_axis(values: NDArray[Any]) -> Axis:
    """An axis that ends where the ascending values do, with labels at round numbers between."""
    low, high = float(values[0]), float(values[-1])
    labels = number_axis("", values).labels
    is_whole = not (values % 1).any()
    inside = {
        x: text for x, text in labels.items() if low <= x <= high and not (is_whole and x % 1)
    }
    return Axis("", low, high, inside) if len(inside) > 1 else number_axis("", values)


def share_axis(title: str, shares: ArrayLike) -> Axis:
    """An axis of round percentages that holds the shares."""
    low, high = _ends(shares)
    high = max(high, _NARROWEST)
    low = min(low, high - _NARROWEST)
    return _round_axis(title, [low, high], lambda share, _: f"{100 * share:.4g}%")


def date_axis(seconds: ArrayLike) -> Axis:
    """An axis of dates, labelled near each end."""
    low, high = _ends(seconds)
    places = (low + (high - low) * share for share in (0.15, 0.85))
    return Axis("", low, high, {place: moment(place, high - low < 3e5) for place in places})


def _ends(values: ArrayLike) -> tuple[float, float]:
    array = np.asarray(values)
    return float(array.min()), float(array.max())


def _round_axis(title: str, values: ArrayLike, label: Callable[[float, float], str]) -> Axis:
    low, high = _ends(values)
    size = max(abs(low), abs(high))
    if high - low <= size * 1e-11:
        low, high = low - (size or 1) / 10, high + (size or 1) / 10
    for n_steps in (_MOST_STEPS, _STEPS_OF_LONG_LABELS):
        locator = MaxNLocator(n_steps, steps=[1, 2, 2.5, 5, 10])
        ticks = list(map(float, locator.tick_values(low, high)))
        # The locator may add a tick at each end, past one that already holds the values.
        slack = (ticks[1] - ticks[0]) * 1e-6
        ticks = ticks[(ticks[1] <= low + slack) : len(ticks) - (ticks[-2] >= high - slack)]
        labels = {tick: label(tick if abs(tick) > slack else 0, slack * 1e6) for tick in ticks}
        if max(map(len, labels.values())) <= _SHORT_LABEL:
            break
    return Axis(title, ticks[0], ticks[-1], labels)
