import pickle

import numpy as np
import pandas as pd
import pytest

import dendrum
from dendrum.evaluation.drift import DriftWatch
from dendrum.model.holder import record_of
from dendrum.model.summary import MOST_CUTS, summarize


def customers(n_rows, seed):
    """Ties, gaps, heavy tails, a rare flag, a constant and a category of very many levels."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "tenure": random.integers(0, 73, n_rows),
            "spend": random.lognormal(0, 2, n_rows),
            "age": np.where(random.random(n_rows) < 0.1, np.nan, random.normal(40, 9, n_rows)),
            "flag": random.random(n_rows) < 0.02,
            "constant": 5.0,
            "plan": pd.Categorical.from_codes(random.binomial(2, 0.3, n_rows), list("abc")),
            "town": pd.Categorical(random.zipf(1.3, n_rows) % 1000),
        }
    )


def churn(X):
    return (X.tenure + np.random.default_rng(len(X)).normal(0, 10, len(X)) < 20).rename("churn")


def fit(X, model=None):
    model = model or dendrum.RandomForestClassifier(10, random_state=0)
    return model.fit(X, churn(X))


def shifted(model, X):
    drift = dendrum.evaluate(model, X).drift
    return drift.index[drift.shifted].tolist()


@pytest.fixture(scope="module")
def forest():
    return fit(customers(2000, 0), dendrum.RandomForestClassifier(30, oob_score=True))


def test_a_column_is_cut_and_counted_as_by_hand():
    ages = np.r_[[20] * 12, 21, 23, 25, 27, 29, 31, 33, 38, 39:48, 90, np.nan]
    summary = summarize(ages[:, None], 1, ages, None)
    assert summary.cuts[0, :3].tolist() == pytest.approx([20, 38.5, np.nan], nan_ok=True)
    counts = summary.counts[0].tolist()
    assert (counts[:2], counts[MOST_CUTS:][:2], counts[-1]) == ([0, 20], [12, 20], 30)


@pytest.mark.parametrize("n_rows", [5, 12, 60, 500])
def test_the_summary_holds_no_row(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 3)).astype(np.float32)
    cuts = summarize(X, 3, X[:, 0], None).cuts
    assert not np.isin(X, cuts).any()
    assert (np.count_nonzero(~np.isnan(cuts), axis=1) <= n_rows // 10).all()


def test_rows_of_weight_zero_leave_no_trace():
    X = np.random.default_rng(0).normal(size=(900, 2))
    weights = np.arange(900) % 3 * 1.0
    kept = X[weights > 0]
    np.testing.assert_equal(summarize(X, 2, X[:, 0], weights), summarize(kept, 2, kept[:, 0], None))


@pytest.mark.parametrize(
    ("column", "change", "condition"),
    [
        ("tenure", lambda X: X.tenure / 12, "below"),
        ("spend", lambda X: X.spend * 100, "above"),
        ("age", lambda X: X.age.where(X.index % 2 == 0), "missing"),
        ("age", lambda X: X.age.fillna(40), ""),
        ("flag", lambda X: X.index % 4 == 0, "above 0"),
        ("constant", lambda X: 4.0, "below 5"),
        ("plan", lambda X: X.plan.where(X.index % 2 == 0, "c"), "“c”"),
        ("plan", lambda X: X.plan.cat.rename_categories({"b": "basic"}), ""),
    ],
)
def test_a_shifted_column_is_flagged_alone(forest, column, change, condition):
    drift = dendrum.evaluate(forest, customers(300, 1).assign(**{column: change})).drift
    assert drift.index[drift.shifted].tolist() == [column]
    assert drift.condition[column].startswith(condition)
    assert drift.now[column] > drift.before[column]


def test_the_column_that_matters_most_comes_first(forest):
    X = customers(300, 1).assign(constant=0, tenure=lambda X: X.tenure * 0.6)
    result = dendrum.evaluate(forest, X)
    assert shifted(forest, X) == ["tenure", "constant"]
    assert f"“True” is {forest.predict_proba(X)[:, 1].mean():.1%}" in repr(result)


def false_flags(n_trained, n_new, n_runs):
    flags = []
    for seed in range(n_runs):
        tree = fit(customers(n_trained, seed), dendrum.DecisionTreeClassifier(max_depth=1))
        watch = DriftWatch(record_of(tree))
        watch.add(customers(n_new, n_runs + seed))
        flags.append(watch.has_shifted())
    return np.mean(flags)


@pytest.mark.parametrize(("n_trained", "n_new"), [(2000, 100), (100, 5000)])
def test_fresh_rows_are_seldom_flagged(n_trained, n_new):
    assert false_flags(n_trained, n_new, 60) <= 1 / 20


@pytest.mark.slow
@pytest.mark.parametrize("n_trained", [30, 300, 5000])
def test_a_million_fresh_rows_are_seldom_flagged(n_trained):
    assert false_flags(n_trained, 1_000_000, 20) <= 1 / 20


def test_a_shift_too_small_to_matter_is_not_flagged_however_sure(forest):
    assert shifted(forest, customers(100_000, 1).assign(age=lambda X: X.age + 0.5)) == []


@pytest.mark.parametrize(
    "model",
    [
        dendrum.ExtraTreesRegressor(5),
        dendrum.DecisionTreeClassifier(),
        dendrum.AutoForestClassifier(),
        dendrum.OOBSearch(dendrum.RandomForestClassifier(30), {"max_depth": [2]}),
    ],
)
def test_the_summary_is_saved(model, tmp_path):
    model, X = fit(customers(200, 0), model), customers(100, 1).eval("tenure = tenure / 12")
    dendrum.save(model, tmp_path / "model.dendrum")
    expected = dendrum.evaluate(model, X).drift
    assert expected.index[0] == "tenure"
    assert expected.shifted.iloc[0]
    for copy in (dendrum.load(tmp_path / "model.dendrum"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(dendrum.evaluate(copy, X).drift, expected)


def test_an_array_in_either_precision_has_not_drifted():
    X = np.random.default_rng(0).integers(4, size=(600, 2)) / 10
    forest = dendrum.RandomForestRegressor(3).fit(X[:300].astype(np.float32), X[:300, 0])
    assert shifted(forest, X[300:]) == []
    assert shifted(forest, X[300:] * [1, 10]) == ["x1"]


def test_dates_may_move_on_but_not_back():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=300)})
    forest = dendrum.RandomForestRegressor(3).fit(X, X.index)
    assert shifted(forest, X + pd.Timedelta(days=300)) == []
    assert shifted(forest, X - pd.Timedelta(days=300)) == ["day"]
