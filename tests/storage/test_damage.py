"""A damaged file raises ValueError, or else holds a model that kernels can safely read."""

import copy
import io
import json
import pickle
import struct
import tracemalloc
import warnings
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dendrum
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.trees.forest import LEAF
from dendrum.storage.archive import read_archive, seal, write_archive
from tests.storage.models import KINDS, answers, make_table

TABLE = make_table(20, seed=5)


@pytest.fixture(scope="module")
def files(models, path):
    found = {}
    for kind, model in models.items():
        dendrum.save(model, path)
        found[kind] = path.read_bytes()
    return found


@pytest.fixture(scope="module")
def load(path):
    def from_bytes(data):
        path.write_bytes(data)
        return dendrum.load(path)

    return from_bytes


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return json.loads(archive.read("dendrum.json")), archive.read("arrays.bin")


def resealed(header, content):
    return seal({"dendrum.json": json.dumps(header).encode(), "arrays.bin": content})


def with_array(data, route, change):
    """A file with valid checksums, one of whose arrays is changed. ``route`` leads to it."""
    header, arrays = members(data)[0], read_archive(data)[1]
    place = header["model"]["$model"]["state"]
    for name in route.split("."):
        place = place[int(name) if name.isdigit() else name]
    arrays[place["$array"]] = change(arrays[place["$array"]])
    return write_archive(header, arrays)


def setting(value, place=0):
    def change(array):
        array.flat[place] = value
        return array

    return change


def assert_safe(model):
    """What the kernels rely on, spelt out a node at a time."""
    for member in vars(model).get("estimators_", []):
        assert_safe(member)
    model = getattr(model, "best_estimator_", model)
    fitted = getattr(model, "_record", None)
    if not isinstance(fitted, FittedTrees):
        return
    forest = fitted.voter
    assert forest.n_features == len(fitted.schema.columns)
    assert forest.positions.shape == (forest.n_trees, forest.level_starts[-1])
    for index in range(forest.n_trees):
        tree = forest.select(index, index + 1)
        _, _, _, starts, columns, values = tree.statistics
        n_branches = 0
        for node, (feature, payload) in enumerate(
            zip(tree.routing().feature, tree.leaf_payloads(), strict=True)
        ):
            assert node <= 2 * n_branches
            if feature != LEAF:
                assert 0 <= feature < forest.n_features
                n_branches += 1
                continue
            assert 0 <= starts[payload] < starts[payload + 1] <= len(values) == len(columns)
            listed, every = (
                columns[starts[payload] : starts[payload + 1]].tolist(),
                range(forest.n_columns),
            )
            assert set(listed) <= set(every)
            assert listed == list(every) or (any(forest.n_classes) and len(every) > 2)
        assert len(tree.nodes) == 2 * n_branches + 1
    if leaves := getattr(fitted, "leaves", None):
        assert len(leaves.starts) == len(forest.statistics.rows) + 1
        assert sorted(leaves.starts) == list(leaves.starts)
        assert leaves.starts[-1] == len(leaves.rows)
        assert leaves.ranks.shape == leaves.targets.shape == (forest.n_columns, len(leaves.weights))
        assert {*leaves.rows, *leaves.ranks.flat} <= set(range(len(leaves.weights)))


def refuse_or_survive(load, data):
    try:
        model = load(data)
    except ValueError:
        return
    assert_safe(model)
    # A changed name or parameter makes another model, which may well refuse these rows.
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        answers(model, TABLE)


def test_a_cut_and_every_changed_byte_is_noticed(files, load):
    data = files["adaline"]
    for place in range(0, len(data), 7):
        with pytest.raises(ValueError, match="truncated"):
            load(data[:place])
    for place in range(len(data)):
        with pytest.raises(ValueError, match=r"damaged|not a Dendrum model"):
            load(data[:place] + bytes([data[place] ^ 1 << place % 8]) + data[place + 1 :])
    with pytest.raises(ValueError, match="altered"):
        load(data + b"\n")


def test_an_edit_with_an_ordinary_zip_tool_is_noticed(files, load):
    header, content = members(files["adaline"])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("dendrum.json", json.dumps(header))
        archive.writestr("arrays.bin", content)
    with pytest.raises(ValueError, match="altered"):
        load(buffer.getvalue())


def test_foreign_files_are_named_as_such(load):
    buffer = io.BytesIO()
    np.savez(buffer, x=np.arange(3))
    for data in (b"a,b\n1,2\n", buffer.getvalue()):
        with pytest.raises(ValueError, match=r"model\.dendrum.* is not a Dendrum model file"):
            load(data)
    with pytest.raises(ValueError, match="pickle"):
        load(pickle.dumps(dendrum.Adaline()))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 3', '"format": 4', "format 4"),
        ('"Adaline"', '"Booster"', "class 'Booster'"),
        ('"epochs"', '"eons"', "parameter 'eons'"),
        ('"notes": {}', '"notes": {"$novelty": 1}', "novelty"),
    ],
)
def test_a_newer_file_asks_for_a_newer_version(files, load, old, new, cause):
    header, content = members(files["adaline"])
    with pytest.raises(ValueError, match=f"newer version.*{cause}"):
        load(resealed(json.loads(json.dumps(header).replace(old, new)), content))


