"""Pictures of fitted models, drawn with Matplotlib.

Each plot takes ``ax=``, returns its axes and never calls ``show()``.
"""

from dendrum.plot._calibration import calibration
from dendrum.plot._confusion import confusion
from dendrum.plot._dependence import partial_dependence
from dendrum.plot._learning import learning_curve, training_animation
from dendrum.plot._out_of_bag import importance, oob_curve
from dendrum.plot._regions import decision_regions
from dendrum.plot._selection import selection
from dendrum.plot._shap import shap
from dendrum.plot._survival import survival
from dendrum.plot._targeting import targeting
from dendrum.plot._tree import tree

__all__ = [
    "calibration",
    "confusion",
    "decision_regions",
    "importance",
    "learning_curve",
    "oob_curve",
    "partial_dependence",
    "selection",
    "shap",
    "survival",
    "targeting",
    "training_animation",
    "tree",
]
