"""What single trees and forests share: preparing a fit, the fitted state, and prediction."""

from abc import ABCMeta, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dendrum._arrays import Floats
from dendrum._threads import thread_count
from dendrum.encoding.schema import Schema
from dendrum.encoding.targets import class_weights
from dendrum.engine.binning.codes import BinnedData, bin_columns
from dendrum.engine.grow.training import TrainingSet
from dendrum.engine.model.forest import Forest
from dendrum.engine.model.tree import feature_importances
from dendrum.engine.params import TreeParams
from dendrum.engine.predict.traversal import predict, predict_winners
from dendrum.engine.sampling import Sampling
from dendrum.trees.data import Classes, Data
from dendrum.trees.ensemble import Digest
from dendrum.trees.parameters import resolve_settings

# The class shares that `predict` holds at a time.
_BLOCK_CELLS = 2**19
# Built on first use, and never pickled.
_CACHES = ("_view", "_members")
# What only some fits leave behind, so the next one must clear it.
_LEFTOVERS = (
    *_CACHES,
    *("feature_names_in_", "oob_score_", "oob_prediction_", "oob_decision_function_"),
    *("_digest", "_sampling", "_calibration"),
)


class Job(NamedTuple):
    """A fit that has been checked and ranked. ``digest`` is None unless OOB rows can be found."""

    data: Data
    training: TrainingSet
    settings: TreeParams
    n_threads: int
    digest: Digest | None = None


class TreeModel(MultiOutputMixin, BaseEstimator, metaclass=ABCMeta):
    """One tree or many. A fit changes nothing in the model until its last step, `_install`."""

    class_weight: Any = None

    _schema: Schema
    _classes: Classes
    _forest: Forest
    # The trees as they vote, which is `_forest` itself unless voting is hard.
    _voter: Forest
    max_features_: int

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's ``locals()``, as scikit-learn expects."""
        for name, value in arguments.items():
            if value is not self:
                setattr(self, name, value)

    @abstractmethod
    def _search(self) -> str:
        """The engine's name for how cuts are found."""

    @abstractmethod
    def _plan(self, data: Data, weights: Floats | None) -> tuple[Sampling, int]:
        """The draw of each tree's rows, and the seed."""

    def _n_jobs(self) -> int | None:
        return 1

    def _balances_each_tree(self) -> bool:
        return False

    def _class_weight(self) -> Any:
        return self.class_weight

    def _prepare(self, data: Data, ranks: BinnedData | None = None) -> Job:
        """Check the parameters against the data, and rank its columns.

        The ``ranks`` of an earlier job will do if it had the same search and the same rows of
        weight zero.
        """
        weights = self._weigh(data)
        sampling, seed = self._plan(data, weights)
        kept = None if weights is None or weights.all() else weights > 0
        settings = self._settings(data, kept)
        n_threads = thread_count(self._n_jobs())
        if ranks is None:
            n_levels, exact = data.schema.n_levels, settings.search != "histogram"
            ranks = bin_columns(data.matrix, n_levels, exact=exact, kept=kept, n_threads=n_threads)
        training = TrainingSet(ranks, data.targets, data.n_classes, weights, sampling, seed)
        return Job(data, training, settings, n_threads)

    def _weigh(self, data: Data) -> Floats | None:
        """Each row's weight in training: its own times its class's."""
        if not data.classes or self._balances_each_tree():
            return data.weights
        factors = class_weights(self._class_weight(), data.classes, data.targets, data.weights)
        if factors is None:
            return data.weights
        return factors if data.weights is None else factors * data.weights

    def _settings(self, data: Data, kept: NDArray[np.bool_] | None) -> TreeParams:
        """The settings for growing on the rows that are ``kept``, or on all."""
        targets = data.targets if kept is None else data.targets[kept]
        settings = resolve_settings(self, data.schema, data.n_classes, len(targets))
        if settings.criterion == "poisson":
            _check_counts(targets)
        return replace(settings, balance_each_tree=self._balances_each_tree())

    def _install(self, schema: Schema, classes: Classes, forest: Forest, **state: Any) -> Self:
        """Replace the whole fitted state, in one step that Ctrl-C can't split."""
        kept = {name: value for name, value in vars(self).items() if name not in _LEFTOVERS}
        self.__dict__ = kept | self._describe(schema, classes, forest) | state
        return self

    def _describe(self, schema: Schema, classes: Classes, forest: Forest) -> dict[str, Any]:
        """The attributes that follow from a schema, classes and trees."""
        categorical = np.array([column.kind == "categorical" for column in schema.columns])
        state: dict[str, Any] = {
            "_schema": schema,
            "_classes": classes,
            "_forest": forest,
            "_voter": forest,
            "n_features_in_": forest.n_features,
            "n_outputs_": len(forest.n_classes),
            "is_categorical_": categorical if categorical.any() else None,
        }
        if schema.names is not None:
            state["feature_names_in_"] = schema.names.copy()
        if len(classes) == 1:
            state.update(classes_=classes[0], n_classes_=len(classes[0]))
        elif classes:
            state.update(classes_=list(classes), n_classes_=np.array(forest.n_classes))
        return state

    def _check_fitted(self) -> None:
        # scikit-learn's check takes longer than a prediction, so it only raises the error.
        if "_forest" not in self.__dict__:
            check_is_fitted(self)

    def _encode(self, X: Any) -> Any:
        """New rows as a matrix that the fitted trees can read."""
        self._check_fitted()
        return self._schema.encode(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's most likely class, or its value in a regression.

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
        values = predict(self._voter, matrix, self._n_jobs())
        return values[:, 0] if values.shape[1] == 1 else values

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the fall in impurity. It flatters features with many values."""
        self._check_fitted()
        return feature_importances(self._forest)

    def __sklearn_is_fitted__(self) -> bool:
        return "_forest" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CACHES}


def _check_counts(targets: Floats) -> None:
    if targets.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression."
        )
    if not targets.any():
        raise ValueError("Sum of y is not positive which is necessary for Poisson regression.")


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
        shares = predict(self._voter, matrix, self._n_jobs())
        n_classes = self._voter.n_classes
        return shares if len(n_classes) == 1 else np.hsplit(shares, np.cumsum(n_classes[:-1]))

    def _decide(self, matrix: Any) -> NDArray[Any]:
        n_rows = matrix.shape[0]
        block = _BLOCK_CELLS // self._voter.n_columns + 256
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
        if len(self._voter.n_classes) == 1:
            return np.asarray(self.classes_)[predict_winners(self._voter, matrix, self._n_jobs())]
        shares = self._shares(matrix)
        outputs = [classes[p.argmax(1)] for classes, p in zip(self.classes_, shares, strict=True)]
        # NumPy would turn one output's numbers into text to match another's.
        alike = len({labels.dtype.kind for labels in outputs}) == 1
        return np.stack(outputs, axis=1, dtype=None if alike else object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
