from contextlib import ExitStack, contextmanager
from functools import cache

import pytest

from dendrum import RandomForestClassifier, RandomForestRegressor
from dendrum.fitting import forest
from tests.dask.clusters import make_frame, start_cluster

_running = ExitStack()


@cache
def _shared_client():
    # Compiled here first, the kernels only have to be loaded by the workers.
    X, y = make_frame(50)
    RandomForestClassifier(2).fit(X, y)
    RandomForestRegressor(2).fit(X, X["a"])
    return _running.enter_context(start_cluster())


def pytest_runtest_teardown(item, nextitem):
    # No scope of a fixture ends with this folder, and an idle cluster slows every later test.
    if nextitem is None or nextitem.path.parent != item.path.parent:
        _running.close()
        _shared_client.cache_clear()


@pytest.fixture(scope="module")
def cluster():
    return _shared_client()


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

        monkeypatch.setattr(forest, "progress_bar", progress_bar)
        return pending

    return arrange
