"""A linear model that takes a table as it is, as the trees do."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from dendrum._arrays import Floats
from dendrum._fitted import Classifier, Estimator
from dendrum.estimators.linear.base import LinearClassifier
from dendrum.model.holder import atomic_fit, install, record_of
from dendrum.model.kinds.encoded_linear import Coding, FittedEncodedLinear
from dendrum.model.summary import summarize
from dendrum.schema.schema import learn_schema
from dendrum.schema.targets import check_weights, encode_labels


class EncodedLinear(Classifier, Estimator[FittedEncodedLinear]):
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

    estimator_: LinearClassifier

    def __init__(self, estimator: LinearClassifier) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the coding and the weights. Rows of weight zero have no part in either."""
        schema, matrix = learn_schema(X)
        weights = check_weights(sample_weight, matrix.shape[0])
        kept = matrix if weights is None else matrix[weights > 0]
        coding = Coding(schema, *_standards(kept))
        with atomic_fit(self):
            estimator = clone(self.estimator).fit(coding.expand(matrix), y, weights)
            codes = encode_labels(y, len(matrix))[1]
            summary = summarize(matrix, len(schema.columns), codes, weights)
            install(self, FittedEncodedLinear(coding, estimator, summary))
            self._center_levels(kept)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row."""
        return record_of(self).predict(X)

    def decision_function(self, X: Any) -> Floats:
        """One score a row for two classes, where 0 or more means the second; else one a class."""
        return record_of(self).decision_function(X)

    def _current_record(self) -> FittedEncodedLinear:
        return replace(self._record, estimator=self.estimator_)

    def _center_levels(self, matrix: Any) -> None:
        """Make a level that training never met count as an average one.

        Where every row has a level, any amount can move between the levels' weights and the
        intercept without changing a score. Only a row with no level would tell the difference.
        """
        model = self.estimator_
        blocks = np.split(model.coef_, self._record.coding.starts()[1:-1], axis=1)
        for column, codes, block in zip(self._record.schema.columns, matrix.T, blocks, strict=True):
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
