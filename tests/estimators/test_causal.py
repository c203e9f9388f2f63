"""Causal forests against planted effects, brute force and least squares."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit

import dendrum
from dendrum import CausalForest, DataWarning, plot
from dendrum.estimators.causal.halves import HELD_BACK, LEFT_OUT, SPLITS, LittleBags
from dendrum.model.sampling.strata import plan_sampling


def make_study(n_rows=1500, seed=0):
    """Older people are treated more often, and do better anyway. Only the north gains, by 2."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["age", "noise"])
    X["region"] = random.choice(["north", "south", "west"], n_rows, p=[0.5, 0.3, 0.2])
    treatment = random.random(n_rows) < expit(X["age"])
    effect = 2.0 * (X["region"] == "north").to_numpy()
    y = 2 * X["age"] + effect * treatment + random.normal(size=n_rows)
    X.loc[::10, "noise"] = np.nan
    return X, y, treatment, effect


def fit(*arguments, n_trees=100, **keywords):
    return CausalForest(n_trees, random_state=0).fit(*arguments, **keywords)


def is_near(found, truth):
    return abs(found.estimate - truth) < 3 * found.std_error


@pytest.fixture(scope="module")
def study():
    return make_study()


@pytest.fixture(scope="module")
def forest(study):
    return fit(*study[:3], n_trees=400)


def test_a_column_that_names_the_randomised_groups_takes_none_of_the_effect():
    random = np.random.default_rng(0)
    school = random.integers(30, size=600)
    X = pd.DataFrame({"age": random.normal(size=600), "school": pd.Categorical(school)})
    y = 2 * (school % 2) + random.normal(scale=0.3, size=600)
    found = fit(X, y, school % 2, groups=school, propensity=0.5, n_trees=40).average_effect()
    assert found.estimate == pytest.approx(2, abs=0.2)


def test_a_projection_refuses_reordered_rows_and_counts_dates_in_years(forest, study):
    ages = study[0][["age"]]
    with pytest.raises(ValueError, match="another order"):
        pickle.loads(pickle.dumps(forest)).linear_projection(ages.sort_values("age"))
    dates = pd.Timestamp("2000") + pd.to_timedelta(ages["age"] * 365.25, "D")
    slope = forest.linear_projection(ages).loc["age"]
    found = forest.linear_projection(dates.to_frame()).loc["age in years"]
    assert_allclose(found, slope, rtol=1e-3)


@pytest.mark.parametrize("size", [2, 10])
def test_blocks_with_as_many_of_each_arm_do_not_inflate_the_effect(size):
    random = np.random.default_rng(0)
    block, treatment = np.divmod(np.arange(600), size)[0], np.arange(600) % 2
    X = pd.DataFrame({"age": random.normal(size=600)[block], "block": pd.Categorical(block)})
    y = random.normal(scale=3, size=600)[block] + 2 * treatment + random.normal(0, 0.3, 600)
    assert fit(X, y, treatment, n_trees=40).average_effect().estimate == pytest.approx(2, abs=0.1)


def test_an_arm_may_be_spelt_in_several_ways(study):
    X, y, treatment, _ = study
    words = np.where(treatment, np.resize(["Yes", "yes"], len(y)), "no")
    assert_array_equal(*(fit(X, y, arms, n_trees=4).oob_prediction_ for arms in (words, treatment)))


def test_effects_and_their_intervals_despite_confounding(forest, study):
    X, _, _, effect = make_study(500, seed=1)
    assert np.square(forest.predict(X) - effect).mean() < 0.1
    assert np.square(forest.oob_prediction_ - study[3]).mean() < 0.1
    low, high = forest.predict_interval(X).T
    assert ((low < effect) & (effect < high)).mean() > 0.9
    assert (high - low).mean() < 1.5
    assert (np.diff(forest.predict_interval(X, 0.5))[:, 0] < high - low).all()
    assert forest.feature_importances_[2] > 0.8
    assert forest.test_heterogeneity().p_value < 1e-6


