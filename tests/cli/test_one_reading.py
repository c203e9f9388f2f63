"""A model reads a table in one way, whether the command line or Python fitted it or asks it."""

import warnings
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dendrum
from dendrum.cli.dataset import Roles, read_data_file
from dendrum.schema.targets import encode_groups
from dendrum.tables.options import Options

N_VALUES = 8
STEPS = range(N_VALUES)


class Kind(NamedTuple):
    """Eight values of a column, as Python holds them and as a text file writes them."""

    values: list
    cells: list
    dtype: str | None = None
    gap: str = ""
    options: dict = {}  # noqa: RUF012


def written(values, write=str, **more):
    return Kind(values, list(map(write, values)), **more)


DAYS = [datetime(1955 + 9 * i, 1 + i, 13 - i) for i in STEPS]
AMOUNTS = [950.5 + 125.25 * i for i in STEPS]
WAITS = [timedelta(hours=7 * i, minutes=20) for i in STEPS]
CATEGORICAL = {"kinds": {"a": "categorical"}}
KINDS = {
    "floats": written(AMOUNTS),
    "blanks": written(AMOUNTS, gap=" "),
    "words for gaps": written([3 * i for i in STEPS], gap="?"),
    "a marker": written([3 * i for i in STEPS], gap="-999", options={"missing": ["-999"]}),
    "strays": written(AMOUNTS, gap="12 - 14", options={"kinds": {"a": "numeric"}}),
    "decimals": written([Decimal(i) / 10 for i in STEPS]),
    "decimal commas": written(AMOUNTS, lambda x: f"{x:_.2f}".replace(".", ",").replace("_", ".")),
    "money": written(AMOUNTS, "${:,.2f}".format),
    "booleans": written([i % 2 == 0 for i in STEPS], lambda x: str(x).upper(), dtype="boolean"),
    "labels": written([f"St {letter}" for letter in "abcdefgh"], " {} ".format, gap="?"),
    "ordered": written(list("hgfedcba"), dtype="category"),
    "padded codes": written([f"{20 + 15 * i:03}" for i in STEPS], options=CATEGORICAL),
    "integer codes": written([89000 + 7 * i for i in STEPS], dtype="category", options=CATEGORICAL),
    "ISO dates": written(DAYS),
    "day first": written(DAYS, "{:%d/%m/%Y}".format),
    "short years": written(DAYS, "{:%m/%d/%y}".format),
    "zones": written([day.replace(tzinfo=UTC) for day in DAYS], datetime.isoformat),
    "a marker date": written(DAYS, gap="1900-01-01", options={"missing": ["1900-01-01"]}),
    "times of day": written([time(3 * i, 7 * i) for i in STEPS], "{:%H:%M}".format),
    "durations": written(WAITS, dtype="m8[s]"),
    "durations in words": written(WAITS, lambda x: f"{x // timedelta(hours=1)}h 20m"),
}
FILES = {"t.csv": ",", "t.txt": ";", "t.tsv": "\t", "t.xlsx": None, "t.parquet": None}


def tables(kind, picks):
    """The rows with these values, typed and as text. The target tells each value, and a gap."""
    values = [None if pick is None else kind.values[pick] for pick in picks]
    cells = [kind.gap if pick is None else kind.cells[pick] for pick in picks]
    rest = {"b": 1.0, "y": [-1.5 if v is None else kind.values.index(v) + 0.5 for v in values]}
    typed = pd.DataFrame({"a": pd.Series(values, dtype=kind.dtype), **rest})
    return typed, pd.DataFrame({"a": cells, **rest})


def write(path, typed, text):
    if path.endswith(".parquet"):
        typed.to_parquet(path)
    elif path.endswith(".xlsx"):
        text.to_excel(path, index=False)
    else:
        text.to_csv(path, index=False, sep=FILES[path])


def fit(door, kind, path, run):
    typed, text = tables(kind, [*STEPS, None] * 3)
    write(path, typed, text)
    if door == "command":
        flags = [f"--missing={marker}" for marker in kind.options.get("missing", ())]
        flags += [f"--{how} {name}" for name, how in kind.options.get("kinds", {}).items()]
        result = run(f"fit {path} --target y --model tree --folds 2 -q -o m {' '.join(flags)}")
        assert result.status == 0, result.err
        return
    frame = typed if door == "frame" else dendrum.read_table(path, **kind.options)
    dendrum.save(dendrum.DecisionTreeRegressor().fit(frame[["a", "b"]], frame["y"]), "m")


