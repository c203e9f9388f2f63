"""What every kind of forest does. A fit has three steps: `_prepare`, `_grow` and `_adopt`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._parameters import ParameterError, is_integer
from dendrum.encoding.notices import warn
from dendrum.encoding.schema import Schema
from dendrum.engine.binning.codes import BinnedData
from dendrum.engine.grow.training import grow_forest
from dendrum.engine.model.forest import Forest
from dendrum.engine.params import TreeParams
from dendrum.engine.predict.traversal import find_leaves
from dendrum.engine.sampling import Sampling
from dendrum.trees import conformal
from dendrum.trees.base import Job, TreeClassifier, TreeModel
from dendrum.trees.data import Classes, Data, read_data
from dendrum.trees.decision_tree import DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
from dendrum.trees.ensemble import (
    Digest,
    check_same_training,
    digest_training,
    draw_seed,
    drawn_rows,
    plan_draw,
    progress_bar,
    require_rows_left_out,
)
from dendrum.trees.members import join_alike, join_members, make_members
from dendrum.trees.out_of_bag import OutOfBag
from dendrum.trees.parameters import check_split_search
from dendrum.trees.settling import batches_until_settled
from dendrum.trees.view import trace_paths

MOST_ESTIMATORS = 2**31 - 1


class BaseForest(TreeModel):
    """Trees that each learn from their own draw of the rows, and are averaged."""

    # scikit-learn's forests take no groups, so code that routes them to a splitter must still run.
    __metadata_request__fit: ClassVar = {"groups": False}

    _tree_class: type[DecisionTree]
    # Extra trees cut at random, and so have no `split_search`.
    _splitter = "best"

    _seed: int
    # The training data's checksums, or None if the trees don't all come from one draw of it.
    _digest: Digest | None = None
    # The plan of that draw. A model file doesn't keep it.
    _sampling: Sampling | None = None
    _calibration: conformal.Calibration | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest. If that fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training rows, with any missing values, categories and dates as they are.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels or values.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts once drawn. Rows of weight zero are never drawn.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, such as its patient. Trees then draw whole groups, so that a row's
            relatives can't flatter its out-of-bag prediction.

        Returns
        -------
        self
        """
        if is_integer(self.n_estimators) and 0 < self._n_kept() == self.n_estimators:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
            if not self.oob_score:
                return self
        job = self._prepare(self._read(X, y, sample_weight, groups))
        return self._adopt(job, *self._grow(job))

    def _read(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Data:
        known = (self._schema, self._classes) if self._n_kept() else None
        return read_data(self, X, y, sample_weight, groups, known)

    def _prepare(self, data: Data, ranks: BinnedData | None = None) -> Job:
        self._check_size()
        job = super()._prepare(data, ranks)
        sampling = job.training.sampling
        if self.n_estimators == "auto":
            require_rows_left_out(sampling, "n_estimators='auto'")
        if self._n_kept() and job.settings.criterion != self._forest.criterion:
            raise ValueError("With warm_start, criterion must be the same in every fit.")
        digest = digest_training(data.matrix, data.targets, data.weights, data.groups)
        same_draw = self._sampling is None or self._sampling.draws_like(sampling)
        if not self._n_kept() or (same_draw and digest == self._digest):
            return job._replace(digest=digest)
        if self.oob_score or self.n_estimators == "auto":
            raise ValueError(
                "With warm_start, oob_score and n_estimators='auto' need the same rows, weights, "
                "groups and sampling parameters in every fit. Otherwise there is no telling "
                "which rows the earlier trees have seen."
            )
        return job

    def _grow(
        self, job: Job, grow: Callable[..., Forest] | None = None
    ) -> tuple[Forest, OutOfBag | None]:
        """All the trees, and their OOB sums if the parameters call for those.

        ``grow(trees, progress=...)`` may grow each range of trees somewhere else.
        """
        grow = grow or partial(grow_forest, job.training, job.settings, n_threads=job.n_threads)
        automatic = self.n_estimators == "auto"
        oob = self._start_out_of_bag(job) if automatic or self.oob_score else None
        parts: list[Forest] = []

        def add(part: Forest) -> None:
            parts.append(part)
            if oob is not None:
                oob.add_trees(self._voting(part), job.data.matrix, job.n_threads)

        if self._n_kept():
            add(self._forest)
        wanted = range(0) if automatic else range(self._n_kept(), self.n_estimators)
        with progress_bar(self.verbose, len(wanted) or None) as progress:
            for trees in batches_until_settled(oob) if automatic and oob else [wanted]:
                if trees:
                    add(grow(trees, progress=progress))
        return join_alike(parts), oob

    def _adopt(self, job: Job, forest: Forest, oob: OutOfBag | None, **state: Any) -> Self:
        """Become the fitted model. ``oob`` has the sums of all its trees, for ``oob_score``."""
        return self._install(
            job.data.schema,
            job.data.classes,
            forest,
            max_features_=job.settings.max_features,
            _seed=job.training.seed,
            _digest=job.digest,
            _sampling=job.training.sampling if job.digest else None,
            **(self._out_of_bag(oob) if self.oob_score and oob is not None else {}),
            **state,
        )

    def _start_out_of_bag(self, job: Job) -> OutOfBag:
        data, training = job.data, job.training
        return OutOfBag(
            training.sampling, training.seed, data.targets, data.n_classes, data.weights
        )

    def _out_of_bag(self, oob: OutOfBag) -> dict[str, Any]:
        """The attributes that ``oob_score`` adds."""
        oob.warn_if_incomplete()
        name = "oob_decision_function_" if any(oob.n_classes) else "oob_prediction_"
        return {
            name: oob.predictions(),
            "oob_score_": oob.score(self.oob_score),
            "_calibration": conformal.calibrate(oob),
        }

    def _reread(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> tuple[Data, Sampling]:
        """The training data, given again, and the draw from it. Any other data is refused."""
        self._check_fitted()
        if self._digest is None:
            raise ValueError(
                "This forest's trees don't come from one draw of one table, so it has no "
                "out-of-bag rows."
            )
        data = read_data(self, X, y, sample_weight, groups, (self._schema, self._classes))
        digest = digest_training(data.matrix, data.targets, data.weights, data.groups)
        check_same_training(self._digest, digest)
        return data, self._sampling or plan_draw(self, data.targets, self._weigh(data), data.groups)

    def _n_kept(self) -> int:
        """The number of trees that the next fit starts from."""
        return self._forest.n_trees if self.__sklearn_is_fitted__() and self.warm_start else 0

    def _check_size(self) -> None:
        wanted, kept = self.n_estimators, self._n_kept()
        if isinstance(wanted, str) and wanted == "auto":
            return
        if not is_integer(wanted) or not 1 <= wanted <= MOST_ESTIMATORS:
            raise ParameterError("n_estimators", "an int in [1, 2**31) or 'auto'", wanted)
        if wanted < kept:
            raise ValueError(
                f"n_estimators={wanted} must be larger or equal to len(estimators_)={kept} when "
                "warm_start==True."
            )

    def _search(self) -> str:
        return check_split_search(self.split_search) if self._splitter == "best" else "random"

    def _plan(self, data: Data, weights: Floats | None) -> tuple[Sampling, int]:
        sampling = plan_draw(self, data.targets, weights, data.groups)
        return sampling, self._seed if self._n_kept() else draw_seed(self.random_state)

    def _settings(self, data: Data, kept: Bools | None) -> TreeParams:
        return replace(super()._settings(data, kept), scatter_rare_levels=True)

    def _n_jobs(self) -> int | None:
        return self.n_jobs

    def _balances_each_tree(self) -> bool:
        if self._class_weight() is self.class_weight:
            return False
        return self.bootstrap or self.max_samples is not None or self.sampling == "balanced"

    def _class_weight(self) -> Any:
        # To a tree, its own draw is all the rows there are.
        per_draw = isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample"
        return "balanced" if per_draw else self.class_weight

    def _voting(self, forest: Forest) -> Forest:
        return forest.voting() if getattr(self, "voting", "soft") == "hard" else forest

    def _describe(self, schema: Schema, classes: Classes, forest: Forest) -> dict[str, Any]:
        state = super()._describe(schema, classes, forest)
        return state | {"_voter": self._voting(forest), "n_estimators_": forest.n_trees}

    def apply(self, X: Any) -> Longs:
        """The leaf that each row reaches in each tree, as an array of rows by trees."""
        matrix = self._encode(X)
        return find_leaves(self._forest, matrix, self.n_jobs).astype(np.intp)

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
        return trace_paths(self._forest, leaves), self._forest.node_starts.copy()

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The names of the parameters that the forest shares with its trees."""
        return tuple(name for name in vars(self._tree_class()) if name in vars(self))

    @property
    def estimator(self) -> DecisionTree:
        """An unfitted tree with the forest's parameters."""
        parameters = {name: getattr(self, name) for name in self.estimator_params}
        if "class_weight" in parameters:
            parameters["class_weight"] = self._class_weight()
        return self._tree_class(splitter=self._splitter, **parameters)

    @property
    def estimator_(self) -> DecisionTree:
        """The unfitted tree that the members are like."""
        self._check_fitted()
        return self.estimator

    @property
    def estimators_(self) -> list[DecisionTree]:
        """The fitted trees, built on first use. Assign a list to trim or merge forests."""
        self._check_fitted()
        if "_members" not in vars(self):
            self._members = make_members(self)
        return self._members

    @estimators_.setter
    def estimators_(self, trees: Sequence[DecisionTree]) -> None:
        trees = list(trees)
        forest, first = join_members(trees, self._tree_class), trees[0]
        state = {"max_features_": first.max_features_, "_seed": vars(self).get("_seed", 0)}
        self._install(first._schema, first._class_names, forest, **state)

    @property
    def estimators_samples_(self) -> list[Ints]:
        """The rows that each tree drew, in order and with their repeats, worked out on each use."""
        self._check_fitted()
        if self._sampling is None:
            raise AttributeError(
                "estimators_samples_ isn't known for a forest that was loaded from a model file, "
                "or whose trees don't come from one draw of one table."
            )
        draws = (drawn_rows(self._sampling, self._seed, index) for index in range(len(self)))
        return [rows.astype(np.int32) for rows in draws]

    def __len__(self) -> int:
        self._check_fitted()
        return self._forest.n_trees

    def __bool__(self) -> bool:
        # Python would ask `__len__`, which an unfitted forest can't answer.
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[DecisionTree]:
        return iter(self.estimators_)


class ForestClassifier(BaseForest, TreeClassifier):
    """A forest of classification trees."""

    _tree_class = DecisionTreeClassifier

    def predict_set(self, X: Any, coverage: float = 0.9) -> Bools:
        """The classes to allow for each row, so that the true one is usually among them.

        This needs a forest with one output, fitted with ``oob_score=True``.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.9
            The share of sets that should hold the true class, over rows like the training rows.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)
        """
        return conformal.predict_set(self.predict_proba(X), self._calibration, coverage)


class ForestRegressor(RegressorMixin, BaseForest):
    """A forest of regression trees."""

    _tree_class = DecisionTreeRegressor

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """An interval for each row's target, which is wider where the trees disagree.

        This needs a forest with one output, fitted with ``oob_score=True``.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.9
            The share of intervals that should hold the target, over rows like the training rows.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends.
        """
        matrix, calibration = self._encode(X), self._calibration
        return conformal.predict_interval(self._forest, matrix, calibration, coverage, self.n_jobs)
