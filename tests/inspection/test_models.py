import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import ensemble
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import dendrum
from dendrum import BaggingRegressor, DecisionTreeRegressor, OOBSearch, RandomForestRegressor
from dendrum.inspection import diagnose, neighbors, oob_curve, oob_importance, shap_values

ON_OOB_ROWS = [oob_curve, oob_importance, diagnose]


def everything(model, X, y, **extra):
    return [
        oob_curve(model, X, y, **extra),
        oob_importance(model, X, y, **extra).importances,
        diagnose(model, X, y, **extra).member_scores,
        shap_values(model, X[:5]).values,
        neighbors(model, X, X[:5]).indices,
    ]


@pytest.mark.parametrize("kind", [RandomForestRegressor, BaggingRegressor])
@pytest.mark.parametrize("function", ON_OOB_ROWS)
def test_other_data_is_refused_by_name(mixed, weights, kind, function):
    X, y = mixed
    same = {"X": X, "y": y, "sample_weight": weights, "groups": np.arange(200) // 2}
    model = kind(n_estimators=2, random_state=0).fit(**same)
    for name, other in {"X": X[::-1], "y": y + 1, "sample_weight": None, "groups": None}.items():
        with pytest.raises(ValueError, match=f"different {name}"):
            function(model, **same | {name: other})


@pytest.mark.parametrize("kind", [RandomForestRegressor, BaggingRegressor])
@pytest.mark.parametrize("function", ON_OOB_ROWS)
def test_some_rows_must_be_left_out(mixed, kind, function):
    with pytest.raises(ValueError, match=f"so {function.__name__} has no rows"):
        function(kind(n_estimators=2, bootstrap=False).fit(*mixed), *mixed)


@pytest.mark.parametrize("function", ON_OOB_ROWS)
def test_the_wrong_model_is_named(mixed, function):
    for unfitted in RandomForestRegressor(), OOBSearch(RandomForestRegressor()):
        with pytest.raises(NotFittedError):
            function(unfitted, *mixed)
    for model, words in [
        (DecisionTreeRegressor().fit(*mixed), "not dendrum's DecisionTreeRegressor"),
        (ensemble.RandomForestRegressor(), "not sklearn's RandomForestRegressor"),
        (make_pipeline(RandomForestRegressor()), "its last step"),
    ]:
        with pytest.raises(TypeError, match=words):
            function(model, *mixed)


def test_a_search_stands_for_its_winner(mixed):
    search = OOBSearch(RandomForestRegressor(20, random_state=0), {"max_depth": [1, 3]}).fit(*mixed)
    pairs = zip(everything(search, *mixed), everything(search.best_estimator_, *mixed), strict=True)
    for found, expected in pairs:
        assert_array_equal(found, expected)


def test_a_model_from_a_file_gives_the_same(mixed, weights, tmp_path):
    X, y = mixed[0], np.where(mixed[1] > 2, "high", "low")
    extra = {"sample_weight": weights, "groups": np.arange(200) // 2}
    forest = dendrum.RandomForestClassifier(4, sampling="stratified", voting="hard", max_depth=4)
    dendrum.save(forest.fit(X, y, **extra), tmp_path / "model")
    loaded = dendrum.load(tmp_path / "model")
    pairs = zip(everything(loaded, X, y, **extra), everything(forest, X, y, **extra), strict=True)
    for found, expected in pairs:
        assert_array_equal(found, expected)
