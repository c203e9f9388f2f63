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
