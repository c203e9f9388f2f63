import json

import numpy as np
import pandas as pd
import pytest

from dendrum import read_table
from dendrum.tables.options import Options
from dendrum.tables.training import read_training
from tests.tables.messages import notes, refused


@pytest.fixture
def read(save):
    """Read some cells as a column beside a plain one."""

    def read_cells(cells, name="v", separator=",", target=None, task=None, **options):
        rows = [f'"{cell}"{separator}{row % 3 + 5}' for row, cell in enumerate(cells)]
        path = save("\n".join([f"{name}{separator}other", *rows]))
        return read_training(path, Options(**options), target, task)

    return read_cells


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-7", "?"],
        ["+1.2345E+3", "-7.", "n/a"],
        ["1,234.5", "(7)", "#DIV/0!"],
        ["1.234,5", "7-", "None"],
        ["1\u00a0234,5", "\u22127", "-"],
        ["1'234.5", "\N{EN DASH}7", " "],
        ["$1,234.50", "-$7", "NULL"],
        ["1234,5 €", "-7 €", ""],
        ["1234.5 kg", "-7 kg", "NA"],
        ["1234.5kg", "-7kg", "NA"],
        ["R$ 1.234,50", "-R$ 7", ""],
        ["USD 1,234.5", "USD -7", ""],
    ],
)
def test_spellings_of_numbers(read, cells):
    np.testing.assert_array_equal(read(cells).frame["v"], [1234.5, -7, np.nan])


def test_indian_groups_and_clock_times(read):
    assert read(["12,34,567", "1,234"]).frame["v"].tolist() == [1234567, 1234]
    table = read(["13:30", "1:30 PM", "12:15 am", "100:00:36", "NA"])
    np.testing.assert_allclose(table.frame["v"], [13.5, 13.5, 0.25, 100.01, np.nan])
    assert "1:30 is 1.5" in notes(table)[0]


def test_the_end_of_a_sorted_column_can_prove_its_decimal_mark(read):
    assert read([*range(500), "500,5"], separator=";").frame["v"].max() == 500.5


