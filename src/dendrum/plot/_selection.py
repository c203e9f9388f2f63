"""The result of a selection of features."""

import numpy as np
from matplotlib.axes import Axes

from dendrum._parameters import check_integer
from dendrum.estimators.selection.selector import ShadowSelector
from dendrum.model.holder import record_of
from dendrum.plot import _style


def selection(selector: ShadowSelector, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw each feature's importance over the rounds, beside the best shadow's and the threshold.

    A mark is the median over the rounds, and its line spans the middle 80% of them.

    Parameters
    ----------
    selector : ShadowSelector
        A fitted selector.
    top : int, default=20
        The most features to show.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> from dendrum import RandomForestRegressor, ShadowSelector, plot
    >>> X = np.random.default_rng(0).random((100, 3))
    >>> selector = ShadowSelector(RandomForestRegressor(5), random_state=0).fit(X, X[:, 1])
    >>> plot.selection(selector).get_yticklabels()[0].get_text()
    'x1'
    """
    if not isinstance(selector, ShadowSelector):
        raise TypeError(f"Pass a ShadowSelector, not a {type(selector).__name__}.")
    record, top = record_of(selector), check_integer("top", top, 1)
    history = np.column_stack([record.importances, record.shadows])
    low, middle, high = np.quantile(history, [0.1, 0.5, 0.9], axis=0)
    support, weak, _ = record.verdict
    kinds = np.append(np.select([support, weak], [0, 1], 2), 3)
    shown = np.append(np.lexsort((-middle[:-1], kinds[:-1]))[:top], len(support))
    names = [*record.schema.display_names, "(best shadow)"]
    ax = _style.row_axes(ax, [_style.plain(names[at], 40) for at in shown])
    colors, handles, words = (_style.BLUE, _style.ORANGE, _style.GREY, "black"), [], []
    for kind, word in enumerate(("Confirmed", "Doubtful", "Rejected", "Best shadow")):
        if len(rows := np.flatnonzero(kinds[shown] == kind)):
            ax.hlines(rows, low[shown[rows]], high[shown[rows]], colors[kind], linewidth=1.5)
            handles += ax.plot(middle[shown[rows]], rows, _style.marker(kind), color=colors[kind])
            words.append(word)
    bar = ax.axvline(record.bar, color=_style.RED, linewidth=1, linestyle="--")
    # If few features are far ahead of it, the best shadow reaches into the lower right corner.
    is_free = high[-1] < np.mean(ax.get_xlim())
    place = "lower right" if is_free else "center right"
    _style.legend(ax, [*handles, bar], [*words, "Threshold"], loc=place)
    ax.set_xlabel("Out-of-bag importance")
    _style.tell_top(ax, top, len(support))
    return ax
