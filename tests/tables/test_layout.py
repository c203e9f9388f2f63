import gzip

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dendrum import read_table
from dendrum.tables import blocks
from dendrum.tables.options import Options
from dendrum.tables.training import read_training
from tests.tables.messages import notes, refused

HEADER = "city,area,rooms\n"
ROWS = "Köln,61.5,2\nUlm,,3\nKöln,-7.25,1\nBonn,80,3\n"
CLEAN = HEADER + ROWS
EXPECTED = pd.DataFrame(
    {
        "city": pd.Categorical(["Köln", "Ulm", "Köln", "Bonn"]),
        "area": [61.5, None, -7.25, 80],
        "rooms": [2, 3, 1, 3],
    }
)


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        (CLEAN, None),
        ("\ufeff" + CLEAN, None),
        (CLEAN.replace("\n", "\r\n"), None),
        (CLEAN.replace("\n", "\r"), None),
        (CLEAN.strip(), None),
        (CLEAN + "\n\n", None),
        (CLEAN.replace(",", "\t"), None),
        (CLEAN.replace(",", "|"), None),
        (CLEAN.replace(",", " , "), None),
        (CLEAN.replace(",", ";").replace(".", ","), None),
        (CLEAN.replace(",,", ",?,").replace(",", "  \t"), None),
        (CLEAN.replace("ö", "o\u0308", 1), None),
        (CLEAN.replace("Ulm", ' "Ulm" '), None),
        (CLEAN.replace("\n", ",\n"), "1 column with no name"),
        (HEADER + ROWS.replace("\n", ",\n"), "1 column with no name"),
        (HEADER.replace("\n", ",\n") + ROWS, None),
        (CLEAN.replace("Ulm", "\n,,\n  \nUlm"), "3 empty rows, from line 3"),
        ("Flats\n" + CLEAN, "line 1 ('Flats')"),
        ("Flats, by city\n\n" + CLEAN, "line 1"),
        ("Flats,,\n,,\n" + CLEAN, "line 1 ('Flats')"),
        ("Flats, 2024\n" + CLEAN.replace(",", ";"), "line 1"),
        ("# made: today\n# by: a, b, c\n" + CLEAN, "and 1 more"),
        ("Made,2024-01-01\nRows,4\n\n" + CLEAN, "and 1 more"),
        ("Flats,as of,2024\n" + CLEAN, "line 1"),
        ("sep=,\n" + CLEAN, "sep="),
        ("Place,Size,\n" + CLEAN, "line 1"),
        (HEADER + ",m²,-\n" + ROWS, "units"),
        (HEADER + ",-,-\n" + ROWS, "units"),
        (CLEAN + "Total,134.25,9\n", "line 6"),
    ],
)
def test_untidy_files_read_as_the_clean_one(save, text, notice):
    table = read_training(save(text))
    pd.testing.assert_frame_equal(table.frame, EXPECTED)
    assert notice in " ".join(notes(table)) if notice else not table.notices


@pytest.mark.parametrize("title", ["", "|a title\n", "# city, area\n"])
def test_no_header_keeps_the_first_row(save, title):
    table = read_training(save(title + ROWS))
    assert list(table.frame) == ["column_1", "column_2", "column_3"]
    assert table.frame["column_3"].tolist() == [2, 3, 1, 3]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0,1,2\n.5,.1,7\n.2,.3,8\n", ["0", "1", "2"]),
        ("land,2019,2020\nA,.1,7\nB,.3,8\n", ["land", "2019", "2020"]),
        ("0,1,2\n0,1,1\n1,0,2\n", ["column_1", "column_2", "column_3"]),
        ("colour,size\nred,S\nblue,M\nred,M\n", ["colour", "size"]),
        ("y,n\nn,n\ny,y\n", ["column_1", "column_2"]),
        ("100m,400m\n10.5,48\n11,50\n", ["100m", "400m"]),
        ("a,a,A\n1,2,3\n", ["a", "a.1", "A"]),
        ("city\nNew York\nSan Jose\nLos Angeles\n", ["city"]),
        ('"a","b"\n"1",5,6\n"2",7,8\n', ["Unnamed: 0", "a", "b"]),
        (",a\n0,5\n1,7\n", ["Unnamed: 0", "a"]),
        ('1.5   2\t"a b"\n3.    4\t"c"\n', ["column_1", "column_2", "column_3"]),
    ],
)
def test_names(save, text, names):
    assert list(read_training(save(text)).frame) == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN + "Ulm,1\n", "found 2 on line 6"),
        (CLEAN + "Ulm,1,5,\n", "found 4 on line 6"),
        (HEADER + "Ulm,1\n" + ROWS, "found 2 on line 2"),
        (HEADER + "Ulm,1,2,3\n" + ROWS, "found 4 on line 2"),
        (HEADER + '"U\nlm",1,2\n\nUlm\n' + ROWS, "found 1 on line 5"),
        ("Ulm,1\n" + ROWS, "line 1"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line"),
        (HEADER + 'Ulm,1,"2\n' + ROWS, "Line 2 has a quote"),
        ("a,b\n\noops,x\n1,y\n2,x\n3,x\n", "'oops' on line 3"),
        ("a,400,410\n1,2,3\n4,5,6\n", "--no-header"),
    ],
)
def test_broken_files_are_refused(save, text, message):
    with refused(message):
        read_training(save(text))