def test_the_decimal_mark(read, save):
    cells = ["1,234", "5,678", "12"]
    with refused(r"'1,234' on line 2.*--decimal"):
        read(cells)
    assert read(cells, decimal=".").frame["v"].tolist() == [1234, 5678, 12]
    assert read(cells, separator=";").frame["v"].tolist() == [1.234, 5.678, 12]
    assert read(["1.234", "12"]).frame["v"].tolist() == [1.234, 12]
    assert read_table(save("a;b\n1.234;0,5\n2.000;1\n"))["a"].tolist() == [1234, 2000]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-03 17:05"],
        ["2024-01-31T00:00:00Z", "2024-02-03T19:05:00+02:00"],
        ["2024/01/31", "2024/2/3 17:05:00"],
        ["31/01/2024", "03/02/2024 17:05"],
        ["1/31/24", "2/3/24 5:05 PM"],
        ["31.01.2024", "3.2.2024 17:05:00.000"],
        ["31-Jan-24", "February 3, 2024 17:05"],
        ["2024-01-31 00:00:00 UTC", "2024-02-03 17:05:00 UTC"],
        ["Wed, 31 Jan 2024 00:00:00 GMT", "Sat, 03 Feb 2024 12:05:00 -0500"],
        ["Wednesday, January 31st, 2024", "Feb. 3rd, 2024, 5:05PM"],
        ["31JAN2024", "2024/02/03T18:05:00+01:00"],
        ["31. 1. 2024", "3. Feb 2024 17:05"],
    ],
)
def test_spellings_of_dates(read, cells):
    table = read([*cells, "NA"])
    assert table.features["v"] == "datetime"
    dates = [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-02-03 17:05"), pd.NaT]
    assert pd.to_datetime(table.frame["v"], utc=True).dt.tz_localize(None).tolist() == dates


def test_a_month_is_its_first_day(read):
    dates = read(["2024-03", "Sept 2024", "May-2023"]).frame["v"].dt.strftime("%Y-%m-%d")
    assert dates.tolist() == ["2024-03-01", "2024-09-01", "2023-05-01"]


def test_the_order_of_dates(read):
    cells = ["01/02/2024", "03/04/2024"]
    with refused(r"'01/02/2024' on line 2.*--date-order dmy"):
        read(cells)
    assert read(cells, date_order="dmy").frame["v"].dt.month.tolist() == [2, 4]
    assert read(cells, date_order="mdy").frame["v"].dt.month.tolist() == [1, 3]
    with refused("line 3"):
        read(["31/01/2024", "01/31/2024"])


@pytest.mark.parametrize(
    ("cells", "stray"),
    [
        ([1, 2, 3], "oops"),
        ([0, 1] * 200, "oops"),
        (np.arange(500) / 7, "inf"),
        (["2024-01-01"] * 5, "soon"),
        (["2024-01-01"] * 5, "2024-02-30"),
    ],
)
def test_a_stray_word_is_reported_and_the_flags_settle_it(read, cells, stray):
    cells = [*cells, stray]
    with refused(f"'{stray}' on line {len(cells) + 1}.*--missing"):
        read(cells)
    assert read(cells, missing=[stray]).frame["v"].isna().sum() == 1
    assert read(cells, kinds={"V": "categorical"}).frame["v"].iloc[-1] == stray
    assert read(cells, kinds={1: "ignored"}).ignored == {"v": "dropped on request"}


@pytest.mark.parametrize(
    ("cells", "kind", "notice"),
    [
        ([0, 1] * 5, "numeric", None),
        (["020", "120"] * 5, "categorical", None),
        (["5%", "7%"] * 5, "numeric", "'%'"),
        ([-200, 3, 9] * 3, "numeric", "--missing -200"),
        (["1", "2", "3+"] * 5, "categorical", "'3+' on line 4"),
        (["$1", "€2"] * 5, "categorical", "'$1' on line 2"),
        (["yes", "no"] * 5, "categorical", None),
        (["1.2.10", "2.10.11"] * 5, "categorical", None),
        (["A11", "A12"] * 5, "categorical", None),
        (["1st", "2nd", "12A"] * 5, "categorical", None),
        (["2011-12", "2012-13"] * 5, "categorical", None),
        (["Marketing 2023", "Marketing 2024"] * 5, "categorical", None),
        (["18.00.00", "10.00.00"] * 5, "categorical", None),
        (["Ulm", "ULM", "Bonn"] * 5, "categorical", "'Ulm', which is read as 'ULM'"),
        (["Aa", "aa"] * 5, "categorical", "both 'Aa' and 'aa'"),
        ([f"level{i % 100}" for i in range(400)], "categorical", None),
    ],
)
def test_kinds(read, cells, kind, notice):
    table = read(cells)
    assert table.features["v"] == kind
    assert notice in " ".join(notes(table)) if notice else not table.notices


def test_booleans_in_any_case(read):
    assert read(["TRUE", "false", "True"]).frame["v"].tolist() == [True, False, True]


def test_an_extra_marker_matches_as_a_number(read):
    values = read(["-200,0", "1,5", "-200"], separator=";", missing=[-200]).frame["v"]
    assert values.isna().tolist() == [True, False, True]


def test_na_is_a_category_where_gaps_are_empty(save):
    assert read_table(save("a,b\nNA,1\nNone,\n"))["a"].tolist() == ["NA", "None"]
    assert read_table(save("a,b\nNA,1\nNone,NA\n"))["a"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("", [4, 2, 2], "saved row index"),
        ("Unnamed: 0", [4, 2, 9], "saved row index"),
        ("index", [4, 2, 9], "identifier"),
        ("No.", range(1, 21), "saved row index"),
        ("dose_mg", range(1, 61), None),
        ("lap_number", range(1, 61), None),
        ("Reynolds number", [100 * i**2 for i in range(1, 61)], None),
        ("phone number", range(5550100, 5559000, 97), "identifier"),
        ("policy_number", range(501, 561), "identifier"),
        ("EmployeeNumber", range(1, 61), "identifier"),
        ("key", range(60), "identifier"),
        ("ID", [*range(100, 900, 7), "15A"], "identifier"),
        ("subject", [*range(100, 140), "207a"] * 3, None),
        ("PassengerId", [17, 4, 9], "identifier"),
        ("v", [f"K-{i}" for i in range(20)], "identifier"),
        ("v", [f"it was {i} times better" for i in range(20)], "free text"),
        ("v", ["", "NA"], "empty"),
        ("year", range(1990, 2020), None),
        ("paid", [17, 4, 9], None),
        ("store_id", [1, 2, 3] * 5, None),
        ("price index", [1.5, 2.5, 3.5], None),
    ],
)
def test_columns_to_ignore(read, name, cells, reason):
    assert list(read(cells, name).ignored.values()) == ([reason] if reason else [])


