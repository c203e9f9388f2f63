"""Trees, forests and bagging as scikit-learn estimators, and what their out-of-bag rows give."""
