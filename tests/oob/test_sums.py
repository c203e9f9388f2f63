import numpy as np
import pytest
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score

from dendrum import RandomForestClassifier, RandomForestRegressor
from dendrum.model.draw import Draw
from dendrum.model.sampling.strata import plan_sampling
from dendrum.oob import sums
from dendrum.oob.scoring import score_predictions
from dendrum.oob.sums import OutOfBag

RANDOM = np.random.default_rng(0)
X = RANDOM.random((60, 3))
Y = 1000 + X[:, 0] + RANDOM.normal(0, 0.1, 60)
WEIGHTS = np.arange(60.0) % 3


def by_hand(forest, method="predict"):
    each = np.ma.array([getattr(tree, method)(X) for tree in forest])
    for index, rows in enumerate(forest.estimators_samples_):
        each[index, rows] = np.ma.masked
    return each


def test_rows_never_out_of_bag_are_nan_and_left_out_of_the_score():
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = RandomForestRegressor(3, oob_score=True, random_state=0).fit(X, Y, WEIGHTS)
    means = by_hand(forest).mean(axis=0)
    seen = ~means.mask
    np.testing.assert_allclose(forest.oob_prediction_, means.filled(np.nan), rtol=1e-12)
    expected = r2_score(Y[seen], means[seen].data, sample_weight=WEIGHTS[seen])
    assert forest.oob_score_ == pytest.approx(expected)


def test_sums_have_the_same_bits_however_they_are_batched(monkeypatch):
    forest = RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, Y)
    monkeypatch.setattr(sums, "_BATCH_CELLS", 4 * len(X))
    oob = OutOfBag(Draw(0, plan_sampling(60, replace=True)), Y[:, None], (0,))
    oob.add_trees(forest._record.trees.select(0, 7), X, 2)
    oob.add_trees(forest._record.trees.select(7, 30), X, 1)
    assert (oob.predictions() == forest.oob_prediction_).all()
    np.testing.assert_allclose(oob.spreads(), by_hand(forest).std(axis=0, ddof=1), atol=1e-7)


def test_outputs_with_different_classes():
    labels = np.column_stack([X[:, 0] > 0.5, (3 * X[:, 1]).astype(int)])
    forest = RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, labels)
    shares = forest.oob_decision_function_
    assert shares.shape == (60, 3, 2)
    assert not shares[:, 2, 0].any()
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert forest.oob_score_ == (shares.argmax(axis=1) == labels).all(axis=1).mean()


def test_class_weights_do_not_weigh_the_score():
    labels = RANDOM.random(60) < 0.2
    forest = RandomForestClassifier(30, class_weight="balanced", oob_score=True, random_state=0)
    shares = by_hand(forest.fit(X, labels, WEIGHTS), "predict_proba").mean(axis=0)
    np.testing.assert_allclose(forest.oob_decision_function_, shares)
    expected = accuracy_score(labels, shares.argmax(axis=1), sample_weight=WEIGHTS)
    assert forest.oob_score_ == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1e-170, 1, 1e150])
def test_r_squared_at_any_scale(scale):
    expected = r2_score(X, X**2, sample_weight=WEIGHTS)
    assert score_predictions(True, X * scale, X**2 * scale, [], WEIGHTS) == pytest.approx(expected)


def test_degenerate_scores():
    same = np.full((3, 1), 0.1)
    assert score_predictions(True, same, same * 3 / 3, []) == 1
    assert score_predictions(True, same, same + 1, []) == 0
    assert np.isnan(score_predictions(True, same[:0], same[:0], []))


def test_a_metric_gets_weights_only_if_it_takes_them():
    arguments = X[:, :1], X[:, 1:2], [], WEIGHTS
    expected = mean_absolute_error(X[:, 0], X[:, 1], sample_weight=WEIGHTS)
    assert score_predictions(mean_absolute_error, *arguments) == expected
    assert score_predictions(lambda y, predicted: y.ndim + predicted.ndim, *arguments) == 2


def test_huge_weights_give_the_same_score():
    forest = RandomForestRegressor(30, oob_score=True, random_state=0)
    assert forest.fit(X, Y, WEIGHTS * 2.0**1000).oob_score_ == forest.fit(X, Y, WEIGHTS).oob_score_