@pytest.mark.parametrize("name", KINDS)
@settings(
    max_examples=5, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    door=st.sampled_from(["command", "read_table", "frame"]),
    training=st.sampled_from(list(FILES)),
    new=st.sampled_from(list(FILES)),
    picks=st.lists(st.none() | st.sampled_from(STEPS), min_size=1, max_size=4),
    repeats=st.sampled_from([1, 40]),
)
def test_either_door_fits_and_both_predict(run, name, door, training, new, picks, repeats):
    kind = KINDS[name]
    # A model that never saw the text can't know how it is written, unless the cells show it.
    saw_text = door != "frame" and training != "t.parquet"
    if not saw_text and name in ("a marker", "a marker date", "strays", "money"):
        kind = kind._replace(gap="", cells=list(map(str, kind.values)))
    typed, text = tables(kind, [0, *picks] * repeats)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dendrum.DataWarning)
        fit(door, kind, training, run)
        write(new, typed, text)
        text.to_csv("plain.csv", index=False)
        model, expected = dendrum.load("m"), typed["y"].tolist()
        forms = {
            "typed": typed,
            "text": text,
            "read_csv": pd.read_csv("plain.csv"),
            "polars": pl.from_pandas(typed),
            "dicts": typed.to_dict("records"),
            "dicts of text": text.to_dict("records"),
        }
        if name in ("times of day", "durations"):
            forms["read_table"] = dendrum.read_table(new, **kind.options)
            assert model.predict(forms["read_table"].iloc[-1])[0] == expected[-1]
        for form, X in forms.items():
            assert model.predict(X).tolist() == expected, form
    assert run(f"predict m {new} -q").frame["prediction"].tolist() == expected


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_a_duration_may_change_its_unit(run, unit):
    fit("command", KINDS["durations"], "t.parquet", run)
    typed, _ = tables(KINDS["durations"], STEPS)
    typed.astype({"a": f"m8[{unit}]"}).to_parquet("new.parquet")
    assert run("predict m new.parquet").frame["prediction"].tolist() == typed["y"].tolist()


def test_labels_with_points_leave_the_decimal_mark_alone(run):
    rows = "".join(f"1.{n}00;3.{n % 2 + 1};{n},5\n" for n in STEPS)
    Path("t.csv").write_text("count;version;y\n" + rows * 3)
    run("fit t.csv --target y --model tree --folds 2 --decimal , --categorical version -o m")
    Path("new.csv").write_text("count;version\n1.200;3.1\n1.500;3.2\n")
    assert run("predict m new.csv").frame["prediction"].tolist() == [2.5, 5.5]


@pytest.mark.parametrize("codes", [["1.1", "1.10"], ["020", "20"], [f"{10**18}", f"{10**18 + 1}"]])
def test_a_number_that_may_be_either_of_two_codes_gets_a_warning(codes):
    tree = dendrum.DecisionTreeClassifier().fit(
        pd.DataFrame({"a": codes}, dtype="category"), [0, 1]
    )
    with pytest.warns(dendrum.DataWarning, match="unseen"):
        tree.predict({"a": float(codes[1])})


def test_a_marker_holds_in_arrays_too(run):
    fit("command", KINDS["a marker"], "t.csv", run)
    for n_rows in (1, 50):
        assert dendrum.load("m").predict(np.array([[-999, 1]] * n_rows))[0] == -1.5


def test_a_marker_that_the_user_put_back_is_a_value(run):
    write("t.csv", *tables(KINDS["a marker"], [*STEPS, None] * 3))
    frame = dendrum.read_table("t.csv", missing=["-999"]).fillna(-999)
    model = dendrum.DecisionTreeRegressor().fit(frame[["a"]], frame["y"])
    assert model.predict(frame).tolist() == frame["y"].tolist()


def test_strays_in_new_data_are_counted_or_refused(run):
    fit("command", KINDS["floats"], "t.csv", run)
    Path("new.csv").write_text("a,b\n" + "".join(f"{n} or so,1\n950.5,1\n" for n in range(9)))
    assert "--numeric a to treat them as missing" in run("predict m new.csv").error
    result = run("predict m new.csv --numeric a")
    assert result.frame["prediction"].tolist() == [-1.5, 0.5] * 9
    assert "9 cells that are not numbers" in result.err
    assert "can't be read as datetime" in run("predict m new.csv --datetime a").error
    with pytest.raises(ValueError, match=r"'a'.*'0 or so'"):
        dendrum.load("m").predict(pd.read_csv("new.csv"))
    fit("command", KINDS["strays"], "t.csv", run)
    with pytest.warns(dendrum.DataWarning, match=r"9 row\(s\) of column 'a'"):
        dendrum.load("m").predict(pd.read_csv("new.csv"))


def test_a_unit_that_training_lacked_is_removed_on_request(run):
    fit("command", KINDS["floats"], "t.csv", run)
    tables(KINDS["money"], STEPS)[1].to_csv("new.csv", index=False)
    assert "--numeric a to read them without the '$'" in run("predict m new.csv").error
    assert run("predict m new.csv --numeric a").frame["prediction"].tolist() == [
        step + 0.5 for step in STEPS
    ]


@pytest.mark.parametrize("first", [1234567890123456700, 2**63 + 5, 10**25])
def test_long_identifiers_are_separate_groups(tmp_path, first):
    ids = [first + row // 3 for row in range(300)]
    rows = "".join(f"{group},{row % 7},{row % 2}\n" for row, group in enumerate(ids))
    (tmp_path / "t.csv").write_text("patient,x,y\n" + rows)
    dataset = read_data_file(tmp_path / "t.csv", Options(), Roles("y", groups="patient")).data
    assert dataset.groups.tolist() == [row // 3 for row in range(300)]
    assert encode_groups([7, *ids], 301).max() == 100


@pytest.mark.parametrize("flags", ["", "--drop id"])
def test_several_rows_for_each_id_get_advice_on_groups(run, flags):
    random = np.random.default_rng(0)
    ids = np.arange(400) // 5 + 100
    frame = pd.DataFrame(
        {"id": ids, "x": random.random(400), "y": random.integers(2, size=500)[ids]}
    )
    frame.to_csv("t.csv", index=False)
    advice = run(f"fit t.csv --target y --trees 20 -q {flags}").err
    assert advice.count("Many rows share their “id”") == 1
    assert "--groups" in advice
    assert "--drop" not in advice
    assert "identifier" not in run("fit t.csv --target y --trees 20 -q --groups id").err
