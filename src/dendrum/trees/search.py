"""Tuning a forest on its out-of-bag score, as a race that drops poor candidates early."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from dendrum._parameters import ParameterError
from dendrum.engine.nodes import Forest
from dendrum.engine.training import grow_forest
from dendrum.trees.base import Job
from dendrum.trees.data import Data
from dendrum.trees.forest import BaseForest
from dendrum.trees.members import join_alike

# The trees that every candidate has after each heat, and the share that then stays in the race.
_HEATS = ((12, 1 / 2), (32, 1 / 2))
_FINALISTS = 2
# Candidates that differ in these can't share their ranked columns.
_RANKING_PARAMETERS = {"categorical_features", "class_weight", "split_search"}


class _Candidate:
    """One setting of the parameters, with the trees that it has grown so far."""

    def __init__(self, params: dict[str, Any], model: BaseForest, job: Job) -> None:
        self.params, self.model, self.job = params, model, job
        self.trees: list[Forest] = []
        self.oob = model._start_out_of_bag(job)
        self.n_trees, self.score, self.promise = 0, np.nan, -np.inf

    def run_heat(self, n_trees: int) -> None:
        """Grow to ``n_trees``, and estimate the score of the finished forest.

        A few trees flatter steady settings, such as large leaves, whose noise needs no averaging.
        The score is close to linear in 1 / trees, so it is extrapolated along that line.
        """
        wanted = self.model.n_estimators
        final = math.inf if wanted == "auto" else wanted
        n_trees = min(n_trees, final)
        if self.n_trees == 0:
            self._extend((n_trees + 1) // 2)
        early_score, early_noise = self.score, self._noise()
        self._extend(n_trees)
        gone, to_go = early_noise - self._noise(), self._noise() - 1 / final
        promise = self.score + ((self.score - early_score) * to_go / gone if gone > 0 else 0)
        self.promise = -np.inf if np.isnan(promise) else promise

    def _extend(self, n_trees: int) -> None:
        if n_trees > self.n_trees:
            self.trees.append(self._grow(range(self.n_trees, n_trees)))
            voter = self.model._voting(self.trees[-1])
            self.oob.add_trees(voter, self.job.data.matrix, self.job.n_threads)
            self.n_trees, self.score = n_trees, self.oob.score(self.model.oob_score)

    def _noise(self) -> float:
        counts = self.oob.counts[self.oob.scored()]
        return float(np.mean(1 / counts)) if len(counts) else np.nan

    def _grow(self, trees: range, progress: Callable[[int], None] | None = None) -> Forest:
        job = self.job
        return grow_forest(job.training, job.settings, trees, job.n_threads, progress)

    def finish(self) -> None:
        """Grow the forest that a plain fit would, keeping the trees that are already there."""

        def grow(trees: range, progress: Callable[[int], None] | None) -> Forest:
            middle = min(max(self.n_trees, trees.start), trees.stop)
            parts = (
                [join_alike(self.trees).select(trees.start, middle)] if middle > trees.start else []
            )
            if progress:
                progress(middle - trees.start)
            if middle < trees.stop:
                parts.append(self._grow(range(middle, trees.stop), progress))
            return join_alike(parts)

        forest, oob = self.model._grow(self.job, grow)
        assert oob is not None
        self.trees, self.oob, self.n_trees = [forest], oob, forest.n_trees
        self.score = oob.score(self.model.oob_score)
        self.promise = -np.inf if np.isnan(self.score) else self.score

    def drop_out(self) -> None:
        """Free the memory of a candidate that has lost."""
        del self.trees, self.oob, self.job


def _delegate(name: str) -> Any:
    """A method of the search that calls the best forest's, and exists if that one does."""

    def method(self: "OOBSearch", X: Any, *arguments: Any, **options: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X, *arguments, **options)

    method.__name__, method.__doc__ = name, f"Call ``best_estimator_.{name}``."
    return available_if(lambda self: hasattr(self.forest, name))(method)


