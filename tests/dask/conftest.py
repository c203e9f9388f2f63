from contextlib import contextmanager

import pytest

from dendrum import RandomForestClassifier, RandomForestRegressor
from dendrum.trees.fitting import steps
from tests.dask.clusters import make_frame, start_cluster


@pytest.fixture(scope="package")
def cluster():
    # Compiled here first, the kernels only have to be loaded by the workers.
    X, y = make_frame(50)
    RandomForestClassifier(2).fit(X, y)
    RandomForestRegressor(2).fit(X, X["a"])
    with start_cluster() as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2)
    return cluster


@pytest.fixture
def after_first_batch(monkeypatch):
    """Arrange for something to happen in the middle of the next fit."""

    def arrange(action):
        pending = [action]

        @contextmanager
        def progress_bar(*_):
            yield lambda _: pending and pending.pop()()

        monkeypatch.setattr(steps, "progress_bar", progress_bar)
        return pending

    return arrange
