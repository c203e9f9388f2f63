import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix

import dendrum
from dendrum import inspection, plot

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"x": RANDOM.random(300), "$a$": RANDOM.choice(["$b$", "c"], 300)})
X.loc[:20, "x"] = np.nan
Y = np.where(RANDOM.random(300) < X["x"].fillna(0.5), "yes", "no")


@pytest.fixture(scope="module")
def forest():
    return dendrum.RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, Y)


def test_a_curve_with_a_line_for_missing_values(forest):
    found = inspection.partial_dependence(forest, X, "x")
    ax = plot.partial_dependence(found)
    assert_allclose(ax.lines[0].get_xydata(), np.c_[found.grid, found.average[:, 1]][:-1])
    assert ax.lines[1].get_ydata()[0] == found.average[-1, 1]
    assert ax.get_ylabel() == "Average probability of yes"


def test_levels_stay_text(forest):
    ax = plot.partial_dependence(forest, X, "$a$", output="no")
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"\$b\$", "c"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Average probability of no", r"\$a\$")


def test_durations_are_shown_in_their_own_units():
    waits = pd.DataFrame({"wait": pd.to_timedelta(["-90min", "0.25s", "61.5s", "48D", None])})
    tree = dendrum.DecisionTreeRegressor().fit(waits, [1, 2, 3, 4, 5])
    found = inspection.partial_dependence(tree, waits, "wait")
    np.testing.assert_array_equal(found.grid, waits["wait"])
    ax = plot.partial_dependence(found)
    assert (ax.get_xlabel(), ax.lines[0].get_xdata()[-1]) == ("wait, in days", 48)
    shown = inspection.shap_values(tree, waits).to_explanation().display_data.ravel().tolist()
    assert shown == ["-1:30:00", "0.25 s", "0:01:01.5", "48 days", "missing"]


def test_training_rows_are_shown_out_of_bag(forest):
    ax = plot.calibration(forest, X, Y, bins=7)
    true, said = calibration_curve(Y == "yes", forest.oob_decision_function_[:, 1], n_bins=7)
    assert_allclose(ax.lines[0].get_xydata(), np.c_[said, true])
    assert ax.get_xlabel() == "Out-of-bag probability of yes"
    with pytest.raises(ValueError, match="training rows"):
        plot.calibration(dendrum.RandomForestClassifier(3).fit(X, Y), X, Y)


def test_new_rows_and_plain_probabilities(forest):
    new = X.assign(x=X["x"] + 0.01)
    ax = plot.calibration(forest, new, Y, bins=7)
    true, said = calibration_curve(Y == "yes", forest.predict_proba(new)[:, 1], n_bins=7)
    assert_allclose(ax.lines[0].get_xydata(), np.c_[said, true])

    shares = [[0.5, 0.3, 0.2], [0.5, 0.3, 0.2], [0.0, 0.1, 0.9]]
    ax = plot.calibration(list("abc"), shares, sample_weight=[3, 1, 1])
    assert_allclose(ax.lines[0].get_xydata(), [[0.5, 0.75], [0.9, 1]])
    with pytest.raises(ValueError, match="between 0 and 1"):
        plot.calibration([0, 1], [0.5, 2])


def test_two_columns_make_a_heat_map(forest):
    found = inspection.partial_dependence(forest, X, ["x", "$a$"], resolution=4)
    ax = plot.partial_dependence(found)
    assert_allclose(ax.images[0].get_array(), found.average[:, :, 1].T)
    assert ax.get_xticklabels()[-1].get_text() == "missing"
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"\$b\$", "c"]


def test_rows_in_another_order_are_refused(forest):
    labels, shares = pd.Series(Y), pd.Series(forest.predict_proba(X)[:, 1])
    shuffled, weights = labels[::-1], shares[::-1]
    plane = pd.DataFrame({"a": X["x"], "b": shares})
    for draw in [
        lambda: plot.confusion(forest, X, shuffled),
        lambda: plot.confusion(labels, shuffled),
        lambda: plot.confusion(forest, X, labels, sample_weight=weights),
        lambda: plot.calibration(forest, X, shuffled),
        lambda: plot.calibration(shuffled, shares),
        lambda: plot.importance(forest, X, shuffled),
        lambda: plot.oob_curve(forest, X, shuffled),
        lambda: plot.partial_dependence(forest, X, "x", sample_weight=weights),
        lambda: plot.decision_regions(
            dendrum.DecisionTreeClassifier().fit(plane, Y), plane, shuffled
        ),
    ]:
        with pytest.raises(ValueError, match=r"\.loc.*to_numpy"):
            draw()


def test_the_positive_class_is_the_one_shown():
    model = dendrum.RandomForestClassifier(20, pos_label="no", oob_score=True).fit(X, Y)
    assert plot.calibration(model, X, Y).get_xlabel().endswith("probability of no")
    assert plot.partial_dependence(model, X, "x").get_ylabel().endswith("probability of no")
    found = inspection.shap_values(model, X)
    assert_allclose(found.to_frame(), found.values[:, :, 0])


def test_a_forests_training_rows_are_confused_as_out_of_bag(forest):
    ax = plot.confusion(forest, X, Y)
    said = forest.classes_[forest.oob_decision_function_.argmax(axis=1)]
    assert [int(text.get_text()) for text in ax.texts] == confusion_matrix(Y, said).ravel().tolist()
    assert plot.confusion(forest, X[:50], Y[:50]).get_xlabel() == "Predicted class"
    without = dendrum.RandomForestClassifier(2).fit(X, Y)
    assert plot.confusion(without, X, Y).get_xlabel() == "Class recalled from training"
