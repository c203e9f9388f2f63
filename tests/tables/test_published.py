"""Files as people publish them: each is read rightly, or refused with a way through."""

import csv
import re
import shlex
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from dendrum.cli.files import reading_options
from dendrum.cli.flags import parse
from dendrum.cli.wording import word
from dendrum.schema.conventions import guess_last_year
from dendrum.tables import delimited
from dendrum.tables.options import Options
from dendrum.tables.training import read_training
from tests.tables.messages import notes, refused

HEADER = "town,people,area\n"
ROWS = "".join(f"{['Ulm', 'Bonn', 'Kiel'][i % 3]},{1000 + 37 * i},{i % 7}.5\n" for i in range(30))
CLEAN = HEADER + ROWS


def column(cells, separator=","):
    rows = (f'"{cell}"{separator}{row % 3 + 5}' for row, cell in enumerate(cells))
    return "\n".join([f"v{separator}other", *rows])


def follow(path, advice, flag):
    """Read a file again with one of the flags that a message spells out."""
    value = r"(?: '[^']*'| [^ ]*[^ .,]| [.,])?" * (not flag.startswith("--no-"))
    words = shlex.split(re.findall(flag + value, advice)[-1])
    return read_training(path, reading_options(parse(["fit", "x", "--target", "1", *words])))


def refusal(path):
    with refused("--") as caught:
        read_training(path)
    return word(caught.value)


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["53:29", "1:05:33", "19:02"], [3209, 3933, 1142]),
        (["13:30", "08:15:20", "9:05"], [48600, 29720, 32700]),
        (["3:45", "3:50:10", "2:59"], [13500, 13810, 10740]),
        (["1:23.5", "1:25", "59:59.25"], [83.5, 85, 3599.25]),
        (["2h 50m", "19h", "5m", "1d 1h"], [10200, 68400, 300, 90000]),
        (["11 AM", "1:30 PM", "12 a.m."], [39600, 48600, 0]),
        (["2h50", "1h05", "3h"], [10200, 3900, 10800]),
        (["1 hour, 5 minutes", "90 sec", "PT2H30M"], [3900, 90, 9000]),
        (["1 day, 2:00:00", "0 days 00:00:30", "-1 day, 23:00:00"], [93600, 30, -3600]),
    ],
)
def test_times_have_one_unit(save, cells, seconds):
    table = read_training(save(column(cells)))
    np.testing.assert_allclose(table.frame["v"] * 3600, seconds)
    assert "'v' is read as hours" in notes(table)[0]


def test_lap_times_under_a_minute_are_seconds(save):
    table = read_training(save(column(["59.812", "1:01.5", "58.20", "57.1"])))
    assert table.frame["v"].tolist() == [59.812, 61.5, 58.2, 57.1]
    assert "'v' is read as seconds" in notes(table)[0]


def test_the_notice_on_short_times_names_the_other_reading(save):
    path = save(column(["18:30", "25:00"]))
    table = follow(path, notes(read_training(path))[0], "--clock")
    np.testing.assert_allclose(table.frame["v"] * 60, [18.5, 25])


@pytest.mark.parametrize("cells", [["30s", "40s"], ["2D", "3D"], ["2020:01", "2020:02"]])
def test_labels_that_are_like_times(save, cells):
    assert read_training(save(column(cells * 3))).features["v"] == "categorical"


