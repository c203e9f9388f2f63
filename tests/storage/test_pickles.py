import copy
import io
import pickle

import numpy as np
import pytest

import dendrum
from dendrum.inspection import oob_curve
from dendrum.storage import restore_record
from tests.storage.models import KINDS, assert_same
from tests.storage.released.cases import Mean, OwnForest, worst_error

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

RANDOM = np.random.default_rng(0)
X, LABELS = RANDOM.random((200, 3)), RANDOM.integers(2, size=200)


class Watcher(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("dendrum"):
            assert (module, name) in {
                ("dendrum.storage", n) for n in ("new_model", "restore_record")
            }
        return super().find_class(module, name)


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickle_loses_nothing_and_names_nothing_inner(models, kind):
    assert_same(Watcher(io.BytesIO(pickle.dumps(models[kind]))).load(), models[kind], whole=True)
    assert_same(copy.deepcopy(models[kind]), models[kind], whole=True)


def test_subclasses_functions_and_the_users_attributes():
    forest = OwnForest(oob_score=worst_error).fit(X, LABELS)
    forest.itself, forest._secret, forest.oob_score_ = forest, 7, "edited"
    loaded = pickle.loads(pickle.dumps(forest))
    assert (type(loaded), loaded.oob_score) == (OwnForest, worst_error)
    assert (loaded.itself, loaded._secret, loaded.oob_score_) == (loaded, 7, "edited")
    assert (loaded.predict(X) == forest.predict(X)).all()


def test_a_bag_of_foreign_members_from_several_tables():
    bag = dendrum.BaggingRegressor(Mean(), 2, warm_start=True).fit(X, LABELS)
    bag.set_params(n_estimators=3).fit(X[:50], LABELS[:50])
    assert_same(pickle.loads(pickle.dumps(bag)), bag, whole=True)


def test_a_newer_pickle_asks_for_a_newer_version():
    for name, version in [("trees", 99), ("novelty", 2)]:
        with pytest.raises(pickle.UnpicklingError, match="newer version"):
            restore_record(name, version, {})


@pytest.mark.parametrize("kind", [dendrum.RandomForestClassifier, dendrum.BaggingClassifier])
def test_a_file_keeps_the_draw_of_the_fit_whatever_the_parameters_say(kind, reload):
    model = kind(n_estimators=5, random_state=0).fit(X, LABELS)
    expected = oob_curve(model, X, LABELS).tolist()
    assert oob_curve(reload(model.set_params(max_samples=0.3)), X, LABELS).tolist() == expected


def test_a_loaded_forest_refuses_to_score_a_warm_start_with_another_draw(reload):
    forest = reload(dendrum.RandomForestClassifier(5, oob_score=True).fit(X, LABELS))
    with pytest.raises(ValueError, match="no telling which rows"):
        forest.set_params(warm_start=True, n_estimators=6, max_samples=0.3).fit(X, LABELS)


@pytest.mark.parametrize("kind", [dendrum.RandomForestClassifier, dendrum.BaggingClassifier])
def test_a_warm_start_of_a_loaded_model_equals_one_fit(kind, reload):
    model = reload(kind(n_estimators=3, random_state=0).fit(X, LABELS))
    model.set_params(warm_start=True, n_estimators=5).fit(X, LABELS)
    whole = kind(n_estimators=5, random_state=0).fit(X, LABELS)
    assert (model.predict_proba(X) == whole.predict_proba(X)).all()
    assert np.array_equal(model.estimators_samples_, whole.estimators_samples_)


def test_storage_is_reached_from_the_package():
    assert dendrum.__getattr__("storage").load_with_notes is dendrum.storage.load_with_notes
