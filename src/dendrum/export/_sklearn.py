"""Trees and forests as scikit-learn's own, for skl2onnx and for machines without Dendrum."""

from copy import copy, deepcopy
from importlib import import_module
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from dendrum._fitted import Estimator, own_class
from dendrum._parameters import is_integer
from dendrum.estimators.trees.base import TreeModel
from dendrum.export._models import (
    ExportError,
    refuse_decision,
    refuse_quantiles,
    trees_to_export,
)
from dendrum.fitting.directions import read_directions
from dendrum.interop.any_model import winner
from dendrum.interop.private import forget_draws, with_nodes
from dendrum.interop.thresholds import find_obstacles
from dendrum.interop.tree_view import TreeView
from dendrum.model.holder import record_of
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.predict.traversal import predict

_MODULES = {
    "DecisionTree": "tree",
    "ExtraTree": "tree",
    "RandomForest": "ensemble",
    "ExtraTrees": "ensemble",
}
_ADVICE = "export.to_onnx, export.to_treelite and dendrum.save are exact."
# scikit-learn's tools redraw a member's rows from its seed. This one makes them fail instead.
_NO_SEED = "unknown, since Dendrum drew this tree's rows"
_N_PROBES = 16


def to_sklearn(model: BaseEstimator) -> BaseEstimator:
    """Convert a tree or a forest to scikit-learn's class of the same name.

    The result needs no Dendrum. It has the same trees, but rounds its input to float32, so a value
    with more than about seven digits goes another way if it agrees with a threshold in all of them.

    Parameters
    ----------
    model : tree, random forest or extra trees
        Fitted. It may be the last step of a ``Pipeline``, and a search stands for its best model.

    Returns
    -------
    estimator
        A fitted scikit-learn tree or forest, or a copy of the pipeline that ends in one.

    Raises
    ------
    ValueError
        If scikit-learn would predict something else. That is so if the trees split a category, a
        time or a column that float32 blurs, and for quantiles, ``calibrate`` and ``threshold``.

    Examples
    --------
    >>> from dendrum import DecisionTreeRegressor
    >>> theirs = to_sklearn(DecisionTreeRegressor().fit([[0], [1]], [10, 30]))
    >>> type(theirs).__module__.split(".")[0], theirs.predict([[0.9]]).tolist()
    ('sklearn', [30.0])
    """
    model = winner(model)
    if isinstance(model, Pipeline):
        return _convert_pipeline(model)
    record = trees_to_export(model, "to_sklearn")
    refuse_quantiles(record, "scikit-learn's forest")
    refuse_decision(record, "scikit-learn's forest", has_labels=True)
    kind = _their_class(model)
    if reason := find_obstacles(record.trees, record.schema).explain(_ADVICE):
        raise ExportError(reason)
    if record.schema.calendar:
        raise ExportError(f"scikit-learn's trees can't take the parts of a date. {_ADVICE}")
    try:
        converted = _convert(model, kind)
        agrees = _agrees(converted, record)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise _unknown_version() from error
    if not agrees:
        raise _unknown_version()
    if record.schema.names is not None:
        converted.feature_names_in_ = record.schema.names.copy()
    return converted


def _convert_pipeline(pipeline: Pipeline) -> Pipeline:
    *earlier, (name, last) = pipeline.steps
    # The parameters hold the steps, and any estimator that is nested in one.
    for place, part in pipeline[:-1].get_params().items():
        if isinstance(part, Estimator):
            raise ExportError(
                f"to_sklearn converts only a pipeline's last step, so the {type(part).__name__} "
                f"in {place!r} would still need Dendrum. Use scikit-learn's own class there."
            )
    converted = copy(pipeline)
    converted.steps = [*deepcopy(earlier), (name, to_sklearn(last))]
    return converted


def _their_class(model: TreeModel) -> type:
    name = (own_class(type(model)) or type(model)).__name__
    module = _MODULES.get(name.removesuffix("Classifier").removesuffix("Regressor"))
    if module is None:
        raise ExportError(f"to_sklearn takes trees, random forests and extra trees, not a {name}.")
    return getattr(import_module(f"sklearn.{module}"), name)


def _unknown_version() -> ExportError:
    return ExportError(
        f"Dendrum doesn't know how scikit-learn {sklearn.__version__} stores a tree. Update "
        f"Dendrum, or use a version from 1.6 to 1.10. {_ADVICE}"
    )


def _convert(model: TreeModel, kind: type) -> BaseEstimator:
    """Fit scikit-learn's class to one row, which sets its private state, and swap the trees."""
    record, blank = record_of(model), kind()
    forest, is_forest = record.trees, record.draw is not None
    blank.set_params(**{"n_estimators": 1} if is_forest else {})
    targets = np.zeros((1, len(forest.n_classes)), np.int64)
    blank.fit(np.zeros((1, forest.n_features)), targets if targets.size > 1 else targets[0])
    template = blank.estimators_[0] if is_forest else blank
    parameters = _shared_parameters(model, blank)
    template.set_params(**{k: parameters[k] for k in template.get_params().keys() & parameters})
    template.max_features_ = record.max_features

    each_tree = (forest.select(index, index + 1) for index in range(forest.n_trees))
    views = (TreeView(tree, record.schema, record.hard_voting) for tree in each_tree)
    trees = [with_nodes(template, view) for view in views]
    if not is_forest:
        return _set_classes(trees[0], record.classes)
    for tree in trees:
        _set_classes(tree, [np.arange(len(labels), dtype=float) for labels in record.classes])
        tree.random_state = _NO_SEED
    blank.set_params(**parameters | {"n_estimators": len(trees), "oob_score": bool(record.oob)})
    vars(blank).update(record.oob.attributes(bool(record.classes)) if record.oob else {})
    blank.estimators_ = trees
    forget_draws(blank)
    return _set_classes(blank, record.classes)


def _shared_parameters(model: TreeModel, theirs: BaseEstimator) -> dict[str, Any]:
    """The parameters that both classes have, with values that scikit-learn understands."""
    ours = model.get_params()
    shared = {name: ours[name] for name in ours.keys() & theirs.get_params()}
    shared.pop("categorical_features", None)
    shared["random_state"] = model.random_state if is_integer(model.random_state) else None
    if isinstance(model.monotonic_cst, dict):
        shared["monotonic_cst"] = read_directions(model.monotonic_cst, record_of(model).schema)
    return shared


def _set_classes(estimator: BaseEstimator, classes: list[Any]) -> BaseEstimator:
    if len(classes) == 1:
        estimator.classes_, estimator.n_classes_ = classes[0].copy(), len(classes[0])
    elif classes:
        estimator.classes_ = [labels.copy() for labels in classes]
        estimator.n_classes_ = np.array([len(labels) for labels in classes], np.intp)
    return estimator


def _agrees(converted: BaseEstimator, record: FittedTrees) -> bool:
    """Whether both predict alike on a few rows, which shows that the nodes were understood."""
    forest, random = record.voter, np.random.default_rng(0)
    feature, threshold, _ = forest.select(0, 1).routing()
    # Multiples of 1/16 are the same in float32, and these lie among the first tree's thresholds.
    centres = np.zeros(forest.n_features)
    centres[feature[::-1]] = np.clip(threshold[::-1], -256, 256).round()
    rows = centres + random.integers(-16, 17, (_N_PROBES, forest.n_features)) / 16
    theirs = converted.predict_proba(rows) if record.classes else converted.predict(rows)
    theirs = np.hstack(theirs) if isinstance(theirs, list) else theirs.reshape(_N_PROBES, -1)
    return np.allclose(theirs, predict(forest, rows, 1))