def test_a_workbooks_durations_past_a_day(tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    for row in [["took", "n"], *([timedelta(hours=h), 1] for h in (2.5, 26, 49.25))]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_training(tmp_path / "a.xlsx").frame["took"].tolist() == [2.5, 26, 49.25]


@pytest.mark.parametrize(
    ("short", "years"),
    [
        ([62, 91], [1962, 1991]),
        ([45, 62], [1945, 1962]),
        ([99, 4, 24], [1999, 2004, 2024]),
        ([25, 30, 38], [2025, 2030, 2038]),
        (range(100), [*range(2000, 2027), *range(1927, 2000)]),
    ],
)
def test_the_century_of_short_years(short, years):
    last = guess_last_year(np.array(short), 2026)
    assert [last - (last - year) % 100 for year in short] == years


def test_a_guessed_century_gets_a_notice_and_has_a_flag(save):
    path = save(column(["07/14/62", "03/20/91", "02/29/1904"]))
    table = read_training(path)
    assert table.frame["v"].dt.year.tolist() == [1962, 1991, 1904]
    assert re.search("1962 to 1991.*--last-year", notes(table)[0])
    later = read_training(path, Options(last_year=2070))
    assert later.frame["v"].dt.year.tolist() == [2062, 1991, 1904]
    assert not later.notices


@pytest.mark.parametrize(("mark", "separator"), [".;", ",;", ".,", ".\t"])
def test_thousands_or_fractions(save, mark, separator):
    path = save(column(["850", f"1{mark}200", f"15{mark}300"], separator))
    assert re.search("200' on line 3.*--decimal", refusal(path))
    assert read_training(path, Options(decimal=mark)).frame["v"].tolist() == [850, 1.2, 15.3]
    other = Options(decimal="," if mark == "." else ".")
    assert read_training(path, other).frame["v"].tolist() == [850, 1200, 15300]


def test_thousands_and_millions_as_letters(save):
    table = read_training(save(column(["8.5M", "902.5K", "1.2B", "40"] * 3)))
    assert table.frame["v"].tolist()[:4] == [8_500_000, 902_500, 1_200_000_000, 40]
    assert read_training(save(column(["12B", "14C", "3A"] * 3))).features["v"] == "categorical"


def test_fractions_that_the_file_proves_get_no_notice(save):
    assert not read_training(save("a;b\n1.200;0.5\n850;1\n")).notices


@pytest.mark.parametrize(
    ("stray", "every"), [("{} p", 10), ("{} - 99999", 50), ("about {}", 8), ("{} (e)", 3)]
)
def test_one_flag_makes_any_strays_missing(save, stray, every):
    cells = [stray.format(n) if i % every == 1 else n for i, n in enumerate(range(7, 6000, 10))]
    path = save(column(cells))
    table, n_invalid = follow(path, refusal(path), "--numeric"), 600 // every
    expected = [cell if isinstance(cell, int) else np.nan for cell in cells]
    np.testing.assert_array_equal(table.frame["v"], expected)
    assert f"{n_invalid} cells that are not numbers" in notes(table)[0]


@pytest.mark.parametrize("form", ["{} sq ft", "{} m2", "${:,}", "{} inhabitants"])
def test_a_unit_may_be_any_words(save, form):
    numbers = range(500, 3500, 50)
    assert read_training(save(column(map(form.format, numbers)))).frame["v"].tolist() == [*numbers]


@pytest.mark.parametrize("form", ["kr {}", "'{}", "approx. {}"])
def test_other_text_beside_every_number_is_removed_on_request(save, form):
    path = save(column(map(form.format, range(500, 3500, 50))))
    table = follow(path, notes(read_training(path))[0], "--numeric")
    assert table.frame["v"].tolist() == [*range(500, 3500, 50)]


@pytest.mark.parametrize(
    "form", ["{} or more visits in the last year", "{} people liked this", "{} Main Street"]
)
def test_a_sentence_is_no_unit(save, form):
    labels = [form.format(i % 5) for i in range(30)]
    assert read_training(save(column(labels))).features["v"] == "categorical"


def test_long_text_after_a_number_is_free_text(save):
    table = read_training(save(column(f"{i} {'x' * 200_000}" for i in range(12))))
    assert table.ignored["v"] == "free text"
    assert max(map(len, notes(table))) < 300


@pytest.mark.parametrize("unit", ["kg", "inhabitants"])
@pytest.mark.parametrize("stray", ["7 lb", "n.d.", "2 - 3"])
def test_one_odd_cell_costs_no_column_its_unit(save, unit, stray):
    path = save(column([stray, *(f"{n} {unit}" for n in range(500, 3500, 50))]))
    frame = follow(path, refusal(path), "--numeric").frame
    np.testing.assert_array_equal(frame["v"], [np.nan, *range(500, 3500, 50)])


def test_a_unit_may_be_singular_or_left_out(save):
    table = read_training(save(column(["1 year", "40", *(f"{n} years" for n in range(9, 2, -1))])))
    assert table.frame["v"].tolist() == [1, 40, *range(9, 2, -1)]
    assert "Some cells lack it, such as '40'" in notes(table)[0]


def test_a_scale_with_an_open_end_holds_categories(save):
    steps = ["1 year", *(f"{n} years" for n in range(2, 10))]
    assert read_training(save(column([*steps * 9, "10+ years"]))).features["v"] == "categorical"


@pytest.mark.parametrize("stray", ["5 mm", "5 m 20"])
def test_a_unit_is_removed_once_and_only_beside_the_number(save, stray):
    assert repr(stray) in refusal(save(column([stray, *(f"{n} m" for n in range(500, 900, 7))])))


def test_footnote_marks_beside_grouped_thousands(save):
    path = save(column(f"{n:,}" + "[1]" * (n % 10 == 0) for n in range(1001, 9000, 79)))
    assert "decimal mark" in refusal(path)
    table = read_training(path, Options(decimal=".", kinds={"v": "numeric"}))
    assert table.frame["v"].iloc[0] == 1001


@pytest.mark.parametrize(
    ("cell", "date"),
    [
        ("Thu Jan 31 17:05:00 2019", "2019-01-31 17:05"),
        ("Thu Jan 31 18:05:00 +0100 2019", "2019-01-31 17:05"),
        ("Thu Jan 31 09:05:00 PST 2019", "2019-01-31 17:05"),
        ("2019-01-31 12:05:00 EST", "2019-01-31 17:05"),
        ("1/31/2019 12:05 PM EST", "2019-01-31 17:05"),
        ("31JAN2019:17:05:00", "2019-01-31 17:05"),
        ("31/Jan/2019:18:05:00 +0100", "2019-01-31 17:05"),
        ("January 31, 2019 at 5:05 PM", "2019-01-31 17:05"),
        ("17:05 31/01/2019", "2019-01-31 17:05"),
        ("20190131T170500", "2019-01-31 17:05"),
        ("1/31/2019 5PM", "2019-01-31 17:00"),
        ("2019-Jan-31", "2019-01-31"),
        ("2019年1月31日", "2019-01-31"),
        ("2019M03", "2019-03-01"),
        ("2019-Q3", "2019-07-01"),
        ("Q4 2019", "2019-10-01"),
    ],
)
def test_rarer_forms_of_dates(save, cell, date):
    dates = read_training(save(column([cell] * 2))).frame["v"]
    assert pd.to_datetime(dates, utc=True).tolist() == [pd.Timestamp(date, tz="UTC")] * 2


def test_short_dates_with_the_year_first(save):
    path = save(column(["19-01-31", "19-02-03", "20-11-15"]))
    table = follow(path, refusal(path), "--date-order")
    assert table.frame["v"].dt.day.tolist() == [31, 3, 15]
    path = save(column(["98/01/31", "99/02/03"]))
    assert follow(path, refusal(path), "--date-order").frame["v"].dt.year.tolist() == [1998, 1999]
    assert not read_training(save(column(["31/01/19", "03/02/19", "15/11/20"]))).notices


def test_a_column_of_unreadable_dates_is_no_dead_end(save):
    path = save(column([f"2019-01-{day} 12:00 Mars time" for day in range(10, 20)]))
    assert "--datetime" not in refusal(path)
    assert "v" in follow(path, refusal(path), "--drop").ignored


def test_a_table_between_markdown_fences(save):
    assert len(read_training(save(f"```csv\n{CLEAN}```\n")).frame) == 30


def test_a_doubtful_mark_beside_a_unit_is_no_stray(save):
    path = save(column(["850 kg", "1,200 kg", "15,300 kg"]))
    with refused("decimal mark"):
        read_training(path, Options(kinds={"v": "numeric"}))
    assert read_training(path, Options(decimal=".")).frame["v"].tolist() == [850, 1200, 15300]


def test_swiss_thousands_and_months_with_a_slash(save):
    swiss = column(["850", "1\N{RIGHT SINGLE QUOTATION MARK}200"])
    assert read_training(save(swiss)).frame["v"].tolist() == [850, 1200]
    months = read_training(save(column(["01/2020", "12/2021"]))).frame["v"]
    assert months.astype(str).tolist() == ["2020-01-01", "2021-12-01"]


def test_digits_that_floats_would_merge_are_codes(save):
    assert (
        read_training(save(column([10**18 + i % 3 for i in range(30)]))).frame["v"].nunique() == 3
    )


def test_a_row_of_nines_may_mean_missing(save):
    path = save(column([*range(20, 60), 9999, 9999]))
    assert follow(path, notes(read_training(path))[0], "--missing").frame["v"].max() == 59


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "Average,1536.5,3.3\n",
        HEADER + "Total,1,2\n" + ROWS,
        HEADER + "North,,\n" + ROWS.replace("Kiel,1074", "South,,\nKiel,1074"),
        HEADER + ROWS.replace("Kiel,1074", "Subtotal,9,9\nKiel,1074"),
    ],
)
def test_a_row_that_sums_up_or_heads_others_gets_a_notice(save, text):
    path = save(text)
    table = follow(path, notes(read_training(path))[0], "--skip-lines")
    assert table.frame.equals(read_training(save(CLEAN, "clean.csv")).frame)
    assert not table.notices


