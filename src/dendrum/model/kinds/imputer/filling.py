"""A fitted imputer: a forest for each column, and how they fill an encoded table together."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum.model.base import NO_CLASSES, FittedModel, category_attribute
from dendrum.model.kinds.imputer.writing import Form, to_fills, write_fills
from dendrum.model.predict.traversal import accumulate
from dendrum.model.stored.fields import Fields, State, require
from dendrum.model.stored.forests import restore_forest
from dendrum.model.stored.schema import describe_schema, restore_schema
from dendrum.model.trees.forest import Forest
from dendrum.schema.array_source import Source
from dendrum.schema.columns import Column
from dendrum.schema.schema import Schema
from dendrum.schema.sources import open_source

# How often each gap of a row with several is filled, from the latest values of the others.
_SWEEPS = 3
# The votes for levels that are held at a time.
_BLOCK_CELLS = 2**20


class Donors(NamedTuple):
    """A numeric column's known values, in the order of their out-of-bag predictions."""

    predictions: Floats
    values: Floats

    def draw(self, predictions: Floats, k: int, random: np.random.Generator) -> Floats:
        """For each prediction, the value of one of the ``k`` rows with the nearest prediction."""
        known, k = self.predictions, min(k, len(self.values))
        # The k nearest start at the first row that is nearer than the one k places after it.
        first = np.searchsorted(known[:-k] / 2 + known[k:] / 2, predictions)
        # Rows that tie with the last of them are as good.
        start = np.searchsorted(known, known[first], "left")
        stop = np.searchsorted(known, known[first + k - 1], "right")
        return self.values[random.integers(start, stop)]


class ColumnForest(NamedTuple):
    """Trees that predict one column from the others. A category's classes are its ``levels``.

    A row that has other gaps is predicted less well, so it draws from the ``gappy_donors``, whose
    own predictions are as rough.
    """

    trees: Forest
    levels: Ints | None = None
    donors: Donors | None = None
    gappy_donors: Donors | None = None

    def predict(
        self,
        matrix: Floats,
        n_jobs: int | None,
        *,
        skip: Bools | None = None,
        random: np.random.Generator | None = None,
    ) -> Floats:
        """Each row's mean or likeliest level. With ``random``, a level is drawn by its votes.

        Trees have no say where ``skip[tree, row]``, and a row that all of them skip gets NaN.
        """
        found, step = np.empty(len(matrix)), _BLOCK_CELLS // self.trees.n_columns
        n_voters = self.trees.n_trees - (0 if skip is None else np.count_nonzero(skip, axis=0))
        for start in range(0, len(matrix), step):
            rows = slice(start, start + step)
            sums = np.zeros((len(found[rows]), self.trees.n_columns))
            skipped = None if skip is None else skip[:, rows].copy()
            accumulate(self.trees, matrix[rows], sums, n_jobs, skipped)
            if random is not None and self.levels is not None:
                # The fastest of exponential clocks wins in proportion to its rate.
                sums /= random.exponential(size=sums.shape)
            found[rows] = sums[:, 0] if self.levels is None else self.levels[sums.argmax(axis=1)]
        divisor = np.where(n_voters, n_voters if self.levels is None else 1, np.nan)
        return found / divisor


