"""The real forest kernels, built as for a wheel, under each kind of processor that it serves."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dendrum
from dendrum._jit.processors import RUNNABLE, SHIPPED
from tests.engine.test_same_bits import fingerprint

ROOT = Path(__file__).parents[1]
WORKLOAD = """
from tests.engine.test_same_bits import fingerprint

def run_common():
    return fingerprint(every_criterion=False)
"""
# A level that this machine can't run is pretended to all Python code, which chooses the types of
# the arguments. The calls then run on another level's code, and look up this one's too.
CHECK = """
import sys
from numba.core.dispatcher import Dispatcher
from dendrum._jit import cache, processors
import dendrum._jit

level = next(each for each in processors.SHIPPED if each.name == sys.argv[1])
dendrum._jit.processor_has = processors.processor_has = level.features.__contains__
from dendrum.cli.workload import run_common

print(run_common())
modules = [module for name, module in sys.modules.items() if name.startswith("dendrum.")]
kernels = {k for module in modules for k in vars(module).values() if isinstance(k, Dispatcher)}
for kernel in kernels:
    assert not kernel.stats.cache_misses, f"{kernel} was compiled"
    for types in kernel.signatures:
        path = cache._SHIPPED / kernel._cache._file_name(types, level)
        assert kernel._cache._read(path, types), f"{kernel} isn't shipped for {level.name}"
        print(kernel.py_func.__name__)
"""


def run(folder, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    environment |= {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)]), **variables}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif(not RUNNABLE, reason="This processor is too old for any shipped code.")
def test_each_level_finds_the_kernels_and_gives_the_same_bits(tmp_path):
    package, leftovers = tmp_path / "dendrum", shutil.ignore_patterns("__pycache__", "shipped")
    shutil.copytree(Path(dendrum.__file__).parent, package, ignore=leftovers)
    (package / "cli" / "workload.py").write_text(WORKLOAD)
    (package / "_jit" / "shipped").mkdir()
    run(tmp_path, ROOT / "tools" / "build_kernels.py", package / "_jit" / "shipped")

    for level in SHIPPED:
        runner = level if level in RUNNABLE else RUNNABLE[0]
        processor = {"NUMBA_CPU_NAME": runner.name, "NUMBA_CPU_FEATURES": runner.switches}
        bits, *kernels = run(tmp_path, "-c", CHECK, level.name, **processor)
        assert bits == fingerprint(every_criterion=False)
        assert kernels.count("grow_batch") == 2
        assert "predict_tile" in kernels
