import pytest

from dendrum.estimators.linear import lesson


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of about ten rows, so that small data crosses many of their edges."""
    monkeypatch.setattr(lesson, "_BLOCK_VALUES", 70)
