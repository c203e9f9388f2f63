"""Isolation forests."""

import numpy as np

from dendrum.estimators.isolation.columns import Ranges
from dendrum.estimators.isolation.growing import Samples
from dendrum.estimators.isolation.record import FittedIsolation
from dendrum.storage.checks import Fields, State, require
from dendrum.storage.forests import describe_forest, restore_forest
from dendrum.storage.layout import Layout
from dendrum.storage.schema import describe_schema, restore_schema


def _describe(record: FittedIsolation, for_pickle: bool) -> State:
    state: State = {
        "columns": describe_schema(record.schema),
        "rarities": np.concatenate([np.empty(0), *record.rarities]),
        "lows": record.ranges.lows,
        "highs": record.ranges.highs,
        "trees": describe_forest(record.trees, for_pickle),
        "features": record.features,
        "seed": record.seed,
        "sample_size": record.sample_size,
        "offset": record.offset,
    }
    if for_pickle and (samples := record.sampling):
        state["sampling"] = [samples.n_rows, samples.replace, samples.weights]
    return state


def _restore(state: Fields) -> FittedIsolation:
    schema = restore_schema(state)
    width, sizes = len(schema.columns), schema.n_levels[schema.n_levels > 0] + 1
    rarities = np.split(state.finite("rarities", sizes.sum()), sizes.cumsum())[:-1]
    ranges = Ranges(state.finite("lows", width), state.finite("highs", width))
    require((ranges.lows <= ranges.highs).all(), "a column's range is empty")
    trees = restore_forest(state.part("trees"), np.zeros(width, np.int64), ())
    features = None
    if state.has("features"):
        features = state.indices("features", width, trees.n_trees, None)
        routing, drawn = trees.routing(), np.zeros((trees.n_trees, width + 1), bool)
        # `LEAF` indexes the spare entry at the end.
        drawn[np.arange(trees.n_trees)[:, None], features], drawn[:, -1] = True, True
        tree = np.repeat(np.arange(trees.n_trees), np.diff(trees.node_starts))
        fit = drawn[tree, routing.feature].all() and (np.diff(features) > 0).all()
        require(fit and features.size, "a tree's features don't match its cuts")
    seed, size = state.integer("seed"), state.integer("sample_size", 1)
    offset, samples = state.get("offset", float), None
    require(-1 <= offset <= 0, "the offset is out of range")
    if state.pickled and state.has("sampling"):
        n_rows, replace, weights = state.get("sampling", list)
        samples = Samples(seed, n_rows, size, replace, weights)
    return FittedIsolation(schema, rarities, ranges, trees, features, seed, size, offset, samples)


ISOLATION = Layout("isolation", FittedIsolation, _describe, _restore)
