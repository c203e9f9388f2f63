"""The class that matters is given or evident, and never chosen by the alphabet."""

import pickle
from functools import partial

import numpy as np
import onnxruntime
import pytest
from sklearn import metrics

import dendrum
from dendrum.export import to_onnx

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3))
IS_BAD = RANDOM.random(400) < 1 / (1 + np.exp(1 - 2 * X[:, 0]))
LOANS = np.where(IS_BAD, "bad", "good")


def forest(**parameters):
    return dendrum.RandomForestClassifier(30, random_state=0, **parameters)


@pytest.mark.parametrize(
    "make",
    [
        forest,
        partial(dendrum.ExtraTreesClassifier, 30, random_state=0),
        partial(dendrum.AutoForestClassifier, random_state=0),
    ],
)
def test_the_threshold_is_for_the_positive_class_everywhere(make, tmp_path):
    model, new = make(threshold=0.2, pos_label="bad").fit(X, LOANS), X + 0.1
    expected = np.where(model.predict_proba(new)[:, 0] >= 0.2, "bad", "good")
    dendrum.save(model, tmp_path / "model")
    copies = dendrum.load(tmp_path / "model"), dendrum.load_predictor(tmp_path / "model")
    for copy in (model, *copies, pickle.loads(pickle.dumps(model))):
        assert (copy.predict(new) == expected).all()
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert (session.run(None, {"X": new})[0] == expected).all()


@pytest.mark.parametrize(
    "scoring",
    [
        "f1",
        metrics.f1_score,
        metrics.make_scorer(metrics.f1_score),
        metrics.make_scorer(metrics.f1_score, pos_label="bad"),
        partial(metrics.f1_score, pos_label="bad"),
    ],
)
def test_scores_and_tuned_thresholds_are_about_the_positive_class(scoring):
    model = forest(oob_score=scoring, threshold=scoring, pos_label="bad").fit(X, LOANS)
    chances = model.oob_decision_function_[:, 0]
    assert model.oob_score_ == metrics.f1_score(IS_BAD, chances >= model.threshold_)
    assert model.oob_score_ >= metrics.f1_score(IS_BAD, chances >= 0.4) - 0.01


def test_a_search_scores_the_positive_class():
    search = dendrum.OOBSearch(
        forest(pos_label="bad"), {"max_depth": [2]}, scoring="average_precision"
    )
    chances = search.fit(X, LOANS).predict_proba(X)[:, 0]
    assert search.score(X, LOANS) == metrics.average_precision_score(IS_BAD, chances)


def test_a_constraint_binds_the_positive_class():
    model = forest(monotonic_cst=[1, 0, 0], pos_label="bad").fit(X, LOANS)
    chances = model.predict_proba(np.outer(np.linspace(-2, 2, 30), [1, 0, 0]))[:, 0]
    assert (np.diff(chances) >= -1e-12).all()
    assert chances[-1] > chances[0] + 0.5


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (False, True), ("No", "Yes"), (0.0, 1.0)])
def test_evident_labels_need_no_naming(labels):
    model = forest(threshold=0.2, oob_score="recall").fit(X, np.take(labels, IS_BAD * 1))
    assert model.oob_score_ == np.mean(model.oob_decision_function_[IS_BAD, 1] >= 0.2)


@pytest.mark.parametrize("labels", [LOANS, IS_BAD + 1])
@pytest.mark.parametrize(
    "model",
    [
        forest(threshold=0.2),
        forest(oob_score="recall"),
        forest(oob_score="average_precision"),
        forest(oob_score=metrics.precision_score),
        dendrum.AutoForestClassifier(threshold="f1"),
        dendrum.OOBSearch(forest(), scoring="f1"),
        dendrum.BaggingClassifier(oob_score="f1"),
    ],
)
def test_what_is_one_sided_is_refused_without_a_positive_class(model, labels):
    with pytest.raises(ValueError, match=r"about one class.*pos_label="):
        model.fit(X, labels)


@pytest.mark.parametrize(
    "scoring", ["roc_auc", "f1_macro", "neg_brier_score", "balanced_accuracy", metrics.log_loss]
)
def test_a_symmetric_score_needs_none(scoring):
    named = forest(oob_score=scoring, pos_label="bad").fit(X, LOANS).oob_score_
    assert forest(oob_score=scoring).fit(X, LOANS).oob_score_ == pytest.approx(named, abs=1e-3)


def test_a_wrong_positive_class_is_named():
    with pytest.raises(ValueError, match="no class 'Bad'"):
        forest(pos_label="Bad").fit(X, LOANS)
    with pytest.raises(ValueError, match="target has 3"):
        forest(pos_label=1).fit(X, np.arange(400) % 3)