class OOBSearch(MetaEstimatorMixin, BaseEstimator):
    """Tune a forest on its out-of-bag (OOB) score, with no cross-validation.

    All candidates grow a few trees on the same draws of the same ranked columns. Only the
    promising ones grow more, and the best of those that finish is kept.

    Parameters
    ----------
    forest : forest
        Any Dendrum forest that leaves rows out of bag. It is copied, not changed. Its ``n_jobs``
        and ``random_state`` are the search's. If its ``oob_score`` is a function, that is the
        score to maximise. Otherwise it is accuracy or R².
    param_grid : dict or list of dicts, default=None
        The values to try for each parameter, as for scikit-learn's ``GridSearchCV``. By default,
        a few of ``max_features`` and ``min_samples_leaf``, the forest's own among them.

    Attributes
    ----------
    best_estimator_ : forest
        The winner, fitted on all the rows with ``oob_score`` on. The search predicts with it.
    best_params_ : dict
        Its values from the grid.
    best_score_ : float
        Its OOB score, which having won makes slightly optimistic.
    results_ : dict of lists
        For each candidate: ``params``, a ``param_NAME`` for each of them, the ``n_trees`` it got
        to, its ``oob_score`` with that many, and its ``rank``. ``pandas.DataFrame`` takes it.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from dendrum import OOBSearch, RandomForestRegressor
    >>> search = OOBSearch(RandomForestRegressor(random_state=0), {"max_depth": [1, 5]})
    >>> search.fit(*load_diabetes(return_X_y=True)).best_params_
    {'max_depth': 5}
    """

    __metadata_request__fit = {"groups": False}  # noqa: RUF012

    def __init__(self, forest: Any, param_grid: Any = None) -> None:
        self.forest = forest
        self.param_grid = param_grid

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Run the search. The arguments are those of the forest's own ``fit``."""
        if not isinstance(self.forest, BaseForest):
            raise ParameterError("forest", "a Dendrum forest", self.forest)
        candidates = self._line_up(lambda model: model._read(X, y, sample_weight, groups))
        running, dropped = candidates, list[_Candidate]()
        for n_trees, share in _HEATS:
            if len(running) <= _FINALISTS:
                break
            for candidate in running:
                candidate.run_heat(n_trees)
            running = sorted(running, key=lambda candidate: -candidate.promise)
            staying = max(int(len(running) * share), _FINALISTS)
            for candidate in running[staying:]:
                candidate.drop_out()
            running, dropped = running[:staying], running[staying:] + dropped
        for candidate in running:
            candidate.finish()
        # Of equal finalists, the earlier in the grid wins.
        running = sorted(running, key=lambda one: (-one.promise, candidates.index(one)))
        best = running[0]
        self.best_estimator_ = best.model._adopt(best.job, best.trees[0], best.oob)
        self.best_params_, self.best_score_ = best.params, best.score
        self.results_ = _tabulate(candidates, running + dropped)
        return self

    def _line_up(self, read: Callable[[BaseForest], Data]) -> list[_Candidate]:
        """Check every candidate before any of them grows a tree."""
        data = read(clone(self.forest))
        grid = self.param_grid
        grid = ParameterGrid(_default_grid(self.forest, data) if grid is None else grid)
        if len(grid) == 0:
            raise ParameterError("param_grid", "None or a grid with a candidate", self.param_grid)
        tuned = {name for params in grid for name in params}
        candidates: list[_Candidate] = []
        for params in grid:
            model = clone(self.forest).set_params(**params)
            model.oob_score = model.oob_score or True
            first = candidates[0].job.training if candidates else None
            ranks = first.ranks if first and tuned.isdisjoint(_RANKING_PARAMETERS) else None
            job = model._prepare(read(model) if "categorical_features" in tuned else data, ranks)
            if first and "random_state" not in tuned:
                # On the same draws, a difference in score is the parameters' doing.
                job = job._replace(training=job.training._replace(seed=first.seed))
            candidates.append(_Candidate(params, model, job))
        return candidates

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_log_proba = _delegate("predict_log_proba")
    predict_interval = _delegate("predict_interval")
    predict_set = _delegate("predict_set")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The best forest's accuracy or R² on these rows."""
        check_is_fitted(self)
        return self.best_estimator_.score(X, y, sample_weight)

    @property
    def classes_(self) -> Any:
        """The best forest's labels."""
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of the features, if they had any."""
        return self.best_estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.forest))


def _default_grid(forest: BaseForest, data: Data) -> dict[str, list[Any]]:
    n_features = data.matrix.shape[1]
    own = forest._settings(data, None).max_features
    root = math.sqrt(n_features)
    counts = (
        (root / 2, root, root * 2.5)
        if is_classifier(forest)
        else (n_features / 3, n_features * 0.6)
    )
    others = {min(max(round(count), 1), n_features) for count in counts} - {own}
    leaf = forest.min_samples_leaf
    return {
        "max_features": [forest.max_features, *sorted(others)],
        "min_samples_leaf": [leaf, *(size for size in (1, 3, 10) if size != leaf)],
    }


def _tabulate(candidates: list[_Candidate], ranking: list[_Candidate]) -> dict[str, list[Any]]:
    names = sorted({name for candidate in candidates for name in candidate.params})
    return {
        "params": [candidate.params for candidate in candidates],
        **{f"param_{name}": [getattr(one.model, name) for one in candidates] for name in names},
        "n_trees": [candidate.n_trees for candidate in candidates],
        "oob_score": [candidate.score for candidate in candidates],
        "rank": [ranking.index(candidate) + 1 for candidate in candidates],
    }
