import pytest

import dendrum
from tests.storage.models import fit_models


@pytest.fixture(scope="session")
def models():
    return fit_models()


@pytest.fixture(scope="session")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("storage") / "model.dendrum"


@pytest.fixture(scope="session")
def reload(path):
    def through_a_file(model):
        dendrum.save(model, path)
        return dendrum.load(path)

    return through_a_file
