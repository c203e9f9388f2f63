"""Tools that were written for scikit-learn's trees agree with our predictions, or say why not."""

import re
import subprocess
import sys
import warnings
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shap
import treelite
import treelite.sklearn
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import Version
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.inspection import partial_dependence
from sklearn.utils import check_random_state, estimator_html_repr

import dendrum
from dendrum.export import to_shap, to_sklearn
from dendrum.inspection import shap_values

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RANDOM = np.random.default_rng(0)
# Short decimals, so that many new rows lie exactly on a threshold.
X, NEW = RANDOM.integers(0, 60, (2, 200, 4)) / 10
X[::7, 0] = NEW[::5, 0] = np.nan
VALUES = np.nan_to_num(X[:, 0], nan=9) + X[:, 1] * X[:, 2] + RANDOM.normal(size=200)
LABELS = np.array(["a", "b", "c"])[np.digitize(VALUES, [7, 15])]
TREES = ["DecisionTreeClassifier", "DecisionTreeRegressor", "ExtraTreeClassifier"]
FORESTS = [
    kind + task for kind in ("RandomForest", "ExtraTrees") for task in ("Classifier", "Regressor")
]

imports_gaps = pytest.mark.skipif(
    Version(treelite.__version__) < Version("4.8"),
    reason="Its importer ignored where missing values go, in scikit-learn's own forests too.",
)


def fit(name, rows=X, **parameters):
    size = {"n_estimators": 4} if "Forest" in name or "Trees" in name else {}
    model = getattr(dendrum, name)(random_state=0, **size | parameters)
    return model.fit(rows, LABELS if is_classifier(model) else VALUES)


def answers(model, rows):
    return model.predict_proba(rows) if is_classifier(model) else model.predict(rows)


def in_tool(name, code, **names):
    """Evaluate code as if it stood in an installed package."""
    path = f"/somewhere/site-packages/{name}/module.py"
    return eval(compile(code, path, "eval"), {"__name__": f"{name}.module", **names})


@pytest.mark.parametrize("caller", ["shap", "sklearn", "my_package"])
def test_every_caller_sees_the_same_trees(caller):
    model = fit("RandomForestClassifier", voting="hard")
    assert in_tool(caller, "model.estimators_", model=model) is model.estimators_
    assert in_tool(caller, "model[0].tree_", model=model) is model[0].tree_


def test_no_code_reads_its_callers():
    reads = re.compile(r"f_locals|_getframe|inspect\.stack|site-packages")
    sources = Path(dendrum.__file__).parent.rglob("*.py")
    assert not [path for path in sources if reads.search(path.read_text("utf-8"))]


@pytest.mark.parametrize("name", TREES + FORESTS)
def test_shap_finds_our_own_values(name):
    model = fit(name)
    theirs, ours = shap.TreeExplainer(model)(NEW), shap_values(model, NEW)
    assert_allclose(theirs.values, ours.values, atol=1e-9)
    assert_allclose(theirs.base_values + theirs.values.sum(axis=1), answers(model, NEW), atol=1e-9)


def test_shap_with_background_rows():
    model = fit("RandomForestRegressor")
    explainer = shap.Explainer(model, NEW[:20])
    assert isinstance(explainer, shap.TreeExplainer)
    found = explainer(NEW)
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(NEW), atol=1e-4)


@imports_gaps
@pytest.mark.parametrize("name", FORESTS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_treelite_and_scikit_learn_predict_the_same(name, dtype):
    model, rows = fit(name, X.astype(dtype)), NEW.astype(dtype)
    imported = treelite.sklearn.import_model(model)
    expected = answers(model, rows)
    assert_allclose(treelite.gtil.predict(imported, rows.astype(float)).squeeze(), expected)
    assert_allclose(answers(to_sklearn(model), rows), expected)


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "RandomForestRegressor"])
@pytest.mark.parametrize("scale", [1, 3, np.pi * 1e4])
def test_rows_halfway_between_two_training_rows(name, scale):
    model = fit(name, X / scale)
    assert_array_equal(to_sklearn(model).apply(NEW / scale), model.apply(NEW / scale))


@pytest.mark.parametrize("search", ["exact", "histogram"])
@pytest.mark.parametrize("values", [(0.1, 0.4, 0.7), (0.6, 0.7, 0.8), (-0.3, -0.2, -0.1)])
def test_a_row_halfway_goes_left_as_the_threshold_says(search, values):
    rows = np.array(values)[:, np.newaxis]
    model = dendrum.DecisionTreeRegressor(split_search=search).fit(rows[::2], [0, 1])
    assert model.predict(rows).tolist() == [0, 0, 1]


def test_float32_columns_beside_float64_ones():
    frame, new = (pd.DataFrame(rows).astype({0: "f4", 2: "f4"}) for rows in (X, NEW))
    model = fit("RandomForestRegressor", frame)
    assert_array_equal(to_sklearn(model).apply(new), model.apply(new))


