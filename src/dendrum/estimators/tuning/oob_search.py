"""Tuning a forest on its out-of-bag score: the candidates to try, and the result."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from dendrum._parameters import ParameterError, is_integer
from dendrum.estimators.trees.forest import BaseForest
from dendrum.estimators.trees.specs import read_forest_data, spec_of, table_spec_of, tree_spec_of
from dendrum.estimators.tuning.leaderboard import Leaderboard
from dendrum.estimators.tuning.successive_halving import Candidate, rank_candidates
from dendrum.fitting.data import Data, read_data
from dendrum.fitting.forest import finish_forest, join_alike, prepare_forest
from dendrum.fitting.parameters import resolve_params
from dendrum.fitting.progress import progress_bar
from dendrum.model.holder import install, record_of
from dendrum.model.kinds.search import FittedSearch
from dendrum.model.predict.traversal import predict
from dendrum.oob.scoring import (
    Scoring,
    check_scoring,
    needs_probabilities,
    score_predictions,
)

# Candidates that differ in these can't share their binned columns.
_TABLE_PARAMETERS = {"categorical_features", "calendar", "monotonic_cst"}
_BINNING_PARAMETERS = _TABLE_PARAMETERS | {"class_weight", "split_search"}
# Trees that see more distinct rows than a bootstrap gives them do better where labels are clean.
_PASTING: dict[str, list[Any]] = {"bootstrap": [False], "max_samples": [0.8]}
# That leaves a row out of only a fifth of the trees, which is too little to judge a small fit by.
_PASTING_TREES, _PASTING_ROWS = 100, 1000
# Larger leaves are tried only if a tree has room for about this many.
_FEWEST_LEAVES = 20


def _delegate(name: str) -> Any:
    """A method of the search that calls the best forest's, and exists if that one does."""

    def method(self: "OOBSearch", X: Any, *arguments: Any, **options: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X, *arguments, **options)

    method.__name__, method.__doc__ = name, f"Call ``best_estimator_.{name}``."
    return available_if(lambda self: hasattr(self.forest, name))(method)


class OOBSearch(MetaEstimatorMixin, Leaderboard):
    """Tune a forest on its out-of-bag (OOB) score, with no cross-validation.

    All candidates grow a few trees on the same draws of the same binned columns. Only the
    promising ones grow more, and the best of those that finish is kept.

    Parameters
    ----------
    forest : forest
        Any Dendrum forest that leaves rows out of bag. It is copied, not changed. Its ``n_jobs``
        and ``random_state`` are the search's.
    param_grid : dict or list of dicts, default=None
        The values to try for each parameter, as for scikit-learn's ``GridSearchCV``. By default,
        a few of ``max_features`` and ``min_samples_leaf``, the forest's own among them. With
        1,000 rows and 100 trees or more, it also tries pasting in place of a plain bootstrap.
        A score of probabilities adds larger leaves, which often win there.
    scoring : str or callable, default=None
        A scikit-learn scorer, its name, such as "roc_auc", or a metric. A loss such as
        ``mean_squared_error`` is minimised, and a one-sided score such as "f1" is about the
        forest's ``pos_label``. By default it is the forest's ``oob_score``.

    Attributes
    ----------
    best_estimator_ : forest
        The winner, fitted on all the rows with ``oob_score`` on. The search predicts with it.
    best_params_ : dict
        Its values from the grid.
    best_score_ : float
        Its ``oob_score_``, which having won makes slightly optimistic.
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

    best_estimator_: Any

    def __init__(self, forest: BaseForest, param_grid: Any = None, *, scoring: Any = None) -> None:
        self.forest = forest
        self.param_grid = param_grid
        self.scoring = scoring

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Run the search. The arguments are those of the forest's own ``fit``."""
        if not isinstance(self.forest, BaseForest):
            raise ParameterError("forest", "a Dendrum forest", self.forest)
        candidates = self._list_candidates(
            lambda model: read_forest_data(model, X, y, sample_weight, groups)
        )
        with progress_bar(self.forest.verbose, None) as progress:
            ranking = rank_candidates(candidates, progress)
        best = ranking[0]
        record = finish_forest(best.spec, best.job, join_alike(best.trees), best.oob)
        forest = install(self._forest_for(best.params), record)
        results = _tabulate(candidates, ranking, self.forest.get_params())
        return install(self, FittedSearch(forest, best.params, forest.oob_score_, results))

    def _adopt(self, record: FittedSearch) -> FittedSearch:
        return record

    def _current_record(self) -> FittedSearch:
        return replace(self._record, best=self.best_estimator_)

    def _list_candidates(self, read: Callable[[BaseForest], Data]) -> list[Candidate]:
        """Check every candidate before any of them grows a tree."""
        data = read(clone(self.forest))
        grid, scoring = self.param_grid, self._check_scoring(data)
        grid = ParameterGrid(_default_grid(self.forest, data, scoring) if grid is None else grid)
        if len(grid) == 0:
            raise ParameterError("param_grid", "None or a grid with a candidate", self.param_grid)
        tuned = {name for params in grid for name in params}
        candidates: list[Candidate] = []
        for params in grid:
            model = self._forest_for(params)
            first = candidates[0].job if candidates else None
            binned = first.binned if first and tuned.isdisjoint(_BINNING_PARAMETERS) else None
            own_data = data if tuned.isdisjoint(_TABLE_PARAMETERS) else read(model)
            spec = spec_of(model)
            job = prepare_forest(spec, own_data, binned)
            if first and "random_state" not in tuned:
                # On the same draws, a difference in score is the parameters' doing.
                job = job._replace(draw=replace(job.draw, seed=first.draw.seed))
            candidates.append(Candidate(params, spec, job))
        return candidates

    def _forest_for(self, params: dict[str, Any]) -> BaseForest:
        """An unfitted forest with a candidate's parameters."""
        model = clone(self.forest).set_params(**params)
        return model.set_params(oob_score=self.scoring or model.oob_score or True)

    def _check_scoring(self, data: Data) -> Scoring:
        """The score to go by."""
        if self.scoring is None:
            return self.forest.oob_score
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise ParameterError("scoring", "None, a scorer, its name or a metric", self.scoring)
        check_scoring("scoring", self.scoring, data.targets, data.classes)
        return self.scoring

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_log_proba = _delegate("predict_log_proba")
    predict_interval = _delegate("predict_interval")
    predict_set = _delegate("predict_set")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The best forest's score on these rows: by ``scoring``, or else accuracy or R²."""
        check_is_fitted(self)
        best = self.best_estimator_
        if self.scoring is None:
            return best.score(X, y, sample_weight)
        record = record_of(best)
        data = read_data(
            table_spec_of(best), X, y, sample_weight, known=(record.schema, record.classes)
        )
        values = record.decision.probabilities(predict(record.voter, data.matrix, best.n_jobs))
        return score_predictions(
            self.scoring, data.targets, values, data.classes, data.weights, record.decision
        )

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.forest))


