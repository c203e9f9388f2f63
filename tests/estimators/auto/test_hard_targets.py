"""AutoForest beside a plain forest on awkward targets, and its rates and monotonic constraints."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import d2_tweedie_score, r2_score

import dendrum
from dendrum import AutoForestClassifier, AutoForestRegressor, export, inspection
from dendrum.estimators.auto import recipe
from dendrum.model.holder import record_of

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(1600, 4)), RANDOM.normal(size=1600)
SIGNAL = X[:, 0] + 0.7 * X[:, 1]
DAYS = pd.date_range("2022-01-01", periods=420)
SEASON = 100 * np.sin(DAYS.day_of_year.to_numpy() / 365 * 2 * np.pi) + 8 * NOISE[:420]
# Each table, its target, and the number of its rows to train on.
AWKWARD = {
    "one wild target": (X, (100 + 10 * SIGNAL + NOISE) * np.r_[1000, np.ones(1599)], 600),
    "lognormal": (X, np.exp(1.5 * SIGNAL + 0.5 * NOISE), 600),
    "heavy on both sides": (X, np.sinh(1.5 * SIGNAL + 0.3 * NOISE), 600),
    "mostly zero, without noise": (X, np.maximum(SIGNAL - 0.5, 0), 600),
    "a date and its day": (pd.DataFrame({"date": DAYS, "day": DAYS.day_of_year}), SEASON, 360),
    "a dozen rows": (X, SIGNAL + 0.3 * NOISE, 12),
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.filterwarnings("ignore:The model leans on the date")
def test_it_is_never_much_worse_than_a_plain_forest(name):
    table, y, n_rows = AWKWARD[name]
    ours, plain = (
        abs(
            kind(random_state=0).fit(table[:n_rows], y[:n_rows]).predict(table[n_rows:])
            - y[n_rows:]
        )
        for kind in (AutoForestRegressor, dendrum.RandomForestRegressor)
    )
    assert np.median(ours) < 1.3 * np.median(plain) + 0.002 * np.median(abs(y[y != 0]))
    assert np.linalg.norm(ours) < 1.3 * np.linalg.norm(plain)


def test_large_targets_that_the_columns_foretell_are_kept():
    table = np.c_[X[:1500], np.arange(1500) < 5]
    model = AutoForestRegressor(random_state=0).fit(table, SIGNAL[:1500] + 1000 * table[:, -1])
    assert model.predict(table[:5]).min() > 700


@pytest.mark.filterwarnings("ignore:No row can be left out")
@pytest.mark.parametrize("kind", [AutoForestClassifier, AutoForestRegressor])
def test_a_heavy_row_has_its_share(kind):
    y = np.r_[1, np.zeros(299)] + (kind is AutoForestRegressor) * 1e-3 * NOISE[:300]
    model = kind(random_state=0).fit(np.ones((300, 1)), y, np.r_[9 * 299, np.ones(299)])
    assert record_of(model).values([[1]])[0, -1] == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("kind", [AutoForestClassifier, AutoForestRegressor])
def test_a_table_of_counts_gives_each_cells_own_rate(kind):
    cells = np.array([[a, b] for a in range(4) for b in range(2)])
    rates = np.array([0.32, 0.97, 0.08, 0.86, 0.16, 0.46, 0.22, 0.87])
    totals = np.array([175, 144, 168, 93, 462, 165, 862, 60])
    counts = np.rint(np.r_[totals * (1 - rates), totals * rates])
    model = kind(random_state=0).fit(np.tile(cells, (2, 1)), np.repeat([0, 1], 8), counts)
    assert_allclose(record_of(model).values(cells)[:, -1], rates, atol=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_so_does_one_of_several_classes(seed):
    counts = np.array([[118, 154, 387, 670], [57, 14, 75, 192], [4, 13, 89, 3], [140, 80, 76, 20]])
    cells = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    model = AutoForestClassifier(random_state=seed)
    model.fit(cells.repeat(4, axis=0), [*"abcd"] * 4, counts.ravel())
    assert_allclose(model.predict_proba(cells), counts / counts.sum(axis=1)[:, None], atol=0.02)
    assert model.oob_score_ == pytest.approx(counts.max(axis=1).sum() / counts.sum(), abs=0.01)


def test_a_random_walk_is_scored_on_later_rows():
    table, walk = pd.DataFrame({"date": DAYS, "noise": X[:420, 0]}), NOISE[:420].cumsum()
    with pytest.warns(UserWarning, match="leans on the date"):
        model = AutoForestRegressor(random_state=0).fit(table, walk)
    assert model.oob_score_ < r2_score(walk, model.oob_prediction_) - 0.2
    mixed = np.quantile(abs(walk - model.oob_prediction_), 0.9)
    assert np.diff(model.predict_interval(table[-1:])).item() > 2 * 2 * mixed


def make_policies(n_rows, seed):
    """Risky policies end early, so counts alone would hide most of their risk."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["power", "age", "noise"])
    rates = 0.15 * np.exp(0.6 * table.power - 0.5 * (table.age > 0)).to_numpy()
    years = random.uniform(0.2, 1, n_rows) * np.where(table.power > 0, 0.5, 2)
    return table, random.poisson(rates * years), years, rates


POLICIES, CLAIMS, YEARS, _ = make_policies(3000, 0)
NEW_POLICIES, NEW_CLAIMS, NEW_YEARS, NEW_RATES = make_policies(8000, 1)


