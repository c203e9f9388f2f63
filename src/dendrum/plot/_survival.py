"""Predicted survival curves."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from dendrum._parameters import ParameterError
from dendrum.estimators.survival.forest import RandomSurvivalForest
from dendrum.model.holder import record_of
from dendrum.plot import _style

# A curve is drawn through at most so many times, and only so many can be told apart.
_MOST_TIMES, _MOST_NAMED = 500, 16
_ALL_SEEN = {"observed": True, "dropna": False}
_DASHES = ("-", "--", "-.", ":")


def survival(
    forest: RandomSurvivalForest,
    X: Any,
    *,
    labels: Any = None,
    cause: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the predicted survival curve of each row, or the mean curve of each group of rows.

    Parameters
    ----------
    forest : RandomSurvivalForest
        A fitted forest.
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The rows.
    labels : array-like of shape (n_samples,), optional
        A name for each row, such as a column of ``X``. Rows with the same name share one curve.
    cause : optional
        One of the forest's ``causes_``, to draw its cumulative incidence instead.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dendrum import RandomSurvivalForest, plot
    >>> X, y = [[x % 2] for x in range(40)], [(1, x + 50 * (x % 2)) for x in range(40)]
    >>> forest = RandomSurvivalForest(random_state=0).fit(X, y)
    >>> len(plot.survival(forest, [[0], [1]], labels=["placebo", "drug"]).lines)
    2
    """
    if not isinstance(forest, RandomSurvivalForest):
        raise TypeError(f"Pass a RandomSurvivalForest, not a {type(forest).__name__}.")
    if (known := record_of(forest).curves) is None:
        raise ValueError("This forest has no curves. Fit it with low_memory=False.")
    times = np.union1d(0, known.times)
    if len(times) > _MOST_TIMES:
        times = np.linspace(0, times[-1], _MOST_TIMES)
    if cause is None:
        curves, title = forest.predict_survival_function(X, times=times), "being without an event"
    else:
        causes = record_of(forest).causes.tolist()
        if cause not in causes:
            raise ParameterError("cause", f"None or one of {causes}", cause)
        place = causes.index(cause)
        curves = forest.predict_cumulative_incidence(X, times=times)[:, place]
        title = f"an event of cause {_style.plain(cause)}"
    names = [f"Row {row}" for row in range(len(curves))]
    if labels is not None:
        if np.shape(labels) != (len(curves),):
            raise ValueError(f"labels needs one name for each of the {len(curves)} rows of X.")
        groups = pd.Series(labels).reset_index(drop=True)
        # Groups are sorted, by their own order if they have one. Single rows stay as they are.
        means = pd.DataFrame(curves).groupby(groups, sort=not groups.is_unique, **_ALL_SEEN).mean()
        curves, names = means.to_numpy(), [str(name) for name in means.index]

    ax = _style.axes(ax)
    if len(curves) > _MOST_NAMED:
        ax.step(times, curves.T, where="post", color=_style.BLUE, linewidth=0.7, alpha=0.25)
    else:
        lines = [
            ax.step(times, curve, _DASHES[at % 4], where="post", color=_style.color(at))[0]
            for at, curve in enumerate(curves)
        ]
        _style.legend(ax, lines, names)
    ax.set(xlabel="Time", ylabel=f"Chance of {title}", ylim=(0, 1.02 if cause is None else None))
    ax.set_xlim(left=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax
