import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import dendrum
from dendrum.cli.terminal import reporting

FIT = "fit penguins.csv -q --target species"


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "dendrum", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "examples:" in done.stdout
    assert not re.search(r"\| +(numpy|numba|pandas|sklearn|rich)$", done.stderr, re.MULTILINE)


def test_version_and_bare_command(run):
    assert run("--version")[:2] == (0, f"dendrum {dendrum.__version__}\n")
    assert "dendrum predict penguins.dendrum" in run("").out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit penguins.csv", "--target"),
        ("fit penguins.csv --traget species", "--traget (did you mean --target?)"),
        ("fit penguins.csv --target specis", "Did you mean 'species'"),
        ("fit absent.csv --target y", "No such file or directory: absent.csv"),
        ("train penguins.csv", "invalid choice"),
        (f"{FIT} --drop iland", "Did you mean 'island'"),
        (f"{FIT} --drop year --numeric year", "contradicts"),
        (f"{FIT} --groups species", "can't also be"),
        (f"{FIT} --groups sex", "'sex' has none on line 5"),
        (f"{FIT} --weights body_mass_g", "'body_mass_g' has none on line 5"),
        (f"{FIT} --trees 0", "--trees must be"),
        (f"{FIT} --max-depth deep", "--max-depth must be"),
        (f"{FIT} --class-weight even", "balanced"),
        (f"{FIT} --seed -1", "--seed"),
        (f"{FIT} --model tree --trees 5", "--trees doesn't apply"),
        (f"{FIT} --model tree --tune", "--tune doesn't apply"),
        (f"{FIT} --folds 3", "--folds doesn't apply"),
        (f"{FIT} --tune --max-features 2", "give neither"),
        (f"{FIT} --task regression", "line 2"),
        ("fit penguins.csv --target body_mass_g --model adaline", "predicts classes"),
        (f"{FIT} -o ./penguins.csv", "also an input"),
        (f"{FIT} -o out --report out", "another output"),
        (f"{FIT} -o test.csv", "Name it test.dendrum"),
        (f"{FIT} -o test.csv.gz", "Name it test.dendrum"),
        (f"{FIT} -o test.CSV.zip", "Name it test.dendrum"),
        (f"{FIT} -o test.txt", "Name it test.dendrum"),
        (f"{FIT} --report test.gz", "Name it test.html"),
        ("predict model penguins.csv -o out.csv.xz", "Name it out.csv"),
        (f"{FIT} -o model.onnx", "Name it model.dendrum"),
        (f"{FIT} --report report.pdf", "Name it report.html"),
        ("predict model penguins.csv -o out.tsv", "Name it out.csv"),
        ("fit . --target y", "is a folder"),
        (f"{FIT} -o nowhere/model", "no folder nowhere"),
        (f"{FIT} --report .", "a folder"),
        ("predict penguins.csv penguins.csv", "penguins.csv"),
        ("predict model penguins.csv --coverage 90", "between 0 and 1"),
        ("export model -o model.pmml", "model.onnx"),
    ],
)
def test_a_mistake_gets_one_line_and_costs_no_file(run, command, cause):
    before = Path("penguins.csv").read_bytes()
    assert cause in run(command).error
    assert os.listdir() == ["penguins.csv"]
    assert Path("penguins.csv").read_bytes() == before


def test_a_link_to_an_input_is_an_input(run):
    os.link("penguins.csv", "alias")
    assert "also an input" in run(f"{FIT} -o alias").error


def test_messages_name_flags_and_not_keywords(run):
    Path("t.csv").write_text("mass (g),y\n" + "1,a\n2,b\n" * 20 + "heavy,a\n")
    error = run("fit t.csv --target y").error
    assert "line 42" in error
    assert "--categorical 'mass (g)'" in error
    assert "=" not in error


def test_names_cannot_steer_the_terminal(run):
    Path("t.csv").write_text("[red]x\x1b[2J,y\n" + "1,\x1b[31ma\n2,b\n" * 20)
    result = run("fit t.csv --target y --trees 10 -q")
    assert r"[red]x\x1b[2J" in result.out
    assert "\x1b" not in result.out + result.err


@pytest.mark.parametrize(("quiet", "expected"), [(False, "Note: Compiling.\n"), (True, "")])
def test_the_wait_for_the_compiler_is_a_notice(capsys, quiet, expected):
    with reporting(quiet):
        logging.getLogger("dendrum").warning("Compiling.")
    assert capsys.readouterr().err == expected


def test_an_interrupt_leaves_no_file(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    assert run(f"{FIT} --trees 5 -o model").status == 130
    assert os.listdir() == ["penguins.csv"]


def test_the_manual_runs(run):
    pytest.importorskip("onnx")
    manual = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text(encoding="utf-8")
    commands = re.findall(r"^dendrum (.+)$", manual, re.MULTILINE)[:4]
    assert [run(line.replace("examples/", "")).status for line in commands] == [0] * 4


def test_an_unusual_separator_is_suspected(run):
    Path("t.csv").write_text("x:y\n" + "1:a\n2:b\n" * 5)
    assert "--separator" in run("fit t.csv --target y").error
    assert run("fit t.csv --target y --separator : --json").json["features"] == {"x": "numeric"}


@pytest.mark.parametrize("name", ["index", "__null_dask_index__"])
def test_the_index_of_stacked_tables_is_no_feature(run, penguins, name):
    counts = penguins.index % 100
    penguins.assign(**{name: counts, "visit": counts}).to_parquet("t.parquet")
    found = run("fit t.parquet --target species --trees 5 --json").json
    assert found["ignored"] == {name: "saved row index"}