def test_each_average_is_that_of_its_own_rows():
    random = np.random.default_rng(0)
    X = random.random((4000, 2))
    chance, effect = np.where(X[:, 0] < 0.5, 0.1, 0.5), 6.0 * (X[:, 0] >= 0.5)
    treatment = random.random(4000) < chance
    y = 5 * X[:, 0] + effect * treatment + random.normal(size=4000)
    for forest in (fit(X, y, treatment), fit(X, y, treatment, propensity=chance)):
        for target, truth in {"all": 3, "treated": 5, "overlap": 6 * 25 / 34}.items():
            found = forest.average_effect(target)
            assert is_near(found, truth)
            assert found.high - found.estimate == pytest.approx(1.96 * found.std_error, rel=0.03)
            assert found.std_error < 0.15


def test_a_dose_has_the_effect_of_one_more_unit():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 3))
    dose, slope = 100 + 10 * X[:, 0] + 5 * random.normal(size=1500), np.where(X[:, 1] > 0, 0.3, 0.1)
    forest = fit(X, 3 * X[:, 0] + slope * (dose - 100) + random.normal(size=1500), dose)
    assert forest.arms_ == ()
    assert is_near(forest.average_effect(), 0.2)
    assert_allclose(forest.predict([[0, -1, 0], [0, 1, 0]]), [0.1, 0.3], atol=0.06)
    with pytest.raises(ValueError, match="needs two arms"):
        forest.average_effect("treated")


def test_a_constant_effect_is_found_constant_and_its_interval_holds():
    holds, rejects = [], []
    for seed in range(30):
        X, y, treatment, effect = make_study(300, seed)
        forest = fit(X, y + (1 - effect) * treatment, treatment, n_trees=80)
        holds.append(forest.average_effect().low < 1 < forest.average_effect().high)
        rejects.append(forest.test_heterogeneity().p_value < 0.05)
    assert sum(holds) >= 25
    assert sum(rejects) <= 5


def test_groups_count_as_one_piece_of_luck():
    random = np.random.default_rng(0)
    schools = np.arange(1200) // 30
    X, treatment = random.random((1200, 2)), schools % 2
    y = treatment + random.normal(size=40)[schools] + random.normal(size=1200)
    # The difference between two means of 20 schools has a standard error of 0.32.
    assert 0.22 < fit(X, y, treatment, groups=schools).average_effect().std_error < 0.5
    assert fit(X, y, treatment).average_effect().std_error < 0.12


def test_copies_add_no_evidence():
    X, y, treatment, _ = make_study(400)
    once, rows = fit(X, y, treatment), np.arange(400).repeat(3)
    thrice = fit(X.iloc[rows], y.iloc[rows], treatment.iloc[rows])
    assert thrice.average_effect().std_error > 0.8 * once.average_effect().std_error


def test_weights_choose_the_population(study):
    X, y, treatment, effect = study
    assert is_near(fit(X, y, treatment, sample_weight=1 + 4.25 * effect).average_effect(), 1.8)
    kept = np.arange(len(X)) % 3 > 0
    with_zeros = fit(X, y.where(kept, 1e6), treatment, sample_weight=kept)
    without = fit(X[kept], y[kept], treatment[kept])
    assert_allclose(with_zeros.predict(X), without.predict(X))
    assert_allclose(with_zeros.oob_prediction_[~kept], without.predict(X[~kept]))


def test_a_table_of_counts_is_its_rows():
    X, treatment, y = np.indices((2, 2, 2)).reshape(3, -1)
    counts = [400, 100, 400, 100, 400, 100, 200, 300]
    forest = fit(X[:, None], y, treatment, sample_weight=counts)
    assert_allclose(forest.predict([[0], [1]]), [0, 0.4], atol=0.03)
    assert forest.average_effect().std_error == pytest.approx(0.02, abs=0.003)


