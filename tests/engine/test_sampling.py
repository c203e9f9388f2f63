import itertools
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dendrum.model.sampling.strata import plan_sampling

SKEWED = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [900, 20, 80])).astype(np.int32)


def draws(sampling, n_members=20, seed=0):
    return np.array([sampling.counts(seed, index) for index in range(n_members)])


def test_bootstrap_is_uniform_and_leaves_a_third_out():
    sampling = plan_sampling(500, replace=True)
    counts = draws(sampling, 400)
    assert sampling.units is None
    assert counts.dtype == np.int32
    assert (counts.sum(axis=1) == 500).all()
    assert (counts == 0).mean() == pytest.approx(np.exp(-1), abs=0.005)
    assert stats.chisquare(counts.sum(axis=0)).pvalue > 0.001


def test_pasting_makes_every_subset_equally_likely():
    counts = draws(plan_sampling(5, replace=False, max_samples=2), 3000)
    subsets = Counter(tuple(np.flatnonzero(row)) for row in counts)
    assert counts.max() == 1
    assert set(subsets) == set(itertools.combinations(range(5), 2))
    assert stats.chisquare(list(subsets.values())).pvalue > 0.001


def test_without_replacement_or_a_size_every_kept_row_is_drawn_once():
    kept = np.array([True, False, True])
    sampling = plan_sampling(3, replace=False, kept=kept)
    assert sampling.counts(1, 2).tolist() == [1, 0, 1]
    assert not sampling.leaves_rows_out


def test_a_draw_depends_on_seed_and_index_alone():
    sampling = plan_sampling(100, replace=True)
    both = np.vstack([draws(sampling, seed=0), draws(sampling, seed=1)])
    assert len(np.unique(both, axis=0)) == len(both)
    assert (pickle.loads(pickle.dumps(sampling)).counts(1, 19) == both[-1]).all()
    assert sampling.counts(2**63 - 1, 0).sum() == 100


@pytest.mark.parametrize(
    ("max_samples", "expected"),
    [(7, 7), (250, 250), (0.259, 25), (1.5, 150), (1e-9, 1), (1.0, 100)],
)
def test_max_samples(max_samples, expected):
    assert plan_sampling(100, replace=True, max_samples=max_samples).counts(0, 0).sum() == expected


@pytest.mark.parametrize(
    "max_samples", [0, -1, 0.0, np.nan, np.inf, "all", [1], 2**31, 1e300, 10**400]
)
def test_bad_max_samples(max_samples):
    with pytest.raises(ValueError, match="max_samples"):
        plan_sampling(10, replace=True, max_samples=max_samples)


@pytest.mark.parametrize("max_samples", [11, 1.01])
def test_pasting_cannot_draw_more_than_there_is(max_samples):
    with pytest.raises(ValueError, match=r"max_samples.*without replacement"):
        plan_sampling(10, replace=False, max_samples=max_samples)


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize(
    ("scheme", "max_samples", "expected"),
    [
        ("stratified", None, [900, 20, 80]),
        ("stratified", 0.5, [450, 10, 40]),
        ("stratified", 10, [8, 1, 1]),
        ("stratified", 1, [1, 1, 1]),
        ("balanced", None, [20, 20, 20]),
        ("balanced", 0.5, [10, 10, 10]),
        ("balanced", 45, [15, 15, 15]),
    ],
)
def test_draws_from_each_class(replace, scheme, max_samples, expected):
    sampling = plan_sampling(
        1000, replace=replace, max_samples=max_samples, labels=SKEWED, scheme=scheme
    )
    for counts in draws(sampling, 3):
        assert np.bincount(SKEWED, counts).tolist() == expected


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.floats(0.01, 1))
def test_stratified_pasting_draws_the_total_and_every_class(sizes, share):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    counts = plan_sampling(
        len(labels), replace=False, max_samples=share, labels=labels, scheme="stratified"
    ).counts(0, 0)
    assert counts.sum() == max(int(share * len(labels)), len(sizes))
    assert np.bincount(labels, counts).min() >= 1


@pytest.mark.parametrize("max_samples", [0.5, 50])
def test_groups_are_drawn_whole_whatever_they_are_called(max_samples):
    groups = np.tile(np.arange(20), 5)
    options = {"replace": True, "max_samples": max_samples}
    counts = draws(plan_sampling(100, groups=groups, **options))
    assert (counts == np.tile(counts[:, :20], 5)).all()
    assert (counts.sum(axis=1) == 50).all()
    assert (counts == draws(plan_sampling(100, groups=50 - groups, **options))).all()


def test_stratified_groups_always_bring_the_rare_class():
    groups, labels = np.arange(200) // 4, np.isin(np.arange(200), [1, 9]).astype(np.int32)
    options = {"replace": True, "groups": groups, "labels": labels}
    assert (draws(plan_sampling(200, scheme="stratified", **options)) @ labels == 2).all()
    with pytest.raises(ValueError, match="several classes"):
        plan_sampling(200, scheme="balanced", **options)


@given(
    st.integers(0, 1000),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["uniform", "stratified", "balanced"]),
)
def test_zero_weight_rows_are_as_if_absent(seed, replace, grouped, scheme):
    random = np.random.default_rng(seed)
    groups, kept = random.integers(15, size=40), random.random(40) < 0.6

    def plan(rows, kept):
        return plan_sampling(
            len(groups[rows]),
            replace=replace,
            max_samples=0.7,
            kept=kept,
            groups=groups[rows] if grouped else None,
            labels=groups[rows] % 4,
            scheme=scheme,
        )

    counts = draws(plan(slice(None), kept), 3)
    assert not counts[:, ~kept].any()
    assert (counts[:, kept] == draws(plan(kept, None), 3)).all()


def test_chances_decide_how_often_a_row_is_drawn():
    weights = np.array([1.0, 0.0, 3.0, 6.0])
    sampling = plan_sampling(4, replace=True, max_samples=10_000, kept=weights > 0, chances=weights)
    assert sampling.counts(0, 0) / 1000 == pytest.approx(weights, rel=0.1)
    assert plan_sampling(4, replace=True, chances=np.full(4, 0.1)).chances is None
    with pytest.raises(ValueError, match="same weight"):
        plan_sampling(4, replace=True, chances=weights + 1, groups=np.array([0, 0, 1, 1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kept": np.zeros(4, bool)}, "weight is zero"),
        ({"scheme": "even"}, "'sampling'"),
        ({"scheme": "balanced", "labels": np.zeros((4, 2), np.int32)}, "one class label"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        plan_sampling(4, replace=True, **options)


def test_plans_know_when_they_draw_alike():
    plan = plan_sampling(4, replace=True)
    assert plan.draws_like(plan_sampling(4, replace=True, max_samples=1.0, kept=np.ones(4, bool)))
    assert not plan.draws_like(plan_sampling(4, replace=True, max_samples=3))
    assert not plan.draws_like(plan_sampling(4, replace=True, groups=np.array([0, 0, 1, 1])))
