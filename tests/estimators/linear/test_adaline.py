from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import scale

from dendrum import Adaline
from tests.reference import linear as reference
from tests.reference.linear import iris, noisy, units_of
from tests.reference.linear_values import CONVERGES, CRAWLS, DIVERGES

pytestmark = pytest.mark.filterwarnings("error")


def curvature(X):
    return np.linalg.norm(np.c_[X, np.ones(len(X))], 2) ** 2 / len(X)


def least_squares(X, y, weights=None):
    inputs, targets, _ = reference.problems(X, y)
    roots = np.sqrt(np.ones(len(X)) if weights is None else weights)[:, None]
    return np.linalg.lstsq(roots * inputs, roots * targets.T)[0].T


@pytest.mark.parametrize("batch_size", [None, 100, 10**12])
@pytest.mark.parametrize("expected", [DIVERGES, CRAWLS, CONVERGES])
def test_textbook_values(expected, batch_size):
    X, y = iris()
    X = scale(X) if expected is CONVERGES else X
    with pytest.warns(ConvergenceWarning) if expected is DIVERGES else nullcontext():
        model = Adaline(expected["eta"], 20, batch_size=batch_size).fit(X, y)
    assert_allclose(model.losses_, expected["losses"], rtol=1e-9)
    assert_allclose(model.w_, expected["w"], rtol=1e-9)
    assert model.b_ == pytest.approx(expected["b"], rel=1e-9)
    assert model.intercept_ == pytest.approx(expected["b"] - 0.5)
    assert_allclose(model.activation(model.net_input(X)), X @ model.w_ + model.b_)
    assert model.score(X, y) == expected["accuracy"]
    assert model.converged_ is (expected is CONVERGES)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("batch_size", [1, 3, 7, 50, 120])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_batches_match_the_slow_rule(n_classes, batch_size):
    X, y = noisy(n_classes=n_classes)
    weights = np.linspace(0.5, 2, len(X))
    units, losses = reference.adaline(X, y, 0.01, 4, batch_size, weights)
    model = Adaline(0.01, 4, batch_size=batch_size).fit(X, y, weights)
    assert_allclose(units_of(model), units, rtol=1e-9)
    assert_allclose(model.losses_, losses, rtol=1e-9)


def test_row_by_row_matches_scikit_learn():
    X, y = noisy(n_features=37, n_classes=2)
    (start,) = reference.problems(X, y)[2]
    peer = SGDRegressor(
        penalty=None, learning_rate="constant", eta0=0.002, max_iter=5, tol=None, shuffle=False
    ).fit(X, y, coef_init=start[:-1], intercept_init=start[-1:])
    model = Adaline(0.002, 5, batch_size=1).fit(X, y)
    assert_allclose(units_of(model)[0], [*peer.coef_, *peer.intercept_], rtol=1e-9)


@pytest.mark.parametrize("n_features", [4, 130])
@pytest.mark.parametrize("solver", ["gradient", "exact"])
def test_weights_act_like_repeated_rows(solver, n_features):
    X, y = noisy(n_features=n_features)
    counts = np.arange(len(X)) % 4
    repeated = Adaline(solver=solver).fit(X.repeat(counts, axis=0), y.repeat(counts))
    for unit in (1, 1e-6):
        weighted = Adaline(solver=solver).fit(X, y, unit * counts)
        assert_allclose(units_of(weighted), units_of(repeated), atol=1e-10)
        assert_allclose(weighted.losses_, repeated.losses_, atol=1e-12)


def test_descent_ends_at_the_least_squares_weights():
    X, y = noisy()
    model = Adaline(epochs=1000).fit(X, y)
    assert_allclose(units_of(model), least_squares(X, y), atol=1e-9)
    assert model.losses_[-1] == pytest.approx(Adaline(solver="exact").fit(X, y).losses_[0])


