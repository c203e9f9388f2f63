import json

import numpy as np
import pandas as pd
import pytest

import dendrum
from dendrum.cli import main
from tests.dask.clusters import assert_same_trees, make_frame

X, y = make_frame(6000)
TABLE = X.assign(
    id=[f"row{number}" for number in range(6000)],
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(6000) % 50, "D"),
    label=y.mask(np.arange(6000) % 100 == 0),
).sort_values(["label", "town"], ignore_index=True)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_parquet("whole.parquet")
    for number, rows in enumerate([TABLE[:2500], TABLE[:0], TABLE[2500:]]):
        rows.to_parquet(f"part-{number}.parquet", index=False, row_group_size=1000)


@pytest.fixture
def run(capsys):
    def run(line, *more, status=0):
        assert main([*line.split(), *more]) == status
        return capsys.readouterr()

    return run


@pytest.fixture
def remote(client):
    return "--scheduler", client.scheduler.address


def test_a_pattern_gives_the_model_and_summary_of_one_local_file(files, run, remote):
    common = "--target label --trees 12 --json"
    local = run(f"fit whole.parquet {common} -o local")
    found = run(f"fit part-*.parquet {common} -o remote", *remote)
    assert json.loads(found.out) == json.loads(local.out)
    assert "12/12" in found.err
    assert_same_trees(dendrum.load("remote"), dendrum.load("local"))


def test_a_folder_stands_for_its_parquet_files(files, run, remote, tmp_path):
    (tmp_path / "whole.parquet").rename(tmp_path / "_SUCCESS")
    found = run("fit . --target label --trees 4 --json", *remote)
    assert json.loads(found.out)["rows"] == 5940


@pytest.mark.parametrize("budget", ["", "--memory-budget 1GB"])
def test_columns_that_only_the_names_of_folders_hold_are_read(files, run, remote, budget):
    table = TABLE.assign(town=TABLE["town"].replace({"Ulm": "Neu-Ulm/Süd", "Hof": None}))
    table.to_parquet("run=1", partition_cols=["label", "town"], index=False)
    found = run(f"fit run=1 --target label --trees 10 --json -o model {budget}", *remote)
    summary = json.loads(found.out)
    assert (summary["rows"], summary["ignored"]) == (5940, {"id": "identifier"})
    known = table.dropna(subset="label")
    assert dendrum.load("model").score(known, known["label"]) > 0.98


def test_workers_are_started_for_any_kind_of_file(files, run):
    TABLE[::20].to_csv("few.csv", index=False)
    run("fit few.csv --target label --trees 4 -o local")
    run("fit few.csv --target label --trees 4 -o remote --workers 1")
    assert_same_trees(dendrum.load("remote"), dendrum.load("local"))


def test_the_workers_read_files_just_as_a_local_fit_does(files, run, remote):
    TABLE.assign(
        label=TABLE["label"].map({"low": 1, "mid": 2, "top": 3}),
        flag=TABLE["c"] > 0,
        weight=np.arange(6000) % 3,
        family=np.arange(6000) % 500,
    ).to_parquet("whole.parquet")
    line = "fit whole.parquet --target label --weights weight --groups family --trees 8 --json"
    local = json.loads(run(f"{line} -o local").out)
    found = json.loads(run(f"{line} -o remote --memory-budget 1GB", *remote).out)
    assert found | {"warnings": []} == local | {"warnings": []}
    assert_same_trees(dendrum.load("remote"), dendrum.load("local"))


def test_files_past_the_budget_are_learnt_from_samples(files, run, remote):
    line = "fit part-*.parquet --target label --trees 20 --json -o model --memory-budget 500kB"
    found = run(line, *remote)
    summary = json.loads(found.out)
    assert "each tree learnt from a random" in found.err
    assert (summary["rows"], summary["dropped_rows"]) == (5940, 60)
    assert summary["classes"] == ["low", "mid", "top"]
    assert summary["ignored"] == {"id": "identifier"}
    assert summary["features"]["day"] == "datetime"
    rows, labels = make_frame(3000, seed=1)
    rows.assign(day=TABLE["day"], label=labels).to_csv("new.csv", index=False)
    tested = json.loads(run("evaluate model new.csv --json").out)
    assert tested["score"] > 0.85
    assert summary["score"] == pytest.approx(tested["score"], abs=0.03)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("part-*.parquet", "needs --workers N or --scheduler"),
        ("whole.parquet --memory-budget 1GB", "--memory-budget needs --workers"),
        ("whole.parquet --workers 1 --model tree", "--workers doesn't apply to --model tree"),
        ("whole.parquet --workers 1 --tune", "can't go with --workers"),
        ("empty --workers 1", "has no Parquet files"),
        ("none-*.parquet --workers 1", "No file matches"),
        ("whole.parquet --workers 1 --memory-budget 1MB --report r.html", "--report needs"),
        ("*.parquet --workers 1", "has a column 'a'"),
    ],
)
def test_a_mistake_is_told_before_any_cluster_starts(files, run, tmp_path, line, message):
    (tmp_path / "empty").mkdir()
    TABLE.drop(columns="a").to_parquet("short.parquet")
    assert message in run(f"fit {line} --target label", status=1).err
