import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, special
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_regression
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.metrics import f1_score, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.random_projection import GaussianRandomProjection
from sklearn.utils.estimator_checks import parametrize_with_checks

from dendrum import BaggingClassifier, BaggingRegressor, DecisionTreeClassifier

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

IRIS, SPECIES = load_iris(return_X_y=True)
X, Y = make_regression(80, 5, noise=20, random_state=0)
TABLE = {"size": np.arange(60.0), "colour": ["red", "green", "blue"] * 20, "noise": X[:60, 0]}
IS_RED = np.array(TABLE["colour"]) == "red"


class Recorder(RegressorMixin, BaseEstimator):
    def fit(self, X, y, note=None):
        self.X_, self.y_, self.note_ = X, y, note
        return self

    def predict(self, X, shift=0):
        return np.full(X.shape[0], shift)


class WeightRecorder(Recorder):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sample_weight)


def members(bag):
    return zip(bag, bag.estimators_samples_, bag.estimators_features_, strict=True)


@parametrize_with_checks(
    [BaggingClassifier(n_estimators=3), BaggingRegressor(n_estimators=3)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "Repeated rows change the draw."
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_predictions_and_oob_equal_members_fitted_by_hand(bootstrap):
    y, weights = np.column_stack([Y, X[:, 0]]), np.arange(80) % 4
    bag = BaggingRegressor(
        LinearRegression(), 4, max_samples=0.7, max_features=3, bootstrap=bootstrap, oob_score=True
    )
    bag.set_params(random_state=0).fit(X, y, weights)
    each = []
    for _, rows, features in members(bag):
        model = LinearRegression().fit(X[rows][:, features], y[rows])
        each.append(np.ma.array(model.predict(X[:, features])))
        each[-1][rows] = np.ma.masked
    oob = np.ma.stack(each).mean(axis=0).filled(np.nan)
    seen = ~np.isnan(oob[:, 0])
    assert not seen.all()
    np.testing.assert_allclose(bag.predict(X), np.ma.stack(each).data.mean(axis=0))
    np.testing.assert_allclose(bag.oob_prediction_, oob)
    assert bag.oob_score_ == pytest.approx(
        r2_score(y[seen], oob[seen], sample_weight=weights[seen])
    )


def test_soft_and_hard_votes():
    labels = np.array(["a", "b", "c"])[SPECIES]
    bag = BaggingClassifier(GaussianNB(), 5, max_features=2, random_state=0).fit(IRIS, labels)
    logs = np.array([member.predict_log_proba(IRIS[:, part]) for member, _, part in members(bag)])
    np.testing.assert_allclose(bag.predict_proba(IRIS), np.exp(logs).mean(axis=0))
    expected = special.logsumexp(logs, axis=0) - np.log(5)
    np.testing.assert_allclose(bag.predict_log_proba(IRIS), expected, atol=1e-12)
    votes = np.eye(3)[logs.argmax(axis=2)].mean(axis=0)
    np.testing.assert_allclose(bag.set_params(voting="hard").predict_proba(IRIS), votes)
    assert (bag.predict(IRIS) == bag.classes_[votes.argmax(axis=1)]).all()


def test_members_that_miss_a_class():
    bag = BaggingClassifier(KNeighborsClassifier(1), 8, max_samples=1, random_state=0)
    drawn = SPECIES[np.concatenate(bag.fit(IRIS, SPECIES).estimators_samples_)]
    assert bag.predict_proba(IRIS[:1])[0].tolist() == (np.bincount(drawn, minlength=3) / 8).tolist()
    assert not hasattr(bag, "decision_function")

    bag.set_params(estimator=make_pipeline(RidgeClassifier()), max_samples=3).fit(IRIS, SPECIES)
    with pytest.raises(ValueError, match="stratified"):
        bag.decision_function(IRIS)
    bag.set_params(sampling="stratified").fit(IRIS, SPECIES)
    expected = np.mean([member.decision_function(IRIS) for member in bag], axis=0)
    np.testing.assert_allclose(bag.decision_function(IRIS), expected)


def test_members_get_the_counts_of_a_weighted_draw_or_else_the_weights():
    weights = np.linspace(0.001, 0.02, 80)
    bag = BaggingRegressor(WeightRecorder(), max_samples=0.5, random_state=0).fit(X, Y, weights)
    for member, rows, _ in members(bag):
        assert (member.note_ == np.bincount(rows, minlength=80)).all()
    bag.set_params(bootstrap=False, max_samples=None).fit(X, Y, weights)
    assert all((member.note_ == weights).all() for member in bag)


def test_members_without_weights_get_weighted_draws():
    weights = np.repeat([0, 1, 9, 0], 20)
    bag = BaggingRegressor(Recorder(), 50, random_state=0).fit(X, Y, weights)
    shares = np.bincount(np.concatenate(bag.estimators_samples_) // 20, minlength=4) / 2000
    assert shares == pytest.approx([0, 0.1, 0.9, 0], rel=0.2)
    assert all((member.y_ == Y[rows]).all() for member, rows, _ in members(bag))
    with pytest.warns(UserWarning, match="takes no weights"):
        bag.set_params(bootstrap=False).fit(X, Y, weights)


def test_groups_keep_the_oob_score_honest():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 5)
    rows, labels = random.random((100, 3))[groups], random.integers(2, size=100)[groups]
    rows += random.normal(scale=0.001, size=rows.shape)
    bag = BaggingClassifier(KNeighborsClassifier(1), oob_score=True, random_state=0)
    assert bag.fit(rows, labels).oob_score_ > 0.95
    assert bag.fit(rows, labels, groups=groups).oob_score_ < 0.65


def test_callable_oob_score():
    bag = BaggingClassifier(GaussianNB(), 30, oob_score=f1_score, random_state=0)
    predicted = bag.fit(IRIS, SPECIES == 1).oob_decision_function_.argmax(axis=1)
    assert bag.oob_score_ == f1_score(SPECIES == 1, predicted)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("options", [{}, {"max_features": 2}, {"bootstrap_features": True}])
def test_frames_reach_members_as_frames_and_are_matched_by_name(frame, options):
    bag = BaggingClassifier(n_estimators=15, oob_score=True, random_state=0, **options)
    bag.fit(frame(TABLE), IS_RED)
    shuffled = frame({"spare": IS_RED, **dict(reversed(TABLE.items()))})
    assert bag.oob_score_ > 0.8
    assert bag.feature_names_in_.tolist() == list(TABLE)
    assert (bag.predict_proba(shuffled) == bag.predict_proba(frame(TABLE))).all()
    with pytest.raises(ValueError, match="'colour'"):
        bag.predict(frame({"size": [1.0], "noise": [0.0]}))
    seen = BaggingRegressor(Recorder(), 1, **options).fit(frame(TABLE), Y[:60])[0].X_
    assert type(seen) is type(frame(TABLE))


def test_a_pipeline_picks_its_columns_by_name():
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]))
    bag = BaggingClassifier(make_pipeline(encoder, RidgeClassifier()), 3, random_state=0)
    assert bag.fit(pd.DataFrame(TABLE), IS_RED).score(pd.DataFrame(TABLE), IS_RED) == 1


