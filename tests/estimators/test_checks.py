"""scikit-learn's estimator checks."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

import dendrum


class PlainTargetSurvival(dendrum.RandomSurvivalForest):
    """The checks pass one column as y, which stands here for the time of an event."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, with_events(y), sample_weight)

    def score(self, X, y):
        return super().score(X, with_events(y))


def with_events(y):
    return y if y is None else np.c_[np.ones(len(np.asarray(y))), abs(np.asarray(y, float))]


@pytest.mark.parametrize(
    "model",
    [
        PlainTargetSurvival(3),
        dendrum.IsolationForest(n_estimators=10),
        dendrum.ForestImputer({"n_estimators": 2}),
        dendrum.ShadowSelector(dendrum.RandomForestRegressor(2), max_iter=2, alpha=0.3),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(model):
    reason = "A repeated row is drawn more often, as in scikit-learn's own forests."
    expected = {f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")}
    results = check_estimator(model, expected_failed_checks=expected, on_fail=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
