"""Fitting a forest for each column in rounds, as missForest does (Stekhoven and Bühlmann, 2012).

A round goes through the columns that have gaps. Each gets a forest on the rows where it is known,
which then fills its gaps for the forests that follow. The first round needs no guess to start
from, since trees take gaps as they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum._parameters import ParameterError, check_flag, check_integer
from dendrum.estimators.imputation.donors import with_donors
from dendrum.estimators.imputation.errors import ColumnFit, Examiner
from dendrum.estimators.imputation.patterns import Patterns
from dendrum.fitting.data import Data
from dendrum.fitting.forest import grow_trees, prepare_forest
from dendrum.fitting.spec import ForestSpec, Seed, TreeSpec, check_search
from dendrum.fitting.ties import read_ties
from dendrum.model.draw import DrawRule
from dendrum.model.kinds.imputer.filling import ColumnForest, FittedImputer
from dendrum.model.ties import find_ties
from dendrum.model.trees.statistics import pack_statistics
from dendrum.oob.sums import require_rows_left_out
from dendrum.schema.targets import encode_values

# The parameters that mean the same to a classifier and to a regression.
_TREE_PARAMETERS = (
    *("max_depth", "min_samples_split", "min_samples_leaf", "max_features"),
    *("min_weight_fraction_leaf", "max_leaf_nodes"),
)
_FOREST_PARAMETERS = ("n_estimators", "bootstrap", "max_samples", "split_search", "verbose")
_MAX_FEATURES = 0.5
# A leaf of one row would be a copy of its cell. On a short table, leaves get one row in ten.
_LEAF_ROWS = 4
# An imputer holds a forest for every column, so on a long table its trees are kept smaller.
_MANY_ROWS, _MOST_DRAWS = 5000, 20_000
# A forest's time grows with its classes, so gaps are filled only with the commonest levels.
_MOST_LEVELS = 255
# The share of the rows that are also learnt with a block of gaps that the table doesn't have.
_INVENTED = 0.25
# A round that lowers the mean error by less than this share is the last.
_TOLERANCE = 0.02


@dataclass(frozen=True)
class ImputerSpec:
    """The parameters of a `ForestImputer` fit."""

    forest_params: Mapping[str, Any] | None
    max_iter: int
    donors: int
    skip_complete: bool
    n_jobs: int | None

    def __post_init__(self) -> None:
        given, known = self.forest_params, _FOREST_PARAMETERS + _TREE_PARAMETERS
        if given is not None and (not isinstance(given, Mapping) or given.keys() - set(known)):
            expected = f"None or a dict with keys among {', '.join(known)}"
            raise ParameterError("forest_params", expected, given)
        check_integer("max_iter", self.max_iter, 1)
        check_integer("donors", self.donors, 0)
        check_flag("skip_complete", self.skip_complete)

    def forest(self, n_known: int, classify: bool, random_state: Seed) -> ForestSpec:
        """The forest for a column with so many known cells."""
        given = dict(self.forest_params or {})
        tree = TreeSpec(
            "gini" if classify else "squared_error",
            check_search(given.get("split_search", "histogram")),
            _MAX_FEATURES,
            min_samples_split=5 if n_known > _MANY_ROWS else 2,
            min_samples_leaf=1 if classify else int(np.clip(n_known // 10, 1, _LEAF_ROWS)),
        )
        draw = DrawRule(
            check_flag("bootstrap", given.get("bootstrap", True)),
            given.get("max_samples", _MOST_DRAWS if n_known > _MOST_DRAWS else None),
        )
        return ForestSpec(
            replace(tree, **{name: given[name] for name in _TREE_PARAMETERS if name in given}),
            given.get("n_estimators", 100),
            draw,
            random_state=random_state,
            n_jobs=self.n_jobs,
            verbose=given.get("verbose", 0),
        )


class Fitter:
    """Gives the ``blank`` record of an encoded table its forests and their errors."""

    def __init__(self, spec: ImputerSpec, blank: FittedImputer, matrix: Floats) -> None:
        self._spec, self._blank, self._matrix = spec, blank, matrix
        self._patterns = Patterns(matrix)
        self._examiner = Examiner(blank, matrix, self._patterns, spec.n_jobs)
        has_copies = read_ties(matrix, np.zeros((len(matrix), 1)), None, False) == "together"
        self._groups = find_ties(matrix) if has_copies else np.arange(len(matrix), dtype=np.int32)

    def run(self) -> FittedImputer:
        """The record with the forests of the best round."""
        n_gaps, order = self._patterns.n_gaps, self._blank.order.tolist()
        gappy = [column for column in order if n_gaps[column]]
        errors, best = np.full(len(order), np.nan), {}
        filled, n_rounds, lowest = self._matrix, 0, np.inf
        # With gaps in only one column, a second round would see the same rows as the first.
        while n_rounds < (self._spec.max_iter if len(gappy) > 1 else 1):
            n_rounds, latest = n_rounds + 1, filled.copy()
            fits = {column: self._fit_and_fill(latest, column) for column in gappy}
            found = self._examiner.measure(fits, gappy)
            error = np.nansum(found)
            if error < lowest:
                best, filled, errors[gappy] = fits, latest, found
            if not error < lowest * (1 - _TOLERANCE):
                break
            lowest = error
        if not self._spec.skip_complete:
            complete = np.flatnonzero((n_gaps == 0) & self._blank.schema.used).tolist()
            best = best | {column: self._fit_and_fill(filled, column) for column in complete}
            errors[complete] = self._examiner.measure(best, complete)
        forests = [best[column].forest if column in best else None for column in range(len(order))]
        return replace(self._blank, forests=forests, errors=errors, n_rounds=n_rounds)

    def _fit_and_fill(self, filled: Floats, column: int) -> ColumnFit:
        random = np.random.default_rng([self._blank.seed, column])
        data, rows = self._read_column(filled, column, random)
        known = np.unique(rows)
        spec = self._spec.forest(len(known), bool(data.classes), random)
        job = prepare_forest(spec, data)
        require_rows_left_out(job.draw, "ForestImputer")
        trees, _ = grow_trees(spec, job)
        if data.classes:
            forest = ColumnForest(trees, data.classes[0])
        else:
            # Filling doesn't need to know how the cells in a leaf differ.
            leaves = trees.statistics._replace(impurity=np.zeros(trees.n_payloads))
            forest = ColumnForest(replace(trees, packed=pack_statistics(leaves, trees.n_classes)))
        if (gaps := self._patterns.gaps[:, column]).any():
            filled[gaps, column] = forest.predict(filled[gaps], self._spec.n_jobs)
        fit = ColumnFit(forest, job.draw, known)
        draws_values = self._spec.donors and not data.classes
        return with_donors(fit, job, rows, random) if draws_values else fit

    def _read_column(
        self, filled: Floats, column: int, random: np.random.Generator
    ) -> tuple[Data, Longs]:
        """The data that predicts one column, and its rows: the known ones, then some again."""
        schema, classes = self._blank.schema, []
        known = np.flatnonzero(~self._patterns.gaps[:, column])
        if schema.columns[column].kind == "categorical":
            counts = np.bincount(filled[known, column].astype(np.int64))
            commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            classes = [np.sort(commonest[counts[commonest] > 0]).astype(np.int32)]
            known = known[np.isin(filled[known, column], classes[0])]

        blanks = self._patterns.borrow(column, len(known), random)
        is_invented = random.random(len(known)) < _INVENTED
        blanks[is_invented] |= self._patterns.invent(column, is_invented.sum(), random)
        # A row's gaps are filled in order, so this forest meets none in the earlier columns.
        order = self._blank.order
        blanks[:, order[: order.tolist().index(column) + 1]] = False
        again = (blanks & schema.used).any(axis=1)
        rows = np.r_[known, known[again]]
        matrix, values = filled[rows], filled[rows, column]
        matrix[len(known) :][blanks[again] & schema.used] = np.nan
        # Trees never split a constant, so they can read whole rows and yet ignore the answer.
        matrix[:, column] = 0

        if classes:
            targets = np.searchsorted(classes[0], values[:, None]).astype(np.int32)
        else:
            targets = encode_values(values, len(rows))
        return Data(schema, classes, matrix, targets, None, self._groups[rows]), rows
