"""What holds for both models, whichever way they learn."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from dendrum import Adaline, Perceptron
from dendrum.estimators.linear.lesson import Lesson
from tests.reference.linear import iris, noisy, units_of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROW_BY_ROW = [
    Perceptron(epochs=3, keep="last"),
    Perceptron(epochs=3, keep="average"),
    Adaline(0.01, 3, batch_size=1),
]
EVERY_WAY = [
    *ROW_BY_ROW,
    Perceptron(epochs=3, keep="best", shuffle=True),
    Adaline(epochs=3),
    Adaline(epochs=3, batch_size=7, shuffle=True),
    Adaline(solver="exact"),
]


@pytest.fixture(params=EVERY_WAY, ids=repr)
def model(request):
    return clone(request.param)


@pytest.fixture(params=[Perceptron, Adaline])
def learner(request):
    return request.param


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator", [Perceptron(), Adaline(), Adaline(solver="exact"), Adaline(batch_size=1)], ids=repr
)
def test_scikit_learn_checks(estimator):
    excused = {}
    if isinstance(estimator, Perceptron) or estimator.batch_size:
        reason = "One step of twice the length is not two steps."
        checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
        excused = dict.fromkeys(checks, reason)
    check_estimator(estimator, expected_failed_checks=excused)


@pytest.mark.parametrize("labels", [[-1, 1], ["no", "yes"], [False, True], [2.0, 7.0]])
def test_any_labels_give_the_same_fit(learner, labels):
    X, y = iris()
    labels = np.array(labels)
    model, plain = learner().fit(X, labels[y]), learner().fit(X, y)
    assert_array_equal(units_of(model), units_of(plain))
    assert_array_equal(model.predict(X), labels[plain.predict(X)], strict=True)


def test_one_class(model):
    X, _ = iris()
    assert set(model.fit(X, ["only"] * 100).predict(np.r_[X, -X])) == {"only"}


FORMS = {
    "float32": np.float32,
    "uint8": np.uint8,
    "columns first": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "lists": np.ndarray.tolist,
    "csr": sparse.csr_matrix,
    "csc float32": lambda X: sparse.csc_array(X, dtype=np.float32),
    "pandas": pd.DataFrame,
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_form_of_input_gives_the_same_fit(model, form, n_classes):
    X, y = noisy(n_classes=n_classes)
    X = X.round().clip(0)
    expected = clone(model).fit(X, y)
    model.fit(FORMS[form](X), y)
    assert_allclose(units_of(model), units_of(expected), rtol=1e-9)
    scores = X @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(FORMS[form](X)), scores.squeeze())


def test_float32_is_not_copied(model):
    X, y = noisy(40_000, 64)
    X = X.astype(np.float32)
    model.fit(X[:100], y[:100])
    tracemalloc.start()
    model.fit(X, y).predict(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(learner, frame):
    X, y = iris()
    model = learner().fit(frame({"sepal": X[:, 0], "petal": X[:, 1]}), y)
    assert model.feature_names_in_.tolist() == ["sepal", "petal"]
    other = frame({"note": ["text"] * 100, "petal": X[:, 1], "sepal": X[:, 0]})
    assert_allclose(model.decision_function(other), X @ model.coef_[0] + model.intercept_)
    with pytest.raises(ValueError, match="sepal"):
        model.predict(frame({"petal": X[:, 1]}))
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_rows_of_weight_zero_have_no_effect(model):
    X, y = noisy()
    kept = np.arange(len(X)) % 3 > 0
    X[~kept] *= 1e6
    expected = clone(model).fit(X[kept], y[kept])
    assert_allclose(units_of(model.fit(X, y, kept)), units_of(expected), rtol=1e-9)


@pytest.mark.parametrize("template", ROW_BY_ROW, ids=repr)
def test_partial_fit_matches_fit_however_the_rows_are_split(template):
    X, y = noisy()
    y, weights = np.array(["c", "a", "b"])[y], np.linspace(0.5, 2, len(X))
    model = clone(template)
    for rows in 3 * np.split(np.arange(len(X)), [1, 2, 50]):
        model.partial_fit(X[rows], y[rows], ["a", "b", "c"], weights[rows])
        model = pickle.loads(pickle.dumps(model))
    assert_array_equal(units_of(model), units_of(clone(template).fit(X, y, weights)))
    assert model.n_iter_ == 12


@pytest.mark.parametrize("shuffle", [False, True])
def test_partial_fit_goes_on_from_fit(learner, shuffle):
    X, y = noisy()
    options = {"eta": 0.01, "shuffle": shuffle, "record": True}
    model = learner(epochs=2, **options).fit(X, y).partial_fit(X, y)
    longer = learner(epochs=3, **options).fit(X, y)
    assert_array_equal(model.coef_history_, longer.coef_history_)
    assert_array_equal(model.intercept_history_[-1], longer.intercept_)
    assert not hasattr(model.set_params(record=False).fit(X, y), "coef_history_")


def test_partial_fit_holds_to_its_classes(learner):
    X, y = iris()
    with pytest.raises(ValueError, match="needs classes"):
        learner().partial_fit(X, y)
    model = learner().partial_fit(X, y, classes={1, 0})
    before = units_of(model)
    with pytest.raises(ValueError, match=r"y holds 2, which is not in classes \[0, 1\]"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match=r"began with \[0, 1\]"):
        model.partial_fit(X, y, classes=[0, 1, 2])
    assert_array_equal(units_of(model), before)


def test_shuffling_cures_sorted_rows():
    X, y = noisy(n_rows=900)
    X, y = X[np.argsort(y)], np.sort(y)
    in_order, shuffled = (
        Adaline(0.03, 3, batch_size=1, shuffle=shuffle).fit(X, y) for shuffle in (False, True)
    )
    assert shuffled.score(X, y) > in_order.score(X, y) + 0.2


@pytest.mark.parametrize("seed", [int, np.random.default_rng, np.random.RandomState])
def test_the_seed_settles_the_fit(learner, seed):
    first, again, other = (
        units_of(learner(shuffle=True, random_state=seed(number)).fit(*noisy()))
        for number in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_textbook_view_is_read_only(learner):
    with pytest.raises(NotFittedError):
        learner().net_input([[1.0]])
    model = learner().fit(*noisy())
    assert (model.w_.shape, model.b_.shape) == ((3, 4), (3,))
    with pytest.raises(ValueError, match="read-only"):
        model.w_[0] = 1
    with pytest.raises(AttributeError):
        model.b_ = 1


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2], [3, np.nan]], [0, 1], "'x1' has missing values.*SimpleImputer"),
        (sparse.csr_array([[1, 0], [0, np.nan]]), [0, 1], "'x1' has missing values"),
        (pd.DataFrame({"age": pd.array([1, None])}), [0, 1], "'age' has missing.*SimpleImputer"),
        (pd.DataFrame({"a": [1, 2], "town": ["x", "y"]}), [0, 1], "'town' holds text.*OneHot"),
        ([[1, "x"], [2, "y"]], [0, 1], "OneHotEncoder"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=2)}), [0, 1], "'day' holds dates"),
        ([[1], [np.inf]], [0, 1], "infinit"),
        ([[1, 1], [1, -1e200]], [0, 1], "'x1' has values too large"),
        ([[1], [2]], [0, 1, 1], "2.*3|3.*2"),
        ([[1], [2]], [0, np.nan], "NaN|missing"),
        ([[1], [2]], [[0, 1], [1, 0]], "y has 2 columns"),
    ],
)
def test_bad_data_is_named(learner, X, y, message):
    with pytest.raises(ValueError, match=message):
        learner().fit(X, y)


def test_a_missing_value_is_refused_at_prediction_too(learner):
    with pytest.raises(ValueError, match=r"'x0' has missing values.*SimpleImputer"):
        learner().fit(*iris()).predict([[np.nan, 1]])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("eta", value) for value in (0, -1, np.nan, np.inf, "fast", None)),
        *(("epochs", value) for value in (0, 2.5)),
        *(("random_state", value) for value in (-1, "seed")),
        ("shuffle", "yes"),
        ("record", None),
        ("keep", "first"),
        ("solver", "newton"),
        ("batch_size", 0),
        ("tol", -1),
    ],
)
def test_bad_parameters_are_named(name, value):
    for learner in (Perceptron, Adaline):
        if name in learner().get_params():
            with pytest.raises(ValueError, match=f"The '{name}' parameter"):
                learner(**{name: value}).fit(*iris())


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_ctrl_c_leaves_the_model_as_it_was(learner, method, monkeypatch):
    X, y = iris()
    model = learner(epochs=2, record=True).fit(X, y)
    before, blocks = pickle.dumps(model), Lesson.blocks

    def interrupted(*arguments):
        yield from blocks(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Lesson, "blocks", interrupted)
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(X, y[::-1])
    assert pickle.dumps(model) == before