@pytest.mark.parametrize(
    ("kind", "route", "change", "cause"),
    [
        ("forest_classifier", "trees.cuts.feature", setting(6), "'feature'.*out of range"),
        ("forest_classifier", "trees.cuts.feature", setting(-1), "'feature'.*out of range"),
        ("forest_classifier", "trees.cuts.picks", setting(10**6), "'picks'.*out of range"),
        ("forest_classifier", "trees.cuts.picks", np.zeros_like, "table"),
        ("forest_classifier", "trees.cuts.threshold.plain", setting(np.nan), "threshold"),
        ("forest_classifier", "trees.is_branch", np.flip, "lacks some of its nodes"),
        ("forest_classifier", "trees.positions", setting(5), "position"),
        ("forest_classifier", "trees.positions", lambda array: array[1:], "'positions'"),
        ("forest_classifier", "trees.records.columns", setting(3), "'columns'.*out of range"),
        ("forest_classifier", "trees.records.columns", np.zeros_like, "out of order"),
        ("forest_classifier", "trees.records.weight", setting(np.nan), "empty"),
        ("forest_classifier", "trees.records.picks", lambda array: array[1:], "records"),
        ("forest_classifier", "calibration.scores", lambda array: array[1:], "'coverages'"),
        ("quantile_forest", "leaves.rows", setting(60), "'rows'.*out of range"),
        ("quantile_forest", "leaves.ranks", setting(-1), "'ranks'.*out of range"),
        ("quantile_forest", "leaves.sizes", setting(59), "'rows'.*shape"),
        ("bagging_regressor", "features.0", setting(6), "'features'.*out of range"),
        ("perceptron", "lags", lambda array: array[1:], "'lags'"),
        ("adaline", "units", lambda array: array[:, 1:], "'units'"),
        ("adaline", "coef", lambda array: array.astype(np.float32), "'coef'"),
    ],
)
def test_valid_checksums_do_not_excuse_bad_contents(files, load, kind, route, change, cause):
    with pytest.raises(ValueError, match=f"damaged: .*{cause}"):
        load(with_array(files[kind], route, change))


def test_each_output_needs_a_class_in_each_leaf(load, path):
    dendrum.save(dendrum.DecisionTreeClassifier().fit([[0], [1]], [[0, 0], [1, 1]]), path)
    header, content = members(path.read_bytes())
    header["model"]["$model"]["state"]["classes"] = [{"$objects": [0, 1, 2]}, {"$objects": [0]}]
    with pytest.raises(ValueError, match="no class for an output"):
        load(resealed(header, content))


def test_two_class_leaves_must_list_both_columns(load, path):
    # Leaves of three classes are sparse, and none of these has the third.
    tree = dendrum.DecisionTreeClassifier(class_weight={0: 1, 1: 1, 2: 0})
    dendrum.save(tree.fit([[0], [1], [2]], [0, 1, 2]), path)
    header, content = members(path.read_bytes())
    header["model"]["$model"]["state"]["classes"] = [{"$objects": [0, 1]}]
    with pytest.raises(ValueError, match="lacks a column"):
        load(resealed(header, content))


def test_declared_sizes_are_checked_before_anything_is_allocated(files, load):
    header, content = members(files["forest_regressor"])
    huge = [copy.deepcopy(header) for _ in range(5)]
    huge[3]["notes"] = {"a": {"$tuple": {"$range": [0, 10**8, 1]}}}
    huge[4]["notes"] = {"$dict": [{"$range": [0, 10**8, 1]}]}
    huge[0]["arrays"][0]["shape"] = [10**9]
    huge[1]["arrays"][0].update(dtype="<U100000000", planes=400_000_000)
    huge[2]["model"]["$model"]["state"]["trees"]["n_outputs"] = 10**9
    padded = bytearray(seal({"dendrum.json": b"{}", "arrays.bin": b""}))
    struct.pack_into("<I", padded, padded.index(b"PK\1\2") + 24, 2**31)
    tracemalloc.start()
    try:
        for data in (*(resealed(one, content) for one in huge), padded):
            with pytest.raises(ValueError, match="damaged"):
                load(data)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_endless_nesting_is_refused(load):
    with pytest.raises(ValueError, match="damaged"):
        load(seal({"dendrum.json": b"[" * 100_000, "arrays.bin": b""}))


@settings(max_examples=150)
@given(st.sampled_from(KINDS), st.randoms(use_true_random=True))
def test_any_change_to_an_array(files, load, kind, random):
    header, arrays = members(files[kind])[0], read_archive(files[kind])[1]
    place = random.randrange(len(arrays))
    array = arrays[place]
    if array.size and array.dtype.kind in "bif" and random.random() < 0.8:
        extremes = [np.nan, np.inf, 1e308] if array.dtype.kind == "f" else [2**31 - 1, -(2**31)]
        value = random.choice([-1, 0, 1, 2, array.max() + 1, array.size, *extremes])
        array.flat[random.randrange(array.size)] = np.array(value).astype(array.dtype)
    else:
        longer = np.concatenate([array, array]) if array.ndim else array
        arrays[place] = random.choice(
            [array.ravel()[1:], longer, array[None], array.T, random.choice(arrays)]
        )
    refuse_or_survive(load, write_archive(header, arrays))


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


@settings(max_examples=150)
@given(st.sampled_from(KINDS), st.randoms(use_true_random=True))
def test_any_change_to_the_header(files, load, kind, random):
    header, content = members(files[kind])
    places = list(places_in(header))
    (owner, key), (other, other_key) = random.choice(places), random.choice(places)
    junk = [None, True, -1, 0, 1, 2, 10**30, 0.5, "", "|O", [], {}, {"$range": [0, 10**12, 1]}]
    owner[key] = random.choice([*junk, *[copy.deepcopy(other[other_key])] * 4])
    if random.random() < 0.1:
        del owner[key]
    refuse_or_survive(load, resealed(header, content))