@pytest.mark.parametrize("label", ["", "All towns"])
def test_a_last_row_of_sums_needs_no_label(save, label):
    assert len(read_training(save(f"{CLEAN}{label},46095,100\n")).frame) == 30
    assert len(read_training(save(column(2**n for n in range(15)))).frame) == 15


def test_average_may_be_a_label(save):
    assert not read_training(save(CLEAN.replace("Kiel", "Average"))).notices


def test_a_stray_may_be_a_row_that_is_not_data(save):
    path = save(HEADER + ROWS + ",North,\n" + ROWS)
    assert len(follow(path, refusal(path), "--skip-lines").frame) == 60


def test_strays_among_dates(save):
    days = pd.date_range("2020-01-01", periods=200).strftime("%d %b %Y").tolist()
    path = save(column([f"week {n}" for n in range(40)] + days))
    assert follow(path, refusal(path), "--datetime").frame["v"].count() == 200


def test_an_ignored_column_with_many_numbers_gets_a_notice(save):
    path = save(column([f"PC {n}" if n % 3 == 0 else n * 7 for n in range(100)]))
    table = read_training(path)
    assert "v" in table.ignored
    assert follow(path, notes(table)[0], "--numeric").frame["v"].count() == 66


@pytest.mark.parametrize(
    ("cells", "kind", "message"),
    [
        (["1,234", "5", "n.d."], "numeric", "--decimal"),
        (["01/02/2024", "2024-01-05"], "datetime", "--date-order"),
        (["red", "blue"], "numeric", "no numbers at all"),
    ],
)
def test_naming_a_kind_loses_no_readable_cell(save, cells, kind, message):
    with refused(message):
        read_training(save(column(cells)), Options(kinds={"v": kind}))


