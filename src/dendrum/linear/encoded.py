"""A linear model that takes a table as it is, as the trees do."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from dendrum.encoding.schema import learn_schema
from dendrum.encoding.targets import check_weights
from dendrum.linear.rows import Floats


class EncodedLinear(ClassifierMixin, BaseEstimator):
    """A Perceptron or Adaline behind its own imputing, scaling and one-hot coding.

    This is what ``dendrum fit`` saves for those models. A number or a date becomes one input:
    its gaps are filled with the median, and it is standardised. A category becomes an input of 0
    or 1 for each level, all of them 0 where it is missing or unseen.

    Parameters
    ----------
    estimator : Perceptron or Adaline
        The model to fit. It is copied, not changed.

    Attributes
    ----------
    estimator_ : Perceptron or Adaline
        The fitted copy, whose ``coef_`` follows the inputs in the order of the table's columns.

    Examples
    --------
    >>> import pandas as pd
    >>> from dendrum import Adaline
    >>> X = pd.DataFrame({"mass": [3100, None, 5200, 5600], "isle": list("aabb")})
    >>> EncodedLinear(Adaline()).fit(X, list("nnyy")).predict(X).tolist()
    ['n', 'n', 'y', 'y']
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the coding and the weights. Rows of weight zero have no part in either."""
        self._schema, matrix = learn_schema(X)
        weights = check_weights(sample_weight, matrix.shape[0])
        kept = matrix if weights is None else matrix[weights > 0]
        self._fill, self._center, self._scale = _standards(kept)
        self.estimator_ = clone(self.estimator).fit(self._expand(matrix), y, weights)
        self._center_levels(kept)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row."""
        check_is_fitted(self)
        return self.estimator_.predict(self._expand(self._schema.encode(X)))

    def decision_function(self, X: Any) -> Floats:
        """One score a row for two classes, where 0 or more means the second; else one a class."""
        check_is_fitted(self)
        return self.estimator_.decision_function(self._expand(self._schema.encode(X)))

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels."""
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of the table's columns."""
        return len(self._schema.columns)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the table's columns."""
        if self._schema.names is None:
            raise AttributeError("The training table had no column names.")
        return self._schema.names

    def _starts(self) -> NDArray[np.int64]:
        """Where each column's inputs start, and where the last one's end."""
        columns = self._schema.columns
        return np.cumsum([0, *(len(c.levels) if c.kind == "categorical" else 1 for c in columns)])

    def _expand(self, matrix: Any) -> Any:
        """The estimator's inputs: sparse if there are categories, with one entry a column."""
        missing = np.isnan(matrix)
        values = (np.where(missing, self._fill, matrix) - self._center) / self._scale
        categorical = np.array([column.kind == "categorical" for column in self._schema.columns])
        if not categorical.any():
            return values
        starts, present = self._starts(), ~(missing & categorical)
        places = starts[:-1] + np.where(categorical & present, matrix, 0).astype(np.int64)
        values[:, categorical] = 1
        row_starts = np.r_[0, present.sum(axis=1).cumsum()]
        return csr_array((values[present], places[present], row_starts), (len(values), starts[-1]))

    def _center_levels(self, matrix: Any) -> None:
        """Make a level that training never met count as an average one.

        Where every row has a level, any amount can move between the levels' weights and the
        intercept without changing a score. Only a row with no level would tell the difference.
        """
        model = self.estimator_
        blocks = np.split(model.coef_, self._starts()[1:-1], axis=1)
        for column, codes, block in zip(self._schema.columns, matrix.T, blocks, strict=True):
            if column.kind != "categorical":
                continue
            known = codes[~np.isnan(codes)].astype(np.int64)
            shares = np.bincount(known, minlength=len(column.levels)) / len(codes)
            if len(known) == len(codes):
                average = block @ shares
                block -= average[:, None]
                model.intercept_ += average
            block[:, shares == 0] = 0


def _standards(matrix: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
    """Each column's median, and its mean and standard deviation once the median fills its gaps."""
    values = matrix.astype(np.float64)
    values[:, np.isnan(values).all(axis=0)] = 0
    median = np.nanmedian(values, axis=0)
    # Measured like this, no column overflows, and a constant one has no spread from rounding.
    offsets = np.nan_to_num(values - median, copy=False)
    span = np.ptp(offsets, axis=0)
    offsets /= np.where(span > 0, span, 1)
    spread = span * offsets.std(axis=0)
    return median, median + span * offsets.mean(axis=0), np.where(spread > 0, spread, 1)
