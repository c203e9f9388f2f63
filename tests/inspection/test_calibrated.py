"""SHAP values of a calibrated forest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dendrum import RandomForestClassifier
from dendrum.inspection import shap_values

X = np.random.default_rng(0).random((200, 3))


def explain(y, calibrate):
    forest = RandomForestClassifier(20, calibrate=calibrate, random_state=0).fit(X, y)
    return shap_values(forest, X[:20]), forest.predict_proba(X[:20])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_they_add_up_to_the_calibrated_probabilities(n_classes):
    found, probabilities = explain((X[:, 0] * n_classes).astype(int), True)
    assert_allclose(found.base_values + found.values.sum(axis=1), probabilities, atol=1e-9)
    assert_allclose(found.values.sum(axis=2), 0, atol=1e-12)


def test_with_two_classes_a_row_keeps_its_proportions():
    y = X[:, 0] + X[:, 1] > 1
    ratios = explain(y, True)[0].values[:, :, 1] / explain(y, False)[0].values[:, :, 1]
    assert (ratios > 0).all()
    assert_allclose(ratios / ratios[:, :1], 1)
