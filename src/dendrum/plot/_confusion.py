"""Which classes get mistaken for which."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator, is_regressor

from dendrum._arrays import Bools, Floats
from dendrum._parameters import ParameterError, check_integer
from dendrum.interop.any_model import classes_of, winner
from dendrum.model.holder import decision_of
from dendrum.plot import _style
from dendrum.plot._arguments import out_of_bag_shares, split_data, was_fitted_on
from dendrum.schema.targets import check_weights, encode_labels


def confusion(
    *data: Any,
    labels: Any = None,
    sample_weight: Any = None,
    top: int = 30,
    ax: Axes | None = None,
) -> Axes:
    """Draw a confusion matrix. Cells show counts, and are shaded by their share of the true class.

    Parameters
    ----------
    *data
        ``y_true, y_pred``, or else ``model, X, y`` with any fitted classifier and rows that it
        hasn't seen. A forest with ``oob_score`` may be given its own training rows: its out-of-bag
        predictions are then drawn.
    labels : sequence, optional
        The classes to show, in order. The others share a last row and column.
    sample_weight : array-like of shape (n_samples,), optional
        How much each row counts.
    top : int, default=30
        Without ``labels``, how many of the commonest classes to show.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dendrum import plot
    >>> ax = plot.confusion(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    >>> [text.get_text() for text in ax.texts]
    ['1', '1', '1']
    """
    top = check_integer("top", top, 1)
    model, source, truth = split_data(
        data, sample_weight, "confusion takes either y_true and y_pred"
    )
    if isinstance(model, BaseEstimator) and is_regressor(model):
        raise ValueError(f"A confusion matrix needs a classifier, not a {type(model).__name__}.")
    side, predicted = "Predicted class", source
    if model is not None:
        side, predicted, is_known = _ask_model(model, source)
        weights = check_weights(sample_weight, len(predicted))
        sample_weight = is_known * (1.0 if weights is None else weights)
    names, counts = _count(truth, predicted, sample_weight, labels, top)
    ax = _draw([_style.plain(name, 24) for name in names], counts, ax)
    ax.set(xlabel=side, ylabel="True class")
    return ax


def _ask_model(model: BaseEstimator, X: Any) -> tuple[str, Any, Bools]:
    """What a model's predictions are, the predictions, and which rows have one."""
    is_training = was_fitted_on(model, X)
    if is_training and (shares := out_of_bag_shares(model)) is not None:
        labels = classes_of(model)[0][decision_of(winner(model)).choose(shares)]
        return "Class predicted out of bag", labels, ~np.isnan(shares[:, 0])
    labels = model.predict(X)
    side = "Class recalled from training" if is_training else "Predicted class"
    return side, labels, np.ones(len(labels), bool)


def _draw(names: list[str], counts: Floats, ax: Axes | None) -> Axes:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    cells = {
        (row, column): f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
        for (row, column), count in np.ndenumerate(counts)
        if count
    }

    size = 10 if len(names) <= 8 else 7
    cell = max(_style.text_inches(cells.values(), size) + 0.1, 2.6 / len(names), 0.24)
    side, margin = cell * len(names), _style.text_inches(names, size)
    slanted = margin > cell
    ax = _style.axes(ax, (side + margin + 1.6, side + 0.9 + 0.7 * margin * slanted))
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), text in cells.items():
        color = "white" if shares[row, column] > 0.55 else "black"
        ax.text(column, row, text, ha="center", va="center", color=color, fontsize=size)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), names, fontsize=size, **(slant if slanted else {}))
    ax.set_yticks(range(len(names)), names, fontsize=size)
    ax.figure.colorbar(image, ax=ax, label="Share of the true class", aspect=30, pad=0.03)
    return ax


def _count(
    truth: Any, predicted: Any, sample_weight: Any, labels: Any, top: int
) -> tuple[list[Any], Floats]:
    """The classes shown, and the weight of the rows by true and predicted class."""
    if len(truth) != len(predicted) or len(truth) == 0:
        raise ValueError(f"There are {len(truth)} true labels and {len(predicted)} predictions.")
    sides = [encode_labels(side, len(truth)) for side in (truth, predicted)]
    if any(len(classes) > 1 for classes, _ in sides):
        raise ValueError("A confusion matrix shows one output. Pass one column of labels.")
    weights = check_weights(sample_weight, len(truth))
    true_classes, predicted_classes = (classes[0].tolist() for classes, _ in sides)
    if isinstance(true_classes[0], str) != isinstance(predicted_classes[0], str):
        raise ValueError("Either the true or the predicted labels are text, and the others aren't.")
    every = sorted({*true_classes, *predicted_classes})
    if labels is None:
        totals = dict(zip(true_classes, np.bincount(sides[0][1][:, 0], weights), strict=True))
        labels = sorted(sorted(every, key=lambda label: -totals.get(label, 0))[:top])
    places = {label: place for place, label in enumerate(labels)}
    if len(places) < len(labels) or places.keys().isdisjoint(every):
        raise ParameterError("labels", "None or distinct classes, some of which occur", labels)
    n_others = len(set(every) - places.keys())
    names = [*places, f"{n_others:,} other{'s' * (n_others > 1)}"] if n_others else list(places)
    rows, columns = (
        np.take([places.get(label, len(places)) for label in classes[0].tolist()], codes[:, 0])
        for classes, codes in sides
    )
    counts = np.bincount(rows * len(names) + columns, weights, len(names) ** 2)
    return names, counts.reshape(len(names), -1).astype(np.float64)
