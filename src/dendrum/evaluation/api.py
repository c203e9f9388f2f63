"""`evaluate` and `write_report`: the command line's evaluations, for a model in Python."""

import os
from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from dendrum._fitted import Estimator
from dendrum._parameters import is_integer
from dendrum.evaluation.arguments import as_frame, read_by, read_dataset, split_columns
from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.intervals import oob_metric
from dendrum.evaluation.models import Model, recover_draws
from dendrum.evaluation.new_rows import evaluate_new_rows, find_drift, no_summary_error
from dendrum.evaluation.report.page import Report, render_report
from dendrum.evaluation.result import EvaluationResult
from dendrum.evaluation.training import evaluate_training
from dendrum.evaluation.validation import Plan
from dendrum.interop.any_model import winner
from dendrum.model.holder import record_of
from dendrum.model.predictor import Predictor


def evaluate(
    model: BaseEstimator,
    X: Any,
    y: Any = None,
    *,
    by: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
    metric: str | None = None,
    pos_label: Any = None,
) -> EvaluationResult:
    """Test a fitted model on new rows: its scores, those of each slice, and the drift.

    The training rows are refused, since any score on them would flatter. `write_report` is for
    those.

    Parameters
    ----------
    model : estimator
        Any fitted Dendrum model of one output. It isn't changed.
    X : table of shape (n_samples, n_features)
        The new rows. A data frame may have other columns too.
    y : array-like, optional
        Their answers. Without them, only the drift is checked.
    by : str or array-like of shape (n_samples,), optional
        A column of ``X``, or a value for each row. The rows of each value are scored apart. Numbers
        or dates with more than 30 values are cut into quarters.
    sample_weight, groups : array-like of shape (n_samples,), optional
        How much each row counts, and the related rows that count as one in the intervals.
    exposure : array-like of shape (n_samples,), optional
        For a model of rates, the time or amount in which each count ``y`` arose.
    metric : str, optional
        The score to go by: "mae", "rmse" or the name of a scikit-learn scorer.
    pos_label : label, optional
        Of two classes, the one that matters. By default it is the model's own.

    Returns
    -------
    EvaluationResult
        It shows itself in a notebook, and has ``scores``, ``slices``, ``drift`` and ``write``.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from dendrum import RandomForestClassifier
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> forest = RandomForestClassifier(random_state=0).fit(X[::2], y[::2])
    >>> evaluate(forest, X[1::2], y[1::2]).scores["accuracy"] > 0.9
    True
    >>> drift = evaluate(forest, X.assign(proline=X.proline / 1000)[1::2]).drift
    >>> drift.index[drift.shifted].tolist()
    ['proline']
    """
    fitted = _unwrap(model, "evaluate")
    others = {"sample_weight": sample_weight, "groups": groups, "exposure": exposure}
    if y is None:
        given = {"by": by, "metric": metric, "pos_label": pos_label} | others
        if idle := [name for name, value in given.items() if value is not None]:
            raise ValueError(f"{idle[0]} applies to the scores, and those need the answers y.")
        if (drift := find_drift(fitted, split_columns(fitted, as_frame(X))[0])) is None:
            raise no_summary_error()
        return EvaluationResult(fitted, None, drift)
    data = read_dataset(fitted, X, y, pos_label=pos_label, **others)
    data = replace(data, truth=data.truth.going_by(metric), by=read_by(by, X))
    drift = find_drift(fitted, data.take(data.truth.weights > 0).X)
    found = evaluate_new_rows(fitted, data, drift, _scores_before(fitted, data))
    return EvaluationResult(fitted, found, drift)


def _scores_before(model: Model, data: Dataset) -> dict[str, float]:
    """The out-of-bag score, if the model has one and its metric is known."""
    oob, metric = record_of(model).oob, oob_metric(model, data.truth)
    return {metric.name: oob.score} if oob and metric else {}


def write_report(
    model: BaseEstimator,
    X: Any,
    y: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
    treatment: Any = None,
    metric: str | None = None,
    pos_label: Any = None,
) -> Report:
    """Write the HTML page of ``dendrum fit --report``, for a fitted model and its training rows.

    No score on it comes from rows that the model has learnt. A forest is tested on its out-of-bag
    rows. A model that has none is copied and tested by 5-fold cross-validation.

    Parameters
    ----------
    model : estimator
        Any fitted Dendrum model of one output that is scored against answers. It isn't changed.
    X, y, sample_weight, groups, exposure, treatment
        What the model was fitted with.
    path : str or path, optional
        The file to write, such as "report.html".
    metric : str, optional
        The score to go by: "mae", "rmse" or the name of a scikit-learn scorer.
    pos_label : label, optional
        Of two classes, the one that matters. By default it is the model's own.

    Returns
    -------
    Report
        The page, which shows itself in a notebook. Its ``html`` is the text.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dendrum import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = RandomForestClassifier(30).fit(X, y)
    >>> "Which columns matter?" in write_report(forest, X, y).html
    True
    """
    fitted, tuned = _unwrap(model, "write_report"), getattr(model, "best_params_", {})
    others = {"sample_weight": sample_weight, "groups": groups, "exposure": exposure}
    data = read_dataset(fitted, X, y, pos_label=pos_label, treatment=treatment, **others)
    if not data.truth.is_learnable:
        raise ValueError("y has only one value, so there is nothing to report.")
    data = replace(data, truth=data.truth.going_by(metric))
    fitted = recover_draws(fitted, X, (y, sample_weight, groups), exposure)
    seed = fitted.get_params(deep=False).get("random_state")
    found = evaluate_training(fitted, data, Plan(seed=int(seed) if is_integer(seed) else 0))
    report = render_report(replace(found, tuned=tuned))
    if path is not None:
        report.write(path)
    return report


def _unwrap(model: BaseEstimator, caller: str) -> Model:
    """The fitted model itself, or the one that a search chose."""
    if isinstance(model, Predictor):
        raise TypeError(f"{caller} needs the whole model. Open its file with dendrum.load.")
    check_is_fitted(model)
    model = winner(model)
    if not isinstance(model, Estimator):
        advice = " Pass its last step, and X as that step sees it." * isinstance(model, Pipeline)
        library = type(model).__module__.partition(".")[0]
        raise TypeError(
            f"{caller} takes Dendrum's models, not {library}'s {type(model).__name__}.{advice}"
        )
    if record_of(model).n_outputs > 1:
        raise ValueError(f"{caller} needs a model with one output.")
    return model