def test_tol_stops_at_the_first_small_change():
    X, y = noisy()
    losses = Adaline(epochs=200).fit(X, y).losses_
    model = Adaline(epochs=200, tol=1e-5, record=True).fit(X, y)
    assert model.n_iter_ == np.argmax(-np.diff(losses) <= 1e-5) + 2 < 200
    assert_array_equal(model.losses_, losses[: model.n_iter_])
    assert len(model.coef_history_) == model.n_iter_
    assert model.converged_ is True
    with pytest.warns(ConvergenceWarning, match="Raise epochs or tol"):
        assert not Adaline(epochs=3, tol=1e-5).fit(X, y).converged_


class TestStability:
    @pytest.mark.parametrize("epochs", [1, 20])
    @pytest.mark.parametrize(("prepare", "limit"), [(np.array, "0.0494"), (scale, "1.10")])
    def test_the_warning_starts_at_the_limit(self, prepare, limit, epochs):
        X, y = iris()
        X = prepare(X)
        Adaline(1.99 / curvature(X), epochs).fit(X, y)
        with pytest.warns(ConvergenceWarning, match=f"below {limit}. Scale the") as caught:
            model = Adaline(2.01 / curvature(X), epochs).fit(X, y)
        assert [warning.filename for warning in caught] == [__file__]
        assert (len(model.losses_), model.converged_) == (epochs, False)

    @pytest.mark.parametrize("batch_size", [None, 1, 16])
    @pytest.mark.parametrize("eta", [0.1, 50, 1e300])
    def test_weights_never_overflow(self, eta, batch_size):
        X, y = iris()
        with pytest.warns(ConvergenceWarning, match="before the weights overflowed"):
            model = Adaline(eta, 5000, batch_size=batch_size, record=True).fit(X, y)
        assert len(model.losses_) == len(model.coef_history_) == model.n_iter_ < 5000
        assert np.isfinite(model.losses_).all()
        assert np.isfinite(model.decision_function(X)).all()

    def test_one_long_row_does_not_make_a_working_rate_warn(self):
        X, y = noisy(n_rows=2000, n_classes=2)
        X[0] *= 10
        assert 0.02 * (X[0] @ X[0]) > 2
        assert Adaline(0.02, 5, batch_size=1).fit(X, y).losses_[-1] < 0.2

    @pytest.mark.parametrize("form", [np.array, sparse.csr_array])
    @pytest.mark.parametrize("shape", [(120, 4), (300, 150), (3, 400)])
    def test_the_automatic_rate_is_half_the_limit(self, shape, form):
        X, y = noisy(*shape)
        model = Adaline().partial_fit(form(scale(X)), y, [0, 1, 2])
        assert model.eta_ == pytest.approx(1 / curvature(scale(X)), rel=0.02)

    @given(st.integers(0, 10**6), st.none() | st.integers(1, 70), st.booleans(), st.booleans())
    def test_the_automatic_rate_is_stable(self, seed, batch_size, shuffle, weighted):
        random = np.random.default_rng(seed)
        X = random.standard_cauchy((61, 3)) * 10.0 ** random.integers(-6, 9, 3)
        X, y = X[np.argsort(np.abs(X).sum(axis=1))], random.integers(0, 2, 61)
        weights = random.lognormal(2, 2, 61) if weighted else None
        model = Adaline(epochs=30, batch_size=batch_size, shuffle=shuffle).fit(X, y, weights)
        assert np.abs(model.net_input(X)).max() < 30
        assert model.losses_[-1] <= max(model.losses_[:5].max(), 0.5)

    @pytest.mark.parametrize("shuffle", [False, True])
    @pytest.mark.parametrize("batch_size", [None, 1, 32, 999])
    def test_the_automatic_rate_gets_near_the_best_loss(self, batch_size, shuffle):
        X, y = noisy(n_rows=1000)
        model = Adaline(epochs=200, batch_size=batch_size, shuffle=shuffle).fit(scale(X), y)
        assert model.losses_[-1] < 1.1 * Adaline(solver="exact").fit(X, y).losses_[0]

    def test_partial_fit_lowers_the_automatic_rate_and_never_raises_it(self):
        X, y = noisy()
        model = Adaline()
        alike = scale(X[:, [0, 0, 0, 0]])
        rates = [model.partial_fit(rows, y, [0, 1, 2]).eta_ for rows in (scale(X), alike, scale(X))]
        assert rates == pytest.approx([1 / curvature(scale(X)), 1 / 4, 1 / 4])


