"""What a fitted model has learnt, and how far to trust it.

Every function runs on the model's own ``n_jobs`` threads, and gives the same result on any number.
A fitted search, such as `dendrum.OOBSearch`, stands for its best estimator.
"""

from dendrum.inspection._dependence import partial_dependence
from dendrum.inspection._dependence_result import PartialDependence
from dendrum.inspection._importance import Importance, oob_importance
from dendrum.inspection._neighbors import Neighbors, neighbors
from dendrum.inspection._rules import Condition, Rule, tree_rules, tree_text
from dendrum.inspection._shap import shap_values
from dendrum.inspection._shap_values import ShapValues
from dendrum.inspection._top_words import top_words
from dendrum.inspection._validation import Diagnosis, diagnose, oob_curve

__all__ = [
    "Condition",
    "Diagnosis",
    "Importance",
    "Neighbors",
    "PartialDependence",
    "Rule",
    "ShapValues",
    "diagnose",
    "neighbors",
    "oob_curve",
    "oob_importance",
    "partial_dependence",
    "shap_values",
    "top_words",
    "tree_rules",
    "tree_text",
]
