"""`write_report`: the command line's evaluation, for a model that was fitted in Python."""

import os
from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from dendrum._fitted import Estimator, record_of
from dendrum._parameters import is_integer
from dendrum.evaluation.arguments import read_dataset
from dendrum.evaluation.models import Model, recover_draws
from dendrum.evaluation.report.page import Report, render_report
from dendrum.evaluation.training import evaluate_training
from dendrum.evaluation.validation import Plan


def write_report(
    model: BaseEstimator,
    X: Any,
    y: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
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
    X, y, sample_weight, groups, exposure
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
    data = read_dataset(fitted, X, y, pos_label=pos_label, **others)
    if not data.truth.is_learnable:
        raise ValueError("y has only one value, so there is nothing to report.")
    data = replace(data, truth=data.truth.going_by(metric))
    fitted = recover_draws(fitted, X, y, sample_weight, groups, exposure=exposure)
    seed = fitted.get_params(deep=False).get("random_state")
    found = evaluate_training(fitted, data, Plan(seed=int(seed) if is_integer(seed) else 0))
    report = render_report(replace(found, tuned=tuned))
    if path is not None:
        report.write(path)
    return report


def _unwrap(model: BaseEstimator, caller: str) -> Model:
    """The fitted model itself, or the one that a search chose."""
    check_is_fitted(model)
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Estimator):
        advice = " Pass its last step, and X as that step sees it." * isinstance(model, Pipeline)
        library = type(model).__module__.partition(".")[0]
        raise TypeError(
            f"{caller} takes Dendrum's models, not {library}'s {type(model).__name__}.{advice}"
        )
    if record_of(model).n_outputs > 1:
        raise ValueError(f"{caller} needs a model with one output.")
    return model
