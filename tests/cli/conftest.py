import io
import json
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from dendrum.cli import main

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def frame(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    @property
    def error(self):
        """The one line that explains a failure."""
        assert self.status != 0
        (line,) = [line for line in self.err.splitlines() if not line.startswith("Note: ")]
        assert line.startswith("Error: ")
        assert "Unexpected" not in line
        return line


@pytest.fixture
def penguins():
    return pd.read_csv(PENGUINS)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a new folder that holds penguins.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DENDRUM_TRACEBACK", raising=False)
    Path("penguins.csv").write_bytes(PENGUINS.read_bytes())

    def run(command):
        capsys.readouterr()
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run
