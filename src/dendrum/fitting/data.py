"""The arguments of ``fit``, checked and turned into arrays."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Ints
from dendrum.fitting.calendar import choose_parts, offer_parts, sample_rows
from dendrum.fitting.spec import TableSpec
from dendrum.fitting.weightless import drop_labels, drop_levels, rows_that_count
from dendrum.model.calibration import OobResults
from dendrum.model.draw import Classes, Digest, digest_training
from dendrum.model.summary import Summary, summarize
from dendrum.schema.calendar import compute_parts
from dendrum.schema.checks import check_alignment, check_classes, check_features
from dendrum.schema.named_rows import open_table
from dendrum.schema.notices import Notice, collecting
from dendrum.schema.schema import Schema, learn_schema
from dendrum.schema.targets import (
    check_weights,
    encode_groups,
    encode_labels,
    encode_values,
    read_exposure,
)


class Data(NamedTuple):
    """Training rows, with what is needed to read more like them.

    ``classes`` has the labels of each output, and is empty in a regression. ``targets`` has a
    column for each output, of class codes or values. ``weights`` are the user's sample weights.
    """

    schema: Schema
    classes: Classes
    matrix: Any
    targets: NDArray[Any]
    weights: Floats | None
    groups: Ints | None

    @property
    def n_classes(self) -> tuple[int, ...]:
        """The classes of each output, or 0 for each output of a regression."""
        return tuple(map(len, self.classes)) or (0,) * self.targets.shape[1]

    def digest(self) -> Digest:
        """A checksum for each argument."""
        return digest_training(self.matrix, self.targets, self.weights, self.groups)

    def summarize(self, oob: OobResults | None = None) -> Summary | None:
        """What a model keeps of these rows and of its predictions for them, to tell drift."""
        held_out = None if oob is None else oob.predictions
        return summarize(
            self.matrix, len(self.schema.columns), self.targets, self.weights, held_out
        )


def read_data(
    spec: TableSpec,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    known: tuple[Schema, Classes] | None = None,
    *,
    exposure: Any = None,
    is_whole: bool = True,
) -> Data:
    """Read training rows, learning their schema and classes unless those are ``known``.

    Likely mistakes get a warning, unless the rows are only one part of the table. With an
    ``exposure``, the counts in ``y`` become rates, weighted by it.
    """
    if known is None:
        schema, matrix = learn_schema(
            X, spec.categorical_features, text_features=spec.text_features, by_type=not is_whole
        )
        notices: list[Notice] = []
    else:
        with collecting() as notices:
            schema, matrix = known[0], known[0].encode(X)
    n_rows = matrix.shape[0]
    classes: Classes = []
    targets: NDArray[Any]
    if spec.classify:
        classes, targets = encode_labels(y, n_rows)
    else:
        targets = encode_values(y, n_rows)
    weights = check_weights(sample_weight, n_rows)
    kept = rows_that_count(sample_weight, weights) if is_whole else None
    if exposure is not None:
        rates, weights = read_exposure(exposure, targets[:, 0], weights)
        targets = np.column_stack([rates, targets[:, 1:]])
    if classes:
        classes, targets = settle_classes(classes, targets, kept, known and known[1])
    if known is None and is_whole:
        schema, matrix = _settle_levels(schema, X, matrix, targets, kept)
    data = Data(schema, classes, matrix, targets, weights, encode_groups(groups, n_rows))
    check_alignment(X, y=y, sample_weight=sample_weight, groups=groups, exposure=exposure)
    # The levels of rows without weight are unseen, which is no news.
    findings = notices if kept is None else []
    if known is None and is_whole:
        has_groups = groups is not None
        findings += check_features(X, schema, matrix, has_groups=has_groups)
        findings += check_classes(classes, n_rows) if classes else []
    for finding in findings:
        finding.warn()
    return _add_calendar(spec, X, data, is_whole) if known is None and spec.calendar else data


def _add_calendar(spec: TableSpec, X: Any, data: Data, is_whole: bool) -> Data:
    """Add the parts of dates that matter. A partition gets all, for the whole to choose from."""
    if not any(column.kind == "datetime" for column in data.schema.columns):
        return data
    schema = offer_parts(data.schema, spec.monotonic_cst)
    if not schema.calendar:
        return data
    parts = compute_parts(schema.calendar, schema.columns, data.matrix, open_table(X), None)
    if is_whole:
        rows = sample_rows(len(parts), schema)
        matrix = np.hstack([data.matrix[rows], parts[rows]])
        weights = None if data.weights is None else data.weights[rows]
        chosen = choose_parts(schema, matrix, data.targets[rows], weights, spec.calendar == "auto")
        parts = parts[:, [schema.calendar.index(part) for part in chosen]]
        schema = replace(schema, calendar=chosen)
    return data._replace(schema=schema, matrix=np.hstack([data.matrix, parts]))


def settle_classes(
    classes: Classes, codes: Ints, kept: Bools | None, known: Classes | None
) -> tuple[Classes, Ints]:
    """The ``known`` classes, or else those of the ``kept`` rows, with each row's among them."""
    if known is None:
        return (classes, codes) if kept is None else drop_labels(classes, codes, kept)
    if len(classes) != len(known):
        raise ValueError(f"y has {len(classes)} outputs, but the model has {len(known)}.")
    recoded = np.empty_like(codes)
    for output, (labels, known_labels) in enumerate(zip(classes, known, strict=True)):
        places = {label: code for code, label in enumerate(known_labels.tolist())}
        counted = labels if kept is None else labels[np.unique(codes[kept, output])]
        if new := [label for label in counted.tolist() if label not in places]:
            raise ValueError(f"y has classes that the model was not fitted with: {new[:5]}.")
        found = [places.get(label, 0) for label in labels.tolist()]
        recoded[:, output] = np.take(found, codes[:, output])
    return known, recoded


def _settle_levels(
    schema: Schema, X: Any, matrix: Any, targets: NDArray[Any], kept: Bools | None
) -> tuple[Schema, Any]:
    """The schema as the ``kept`` rows alone would give it, and the matrix under that."""
    if kept is None or not any(column.levels for column in schema.columns):
        return schema.with_typical_levels(matrix, targets), matrix
    schema, matrix = drop_levels(schema, X, matrix, kept)
    schema = schema.with_typical_levels(matrix[kept], targets[kept])
    with collecting():
        return schema, schema.encode(X)
