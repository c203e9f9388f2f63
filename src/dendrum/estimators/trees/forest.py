"""What every kind of forest does. The steps of its fit are in `fitting/forest.py`."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._fitted import Regressor
from dendrum._parameters import check_choice, check_flag, is_integer
from dendrum.estimators.base import MemberSequence
from dendrum.estimators.trees.base import TreeClassifier, TreeModel
from dendrum.estimators.trees.decision_tree import (
    DecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
)
from dendrum.estimators.trees.extra_tree import ExtraTreeClassifier, ExtraTreeRegressor
from dendrum.estimators.trees.members import find_refusal, join_members, make_members
from dendrum.fitting.data import Data, read_data
from dendrum.fitting.forest import fit_forest
from dendrum.fitting.spec import LIKELIEST, ForestSpec
from dendrum.interop.paths import trace_paths
from dendrum.model.draw import Draw, DrawRule
from dendrum.model.holder import has_record, install, record_of
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.predict.traversal import find_leaves
from dendrum.model.stored.fields import require
from dendrum.oob.decisions import DecisionSpec, check_decision
from dendrum.schema.notices import warn


class BaseForest(MemberSequence, TreeModel):
    """Trees that each learn from their own draw of the rows, and are averaged."""

    # scikit-learn's forests take no groups, so code that routes them to a splitter must still run.
    __metadata_request__fit: ClassVar = {"groups": False}

    _tree_class: type[DecisionTree]
    n_estimators: Any
    _refusal: str

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest. If that fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training rows, with any missing values, categories and dates as they are.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels or values.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. Trees draw heavy rows more often and light rows less often.
            Rows of weight zero are never drawn, and leave no trace in the model.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, such as its patient. Trees then draw whole groups, so that a row's
            relatives can't flatter its out-of-bag prediction.

        Returns
        -------
        self
        """
        spec = self._spec()
        if spec.previous and spec.n_kept == spec.n_estimators:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
            same = spec.previous.decision.is_plain and spec.decision == LIKELIEST
            if same and not spec.oob_score:
                return self
        return install(self, fit_forest(spec, self._read(X, y, sample_weight, groups)))

    def _search(self) -> str:
        return "random"

    def _spec(self) -> ForestSpec:
        return ForestSpec(
            self._tree_spec(),
            self.n_estimators,
            DrawRule(check_flag("bootstrap", self.bootstrap), self.max_samples),
            oob_score=self.oob_score,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            previous=self._previous(),
            tests_later_rows=True,
        )

    def _previous(self) -> FittedTrees | None:
        resumes = check_flag("warm_start", self.warm_start) and has_record(self)
        return record_of(self) if resumes else None

    def _read(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Data:
        # A warm start keeps the schema and the classes that it has.
        previous = self._previous()
        known = (previous.schema, previous.classes) if previous else None
        return read_data(self._table_spec(), X, y, sample_weight, groups, known)

    def _voting(self) -> tuple[bool, DecisionSpec]:
        """Whether votes are hard, and how they become labels."""
        return False, LIKELIEST

    def _adopt(self, record: FittedTrees) -> FittedTrees:
        require(record.draw, "a forest has no seed")
        return super()._adopt(record)

    def apply(self, X: Any) -> Longs:
        """The leaf that each row reaches in each tree, as an array of rows by trees."""
        matrix = self._encode(X)
        return find_leaves(self._record.trees, matrix, self.n_jobs).astype(np.intp)

    def decision_path(self, X: Any) -> tuple[Any, Longs]:
        """The nodes that each row passes through.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            1 where the row passes through the node.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree ``t`` has the columns from ``n_nodes_ptr[t]`` up to ``n_nodes_ptr[t + 1]``.
        """
        leaves = self.apply(X)
        return trace_paths(self._record.trees, leaves), self._record.trees.node_starts.copy()

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The names of the parameters that the forest shares with its trees."""
        return tuple(name for name in vars(self._tree_class()) if hasattr(self, name))

    @property
    def estimator(self) -> DecisionTree:
        """An unfitted tree with the forest's parameters."""
        parameters = {name: getattr(self, name) for name in self.estimator_params}
        # To a tree, its own draw is all the rows there are.
        if isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample":
            parameters["class_weight"] = "balanced"
        if "split_search" in parameters:
            return self._tree_class(**parameters)
        return (ExtraTreeClassifier if is_classifier(self) else ExtraTreeRegressor)(**parameters)

    @property
    def estimator_(self) -> DecisionTree:
        """The unfitted tree that the members are like."""
        check_is_fitted(self)
        return self.estimator

    @property
    def estimators_(self) -> list[DecisionTree]:
        """The fitted trees, built on first use. Assign a list to trim or merge forests."""
        record = record_of(self)
        refusal = find_refusal(record, self.n_estimators)
        if "_members" not in vars(self) or refusal != self._refusal:
            self._members, self._refusal = make_members(self.estimator, record, refusal), refusal
        return self._members

    @estimators_.setter
    def estimators_(self, trees: Sequence[DecisionTree]) -> None:
        record = join_members(list(trees), self._tree_class)
        hard_voting, decision = self._voting()
        if decision.is_learnt:
            raise ValueError(
                "A calibration or a tuned threshold is learnt from out-of-bag rows, which assigned "
                "trees don't have. First set calibrate=False, and threshold to a number or None."
            )
        check_decision(decision, False, np.empty((0, 1)), record.classes)
        record = replace(record, decision=decision.fixed(record.classes))
        # The seed stays for a warm start, but these trees no longer come from one draw.
        draw = self._record.draw if has_record(self) else None
        draw = Draw(draw.seed, rule=draw.rule) if draw else Draw(0)
        install(self, replace(record, hard_voting=hard_voting, draw=draw))
        # Tools take n_estimators for the number of trees. To a warm start it is the number wanted.
        if is_integer(self.n_estimators) and not self.warm_start:
            self.n_estimators = len(trees)

    @property
    def estimators_samples_(self) -> list[Ints]:
        """The rows that each tree drew, in order and with their repeats, worked out on each use."""
        draw = record_of(self).draw
        if draw is None or draw.sampling is None:
            raise AttributeError(
                "estimators_samples_ isn't known for a forest that was loaded from a model file, "
                "or whose trees don't come from one draw of one table."
            )
        return [draw.rows(index).astype(np.int32) for index in range(len(self))]

    def __len__(self) -> int:
        return record_of(self).trees.n_trees


class ForestClassifier(BaseForest, TreeClassifier):
    """A forest of classification trees."""

    _tree_class = DecisionTreeClassifier

    def _spec(self) -> ForestSpec:
        spec, (hard_voting, decision) = super()._spec(), self._voting()
        draw = spec.draw._replace(scheme=self.sampling, class_weight=deepcopy(self.class_weight))
        return replace(spec, draw=draw, hard_voting=hard_voting, decision=decision)

    def _voting(self) -> tuple[bool, DecisionSpec]:
        is_hard = check_choice("voting", self.voting, ("soft", "hard")) == "hard"
        return is_hard, DecisionSpec(self.calibrate, self.threshold, self.pos_label)

    def predict_set(self, X: Any, coverage: float = 0.9, *, by_class: bool = False) -> Bools:
        """The classes to allow for each row, so that the true one is usually among them.

        This needs a forest with one output, fitted with ``oob_score=True``.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.9
            The share of sets that should hold the true class, over rows like the training rows.
        by_class : bool, default=False
            Whether that share should hold among the rows of each true class. Otherwise it holds
            over all rows, and a rare class is usually covered less often.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)
        """
        return record_of(self).predict_set(X, coverage, by_class=by_class, n_jobs=self.n_jobs)


class ForestRegressor(Regressor, BaseForest):
    """A forest of regression trees."""

    _tree_class = DecisionTreeRegressor

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, method: str | None = None
    ) -> Floats:
        """An interval for each row's target, which is wider where the trees disagree.

        This needs a forest with one output, fitted with ``oob_score=True``.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.9
            The share of intervals that should hold the target, over rows like the training rows.
        method : {"quantile", "spread"}, default=None
            "quantile" is skewed as the errors are, so that it misses as often below as above, and
            it is never negative if no target was. "spread" reaches equally far on both sides of
            the prediction. The default is "quantile", except for a model saved before 2.0.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends.
        """
        return record_of(self).predict_interval(X, coverage, method=method, n_jobs=self.n_jobs)
