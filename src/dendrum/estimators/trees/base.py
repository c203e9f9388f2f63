"""What single trees and forests share: the specification of a tree, and prediction."""

from abc import ABCMeta, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, is_classifier
from sklearn.utils import Tags

from dendrum._arrays import Floats
from dendrum._fitted import Classifier
from dendrum.estimators.base import TableModel
from dendrum.fitting.spec import TableSpec, TreeSpec
from dendrum.interop.private import PartialDependenceByRecursion
from dendrum.interop.registration import register_when_imported
from dendrum.model.base import logarithms
from dendrum.model.holder import record_of
from dendrum.model.kinds.trees import FittedTrees

register_when_imported()


class TreeModel(
    MultiOutputMixin, PartialDependenceByRecursion, TableModel[FittedTrees], metaclass=ABCMeta
):
    """One tree or many. A fit changes nothing in the model until it installs its record."""

    class_weight: Any = None
    calendar: bool | str = False
    classes_: Any
    max_features_: int

    _caches = ("_view", "_members", "_refusal")

    @abstractmethod
    def _search(self) -> str:
        """How a node finds its cut, as `TreeSpec` names it."""

    def _table_spec(self) -> TableSpec:
        return TableSpec(
            is_classifier(self), self.categorical_features, None, self.calendar, self.monotonic_cst
        )

    def _tree_spec(self) -> TreeSpec:
        return TreeSpec(
            criterion=self.criterion,
            search=self._search(),
            max_features=self.max_features,
            max_depth=self.max_depth,
            min_samples_split=self.min_samples_split,
            min_samples_leaf=self.min_samples_leaf,
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            min_impurity_decrease=self.min_impurity_decrease,
            max_leaf_nodes=self.max_leaf_nodes,
            ccp_alpha=self.ccp_alpha,
            monotonic_cst=self.monotonic_cst,
            evens_outputs=True,
        )

    def _encode(self, X: Any) -> Any:
        """New rows as a matrix that the fitted trees can read."""
        return record_of(self).encode(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's most likely class, or its value in a regression.

        A forest with a ``threshold`` predicts its positive class wherever that is likely enough.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows. A data frame's columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        record = record_of(self)
        if not record.classes:
            return record.predict(X, n_jobs=n_jobs_of(self))
        # As in scikit-learn, a user may rename the classes by assigning ``classes_``.
        labels = self.classes_ if len(record.classes) > 1 else [self.classes_]
        return record.classify(X, list(map(np.asarray, labels)), n_jobs_of(self))

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the fall in impurity. It flatters features with many values."""
        return record_of(self).column_importances()


def n_jobs_of(model: TreeModel) -> int | None:
    """A forest's ``n_jobs``. A single tree has no such parameter, and uses one thread."""
    return getattr(model, "n_jobs", 1)


class TreeClassifier(Classifier, TreeModel):
    """Labels and probabilities from the class shares that trees predict."""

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
        return record_of(self).predict_proba(X, n_jobs=n_jobs_of(self))

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`, which is ``-inf`` for a probability of 0."""
        return logarithms(self.predict_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
