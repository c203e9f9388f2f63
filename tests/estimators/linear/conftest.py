import pytest

from dendrum.model.kinds import linear


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of about ten rows, so that small data crosses many of their edges."""
    monkeypatch.setattr(linear, "_BLOCK_VALUES", 70)
