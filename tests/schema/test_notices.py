import pickle
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from dendrum import BaggingClassifier, OOBSearch, RandomForestClassifier
from dendrum._threads import ordered_map
from dendrum.cli.wording import word
from dendrum.schema.notices import InputError, Option, collecting, warn

X, Y = pd.DataFrame({"kind": list("abab") * 5}), [0, 1] * 10


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(1, oob_score=True),
        BaggingClassifier(n_estimators=1, oob_score=True),
        OOBSearch(RandomForestClassifier(1)),
    ],
    ids=repr,
)
def test_a_warning_from_a_fit_points_at_the_users_line(model):
    with pytest.warns(UserWarning, match="OOB scores") as caught:
        model.fit(X, Y)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("method", ["predict", "predict_log_proba", "apply"])
def test_so_does_one_from_a_prediction(method):
    forest = RandomForestClassifier(2).fit(X, Y)
    with pytest.warns(UserWarning, match="unseen") as caught:
        getattr(forest, method)(X.assign(kind="c"))
    assert [warning.filename for warning in caught] == [__file__]


def test_each_door_words_a_remedy_for_itself():
    remedy = ("Pass ", Option("skip_lines", "2 3"), " or ", Option("kinds", {"a": "ignored"}), ".")
    error = pickle.loads(pickle.dumps(InputError("ragged", "Line 2 is short.", remedy)))
    assert str(error) == "Line 2 is short. Pass skip_lines='2 3' or kinds={'a': 'ignored'}."
    assert word(error) == "Line 2 is short. Pass --skip-lines '2 3' or --drop a."


def test_each_thread_collects_its_own_notices_and_those_of_its_workers():
    def collect(name):
        with collecting() as notices:
            list(ordered_map(lambda _: warn(name), range(20), 2))
        return [notice.problem for notice in notices]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(collect, "abc")) == [[name] * 20 for name in "abc"]