@dataclass(frozen=True, eq=False)
class FittedImputer(FittedModel):
    """The forests of an imputer, and what else it knows of each column.

    Attributes
    ----------
    forests
        For each column, its forest, or None if it was skipped as complete.
    order
        The columns, from the one with the fewest gaps in training.
    typical
        Each column's median or commonest level, for a column that has no forest.
    forms
        What each column's fills are rounded to, and their type.
    errors
        Each column's out-of-bag error.
    n_donors, seed, n_rounds
        The parameter ``donors``, the source of every random choice, and the rounds of the fit.
    """

    kind = "imputer"
    task = "transformation"
    methods = ("transform",)
    classes = NO_CLASSES

    schema: Schema
    forests: list[ColumnForest | None]
    order: Ints
    typical: Floats
    forms: list[Form]
    errors: Floats
    n_donors: int
    seed: int
    n_rounds: int

    def attributes(self) -> dict[str, Any]:
        """The public attributes."""
        return super().attributes() | category_attribute(self.schema) | {"n_iter_": self.n_rounds}

    def transform(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """A copy of ``X`` with its gaps filled."""
        source = open_dense(X)
        places = self.schema.locate(source)
        matrix = np.array(self.schema.encode(X), np.float64, order="C")
        gaps = np.isnan(matrix)
        # Without the checksum, rows that come one at a time would all make the same draws.
        random = np.random.default_rng([self.seed, zlib.crc32(np.nan_to_num(matrix).data)])
        self.fill(matrix, random, n_jobs)
        fills = {}
        for at in np.flatnonzero(gaps.any(axis=0)).tolist():
            place, rows = places[at] if places else at, np.flatnonzero(gaps[:, at])
            column, form = self.schema.columns[at], self.forms[at]
            found = to_fills(column, form, source, place, (rows, matrix[rows, at]))
            if len(found[0]):
                fills[place] = found
        return write_fills(source, fills)

    def fill(self, matrix: Floats, random: np.random.Generator, n_jobs: int | None) -> None:
        """Replace each NaN of an encoded table."""

        def predict(column: int, rows: Longs) -> Floats:
            if (forest := self.forests[column]) is None:
                return np.full(len(rows), self.typical[column])
            return self.fill_column(column, forest, matrix[rows], random, n_jobs)

        sweep(matrix, self.order.tolist(), predict)

    def fill_column(
        self,
        column: int,
        forest: ColumnForest,
        matrix: Floats,
        random: np.random.Generator,
        n_jobs: int | None,
        skip: Bools | None = None,
    ) -> Floats:
        """A value of one column for each row, from the trees that don't ``skip`` it."""
        values = forest.predict(matrix, n_jobs, skip=skip, random=random if self.n_donors else None)
        if forest.donors is None:
            return self.forms[column].round(values)
        drawn = forest.donors.draw(values, self.n_donors, random)
        if forest.gappy_donors is not None:
            has_gaps = np.isnan(np.delete(matrix, column, axis=1)).any(axis=1)
            drawn[has_gaps] = forest.gappy_donors.draw(values[has_gaps], self.n_donors, random)
        return np.where(np.isnan(values), np.nan, drawn)

    def describe(self) -> State:
        """The stored form."""
        return {
            "columns": describe_schema(self.schema),
            "forests": [one and _describe_forest(one) for one in self.forests],
            "order": self.order,
            "typical": self.typical,
            "steps": np.array([form.step for form in self.forms], np.float64),
            "origins": np.array([form.origin for form in self.forms], np.float64),
            "types": [form.held for form in self.forms],
            "errors": self.errors,
            "donors": self.n_donors,
            "seed": self.seed,
            "rounds": self.n_rounds,
        }

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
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
        forms = _restore_forms(state, width)
        for column, value, form in zip(schema.columns, typical, forms, strict=True):
            is_level = value.is_integer() and 0 <= value < len(column.levels) and form.step == 0
            require(column.kind != "categorical" or is_level, "a category's fill is not a level")
        errors = state.array("errors", np.float64, width)
        counts = n_donors, state.integer("seed"), state.integer("rounds")
        return cls(schema, forests, order, typical, forms, errors, *counts)


def sweep(matrix: Floats, order: Iterable[int], predict: Callable[[int, Longs], Floats]) -> None:
    """Fill the gaps column by column, with ``predict(column, rows)``, and then do it again."""
    gaps = np.isnan(matrix)
    several = np.count_nonzero(gaps, axis=1) > 1
    tasks = [(column, np.flatnonzero(gaps[:, column])) for column in order]
    for _ in range(_SWEEPS):
        for column, rows in tasks:
            if len(rows):
                matrix[rows, column] = predict(column, rows)
        tasks = [(column, rows[several[rows]]) for column, rows in tasks]


def _restore_forms(state: Fields, width: int) -> list[Form]:
    steps = state.finite("steps", width).tolist()
    if not state.has("types"):
        return list(map(Form, steps))
    types = state.list("types", str)
    require(len(types) == width, "the types don't match the columns")
    return list(map(Form, steps, state.finite("origins", width).tolist(), types))


def _describe_forest(forest: ColumnForest) -> State:
    pools = {"donors": forest.donors, "gappy_donors": forest.gappy_donors}
    described = {name: donors._asdict() for name, donors in pools.items() if donors}
    return {"trees": forest.trees, "levels": forest.levels, **described}


def _restore_donors(fields: Fields, name: str) -> Donors | None:
    if not fields.has(name):
        return None
    predictions = fields.part(name).finite("predictions", None)
    require(len(predictions) and (np.diff(predictions) >= 0).all(), "the donors don't ascend")
    return Donors(predictions, fields.part(name).finite("values", len(predictions)))


def _restore_forest(fields: Fields, schema: Schema, column: Column) -> ColumnForest:
    levels, pools = None, []
    if column.kind == "categorical":
        levels = fields.indices("levels", len(column.levels), None)
    else:
        pools = [_restore_donors(fields, name) for name in ("donors", "gappy_donors")]
    n_classes = () if levels is None else (len(levels),)
    trees = restore_forest(fields.part("trees"), schema.n_levels, n_classes)
    require(len(trees.n_classes) == 1, "a column's forest has several outputs")
    return ColumnForest(trees, levels, *pools)


def open_dense(X: Any) -> Source:
    """A table to fill, which can't be sparse."""
    if issparse(X):
        raise TypeError("ForestImputer needs a dense table, but X is sparse. Pass X.toarray().")
    return open_source(X, "X")
