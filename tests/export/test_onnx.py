import json
import sys
from datetime import date

import numpy as np
import onnx
import onnxruntime
import pytest
from scipy.sparse import csr_array
from sklearn.ensemble import RandomForestRegressor as ForeignForest
from sklearn.exceptions import NotFittedError

import dendrum
from dendrum.estimators.linear.encoded import EncodedLinear
from dendrum.export import _ensembles, to_matrix, to_onnx, to_shap, to_treelite

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def run(model, matrix):
    exported = to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"X": np.asarray(matrix, float)}), strict=True))


def test_trees_predict_the_same_bits(fit_model, table, hard_rows, ask):
    model = fit_model(table)
    frame, matrix = hard_rows(model)
    found = run(model, matrix)
    assert found["prediction"].tolist() == ask(model, frame, "predict").tolist()
    if hasattr(model, "predict_proba"):
        assert list(found) == ["prediction", "probabilities"]
        np.testing.assert_array_equal(found["probabilities"], ask(model, frame), strict=True)
    else:
        assert list(found) == ["prediction"]


@pytest.mark.parametrize("code", [-1, 0.5, 90, 1e300, np.inf, -np.inf])
def test_a_code_that_is_no_level_is_missing(table, code):
    model = dendrum.RandomForestRegressor(3, random_state=0).fit(table, np.arange(len(table)))
    matrix = to_matrix(model, table)
    matrix[:, [2, 3, 5, 6]] = code
    expected = model.predict(table.assign(sex=None, grade=None, town=None))
    np.testing.assert_array_equal(run(model, matrix)["prediction"], expected)


@pytest.mark.parametrize("y", [[0, 1, 2, 2], [2, 2, 1, 0], [0, 0, 0, 1], [5, 5, 5, 5]])
@pytest.mark.parametrize("bootstrap", [False, True])
def test_no_root_has_children_of_one_number_which_older_runtimes_misread(y, bootstrap):
    # These give trees of one leaf, and roots with a leaf on one side and a branch on the other.
    X = np.arange(4.0)[:, None]
    model = dendrum.RandomForestRegressor(8, bootstrap=bootstrap, random_state=0).fit(X, y)
    [ensemble] = [node for node in to_onnx(model).graph.node if node.op_type == "TreeEnsemble"]
    lists = {attribute.name: attribute.ints for attribute in ensemble.attribute}
    for root in lists["tree_roots"]:
        assert lists["nodes_truenodeids"][root] != lists["nodes_falsenodeids"][root]
    np.testing.assert_array_equal(run(model, X)["prediction"], model.predict(X))


def test_missingness_as_the_signal():
    y = np.linspace(0, 1, 200)
    X = np.where(y < 0.2, np.nan, y)[:, None]
    model = dendrum.RandomForestRegressor(5, random_state=0).fit(X, y)
    np.testing.assert_array_equal(run(model, X)["prediction"], model.predict(X))


def test_the_metadata_is_enough_to_make_the_input(table):
    y = table["town"].fillna("none").str[-1]
    model = dendrum.DecisionTreeClassifier().fit(table, y)
    metadata = {entry.key: json.loads(entry.value) for entry in to_onnx(model).metadata_props}
    assert metadata["classes"] == model.classes_.tolist()
    columns = []
    for feature in metadata["features"]:
        column = table[feature["name"]]
        if feature["kind"] == "categorical":
            codes = {level: code for code, level in enumerate(feature["levels"])}
            column = [codes.get(cell, np.nan) for cell in column]
        elif feature["kind"] == "datetime":
            column = (column - np.datetime64("1970")).dt.total_seconds()
        columns.append(column)
    assert run(model, np.column_stack(columns))["prediction"].tolist() == y.tolist()


@pytest.mark.parametrize("kind", [dendrum.Perceptron, dendrum.Adaline])
@pytest.mark.parametrize("labels", [[7], [False, True], ["a", "b", "c"]])
def test_linear_models(kind, labels):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 3)), random.choice(labels, 60)
    model = kind(epochs=5).fit(X, y)
    found = run(model, X)
    assert found["prediction"].tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(found["scores"], model.decision_function(X), atol=1e-14, strict=True)


def test_a_score_of_zero_means_the_second_class():
    model = dendrum.Perceptron().fit([[-1], [1]], ["low", "high"])
    model.intercept_[:] = 0
    assert run(model, [[0]])["prediction"].tolist() == model.predict([[0]]).tolist() == ["low"]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("columns", [slice(None), slice(2, 4)])
def test_a_linear_model_brings_its_coding_along(table, hard_rows, ask, n_classes, columns):
    y = np.arange(len(table)) % n_classes
    model = EncodedLinear(dendrum.Adaline()).fit(table.iloc[:, columns], y)
    frame, matrix = hard_rows(model)
    found = run(model, matrix)
    np.testing.assert_allclose(found["scores"], ask(model, frame, "decision_function"), atol=1e-12)
    np.testing.assert_array_equal(found["prediction"], ask(model, frame, "predict"))


def test_a_search_exports_its_winner_and_sparse_rows_are_made_dense():
    X = csr_array(np.random.default_rng(0).poisson(0.5, (80, 4)).astype(float))
    forest = dendrum.RandomForestRegressor(30, random_state=0)
    search = dendrum.OOBSearch(forest, {"max_depth": [1, 3]}).fit(X, X.sum(axis=1))
    np.testing.assert_array_equal(
        run(search, to_matrix(search, X))["prediction"], search.predict(X)
    )


@pytest.mark.parametrize("export", [to_onnx, to_treelite, to_shap])
def test_other_models_are_refused(export):
    X, y = [[0], [1], [2]], [0, 1, 1]
    for model in (dendrum.BaggingClassifier().fit(X, y), ForeignForest(1).fit(X, y), "path"):
        with pytest.raises(ValueError, match=f"{export.__name__} takes .*{type(model).__name__}"):
            export(model)
    with pytest.raises(NotFittedError):
        export(dendrum.RandomForestClassifier())


@pytest.mark.parametrize("export", [to_onnx, to_treelite])
def test_a_median_is_not_passed_off_as_a_mean(export):
    with pytest.raises(ValueError, match="quantiles"):
        export(dendrum.QuantileForestRegressor(2).fit([[0], [1]], [0, 1]))


@pytest.mark.parametrize("labels", [[date(2020, 1, 1), date(2021, 1, 1)], [1, "a"]])
def test_labels_that_onnx_has_no_type_for_are_refused(labels):
    model = dendrum.DecisionTreeClassifier().fit([[0], [1]], np.array(labels, object))
    with pytest.raises(ValueError, match="labels"):
        to_onnx(model)


def test_a_forest_beyond_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(_ensembles, "_MOST_BYTES", 100)
    with pytest.raises(ValueError, match="2 GB"):
        to_onnx(dendrum.DecisionTreeRegressor().fit(np.arange(9)[:, None], range(9)))


@pytest.mark.parametrize(("export", "package"), [(to_onnx, "onnx"), (to_treelite, "treelite")])
def test_a_missing_extra_says_how_to_install_it(monkeypatch, export, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"pip install {package}"):
        export(dendrum.DecisionTreeRegressor().fit([[0], [1]], [0, 1]))
