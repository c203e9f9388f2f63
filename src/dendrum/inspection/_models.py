"""Finding the model to inspect."""

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from dendrum.estimators.auto.estimators import AutoForest
from dendrum.estimators.bagging.base import Bag
from dendrum.estimators.survival.forest import RandomSurvivalForest
from dendrum.estimators.trees.base import TreeModel
from dendrum.estimators.trees.decision_tree import DecisionTree
from dendrum.estimators.trees.forest import BaseForest
from dendrum.interop.any_model import winner

_KINDS: dict[type, str] = {
    BaseForest: "forest",
    AutoForest: "AutoForest",
    RandomSurvivalForest: "survival forest",
    Bag: "bagging model",
    DecisionTree: "single tree",
    TreeModel: "tree or forest",
}


def fitted(model: BaseEstimator, purpose: str, *kinds: type) -> BaseEstimator:
    """The model itself, or a search's best one, if it is of one of the kinds."""
    model = winner(model)
    if not isinstance(model, kinds):
        kind = type(model)
        advice = " Pass its last step, and X as that step sees it." if kind is Pipeline else ""
        raise TypeError(
            f"{purpose} needs a Dendrum {' or '.join(_KINDS[wanted] for wanted in kinds)}, not "
            f"{kind.__module__.partition('.')[0]}'s {kind.__name__}.{advice}"
        )
    return model
