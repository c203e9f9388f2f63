"""Run the installed scikit-learn's own tests with our classes in the place of its own.

    python tests/scikit_learn_suite.py [forest] [tree] [bagging] [pytest's options]

This is no part of the default run, because some of those tests must fail: the ones that rest on
private parts, exact wording, the random stream, or a difference in docs/from-scikit-learn.md.
"""

import sys
from pathlib import Path

import pytest
import sklearn.ensemble
import sklearn.tree

import dendrum

SUITES = {"tree": "tree", "forest": "ensemble", "bagging": "ensemble"}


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
    return pytest.main([*files, *isolation, *options])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
