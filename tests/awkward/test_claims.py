"""On every awkward table, what a model claims matches what it gets on new rows.

A new model joins with one line in `MODELS`: the model, its kind of target and its claims.
"""

import numpy as np
import pytest
from sklearn import clone

import dendrum as d
from dendrum.estimators.linear.encoded import EncodedLinear
from tests.awkward import claims as c
from tests.awkward.tables import TABLES, amounts, causes, classes, effects, nothing, times

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SCORED = {"n_estimators": 40, "oob_score": True}
DRAWN = SCORED | {"bootstrap": True}
BAG = SCORED | {"n_estimators": 15}
PROBABILITIES = [c.oob_score, c.class_rate, c.probabilities_beat_the_rate]
SETS = [*PROBABILITIES, c.set_coverage, c.sets_are_small]
INTERVALS = [c.oob_score, c.amounts_beat_the_median, c.interval_coverage, c.intervals_are_tight]
# A bag takes any estimator and can't tell a date, so it makes no claim about later rows.
BAGGED_SCORE = c.oob_score._replace(not_on=("drift",))
OUTLIERS = [c.few_false_alarms, c.gross_error_found]
SELECTION = [c.noise_rejected, c.signal_selected]

MODELS = {
    "forest classifier": (d.RandomForestClassifier(**SCORED), classes, SETS),
    "extra classifier": (d.ExtraTreesClassifier(**DRAWN), classes, SETS),
    "auto classifier": (d.AutoForestClassifier(), classes, SETS),
    "bagged classifier": (d.BaggingClassifier(**BAG), classes, [BAGGED_SCORE, *PROBABILITIES[1:]]),
    "tree classifier": (d.DecisionTreeClassifier(max_depth=3), classes, [c.class_rate]),
    "forest regressor": (d.RandomForestRegressor(**SCORED), amounts, INTERVALS),
    "extra regressor": (d.ExtraTreesRegressor(**DRAWN), amounts, INTERVALS),
    "auto regressor": (d.AutoForestRegressor(), amounts, INTERVALS),
    "bagged regressor": (
        d.BaggingRegressor(**BAG),
        amounts,
        [BAGGED_SCORE, c.amounts_beat_the_median],
    ),
    "tree regressor": (d.DecisionTreeRegressor(), amounts, [c.amounts_beat_the_median]),
    "quantiles": (d.QuantileForestRegressor(**SCORED), amounts, [*INTERVALS, c.quantile_band]),
    "isolation": (d.IsolationForest(n_estimators=20), nothing, OUTLIERS),
    "share": (d.IsolationForest(n_estimators=10, contamination=0.1), nothing, [c.outlier_share]),
    "imputer": (d.ForestImputer({"n_estimators": 20}), nothing, [c.fill_error]),
    "selector": (d.ShadowSelector(d.RandomForestClassifier(20), max_iter=8), classes, SELECTION),
    "calibrated": (d.RandomForestClassifier(**SCORED, calibrate=True), classes, PROBABILITIES),
    "survival": (d.RandomSurvivalForest(**SCORED), times, [c.oob_score, c.event_rate]),
    "competing": (d.RandomSurvivalForest(**SCORED, censored=0), causes, [c.oob_score, c.incidence]),
    "causal": (d.CausalForest(100), effects, [c.effect_coverage, c.average_effect_coverage]),
    "perceptron": (EncodedLinear(d.Perceptron(epochs=10)), classes, [c.labels_beat_the_commonest]),
    "adaline": (EncodedLinear(d.Adaline()), classes, [c.labels_beat_the_commonest, c.converged]),
}

CASES = [
    (name, table)
    for name, (_, task, claims) in MODELS.items()
    for table in TABLES
    if TABLES[table].suits(task) and any(table not in claim.not_on for claim in claims)
]


@pytest.mark.parametrize(("name", "table"), CASES)
def test_claims_hold(name, table):
    model, task, claims = MODELS[name]
    claims, found = [claim for claim in claims if table not in claim.not_on], []
    for seed in range(TABLES[table].n_repeats):
        train, new = TABLES[table].draw(task, seed)
        seeds = {key: seed for key in model.get_params() if key.endswith("random_state")}
        fitted = clone(model).set_params(**seeds).fit(train.X, train.y, **train.arguments)
        found.append([claim.measure(fitted, train, new) for claim in claims])
    by_claim = zip(claims, np.transpose(found, (1, 2, 0)), strict=True)
    assert not [fault for claim, pairs in by_claim if (fault := claim.find_fault(*pairs))]
