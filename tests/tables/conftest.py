import pytest


@pytest.fixture
def save(tmp_path):
    """Write text as it is, and return the path."""

    def write(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write
