import numpy as np
import pandas as pd

from dendrum import RandomForestRegressor
from dendrum._display import Display
from dendrum.inspection import oob_importance

ODD = "<script>$a$\x1b[2J\n"


def test_columns_line_up():
    rows = [["年齢", 0.5, 1200], ["height", 1234.56, None], ["x", np.nan, 3]]
    assert Display("Title", ["name", "value", "n"], rows, "A note.").text().splitlines() == [
        "Title",
        "name    value      n",
        "年齢    0.500  1,200",
        "height  1,235",
        "x                  3",
        "A note.",
    ]


def test_users_text_stays_text():
    display = Display(ODD, [ODD], [[ODD]], ODD)
    assert len(display.text().splitlines()) == 4
    assert "\x1b" not in display.text()
    assert display.html().count("&lt;script&gt;") == 4


def test_importance_shows_its_top_features_in_order():
    X = pd.DataFrame(np.random.default_rng(0).random((200, 40))).add_prefix("c")
    y = X["c30"] * 2 + X["c7"]
    found = oob_importance(RandomForestRegressor(20, random_state=0).fit(X, y), X, y)
    lines = repr(found).splitlines()
    assert [line.split()[0] for line in lines[2:4]] == ["c30", "c7"]
    assert len(lines) == 13
    assert "all 40 features" in found._repr_html_()
    assert found.to_frame().index[:2].tolist() == ["c30", "c7"]
