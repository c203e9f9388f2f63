"""AutoForest: its added columns, its forests and their blend."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from dendrum._arrays import Floats
from dendrum._fitted import record_of
from dendrum.estimators.auto.added import N_FOLDS, AddedColumns
from dendrum.estimators.auto.record import FittedAuto, Line, Member
from dendrum.estimators.auto.terms import MISSING, MOST_TERMS, Terms
from dendrum.schema.schema import Schema
from dendrum.storage.checks import Fields, State, require, within
from dendrum.storage.decisions import describe_decision, restore_decision
from dendrum.storage.draws import describe_draw, describe_oob, restore_draw, restore_oob
from dendrum.storage.forests import describe_forest, restore_forest
from dendrum.storage.layout import Layout
from dendrum.storage.schema import checked_labels, describe_schema, restore_schema

_TERMS = ("features", "kinds", "lows", "widths", "centers")
_LINE = ("intercept", "slope", "low", "high")


def _describe(record: FittedAuto, for_pickle: bool) -> State:
    added, n_features = record.added, len(record.schema.columns)
    state: State = {
        "columns": describe_schema(record.schema),
        "classes": list(record.classes),
        "added": {
            **{name: getattr(added.terms, name) for name in _TERMS},
            "coefficients": added.coefficients.astype(np.int32),
            "fold_coefficients": added.fold_coefficients.astype(np.int32),
            "units": added.units,
        },
        "members": [
            {
                "is_wide": member.trees.n_features > n_features,
                "weight": member.weight,
                "center": member.center,
                "trees": describe_forest(member.trees, for_pickle),
                **describe_draw(member.draw, for_pickle),
            }
            for member in record.members
        ],
        "line": record.line and {name: getattr(record.line, name) for name in _LINE},
    }
    return state | describe_decision(record.decision) | describe_oob(record.oob, for_pickle)


def _restore(state: Fields) -> FittedAuto:
    schema = restore_schema(state)
    classes = list(map(checked_labels, state.list("classes", np.ndarray)))
    require(len(classes) <= 1, "an AutoForest has several outputs")
    n_classes = tuple(map(len, classes))
    added = _restore_added(state.part("added"), len(schema.columns))
    members = tuple(
        _restore_member(Fields(entries, state.pickled), schema, added, n_classes)
        for entries in state.list("members", dict)
    )
    require(members, "an AutoForest has no forest")
    line = None
    if not classes:
        line = Line(*(_number(state.part("line"), name) for name in _LINE))
        require(line.low <= line.high, "the range of the targets is empty")
        require(added.n_columns or not line.slope, "the blend needs a column that isn't there")
    decision = restore_decision(state, n_classes or (0,))
    oob = restore_oob(state, 1, sum(n_classes))
    return FittedAuto(schema, classes, added, members, line, decision, oob)


def _restore_added(fields: Fields, n_features: int) -> AddedColumns:
    features = fields.indices("features", n_features, None)
    n_terms, units = len(features), fields.finite("units", None)
    require(n_terms <= MOST_TERMS, "the added columns have too many terms")
    kinds = fields.indices("kinds", MISSING + 1, n_terms)
    lows, widths, centers = (fields.finite(name, n_terms) for name in _TERMS[2:])
    require((widths > 0).all() and within(centers, 0, 1), "a term is out of range")

    def whole_numbers(name: str, *shape: int | None) -> Floats:
        return fields.array(name, np.int32, *shape).astype(np.float64)

    coefficients = whole_numbers("coefficients", n_terms, None)
    by_fold = whole_numbers("fold_coefficients", N_FOLDS, n_terms, len(units))
    require(len(units) <= coefficients.shape[1], "the ridge has more columns than were added")
    require(n_terms or not coefficients.shape[1], "the added columns have no terms")
    return AddedColumns(Terms(features, kinds, lows, widths, centers), coefficients, by_fold, units)


def _restore_member(
    fields: Fields, schema: Schema, added: AddedColumns, n_classes: tuple[int, ...]
) -> Member:
    n_levels = np.pad(schema.n_levels, (0, added.n_columns * fields.get("is_wide", bool)))
    trees, draw = restore_forest(fields.part("trees"), n_levels, n_classes), restore_draw(fields)
    require(len(trees.n_classes) == 1, "an AutoForest has several outputs")
    require(draw.rule and draw.digest, "a forest has no draw")
    weight = _number(fields, "weight")
    require(weight >= 0, "a forest's weight is negative")
    return Member(trees, draw, weight, _number(fields, "center"))


def _number(fields: Fields, name: str) -> float:
    value = fields.get(name, float)
    require(np.isfinite(value), f"{name!r} isn't finite")
    return float(value)


def _check_model(model: Any, state: Fields) -> None:
    suits = bool(record_of(model).classes) == is_classifier(model)
    require(suits, "the classes don't suit the task")


AUTO = Layout("auto", FittedAuto, _describe, _restore, None, _check_model)
