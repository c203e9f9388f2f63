"""The walkthrough's commands run, and what it says of their results is true."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "walkthrough.md").read_text(encoding="utf-8")


def test_the_walkthrough(run):
    shutil.copytree(ROOT / "examples", "examples")
    commands = re.findall(r"^dendrum (.+)$", PAGE.replace("\\\n", ""), re.MULTILINE)
    compare, first, fit, predict, evaluate = commands

    models = run(f"{compare} --json").json["models"]
    assert max(models, key=lambda model: model["score"])["model"] == "auto"

    assert run(f"{first} --json").json["score"] == pytest.approx(0.8, abs=0.02)
    found = re.search(r"It found (\d+)%", Path("first.html").read_text(encoding="utf-8"))
    assert int(found[1]) == pytest.approx(50, abs=6)

    summary = run(fit).out
    caught, precision = re.search(r"caught (\d+)%.*\n.*rows, (\d+)% were", summary).groups()
    assert int(caught) == pytest.approx(75, abs=4)
    assert int(precision) > 50

    assert run(predict).err.splitlines()[0] in PAGE
    assert pd.read_csv("decisions.csv").shape == (854, 5)

    result = run(f"{evaluate} --json").json
    assert result["metrics"] == pytest.approx(result["in_training"], abs=0.03)
    alarms = {one["value"]: one["false_positive_rate"] for one in result["slices"]}
    assert [alarms["partime"], alarms["fixed"]] == pytest.approx([0.9, 0.2], abs=0.07)