def _default_grid(forest: BaseForest, data: Data, scoring: Scoring) -> list[dict[str, list[Any]]]:
    """Values around the usual ones. The forest's own come first, so that they win a tie."""
    n_rows, n_features = data.matrix.shape
    root = math.sqrt(n_features)
    if is_classifier(forest):
        guesses = [root / 2, int(root), root * 2.5]
    else:
        guesses = [n_features / 3, n_features / 2, n_features]
    counts = [min(max(round(guess), 1), n_features) for guess in guesses]
    own = resolve_params(tree_spec_of(forest), data)
    features = [forest.max_features, *sorted(set(counts) - {own.max_features})]
    sizes = {1, 3, 10}
    if needs_probabilities(scoring, data.targets, data.classes):
        sizes |= {size for size in (20, 40) if size * _FEWEST_LEAVES <= n_rows}
    leaves = [forest.min_samples_leaf, *sorted(sizes - {own.min_rows_leaf})]
    draws_as_usual = forest.bootstrap and forest.max_samples is None
    enough_trees = is_integer(forest.n_estimators) and forest.n_estimators >= _PASTING_TREES
    if not (draws_as_usual and enough_trees and n_rows >= _PASTING_ROWS):
        return [{"max_features": features, "min_samples_leaf": leaves}]
    # Where large leaves win, max_features matters little, so its other values go to pasting.
    return [
        {"max_features": features, "min_samples_leaf": leaves[:1]},
        {"max_features": counts[1:2], "min_samples_leaf": leaves[1:]},
        {"max_features": features, "min_samples_leaf": [1], **_PASTING},
    ]


def _tabulate(
    candidates: list[Candidate], ranking: list[Candidate], own: dict[str, Any]
) -> dict[str, list[Any]]:
    names = sorted({name for candidate in candidates for name in candidate.params})
    return {
        "params": [candidate.params for candidate in candidates],
        **{f"param_{name}": [(own | one.params)[name] for one in candidates] for name in names},
        "n_trees": [candidate.n_trees for candidate in candidates],
        "oob_score": [candidate.score for candidate in candidates],
        "rank": [ranking.index(candidate) + 1 for candidate in candidates],
    }
