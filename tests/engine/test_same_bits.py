"""Plain Python, and code for other processors, must grow and read the very same trees."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

from dendrum.model.predict.traversal import predict
from tests.engine.growers import grow

ROOT = Path(__file__).parents[2]


def fingerprint(every_criterion):
    random = np.random.default_rng(0)
    X = np.c_[random.normal(size=(90, 3)).round(2), random.integers(5, size=90)]
    y = X[:, 0] + X[:, 3] + random.normal(size=90)
    X[::7, 1] = np.nan
    classes, options = np.digitize(y, [1, 2, 3]), {"n_trees": 2, "n_levels": [0, 0, 0, 5]}
    forests = [
        grow(X, y, "squared_error", "histogram", **options),
        grow(X, classes, "gini", "histogram", max_features=2, min_rows_leaf=2, **options),
    ]
    if every_criterion:
        forests += [
            grow(X, y, "squared_error", "random", **options),
            grow(X, y, "absolute_error", max_leaves=9),
            grow(X, classes, "poisson", ccp_alpha=0.01),
            grow(csr_array(X * (X > 0)), classes, "entropy"),
        ]
    digest = hashlib.sha256()
    for forest in forests:
        for array in (forest.nodes, predict(forest, X, 1), predict(forest, X[:2], 1)):
            digest.update(array.tobytes())
    return digest.hexdigest()


def python(*arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=ROOT, env=os.environ | variables, text=True)


def fingerprint_with(every_criterion, **variables):
    code = f"from tests.engine.test_same_bits import *; print(fingerprint({every_criterion}))"
    return python("-c", code, **variables).strip()


def test_plain_python_gives_the_bits_of_compiled_code():
    assert fingerprint_with(True, NUMBA_DISABLE_JIT="1") == fingerprint(True)


@pytest.mark.slow
def test_a_processor_without_vector_extensions_gives_the_same_bits():
    generic = fingerprint_with(False, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    assert generic == fingerprint(False)
