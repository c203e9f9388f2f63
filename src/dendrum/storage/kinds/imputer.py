"""`ForestImputer`: a forest for each column."""

import numpy as np

from dendrum.estimators.imputation.record import ColumnForest, Donors, FittedImputer
from dendrum.schema.schema import Column, Schema
from dendrum.storage.checks import Fields, State, require
from dendrum.storage.forests import describe_forest, restore_forest
from dendrum.storage.layout import Layout
from dendrum.storage.schema import describe_schema, restore_schema


def _describe(record: FittedImputer, for_pickle: bool) -> State:
    return {
        "columns": describe_schema(record.schema),
        "forests": [one and _describe_forest(one, for_pickle) for one in record.forests],
        "order": record.order,
        "typical": record.typical,
        "steps": record.steps,
        "errors": record.errors,
        "donors": record.n_donors,
        "seed": record.seed,
        "rounds": record.n_rounds,
    }


def _describe_forest(forest: ColumnForest, for_pickle: bool) -> State:
    state = {"trees": describe_forest(forest.trees, for_pickle), "levels": forest.levels}
    if (donors := forest.donors) is None:
        return state
    return state | {"donors": {"predictions": donors.predictions, "values": donors.values}}


def _restore(state: Fields) -> FittedImputer:
    schema, entries = restore_schema(state), state.list("forests", dict | None)
    width, n_donors = len(schema.columns), state.integer("donors")
    require(len(entries) == width, "the forests don't match the columns")
    forests = [
        None if one is None else _restore_forest(Fields(one, state.pickled), schema, column)
        for one, column in zip(entries, schema.columns, strict=True)
    ]
    require(n_donors or not any(one and one.donors for one in forests), "no donors are drawn")
    order, typical = state.indices("order", width, width), state.finite("typical", width)
    require(len(set(order.tolist())) == width, "a column is filled twice")
    steps = state.finite("steps", width)
    for column, value, step in zip(schema.columns, typical, steps, strict=True):
        is_level = value.is_integer() and 0 <= value < len(column.levels) and step == 0
        require(column.kind != "categorical" or is_level, "a category's fill is not a level")
    errors = state.array("errors", np.float64, width)
    counts = n_donors, state.integer("seed"), state.integer("rounds")
    return FittedImputer(schema, forests, order, typical, steps, errors, *counts)


def _restore_forest(fields: Fields, schema: Schema, column: Column) -> ColumnForest:
    levels = donors = None
    if column.kind == "categorical":
        levels = fields.indices("levels", len(column.levels), None)
    elif fields.has("donors"):
        predictions = fields.part("donors").finite("predictions", None)
        require(len(predictions) and (np.diff(predictions) >= 0).all(), "the donors don't ascend")
        donors = Donors(predictions, fields.part("donors").finite("values", len(predictions)))
    n_classes = () if levels is None else (len(levels),)
    trees = restore_forest(fields.part("trees"), schema.n_levels, n_classes)
    require(len(trees.n_classes) == 1, "a column's forest has several outputs")
    return ColumnForest(trees, levels, donors)


IMPUTER = Layout("imputer", FittedImputer, _describe, _restore)
