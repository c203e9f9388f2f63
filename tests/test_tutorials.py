"""The tutorials run, and what their text claims of their results is true."""

import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run_tutorial(name):
        runpy.run_path(str(ROOT / "examples" / name))
        pyplot.close("all")
        return capsys.readouterr().out, {path.name for path in tmp_path.glob("pictures/*")}

    monkeypatch.chdir(tmp_path)
    return run_tutorial


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_perceptron_and_adaline(run):
    printed, pictures = run("perceptron_and_adaline.py")
    assert "[2 2 3 2 1 0 0 0 0 0]" in printed
    last, average, best, *adalines = map(float, re.findall(r"accuracy ([\d.]+)", printed))
    assert last < min(average, best)
    assert adalines == [0.5, 0.5, 1]
    assert re.findall(r"eta < ([\d.]+)", printed) == ["0.0494", "1.10"]
    assert pictures >= {"adaline_losses.png", "learning.gif", "perceptron.png", "regions.png"}


def test_trees_to_forests(run):
    printed, pictures = run("trees_to_forests.py")
    scores = re.findall(r"test ([\d.]+)(?:, OOB ([\d.]+))?", printed)
    assert len(scores) == 12
    # The four scores in between rest on too few test rows to be ranked.
    for (tree, _), *ensembles in (scores[:4], scores[8:]):
        for test, out_of_bag in ensembles:
            assert float(test) > float(tree)
            assert float(out_of_bag) == pytest.approx(float(test), abs=0.08)
    assert pictures >= {"ensembles.png", "regression.png"}


def test_one_analysis_with_either_library(run, tmp_path):
    ours = ROOT / "examples" / "change_one_import.py"
    text, theirs = ours.read_text(encoding="utf-8"), tmp_path / "theirs.py"
    assert text.count("dendrum") == 1
    theirs.write_text(text.replace("from dendrum", "from sklearn.ensemble"), encoding="utf-8")
    scores = []
    for script in (ours, theirs):
        printed, pictures = run(script)
        scores.append([float(score) for score in re.findall(r"(?:bag|test) ([\d.]+)", printed)])
        errors = [float(error) for error in re.findall(r"largest error: ([\d.]+)", printed)]
        assert errors == pytest.approx([0, 0], abs=1e-3)
        assert set(re.findall(r"^(\w+) +0\.\d+ ", printed, re.MULTILINE)[:2]) == {"bmi", "s5"}
        assert pictures == {"beeswarm.png", "dependence.png", "tree.png"}
    assert len(scores[0]) == 2
    assert scores[0] == pytest.approx(scores[1], abs=0.08)