def test_a_counter_is_used_if_asked_for_or_alone(read):
    assert "v" in read(range(20), kinds={"v": "numeric"}).features
    assert read(range(20), target="other").features == {"v": "numeric"}


def test_read_table_loses_nothing_in_silence(save):
    path = save("Title\n,id,gap,x\n5,007,,1\n6,008,,1\n7,9007199254740993,,2\n")
    with pytest.warns(UserWarning, match="Title"):
        frame = read_table(path)
    assert frame.index.tolist() == [5, 6, 7]
    assert frame["id"].tolist() == ["007", "008", "9007199254740993"]
    assert frame.attrs["ignored"] == {"id": "identifier", "gap": "empty"}


@pytest.mark.parametrize(
    ("cells", "task", "values"),
    [
        (["0", "1.0", "1"], "classification", [0, 1, 1]),
        (["0", "", "1"], "classification", [0, 1]),
        ([1, 2, 3] * 2, "classification", [1, 2, 3] * 2),
        ([100, 250, 990] * 9, "regression", [100, 250, 990] * 9),
        (range(12), "regression", list(range(12))),
        ([0.5, 1.5, 2], "regression", [0.5, 1.5, 2]),
        (["None", "Mild", "?"], "classification", ["None", "Mild"]),
        (["None", "1", "2"] * 2, "classification", ["None", "1", "2"] * 2),
        (["01", "02"] * 2, "classification", ["01", "02"] * 2),
        (["TRUE", "FALSE", "true"], "classification", ["TRUE", "FALSE", "TRUE"]),
    ],
)
def test_the_task(read, cells, task, values):
    table = read(cells, target="V")
    assert (table.target.task, table.target.values.dropna().tolist()) == (task, values)
    assert table.features == {"other": "numeric"}
    assert json.loads(json.dumps(table.layout)) == table.layout


def test_a_task_on_request(read):
    assert read([0, 1, 1], target=1, task="regression").target.task == "regression"
    assert read([0.5, 1], target=1, task="classification").target.values.tolist() == ["0.5", "1"]
    with refused("needs numbers, but 'v' has 'a' on line 2"):
        read(["a", "b"], target=1, task="regression")


@pytest.mark.parametrize(("cells", "cause"), [(["", ""], "no values"), (["2024-01-01"], "dates")])
def test_useless_targets(read, cells, cause):
    with refused(cause):
        read(cells, target="v")


def test_a_name_in_a_file_with_no_header(save):
    with refused("no header, so give a position"):
        read_training(save("1.5,a\n2.5,b\n"), target="species")


def test_finding_a_column(read):
    table = read([1, 2], "Body Mass")
    assert {table.find(key) for key in ("body_mass", 1, "1", "-2")} == {"Body Mass"}
    with refused("Did you mean 'Body Mass'"):
        table.find("bodymas")
    with refused("from 1 to 2"):
        table.find(0)
