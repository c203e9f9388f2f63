"""From an estimator's parameters to the specification of its fit."""

from copy import deepcopy
from dataclasses import fields
from typing import Any

from sklearn.base import is_classifier

from dendrum._fitted import has_record, record_of
from dendrum._parameters import check_choice, check_flag
from dendrum.fitting.data import Data, read_data
from dendrum.fitting.spec import ForestSpec, TableSpec, TreeSpec
from dendrum.model.draw import DrawRule
from dendrum.oob.decisions import DecisionSpec


def table_spec_of(model: Any) -> TableSpec:
    """How a model reads the arguments of its ``fit``."""
    return TableSpec(is_classifier(model), model.categorical_features)


def tree_spec_of(model: Any) -> TreeSpec:
    """How a tree or a forest grows each tree."""
    search = "random"
    if hasattr(model, "split_search"):
        search = check_choice("split_search", model.split_search, ("histogram", "exact"))
        splitter = check_choice("splitter", getattr(model, "splitter", "best"), ("best", "random"))
        search = search if splitter == "best" else "random"
    names = [field.name for field in fields(TreeSpec) if field.name != "search"]
    return TreeSpec(search=search, **{name: getattr(model, name) for name in names})


def draw_rule_of(ensemble: Any) -> DrawRule:
    """How a forest or a bag draws its rows."""
    return DrawRule(
        check_flag("bootstrap", ensemble.bootstrap),
        ensemble.max_samples,
        getattr(ensemble, "sampling", "uniform"),
        deepcopy(getattr(ensemble, "class_weight", None)),
    )


def spec_of(forest: Any) -> ForestSpec:
    """What a forest's next fit is to do."""
    resumes = check_flag("warm_start", forest.warm_start) and has_record(forest)
    voting = check_choice("voting", getattr(forest, "voting", "soft"), ("soft", "hard"))
    calibrate, threshold = getattr(forest, "calibrate", False), getattr(forest, "threshold", None)
    return ForestSpec(
        tree_spec_of(forest),
        forest.n_estimators,
        draw_rule_of(forest),
        hard_voting=voting == "hard",
        oob_score=forest.oob_score,
        decision=DecisionSpec(calibrate, threshold),
        keeps_leaf_rows=any(k.__name__ == "QuantileForestRegressor" for k in type(forest).__mro__),
        random_state=forest.random_state,
        n_jobs=forest.n_jobs,
        verbose=forest.verbose,
        previous=record_of(forest) if resumes else None,
    )


def read_forest_data(
    forest: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> Data:
    """Read the arguments of ``fit``. A warm start keeps the schema and classes that it has."""
    previous = spec_of(forest).previous
    known = (previous.schema, previous.classes) if previous else None
    return read_data(table_spec_of(forest), X, y, sample_weight, groups, known)
