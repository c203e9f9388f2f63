"""Whether predicted probabilities come true as often as they say (a reliability diagram)."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from dendrum._arrays import Bools, Floats
from dendrum._parameters import check_integer
from dendrum.interop.any_model import (
    Outputs,
    classes_of,
    gives_probabilities,
    outputs_of,
    winner,
)
from dendrum.oob.scoring import wilson_interval
from dendrum.plot import _style
from dendrum.plot._arguments import out_of_bag_shares, split_data, was_fitted_on
from dendrum.schema.targets import check_weights, encode_labels, relative_weights


def calibration(
    *data: Any,
    output: Any = None,
    bins: int = 10,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often a class comes true against the probability that was predicted for it.

    A well calibrated model lies on the diagonal. The whiskers are 95% confidence intervals.

    Parameters
    ----------
    *data
        ``model, X, y``, with any fitted classifier and rows that it hasn't seen. A forest with
        ``oob_score`` may be given its own training rows: its out-of-bag probabilities are then
        drawn. Or else ``y_true, probabilities``, with a column for each of the sorted labels, or
        only the second of two.
    output : optional
        The class to show. By default it is the positive one of two, or else the one predicted for
        each row.
    bins : int, default=10
        The number of equal steps that the probabilities from 0 to 1 are sorted into.
    sample_weight : array-like of shape (n_samples,), optional
        How much each row counts.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure. Each call adds a curve in the next colour.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dendrum import plot
    >>> ax = plot.calibration(["no", "no", "no", "yes", "yes"], [0.25, 0.25, 0.25, 0.25, 0.75])
    >>> ax.lines[0].get_xydata().tolist()
    [[0.25, 0.25], [0.75, 1.0]]
    """
    bins = check_integer("bins", bins, 1)
    usage = "calibration takes either y_true and probabilities"
    model, source, y = split_data(data, sample_weight, usage)
    shares, prefix = (np.asarray(source, float), "") if model is None else _ask_model(model, source)
    if shares.ndim == 1:
        shares = np.column_stack([1 - shares, shares])
    found, codes = encode_labels(y, len(shares))
    outputs = Outputs.of(found[:1], 0) if model is None else outputs_of(model, 0)
    labels = outputs.names
    if len(found) > 1 or shares.shape[1:] != (len(labels),):
        raise ValueError(
            f"y needs one column, and the probabilities a column for each of its {len(labels)} "
            f"classes, but their shape is {shares.shape}."
        )
    if (shares < 0).any() or (shares > 1 + 1e-9).any():
        raise ValueError("Probabilities must lie between 0 and 1.")
    places = np.array([labels.index(one) if one in labels else -1 for one in found[0].tolist()])
    if (places < 0).all():
        raise ValueError(f"y has none of the model's classes, which are {labels[:20]}.")

    column = outputs.find(output)
    called = shares.argmax(axis=1) if column is None else np.full(len(shares), column)
    stated = shares[np.arange(len(shares)), called]
    weights = check_weights(sample_weight, len(codes))
    weights = relative_weights(weights, len(stated))
    # A row that every tree drew has no out-of-bag probability.
    kept = ~np.isnan(stated) & (weights > 0)
    ax = _draw(stated[kept], (places[codes[:, 0]] == called)[kept], weights[kept], bins, ax)
    subject = "the predicted class" if column is None else _style.plain(labels[column], 30)
    ax.set(
        xlabel=f"{prefix or 'Predicted'} probability of {subject}", ylabel="Share that came true"
    )
    return ax


def _ask_model(model: BaseEstimator, X: Any) -> tuple[Floats, str]:
    """A model's probabilities, and "Out-of-bag" if that is what they are."""
    if not gives_probabilities(model):
        raise ValueError(f"Calibration needs probabilities, and {type(model).__name__} gives none.")
    model = winner(model)
    if len(classes_of(model)) > 1:
        raise ValueError("Calibration needs a classifier with one output.")
    if not was_fitted_on(model, X):
        return model.predict_proba(X), ""
    if (shares := out_of_bag_shares(model)) is None:
        raise ValueError(
            "These are the forest's training rows, on which its probabilities say nothing of new "
            "ones. Pass rows that it hasn't seen, or fit it with oob_score=True."
        )
    return shares, "Out-of-bag"


def _draw(stated: Floats, came_true: Bools, weights: Floats, bins: int, ax: Axes | None) -> Axes:
    edges = np.linspace(0, 1, bins + 1)[1:-1]
    _, steps = np.unique(np.searchsorted(edges, stated), return_inverse=True)
    totals = np.bincount(steps, weights)
    said, true = (np.bincount(steps, weights * term) / totals for term in (stated, came_true))
    # The interval is for as many rows as the weights are worth.
    low, high = wilson_interval(true, totals**2 / np.bincount(steps, weights**2))

    ax = _style.axes(ax, (4.8, 4.6))
    earlier = sum(line.get_gid() == "calibration" for line in ax.lines)
    color = _style.color(earlier)
    ax.plot(said, true, color=color, marker=_style.marker(earlier), gid="calibration")
    ax.vlines(said, low, high, color=color, linewidth=1, alpha=0.6)
    if not earlier:
        ax.plot([0, 1], [0, 1], color=_style.GREY, linestyle=":", linewidth=1, zorder=0)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return ax
