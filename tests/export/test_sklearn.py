import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import dendrum
from dendrum.export import to_sklearn
from dendrum.interop import private

RANDOM = np.random.default_rng(0)
X, NEW = (pd.DataFrame(RANDOM.integers(50, size=(150, 3)) / 10, columns=list("abc")) for _ in "12")
VALUES = (X["a"] * X["b"]).to_numpy()
WORDS = np.array(["low", "middle", "high"])[np.digitize(VALUES, [3, 9])]
FEW = {"n_estimators": 3, "random_state": np.random.default_rng(0)}


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (dendrum.DecisionTreeClassifier(random_state=0), WORDS),
        (dendrum.DecisionTreeClassifier(), np.zeros(150, bool)),
        (dendrum.ExtraTreeRegressor(monotonic_cst={"b": 1}, random_state=0), VALUES),
        (dendrum.RandomForestClassifier(**FEW), np.c_[VALUES > 5, VALUES // 8].astype(int)),
        (dendrum.RandomForestRegressor(**FEW), np.c_[VALUES, -VALUES]),
        (dendrum.RandomForestClassifier(25, oob_score="neg_log_loss", random_state=0), WORDS),
        (dendrum.ExtraTreesClassifier(**FEW, class_weight="balanced"), WORDS),
    ],
)
def test_it_is_scikit_learns_own_and_predicts_the_same(model, y):
    stored = pickle.dumps(to_sklearn(model.fit(X, y)))
    assert b"dendrum" not in stored
    theirs = pickle.loads(stored)
    assert type(theirs).__name__ == type(model).__name__
    assert_array_equal(theirs.apply(NEW), model.apply(NEW))
    assert_allclose(theirs.feature_importances_, model.feature_importances_, atol=1e-9)
    assert theirs.feature_names_in_.tolist() == list("abc")
    if hasattr(model, "classes_"):
        assert_array_equal(theirs.predict(NEW), model.predict(NEW))
    else:
        assert_allclose(theirs.predict(NEW), model.predict(NEW))
    assert getattr(theirs, "oob_score_", None) == getattr(model, "oob_score_", None)
    assert not hasattr(theirs, "estimators_samples_")
    assert clone(theirs).fit(X, y).n_features_in_ == 3


@pytest.mark.parametrize("has_coder", [True, False])
def test_a_tuned_pipeline_is_converted_whole(has_coder):
    coder = make_column_transformer((OneHotEncoder(), ["word"]), remainder="passthrough")
    forest = dendrum.RandomForestRegressor(3, random_state=0)
    pipeline = make_pipeline(coder, forest) if has_coder else make_pipeline(forest)
    rows, new = (frame.assign(word=WORDS) if has_coder else frame for frame in (X, NEW))
    search = GridSearchCV(pipeline, {"randomforestregressor__max_depth": [1, 4]}, cv=2)
    stored = pickle.dumps(to_sklearn(search.fit(rows, VALUES)))
    assert b"dendrum" not in stored
    assert_allclose(pickle.loads(stored).predict(new), search.predict(new))
    assert type(search.best_estimator_[-1]) is dendrum.RandomForestRegressor


def test_a_pipeline_that_would_still_need_dendrum_is_refused():
    tree = dendrum.DecisionTreeRegressor(max_depth=2)
    pipeline = make_pipeline(SelectFromModel(tree), clone(tree)).fit(X, VALUES)
    with pytest.raises(ValueError, match="DecisionTreeRegressor in 'selectfrommodel__estimator'"):
        to_sklearn(pipeline)


@pytest.mark.parametrize("fields", [{"renamed": "feature"}, {"threshold": "impurity"}])
def test_an_unknown_layout_of_nodes_costs_only_the_conversion(monkeypatch, fields):
    monkeypatch.setattr(private, "_NODE_FIELDS", private._NODE_FIELDS | fields)
    with pytest.raises(ValueError, match="doesn't know how scikit-learn"):
        to_sklearn(dendrum.DecisionTreeRegressor().fit(X, VALUES))


@pytest.mark.parametrize("model", [dendrum.BaggingRegressor(), dendrum.RandomTreesEmbedding(2)])
def test_other_models_are_refused(model):
    with pytest.raises(ValueError, match=type(model).__name__):
        to_sklearn(model.fit(X, VALUES))