@imports_gaps
def test_a_majority_vote_reaches_the_tools():
    model = fit("RandomForestClassifier", voting="hard", max_depth=2)
    expected, found = model.predict_proba(NEW), shap.TreeExplainer(model)(NEW)
    assert_allclose(found.base_values + found.values.sum(axis=1), expected, atol=1e-9)
    assert_allclose(
        treelite.gtil.predict(treelite.sklearn.import_model(model), NEW)[:, 0], expected
    )
    assert_allclose(to_sklearn(model).predict_proba(NEW), expected)
    assert_allclose(to_sklearn(model).feature_importances_, model.feature_importances_)


def test_scikit_learn_shows_the_tree_as_it_would_its_own():
    rows, labels = [[1.0, 5], [2, 5], [3, 6], [4, 6], [5, 5]], list("aabbb")
    ours = dendrum.DecisionTreeClassifier().fit(rows, labels)
    theirs = tree.DecisionTreeClassifier().fit(rows, labels)
    assert tree.export_text(ours) == tree.export_text(theirs)
    assert tree.export_graphviz(ours) == tree.export_graphviz(theirs)
    boxes = [[box.get_text() for box in tree.plot_tree(one, filled=True)] for one in (ours, theirs)]
    pyplot.close("all")
    assert boxes[0] == boxes[1]


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "RandomForestRegressor"])
def test_partial_dependence_by_recursion(name):
    frame = pd.DataFrame(X + RANDOM.random(X.shape), columns=list("abcd"))
    model = fit(name, frame)
    options = {"features": ["b", "c"], "method": "recursion", "grid_resolution": 5}
    expected = partial_dependence(to_sklearn(model), frame, **options).average
    assert_allclose(partial_dependence(model, frame, **options).average, expected)


def test_recursion_refuses_a_grid_from_another_column():
    frame = pd.DataFrame({"small": X[:, 1], "large": 100 + X[:, 2]})
    model = fit("RandomForestRegressor", frame)
    with pytest.raises(ValueError, match=r"dendrum\.inspection\.partial_dependence"):
        partial_dependence(model, frame.iloc[:, ::-1], ["small"])


def test_partial_dependence_of_a_category_and_several_outputs():
    frame = pd.DataFrame({"x": [0.0, 1] * 6, "town": list("aabbcc") * 2})
    y = frame["x"] + frame["town"].map({"a": 10, "b": 30, "c": 20})
    model = dendrum.DecisionTreeRegressor().fit(frame, np.c_[y, -y])
    found = partial_dependence(model, frame, ["town"], categorical_features=["town"])
    assert_allclose(found.average, [[10.5, 30.5, 20.5], [-10.5, -30.5, -20.5]])


def test_the_rows_that_forestci_redraws_are_the_real_ones(tmp_path):
    model = fit("RandomForestRegressor")
    assert isinstance(model, ensemble._forest.BaseForest)
    redraw = "[check(one.random_state).randint(0, 200, 200) for one in model.estimators_]"
    found = in_tool("forestci", redraw, model=model, check=check_random_state)
    assert_array_equal(found, model.estimators_samples_)
    assert isinstance(clone(model[0]).random_state, int)
    dendrum.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="loaded from a model file"):
        in_tool(
            "forestci", redraw, model=dendrum.load(tmp_path / "model"), check=check_random_state
        )


@pytest.mark.parametrize(
    "column",
    [pd.Categorical(LABELS), pd.to_datetime(VALUES, unit="D"), pd.to_timedelta(VALUES, unit="D")],
)
def test_categories_and_dates_stop_the_tools(column):
    model = fit("RandomForestRegressor", pd.DataFrame({"x": X[:, 1], "odd": column}))
    message = "splits of 'odd'.*inspection.shap_values"
    for tool in (shap.TreeExplainer, treelite.sklearn.import_model):
        with pytest.raises(ValueError, match=message):
            tool(model)
    with pytest.raises(TypeError, match="cannot be analyzed"):
        shap.Explainer(model)
    for tool in (tree.export_text, tree.export_graphviz):
        with pytest.raises(ValueError, match=r"plot\.tree"):
            tool(model[0])
    with pytest.raises(ValueError, match=r"splits of 'odd'.*to_onnx"):
        to_sklearn(model)
    assert model[0].tree_.node_count > 1
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert estimator_html_repr(model[0])
    assert not caught


