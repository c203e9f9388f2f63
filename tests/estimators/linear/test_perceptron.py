import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning

from dendrum import Perceptron
from tests.reference import linear as reference
from tests.reference.linear import iris, noisy, units_of
from tests.reference.linear_values import PERCEPTRON

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.filterwarnings("error")
def test_textbook_values():
    X, y = iris()
    model = Perceptron(eta=0.1, epochs=10).fit(X, y)
    assert model.errors_.tolist() == PERCEPTRON["errors"]
    assert_allclose(model.w_, PERCEPTRON["w"], rtol=1e-9)
    assert model.b_ == pytest.approx(PERCEPTRON["b"], rel=1e-9)
    assert (model.n_iter_, model.converged_, model.score(X, y)) == (6, True, 1)
    assert_array_equal(model.activation(model.net_input(X)), y)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("average", [False, True])
def test_scikit_learn_gives_the_same_weights(n_classes, average):
    X, y = noisy(n_features=37, n_classes=n_classes)
    X += np.random.default_rng(1).normal(0, 4, X.shape)
    weights = np.linspace(0.5, 2, len(X))
    start = reference.problems(X, y)[2]
    common = {"eta0": 0.1, "max_iter": 7, "tol": None, "shuffle": False}
    rule = {"loss": "perceptron", "penalty": None, "learning_rate": "constant", "average": True}
    peer = linear_model.Perceptron(**common)
    if average:
        peer = linear_model.SGDClassifier(**common, **rule)
    peer.fit(X, y, start[:, :-1].copy(), start[:, -1].copy(), sample_weight=weights)
    model = Perceptron(0.1, 7, keep="average" if average else "last").fit(X, y, weights)
    assert_allclose(model.coef_, peer.coef_, rtol=1e-9)
    assert_allclose(model.intercept_, peer.intercept_, rtol=1e-9)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("data", [noisy(), iris()], ids=["overlapping", "stops early"])
def test_each_epoch_matches_the_slow_rule(data):
    X, y = data
    weights = np.linspace(0.5, 2, len(X))
    trail, updates = reference.perceptron(X, y, 0.1, 12, weights)
    means = np.array([trail[: epoch + 1].mean(axis=(0, 1)) for epoch in range(12)])
    for keep, expected in {"last": trail[:, -1], "average": means}.items():
        model = Perceptron(0.1, 12, keep=keep, record=True).fit(X, y, weights)
        assert_array_equal(model.errors_, updates)
        assert_allclose(model.coef_history_, expected[..., :-1], rtol=1e-9)
        assert_allclose(model.intercept_history_, expected[..., -1], rtol=1e-9)
        assert_allclose(units_of(model), expected[-1], rtol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_pocket_holds_the_best_epoch(n_classes):
    X, y = noisy(n_features=2, n_classes=n_classes, seed=3)
    weights = np.linspace(0.1, 3, len(X))
    scores = [
        Perceptron(0.01, epochs, keep="last", shuffle=True).fit(X, y, weights).score(X, y, weights)
        for epochs in range(1, 13)
    ]
    best = Perceptron(epochs=12, shuffle=True, keep="best").fit(X, y, weights)
    assert best.score(X, y, weights) == max(scores) > scores[-1]

    stepwise = Perceptron(shuffle=True, keep="best")
    for _ in range(12):
        stepwise.partial_fit(X, y, np.unique(y), weights)
    assert_array_equal(units_of(stepwise), units_of(best))


@pytest.mark.parametrize("relabel", [[0, 1, 2], [0, 0, 1], [1, 1, 0]])
def test_the_default_never_loses_to_the_commonest_class(relabel):
    X, y = load_wine(return_X_y=True)
    y = np.take(relabel, y)
    best, last = Perceptron().fit(X, y), Perceptron(keep="last").fit(X, y)
    assert best.score(X, y) >= np.bincount(y).max() / len(y) > last.score(X, y)
    assert_array_equal(best.errors_, last.errors_)


def test_a_net_input_of_zero_fires():
    model = Perceptron().fit([[-1], [1]], ["low", "high"])
    model.intercept_[:] = 0
    assert model.predict([[0]]) == model.classes_[1]
    assert model.activation([-1e-300, 0, 2]).tolist() == [0, 1, 1]


@pytest.mark.filterwarnings("error")
def test_it_goes_on_until_the_classes_are_separated():
    x = np.arange(1, 11)
    model = Perceptron(epochs=1000).fit(x[:, None], x > 7)
    assert model.converged_
    assert model.score(x[:, None], x > 7) == 1
    assert len(model.errors_) == 1000
    assert np.count_nonzero(model.errors_) == model.n_iter_ - 1


def test_xor_is_not_separable():
    with pytest.warns(ConvergenceWarning, match="may not be linearly separable") as caught:
        model = Perceptron().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert model.converged_ is False
    assert [warning.filename for warning in caught] == [__file__]


def test_weights_that_overflow_are_an_error():
    with pytest.raises(ValueError, match="overflow at eta"):
        Perceptron(eta=1e308).fit([[10], [20], [30]], [0, 1, 0])
