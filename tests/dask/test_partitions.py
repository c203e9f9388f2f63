"""A collection within the budget must give the local forest, however it is cut."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

from dendrum import RandomForestClassifier, RandomForestRegressor
from dendrum.dask import _partitions, fit
from tests.dask.clusters import assert_same_trees, cut, from_pieces, make_frame

X, y = make_frame(300)
FOREST = RandomForestClassifier(4, random_state=0)


def test_partitions_that_are_sorted_empty_or_without_weight(client):
    order = np.lexsort((X["town"], y))
    rows, labels, ends = X.iloc[order], y.iloc[order], [0, 10, 10, 150, 299]
    weights = pd.Series(np.arange(300) // 10 % 3, rows.index)
    groups = pd.Series([f"g{i % 70}" for i in range(300)], rows.index)
    local = RandomForestClassifier(30, oob_score=True, random_state=0)
    local.fit(rows, labels, weights, groups)
    extras = {"sample_weight": cut(weights, ends), "groups": cut(groups, ends)}
    remote = fit(clone(local), cut(rows, ends), cut(labels, ends), client, **extras)
    assert_same_trees(remote, local)
    assert remote.classes_.tolist() == ["low", "mid", "top"]
    assert remote._record.draw.digest == local._record.draw.digest
    np.testing.assert_array_equal(remote.oob_decision_function_, local.oob_decision_function_)


@pytest.mark.parametrize(
    "labels",
    [y, y.tolist(), cut(y, [7, 7, 250]), da.from_array(y.to_numpy(str), [(10, 20, 270)])],
    ids=["series", "list", "other partitions", "other chunks"],
)
def test_y_may_be_in_memory_or_cut_otherwise(client, labels):
    remote = fit(clone(FOREST), cut(X, [0, 200]), labels, client)
    assert_same_trees(remote, clone(FOREST).fit(X, y))


def test_columns_of_one_parquet_table_stay_together(client, tmp_path):
    for number in range(6):
        X.assign(label=y)[50 * number : 50 * number + 50].to_parquet(tmp_path / f"{number}.parquet")
    table = dd.read_parquet(tmp_path)
    remote = fit(clone(FOREST), table.drop(columns="label"), table["label"], client)
    assert_same_trees(remote, clone(FOREST).fit(X, y))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_arrays_in_any_blocks_with_several_outputs(client, kind):
    rows, values = X[["a", "c"]].to_numpy().clip(0), X[["c", "a"]].to_numpy()
    local = RandomForestRegressor(4, random_state=0).fit(kind(rows), values)
    blocks = da.from_array(rows, (70, 1)).rechunk({1: -1 if kind is sparse.csr_matrix else 1})
    remote = fit(clone(local), blocks.map_blocks(kind), da.from_array(values, (100, 1)), client)
    assert_same_trees(remote, local)


def test_a_column_with_no_values_in_a_partition_takes_the_type_of_the_others(client):
    def sizes(*levels):
        return pd.Categorical(levels[-2:], levels, ordered=True)

    days = pd.to_datetime(["2024-01-01", "2024-02-01"])
    pieces = [
        pd.DataFrame({"word": np.nan, "day": None, "size": sizes("S", "L"), "n": [1, 2]}),
        pd.DataFrame({"word": ["b", "a"], "day": days, "size": sizes("S", "M", "L"), "n": None}),
    ]
    forest = fit(clone(FOREST), from_pieces(pieces), [0, 1, 0, 1], client)
    assert [(column.kind, column.levels) for column in forest._record.schema.columns] == [
        ("categorical", ("a", "b")),
        ("datetime", ()),
        ("categorical", ("S", "M", "L")),
        ("numeric", ()),
    ]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([1.5, 2], ["a", "b"], "partition 1: Column 'x' is categorical, but numeric in earlier"),
        ([1.5, 2], [1, np.inf], "partition 1: X contains infinity in column 'x'"),
        (
            pd.Categorical(["a", "b"], ["a", "b"], ordered=True),
            pd.Categorical(["a", "b"], ["b", "a"], ordered=True),
            "Column 'x' orders its categories otherwise",
        ),
    ],
)
def test_a_fault_names_its_partition_and_column(client, first, second, message):
    rows = from_pieces([pd.DataFrame({"x": first}), pd.DataFrame({"x": second})])
    with pytest.raises(ValueError, match=message):
        fit(clone(FOREST), rows, [0, 1, 0, 1], client)


def test_tables_that_cannot_be_learnt_from(client):
    rows, forest = cut(X, [100]), clone(FOREST)
    with pytest.raises(ValueError, match="X has 300 rows, but y has 299"):
        fit(forest, rows, y[1:], client)
    with pytest.raises(ValueError, match=r"partition 0: .*X has 100 rows, but y has 99"):
        fit(forest, rows, cut(y, [99]), client)
    with pytest.raises(ValueError, match="y is None"):
        fit(forest, rows, None, client)
    with pytest.raises(TypeError, match=r"y must hold values, not a name: pass table\['a'\]"):
        fit(forest, rows, "a", client)
    with pytest.raises(ValueError, match="Every sample_weight is zero"):
        fit(forest, rows, y, client, sample_weight=np.zeros(300))
    with pytest.raises(ValueError, match="X is empty"):
        fit(forest, cut(X[:0], [0]), cut(y[:0], [0]), client)
    with pytest.raises(TypeError, match="not Series"):
        fit(forest, rows["a"], y, client)


@pytest.mark.parametrize("n_sampled", [50_000, 200])
def test_columns_are_read_by_the_rules_of_a_local_fit(client, monkeypatch, n_sampled):
    monkeypatch.setattr(_partitions, "_SAMPLE_ROWS", n_sampled)
    steps = np.arange(300)
    rows = pd.DataFrame(
        {
            "customer_id": steps + 1000,
            "amount": X["c"].round(3).astype(str),
            "mail": [f"user{step}@example.org" for step in steps],
            "pool": np.where(steps < 150, ["None", "Small"] * 150, ["Large", "None"] * 150),
            "town": X["town"].mask(steps % 7 == 0),
        }
    )
    with pytest.warns(UserWarning, match="left out.*customer_id.*mail"):
        remote = fit(clone(FOREST), cut(rows, [150]), y, client)
    with pytest.warns(UserWarning, match="left out"):
        local = clone(FOREST).fit(rows, y)
    assert remote._record.schema == local._record.schema
    assert_same_trees(remote, local)