@pytest.mark.parametrize("container", [sparse.coo_array, sparse.csc_matrix, pd.DataFrame, list])
def test_other_containers_give_the_same_model(container):
    bag = BaggingRegressor(
        KNeighborsRegressor(algorithm="brute"), 3, max_features=3, random_state=0
    )
    expected = bag.fit(X, Y).predict(X)
    np.testing.assert_allclose(bag.predict(container(X)), expected)
    np.testing.assert_allclose(bag.fit(container(X), Y).predict(container(X)), expected)
    np.testing.assert_allclose(bag.predict(X), expected)


def test_every_step_of_every_member_has_its_own_seed():
    steps = make_pipeline(GaussianRandomProjection(2), DecisionTreeClassifier(random_state=1))
    bag = BaggingClassifier(steps, 4, random_state=0).fit(IRIS, SPECIES)
    assert len({step.random_state for member in bag for step in member}) == 8


def test_threads_warm_starts_and_pickles_change_no_bit(capsys):
    rows, y = np.tile(X, (4, 1)), np.tile(Y, 4)
    options = {"max_features": 0.6, "random_state": 3}
    expected = BaggingRegressor(n_estimators=7, **options).fit(rows, y)
    bag = BaggingRegressor(n_estimators=3, warm_start=True, n_jobs=2, verbose=1, **options)
    bag = pickle.loads(pickle.dumps(bag.fit(rows, y))).set_params(n_estimators=7).fit(rows, y)
    assert (bag.predict(rows) == expected.predict(rows)).all()
    assert np.array_equal(bag.estimators_samples_, expected.estimators_samples_)
    assert "4/4" in capsys.readouterr().err