class TestAnyScale:
    @pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
    @pytest.mark.parametrize("form", [np.array, sparse.csr_array])
    def test_the_default_reaches_the_least_squares_fit(self, load, form):
        X, y = load(return_X_y=True)
        expected = np.c_[X, np.ones(len(X))] @ least_squares(X, y).T
        units = 10.0 ** np.random.default_rng(0).integers(-9, 9, X.shape[1])
        for rows in (X, X * units, (X + 1e4) * units, np.c_[X, X[:, :2], np.full(len(X), 7.3)]):
            model = Adaline().fit(form(rows), y)
            assert model.converged_
            assert_allclose(model.net_input(rows), expected.squeeze(), atol=1e-6)
            assert (np.diff(model.losses_) <= 0).all()

    @pytest.mark.parametrize("size", [1, 16])
    def test_small_batches_and_streams_learn_raw_columns(self, size):
        X, y = load_wine(return_X_y=True)
        assert Adaline(batch_size=size, shuffle=True).fit(X, y).score(X, y) > 0.97
        stream, order = Adaline(), np.random.default_rng(0).integers(len(X), size=(300, size))
        for rows in order:
            stream.partial_fit(X[rows], y[rows], [0, 1, 2])
        assert stream.score(X, y) > 0.9

    @pytest.mark.parametrize("epochs", [50, 2000])
    def test_a_flat_curve_far_from_the_bottom_has_not_converged(self, epochs):
        X, y = load_wine(return_X_y=True)
        assert not Adaline(1 / curvature(X), epochs).fit(X, y).converged_
        with pytest.warns(ConvergenceWarning, match="stopped short.*eta='auto'"):
            assert not Adaline(1 / curvature(X), epochs, tol=1e-4).fit(X, y).converged_

    def test_partial_fit_converges_in_the_end(self):
        X, y = noisy()
        model = Adaline()
        verdicts = [model.partial_fit(X, y, [0, 1, 2]).converged_ for _ in range(60)]
        assert (verdicts[:2], verdicts[-1]) == ([False, False], True)


class TestExactSolver:
    @pytest.mark.parametrize("form", [np.array, sparse.csr_array])
    @pytest.mark.parametrize("shape", [(120, 4), (9000, 20), (30, 80), (40, 1100)])
    def test_it_matches_lstsq(self, shape, form):
        X, y = noisy(*shape)
        weights = np.arange(len(X)) % 5 / 2
        model = Adaline(solver="exact").fit(form(X), y, weights)
        assert_allclose(units_of(model), least_squares(X, y, weights), atol=1e-10)
        assert (model.n_iter_, model.converged_) == (1, True)

    @pytest.mark.parametrize("n_rows", [100, 50_000])
    def test_redundant_columns_give_the_smallest_weights(self, n_rows):
        X, y = noisy(n_rows)
        X = np.c_[X, X[:, 0], 1000 * X[:, 1] - X[:, 2], np.full(n_rows, 7.3), np.zeros(n_rows)]
        model = Adaline(solver="exact").fit(X, y)
        assert_allclose(units_of(model), least_squares(X, y), atol=1e-9)

    @pytest.mark.parametrize(("start", "step"), [(1.7e9, 0.5), (1e12, 1), (0, 1e-20)])
    def test_the_scale_of_a_column_does_not_matter(self, start, step):
        i = np.arange(100)[:, None]
        y = i[:, 0] >= 50
        assert Adaline(solver="exact").fit(start + step * i, y).score(start + step * i, y) == 1

    def test_it_has_no_partial_fit(self):
        with pytest.raises(AttributeError) as caught:
            Adaline(solver="exact").partial_fit(*iris(), classes=[0, 1])
        assert "needs all rows at once" in str(caught.value.__cause__)
