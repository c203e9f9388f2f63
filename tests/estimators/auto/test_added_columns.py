"""The terms, the ridge, the components and the blend, against independent answers."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.preprocessing import scale

from dendrum.estimators.auto import ridges
from dendrum.estimators.auto.adding import Features, learn_added_columns
from dendrum.estimators.auto.blending import fit_weights
from dendrum.model.kinds.auto.added_columns import N_FOLDS
from dendrum.model.kinds.auto.additive import LEVEL, MISSING, RAMP, Terms

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4)) @ RANDOM.normal(size=(4, 4))
Y = (X[:, :1] - X[:, 1:2] + RANDOM.normal(size=(200, 1))) / 10
FOLDS = (np.arange(200) % N_FOLDS).astype(np.int32)


def learn(targets=Y):
    features = Features(X, np.zeros(4, int), np.zeros(4, int), np.zeros(4, bool))
    return learn_added_columns(features, ridges.Rows(targets, np.ones(200), FOLDS))


def test_terms_by_hand():
    terms = Terms(
        features=np.array([0, 0, 1, 0]),
        kinds=np.array([RAMP, RAMP, LEVEL, MISSING]),
        lows=np.array([0, 10, 2, 0.0]),
        widths=np.array([10, 40, 1, 1.0]),
        centers=np.array([0.5, 0.25, 0.5, 0]),
    )
    found = terms.evaluate(np.array([[20, 2], [-5, 3], [np.nan, np.nan]]))
    assert found.tolist() == [[0.5, 0, 0.5, 0], [-0.5, -0.25, -0.5, 0], [0, 0, -0.5, 1]]


def test_the_sums_are_exact():
    columns = learn()
    terms, found = columns.terms.evaluate(X[:3]), columns.values(X[:3])
    for row, column in np.ndindex(found.shape):
        pairs = zip(terms[row], columns.coefficients[:, column], strict=True)
        assert Fraction(found[row, column]) == sum(Fraction(a) * Fraction(b) for a, b in pairs)
    assert_array_equal(columns.parts(X[:3]).sum(axis=1), found)


@pytest.mark.parametrize("width", [10, 300])
def test_each_folds_ridge_is_scikit_learns_on_the_other_rows(width, monkeypatch):
    monkeypatch.setattr(ridges, "_PENALTIES", np.array([3.0, 3.0]))
    design = np.random.default_rng(1).normal(size=(200, width))
    weights = np.resize([0.5, 1.5], 200)
    fits = ridges.Rows(Y, weights, FOLDS).fit(design, np.zeros(width, int)).coefficients
    for fold in (0, 3, N_FOLDS):
        rows = fold != FOLDS
        expected = Ridge(3.0).fit(design[rows], Y[rows, 0], weights[rows]).coef_
        assert_allclose(fits[fold, :, 0], expected, atol=1e-10)


def test_a_ridge_with_signs_is_scikit_learns_positive_one(monkeypatch):
    monkeypatch.setattr(ridges, "_PENALTIES", np.array([3.0, 3.0]))
    signs = np.array([1, 1, -1, 1])
    found = ridges.fit_ridges(X, Y, np.ones((len(X), 1)), FOLDS, signs).coefficients[-1, :, 0]
    expected = Ridge(3.0, fit_intercept=False, positive=True, tol=1e-10).fit(X * signs, Y[:, 0])
    assert_allclose(found, expected.coef_ * signs, atol=1e-5)
    assert found[1] == 0


def test_the_ridge_of_rates_is_a_poisson_regression():
    random = np.random.default_rng(0)
    design, exposure = random.normal(size=(2000, 2)), random.uniform(0.5, 2, 2000)
    rates = random.poisson(exposure * np.exp(design @ [0.5, -0.3])) / exposure
    rows = ridges.Rows(rates[:, None], exposure, np.tile(FOLDS, 10), are_rates=True)
    found = rows.fit(design, np.zeros(2, int)).coefficients[-1, :, 0]
    assert_allclose(found, PoissonRegressor(alpha=0).fit(design, rates, exposure).coef_, atol=0.01)


def test_the_components_are_scikit_learns():
    found, expected = learn().values(X)[:, -4:], PCA().fit_transform(scale(X))
    assert_allclose(np.abs(np.corrcoef(found.T, expected.T)[:4, 4:]), np.eye(4), atol=1e-3)


def test_the_blend_finds_the_true_weights_and_none_below_zero():
    parts = [X[:, [column]] for column in range(3)]
    priors, weights = np.full(3, 1 / 3), np.ones(200)
    found = fit_weights(parts, 0.7 * parts[0] + 0.3 * parts[1], weights, priors)
    assert_allclose(found, [0.7, 0.3, 0], atol=0.1)
    assert fit_weights(parts[:1], -parts[0], weights, priors[:1]).tolist() == [0]