def test_warm_start_refuses_what_would_not_add_up():
    bag = BaggingClassifier(GaussianNB(), 3, warm_start=True).fit(IRIS, SPECIES)
    with pytest.warns(UserWarning, match="without increasing"):
        bag.fit(IRIS, SPECIES)
    with pytest.raises(ValueError, match="n_estimators=2"):
        bag.set_params(n_estimators=2).fit(IRIS, SPECIES)
    with pytest.raises(ValueError, match="same classes"):
        bag.set_params(n_estimators=4).fit(IRIS, SPECIES + 1)
    bag.fit(IRIS[::2], SPECIES[::2])
    assert list(map(len, bag.estimators_samples_)) == [150, 150, 150, 75]


def test_a_failed_fit_changes_nothing_and_a_new_one_leaves_nothing_behind():
    frame = pd.DataFrame(X, columns=list("abcde"))
    bag = BaggingRegressor(LinearRegression(), oob_score=True).fit(frame, Y)
    before = bag.predict(frame)
    with pytest.raises(ValueError, match="NaN"):
        bag.fit(np.full((80, 2), np.nan), Y)
    assert (bag.predict(frame) == before).all()
    bag.set_params(oob_score=False).fit(X, Y)
    assert not {"oob_score_", "oob_prediction_", "feature_names_in_"} & set(vars(bag))


def test_metadata_reaches_members_row_by_row():
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        BaggingRegressor(Recorder()).fit(X, Y, note=Y)
    with config_context(enable_metadata_routing=True):
        member = Recorder().set_fit_request(note=True).set_predict_request(shift=True)
        bag = BaggingRegressor(member, 2).fit(X, Y, note=list(Y))
        assert (bag[1].note_ == bag[1].y_).all()
        assert (bag.predict(X, shift=3) == 3).all()
        search = GridSearchCV(bag, {"n_estimators": [1]}, cv=GroupKFold(2))
        assert len(search.fit(X, Y, groups=np.arange(80) // 4).best_estimator_) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "tree"},
        {"estimator": GaussianNB},
        {"n_estimators": 0},
        {"max_samples": 0.0},
        {"max_features": 5},
        {"max_features": 1.5},
        {"bootstrap": "yes"},
        {"bootstrap_features": 1},
        {"oob_score": 2},
        {"warm_start": None},
        {"n_jobs": 0},
        {"random_state": -1},
        {"verbose": -1},
        {"voting": "loud"},
        {"sampling": "even"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=f"'{next(iter(options))}' parameter"):
        BaggingClassifier(**options).fit(IRIS, SPECIES)


def test_oob_needs_rows_left_out():
    with pytest.raises(ValueError, match="bootstrap=True or max_samples"):
        BaggingClassifier(bootstrap=False, oob_score=True).fit(IRIS, SPECIES)
