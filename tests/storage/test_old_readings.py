"""Models of format 1 keep the readings that they were fitted with. Never write the samples again.

The first release fitted spelt.dendrum with `--missing -999 --categorical zip`, and predicted
spelt_answers.csv. It fitted ticks.dendrum on durations that Parquet stored in milliseconds.
"""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dendrum
from dendrum.cli import main
from dendrum.export import to_matrix

FOLDER = Path(__file__).parent / "format_1"


def test_times_markers_units_and_codes(capsys, tmp_path):
    expected = pd.read_csv(FOLDER / "spelt_answers.csv")
    assert main(["predict", str(FOLDER / "spelt.dendrum"), str(FOLDER / "spelt.csv")]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(capsys.readouterr().out)), expected)
    model, raw = dendrum.load(FOLDER / "spelt.dendrum"), pd.read_csv(FOLDER / "spelt.csv")
    dendrum.save(model, tmp_path / "again")
    for copy in (model, dendrum.load(tmp_path / "again"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.predict(raw), expected["prediction"])


def test_two_digit_years_stay_in_their_century():
    row = {"start": "1:30", "born": "01/01/62", "depth": -999, "zip": 35, "cost": "$5"}
    found = to_matrix(dendrum.load(FOLDER / "spelt.dendrum"), row)
    np.testing.assert_array_equal(found, [[1.5, pd.Timestamp("2062").timestamp(), np.nan, 1, 5]])


def test_durations_stay_in_ticks_with_a_warning(capsys, tmp_path):
    frame = pd.DataFrame({"wait": pd.to_timedelta([5, 30, 50], unit="min").astype("m8[ms]")})
    with pytest.warns(dendrum.DataWarning, match="unit of its training file"):
        assert dendrum.load(FOLDER / "ticks.dendrum").predict(frame).tolist() == [0.5, 1.5, 2.5]
    frame.to_parquet(tmp_path / "new.parquet")
    assert main(["predict", str(FOLDER / "ticks.dendrum"), str(tmp_path / "new.parquet")]) == 0
    assert capsys.readouterr().out.split() == ["prediction", "0.5", "1.5", "2.5"]


def test_a_model_fitted_in_python_matches_labels_exactly():
    model = dendrum.load(FOLDER / "forest_regressor.dendrum")
    rows = pd.read_csv(FOLDER / "rows.csv", parse_dates=["day"])
    text = rows.select_dtypes(exclude=["number", "datetime", "bool"]).columns[0]
    with pytest.warns(dendrum.DataWarning, match="unseen"):
        shouted = model.predict(rows.assign(**{text: rows[text].str.swapcase()}))
    np.testing.assert_array_equal(shouted, model.predict(rows.assign(**{text: None})))
