"""What comes with the rows: their labels or values, their weights and their groups."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from dendrum._arrays import Floats
from dendrum._parameters import ParameterError, check_number
from dendrum.schema.cells import COMPLEX_MESSAGE, is_missing
from dendrum.schema.columns import to_numbers
from dendrum.schema.libraries import is_sparse
from dendrum.schema.limits import MAX_CLASSES, MAX_TARGET, check_limit
from dendrum.schema.naming import listing
from dendrum.schema.sources import open_source, text_factor
from dendrum.schema.vectors import Factor, from_array, to_factor


def encode_labels(y: Any, n_rows: int) -> tuple[list[np.ndarray], np.ndarray]:
    """The sorted classes of each output, and int32 codes of shape (rows, outputs)."""
    if (factor := text_factor(y)) is not None and len(y) == n_rows and factor.codes.min() >= 0:
        # Labels of text are few, so they are sorted without an object being made for each row.
        found, places = encode_labels(np.array(factor.values, object), len(factor.values))
        return found, places.take(factor.codes, axis=0)
    outputs = _read_outputs(y, n_rows)
    all_classes, codes = [], np.empty((n_rows, len(outputs)), np.int32)
    for output, labels in enumerate(outputs):
        classes, codes[:, output] = _distinct(labels, "y")
        if classes.dtype.kind == "f":
            _check_finite(classes, "y")
            if (classes % 1).any():
                raise ValueError(
                    "Unknown label type: continuous. y holds numbers with fractions, "
                    "but a classifier needs classes. To predict a number, use a regressor."
                )
        check_limit("y", len(classes), "classes", MAX_CLASSES)
        all_classes.append(classes)
    return all_classes, codes


def encode_values(y: Any, n_rows: int) -> np.ndarray:
    """The targets of a regression, as a new float64 array of shape (rows, outputs)."""
    values = np.column_stack([_numbers(output, "y") for output in _read_outputs(y, n_rows)])
    largest = max(values.max(), -values.min())
    if largest > MAX_TARGET:
        raise ValueError(f"y holds a value of size {largest:g}, but the limit is {MAX_TARGET:g}.")
    return values


def read_numbers(values: Any, name: str, n_rows: int) -> np.ndarray:
    """A finite number for each row, as a new float64 array. A single number is every row's."""
    if isinstance(values, Real):
        values = np.full(n_rows, values)
    return _numbers(_read_single(values, name, n_rows), name)


def read_column(values: Any, name: str, n_rows: int) -> Factor:
    """A value of any type for each row. A category keeps its order."""
    series = nw.from_native(values, allow_series=True, pass_through=True)
    table = series.to_frame().to_native() if isinstance(series, nw.Series) else values
    source = open_source(table, name)
    if source.shape[1:] != (1,):
        return to_factor(from_array(_read_single(values, name, n_rows)))
    _check_length(source.shape[0], name, n_rows)
    return to_factor(source.vector(0))


def relative_weights(weights: Floats | None, n_rows: int) -> Floats:
    """Each row's weight, with 1 as the largest, so that no sum of them overflows."""
    return np.ones(n_rows) if weights is None else weights / (weights.max() or 1.0)


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """The rows' weights as a new float64 array. A single number is every row's weight."""
    if sample_weight is None:
        return None
    weights = read_numbers(sample_weight, "sample_weight", n_rows)
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in data passed to sample_weight: row {weights.argmin()} has "
            f"{weights.min():g}, but weights must be non-negative."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero: at least one weight must be positive.")
    _check_total(weights, "sample_weight")
    return weights


