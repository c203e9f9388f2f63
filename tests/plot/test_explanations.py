import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import confusion_matrix

from dendrum import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    inspection,
    plot,
)

# Matplotlib would fail to draw this as a formula.
ODD = r"_$\nonsense{$"


@pytest.fixture(scope="module")
def fit():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            ODD: random.normal(size=120),
            "Περιοχή " * 9: random.choice([f"{ODD} {i}" for i in range(12)], 120),
            "day": pd.date_range("2024-01-01", periods=120),
            "gaps": np.nan,
        }
    )
    y = np.array([f"{ODD}a", "b", "c"])[np.digitize(X[ODD] + random.normal(size=120), [-1, 1])]
    return RandomForestClassifier(8, max_features=1, random_state=0).fit(X, y), X, y


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "draw",
    [
        plot.oob_curve,
        plot.importance,
        plot.confusion,
        lambda forest, X, y, ax: plot.shap(forest, X, ax=ax),
        lambda forest, X, y, ax: plot.shap(forest, X, output=f"{ODD}a", ax=ax),
        lambda forest, X, y, ax: plot.shap(forest, X, row=0, output=f"{ODD}a", ax=ax),
        lambda forest, X, y, ax: plot.tree(forest[0], ax=ax),
    ],
)
def test_draws_any_names_on_the_given_axes(fit, draw):
    figure, ax = pyplot.subplots()
    assert draw(*fit, ax=ax) is ax
    figure.canvas.draw()
    assert pyplot.get_fignums() == [figure.number]


def test_the_curve_shows_the_scores(fit):
    scores = inspection.oob_curve(*fit)
    ax = plot.oob_curve(scores[:3], metric="recall", ax=plot.oob_curve(*fit))
    assert_array_equal(ax.lines[0].get_xydata(), np.c_[1:9, scores])
    assert_array_equal(ax.lines[1].get_ydata(), scores[:3])
    assert ax.get_ylabel() == "Out-of-bag recall"


def test_importances_are_sorted_and_cut(fit):
    found = inspection.oob_importance(*fit)
    ax = plot.importance(found, top=2)
    assert_allclose([bar.get_width() for bar in ax.patches], np.sort(found.importances_mean)[:1:-1])
    assert labels(ax)[0] == ODD.replace("$", r"\$")
    assert ax.get_title() == "The top 2 of 4 features"


def test_a_waterfall_ends_at_the_prediction(fit):
    forest, X, _ = fit
    last = plot.shap(forest, X, row=-1, top=2).patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(forest.predict_proba(X)[-1].max())
    assert {"day = 2024-01-02", "gaps is missing"} <= set(labels(plot.shap(forest, X[1:2])))


def test_a_swarm_has_a_dot_for_every_value():
    X = np.random.default_rng(0).integers(3, size=(40, 3)).astype(float)
    tree = DecisionTreeClassifier().fit(X, X.sum(axis=1) > 3)
    found = inspection.shap_values(tree, csr_array(X))
    for output, column in (None, 1), (False, 0):
        dots = plot.shap(found, output=output).collections[0].get_offsets()
        assert_array_equal(np.sort(dots[:, 0]), np.sort(found.values[:, :, column], axis=None))


def test_many_classes_are_pooled_in_the_bars():
    X = np.arange(30)[:, None]
    found = inspection.shap_values(DecisionTreeClassifier().fit(X, X[:, 0] // 3), X)
    ax = plot.shap(found)
    assert ax.get_legend().get_texts()[-1].get_text() == "3 others"
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(abs(found.values).sum() / 30)


@pytest.mark.filterwarnings("error")
def test_a_model_that_learnt_nothing():
    X, y = np.zeros((9, 1)), np.ones(9)
    forest = RandomForestRegressor(3, random_state=0).fit(X, y)
    assert plot.shap(forest, X, row=0).get_title().startswith("From 1.00 on average to 1.00")
    assert labels(plot.shap(forest, X)) == labels(plot.importance(forest, X, y)) == ["x0"]
    assert next(text.get_text() for text in plot.tree(forest[0]).texts).startswith("all\n1 (")


def test_confusion_counts_as_scikit_learn_does():
    truth, predicted, weights = np.random.default_rng(0).integers(1, 5, size=(3, 99))
    ax = plot.confusion(truth, predicted, sample_weight=weights)
    expected = confusion_matrix(truth, predicted, sample_weight=weights)
    assert [int(text.get_text()) for text in ax.texts] == expected[expected > 0].tolist()
    assert_allclose(ax.images[0].get_array(), expected / expected.sum(axis=1, keepdims=True))


def test_confusion_pools_the_classes_left_out():
    truth, predicted = list("abbbccd"), list("abbeccd")
    assert labels(plot.confusion(truth, predicted, top=2)) == ["b", "c", "3 others"]
    ax = plot.confusion(truth, predicted, labels=["e", "b"])
    assert [(text.get_position(), text.get_text()) for text in ax.texts] == [
        ((0, 1), "1"),
        ((1, 1), "2"),
        ((2, 2), "4"),
    ]


def test_no_boxes_of_a_tree_meet_or_leave_the_figure(fit):
    ax = plot.tree(fit[0][1], max_depth=4)
    ax.figure.canvas.draw()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert len(boxes) == len(inspection.tree_text(fit[0][1], max_depth=4).splitlines())
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(ax.figure.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_mistakes_are_named_and_leave_no_figure(fit):
    forest, X, y = fit
    wide = DecisionTreeRegressor().fit(np.arange(300)[:, None], np.arange(300))
    for draw, words in [
        (lambda: plot.oob_curve(forest), "needs its data"),
        (lambda: plot.oob_curve([0.5], X, y), "goes with a fitted model"),
        (lambda: plot.oob_curve([]), "one score for each tree"),
        (lambda: plot.importance([0.5]), "oob_importance's result"),
        (lambda: plot.shap([0.5]), "shap_values' result"),
        (lambda: plot.shap(forest, X, row=120), "'row'"),
        (lambda: plot.shap(forest, X, output="z"), "'output'"),
        (lambda: plot.confusion(forest, X), "either"),
        (lambda: plot.confusion(wide, X, y), "needs a classifier"),
        (lambda: plot.confusion(y, y[1:]), "119 predictions"),
        (lambda: plot.confusion(["1"], [1]), "text"),
        (lambda: plot.confusion([[1, 2]], [[1, 2]]), "one output"),
        (lambda: plot.confusion(y, y, labels=["z"]), "'labels'"),
        (lambda: plot.tree(wide, max_depth=None), "Lower max_depth"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            draw()
    assert not pyplot.get_fignums()
