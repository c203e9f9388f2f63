import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dendrum
from dendrum import plot
from tests.estimators.test_survival import make_patients

X, Y = make_patients(100)


def test_survival_draws_the_mean_curve_of_each_label():
    forest = dendrum.RandomSurvivalForest(5, random_state=0).fit(X, Y)
    ax = plot.survival(forest, X, labels="$" + X["ward"])
    ward = "a"
    assert ax.get_legend().get_texts()[0].get_text() == rf"\${ward}"
    times, heights = ax.lines[0].get_data()
    curves = forest.predict_survival_function(X[X["ward"] == ward], times=times)
    assert_allclose(heights, curves.mean(axis=0))
    assert len(plot.survival(forest, X).lines) == 100
    with pytest.raises(ValueError, match="one name for each"):
        plot.survival(forest, X, labels=["a"])


def test_selection_shows_the_best_features_and_the_shadow():
    selector = dendrum.ShadowSelector(dendrum.RandomForestRegressor(5), random_state=0)
    ax = plot.selection(selector.fit(X, X["noise"]), top=1)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["noise", "(best shadow)"]
    assert_allclose(ax.lines[0].get_xdata(), np.median(selector.importance_history_[:, 1]))
    assert ax.lines[-1].get_xdata()[0] == selector.threshold_


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ([10, 9, 10], ["9", "10"]),
        (["placebo", "drug", "both"], ["placebo", "drug", "both"]),
        (pd.Categorical(["high", "low", "low"], ["low", "mid", "high"]), ["low", "high"]),
        (pd.Series(["b", None, "b"], index=[7, 8, 9], dtype=object), ["b", "nan"]),
    ],
)
def test_survival_sorts_groups_but_not_single_rows(labels, names):
    ax = plot.survival(dendrum.RandomSurvivalForest(2).fit(X, Y), X[:3], labels=labels)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names