def read_exposure(
    exposure: Any, counts: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Counts as rates, and their weights times their exposure. One number is every row's."""
    exposure = read_numbers(exposure, "exposure", len(counts))
    weights = np.ones(len(counts)) if weights is None else weights
    for fault, rows in {
        "An exposure can't be negative": exposure < 0,
        "With an exposure the target holds counts, which can't be negative": counts < 0,
        "Nothing can be counted without exposure": (exposure == 0) & (counts > 0) & (weights > 0),
    }.items():
        if rows.any():
            row = rows.argmax()
            found = f"a count of {counts[row]:g} and an exposure of {exposure[row]:g}"
            raise ValueError(f"{fault}, but row {row} has {found}.")
    weights = weights * exposure
    if not weights.any():
        raise ValueError("Every exposure is zero: at least one must be positive.")
    _check_total(weights, "exposure")
    return np.divide(counts, exposure, out=np.zeros(len(counts)), where=weights > 0), weights


def class_weights(
    class_weight: Any,
    classes: list[np.ndarray],
    codes: np.ndarray,
    sample_weight: np.ndarray | None,
) -> np.ndarray | None:
    """The factor that each row's classes give it, which the caller multiplies its weight by.

    "balanced" gives every class the same total weight, counting ``sample_weight``.
    """
    if class_weight is None:
        return None
    factors = np.ones(len(codes))
    for output, rule in enumerate(_rule_of_each_output(class_weight, len(classes))):
        if isinstance(rule, str):
            factors *= _balancing_weights(codes[:, output], sample_weight)[codes[:, output]]
        else:
            factors *= _given_weights(rule, classes[output])[codes[:, output]]
    weights = factors if sample_weight is None else factors * sample_weight
    if not weights.any():
        raise ValueError("class_weight leaves every row with a weight of zero.")
    _check_total(weights, "class_weight times sample_weight")
    return factors


def encode_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Each row's group as an int32 code, counting from 0 in the groups' sorted order."""
    if groups is None:
        return None
    return _distinct(_read_single(groups, "groups", n_rows), "groups")[1].astype(np.int32)


def _read_outputs(y: Any, n_rows: int) -> list[np.ndarray]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if is_sparse(y):
        # scikit-learn's trees raise a TypeError here, and its forests a ValueError.
        expected = "dense (y.toarray()): a sparse multilabel-indicator for y is not supported"
        raise ParameterError("y", expected, y)
    source = open_source(y, "y")
    if fields := source.labels is None and source.table.dtype.names:
        raise ValueError(
            f"y is a structured array with the fields {listing(map(repr, fields))}. If those are "
            "an event and its time, use RandomSurvivalForest. Otherwise pass one field, as in "
            f"y[{fields[0]!r}], or a table with a column for each output."
        )
    if len(source.shape) not in (1, 2) or source.shape[1:] == (0,):
        raise ValueError(
            f"y should be a 1d array, or a table with a column for each output, but has shape "
            f"{source.shape}."
        )
    _check_length(source.shape[0], "y", n_rows)
    if source.labels is None:
        return list(source.table.reshape(n_rows, -1).T)
    # One column at a time, so that each keeps its own type.
    return [_read_single(source.column(at), "y", n_rows) for at in range(source.shape[1])]


def _read_single(values: Any, name: str, n_rows: int) -> np.ndarray:
    source = open_source(values, name)
    if len(source.shape) != 1 or is_sparse(values):
        raise ValueError(f"{name} must be a dense 1D array, but has shape {source.shape}.")
    _check_length(source.shape[0], name, n_rows)
    return source.table


def _check_length(length: int, name: str, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, but {name} has {length}."
        )


def _numbers(values: np.ndarray, name: str) -> np.ndarray:
    try:
        numbers = to_numbers(from_array(values)).values.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"Cannot use {name}. {error}.") from None
    _check_finite(numbers, name)
    return numbers


def _check_finite(numbers: np.ndarray, name: str) -> None:
    if not np.isfinite(numbers).all():
        _refuse_missing(np.isnan(numbers), name)
        raise ValueError(f"Input {name} contains infinity or a value too large for float64.")


@np.errstate(over="ignore")
def _check_total(weights: np.ndarray, name: str) -> None:
    if not np.isfinite(weights.sum()):
        raise ValueError(f"The sum of {name} is too large for float64. Scale the weights down.")


def _refuse_missing(missing: np.ndarray, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"Input {name} contains NaN or another missing value in {missing.sum()} row(s), "
            f"first in row {missing.argmax()}. Drop those rows or fill them in."
        )


def _distinct(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, in their own type, and each row's position among them."""
    if np.ma.isMaskedArray(values):
        _refuse_missing(np.ma.getmaskarray(values), name)
        values = np.asarray(values)
    if values.dtype.kind in "OT":
        distinct, codes = _distinct_objects(values.tolist(), name)
    else:
        _refuse_missing(values != values, name)
        distinct = np.unique(values)
        codes = np.searchsorted(distinct, values)
    if distinct.dtype.kind == "c":
        raise ValueError(f"{COMPLEX_MESSAGE} in {name}.")
    return distinct, codes


def _distinct_objects(cells: list[Any], name: str) -> tuple[np.ndarray, np.ndarray]:
    try:
        codes, values, *_ = to_factor(cells)
    except TypeError as error:
        raise ValueError(f"Unknown label type in {name}. {error}.") from None
    _refuse_missing(np.array([is_missing(value) for value in values])[codes], name)
    try:
        order = sorted(range(len(values)), key=values.__getitem__)
    except TypeError:
        order = sorted(range(len(values)), key=lambda at: repr(values[at]))
    distinct = np.fromiter(values, object)[order]
    # scikit-learn's metrics take no numbers that are held as objects.
    if all(isinstance(value, int | float | complex | np.number | np.bool_) for value in values):
        typed = np.array(distinct.tolist())
        distinct = typed if typed.tolist() == distinct.tolist() else distinct
    return distinct, np.argsort(order)[codes]


def _rule_of_each_output(class_weight: Any, n_outputs: int) -> list[Any]:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return [class_weight] * n_outputs
    rules = class_weight if isinstance(class_weight, list | tuple) else [class_weight]
    if not all(isinstance(rule, Mapping) for rule in rules):
        expected = "None, 'balanced', a dict, or a list with a dict for each output"
        raise ParameterError("class_weight", expected, class_weight)
    if len(rules) != n_outputs:
        raise ValueError(
            "The number of elements in class_weight should match number of outputs. "
            f"It needs a list of {n_outputs} dict(s), but has {len(rules)}."
        )
    return list(rules)


def _balancing_weights(codes: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray:
    totals = np.bincount(codes, sample_weight)
    share = totals.sum() / np.count_nonzero(totals)
    return np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0)


def _given_weights(given: Mapping[Any, Any], classes: np.ndarray) -> np.ndarray:
    # A fold of a cross-validation may lack a class, so a spare key is wrong only beside a gap.
    lacking = [label for label in classes.tolist() if label not in given]
    if lacking and len(classes) - len(lacking) != len(given):
        raise ValueError(
            f"The classes, [{listing(map(repr, lacking))}], are not in class_weight, "
            f"whose keys are {listing(map(repr, given))}."
        )
    weights = [given.get(label, 1.0) for label in classes.tolist()]
    return np.array([check_number("class_weight", weight, 0) for weight in weights])