QUESTIONS = 'Where do you live?,"How many people\nlive there?",Area in km2\n'
TAGS = ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(3)) + "\n"


@pytest.mark.parametrize("repeats", [1, 9])
@pytest.mark.parametrize(
    ("above", "below", "notice"),
    [
        (QUESTIONS + TAGS, "", "line 2 .* and 1 more below the header"),
        ("text,integer,decimal\n", "", "below the header"),
        ("-----+------+-----\n", "(30 rows)\n", "below the table"),
        ("", "-----------\nSource: The Office, 2024\nProvisional\n", "and 2 more below the table"),
        ("", "-----,,\n* Estimated,,\nSee page 2,,\n", "and 2 more below the table"),
        ("", "1) Estimated,,\n2) Without suburbs,,\n", "and 1 more below the table"),
        ("", ",,\nSpecial values,,\np,provisional,\n", "and 1 more below the table"),
        ("", "\nExported,2024-01-01\n", "below the table"),
        ("", "Total,1,2\n,,\nNotes: all figures are rounded.,,\n", "a total"),
        ("", "Source: census, register, own survey\n", "below the table"),
    ],
)
def test_rows_that_are_not_data(save, above, below, notice, repeats):
    table = read_training(save(HEADER + above + ROWS * repeats + below))
    pd.testing.assert_frame_equal(table.frame, read_training(save(HEADER + ROWS * repeats)).frame)
    assert re.search(notice, " ".join(notes(table)))


