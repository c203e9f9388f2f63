import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from dendrum.engine.binning.codes import MAX_CODES
from dendrum.engine.grow.gathering import codes_by_row
from tests.engine.growers import bin_as_given

AWKWARD = [np.nan, -1e308, -1.5, -5e-324, -0.0, 0.0, 5e-324, 1.0, 1 + 2**-52, 1e308]
TYPES = {1: np.uint8, 2: np.uint16, 4: np.int32}


def rank(X, n_levels=None, exact=True, kept=None, n_threads=1):
    n_levels = np.zeros(X.shape[1], np.int64) if n_levels is None else np.array(n_levels)
    return bin_as_given(X, n_levels, exact=exact, kept=kept, n_threads=n_threads)


def codes_of(ranks, feature, n_rows):
    """One column's codes, from either layout."""
    table = ranks.codes
    if hasattr(table, "buffer"):
        return table.buffer[feature].view(TYPES[table.widths[feature]])[:n_rows]
    codes, cells = np.full(n_rows, table.zeros[feature]), slice(*table.starts[feature:][:2])
    codes[table.rows[cells]] = table.codes[cells]
    return codes


def steps_of(ranks, feature):
    steps = slice(*ranks.edges.starts[feature:][:2])
    return ranks.edges.lows[steps], ranks.edges.highs[steps]


def assert_ranked(ranks, X, kept=slice(None)):
    for feature, column in enumerate(X[kept].T):
        values, codes = np.unique(column, return_inverse=True)
        np.testing.assert_array_equal(codes_of(ranks, feature, len(X))[kept], codes)
        np.testing.assert_array_equal(steps_of(ranks, feature), [values[~np.isnan(values)]] * 2)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, csr_array])
@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 2, 7, 300]), st.booleans())
def test_codes_are_the_ranks_among_the_kept_rows(layout, seed, n_rows, drop_rows):
    random = np.random.default_rng(seed)
    X = random.choice(AWKWARD, (n_rows, 5))
    X[:, :3] = np.c_[random.normal(size=n_rows), np.zeros(n_rows), np.full(n_rows, np.nan)]
    kept = (random.random(n_rows) < 0.5) | (np.arange(n_rows) == seed % n_rows) | (not drop_rows)
    before = X.copy()
    assert_ranked(rank(layout(X), kept=kept if drop_rows else None), before, kept)
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize(
    ("n_values", "width"), [(255, 1), (256, 2), (MAX_CODES, 2), (MAX_CODES + 1, 4)]
)
def test_a_column_takes_the_narrowest_type_that_holds_its_missing_code_too(n_values, width):
    X = np.random.default_rng(0).permutation(np.r_[:n_values, np.nan])[:, None]
    ranks = rank(np.c_[X, X > 9], n_threads=2)
    assert ranks.codes.widths.tolist() == [width, 1]
    assert_ranked(ranks, np.c_[X, X > 9])


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_too_many_values_share_codes_except_in_the_tails_at_wide_gaps_and_at_zero(layout):
    random = np.random.default_rng(0)
    column = np.r_[random.normal(size=150_000), random.normal(100, 1, 50_000), 0]
    X = np.append(column, np.nan)[:, None]
    assert_ranked(rank(layout(X)), X)

    ranks = rank(layout(X), exact=False)
    (lows, highs), codes = steps_of(ranks, 0), codes_of(ranks, 0, len(X))
    assert codes[-1] == len(lows) <= MAX_CODES
    assert ((lows[codes[:-1]] <= column) & (column <= highs[codes[:-1]])).all()
    assert (highs[:-1] < lows[1:]).all()
    assert np.bincount(codes).max() <= 5
    ordered = np.sort(column)
    assert np.isin(np.r_[ordered[:1000], 0, ordered[-1000:]], lows[lows == highs]).all()
    assert column[column < 50].max() in highs


@pytest.mark.parametrize(("n_values", "width"), [(200, 1), (3000, 2)])
def test_a_large_table_also_has_its_codes_row_by_row(n_values, width):
    X = np.random.default_rng(0).integers([n_values, 5, 100] * 11, size=(32_001, 33))
    ranks = rank(X.astype(np.float32), n_threads=3)
    assert_ranked(ranks, X)
    expected = np.transpose([np.unique(column, return_inverse=True)[1] for column in X.T])
    np.testing.assert_array_equal(
        codes_by_row(ranks, len(expected)).view(TYPES[width])[:, :33], expected
    )


def test_a_categorys_codes_are_its_levels_and_only_kept_rows_are_seen():
    X = np.array([[3, 7.5, 1], [0, 2.5, 1], [np.nan, 7.5, 1], [1, 0.5, 0]])
    ranks = rank(X, [5, 0, 2], kept=np.array([True, True, True, False]))
    codes = [codes_of(ranks, feature, 3).tolist() for feature in range(3)]
    assert codes == [[3, 0, 5], [1, 0, 1], [1, 1, 1]]
    assert ranks.level_starts.tolist() == [0, 5, 5, 7]
    assert np.flatnonzero(ranks.seen).tolist() == [0, 3, 6]


def test_a_sparse_table_has_no_categories():
    with pytest.raises(ValueError, match="sparse"):
        rank(csr_array(np.eye(2)), [2, 0])
