import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn import metrics

import dendrum
from dendrum.evaluation.slices import find_slices
from dendrum.model.holder import record_of
from tests.reference.evaluations import amounts, classes


def loans(n_rows, seed):
    """The young default more often, so a model raises more false alarms about them."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": random.normal(size=n_rows), "young": random.random(n_rows) < 0.3})
    X["region"] = random.choice(["<b>east", "west", None], n_rows)
    risk = X.debt + 1.5 * X.young + random.normal(size=n_rows)
    return X, pd.Series(np.where(risk > 1, "yes", "no"), name="default")


@pytest.fixture(scope="module")
def forest():
    forest = dendrum.RandomForestClassifier(30, min_samples_leaf=10, oob_score=True, random_state=0)
    return forest.fit(*loans(1000, 0))


def test_scores_and_slices_agree_with_scikit_learn(forest):
    X, y = loans(1500, 1)
    result, said = dendrum.evaluate(forest, X, y, by="young"), forest.predict(X)
    auc = metrics.roc_auc_score(y, forest.predict_proba(X)[:, 1])
    assert result.scores["accuracy"] == pytest.approx(forest.score(X, y))
    assert result.scores["roc_auc"] == pytest.approx(auc)
    for young, row in result.slices.iterrows():
        own = X.young == young
        (right, alarms), (missed, caught) = metrics.confusion_matrix(y[own], said[own])
        assert row["rows"] == own.sum()
        assert row.false_positive_rate == pytest.approx(alarms / (alarms + right))
        assert row.false_negative_rate == pytest.approx(missed / (missed + caught))
        ends = row[["false_positive_rate_low", "false_positive_rate_high"]].tolist()
        wilson = binomtest(alarms, alarms + right).proportion_ci(method="wilson")
        assert ends == pytest.approx(list(wilson), abs=0.003)
    assert "False alarms:" in repr(result)


def test_it_shows_itself_and_writes_the_whole_report(forest, tmp_path):
    X, y = loans(300, 1)
    result = dendrum.evaluate(forest, X.assign(debt=X.debt * 10), y, by="region", metric="f1")
    assert next(iter(result.scores)) == "f1"
    assert result.slices.index.tolist() == ["<b>east", "west", "(missing)"]
    assert len(repr(result).splitlines()) < 25
    result.write(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    for html in (result._repr_html_(), page):
        assert "&lt;b&gt;east" in html
        assert "<b>east" not in html
        assert "1 column has shifted" in html
        assert f"{forest.oob_score_:.1%}" in html
    assert "Which columns matter?" in page
    assert result.report._repr_html_().startswith("<iframe")


def test_without_answers_there_is_only_the_drift(forest):
    X, _ = loans(300, 1)
    result = dendrum.evaluate(forest, pl.from_pandas(X))
    assert (result.scores, result.slices) == ({}, None)
    assert sorted(result.drift.index) == sorted(X.columns)
    assert result.drift.shifted.dtype == bool
    assert "No column has shifted" in result.report.html
    with pytest.raises(ValueError, match="need the answers"):
        dendrum.evaluate(forest, X, by="region")


def test_the_training_rows_are_refused_in_any_order(forest):
    X, y = loans(1000, 0)
    for rows in (slice(None), slice(None, None, -1)):
        with pytest.raises(ValueError, match=f"accuracy was {forest.oob_score_:.1%}"):
            dendrum.evaluate(forest, X[rows], y[rows])
    assert dendrum.evaluate(forest, X, y.to_numpy()[::-1]).scores["roc_auc"] < 0.6


def test_a_weighted_regression_by_quarters():
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(600, 2)), random.integers(3, size=400)
    y = X[:, 0] + random.normal(size=600)
    model = dendrum.RandomForestRegressor(10).fit(X[400:], y[400:])
    X, y = X[:400], y[:400]
    result = dendrum.evaluate(model, X, y, by=np.arange(400), sample_weight=weights)
    assert result.scores["r2"] == pytest.approx(model.score(X, y, weights))
    first = np.flatnonzero(weights)[: result.slices["rows"].iloc[0]]
    error = metrics.mean_absolute_error(
        y[first], model.predict(X[first]), sample_weight=weights[first]
    )
    assert len(result.slices) == 4
    assert result.slices.mae.iloc[0] == pytest.approx(error)


@pytest.mark.parametrize(
    ("by", "message"), [("area", "no column of X"), ([1, 2], "each of the 300"), ("id", "at most")]
)
def test_a_wrong_column_to_slice_by_is_named(forest, by, message):
    X, y = loans(300, 1)
    with pytest.raises(ValueError, match=message):
        dendrum.evaluate(forest, X.assign(id=X.index.astype(str)), y, by=by)


def test_the_intervals_of_slices_hold_and_equal_slices_seldom_differ():
    random, held, gaps = np.random.default_rng(0), [], []
    by = pd.Series(np.arange(240) % 4, name="region")
    for _ in range(50):
        y = (random.random(240) < 0.2).astype(int)
        said = np.where(random.random(240) < 0.1, 1 - y, y).astype(float)
        rates = find_slices(classes(y, said, random.exponential(size=240)), by)
        signal, noise = random.normal(size=(2, 240))
        errors = find_slices(amounts(signal + noise, signal), by)
        for slices, name, truth in ((rates, "false_positive_rate", 0.1), (errors, "mae", 0.798)):
            frame = slices.frame()
            held += list((frame[f"{name}_low"] < truth) & (truth < frame[f"{name}_high"]))
            gaps.append(bool(slices.gaps()))
    assert np.mean(held) > 0.9
    assert np.mean(gaps) < 0.1


def test_a_survival_forest_refuses_its_training_rows_too():
    X, y = loans(200, 0)
    outcomes = np.c_[y == "yes", np.exp(X.debt)]
    forest = dendrum.RandomSurvivalForest(5).fit(X, outcomes)
    with pytest.raises(ValueError, match="these very rows"):
        dendrum.evaluate(forest, X, outcomes)


@pytest.mark.parametrize(("n_seen", "n_new"), [(300, 0), (1000, 300), (400, 800)])
def test_rows_that_are_partly_the_training_rows_are_refused(forest, n_seen, n_new):
    pairs = zip(loans(1000, 0), loans(n_new, 1), strict=True)
    X, y = (pd.concat([old[:n_seen], new], ignore_index=True) for old, new in pairs)
    with pytest.raises(ValueError, match="was trained on"):
        dendrum.evaluate(forest, X, y)


@pytest.mark.parametrize("n_values", [2, 6, 12, 30])
def test_rows_that_equal_training_rows_by_chance_are_new(n_values):
    X = np.random.default_rng(0).integers(0, n_values, (20, 500, 3))
    y = X[..., 0] % 2
    summary = record_of(dendrum.RandomForestClassifier(2).fit(X[0], y[0])).summary
    assert not any(map(summary.count_among, X[1:], y[1:]))
