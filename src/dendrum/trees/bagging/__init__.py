"""Bagging and pasting of any estimator."""

from dendrum.trees.bagging.estimators import BaggingClassifier, BaggingRegressor

__all__ = ["BaggingClassifier", "BaggingRegressor"]
