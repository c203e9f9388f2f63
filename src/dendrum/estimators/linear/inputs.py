"""From what the user passes to a matrix of finite numbers, or an error that says what to add."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import DataConversionWarning

from dendrum.estimators.linear.lesson import Lesson
from dendrum.fitting.weightless import drop_labels, rows_that_count
from dendrum.model.kinds.linear import check_numbers
from dendrum.schema.checks import check_features
from dendrum.schema.notices import warn
from dendrum.schema.schema import Schema, learn_schema
from dendrum.schema.targets import check_weights, encode_labels

_ENCODE = "Put OneHotEncoder before the model in a pipeline, with make_column_transformer."


def learn_numbers(X: Any) -> tuple[Schema, Any]:
    """The schema and the matrix of training rows, whose columns must all be numeric."""
    schema, matrix = learn_schema(X, advice=_ENCODE)
    for name, column in zip(schema.display_names, schema.columns, strict=True):
        if column.kind == "categorical":
            raise ValueError(
                f"Column {name!r} holds text or categories, and a linear model needs numbers. "
                + _ENCODE
            )
        if column.kind == "datetime":
            raise ValueError(
                f"Column {name!r} holds dates, and a linear model needs numbers. Turn them into "
                "days since a start, with FunctionTransformer, before the model in a pipeline."
            )
    for notice in check_features(X, schema, matrix, has_groups=True):
        notice.warn()
    return schema, check_numbers(schema, matrix)


def read_labels(
    y: Any, n_rows: int, sample_weight: ArrayLike | None = None
) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The classes that rows with any weight have, and each row's place among them."""
    classes, codes = encode_labels(y, n_rows)
    if len(classes) > 1:
        raise ValueError(
            f"y has {len(classes)} columns, and a linear model learns one. "
            "Wrap it in MultiOutputClassifier."
        )
    if len(getattr(y, "shape", ())) == 2:
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warn(message, DataConversionWarning)
    if (kept := rows_that_count(sample_weight, check_weights(sample_weight, n_rows))) is not None:
        classes, codes = drop_labels(classes, codes, kept)
    return classes[0], codes[:, 0]


def read_known_labels(y: Any, n_rows: int, classes: NDArray[Any]) -> NDArray[np.int32]:
    """Each row's place among classes that are already settled."""
    present, codes = read_labels(y, n_rows)
    places = {label: place for place, label in enumerate(classes.tolist())}
    if unknown := [label for label in present.tolist() if label not in places]:
        raise ValueError(f"y holds {unknown[0]!r}, which is not in classes {classes.tolist()}.")
    return np.array([places[label] for label in present.tolist()], dtype=np.int32)[codes]


def plan_lesson(
    matrix: Any, codes: NDArray[np.int32], n_classes: int, sample_weight: ArrayLike | None
) -> Lesson:
    """Give each class a unit, but for the first of two: that is where the other's stays quiet."""
    weights = check_weights(sample_weight, len(codes))
    order = range(len(codes)) if weights is None or weights.all() else np.flatnonzero(weights)
    quiet = int(n_classes == 2)
    return Lesson(matrix, codes - quiet, weights, n_classes - quiet, order)
