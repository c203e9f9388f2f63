import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from sklearn.compose import make_column_transformer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dendrum import Adaline, DecisionTreeClassifier, plot

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([[0.0, 0], [1, 5], [2, 1]])
Y = ["_low", "$5 to $9", r"$\oops{$"]


def nearest():
    return KNeighborsClassifier(1)


def legend_of(ax):
    return [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]


def assert_rows_lie_on_their_own_colour(ax, n_rows):
    regions = {
        to_hex(region.get_facecolor()[0]): region.get_paths()[0]
        for region in ax.collections
        if isinstance(region, ContourSet) and region.filled
    }
    inside = [
        regions[to_hex(dots.get_facecolor()[0])].contains_point(point)
        for dots in ax.collections
        if isinstance(dots, PathCollection)
        for point in dots.get_offsets()
    ]
    assert inside == [True] * n_rows


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e6, 1), (0, 1e-9), (0, 1e12)])
def test_the_grid_fits_the_data(offset, scale):
    rows = offset + scale * X
    ax = plot.decision_regions(nearest().fit(rows, Y), rows, Y, resolution=30)
    assert_rows_lie_on_their_own_colour(ax, 3)
    assert (np.array(ax.get_ylim()) - offset) / scale == pytest.approx([-0.4, 5.4])


def test_many_classes():
    rows, labels = np.argwhere(np.ones((5, 4))), np.arange(20) * 7 % 20
    ax = plot.decision_regions(nearest().fit(rows, labels), rows, labels, resolution=40)
    assert_rows_lie_on_their_own_colour(ax, 20)
    assert legend_of(ax) == [str(label) for label in range(20)]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_names_the_axes(frame):
    table = frame({"$a$": X[:, 0], "b": X[:, 1]})
    model = Adaline().fit(table, Y)
    given = Figure().subplots()
    ax = plot.decision_regions(model, table, Y, ax=given, resolution=30)
    ax.figure.draw_without_rendering()
    assert ax is given
    assert (ax.get_xlabel(), ax.get_ylabel(), legend_of(ax)) == (r"\$a\$", "b", sorted(Y))


def test_the_model_picks_its_columns_from_a_wider_frame():
    table = pd.DataFrame({"label": Y, "b": X[:, 1], "a": X[:, 0]})
    by_name = make_column_transformer((StandardScaler(), ["b", "a"]))
    model = make_pipeline(by_name, nearest()).fit(table[["a", "b"]], Y)
    ax = plot.decision_regions(model, table, table["label"], resolution=30)
    assert ax.get_xlabel() == "a"
    assert_rows_lie_on_their_own_colour(ax, 3)


def test_awkward_rows():
    model = nearest().fit(X, [0, 1, 2])
    rows = pd.DataFrame([[3, 0], [3, np.nan], [3, 1]])
    ax = plot.decision_regions(model, rows, [0, 0, 9], resolution=30)
    assert ax.get_xlim()[0] < 3 < ax.get_xlim()[1]
    assert legend_of(ax) == ["0", "1", "2", "9"]
    assert legend_of(plot.decision_regions(model, X.tolist(), resolution=30)) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (np.eye(3), Y, "2 columns, but X has 3"),
        (X, Y[:2], "3 rows, but y has 2"),
        (pd.DataFrame({"a": X[:, 0], "town": Y}), Y, "'town' can't be an axis"),
        (X * [1, np.nan], Y, "'x1' can't be an axis"),
    ],
)
def test_bad_input_is_named(rows, labels, message):
    with pytest.raises(ValueError, match=message):
        plot.decision_regions(nearest().fit(X, Y), rows, labels)


def test_numbers_that_a_tree_reads_as_categories_are_no_axis():
    with pytest.raises(ValueError, match="category can't be an axis"):
        plot.decision_regions(DecisionTreeClassifier(categorical_features=[0]).fit(X, Y), X)


def test_a_regressor_has_no_regions():
    with pytest.raises(ValueError, match="need a classifier"):
        plot.decision_regions(KNeighborsRegressor(1).fit(X, [1, 2, 3]), X)
