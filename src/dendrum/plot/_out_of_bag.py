"""The out-of-bag score as trees are added, and the importance of each feature."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier

from dendrum import inspection
from dendrum._parameters import check_integer
from dendrum.interop.any_model import winner
from dendrum.oob.scoring import scoring_name
from dendrum.plot import _style
from dendrum.plot._arguments import has_data


def oob_curve(
    forest: BaseEstimator | ArrayLike,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    metric: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the out-of-bag score after each tree.

    Parameters
    ----------
    forest : forest, bagging model or array
        A fitted model, or the scores from `dendrum.inspection.oob_curve`.
    X, y, sample_weight, groups
        What the model was fitted with. Scores need none of them.
    metric : str, optional
        The name of the score. By default it is the model's.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure. Each call adds a curve in the next colour.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dendrum import RandomForestClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> plot.oob_curve(RandomForestClassifier(20).fit(X, y), X, y).get_ylabel()
    'Out-of-bag accuracy'
    """
    scores = forest
    if has_data(forest, X, y, sample_weight, groups):
        scores = inspection.oob_curve(forest, X, y, sample_weight=sample_weight, groups=groups)
        model = winner(forest)
        metric = metric or scoring_name(model.oob_score, is_classifier(model))
    scores = np.asarray(scores, np.float64)
    if scores.ndim != 1 or len(scores) == 0:
        raise ValueError(f"A curve needs one score for each tree, not the shape {scores.shape}.")
    ax = _style.axes(ax, (6.0, 3.6))
    sizes, color = np.arange(1, len(scores) + 1), _style.color(len(ax.lines))
    ax.plot(sizes, scores, color=color, marker="o", markevery=[len(scores) - 1])
    ax.annotate(
        f"{scores[-1]:.3f}",
        (len(scores), scores[-1]),
        xytext=(0, -8),
        textcoords="offset points",
        ha="center",
        va="top",
    )
    ax.set(xlabel="Members of the ensemble", ylabel=f"Out-of-bag {_style.plain(metric or 'score')}")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    ax.grid(axis="y", alpha=0.25)
    return ax


def importance(
    forest: BaseEstimator | inspection.Importance,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw the features' out-of-bag importance, with whiskers for its 95% interval.

    Parameters
    ----------
    forest : forest, bagging model or Importance
        A fitted forest, or the result of `dendrum.inspection.oob_importance`.
    X, y, sample_weight, groups
        What the forest was fitted with. A result needs none of them.
    top : int, default=20
        The most features to show.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dendrum import RandomForestClassifier, plot
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> ax = plot.importance(RandomForestClassifier(random_state=0).fit(X, y), X, y)
    >>> ax.get_yticklabels()[-1].get_text()
    'sepal width (cm)'
    """
    top, found = check_integer("top", top, 1), forest
    if has_data(forest, X, y, sample_weight, groups):
        found = inspection.oob_importance(forest, X, y, sample_weight=sample_weight, groups=groups)
    if not isinstance(found, inspection.Importance):
        raise TypeError(f"Pass a forest or oob_importance's result, not a {type(found).__name__}.")
    shown = np.argsort(-found.importances_mean, kind="stable")[:top]
    errors = (found.high - found.importances_mean)[shown]
    ax = _style.row_axes(ax, [_style.plain(found.feature_names[i], 40) for i in shown])
    means, whiskers = found.importances_mean[shown], {"linewidth": 1}
    ax.barh(range(len(shown)), means, 0.7, xerr=errors, color=_style.SKY, error_kw=whiskers)
    ax.axvline(0, color=_style.GREY, linewidth=0.8)
    ax.set_xlabel(f"Fall in {found.metric} when shuffled")
    _style.tell_top(ax, len(shown), len(found.feature_names))
    return ax
