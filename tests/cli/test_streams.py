"""Standard output and standard error that are closed, cut short or not files at all."""

import errno
import io
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import dendrum
from dendrum.cli import main

FIT = "fit penguins.csv --target species --trees 5 -o model"
PREDICT = "predict model titled.csv"


class ClosedOnWindows(io.StringIO):
    def write(self, text):
        raise OSError(errno.EINVAL, "Invalid argument")


@pytest.fixture(params=["pipe", "windows"])
def unread(request):
    """A stream whose reader has gone."""
    if request.param == "windows":
        yield ClosedOnWindows()
        return
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as stream:
        yield stream


@pytest.fixture
def expected(run):
    """The predictions for a file that also gives a notice."""
    run(FIT)
    Path("titled.csv").write_text("Penguins\n" + Path("penguins.csv").read_text())
    result = run(PREDICT)
    assert "Skipped" in result.err
    return result.out


def test_notices_stay_out_of_the_csv_when_standard_error_is_closed(run, expected, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert run(PREDICT)[:2] == (0, expected)
    assert run("predict model absent.csv")[:2] == (1, "")


def test_output_may_be_a_string_buffer(expected):
    with redirect_stdout(io.StringIO()) as text:
        assert main(PREDICT.split()) == 0
    assert text.getvalue() == expected


@pytest.mark.parametrize("names", [["stdout"], ["stdout", "stderr"]])
def test_a_fit_that_nobody_watches_saves_its_model(run, unread, monkeypatch, names):
    with monkeypatch.context() as patch:
        for name in names:
            patch.setattr(sys, name, unread)
        assert main(FIT.split()) == 0
    assert len(dendrum.load("model")) == 5


def test_predictions_that_nobody_reads_end_quietly(run, expected, unread):
    with redirect_stdout(unread):
        result = run(PREDICT)
    assert result.status == 141
    assert "Error" not in result.err


def test_a_writable_file_in_a_read_only_folder_is_refused_before_the_fit(run, monkeypatch):
    Path("model").touch()
    # The permissions themselves wouldn't bind an administrator.
    monkeypatch.setattr(os, "access", lambda path, mode: not Path(path).is_dir())
    result = run(FIT)
    assert "permission denied in the folder" in result.error
    assert not result.out
