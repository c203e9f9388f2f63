"""From a `TreeSpec` to the engine's `TreeParams`."""

import math
from typing import Any

import numpy as np

from dendrum._arrays import Floats
from dendrum._parameters import (
    ParameterError,
    check_choice,
    check_integer,
    check_number,
    is_auto,
    is_fraction,
    is_integer,
)
from dendrum.engine.criteria.table import CRITERIA, criterion_names
from dendrum.engine.params import TreeParams
from dendrum.fitting.data import Data
from dendrum.fitting.directions import check_directions
from dendrum.fitting.spec import TreeSpec

# Outputs whose standard deviations are within this factor are left as they are.
_ALIKE = 1.5
_ROUNDING = 1e-14
_LARGEST_AUTO_LEAF = 10


def resolve_params(spec: TreeSpec, data: Data, weights: Floats | None = None) -> TreeParams:
    """Check a specification, and turn its shares of rows and features into counts.

    Rows whose ``weights`` are zero don't count.
    """
    targets = data.targets if weights is None else data.targets[weights > 0]
    schema, n_classes, n_rows = data.schema, data.n_classes, len(targets)
    criteria = criterion_names("classification" if any(n_classes) else "regression")
    params = TreeParams(
        criterion=criteria[check_choice("criterion", spec.criterion, criteria)],
        search=spec.search,
        max_features=_count_features(spec.max_features, len(schema.owners)),
        max_depth=_limit("max_depth", spec.max_depth, 1, n_rows),
        min_rows_split=_count_rows("min_samples_split", spec.min_samples_split, 2, n_rows),
        min_rows_leaf=_count_rows("min_samples_leaf", leaf_limit(spec, n_rows), 1, n_rows),
        min_weight_fraction_leaf=check_number(
            "min_weight_fraction_leaf", spec.min_weight_fraction_leaf, 0, 0.5
        ),
        min_impurity_decrease=check_number("min_impurity_decrease", spec.min_impurity_decrease, 0),
        max_leaves=_limit("max_leaf_nodes", spec.max_leaf_nodes, 2, n_rows),
        ccp_alpha=check_number("ccp_alpha", spec.ccp_alpha, 0),
        monotonic=check_directions(spec.monotonic_cst, schema, n_classes),
        output_scales=_even_scales(data, weights) if spec.evens_outputs else None,
    )
    if check_targets := CRITERIA[params.criterion].check_targets:
        check_targets(targets)
    return params


def leaf_limit(spec: TreeSpec, n_rows: float) -> Any:
    """``min_samples_leaf``, with "auto" as leaves that are large but let a small table be split."""
    if not is_auto(spec.min_samples_leaf):
        return spec.min_samples_leaf
    return int(np.clip(math.sqrt(n_rows / 2), 1, _LARGEST_AUTO_LEAF))


def _even_scales(data: Data, weights: Floats | None) -> tuple[float, ...] | None:
    """The factors that give each output the spread of the widest, unless they are alike already."""
    if data.classes or data.targets.shape[1] == 1:
        return None
    targets = data.targets if weights is None else data.targets[weights > 0]
    shares = None if weights is None else weights[weights > 0] / weights.max()
    # On a common scale, no square overflows or vanishes.
    spans = np.ptp(targets, axis=0)
    values = (targets - targets[0]) / np.where(spans, spans, 1)
    deviations = values - np.average(values, axis=0, weights=shares)
    spreads = spans * np.sqrt(np.average(deviations**2, axis=0, weights=shares))
    # An output that varies only by rounding has nothing to say.
    varies = spreads > _ROUNDING * abs(targets).max(axis=0)
    scales = np.divide(spreads.max(), spreads, out=np.ones(len(spreads)), where=varies)
    return tuple(scales.tolist()) if scales.max() > _ALIKE else None


def _limit(name: str, value: Any, minimum: int, n_rows: int) -> int | None:
    if value is None:
        return None
    # No tree outgrows its rows, and a larger number might not fit the kernels' integers.
    return min(check_integer(name, value, minimum), max(n_rows, minimum))


def _count_rows(name: str, value: Any, minimum: int, n_rows: int) -> int:
    if is_integer(value) and value >= minimum:
        return min(int(value), n_rows + 1)
    # A split may ask for all the rows, but a leaf can't.
    whole_allowed = minimum > 1
    if is_fraction(value) and (0 < value < 1 or (value == 1 and whole_allowed)):
        return max(math.ceil(value * n_rows), minimum)
    shares = "(0.0, 1.0]" if whole_allowed else "(0.0, 1.0)"
    expected = f"an int in the range [{minimum}, inf) or a float in the range {shares}"
    raise ParameterError(name, expected, value)


def _count_features(value: Any, n_features: int) -> int:
    if value is None:
        return n_features
    if isinstance(value, str) and value in ("sqrt", "log2"):
        return max(int(getattr(math, value)(n_features)), 1)
    if is_integer(value) and value >= 1:
        return min(int(value), n_features)
    if is_fraction(value) and 0 < value <= 1:
        return max(int(value * n_features), 1)
    expected = "an int of at least 1, a float in (0, 1], 'sqrt', 'log2' or None"
    raise ParameterError("max_features", expected, value)
