import copy
import errno
import os
import pickle
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from sklearn import ensemble
from sklearn.datasets import load_diabetes, load_digits
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import dendrum
from dendrum.model.stored import compaction, forests
from dendrum.model.stored.fields import Fields
from dendrum.model.stored.fractions import as_fractions, from_fractions
from dendrum.model.stored.registry import KINDS as RECORDS
from dendrum.model.stored.registry import MODELS, find_class, find_record_class
from dendrum.storage import archive, load_with_notes
from tests.storage.models import KINDS, answers, assert_same, make_table, rows_for

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = np.arange(8.0).reshape(4, 2), [0, 1, 0, 1]


def test_every_estimator_has_a_kind_and_a_sample(models):
    public = [getattr(dendrum, name) for name in dendrum.__all__]
    stored = set(map(find_class, MODELS))
    assert {kind for kind in public if hasattr(kind, "fit")} <= stored
    assert {type(model) for model in models.values()} == stored
    assert {find_record_class(kind).kind for kind in MODELS.values()} == RECORDS.keys()
    assert models.keys() == set(KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_lost(models, reload, path, kind):
    model, table = models[kind], make_table(seed=5)
    loaded = reload(model)
    assert_same(loaded, model)
    assert answers(loaded, table) == answers(model, table)
    assert answers(pickle.loads(pickle.dumps(loaded)), table) == answers(model, table)
    first = path.read_bytes()
    dendrum.save(loaded, path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1 / 3, 1e140])
def test_extreme_numbers_keep_their_bits(reload, scale):
    random = np.random.default_rng(0)
    features, y, weights = random.normal(size=(50, 2)), random.normal(size=50), random.random(50)
    model = dendrum.RandomForestRegressor(2, min_samples_leaf=2, random_state=0)
    model.fit(features * scale, y * scale, weights * scale * 1e20)
    assert_same(reload(model), model)


def test_equal_hashes_lose_nothing(models, reload, monkeypatch):
    model, real_hash = models["forest_classifier"], compaction.hash_items
    for module in (compaction, forests):
        monkeypatch.setattr(module, "hash_items", lambda fields: real_hash(fields) % 3)
    assert_same(reload(model), model)
    # These leaves differ only past their first entry, where the hash alone tells them apart.
    model = dendrum.DecisionTreeClassifier().fit([[0], [0], [1], [1]], [0, 1, 0, 2])
    for module in (compaction, forests):
        monkeypatch.setattr(module, "hash_items", lambda fields: real_hash(fields) * 0)
    assert_same(reload(model), model)


@given(arrays.arrays(float, (2, 30)))
def test_any_floats_survive_as_fractions(pair):
    numbers, weights = pair
    groups = np.arange(30, dtype=np.int32) % 3
    stored = as_fractions(numbers, weights, 10 ** np.arange(4), groups)
    assert from_fractions(Fields(stored), weights, groups).tobytes() == numbers.tobytes()


@given(
    arrays.arrays(
        st.sampled_from(
            ["?", "i1", "u1", ">i2", "i4", "i8", "u8", "f2", ">f8", "U3", "S2", "M8[ns]"]
        ),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=9),
    )
)
def test_any_array_survives_the_container(array):
    _, [found] = archive.read_archive(archive.write_archive({}, [array.T]))
    assert_same(found, array.T.astype(array.dtype.newbyteorder("=")))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([2**64 - 1, 0], np.uint64),
        np.array([-1, 1], np.float32),
        np.array([b"a\0b", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        *(
            np.array(pair, object)
            for pair in [
                ["$array", "\ud800\0"],
                [1, "1"],
                [np.str_("a"), b"b"],
                [10**30, -(10**30)],
                [date(2020, 1, 1), time(12, 30)],
                [datetime(2020, 1, 1, tzinfo=UTC), timedelta(-1, 2, 3)],
                [Decimal("1.50"), Decimal(2)],
            ]
        ),
    ],
)
def test_labels_keep_their_type(reload, labels):
    model = dendrum.DecisionTreeClassifier(class_weight={labels.item(0): np.float32(2)}).fit(
        X, labels[Y]
    )
    assert_same(reload(model), model)


def test_parameters_in_other_containers_keep_their_meaning(reload):
    table = make_table()
    model = dendrum.DecisionTreeClassifier(
        class_weight=Counter({False: 1, True: 3}),
        categorical_features=table.columns[2:4],
        monotonic_cst=pd.Series([0] * 6),
        max_depth=np.int8(3),
        random_state=0,
    ).fit(table, table["real"] > table["price"])
    assert_same(
        reload(model).fit(table, table["real"] > table["price"])._record.trees, model._record.trees
    )


