"""How a Perceptron or an Adaline got to its weights."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from dendrum._parameters import check_flag, check_number
from dendrum.interop.any_model import last_step, own_record
from dendrum.model.kinds.linear import FittedLinear
from dendrum.plot import _style
from dendrum.plot._regions import Plane

# A loss that grows this many times over would flatten the rest of a linear plot.
_EXPLOSION = 100
_MOST_MARKERS = 50


class Animation(FuncAnimation):
    """An animation that plays when it is the result of a notebook's cell."""

    def _repr_html_(self) -> str:
        from matplotlib import pyplot

        # A GIF needs no script, so it also plays in an untrusted or an exported notebook.
        with TemporaryDirectory() as folder:
            path = Path(folder, "animation.gif")
            self.save(path, writer="pillow")
            picture = b64encode(path.read_bytes()).decode()
        # The notebook would show the open figure too, as a still.
        pyplot.close(self._fig)  # type: ignore[attr-defined]
        return f'<img alt="The regions after each epoch" src="data:image/gif;base64,{picture}">'


def learning_curve(
    models: BaseEstimator | Sequence[BaseEstimator] | Mapping[Any, BaseEstimator],
    *,
    ax: Axes | None = None,
    log: bool | None = None,
) -> Axes:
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
        names, learners = list(models), [last_step(model) for model in models.values()]
    else:
        several = models if isinstance(models, list | tuple) else [models]
        learners = [last_step(model) for model in several]
        names = [" ".join(repr(learner).split()) for learner in learners]
    if not learners:
        raise ValueError("A learning curve needs at least one model.")
    measures, curves = zip(*map(_history, learners), strict=True)
    if log is None:
        losses = (curve for kind, curve in zip(measures, curves, strict=True) if kind == "Loss")
        log = any(len(loss) and max(loss) / _EXPLOSION > loss[0] for loss in losses)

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
    model: BaseEstimator,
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
        It plays as the result of a notebook's cell, and ``to_jshtml()`` gives a player with
        buttons. Write it to a file with ``save("learning.gif", writer="pillow")``.

    Examples
    --------
    >>> from dendrum import Adaline, plot
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> model = Adaline(epochs=2, record=True).fit(X, y)
    >>> plot.training_animation(model, X, y).to_jshtml().count("data:image/png")
    2
    """
    check_number("interval", interval, 0, inclusive=False)
    learner = own_record(last_step(model))
    if not isinstance(learner, FittedLinear) or "coef_history" not in learner.progress:
        raise ValueError("An animation needs a Perceptron or an Adaline fitted with record=True.")
    plane = Plane(model, X, y, resolution)
    prepared = isinstance(model, Pipeline) and len(model) > 1
    grid = model[:-1].transform(plane.grid) if prepared else plane.grid
    stage = _style.axes(ax)
    plane.draw_rows(stage)
    coefs, intercepts = learner.progress["coef_history"], learner.progress["intercept_history"]
    regions: list[Artist] = []

    def draw_epoch(epoch: int) -> list[Artist]:
        earlier = replace(learner, coef=coefs[epoch], intercept=intercepts[epoch])
        for region in regions:
            region.remove()
        regions[:] = plane.draw_regions(stage, earlier.predict(grid))
        stage.set_title(f"After epoch {epoch + 1} of {len(coefs)}")
        return regions

    figure: Any = stage.figure
    return Animation(figure.figure, draw_epoch, frames=len(coefs), interval=interval)


def _history(learner: BaseEstimator) -> tuple[str, NDArray[Any]]:
    record = own_record(learner)
    progress = record.progress if isinstance(record, FittedLinear) else {}
    for measure, entry in ("Updates", "errors"), ("Loss", "losses"):
        if entry in progress:
            return measure, progress[entry]
    raise ValueError(
        f"{type(learner).__name__} has no epochs to draw: pass a Perceptron or an Adaline. "
        "A forest's curve is plot.oob_curve."
    )


def _use_log_scale(ax: Axes, values: NDArray[Any]) -> None:
    # Matplotlib puts margins and ticks past the data, which overflows near the largest float.
    # A curve that goes so far leaves by the top edge instead.
    if values.max() > 1e100:
        ax.set_ylim(values[values > 0].min() / 10, 1e100, auto=False)
    ax.set_yscale("log")
