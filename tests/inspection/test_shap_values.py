from pathlib import Path

import pandas as pd
import pytest
import shap
from matplotlib import pyplot
from numpy.testing import assert_array_equal

import dendrum
from dendrum.inspection import shap_values

PENGUINS = pd.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv").iloc[::3]
X = PENGUINS.drop(columns="species").assign(seen=pd.Timestamp("2009-11-20"))


def explain(y, kind=dendrum.RandomForestClassifier):
    return shap_values(kind(5, random_state=0).fit(X, y), X)


def test_a_frame_has_the_rows_and_columns_of_the_table():
    found = explain(PENGUINS["species"])
    frame = found.to_frame("Gentoo")
    assert frame.index.equals(X.index)
    assert frame.columns.equals(X.columns)
    assert_array_equal(frame, found.values[:, :, 2])
    pd.testing.assert_frame_equal(found.to_frame()["Gentoo"], frame)
    with pytest.raises(ValueError, match="Adelie"):
        found.to_frame("Emperor")

    two = explain(PENGUINS["species"] == "Gentoo")
    assert_array_equal(two.to_frame(), two.values[:, :, 1])
    assert_array_equal(two.to_frame(False), two.values[:, :, 0])
    amounts = explain(PENGUINS["year"], dendrum.RandomForestRegressor)
    assert_array_equal(amounts.to_frame(), amounts.values)


def test_shap_draws_labels():
    found = explain(PENGUINS["species"])
    explanation = found.to_explanation()[:, :, "Gentoo"]
    assert_array_equal(explanation.values, found.values[:, :, 2])

    def ticks(draw, *arguments):
        draw(*arguments, show=False)
        labels = [text for ax in pyplot.gcf().axes for text in ax.get_yticklabels()]
        labels += pyplot.gcf().axes[0].get_xticklabels()
        pyplot.close("all")
        return " ".join(text.get_text() for text in labels)

    waterfall = ticks(shap.plots.waterfall, explanation[0])
    assert "Torgersen = island" in waterfall
    assert "2009-11-20 = seen" in waterfall
    assert "Biscoe" in ticks(shap.plots.scatter, explanation[:, "island"])
    assert "island" in ticks(shap.plots.beeswarm, explanation)
