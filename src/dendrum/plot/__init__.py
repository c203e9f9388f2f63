"""Pictures of fitted models, drawn with Matplotlib.

Each plot takes ``ax=``, returns its axes and never calls ``show()``.
"""

from dendrum.plot._learning import learning_curve, training_animation
from dendrum.plot._regions import decision_regions

__all__ = [
    "decision_regions",
    "learning_curve",
    "training_animation",
]
