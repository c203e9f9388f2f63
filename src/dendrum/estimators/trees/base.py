"""What single trees and forests share: prediction from a fitted record."""

from abc import ABCMeta
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin, MultiOutputMixin
from sklearn.utils import Tags

from dendrum._arrays import Floats
from dendrum._fitted import Estimator, has_record, record_of
from dendrum.interop.private import PartialDependenceByRecursion
from dendrum.interop.registration import register_when_imported
from dendrum.model.predict.traversal import predict, predict_winners
from dendrum.model.record import FittedTrees
from dendrum.model.trees.tree import feature_importances

# The class shares that `predict` holds at a time.
_BLOCK_CELLS = 2**19

register_when_imported()


class TreeModel(
    MultiOutputMixin, PartialDependenceByRecursion, Estimator[FittedTrees], metaclass=ABCMeta
):
    """One tree or many. A fit changes nothing in the model until it installs its record."""

    class_weight: Any = None
    max_features_: int

    _caches = ("_view", "_members", "_obstacles", "_tool_view", "_tool_members")

    def _attributes(self, record: FittedTrees) -> dict[str, Any]:
        return record.attributes()

    def _encode(self, X: Any) -> Any:
        """New rows as a matrix that the fitted trees can read."""
        return record_of(self).schema.encode(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's most likely class, or its value in a regression.

        A forest with a ``threshold`` predicts its second class wherever that is likely enough.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows. A data frame's columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._decide(self._encode(X))

    def _decide(self, matrix: Any) -> NDArray[Any]:
        values = predict(self._record.voter, matrix, n_jobs_of(self))
        return values[:, 0] if values.shape[1] == 1 else values

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the fall in impurity. It flatters features with many values."""
        return feature_importances(record_of(self).trees)

    def __sklearn_is_fitted__(self) -> bool:
        return has_record(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def n_jobs_of(model: TreeModel) -> int | None:
    """A forest's ``n_jobs``. A single tree has no such parameter, and uses one thread."""
    return getattr(model, "n_jobs", 1)


class TreeClassifier(ClassifierMixin, TreeModel):
    """Labels and probabilities from the class shares that trees predict."""

    classes_: Any

    def predict_proba(self, X: Any) -> Any:
        """Predict the probability of each class, in the order of ``classes_``.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows. A data frame's columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them with one for each output
        """
        return self._shares(self._encode(X))

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`, which is ``-inf`` for a probability of 0."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)

    def _shares(self, matrix: Any) -> Any:
        shares = predict(self._record.voter, matrix, n_jobs_of(self))
        n_classes = self._record.voter.n_classes
        if len(n_classes) == 1:
            return self._record.decision.probabilities(shares)
        return np.hsplit(shares, np.cumsum(n_classes[:-1]))

    def _decide(self, matrix: Any) -> NDArray[Any]:
        n_rows = matrix.shape[0]
        block = _BLOCK_CELLS // self._record.voter.n_columns + 256
        if n_rows <= block:
            return self._likeliest(matrix)
        # The shares of all the rows at once could be far larger than their labels.
        matrix = matrix.tocsr() if issparse(matrix) else matrix
        sample = self._likeliest(matrix[:1])
        labels = np.empty((n_rows, *sample.shape[1:]), sample.dtype)
        for start in range(0, n_rows, block):
            labels[start : start + block] = self._likeliest(matrix[start : start + block])
        return labels

    def _likeliest(self, matrix: Any) -> NDArray[Any]:
        if not (decision := self._record.decision).is_plain:
            return np.asarray(self.classes_)[decision.choose(self._shares(matrix))]
        if len(self._record.voter.n_classes) == 1:
            winners = predict_winners(self._record.voter, matrix, n_jobs_of(self))
            return np.asarray(self.classes_).take(winners)
        shares = self._shares(matrix)
        outputs = [classes[p.argmax(1)] for classes, p in zip(self.classes_, shares, strict=True)]
        # NumPy would turn one output's numbers into text to match another's.
        alike = len({labels.dtype.kind for labels in outputs}) == 1
        return np.stack(outputs, axis=1, dtype=None if alike else object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
