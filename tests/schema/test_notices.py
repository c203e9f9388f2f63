import pandas as pd
import pytest

from dendrum import BaggingClassifier, OOBSearch, RandomForestClassifier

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