def test_a_single_column_of_decimal_commas(save):
    table = read_training(save("area\n1,5\n2,25\n?\n4\n"))
    assert table.frame["area"].dropna().tolist() == [1.5, 2.25, 4]
    assert "--separator ," in notes(table)[0]
    assert read_training(save("1,5\n2,25\n"), Options(decimal=",")).frame.shape == (2, 1)
    assert read_training(save("Title\n\n1,5\n2,25\n")).frame.shape == (2, 2)


def test_options_settle_the_layout(save):
    path = save('"a title\n1:2\n3:4\n')
    table = read_training(path, Options(separator=":", skip=1, header=True))
    assert table.frame.to_dict("list") == {"1": [3], "2": [4]}
    assert table.lines.tolist() == [3]


def test_lines_count_across_blocks(save, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 3)
    table = read_training(save('Title\n\na,b\n1,"x\ny"\n\n2,z\n3,z\n4,w\n'))
    assert table.lines.tolist() == [4, 7, 8, 9]
    assert table.frame["b"].tolist() == ["x y", "z", "z", "w"]


def test_a_category_called_total_is_kept(save):
    assert len(read_table(save("sex,n\nMale,1\nTotal,3\nMale,2\nTotal,4\n"))) == 4


def test_other_encodings_must_be_named(save):
    path = save(CLEAN, encoding="cp1252")
    with refused(r"UTF-8.*--encoding"):
        read_table(path)
    pd.testing.assert_frame_equal(read_table(path, encoding="cp1252"), EXPECTED)


@pytest.mark.parametrize(
    "keywords",
    [
        {"encoding": "nope"},
        {"separator": "ab"},
        {"header": 0},
        {"skip": -1},
        {"decimal": ";"},
        {"date_order": "ydm"},
        {"sheet": "a"},
        {"kinds": {"city": "word"}},
    ],
)
def test_a_wrong_keyword_is_named(save, keywords):
    with refused(next(iter(keywords))):
        read_table(save(CLEAN), **keywords)


def test_gzip_and_parquet(tmp_path):
    (tmp_path / "a.CSV.GZ").write_bytes(gzip.compress(CLEAN.encode()))
    EXPECTED.to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.CSV.GZ"), EXPECTED)
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.parquet"), EXPECTED)


def test_parquet_keeps_its_types(tmp_path):
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["S", None, "L"], ["S", "L"], ordered=True),
            "when": pd.to_datetime(["2024-01-01 12:00+02:00", None, "2024-02-01 00:00+02:00"]),
            "big": [2**62 + 1, 1, 1],
            "land": ["NA", None, "DE"],
            "code": ["01", "02", "01"],
            "tags": [[1], [], None],
        },
        index=[7, 3, 5],
    )
    frame.to_parquet(tmp_path / "a.parquet")
    table = read_training(tmp_path / "a.parquet")
    pd.testing.assert_series_equal(table.frame["size"], frame["size"].reset_index(drop=True))
    assert str(table.frame["when"][0]) == "2024-01-01 12:00:00+02:00"
    assert table.frame["big"][0] == 2**62 + 1
    assert table.frame["land"].isna().tolist() == [False, True, False]
    assert table.features["code"] == "categorical"
    assert table.ignored == {"tags": "lists or records", "__index_level_0__": "saved row index"}


def test_workbook(tmp_path):
    path = tmp_path / "a.xlsx"
    expected = EXPECTED.assign(sold=pd.date_range("2024-01-01", periods=4, unit="us"))
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"note": ["hello"]}).to_excel(book, sheet_name="Notes", index=False)
        expected.to_excel(book, sheet_name="Flats", index=False, startrow=2, startcol=1)
    table = read_training(path)
    pd.testing.assert_frame_equal(table.frame, expected)
    assert table.lines.tolist() == [4, 5, 6, 7]
    assert "--sheet Notes" in notes(table)[0]
    assert list(read_training(path, Options(sheet="notes")).frame) == ["note"]
    with refused("Did you mean 'Flats'"):
        read_table(path, sheet="flat")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz"])
def test_a_file_of_another_format_is_refused(save, name):
    with refused("Can't read"):
        read_table(save(CLEAN, name))


CELLS = ["", " ", "1", "2", "0", "1.5", '"1,234"', "a", "b", "NA", "-", '"', "#", "$5", "Total"]
CELLS += ["2024-01-31", "1/2/24", "true", "inf", "\0", "\xa0", "id", "(1)", "1e999"]


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "any.csv"


@settings(max_examples=200, deadline=None)
@given(data=st.data(), width=st.integers(1, 3), separator=st.sampled_from(",;\t "))
def test_any_text_is_read_or_refused_in_our_own_words(scratch, data, width, separator):
    row = st.lists(st.sampled_from(CELLS), min_size=width, max_size=width)
    rows = data.draw(st.lists(row, max_size=6))
    scratch.write_text("\n".join(map(separator.join, rows)), encoding="utf-8")
    try:
        table = read_training(scratch, target=data.draw(st.sampled_from([None, -1])))
    except ValueError as error:
        message = str(error)
    else:
        assert len(table.frame) == len(table.lines) <= len(rows)
        return
    assert message.startswith(("The ", "Column ", "Line ", "Expected ", "A quoted ", "Can't tell"))
    assert "\n" not in message