@pytest.mark.parametrize("start", ["", "# "])
def test_more_comments_than_rows_above_the_table(save, start):
    table = read_training(save("# Station 7: measured daily\n" * 150 + start + CLEAN))
    assert table.frame.shape == (30, 3)
    assert table.lines[0] == 152


def test_the_table_is_never_taken_for_notes_below_its_details(save):
    path = save("".join(f"key {n}\n" for n in range(60)) + "\n" + CLEAN)
    assert follow(path, refusal(path), "--skip").frame.shape == (30, 3)


def test_a_header_of_every_fifth_year(save):
    text = "town,2000,2005,2010\n" + "".join(f"Ulm,{n},{n + 1},{n + 3}\n" for n in range(9))
    assert list(read_training(save(text)).frame) == ["town", "2000", "2005", "2010"]


def test_a_survey_of_words_alone(save):
    rows = "".join(f"{'ab'[i % 2]},{'xyz'[i % 3]},{'pq'[i % 5 > 1]}\n" for i in range(40))
    table = read_training(save("Q1,Q2,Q3\n" + QUESTIONS + TAGS + rows))
    assert table.frame.nunique().tolist() == [2, 3, 2]


@pytest.mark.parametrize("mark", ["", "\N{BYTE ORDER MARK}"])
def test_a_repeated_header_is_skipped(save, mark):
    table = read_training(save(CLEAN + mark + CLEAN))
    assert len(table.frame) == 60
    assert "line 32" in notes(table)[0]


@pytest.mark.parametrize("last", ["Costa Rica,,", "St. Kitts,?,?", ",,2.5", "Note: odd,1,2"])
def test_a_last_row_with_gaps_is_data(save, last):
    assert len(read_training(save(CLEAN + last)).frame) == 31


def test_a_last_sentence_among_sentences_is_data(save):
    rows = "".join(f"This is what number {n} had to say.,{n % 2}\n" for n in range(9))
    assert len(read_training(save(f"text,y\n{rows}This one has no label yet.,\n")).frame) == 10


def test_a_skipped_row_can_be_kept(save):
    path = save(CLEAN + "Note: a town,,\n")
    assert len(follow(path, notes(read_training(path))[0], "--skip-lines").frame) == 31


@pytest.mark.parametrize(
    ("text", "flag", "n_rows"),
    [
        (CLEAN + "Ulm,1\n" + ROWS + "Part two\n" + ROWS, "--skip-lines", 90),
        (CLEAN + "Ulm", "--skip-lines", 30),
        (CLEAN + '"Ulm,1,2\n' + ROWS, "--skip-lines", 60),
        (CLEAN + '"New" Ulm,1,2\n' * 3, "--no-quotes", 33),
    ],
)
def test_each_refusal_of_a_line_names_a_way_through(save, text, flag, n_rows):
    path = save(text)
    assert len(follow(path, refusal(path), flag).frame) == n_rows


def test_lines_can_be_left_out(save):
    table = read_training(save(CLEAN), Options(skip_lines="2-3,5,8-"))
    assert table.lines.tolist() == [4, 6, 7]
    assert not table.notices
    for wrong in ("0", "5-2", "some"):
        with refused("skip_lines"):
            Options(skip_lines=wrong)


def test_the_advice_on_encodings_covers_utf_16(save):
    path = save(CLEAN, encoding="utf-16")
    assert len(follow(path, refusal(path), "--encoding").frame) == 30


def test_long_cells(save, monkeypatch):
    path, limit = save(CLEAN + "x" * 200_000 + ",1,2\n"), csv.field_size_limit()
    assert len(read_training(path).frame["town"].iloc[-1]) == 200_000
    assert csv.field_size_limit() == limit
    monkeypatch.setattr(delimited, "MAX_CELL", 150_000)
    advice = refusal(path)
    assert "Line 32 has a cell longer than the limit of 150,000" in advice
    assert len(follow(path, advice, "--skip-lines").frame) == 30