@pytest.fixture(scope="module")
def rates():
    return AutoForestRegressor(random_state=0).fit(POLICIES, CLAIMS, exposure=YEARS)


def test_an_exposure_gives_the_true_rates(rates):
    predicted = rates.predict(NEW_POLICIES)
    assert np.median(abs(predicted / NEW_RATES - 1)) < 0.2
    assert rates.oob_prediction_ @ YEARS == pytest.approx(CLAIMS.sum(), rel=0.01)
    assert predicted @ NEW_YEARS == pytest.approx(NEW_RATES @ NEW_YEARS, rel=0.1)
    score = rates.score(NEW_POLICIES, NEW_CLAIMS, exposure=NEW_YEARS)
    expected = d2_tweedie_score(NEW_CLAIMS / NEW_YEARS, predicted, sample_weight=NEW_YEARS, power=1)
    assert score == pytest.approx(expected)
    assert rates.score(NEW_POLICIES, NEW_CLAIMS / NEW_YEARS, NEW_YEARS) == pytest.approx(score)
    assert rates.oob_score_ == pytest.approx(score, abs=0.04)


def test_a_rate_of_rare_events_is_never_zero():
    model = AutoForestRegressor(random_state=0).fit(POLICIES, CLAIMS / YEARS, YEARS)
    assert model.predict(NEW_POLICIES).min() > 0.1 * NEW_RATES.min()


def test_rates_are_saved_exported_and_explained(rates, tmp_path):
    rows, expected = NEW_POLICIES[:20], rates.predict(NEW_POLICIES[:20])
    dendrum.save(rates, tmp_path / "m")
    assert_array_equal(dendrum.load_predictor(tmp_path / "m").predict(rows), expected)
    session = onnxruntime.InferenceSession(export.to_onnx(rates).SerializeToString())
    assert_allclose(session.run(None, {"X": rows.to_numpy()})[0], expected, rtol=1e-10)
    found = inspection.shap_values(rates, rows)
    assert_allclose(found.base_values + found.values.sum(axis=1), expected)
    loaded = dendrum.load(tmp_path / "m")
    importance = inspection.oob_importance(loaded, POLICIES, CLAIMS, exposure=YEARS)
    assert importance.to_frame().index[0] == "power"


def test_what_needs_the_exposure_asks_for_it(rates):
    with pytest.raises(ValueError, match="fitted with an exposure"):
        inspection.oob_importance(rates, POLICIES, CLAIMS)
    with pytest.raises(ValueError, match="looks like counts"):
        rates.score(POLICIES, CLAIMS)
    with pytest.raises(ValueError, match="no intervals"):
        rates.predict_interval(POLICIES)


@pytest.mark.parametrize(
    ("counts", "exposure", "message"),
    [
        ([0, 1, 2], [1, -1, 1], "can't be negative, but row 1"),
        ([0, 1, -2], [1, 1, 1], "counts, which can't be negative"),
        ([0, 1, 2], [0, 1, 0], "without exposure, but row 2"),
        ([0, 1, 2], [1, np.nan, 1], "exposure"),
        ([0, 1, 2], [1, 1], "exposure"),
        ([0, 0, 0], [1, 1, 1], "no rate to learn"),
    ],
)
def test_a_bad_exposure_is_named(counts, exposure, message):
    with pytest.raises(ValueError, match=message):
        AutoForestRegressor().fit(X[:3], counts, exposure=exposure)


# It mostly rises with the first column and falls with the second, but in places does neither.
WAVY = (X[:, 0] + np.sin(4 * X[:, 0]) - X[:, 1] + np.cos(3 * X[:, 1]) * X[:, 2] + NOISE / 2)[:400]
BOUND = {
    "amounts": (AutoForestRegressor(effort=2), WAVY, {}),
    "a long table": (AutoForestRegressor(), WAVY, {}),
    "lognormal": (AutoForestRegressor(), np.exp(1.5 * WAVY), {}),
    "rates": (AutoForestRegressor(), RANDOM.poisson(np.exp(WAVY / 2)), {"exposure": np.ones(400)}),
    "classes": (AutoForestClassifier(), WAVY > 0, {}),
    "the first class": (AutoForestClassifier(pos_label="bad"), np.where(WAVY > 0, "bad", "ok"), {}),
}


@pytest.mark.parametrize("name", BOUND)
def test_a_constraint_holds_exactly_for_the_whole_blend(name, monkeypatch):
    model, y, arguments = BOUND[name]
    if name == "a long table":
        monkeypatch.setattr(recipe, "LONG_TABLE", 100)
    table = np.where(abs(NOISE[400:800, None]) > [2, 9, 1.5, 9], np.nan, X[:400])
    model.set_params(monotonic_cst=[1, -1, 0, 0], random_state=0).fit(table, y, **arguments)
    for feature, sign in (0, 1), (1, -1):
        rows = np.repeat(table[:40], 80, axis=0)
        rows[:, feature] = np.tile(np.linspace(-4, 4, 80), 40)
        values = record_of(model).values(rows)[:, 0 if name == "the first class" else -1]
        steps = sign * np.diff(values.reshape(40, 80))
        assert steps.min() >= 0
        assert (steps.sum(axis=1) > 0).mean() > 0.9


def test_a_constraint_needs_two_classes():
    with pytest.raises(ValueError, match="multiclass"):
        AutoForestClassifier(monotonic_cst=[1, 0, 0, 0]).fit(X[:30], np.arange(30) % 3)
