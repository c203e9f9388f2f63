import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dendrum import BaggingClassifier
from dendrum.fitting.draws import draw_seed
from dendrum.model.draw import check_same_training, digest_training
from dendrum.model.kinds.bag.raw_table import RawTable

X = np.arange(12.0).reshape(6, 2)
FIT = {"matrix": X, "targets": X[:, :1], "weights": None, "groups": None}


@pytest.mark.parametrize("make", [int, np.int64, np.random.RandomState, np.random.default_rng])
def test_every_form_of_random_state_repeats(make):
    assert draw_seed(make(1)) == draw_seed(make(1)) != draw_seed(make(2))


def test_no_random_state_follows_numpys_global_one():
    seeds = []
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        seeds += [draw_seed(None), draw_seed(None)]
    assert seeds[0] == seeds[2] != seeds[1]


@pytest.mark.parametrize("value", [-1, 2**63, 0.5, "0"])
def test_bad_random_state(value):
    with pytest.raises(ValueError, match="random_state"):
        draw_seed(value)


@pytest.mark.parametrize(
    "change",
    [
        {"matrix": X.astype(np.uint8)},
        {"matrix": np.asfortranarray(X, np.float32)},
        {"matrix": sparse.csc_array(X)},
        {"matrix": np.where(X == 0, -0.0, X)},
        {"weights": np.ones(6)},
    ],
)
def test_the_digest_ignores_how_numbers_are_held(change):
    assert digest_training(**FIT | change) == digest_training(**FIT)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"matrix": X[::-1]}, "X"),
        ({"matrix": np.where(X == 5, np.nan, X)}, "X"),
        ({"targets": X[:, 1:]}, "y"),
        ({"weights": X[:, 1]}, "sample_weight"),
        ({"weights": X[:, 1], "groups": np.arange(6)}, "sample_weight and groups"),
    ],
)
def test_the_argument_that_differs_is_named(change, name):
    with pytest.raises(ValueError, match=rf"different {name}\."):
        check_same_training(digest_training(**FIT), digest_training(**FIT | change))


@pytest.mark.parametrize("cells", [np.s_[1, :], np.s_[:, 1]])
def test_any_changed_row_or_column_of_a_large_table_shows(cells):
    large = np.zeros((2000, 600), np.int8)
    before = digest_training(**FIT | {"matrix": large})
    assert digest_training(**FIT | {"matrix": sparse.csr_array(large)}) == before
    large[cells] = 1
    assert digest_training(**FIT | {"matrix": large}) != before


def test_text_has_a_fingerprint_too():
    first, same, other = (RawTable(pd.DataFrame({"a": list(text)})) for text in ("xy", "xy", "xz"))
    assert (first.fingerprint() == same.fingerprint()).all()
    assert (first.fingerprint() != other.fingerprint()).any()


def test_balancing_down_to_a_tiny_class_warns():
    with pytest.warns(UserWarning, match="only 1 from each class"):
        BaggingClassifier(sampling="balanced").fit(np.eye(20), np.arange(20) == 0)
