"""Run the installed scikit-learn's own tests with our classes in the place of its own.

    python tests/scikit_learn_suite.py [forest] [tree] [bagging] [pytest's options]

Some of those tests must fail, and `scikit_learn_failures.txt` lists them with the reasons. The run
fails if any other does. The list is that of scikit-learn 1.9, and other versions have other tests.
"""

import sys
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
import sklearn.ensemble
import sklearn.tree

import dendrum

SUITES = {"tree": "tree", "forest": "ensemble", "bagging": "ensemble"}


def expected_failures():
    """Each pattern of test names in the list, with the comment above its group."""
    text = Path(__file__).with_name("scikit_learn_failures.txt").read_text()
    for group in text.split("\n\n"):
        lines = group.splitlines()
        reason = " ".join(line.lstrip("# ") for line in lines if line.startswith("#"))
        # A test's parameters stand in brackets, which fnmatch would take for a set of characters.
        yield from ((line.replace("[", "[[]"), reason) for line in lines if line[0] != "#")


class MarkFailures:
    def pytest_collection_modifyitems(self, items):
        for pattern, reason in expected_failures():
            for item in items:
                names = item.name, item.originalname, f"{item.path.stem}::{item.originalname}"
                if any(fnmatchcase(name, pattern) for name in names):
                    item.add_marker(pytest.mark.xfail(reason=reason))


def substitute():
    for task in ("Classifier", "Regressor"):
        for family in ("RandomForest", "ExtraTrees", "Bagging"):
            setattr(sklearn.ensemble, family + task, getattr(dendrum, family + task))
        for family in ("DecisionTree", "ExtraTree"):
            setattr(sklearn.tree, family + task, getattr(dendrum, family + task))
    sklearn.ensemble.RandomTreesEmbedding = dendrum.RandomTreesEmbedding


def main(arguments):
    chosen = [word for word in arguments if word in SUITES] or SUITES
    options = [word for word in arguments if word not in SUITES]
    root = Path(sklearn.__file__).parent
    files = [str(root / SUITES[name] / "tests" / f"test_{name}.py") for name in chosen]
    substitute()
    isolation = ["--rootdir", str(root), "-p", "no:cacheprovider"]
    return pytest.main([*files, *isolation, *options], plugins=[MarkFailures()])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
