import re

import numpy as np
import pandas as pd
import pytest

from dendrum import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from dendrum.inspection import tree_text


def conditions(column, y):
    tree = DecisionTreeClassifier().fit(pd.DataFrame({"v": column}), y)
    return [line[4:].rpartition(": ")[0] for line in tree_text(tree).splitlines()[1:]]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([1, 2, np.nan, np.nan], ["v is not missing", "v is missing"]),
        ([1, np.nan, 2, 3], ["v <= 1.5 or missing", "v > 1.5"]),
        ([1.7e9, np.nan, 1.7e9 + 0.5, 2e9], ["v <= 1700000000.25 or missing", "v > 1700000000.25"]),
        ([1e-10, np.nan, 2e-10, 1], ["v <= 1.5e-10 or missing", "v > 1.5e-10"]),
        (["a", "c", "b", None], ["v in {a, c}", "v = b or missing"]),
        (["a", "a", None, None], ["v = a", "v is missing"]),
        (
            pd.Categorical(["S", None, "M", "L"], ["S", "M", "L"], ordered=True),
            ["v = S or missing", "v in {M, L}"],
        ),
        (
            pd.to_datetime(["1960-03-01", None, "1960-03-03", "2024-01-01"]),
            ["v <= 1960-03-02 or missing", "v > 1960-03-02"],
        ),
        (
            pd.to_datetime(["2024-03-01", None, "2024-03-02", "2025-01-01"]),
            ["v <= 2024-03-01 12:00 or missing", "v > 2024-03-01 12:00"],
        ),
    ],
)
def test_conditions(column, expected):
    assert conditions(column, [0, 0, 1, 1]) == expected


def test_following_the_text_gives_the_prediction(mixed, weights):
    X, y = mixed
    tree = DecisionTreeRegressor(random_state=0).fit(X, y, weights)
    reached, predicted = [np.ones(len(X), bool)], np.empty(len(X))
    for line in tree_text(tree, precision=17).splitlines()[1:]:
        indent, name, test, value = re.fullmatch(
            r"(.*)\|-- (\w+) (.*): (\S+) \(.*\)", line
        ).groups()
        cells, (verb, _, rest) = X[name], test.removesuffix(" or missing").partition(" ")
        if verb in ("<=", ">"):
            passes = cells <= float(rest) if verb == "<=" else cells > float(rest)
        else:
            passes = (
                cells.notna() if rest == "not missing" else cells.isin(re.findall(r"\w+", rest))
            )
        passes |= cells.isna() & test.endswith(("or missing", "is missing"))
        depth = len(indent) // 4 + 1
        reached[depth:] = [reached[depth - 1] & passes.to_numpy()]
        predicted[reached[-1]] = float(value)
    assert (predicted == tree.predict(X)).all()


def test_what_a_split_rules_out_is_not_repeated_below_it():
    X = pd.DataFrame({"v": ["a", "b", "c", None]})
    assert tree_text(DecisionTreeRegressor().fit(X, [0, 1, 9, 9])).splitlines() == [
        "all: 4.75 (4 rows)",
        "|-- v in {a, b}: 0.5 (2 rows)",
        "|   |-- v = a: 0 (1 row)",
        "|   |-- v = b: 1 (1 row)",
        "|-- v = c or missing: 9 (2 rows)",
    ]


def test_names_and_depth():
    X, y = np.arange(300)[:, None], ["rare"] + ["usual"] * 299
    tree = RandomForestClassifier(1, bootstrap=False, split_search="exact").fit(X, y)[0]
    assert tree_text(tree, max_depth=0) == "all: usual (>99%, 300 rows) ..."
    text = tree_text(tree, feature_names=["a\n\x1b[1mb"], class_names=["甲", "乙"])
    assert text.splitlines()[1] == "|-- a  [1mb <= 0.5: 甲 (100%, 1 row)"


def test_several_outputs_and_any_depth():
    both = DecisionTreeClassifier().fit([[0], [0]], [["a", "x"], ["a", "y"]])
    assert tree_text(both) == "all: a, x (100%, 50%, 2 rows)"
    chain = DecisionTreeClassifier().fit(np.arange(1100)[:, None], np.arange(1100) % 2)
    assert len(tree_text(chain).splitlines()) == 2199


def test_mistakes_are_named():
    tree = DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    wrong = {"max_depth": -1, "feature_names": "a", "class_names": ["a"], "precision": 0}
    for name, value in wrong.items():
        with pytest.raises(ValueError, match=name):
            tree_text(tree, **{name: value})
    with pytest.raises(TypeError, match=r"forest\[0\]"):
        tree_text(RandomForestClassifier())