def test_linear_projection_is_least_squares_on_the_scores(forest, study):
    X, table = study[0], forest.linear_projection(study[0][["age", "region"]])
    assert list(table.index) == ["intercept", "age", "region = south", "region = west"]
    design = np.c_[np.ones(len(X)), X["age"], X["region"] == "south", X["region"] == "west"]
    scores, solver = forest._record.by_row.scores, np.linalg.pinv(design)
    residuals = (scores - design @ solver @ scores) / (1 - np.diag(design @ solver))
    assert_allclose(table["estimate"], solver @ scores)
    assert_allclose(table["std_error"], np.linalg.norm(solver * residuals, axis=1), rtol=1e-3)
    assert (abs(table["estimate"] - [2, 0, -2, -2]) < 3 * table["std_error"]).all()
    twice = forest.linear_projection(X[["age"]].assign(months=12 * X["age"]))
    assert twice["estimate"].isna().tolist() == [False, False, True]
    with pytest.raises(ValueError, match="1,500 training rows"):
        forest.linear_projection(X[:100])


def test_targeting_gains_all_from_the_half_that_benefits(forest):
    _, ranked, at_random = plot.targeting(forest).lines
    assert_allclose(np.interp([0, 0.25, 0.5, 1], *ranked.get_data()), [0, 0.5, 1, 1], atol=0.2)
    assert at_random.get_ydata()[-1] == pytest.approx(forest.average_effect().estimate)
    _, ranked, _ = plot.targeting(forest, lower_is_better=True).lines
    assert_allclose(np.interp([0, 0.5, 0.75, 1], *ranked.get_data()), [0, 0, -0.5, -1], atol=0.2)


def test_trees_of_a_bag_share_a_half_and_keep_groups_whole():
    groups = np.arange(84, dtype=np.int32) // 2
    bags = LittleBags.of(plan_sampling(84, replace=False, groups=groups), 100)
    first, second = (bags.roles(3, range(start, start + 5)) for start in (0, 5))
    assert bags.shared_by == 5
    assert ((first == LEFT_OUT) == bags.left_out(3, 4)).all()
    assert ((first == LEFT_OUT) != (second == LEFT_OUT)).any()
    assert len(np.unique(first, axis=0)) == 5
    assert_array_equal(first[:, ::2], first[:, 1::2])
    assert [(first[2] == role).sum() for role in (LEFT_OUT, HELD_BACK, SPLITS)] == [42, 20, 22]
    assert_array_equal(bags.counts(3, 7), second[2] == SPLITS)


def test_every_form_of_the_same_fit(study):
    X, y, treatment = study[0][["age", "noise"]].fillna(0).to_numpy(), study[1], study[2]
    first = fit(X, y, treatment)
    threaded = CausalForest(100, n_jobs=3, random_state=0).fit(X, y, treatment)
    assert_array_equal(threaded.predict_interval(X), first.predict_interval(X))
    assert_array_equal(threaded.oob_prediction_, first.oob_prediction_)
    assert_allclose(first.predict_interval(csr_array(X)), first.predict_interval(X))
    named = fit(X, y, np.where(treatment, "aspirin", "placebo"))
    assert named.arms_ == ("placebo", "aspirin")
    assert_array_equal(named.predict(X), first.predict(X))
    reverse = CausalForest(100, treated="B", random_state=0).fit(X, y, np.where(treatment, *"AB"))
    assert is_near(reverse.average_effect(), -1)
    assert is_near(fit(csr_array(X), y, treatment).average_effect(), 1)
    assert is_near(fit(X, 1e9 + y / 1e3, treatment).average_effect(), 1e-3)


