"""The compiled-code cache, tried in fresh processes on a copy of the module with a tiny engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dendrum import _interpreter, _jit

CALLER = """
from dendrum._jit import kernel
from dendrum.engine.callee import in_engine
from dendrum.part.callee import in_folder
from dendrum.callee import at_top

@kernel
def answer():
    return 100 * in_engine() + 10 * in_folder() + at_top()
"""
CALLEES = {"engine": "in_engine", "part": "in_folder", ".": "at_top"}
ASK = "from dendrum.part.caller import answer; print(answer(), len(answer.stats.cache_hits))"


def write_callee(package, folder, value):
    source = f"from dendrum._jit import inline\n@inline\ndef {CALLEES[folder]}(): return {value}\n"
    (package / folder / "callee.py").write_text(source)


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "dendrum"
    for folder in CALLEES:
        (package / folder).mkdir(parents=True, exist_ok=True)
        (package / folder / "__init__.py").touch()
        write_callee(package, folder, 1)
    for module in _jit, _interpreter:
        shutil.copy(module.__file__, package)
    (package / "part" / "caller.py").write_text(CALLER)
    return package


def python(code, folder, **variables):
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    # With -B, Python's own cache can't hide an edit made within the same second.
    command = [sys.executable, "-B", "-c", code]
    return subprocess.check_output(command, cwd=folder, env=environment | variables, text=True)


def test_a_kernel_is_cached_until_a_callee_or_the_bounds_check_changes(package):
    assert python(ASK, package.parent) == "111 0\n"
    assert python(ASK, package.parent) == "111 1\n"
    for folder, expected in zip(CALLEES, ["211", "221", "222"], strict=True):
        write_callee(package, folder, 2)
        assert python(ASK, package.parent) == f"{expected} 0\n"
    assert python(ASK, package.parent, NUMBA_BOUNDSCHECK="1") == "222 0\n"


def test_a_kernel_runs_without_a_folder_for_the_cache(package):
    # Permissions don't bind an administrator, but nobody can make a folder where a file is.
    file = package / "part" / "__pycache__"
    file.touch()
    homes = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(file / "inside"))
    assert python(ASK, package.parent, **homes) == "111 0\n"
    assert not list(package.parent.rglob("*.nbi"))


def test_a_disk_that_fills_up_neither_stops_a_kernel_nor_revives_its_old_code(package):
    assert python(ASK, package.parent) == "111 0\n"
    write_callee(package, "engine", 2)
    # There is room for the cache's index, but not for the code that it points to.
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    assert python(f"{no_room}; {ASK}", package.parent) == "211 0\n"
    assert python(ASK, package.parent) == "211 0\n"


def test_importing_compiles_nothing(tmp_path):
    code = """
import sys, dendrum
print("numba" in sys.modules)
from numba.core import event
with event.install_recorder("numba:run_pass") as compiling:
    from dendrum import *
    import dendrum.inspection, dendrum.storage.models
print(len(compiling.buffer), "sklearn.model_selection" in sys.modules)
"""
    source = str(Path(_jit.__file__).parents[1])
    assert python(code, tmp_path, PYTHONPATH=source) == "False\n0 False\n"


@_jit.kernel
def _ends(values, index):
    return values[-1], values[index]


def test_a_written_out_index_still_counts_from_the_end():
    assert _ends(np.array([4, 5, 6]), 1) == (6, 5)
