"""What trees learn from, which split search suits it, and the forms in which kernels read it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Ints
from dendrum.engine.binning.codes import MAX_CODES, BinnedData, DenseCodes
from dendrum.engine.criteria.table import CRITERIA
from dendrum.engine.grow.categories import first_positions
from dendrum.engine.grow.cut_wise.runs import MAX_CLASSES
from dendrum.engine.grow.cut_wise.search import MAX_FEATURES
from dendrum.engine.grow.cut_wise.table import MAX_CELLS, CodeTable
from dendrum.engine.grow.gathering import NOT_BY_ROW, codes_by_row, open_columns
from dendrum.engine.grow.row_wise.copies import RowTable, make_row_table
from dendrum.engine.grow.row_wise.random_cuts import RANKS, FloatCodes, float_codes
from dendrum.engine.grow.row_wise.targets import MAX_COLUMNS, WEIGHT_BITS
from dendrum.engine.params import TreeParams
from dendrum.model.sampling.plan import Sampling
from dendrum.simd.lanes import WIDE

# A lighter row, beside one of weight 1, counts as this, so that no total of weights underflows.
_LIGHTEST = 1e-250
# The row copies of a larger table outgrow the cache.
_CACHED_CELLS = 2**23


class TrainingSet(NamedTuple):
    """All that trees learn from. ``targets`` has a column for each output: classes or values."""

    binned: BinnedData
    targets: NDArray[Any]
    n_classes: tuple[int, ...]
    weights: Floats | None
    sampling: Sampling
    seed: int


class Shared(NamedTuple):
    """A training set in the forms that kernels read, which all threads share.

    ``targets`` has a row for each output, with a class replaced by its column, and
    ``split_targets`` are those on the scales that choose splits. A row's weight is
    ``weight_unit`` times its entries in ``repeats`` and in ``factors``, unless those are empty.
    ``table`` is that of the cut-wise or the row-wise search, or None for the column-wise one.
    """

    training: TrainingSet
    params: TreeParams
    targets: NDArray[Any]
    split_targets: NDArray[Any]
    repeats: Ints
    factors: Floats
    weight_unit: float
    table: CodeTable | RowTable | None
    by_row: NDArray[np.uint8]


def share(training: TrainingSet, params: TreeParams) -> Shared:
    """Prepare a training set for the threads."""
    binned, n_rows, by_row = training.binned, len(training.targets), NOT_BY_ROW
    table: CodeTable | RowTable | None = None
    # One output needs no copy, unless it is frozen, which would make the grower compile again.
    dtype = np.int32 if any(training.n_classes) else np.float64
    targets = np.require(training.targets.T, dtype, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])
    if any(training.n_classes[:-1]):
        targets = targets + np.cumsum([0, *training.n_classes[:-1]], dtype=np.int32)[:, None]
    columns = open_columns(binned, by_row, n_rows, first_positions(binned)[0])
    if _suits_cut_wise(training, params):
        table = CodeTable.of(binned, columns, targets[0])
    elif _suits_row_wise(training, params) and (floats := _copied_codes(binned, params)):
        table = make_row_table(binned, columns, n_rows, floats)
    else:
        by_row = codes_by_row(binned, n_rows)
    scaled = (
        targets if params.output_scales is None else targets * np.c_[list(params.output_scales)]
    )
    return Shared(training, params, targets, scaled, *_split_weights(training), table, by_row)


def _fits_lanes(training: TrainingSet, params: TreeParams) -> bool:
    """Whether a fit needs nothing that only the column-wise search has."""
    n_classes = training.n_classes
    return (
        params.search != "exact"
        and not any(params.monotonic or ())
        and isinstance(training.binned.codes, DenseCodes)
        and (len(n_classes) == 1 or not any(n_classes))
    )


def _suits_cut_wise(training: TrainingSet, params: TreeParams) -> bool:
    n_codes = np.diff(training.binned.edges.starts)
    return (
        _fits_lanes(training, params)
        and params.search == "histogram"
        and 0 < training.n_classes[0] <= MAX_CLASSES
        and len(n_codes) <= MAX_FEATURES
        and len(n_codes) * len(training.targets) <= MAX_CELLS
        and n_codes.max() <= MAX_CODES
    )


def _suits_row_wise(training: TrainingSet, params: TreeParams) -> bool:
    n_classes = training.n_classes
    return (
        _fits_lanes(training, params)
        and CRITERIA[params.criterion].by_variance
        and (params.search == "random" or not any(n_classes))
        and max(len(n_classes), *n_classes) <= MAX_COLUMNS
        and _copies_pay(training, params)
    )


def _copies_pay(training: TrainingSet, params: TreeParams) -> bool:
    """The row-wise search copies every column at each split, which pays if a node tries enough.

    That is one feature in 64, or more once the table outgrows the cache. The limits are measured.
    """
    n_codes = np.diff(training.binned.edges.starts)
    most_per_tried = 64 if len(training.targets) * len(n_codes) <= _CACHED_CELLS else 16
    # Most nodes find most one-hot columns constant, which the column-wise search remembers. That
    # gain is lost where it has to sum a numeric target, or to count the rows of each side.
    is_one_hot = len(n_codes) > WIDE and np.median(n_codes) <= 2
    if is_one_hot and any(training.n_classes) and params.min_rows_leaf == 1:
        most_per_tried = 4
    return len(n_codes) <= most_per_tried * params.max_features


def _copied_codes(binned: BinnedData, params: TreeParams) -> FloatCodes | None:
    """The codes that the row-wise search would keep, or None if the table's don't fit in them."""
    if params.search == "random":
        return float_codes(binned.edges)
    return RANKS if np.diff(binned.edges.starts).max() <= MAX_CODES else None


def _split_weights(training: TrainingSet) -> tuple[Ints, Floats, float]:
    """The ``repeats``, the ``factors`` and the ``weight_unit`` of `Shared`."""
    weights = np.ones(1) if training.weights is None else training.weights
    heaviest, n_draws = float(weights.max()), training.sampling.most_draws
    no_repeats, no_factors = np.empty(0, np.int32), np.empty(0)
    # Equal weights grow the very tree that no weights do.
    if weights[weights > 0].min() == heaviest and n_draws < 2**WEIGHT_BITS:
        return no_repeats, no_factors, heaviest
    # Scaled weights would round their logarithms, and so break ties, unlike repeated rows.
    if are_whole(training.weights) and heaviest * n_draws < 2**WEIGHT_BITS:
        return weights.astype(np.int32), no_factors, 1.0
    # Dividing by a power of two is exact.
    unit = math.ldexp(1.0, math.frexp(heaviest)[1] - 1)
    return no_repeats, np.maximum(weights / unit, _LIGHTEST) * np.ones(len(training.targets)), unit


def are_whole(weights: Floats | None) -> bool:
    """Whether there are weights, and all are whole numbers."""
    return weights is not None and not (weights % 1).any()
