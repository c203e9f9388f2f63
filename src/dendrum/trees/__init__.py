"""Trees, forests and bagging as scikit-learn estimators, and the steps that fit them."""
