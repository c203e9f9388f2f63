"""Whether predicted probabilities come true as often as they say (a reliability diagram)."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from dendrum._arrays import Bools, Floats
from dendrum._fitted import has_record, record_of
from dendrum._parameters import check_integer
from dendrum.inspection._shap_values import find_output
from dendrum.model.draw import digest_training
from dendrum.model.kinds.bag.voting import FittedBag
from dendrum.plot import _style
from dendrum.schema.targets import check_weights, encode_labels

# This many standard errors either way cover 95%.
_Z = 1.96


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
        The class to show. By default it is the second of two, or else the one predicted for each
        row.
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
    has_model = bool(data) and (isinstance(data[0], BaseEstimator) or hasattr(data[0], "predict"))
    if len(data) != 2 + has_model:
        raise TypeError("calibration takes either y_true and probabilities, or a model, X and y.")
    shares, prefix = _ask_model(*data[:2]) if has_model else (np.asarray(data[1], float), "")
    if shares.ndim == 1:
        shares = np.column_stack([1 - shares, shares])
    found, codes = encode_labels(data[2 if has_model else 0], len(shares))
    labels = np.asarray(data[0].classes_ if has_model else found[0]).tolist()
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

    column = find_output(labels, output)
    column = 1 if column is None and len(labels) == 2 else column
    called = shares.argmax(axis=1) if column is None else np.full(len(shares), column)
    stated, weights = (
        shares[np.arange(len(shares)), called],
        check_weights(sample_weight, len(codes)),
    )
    weights = np.ones(len(stated)) if weights is None else weights / weights.max()
    # A row that every tree drew has no out-of-bag probability.
    kept = ~np.isnan(stated) & (weights > 0)
    ax = _draw(stated[kept], (places[codes[:, 0]] == called)[kept], weights[kept], bins, ax)
    subject = "the predicted class" if column is None else _style.plain(labels[column], 30)
    ax.set(
        xlabel=f"{prefix or 'Predicted'} probability of {subject}", ylabel="Share that came true"
    )
    return ax


def _ask_model(model: Any, X: Any) -> tuple[Floats, str]:
    """A model's probabilities, and "Out-of-bag" if that is what they are."""
    if not hasattr(model, "predict_proba"):
        raise ValueError(f"Calibration needs probabilities, and {type(model).__name__} gives none.")
    model = getattr(model, "best_estimator_", model)
    if getattr(model, "n_outputs_", 1) > 1:
        raise ValueError("Calibration needs a classifier with one output.")
    if not _was_fitted_on(model, X):
        return model.predict_proba(X), ""
    if not hasattr(model, "oob_decision_function_"):
        raise ValueError(
            "These are the forest's training rows, on which its probabilities say nothing of new "
            "ones. Pass rows that it hasn't seen, or fit it with oob_score=True."
        )
    return model.oob_decision_function_, "Out-of-bag"


def _was_fitted_on(model: Any, X: Any) -> bool:
    record = record_of(model) if has_record(model) else None
    schema, draw = getattr(record, "schema", None), getattr(record, "draw", None)
    if schema is None or draw is None or draw.digest is None or isinstance(record, FittedBag):
        return False
    matrix = schema.encode(X)
    digest = digest_training(matrix, np.zeros((matrix.shape[0], 1)), None, None)
    return digest["X"] == draw.digest["X"]


def _draw(stated: Floats, came_true: Bools, weights: Floats, bins: int, ax: Axes | None) -> Axes:
    edges = np.linspace(0, 1, bins + 1)[1:-1]
    _, steps = np.unique(np.searchsorted(edges, stated), return_inverse=True)
    totals = np.bincount(steps, weights)
    said, true = (np.bincount(steps, weights * term) / totals for term in (stated, came_true))
    # Wilson's interval, for as many rows as the weights are worth.
    pull = _Z**2 * np.bincount(steps, weights**2) / totals**2
    margin = np.sqrt(pull * true * np.maximum(1 - true, 0) + pull**2 / 4)
    low, high = (true + pull / 2 - margin) / (1 + pull), (true + pull / 2 + margin) / (1 + pull)

    ax = _style.axes(ax, (4.8, 4.6))
    earlier = sum(line.get_gid() == "calibration" for line in ax.lines)
    color = _style.color(earlier)
    ax.plot(said, true, color=color, marker=_style.marker(earlier), gid="calibration")
    ax.vlines(said, low, high, color=color, linewidth=1, alpha=0.6)
    if not earlier:
        ax.plot([0, 1], [0, 1], color=_style.GREY, linestyle=":", linewidth=1, zorder=0)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return ax
