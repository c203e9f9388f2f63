import numpy as np
import pandas as pd

from dendrum import DecisionTreeRegressor, OOBSearch, RandomForestRegressor
from dendrum._display import Display
from dendrum.inspection import diagnose, oob_importance, partial_dependence, shap_values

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


SQUARE = pd.DataFrame({"a": [0, 0, 1, 1], "<b>": ["x", "y", "x", "y"]})


def words(result):
    return [line.split() for line in repr(result).splitlines()]


def test_shap_values_show_the_largest_effects_first():
    tree = DecisionTreeRegressor().fit(SQUARE, [0, 10, 2, 12])
    found = shap_values(tree, SQUARE)
    assert words(found)[2:] == [["<b>", "5.00", "-5.00", "5.00"], ["a", "1.00", "-1.00", "1.00"]]
    assert "&lt;b&gt;" in found._repr_html_()
    one = shap_values(tree, SQUARE, row=1)
    assert "from 6.00 on average to 10.0" in repr(one)
    assert words(one)[2:] == [["<b>", "y", "5.00"], ["a", "0", "-1.00"]]
    assert one.to_frame().index.tolist() == [1]


def test_partial_dependence_shows_one_column_down_and_another_across():
    tree = DecisionTreeRegressor().fit(SQUARE, [0, 10, 2, 12])
    assert words(partial_dependence(tree, SQUARE, "a"))[2:] == [["0", "5.00"], ["1", "7.00"]]
    both = words(partial_dependence(tree, SQUARE, ["a", "<b>"]))
    assert both[1:] == [["a", "x", "y"], ["0", "0", "10.0"], ["1", "2.00", "12.0"]]


def test_a_search_shows_its_best_candidates_first():
    X = np.random.default_rng(0).random((200, 2))
    search = OOBSearch(RandomForestRegressor(20, random_state=0), {"max_depth": range(1, 15)})
    assert repr(search).startswith("OOBSearch(")
    lines = words(search.fit(X, X[:, 0]))
    assert [line[0] for line in lines[2:-1]] == list(map(str, range(1, 11)))
    assert lines[2][1] == str(search.best_params_["max_depth"])
    assert "<table>" in search._repr_mimebundle_()["text/html"]
    assert len(words(diagnose(search, X, X[:, 0]))) == 6
