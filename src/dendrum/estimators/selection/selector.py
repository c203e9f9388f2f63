"""`ShadowSelector`: rounds of forests on the features and their shadows."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags

from dendrum._arrays import Bools
from dendrum._parameters import ParameterError, check_integer, check_number
from dendrum.estimators.base import TableModel
from dendrum.estimators.selection.rounds import Rounds
from dendrum.estimators.selection.verdict import select
from dendrum.estimators.survival.forest import RandomSurvivalForest
from dendrum.estimators.trees.forest import BaseForest
from dendrum.estimators.trees.specs import read_forest_data, spec_of
from dendrum.fitting.draws import draw_seed
from dendrum.fitting.spec import Seed
from dendrum.model.holder import install, record_of
from dendrum.model.kinds.selector import FittedSelector


class ShadowSelector(SelectorMixin, MetaEstimatorMixin, TableModel[FittedSelector]):
    """Keeps every feature that matters more than chance would have it, by Boruta's test.

    Each round adds a *shadow* of every feature, which is a copy with its rows shuffled, fits the
    forest, and measures out-of-bag importance. It then measures the better columns again, in a
    forest of their own. A feature is confirmed once it has clearly beaten the best of the shadows
    in significantly more than half of the rounds.

    Parameters
    ----------
    forest : Dendrum forest
        A classifier, a regressor or a survival forest, which is copied for each round. Its
        ``n_jobs`` and ``categorical_features`` apply. If it leaves no rows out, the copies use the
        bootstrap.
    alpha : float, default=0.05
        The chance of confirming any feature that has nothing to do with the target.
    max_iter : int, default=100
        The most rounds. The fit stops as soon as every feature is decided, usually after 8 to 25.
    random_state : int, RandomState or Generator, optional
        The source of the shuffles and of the forests' seeds. By default, the forest's own.

    Attributes
    ----------
    support_, support_weak_ : ndarray of bool, of shape (n_features,)
        The confirmed features, and the doubtful ones, which typically beat the best shadow but
        not by enough to rule out luck. `transform` keeps only the confirmed ones.
    ranking_ : ndarray of shape (n_features,)
        1 for a confirmed feature, 2 for a doubtful one, and then the others by their importance.
    importance_history_ : ndarray of shape (n_iter_, n_features)
        Each feature's importance in each round.
    shadow_history_ : ndarray of shape (n_iter_,)
        The best shadow's importance in each round.
    threshold_ : float
        The importance that the best shadow exceeds with the chance ``alpha``.
    n_iter_ : int
        The number of rounds.

    Examples
    --------
    >>> import numpy as np
    >>> from dendrum import RandomForestClassifier, ShadowSelector
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> selector = ShadowSelector(RandomForestClassifier(30), random_state=0)
    >>> selector.fit(X, X[:, 0] * X[:, 2] > 0).support_.tolist()
    [True, False, True, False]
    """

    __metadata_request__fit: ClassVar = {"groups": False}

    def __init__(
        self,
        forest: BaseForest | RandomSurvivalForest,
        *,
        alpha: float = 0.05,
        max_iter: int = 100,
        random_state: Seed = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Test each feature of ``X``. The arguments are those of the forest's own ``fit``."""
        if not isinstance(self.forest, BaseForest | RandomSurvivalForest):
            expected = "one of Dendrum's forests, such as dendrum.RandomForestClassifier()"
            raise ParameterError("forest", expected, self.forest)
        alpha = check_number("alpha", self.alpha, 0, 0.5, inclusive=False)
        max_iter = check_integer("max_iter", self.max_iter, 1)
        forest = clone(self.forest)
        data = read_forest_data(forest, X, y, sample_weight, groups)
        source = self.forest if self.random_state is None else self
        random = np.random.default_rng(draw_seed(source.random_state))
        return install(self, select(Rounds(spec_of(forest), data), alpha, max_iter, random))

    def _get_support_mask(self) -> Bools:
        return record_of(self).confirmed.copy()

    def transform(self, X: Any) -> Any:
        """The confirmed columns of ``X``, as the same kind of table. A frame's go by name."""
        return record_of(self).transform(X)

    def inverse_transform(self, X: Any) -> Any:
        """The selected columns in their old places, as an array with zeros for the others."""
        if sparse.issparse(X):
            return super().inverse_transform(X)
        # scikit-learn's refuses gaps.
        kept, selected = record_of(self).confirmed, np.asarray(X)
        if selected.shape[1:] != (np.count_nonzero(kept),):
            raise ValueError(
                f"X must have the {np.count_nonzero(kept)} selected column(s), but has the shape "
                f"{selected.shape}."
            )
        whole = np.zeros((len(selected), len(kept)), selected.dtype)
        whole[:, kept] = selected
        return whole

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
