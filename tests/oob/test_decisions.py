import pickle

import numpy as np
import onnxruntime
import pytest
from sklearn import metrics

import dendrum
from dendrum import ExtraTreesClassifier, OOBSearch, RandomForestClassifier, RandomForestRegressor
from dendrum.export import to_onnx, to_shap, to_treelite
from dendrum.inspection import oob_curve
from dendrum.model.decision import Scaling
from dendrum.oob.decisions import fit_scaling, tune_threshold


def churn(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    leaves = random.random(n_rows) < 1 / (1 + np.exp(1.8 - 1.5 * X[:, 0]))
    return X, np.where(leaves, "yes", "no")


def forest(**parameters):
    return RandomForestClassifier(**{"n_estimators": 40, "random_state": 0} | parameters)


def test_scaling_undoes_a_known_distortion():
    random = np.random.default_rng(0)
    votes = random.dirichlet([1, 1, 1], 20_000)
    truth = Scaling(2.0, 0.05, np.array([0.5, 0.0, -0.5])).apply(votes)
    codes = (random.random((len(votes), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    assert abs(fit_scaling(votes, codes).apply(votes) - truth).mean() < 0.01


def test_a_weight_counts_as_copies_in_the_scaling():
    votes = np.tile([0.5, 0.5], (2000, 1))
    codes = np.arange(2000) % 2
    scaling = fit_scaling(votes, codes, 1e200 * (1 + 2 * codes))
    assert scaling.apply(votes)[0] == pytest.approx([0.25, 0.75], abs=0.01)


def test_separable_classes_get_no_certainty():
    codes = np.arange(40) % 2
    assert 0.9 < fit_scaling(np.eye(2)[codes], codes).apply(np.eye(2))[0, 0] < 0.999


@pytest.mark.parametrize("parameters", [{}, {"sampling": "balanced"}, {"voting": "hard"}])
def test_calibration_lowers_the_log_loss_of_new_rows(parameters):
    (X, y), (X_new, y_new) = churn(2000), churn(4000, 1)
    plain, calibrated = (
        forest(calibrate=on, **parameters).fit(X, y).predict_proba(X_new) for on in (False, True)
    )
    assert metrics.log_loss(y_new, calibrated) < metrics.log_loss(y_new, plain) - 0.01
    assert calibrated[:, 1].mean() == pytest.approx(np.mean(y_new == "yes"), abs=0.03)
    assert (np.diff(calibrated[np.argsort(plain[:, 1]), 1]) >= -1e-12).all()


@pytest.mark.parametrize("name", ["f1", "balanced_accuracy", "matthews_corrcoef"])
def test_a_tuned_threshold_matches_brute_force(name):
    random = np.random.default_rng(0)
    chances = random.integers(0, 21, 500) / 20
    codes = (random.random(500) < chances**3).astype(np.int32)
    metric = getattr(metrics, name, None) or getattr(metrics, f"{name}_score")
    found = tune_threshold(name, np.c_[1 - chances, chances], codes, np.array(["a", "b"]))
    best = max(metric(codes, chances >= cut) for cut in np.unique(chances))
    assert metric(codes, chances >= found) == best


@pytest.mark.parametrize(
    "parameters", [{"threshold": 0.25}, {"calibrate": True}, {"calibrate": True, "threshold": "f1"}]
)
def test_the_decision_is_the_same_everywhere(parameters, tmp_path):
    (X, y), (X_new, _) = churn(400), churn(300, 1)
    model = forest(oob_score=True, **parameters).fit(X, y)
    probabilities, labels = model.predict_proba(X_new), model.predict(X_new)
    threshold = getattr(model, "threshold_", 0.5)
    assert ((labels == "yes") == (probabilities[:, 1] >= threshold)).all()
    right = (model.oob_decision_function_[:, 1] >= threshold) == (y == "yes")
    assert model.oob_score_ == pytest.approx(right.mean()) == oob_curve(model, X, y)[-1]

    dendrum.save(model, tmp_path / "model")
    for copy in (dendrum.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict_proba(X_new) == probabilities).all()
        assert (copy.predict(X_new) == labels).all()
        assert getattr(copy, "threshold_", 0.5) == threshold
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    exported = session.run(None, {"X": X_new})
    assert (exported[0] == labels).all()
    assert exported[1] == pytest.approx(probabilities, abs=1e-12)
    with pytest.raises(ValueError, match=r"calibrate=True|a threshold"):
        to_treelite(model)
    if model.calibrate:
        with pytest.raises(ValueError, match="calibrate=True"):
            to_shap(model)


def test_a_warm_start_learns_the_decision_again():
    X, y = churn(300)
    whole = forest(calibrate=True, threshold="f1").fit(X, y)
    grown = forest(n_estimators=20, warm_start=True).fit(X, y)
    grown.set_params(n_estimators=40, calibrate=True, threshold="f1").fit(X, y)
    assert grown.threshold_ == whole.threshold_
    with pytest.warns(UserWarning, match="does not fit new trees"):
        grown.set_params(calibrate=False, threshold=None).fit(X, y)
    assert not hasattr(grown, "threshold_")


def test_assigned_trees_keep_a_fixed_threshold_and_refuse_a_learnt_one():
    X, y = churn(200)
    fixed, learnt = forest(threshold=0.2).fit(X, y), forest(calibrate=True).fit(X, y)
    fixed.estimators_ = fixed.estimators_[:5]
    assert fixed.threshold_ == 0.2
    with pytest.raises(ValueError, match="assigned"):
        learnt.estimators_ = learnt.estimators_[:5]


@pytest.mark.parametrize(
    ("model", "n_classes", "message"),
    [
        (forest(threshold=0.3), 3, "two classes, but the target has 3"),
        (forest(threshold=30), 2, "a probability from 0 to 1"),
        (forest(threshold=True), 2, "a probability from 0 to 1"),
        (forest(threshold="roc_auc"), 2, "same at every threshold"),
        (forest(threshold="f_1"), 2, "Did you mean 'f1'"),
        (forest(calibrate="isotonic"), 2, "True or False"),
        (ExtraTreesClassifier(calibrate=True), 2, "calibrate has no rows"),
        (forest(oob_score="auc"), 2, "Did you mean 'roc_auc'"),
        (forest(oob_score="roc_auc"), 3, "Try 'roc_auc_ovr'"),
        (forest(oob_score="r2"), 2, "a score for regression"),
        (RandomForestRegressor(oob_score="accuracy"), 2, "a score for classification"),
        (RandomForestRegressor(oob_score="neg_mean_gamma_deviance"), 2, "oob_score can't be"),
        (OOBSearch(forest(), scoring="nonsense"), 2, "scoring can't be 'nonsense'"),
        (OOBSearch(forest(), scoring=3), 2, "None, a scorer"),
    ],
)
def test_wrong_wishes_are_named(model, n_classes, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.arange(30)[:, None], np.arange(30) % n_classes)
