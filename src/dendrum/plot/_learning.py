"""How a Perceptron or an Adaline got to its weights."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from dendrum._parameters import check_flag, check_number
from dendrum.plot import _style
from dendrum.plot._regions import Plane

# A loss that grows this many times over would flatten the rest of a linear plot.
_EXPLOSION = 100
_MOST_MARKERS = 50


def learning_curve(models: Any, *, ax: Axes | None = None, log: bool | None = None) -> Axes:
    """Draw each epoch's updates (Perceptron) or loss (Adaline).

    Parameters
    ----------
    models : model, list of models, or dict of name to model
        Fitted models, or pipelines that end in one. Several get a legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    log : bool, optional
        Whether the scale is logarithmic. By default it is when a loss explodes.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dendrum import Adaline, plot
    >>> X, y = [[-2], [-1], [1], [2]], [0, 0, 1, 1]
    >>> ax = plot.learning_curve([Adaline(eta).fit(X, y) for eta in (0.01, 0.1)])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Adaline(eta=0.01)', 'Adaline(eta=0.1)']
    """
    if isinstance(models, Mapping):
        names, learners = list(models), [_learner(model) for model in models.values()]
    else:
        several = models if isinstance(models, list | tuple) else [models]
        learners = [_learner(model) for model in several]
        names = [" ".join(repr(learner).split()) for learner in learners]
    if not learners:
        raise ValueError("A learning curve needs at least one model.")
    measures, curves = zip(*map(_history, learners), strict=True)
    if log is None:
        log = any(_explodes(learner) for learner in learners)

    ax = _style.axes(ax)
    if check_flag("log", log):
        _use_log_scale(ax, np.concatenate(curves))
    elif set(measures) == {"Updates"}:
        ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    lines = []
    for number, curve in enumerate(curves):
        shape = _style.marker(number) if len(curve) <= _MOST_MARKERS else ""
        epochs = np.arange(1, len(curve) + 1)
        lines += ax.plot(epochs, curve, color=_style.color(number), marker=shape, markersize=4)
    ax.set(xlabel="Epoch", ylabel=" / ".join(dict.fromkeys(measures)))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    if len(lines) > 1 or isinstance(models, Mapping):
        _style.legend(ax, lines, names)
    return ax


def training_animation(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    resolution: int = 250,
    interval: float = 400,
) -> FuncAnimation:
    """Animate the decision regions of a Perceptron or an Adaline, one frame an epoch.

    Parameters
    ----------
    model : Perceptron, Adaline, or a pipeline that ends in one
        Fitted on two columns, with ``record=True``.
    X, y, ax, resolution
        As in `decision_regions`.
    interval : float, default=400
        Milliseconds between frames.

    Returns
    -------
    matplotlib.animation.FuncAnimation
        Write it to a file with ``save("learning.gif", writer="pillow")``, or play it in a
        notebook with ``IPython.display.HTML(animation.to_jshtml())``.

    Examples
    --------
    >>> from dendrum import Adaline, plot
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> model = Adaline(epochs=2, record=True).fit(X, y)
    >>> plot.training_animation(model, X, y).to_jshtml().count("data:image/png")
    2
    """
    check_number("interval", interval, 0, inclusive=False)
    learner = _learner(model)
    if not hasattr(learner, "coef_history_"):
        raise ValueError("An animation needs a Perceptron or an Adaline fitted with record=True.")
    plane = Plane(model, X, y, resolution)
    prepared = isinstance(model, Pipeline) and len(model) > 1
    grid = model[:-1].transform(plane.grid) if prepared else plane.grid
    stage = _style.axes(ax)
    plane.draw_rows(stage)
    earlier = copy(learner)
    regions: list[Artist] = []
    n_epochs = len(earlier.coef_history_)

    def draw_epoch(epoch: int) -> list[Artist]:
        earlier.coef_ = earlier.coef_history_[epoch]
        earlier.intercept_ = earlier.intercept_history_[epoch]
        for region in regions:
            region.remove()
        regions[:] = plane.draw_regions(stage, earlier.predict(grid))
        stage.set_title(f"After epoch {epoch + 1} of {n_epochs}")
        return regions

    figure: Any = stage.figure
    return FuncAnimation(figure.figure, draw_epoch, frames=n_epochs, interval=interval)


def _learner(model: Any) -> Any:
    learner = model[-1] if isinstance(model, Pipeline) else model
    check_is_fitted(learner)
    return learner


def _history(learner: Any) -> tuple[str, NDArray[Any]]:
    if hasattr(learner, "errors_"):
        return "Updates", learner.errors_
    if hasattr(learner, "losses_"):
        return "Loss", learner.losses_
    raise ValueError(
        f"{type(learner).__name__} has no epochs to draw: pass a Perceptron or an Adaline. "
        "A forest's curve is plot.oob_curve."
    )


def _explodes(learner: Any) -> bool:
    losses = getattr(learner, "losses_", [])
    return len(losses) > 0 and bool(max(losses) / _EXPLOSION > losses[0])


def _use_log_scale(ax: Axes, values: NDArray[Any]) -> None:
    # Matplotlib puts margins and ticks past the data, which overflows near the largest float.
    # A curve that goes so far leaves by the top edge instead.
    if values.max() > 1e100:
        ax.set_ylim(values[values > 0].min() / 10, 1e100, auto=False)
    ax.set_yscale("log")
