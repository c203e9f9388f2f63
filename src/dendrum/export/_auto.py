"""AutoForest as ONNX operators: its added columns, its forests and their blend."""

import numpy as np

from dendrum.export._ensembles import look_up, sum_trees
from dendrum.export._graph import Graph
from dendrum.model.kinds.auto.additive import LEVEL, MISSING, STEP
from dendrum.model.kinds.auto.blend import FittedAuto


def add_blend(graph: Graph, record: FittedAuto) -> str:
    """The operators of `FittedAuto.blend`, in its order, and of a regression's clipping."""
    added = _add_columns(graph, record) if record.added.n_columns else None
    wide = "X" if added is None else graph.add("Concat", "X", added, axis=1)
    total, is_log = "", record.line is not None and record.line.is_log
    for member in record.members:
        source = wide if member.trees.n_features > len(record.schema.features) else "X"
        sums = sum_trees(graph, member.trees, record.schema, source)
        means = graph.add("Div", sums, float(member.trees.n_trees))
        part = graph.add("Sub", means, member.center)
        part = graph.add("Mul", graph.add("Log", part) if is_log else part, member.weight)
        total = graph.add("Add", total, part) if total else part
    if record.line is None:
        return total
    if record.line.slope:
        ridge = graph.add("Gather", added, [0], axis=1)
        total = graph.add("Add", total, graph.add("Mul", ridge, record.line.slope))
    total = graph.add("Add", total, record.line.intercept)
    total = graph.add("Exp", total) if is_log else total
    return graph.add("Min", graph.add("Max", total, record.line.low), record.line.high)


def _add_columns(graph: Graph, record: FittedAuto) -> str:
    """The operators of `AddedColumns.values`. Its sums are exact, so they give the same bits."""
    terms, columns = record.added.terms, record.schema.features
    source, places = "X", np.arange(len(columns))
    # A code that is no level's counts as missing, so the categories are read through a table.
    codes = {
        feature: np.arange(len(column.levels), dtype=float)[:, None]
        for feature, column in enumerate(columns)
        if column.kind == "categorical"
    }
    if codes:
        known = graph.add("Flatten", look_up(graph, codes, np.nan))
        source = graph.add("Concat", "X", known, axis=1)
        places[list(codes)] = len(columns) + np.arange(len(codes))
    cells = graph.add("Gather", source, places[terms.features], axis=1)
    is_missing = graph.add("IsNaN", cells)

    ramps = graph.add("Div", graph.add("Sub", cells, terms.lows), terms.widths)
    ramps = graph.add("Min", graph.add("Max", ramps, 0.0), 1.0)
    ramps = graph.add("Mul", graph.add("Round", graph.add("Div", ramps, STEP)), STEP)
    values = graph.add("Where", is_missing, terms.centers, ramps)
    for kind, holds in ((LEVEL, graph.add("Equal", cells, terms.lows)), (MISSING, is_missing)):
        indicators = graph.add("Where", holds, 1.0, 0.0)
        values = graph.add("Where", terms.kinds == kind, indicators, values)
    return graph.add("MatMul", graph.add("Sub", values, terms.centers), record.added.coefficients)
