from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from dendrum.evaluation.words import amount, listing, percent
from tests.reference.evaluations import amounts, classes


def test_weighted_metrics_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    chances, weights = random.random(300).round(1), random.random(300)
    y = (random.random(300) < chances**2).astype(int)
    said, options = chances > 0.5, {"sample_weight": weights}
    assert classes(y, chances, weights).scores == {
        "accuracy": pytest.approx(metrics.accuracy_score(y, said, **options)),
        "balanced_accuracy": pytest.approx(metrics.balanced_accuracy_score(y, said, **options)),
        "roc_auc": pytest.approx(metrics.roc_auc_score(y, chances, **options)),
    }
    assert amounts(y, chances, weights).scores == {
        "r2": pytest.approx(metrics.r2_score(y, chances, **options)),
        "mae": pytest.approx(metrics.mean_absolute_error(y, chances, **options)),
        "rmse": pytest.approx(metrics.root_mean_squared_error(y, chances, **options)),
    }


@pytest.mark.parametrize("right", [0, 70, 100])
def test_the_interval_of_accuracy_is_wilsons_and_counts_a_group_once(right):
    expected = tuple(binomtest(right, 100).proportion_ci(method="wilson"))
    y = (np.arange(100) < right).astype(int)
    rows = classes(y, np.ones(100))
    assert rows.interval == pytest.approx(expected, abs=0.001)
    rows = replace(rows, groups=np.arange(100))
    assert rows.take(np.arange(100).repeat(5)).interval == pytest.approx(expected, abs=0.001)


def test_the_interval_of_r2_holds_the_truth_as_often_as_it_says():
    random, held = np.random.default_rng(0), []
    for signal, noise in random.normal(size=(300, 2, 300)):
        low, high = amounts(signal + noise, signal).interval
        held.append(low < 0.5 < high)
    assert 0.91 < np.mean(held) < 0.99


def test_numbers_read_naturally():
    values = (1234567.8, 100.0, 0.012345, -2.5, 0.0, 1e-9)
    assert list(map(amount, values)) == ["1,234,568", "100", "0.0123", "-2.5", "0", "1e-09"]
    assert list(map(percent, (1, 0.9999, 0.5, 1e-6))) == ["100.0%", ">99.9%", "50.0%", "<0.1%"]
    assert [listing("a"), listing("abc"), listing("abcd", 3)] == [
        "a",
        "a, b and c",
        "a, b and 2 more",
    ]
