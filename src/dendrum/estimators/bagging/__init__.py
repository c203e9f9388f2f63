"""Bagging and pasting of any estimator."""

from dendrum.estimators.bagging.estimators import BaggingClassifier, BaggingRegressor

__all__ = ["BaggingClassifier", "BaggingRegressor"]
