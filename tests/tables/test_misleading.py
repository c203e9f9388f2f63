"""Files that invite a wrong reading. Each gets the right one, or a refusal that names the flag."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from dendrum import read_table
from dendrum.schema.columns import Column
from dendrum.schema.schema import learn_schema
from dendrum.tables.options import Options
from dendrum.tables.streaming import read_batches
from dendrum.tables.training import read_training
from tests.tables.messages import notes, refused

SIZES = [round(20 + 7.3 * row % 11, 1) for row in range(60)]


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.parametrize(
    ("labels", "numbers", "is_label"),
    [
        (["NA", "EU", "APAC"], [1, 2, 3], True),
        (["NA", "NO", "SE"], [1, 2, 3], True),
        (["NA", "EU", "APAC"], [1, "NA", 3], False),
        (["NA", "YES", "NO"], [1, 2, 3], False),
        (["NA", "M", "F"], [1, 2, 3], False),
        (["NA", "red", "blue"], [1, 2, 3], False),
    ],
)
def test_na_is_a_label_among_capital_codes(save, labels, numbers, is_label):
    frame = read_table(save(csv(a=labels * 3, b=numbers * 3)))
    assert frame["a"].notna().all() == is_label


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["Yes", "yes", "Yes", "No", "NO", "No"], ["No", "Yes"]),
        (["year 1", "Year 1", "year 1", "year 2"], ["year 1", "year 2"]),
        (["Y", "y", "Y", "N"], ["N", "Y"]),
        (["Aa", "aa", "AA"], ["AA", "Aa", "aa"]),
        (["AaBb", "aabb"], ["AaBb", "aabb"]),
    ],
)
def test_words_that_differ_only_in_case_are_one_label(save, cells, labels):
    path = save(csv(a=cells * 3, b=SIZES[: 3 * len(cells)]))
    assert sorted(read_training(path).frame["a"].unique()) == labels
    assert sorted(read_training(path, target="a").target.values.unique()) == labels
    assert list(learn_schema(pd.read_csv(path))[0].columns[0].levels) == labels
    declared = read_training(path, Options(kinds={"a": "categorical"}))
    assert declared.frame["a"].tolist() == cells * 3


@pytest.mark.parametrize(("marker", "count"), [(-999, 3), (-999, 1), (-99.9, 3), (9999, 2)])
def test_a_marker_in_the_target_is_refused(save, marker, count):
    path = save(csv(x=SIZES, y=SIZES[count:] + [marker] * count))
    with refused(f"line {62 - count}.*--missing {marker} .*--numeric y"):
        read_training(path, target="y")
    assert read_training(path, Options(missing=[marker]), "y").target.values.count() == 60 - count
    assert not read_training(path, Options(kinds={"y": "numeric"}), "y").notices


@pytest.mark.parametrize("label", ["Subtotal", "{} Total", "Sum of {}", "Summe", ""])
@pytest.mark.parametrize("on_top", [False, True])
def test_subtotals_that_add_up_are_skipped(save, label, on_top):
    shops = pd.DataFrame({"area": np.repeat(list("NESW"), 15), "staff": np.arange(60) % 7 + 1})
    shops = shops.assign(day="2024-01-31", sales=SIZES)
    parts = []
    for area, rows in shops.groupby("area", sort=False):
        total = rows[["staff", "sales"]].sum().to_frame().T.assign(day=label.format(area))
        parts += [total, rows] if on_top else [rows, total]
    path = save(pd.concat(parts)[list(shops)].to_csv(index=False))
    table = read_training(path)
    assert table.frame["sales"].tolist() == SIZES
    assert table.features["day"] == "datetime"
    assert "--skip-lines none" in notes(table)[0]


def test_a_category_called_total_that_adds_up_once_is_kept(save):
    text = csv(care=["Partial", "Total"] * 10, days=[3, 3, *range(10, 28)])
    assert len(read_training(save(text)).frame) == 20


def test_a_share_for_a_column_of_percentages_is_refused(save):
    training = read_training(save(csv(rate=["50%", "0.5%", "20%"], b=[1, 5, 3])))
    schema, _ = learn_schema(training.frame)

    def read(*cells, **options):
        path = save(csv(rate=cells, b=1), "new.csv")
        (batch,) = read_batches(path, schema.columns, training.layout, Options(**options))
        return schema.encode(batch.features)[:, 0].tolist()

    assert read("0.5%", "0.2%") == read(0.5, 0.2, kinds={"rate": "numeric"}) == [0.5, 0.2]
    assert read(50, 20, 1) == [50, 20, 1]
    with refused("'0.5' on line 2, which may mean 0.5% or 50%"):
        read(0.5, 0.2, 1.5)
    with refused("'rate'.*0.5% or 50%"):
        schema.encode({"rate": 0.5, "b": 1})


@pytest.mark.parametrize(
    ("name", "cells", "task"),
    [
        ("y", [200, 404, 500] * 9, "classification"),
        ("y", [200] * 40 + [301, 301, 404, 404, 503], "classification"),
        ("status", [200, 400, 500] * 9, "classification"),
        ("y", [100, 250, 990] * 9, "regression"),
        ("y", [0, 1, 2] * 9 + [45, 45], "regression"),
    ],
)
def test_codes_that_lie_far_apart_are_classes(save, name, cells, task):
    path = save(csv(x=SIZES[: len(cells)], **{name: cells}))
    assert read_training(path, target=name).target.task == task


@pytest.mark.parametrize(
    ("comment", "names"),
    [
        ("#  mean wind", ["column_1", "column_2", "column_3"]),
        ("# Station 7\n# day mean wind", ["day", "mean", "wind"]),
    ],
)
def test_the_sign_of_a_comment_is_no_name(save, comment, names):
    rows = "".join(f"{size} {size + 1} {row % 4}\n" for row, size in enumerate(SIZES))
    frame = read_training(save(f"{comment}\n{rows}")).frame
    assert (list(frame), len(frame)) == (names, 60)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda frame: frame.to_json(orient="records", lines=True), "JSON Lines"),
        (lambda frame: frame.to_json(orient="records", indent=2), "JSON,"),
        (lambda frame: frame.to_json(), "JSON"),
        (lambda frame: frame.to_html(), "HTML"),
    ],
)
def test_another_format_is_named(save, write, name):
    with refused(f"The file is {name}"):
        read_table(save(write(pd.DataFrame({"x": [1, 2], "y": ["a", "b"]}))))


@pytest.mark.parametrize(
    "prose",
    [
        "Wind at the pier\nMeasured daily, by hand, since 1990.\nGaps were filled in.\n",
        "These figures come from the old pier, where the wind was measured.\n" * 30,
        "These figures come from the old pier and were measured by hand\n" * 70,
    ],
)
def test_prose_above_a_table_that_spaces_part(save, prose):
    rows = "".join(f"{size} {size + 1} {row % 4}\n" for row, size in enumerate(SIZES))
    path, n_lines = save(f"{prose}\nmean wind rain\n{rows}"), prose.count("\n") + 1
    with refused(r"--skip\b(?!-)"):
        read_training(path, target="wind")
    assert read_training(path, Options(skip=n_lines), "wind").frame["mean"].tolist() == SIZES


@pytest.mark.parametrize("box", [[["Pick a town", "Ulm", "shown"]], [["town", "rank", "score"]]])
def test_a_box_above_a_sheets_table(tmp_path, box):
    book = Workbook()
    for row in [*box, ["Ulm", 3, 2.5], [], ["town", "size", "y"], *(["Kiel", s, s] for s in SIZES)]:
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    for target in ("y", None):
        with refused("--skip 3"):
            read_training(path, target=target)
    assert read_table(path, skip=3)["size"].tolist() == SIZES


def test_a_target_that_parquet_stores_as_text_holds_labels(tmp_path):
    pd.DataFrame({"x": SIZES, "y": ["10", "50", "90"] * 20}).to_parquet(tmp_path / "a.pq")
    assert read_training(tmp_path / "a.pq", target="y").target.task == "classification"


def test_thousands_or_fractions_in_new_data(save):
    with refused("'1.200' on line 3.*--decimal"):
        list(read_batches(save("a,b\n850,x\n1.200,y\n"), [Column("a", "numeric")]))


def test_a_hidden_sheet_is_read_only_on_request(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"shown": SIZES[:5]}).to_excel(book, sheet_name="Data", index=False)
        pd.DataFrame({"old": SIZES}).to_excel(book, sheet_name="Old", index=False)
        book.sheets["Old"].sheet_state = "hidden"
    assert list(read_table(path)) == ["shown"]
    assert list(read_table(path, sheet="old")) == ["old"]


def test_the_last_day_of_time(tmp_path, save):
    days = [datetime(2024, 1, 31), datetime(9999, 12, 31)]
    pq.write_table(pa.table({"a": days}), tmp_path / "a.pq", use_deprecated_int96_timestamps=True)
    assert read_table(tmp_path / "a.pq")["a"].tolist() == days
    for text in ("a\n2024-01-31\n9999-12-31\n", "a\n31/01/2024\n31/12/9999\n"):
        assert read_table(save(text))["a"].tolist() == days


def test_a_period_is_its_first_day(tmp_path):
    months = pd.PeriodIndex(["2024-01", None, "2024-03"], freq="M")
    pd.DataFrame({"a": months}).to_parquet(path := tmp_path / "a.parquet")
    assert read_table(path)["a"].tolist() == months.to_timestamp().tolist()
    (batch,) = read_batches(path, [Column("a", "datetime")])
    assert batch.features["a"].tolist() == months.to_timestamp().tolist()


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("a,b\n1,2\n,\n3,4\n", [2, 3, 4]),
        ("a,b\n,\n1,2\n,\n\n", [2, 3, 4]),
        ("a,b\n1,2\n\n3,4\n,\n,\n", [2, 4]),
        ("a\n1\n\n3\n\n", [2, 3, 4]),
        ("a,b\n1,2\n3,4\n5,6\n,\nSource: our own survey,\n", [2, 3, 4]),
    ],
)
def test_a_row_of_empty_cells_keeps_its_place_in_new_data(save, text, lines):
    (batch,) = read_batches(save(text), [Column("a", "numeric")], notify=print)
    assert batch.lines.tolist() == lines


@pytest.mark.parametrize(("position", "last"), [(0, 35), (1, 35), (2, 35), (1, 6)])
def test_ditto_marks_swallow_no_rows(save, position, last):
    rows = [["Ulm", "red", "big", str(size)] for size in SIZES]
    rows[5][position] = rows[last][position] = '"'
    path = save("a,b,c,d\n" + "\n".join(map(",".join, rows)))
    with refused(f"line 7 to line {last + 2}.*--no-quotes"):
        read_table(path)
    assert len(read_training(path, Options(quotes=False)).frame) == 60


def test_an_address_of_two_lines_is_one_cell(save):
    text = csv(a=SIZES, b="12 Main St\nSpringfield, IL")
    assert len(read_training(save(text)).frame) == 60


def test_a_copy_keeps_the_header_and_the_empty_cells(save):
    table = read_training(save("a,a,,b\n1,2,,3\n,,,\n4,5,,6\n"), keep_cells=True)
    assert [cells.title for cells in table.cells.values()] == ["a", "a", "", "b"]
    assert table.lines.tolist() == [2, 3, 4]