STEPS = np.arange(100)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "ExtraTreesClassifier"])
@pytest.mark.parametrize(
    "x",
    [
        1.7e9 + STEPS / 2,
        10**12 + STEPS,
        1 + STEPS * 1e-10,
        1.7e9 + STEPS * 3601,
        STEPS * 1e300,
        STEPS * 1e-50,
        np.where(abs(STEPS - 50) < 12, 50 + STEPS * 1e-9, STEPS),
        np.log(12_000 + STEPS // 4),
        np.repeat([0, 1, 2, 2 + 1e-10, 3, 4], [20, 20, 10, 10, 20, 20]),
    ],
)
def test_cuts_finer_than_float32(name, x, tmp_path):
    dendrum.save(getattr(dendrum, name)().fit(x[:, None], STEPS >= 50), tmp_path / "model")
    model = dendrum.load(tmp_path / "model")
    with pytest.raises(ValueError, match=r"too coarse for the cuts of 'x0'.*shap_values"):
        shap.TreeExplainer(model)
    with pytest.raises(ValueError, match="no background data"):
        shap.TreeExplainer(to_shap(model), np.zeros((2, 1)))
    with pytest.raises(ValueError, match="too coarse for the cuts of 'x0'"):
        to_sklearn(model)


def test_a_small_cluster_of_fine_cuts_in_a_large_column_is_found():
    x = np.r_[np.random.default_rng(0).uniform(0, 100, 5000), 50 + np.arange(10) * 1e-9]
    model = dendrum.DecisionTreeRegressor().fit(x[:, None], x > 50 + 4.5e-9)
    with pytest.raises(ValueError, match="too coarse"):
        shap.TreeExplainer(model)
    assert model.tree_.exact_threshold[0] == pytest.approx(50 + 4.5e-9, abs=1e-12)


def test_fine_values_that_no_tree_cuts_stop_no_tool():
    rows = np.c_[STEPS, 1.7e9 + np.random.default_rng(0).permutation(100) / 2]
    model = dendrum.DecisionTreeRegressor().fit(rows, STEPS >= 50)
    assert_allclose(to_sklearn(model).predict(rows), STEPS >= 50)


def test_shaps_form_is_exact_on_timestamps():
    frame = pd.DataFrame({"when": pd.to_datetime(1.7e9 + STEPS * 61, unit="s")})
    with warnings.catch_warnings(action="ignore", category=dendrum.DataWarning):
        model = dendrum.DecisionTreeRegressor().fit(frame, STEPS)
    found = shap.TreeExplainer(to_shap(model))(dendrum.export.to_matrix(model, frame))
    assert_allclose(found.base_values + found.values.sum(axis=1), STEPS, atol=1e-9)


@pytest.mark.parametrize(
    "x",
    [
        2000 + STEPS % 3,
        37 + STEPS / 1000,
        STEPS * 1e-10,
        1.1**STEPS * 1e9,
        RANDOM.normal(100, 15, 100),
        np.log(160 + STEPS * 0.21),
        np.log(100 + STEPS % 12),
    ],
)
def test_ordinary_columns_pass(x):
    model = dendrum.RandomForestRegressor(3, bootstrap=False, random_state=0).fit(x[:, None], STEPS)
    assert_allclose(to_sklearn(model).predict(x[:, None]), model.predict(x[:, None]))


@pytest.mark.parametrize(
    ("decision", "words"), [({"calibrate": True}, "calibrat"), ({"threshold": 0.2}, "threshold")]
)
def test_calibration_and_thresholds_are_not_dropped_in_silence(decision, words):
    with warnings.catch_warnings(action="ignore"):
        model = dendrum.RandomForestClassifier(9, **decision).fit(X, VALUES > 10)
    with pytest.raises(ValueError, match=words):
        to_sklearn(model)
    if "calibrate" in decision:
        for tool in (shap.TreeExplainer, treelite.sklearn.import_model):
            with pytest.raises(ValueError, match=r"calibrates.*shap_values"):
                tool(model)
        assert tree.export_text(model[0])
        assert shap.TreeExplainer(copy(model[0]))
    else:
        found = shap.TreeExplainer(model)(NEW)
        assert_allclose(
            found.base_values + found.values.sum(axis=1), answers(model, NEW), atol=1e-9
        )


def test_a_quantile_forest_does_not_pass_for_a_random_forest():
    model = fit("QuantileForestRegressor")
    assert not isinstance(model, ensemble.RandomForestRegressor)
    with pytest.raises(ValueError, match="quantiles"):
        to_sklearn(model)
    with pytest.raises(ValueError, match="predicts quantiles"):
        check_random_state(model[0].random_state).randint(0, 200, 200)


def test_treelite_is_not_given_a_wrong_number_of_trees():
    model = fit("RandomForestRegressor")
    model.estimators_ = model.estimators_[:2]
    assert treelite.sklearn.import_model(model).num_tree == 2
    model.set_params(n_estimators=3)
    with pytest.raises(ValueError, match=r"set_params\(n_estimators=2\)"):
        treelite.sklearn.import_model(model)


def test_registering_waits_for_the_import():
    program = """
import sys, dendrum
class Mine(dendrum.RandomForestClassifier): pass
assert not {"sklearn.tree", "sklearn.ensemble"} & sys.modules.keys()
from sklearn import ensemble, tree
assert isinstance(Mine(), ensemble.RandomForestClassifier)
assert not isinstance(Mine(), (ensemble.ExtraTreesClassifier, ensemble.RandomForestRegressor))
assert isinstance(dendrum.ExtraTreeRegressor(), tree.DecisionTreeRegressor)
assert isinstance(dendrum.BaggingRegressor(), ensemble.BaggingRegressor)
assert type(tree.__loader__) is type(dendrum.__loader__)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
