"""What a model knows of its columns, and how any table becomes a matrix of them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum.schema.array_source import Source
from dendrum.schema.calendar import Part, compute_parts
from dendrum.schema.cells import is_missing
from dendrum.schema.columns import Column, find_typical_level
from dendrum.schema.encoder import Encoder, check_finite
from dendrum.schema.float32 import Precision
from dendrum.schema.kinds import TEXT_REASONS
from dendrum.schema.learning import Declared, learn_columns
from dendrum.schema.matrices import Matrix, check_shape
from dendrum.schema.named_rows import open_table
from dendrum.schema.naming import are_positions, choose_columns, listing
from dendrum.schema.notices import InputError, Option, Words
from dendrum.schema.vectors import to_factor

USE_AUTO_FOREST: Words = (
    "AutoForest would use free text: ",
    Option("model", "auto", "fit an AutoForestClassifier or an AutoForestRegressor"),
    ".",
)


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on, in their order.

    Its matrices have those columns, and then the parts of dates in the ``calendar``. Together they
    are the `features`. ``precision`` says how each of these fares in float32, if that is known. It
    matters only to other libraries.
    """

    columns: tuple[Column, ...]
    precision: Precision | None = field(default=None, compare=False, repr=False)
    calendar: tuple[Part, ...] = ()

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        # What is cached is left out, so a pickle is the same before and after a prediction.
        return Schema, (self.columns, self.precision, self.calendar)

    @cached_property
    def names(self) -> np.ndarray | None:
        """The columns' names, or None if they had none but their positions."""
        if self.columns[0].name is None:
            return None
        labels = [str(column.name) for column in self.columns]
        return None if are_positions(labels) else np.array(labels, dtype=object)

    @cached_property
    def display_names(self) -> list[str]:
        """A name for every column, made up from its position if need be."""
        if self.names is None:
            return [f"x{position}" for position in range(len(self.columns))]
        return self.names.tolist()

    @cached_property
    def features(self) -> tuple[Column, ...]:
        """Each column of a matrix, under its name for display."""
        names = self.display_names
        named = (replace(one, name=name) for one, name in zip(self.columns, names, strict=True))
        return *named, *(part.as_column(names[part.column]) for part in self.calendar)

    @cached_property
    def owners(self) -> Longs:
        """For each of the `features`, the user's column that it comes from."""
        return np.array([*range(len(self.columns)), *(part.column for part in self.calendar)])

    def fold(self, values: Floats, axis: int = 0) -> Floats:
        """Add up values for each of the `features`, along an axis, to one for each column."""
        if not self.calendar:
            return values
        sums = values.take(range(len(self.columns)), axis)
        for at, part in enumerate(self.calendar, len(self.columns)):
            sums.swapaxes(0, axis)[part.column] += values.take(at, axis)
        return sums

    @cached_property
    def n_levels(self) -> np.ndarray:
        """The number of levels of each unordered category, and 0 for any other feature."""
        counts = [0 if column.ordered else len(column.levels) for column in self.columns]
        return np.array(counts + [0] * len(self.calendar), np.int64)

    @cached_property
    def used(self) -> np.ndarray:
        """A mask of the columns that have numbers. The others hold zeros in every matrix."""
        return np.array([column.is_used for column in self.columns])

    def encode(self, X: Any) -> Matrix:
        """New rows as a matrix, with NaN for missing values."""
        matrix = self._encoder.encode(X)
        if not self.calendar:
            return matrix
        source, places = self._encoder.open(X)
        return np.hstack(
            [matrix, compute_parts(self.calendar, self.columns, matrix, source, places)]
        )

    def texts(self, X: Any) -> dict[int, list[str | None]]:
        """The cells of each column of free text, by its position, with None for gaps."""
        positions = [at for at, column in enumerate(self.columns) if column.kind == "text"]
        if not positions:
            return {}
        source, places = self._encoder.open(X)
        texts = {}
        for at in positions:
            factor = to_factor(source.vector(at if places is None else places[at]))
            cells = [*(None if is_missing(cell) else str(cell) for cell in factor.values), None]
            texts[at] = [cells[code] for code in factor.codes.tolist()]
        return texts

    def locate(self, source: Source) -> list[int] | None:
        """The place of each of the model's columns in the source, or None if they line up."""
        return self._encoder.locate(source)

    def with_typical_levels(self, matrix: Matrix, targets: np.ndarray) -> "Schema":
        """The schema in which a level that training never saw stands for a typical one.

        A category without gaps needs none, since a tree sends its NaN the way of most rows. Where
        training had gaps, NaN would follow those, and they may be anything but typical.
        """
        columns = list(self.columns)
        for at, column in enumerate(columns):
            if column.levels and np.isnan(matrix[:, at]).any():
                columns[at] = replace(
                    column, unseen_code=find_typical_level(matrix[:, at], targets)
                )
        return replace(self, columns=tuple(columns))

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.columns)


def learn_schema(
    X: Any,
    categorical_features: Any = "from_dtype",
    advice: str = "If it is a category, list it in categorical_features.",
    *,
    text_features: Any = None,
    by_type: bool = False,
) -> tuple[Schema, Matrix]:
    """Find what each column of a training table is, and encode the table.

    ``text_features`` picks the columns of kind "text", or is "auto" to find them. With None, free
    text is left out. `Declared` explains ``advice`` and ``by_type``.
    """
    source = open_table(X)
    check_shape(source.shape)
    shape = source.labels, source.shape[1]
    categorical = choose_columns("categorical_features", categorical_features, "from_dtype", *shape)
    text = choose_columns("text_features", text_features, "auto", *shape)
    declared = Declared(categorical, text, text is None, by_type, advice)
    columns, matrix = learn_columns(source, declared)
    schema = Schema(tuple(columns))
    if all(column.kind == "ignored" for column in columns):
        _refuse_unlearnable(schema)
    return schema, check_finite(matrix, columns)


def describe_left_out(schema: Schema) -> tuple[str, Words]:
    """The columns that are left out, each with its reason, and how to have them used."""
    pairs = zip(schema.display_names, schema.columns, strict=True)
    reasons = {name: column.reason for name, column in pairs if column.kind == "ignored"}
    remedy: Words = (
        "To use one anyway, list it in categorical_features, or rename it if it is an amount.",
    )
    if any(reason in TEXT_REASONS for reason in reasons.values()):
        remedy = (*USE_AUTO_FOREST, " ", *remedy)
    return listing(f"{name!r} ({reason})" for name, reason in reasons.items()), remedy


def _refuse_unlearnable(schema: Schema) -> None:
    names, remedy = describe_left_out(schema)
    raise InputError("no_column_left", f"No column is left to learn from: {names}.", remedy)