def test_saving_keeps_the_answers_and_no_row(forest, study, tmp_path):
    X = study[0]
    dendrum.save(forest, path := tmp_path / "model.dendrum")
    loaded, pickled = dendrum.load(path), pickle.loads(pickle.dumps(forest))
    for copy in (loaded, pickled, dendrum.load_predictor(path)):
        assert_array_equal(copy.predict(X[:50]), forest.predict(X[:50]))
        assert_array_equal(copy.predict_interval(X[:50]), forest.predict_interval(X[:50]))
    assert loaded.average_effect("treated") == forest.average_effect("treated")
    assert loaded.test_heterogeneity() == forest.test_heterogeneity()
    assert pickled.linear_projection(X).equals(forest.linear_projection(X))
    assert not hasattr(loaded, "oob_prediction_")
    with pytest.raises(ValueError, match="model file doesn't keep"):
        loaded.linear_projection(X)


def test_rows_without_overlap_get_no_number():
    random = np.random.default_rng(0)
    X = random.random((2000, 2))
    treatment = (X[:, 0] > 0.3) & (random.random(2000) < 0.5)
    with pytest.warns(DataWarning, match="no overlap"):
        forest = fit(X, treatment + random.normal(size=2000), treatment)
    with pytest.warns(DataWarning, match="unknown for some rows"):
        assert np.isnan(forest.predict([[0.1, 0.5], [0.7, 0.5]])).tolist() == [True, False]
    with pytest.raises(ValueError, match="target='treated' or target='overlap'"):
        forest.average_effect()
    assert is_near(forest.average_effect("treated"), 1)


def test_a_wild_outcome_is_named_and_widens_the_interval(study):
    X, y, treatment, _ = study
    with pytest.warns(DataWarning, match="outcome, 99999"):
        found = fit(X, y.mask(y.index == 7, 99999), treatment).average_effect()
    assert found.low < 1 < found.high


def test_codes_are_amounts_only_if_the_outcome_agrees(study):
    X, y = study[0], study[1]
    codes = np.random.default_rng(1).integers(3, size=len(X))
    with pytest.warns(DataWarning, match="read as amounts"):
        assert is_near(fit(X, y + codes, codes).average_effect(), 1)
    with pytest.raises(ValueError, match="3 different arms"):
        fit(X, y + (codes == 1), codes)
    steps = pd.Categorical.from_codes(codes, ["none", "low", "high"], ordered=True)
    assert is_near(fit(X, y + codes, pd.Series(steps)).average_effect(), 1)


ROWS = np.random.default_rng(0).normal(size=(300, 2))
COIN = np.arange(300) % 2


@pytest.mark.parametrize(
    ("treatment", "keywords", "message"),
    [
        (ROWS[:, 0] > 0, {}, "don't overlap"),
        (ROWS.sum(axis=1) > 0, {}, "don't overlap"),
        (3 * ROWS[:, 0], {}, "don't overlap"),
        (np.ones(300), {}, "one arm only"),
        (COIN, {"sample_weight": COIN}, "one arm only"),
        (np.r_[COIN[:-1], np.nan], {}, "missing in 1 row.*row 299"),
        (None, {}, "treatment is missing"),
        (list("abc") * 100, {}, "3 arms"),
        (pd.Series([1, 5, 9] * 100, dtype="category"), {}, "3 arms"),
        (list("ab") * 150, {}, "treated='b'"),
        (np.arange(300) < 2, {}, "at least 3 rows"),
        (COIN[:-1], {}, "299"),
        (COIN, {"groups": np.arange(300) % 5}, "at least 8 groups"),
        (COIN, {"propensity": COIN}, "above 0 and below 1"),
        (COIN, {"propensity": 0.1}, "doesn't fit the treatment"),
        (ROWS[:, 0] > 0, {"propensity": 0.5}, "other columns predict better"),
        (ROWS[:, 0] + COIN, {"propensity": 0.5}, "other columns predict better"),
        (np.r_[COIN[:-5], [9] * 5], {}, "9 seems to mean that it is missing"),
        (np.r_[np.arange(299), -99], {}, "-99 seems to mean that it is missing"),
    ],
)
def test_treatments_that_allow_no_answer(treatment, keywords, message):
    with pytest.raises(ValueError, match=message):
        fit(ROWS, ROWS[:, 1], treatment, n_trees=40, **keywords)
