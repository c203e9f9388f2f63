"""AutoForest on free text: what it learns, what it stores, and how it explains itself."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

import dendrum
from dendrum import AutoForestClassifier, AutoForestRegressor, export, inspection
from dendrum.estimators.auto import text_ridges
from dendrum.model.holder import record_of
from dendrum.model.kinds.auto.vocabulary import find_words, show_words

FILLERS = [f"{first}{vowel}{last}" for first in "bdfgklm" for vowel in "aeiou" for last in "npst"]


def make_texts(random, keywords, fillers=FILLERS, space=" "):
    rows = ([word, *random.choice(fillers, random.integers(6, 12))] for word in keywords)
    return [space.join(random.permutation(words)) for words in rows]


def make_tickets(n_rows, seed):
    """The words of two texts and a number all bear on the target, and one text has gaps."""
    random = np.random.default_rng(seed)
    is_angry, is_urgent = random.random((2, n_rows)) < 0.4
    X = pd.DataFrame({"body": make_texts(random, np.where(is_angry, "refund", "thanks"))})
    X["age"] = random.normal(size=n_rows)
    X["title"] = make_texts(random, np.where(is_urgent, "urgent", "later"))
    X.loc[random.random(n_rows) < 0.1, "title"] = None
    return X, (3 * is_angry + 2 * is_urgent + X.age + 0.3 * random.normal(size=n_rows)).to_numpy()


(X, Y), (NEW_X, NEW_Y) = make_tickets(400, 0), make_tickets(600, 1)


@pytest.fixture(scope="module")
def regressor():
    return AutoForestRegressor(random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def classifier():
    labels = np.array(["calm", "cross", "furious"])[np.digitize(Y, [1.5, 3.5])]
    return AutoForestClassifier(random_state=0).fit(X, labels)


def test_words_by_hand():
    assert find_words("Call  \uff15551!") == {"call", "5551", "!", "call 5551", "5551 !", "####"}
    assert find_words("好吃ok") == {"好", "吃", "ok", "好 吃", "吃 ok"}
    assert find_words("Delivered") == {"delivered", "deli-"}
    assert {"don't", "don't go"} < find_words("Don\u2019t go")
    assert "हिन्दी" in find_words("हिन्दी में")
    shown = show_words(["好 吃", "!", "deli-", "####", "bad"], np.array([3, 9, 8, 2, -1.0]), 5)
    assert shown == {"好吃": 3, "(4 digits)": 2}


def test_the_ridge_converges_to_scikit_learns(monkeypatch):
    monkeypatch.setattr(text_ridges, "_LEAST_GAIN", -np.inf)
    words = sparse.random_array((80, 20), density=0.3, format="csr", random_state=0)
    target, weights = Y[:80, None], np.c_[np.arange(80) % 2, np.ones(80)]
    found = text_ridges._fit_words(words, target, np.zeros((80, 1)), weights)
    for own, coefficients in zip(weights.T, found.T, strict=True):
        expected = Ridge(text_ridges._PENALTY).fit(words.toarray(), target[:, 0], own).coef_
        assert_allclose(coefficients, expected, atol=1e-6)


def test_texts_beside_a_number_are_learnt_and_the_oob_results_hold(regressor):
    assert regressor.score(NEW_X, NEW_Y) > 0.88
    assert regressor.oob_score_ == pytest.approx(regressor.score(NEW_X, NEW_Y), abs=0.04)
    low, high = regressor.predict_interval(NEW_X).T
    assert np.mean((low <= NEW_Y) & (high >= NEW_Y)) == pytest.approx(0.9, abs=0.06)


def test_a_script_without_spaces_is_learnt():
    random, letters = np.random.default_rng(0), [chr(0x4E00 + 7 * at) * 2 for at in range(200)]
    y = random.random(400) < 0.5
    # Only the order of two characters tells the classes apart.
    table = pd.DataFrame({"评论": make_texts(random, np.where(y, "好吃", "吃好"), letters, "")})
    model = AutoForestClassifier(random_state=0).fit(table[:250], y[:250])
    assert roc_auc_score(y[250:], model.predict_proba(table[250:])[:, 1]) > 0.97
    assert inspection.top_words(model, 1).word.tolist() == ["吃好", "好吃"]


@pytest.mark.parametrize("copies", [1, 3])
def test_texts_of_noise_get_no_score(copies):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"note": make_texts(random, ["note"] * 300) * copies})
    model = AutoForestRegressor(text_features=["note"], random_state=0)
    assert model.fit(table, np.tile(random.normal(size=300), copies)).oob_score_ < 0.06


def test_a_file_holds_only_words_that_several_rows_share(tmp_path):
    table, weights = X[:100].copy(), np.r_[np.zeros(5), np.ones(95)]
    table.loc[:4, "body"] += " weightless"
    table.loc[10:11, "body"] += " twice"
    table.loc[20:22, "body"] += " thrice"
    table.loc[30:33, "body"] = "one private message that was sent again"
    model = AutoForestRegressor(random_state=0).fit(table, Y[:100], weights)
    dendrum.save(model, tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        content = b"".join(map(archive.read, archive.namelist())) + pickle.dumps(model)
    words = b"weightless", b"twice", b"private", b"thrice"
    assert [word in content for word in words] == [False, False, False, True]


def test_a_saved_model_predicts_and_replays_the_same(regressor, tmp_path):
    dendrum.save(regressor, tmp_path / "m")
    served, expected = dendrum.load_predictor(tmp_path / "m"), regressor.predict(NEW_X)
    assert_array_equal(served.predict(NEW_X), expected)
    assert_array_equal(served.predict(NEW_X.iloc[7].to_dict()), expected[7:8])
    found = inspection.oob_importance(regressor, X, Y)
    assert found.to_frame().index[0] == "body"
    loaded = dendrum.load(tmp_path / "m")
    assert_array_equal(inspection.oob_importance(loaded, X, Y).importances, found.importances)
    with pytest.raises(ValueError, match="different X"):
        inspection.oob_importance(loaded, X.assign(body=X.body[::-1].to_numpy()), Y)


def test_threads_give_the_same_bits(classifier):
    labels = classifier.classes_[np.digitize(Y, [1.5, 3.5])]
    other = AutoForestClassifier(n_jobs=2, random_state=0).fit(X, labels)
    assert_array_equal(other.predict_proba(NEW_X), classifier.predict_proba(NEW_X))


def test_explanations_name_the_columns_and_the_words(regressor, classifier):
    words = inspection.top_words(regressor, 1)
    assert words.word.tolist() == ["refund", "thanks", "urgent", "later"]
    assert words.towards.tolist() == ["higher", "lower"] * 2
    by_class = inspection.top_words(classifier, 1).set_index(["column", "towards"]).word
    assert (by_class["body", "calm"], by_class["body", "furious"]) == ("thanks", "refund")
    assert regressor.feature_importances_.shape == (3,)

    rows = pd.DataFrame({"body": ["ban refund kit", ""], "age": 0, "title": [None, "new words"]})
    found = inspection.shap_values(regressor, rows)
    assert_allclose(found.base_values + found.values.sum(axis=1), regressor.predict(rows))
    strongest = found.explain_row(0)[2][0]
    assert (strongest.feature, strongest.value.split(",")[0]) == ("body", "refund")
    page = dendrum.write_report(regressor, X, Y).html
    assert "Which words of" in page
    assert "refund" in page
    assert X.body[np.abs(regressor.oob_prediction_ - Y).argmax()] not in page


@pytest.mark.parametrize("name", ["to_onnx", "to_matrix", "to_sklearn"])
def test_exports_refuse_text(regressor, name):
    with pytest.raises(ValueError, match=r"can't carry free text.*'body'"):
        getattr(export, name)(regressor, *[X] * (name == "to_matrix"))


def test_text_features_choose_the_columns():
    with pytest.warns(UserWarning, match="'title'"):
        model = AutoForestRegressor(text_features=["body"], random_state=0).fit(X, Y)
    assert [ridge.feature for ridge in record_of(model).texts] == [0]
    with pytest.raises(ValueError, match="Free text has no order"):
        AutoForestRegressor(monotonic_cst={"body": 1}).fit(X, Y)


@pytest.mark.parametrize("cells", [[None] * 12, [f"word{at}" for at in range(12)]])
def test_a_text_with_no_shared_word_does_no_harm(cells):
    table = pd.DataFrame({"note": cells, "x": np.arange(12.0)})
    model = AutoForestClassifier(text_features=["note"], random_state=0).fit(table, table.x > 5)
    assert model.score(table.assign(note="anything"), table.x > 5) > 0.9
