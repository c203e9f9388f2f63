import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree

import dendrum
from dendrum import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier

X = np.random.default_rng(0).normal(size=(100, 20))
Y = X[:, 0] * X[:, 1] > 0
PEERS = [
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
]
WRONG = {
    "calendar": ["weekly"],
    "calibrate": ["sigmoid", None],
    "threshold": [1.5, -0.1, [0.5]],
    "pos_label": ["maybe"],
    "n_estimators": [0, 2.0, "many", None, 2**40],
    "criterion": ["squared_error", None],
    "splitter": ["worst"],
    "max_depth": [0, 1.5],
    "min_samples_split": [1, 0.0, 1.5, "2"],
    "min_samples_leaf": [0, 1.0, np.nan],
    "min_weight_fraction_leaf": [-0.1, 0.6],
    "max_features": [0, 0.0, 1.5, "auto", [1]],
    "max_leaf_nodes": [1, 2.5],
    "min_impurity_decrease": [-1, np.inf],
    "bootstrap": ["yes"],
    "oob_score": ["acuracy"],
    "n_jobs": [0, 1.5],
    "random_state": [-1, "seed"],
    "verbose": [-1],
    "warm_start": ["no"],
    "class_weight": ["heavy", 3],
    "ccp_alpha": [-1],
    "max_samples": [0, -0.5, "half"],
    "monotonic_cst": [[1], [2] * 20, [0.5] * 20, "up", {"x0": 1}],
    "categorical_features": ["all", [20], [True]],
    "split_search": ["random"],
    "voting": ["loud"],
    "sampling": ["fair"],
}


@pytest.mark.parametrize("peer", PEERS)
def test_scikit_learns_parameters_and_attributes_are_all_there(peer):
    kind = getattr(dendrum, peer.__name__)
    ours, theirs = (inspect.signature(c).parameters for c in (kind, peer))
    for name in theirs.keys() - {"categorical_features"}:
        assert (ours[name].default, ours[name].kind) == (theirs[name].default, theirs[name].kind)
    public = {name for name in dir(peer().fit(X[:5], Y[:5])) if not name.startswith("_")}
    assert public <= set(dir(kind().fit(X, Y)))


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, RandomForestClassifier])
def test_a_wrong_parameter_is_named(kind):
    for name in kind().get_params():
        for value in WRONG[name]:
            with pytest.raises(ValueError, match=name):
                kind(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    ("value", "count"),
    [("sqrt", 4), ("log2", 4), (0.01, 1), (0.5, 10), (7, 7), (99, 20), (None, 20)],
)
def test_max_features_becomes_a_count(value, count):
    assert DecisionTreeClassifier(max_features=value).fit(X, Y).max_features_ == count


def test_shares_of_rows_round_up():
    nodes = DecisionTreeClassifier(min_samples_leaf=0.101).fit(X, Y).tree_
    assert nodes.n_node_samples.min() >= 11
    assert DecisionTreeClassifier(min_samples_split=1.0).fit(X, Y).get_depth() == 1


def test_huge_limits_mean_what_they_say():
    huge = 10**30
    assert DecisionTreeClassifier(max_depth=huge, max_leaf_nodes=huge).fit(X, Y).score(X, Y) == 1
    assert DecisionTreeClassifier(min_samples_leaf=huge).fit(X, Y).get_n_leaves() == 1
    assert DecisionTreeClassifier(min_samples_split=huge).fit(X, Y).get_n_leaves() == 1


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (DecisionTreeRegressor(criterion="poisson"), X[:, 0], "negative"),
        (DecisionTreeRegressor(criterion="poisson"), np.zeros(100), "not positive"),
        (DecisionTreeRegressor(monotonic_cst=[1] * 20), X[:, :2], "multiple outputs"),
        (DecisionTreeClassifier(monotonic_cst=[1] * 20), np.arange(100) % 3, "multiclass"),
        (DecisionTreeClassifier(class_weight="balanced_subsample"), Y, "class_weight"),
        (RandomForestClassifier("auto", bootstrap=False), Y, "n_estimators='auto'"),
        (RandomForestClassifier(oob_score=True, bootstrap=False), Y, "oob_score"),
    ],
)
def test_parameters_that_do_not_suit_the_data_are_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_only_an_ordered_category_can_be_monotonic():
    frame = pd.DataFrame({"size": pd.Categorical(["S", "M", "L"], ["S", "M", "L"], ordered=True)})
    model = DecisionTreeRegressor(monotonic_cst=[1])
    assert (np.diff(model.fit(frame, [0, 5, 3]).predict(frame)) >= 0).all()
    with pytest.raises(ValueError, match="'size'"):
        model.fit(frame.astype(str), [0, 5, 3])


def test_monotonic_cst_takes_column_names():
    random = np.random.default_rng(0)
    frame, y = pd.DataFrame(random.random((80, 3)), columns=list("abc")), random.random(80)
    by_name, by_position, free = (
        DecisionTreeRegressor(monotonic_cst=signs, random_state=0).fit(frame, y).predict(frame)
        for signs in ({"c": -1, "a": 1}, [1, 0, -1], {})
    )
    assert by_name.tolist() == by_position.tolist() != free.tolist()
    for rows, signs, words in (
        (frame, {"d": 1}, "no column 'd'"),
        (frame, {"a": 2}, "-1, 0 or 1"),
        (frame.to_numpy(), {"a": 1}, "no column names"),
    ):
        with pytest.raises(ValueError, match=words):
            DecisionTreeRegressor(monotonic_cst=signs).fit(rows, y)


def test_the_quantile_forest_has_the_random_forests_parameters():
    expected = dendrum.RandomForestRegressor(min_samples_leaf="auto").get_params()
    assert dendrum.QuantileForestRegressor().get_params() == expected