@pytest.mark.parametrize(
    "random",
    [
        np.random.RandomState(1),
        np.random.RandomState(np.random.PCG64(1)),
        *(
            np.random.Generator(getattr(np.random, name)(1))
            for name in ("PCG64", "MT19937", "Philox", "SFC64")
        ),
    ],
)
def test_a_random_generator_goes_on_where_it_was(reload, random):
    loaded = reload(dendrum.RandomForestClassifier(1, random_state=random).fit(X, Y))
    assert type(loaded.random_state) is type(random)
    assert loaded.random_state.random(3).tolist() == random.random(3).tolist()


def test_learning_goes_on_after_loading(models, reload):
    table = make_table()
    for kind in ("perceptron", "adaline"):
        pair = copy.deepcopy(models[kind]), reload(models[kind])
        for model in pair:
            model.partial_fit(rows_for(model, table), np.resize(model.classes_, len(table)))
        assert_same(*pair)
    for kind in ("extra_trees_classifier", "bagging_regressor"):
        pair = copy.deepcopy(models[kind]), reload(models[kind])
        for model in pair:
            model.set_params(warm_start=True, n_estimators=5).fit(table, table["real"] > 0)
        assert answers(pair[0], table) == answers(pair[1], table)


def test_members_trimmed_forests_and_changed_parameters(models, reload):
    table = make_table()
    member = models["forest_classifier"][1]
    assert_same(reload(member), member)
    trimmed = copy.copy(models["quantile_forest"])
    trimmed.estimators_ = trimmed.estimators_[:2]
    assert (
        reload(trimmed).predict(table, "mean").tolist() == trimmed.predict(table, "mean").tolist()
    )
    for kind, voting in [("extra_trees_classifier", "soft"), ("forest_classifier", "hard")]:
        changed = copy.copy(models[kind]).set_params(voting=voting)
        assert answers(reload(changed), table) == answers(changed, table)


def test_bags_of_forests_of_unnamed_columns(reload):
    model = dendrum.BaggingClassifier(dendrum.RandomForestClassifier(2), 2).fit(X, Y)
    assert_same(reload(model), model)


def test_notes_come_back(models, path):
    notes = {"$model": {"a": [1, None, float("inf")]}, "model": (1, {2}), "": {}}
    dendrum.save(models["adaline"], path, notes=notes)
    assert load_with_notes(path)[1] == notes
    dendrum.save(models["adaline"], str(path))
    assert load_with_notes(path)[1] == {}


class OwnTree(dendrum.DecisionTreeClassifier):
    pass


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (
            dendrum.BaggingClassifier(KNeighborsClassifier(1), 2),
            "KNeighborsClassifier in 'estimator'",
        ),
        (make_pipeline(dendrum.DecisionTreeClassifier()), "Pipeline.*only Dendrum's own"),
        (OwnTree(), "OwnTree"),
        (
            dendrum.RandomForestClassifier(50, oob_score=lambda *_: 1.0, random_state=0),
            "'oob_score'.*no code",
        ),
    ],
)
def test_what_the_file_cannot_hold_is_refused(tmp_path, model, cause):
    with pytest.raises(ValueError, match=cause):
        dendrum.save(model.fit(X, Y), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_misuse_is_refused(models, path):
    with pytest.raises(NotFittedError):
        dendrum.save(dendrum.RandomForestClassifier(), path)
    with pytest.raises(TypeError, match="model and then a path"):
        dendrum.save(path, models["adaline"])
    with pytest.raises(FileNotFoundError):
        dendrum.load(path.with_name("absent"))
    with pytest.raises(ValueError, match="Interval in 'classes'"):
        dendrum.save(dendrum.DecisionTreeClassifier().fit(X, pd.cut(pd.Series(Y), 2)), path)
    edited = copy.copy(models["adaline"])
    edited.coef_ = np.zeros(7)
    with pytest.raises(ValueError, match=r"can't be saved.*'coef'"):
        dendrum.save(edited, path)


def test_a_full_disk_leaves_the_old_file_whole(models, tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model"
    dendrum.save(models["adaline"], path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        dendrum.save(models["perceptron"], path)
    assert list(tmp_path.iterdir()) == [path]
    assert_same(dendrum.load(path), models["adaline"])


@pytest.mark.parametrize("leaf", [1, 5])
@pytest.mark.parametrize(
    ("name", "read", "ratio"),
    [("RandomForestClassifier", load_digits, 20), ("RandomForestRegressor", load_diabetes, 10)],
)
def test_files_are_far_smaller_than_scikit_learns_pickles(path, name, read, ratio, leaf):
    table = read(return_X_y=True, **({"scaled": False} if read is load_diabetes else {}))
    ours, theirs = (
        getattr(library, name)(30, min_samples_leaf=leaf, random_state=0).fit(*table)
        for library in (dendrum, ensemble)
    )
    dendrum.save(ours, path)
    assert len(pickle.dumps(theirs)) > ratio * path.stat().st_size


def test_many_classes_take_little_room(path):
    random = np.random.default_rng(0)
    forest = dendrum.RandomForestClassifier(10, random_state=0)
    dendrum.save(forest.fit(random.random((2000, 5)), random.integers(100, size=2000)), path)
    assert path.stat().st_size < 300_000
