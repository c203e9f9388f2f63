"""The columns that AutoForest adds to a table. Each is a weighted sum of `Terms`.

A tree cuts one column at a time, so it needs many steps to follow a slanted boundary or a sum of
small effects. One cut of an added column does that. The first of them are the predictions of a
ridge regression, and the rest are principal components.

A ridge that has learnt from a row knows something of its target, which would flatter the row's
out-of-bag prediction. So the ridge is also fitted without each of a few folds of the rows, and a
training row is always *tested* with the fit that never saw it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dendrum._arrays import Floats, Ints
from dendrum.model.kinds.auto.additive import MISSING, MOST_TERMS, Terms
from dendrum.model.stored.fields import Fields, State, require, within
from dendrum.schema.matrices import Matrix, by_rows

N_FOLDS = 8
_TERMS = ("features", "kinds", "lows", "widths", "centers")


class AddedColumns(NamedTuple):
    """How to compute the added columns.

    Attributes
    ----------
    terms
        The functions of the user's columns.
    coefficients
        Terms by added columns, as whole numbers.
    fold_coefficients
        For each fold, the coefficients of the ridge's columns as fitted without that fold.
    units
        For each of the ridge's columns, what 1 stands for in the units of its target.
    """

    terms: Terms
    coefficients: Floats
    fold_coefficients: Floats
    units: Floats

    @property
    def n_columns(self) -> int:
        """The number of added columns."""
        return self.coefficients.shape[1]

    def values(self, matrix: Matrix, folds: Ints | None = None) -> Floats:
        """The added columns of some rows. Training rows pass their ``folds`` to be tested."""
        matrix = by_rows(matrix)
        values = np.empty((matrix.shape[0], self.n_columns))
        for rows in self.terms.blocks(matrix.shape[0]):
            terms = self.terms.evaluate(matrix[rows])
            values[rows] = terms @ self.coefficients
            if folds is None:
                continue
            for fold, coefficients in enumerate(self.fold_coefficients):
                own = folds[rows] == fold
                values[rows][own, : len(self.units)] = terms[own] @ coefficients
        return values

    def sources(self) -> tuple[Ints, Floats]:
        """The user's columns that have terms, and each one's share in each added column."""
        features, owners = np.unique(self.terms.features, return_inverse=True)
        sizes = np.zeros((len(features), self.n_columns))
        np.add.at(sizes, owners, np.abs(self.coefficients))
        return features, sizes**2 / np.maximum((sizes**2).sum(axis=0), 1)

    def parts(self, matrix: Matrix) -> Floats:
        """What each of the `sources` puts into each added column, for each row."""
        terms, features = self.terms.evaluate(matrix), self.terms.features
        owned = [features == feature for feature in np.unique(features)]
        return np.stack([terms[:, own] @ self.coefficients[own] for own in owned], axis=1)


def with_added(matrix: Matrix, added: Floats) -> Matrix:
    """A table with some columns added after its own."""
    if isinstance(matrix, np.ndarray):
        return np.hstack([matrix, added], dtype=np.float64)
    return sparse.hstack([matrix, sparse.csr_array(added)], "csr", np.float64)


def describe_added(added: AddedColumns) -> State:
    """The entry "added"."""
    return {
        **{name: getattr(added.terms, name) for name in _TERMS},
        "coefficients": added.coefficients.astype(np.int32),
        "fold_coefficients": added.fold_coefficients.astype(np.int32),
        "units": added.units,
    }


def restore_added(fields: Fields, n_features: int) -> AddedColumns:
    """The reverse of `describe_added`."""
    features = fields.indices("features", n_features, None)
    n_terms, units = len(features), fields.finite("units", None)
    require(n_terms <= MOST_TERMS, "the added columns have too many terms")
    kinds = fields.indices("kinds", MISSING + 1, n_terms)
    lows, widths, centers = (fields.finite(name, n_terms) for name in _TERMS[2:])
    require((widths > 0).all() and within(centers, 0, 1), "a term is out of range")

    def whole_numbers(name: str, *shape: int | None) -> Floats:
        return fields.array(name, np.int32, *shape).astype(np.float64)

    coefficients = whole_numbers("coefficients", n_terms, None)
    by_fold = whole_numbers("fold_coefficients", N_FOLDS, n_terms, len(units))
    require(len(units) <= coefficients.shape[1], "the ridge has more columns than were added")
    require(n_terms or not coefficients.shape[1], "the added columns have no terms")
    return AddedColumns(Terms(features, kinds, lows, widths, centers), coefficients, by_fold, units)
