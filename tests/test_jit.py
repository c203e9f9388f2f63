"""Compiling, caching and shipping, tried in fresh processes on a package with a tiny engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dendrum import _interpreter, _jit
from dendrum._jit.processors import ARCHITECTURE, RUNNABLE, SHIPPED, Processor

ROOT = Path(__file__).parents[1]
CALLER = """
from dendrum._jit import kernel, leading_zeros
from dendrum.engine.callee import in_engine
from dendrum.part.callee import in_folder
from dendrum.callee import at_top

@kernel
def answer(hundred):
    return hundred[leading_zeros(-1)] * in_engine() + 10 * in_folder() + at_top()
"""
CALLEES = {"engine": "in_engine", "part": "in_folder", ".": "at_top"}
# It prints the kernel's answer, and 1 if that came from code on disk.
ASK = """
import numpy
from dendrum.part.caller import answer
print(answer(numpy.array([100])), len(answer.stats.cache_hits))
"""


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
    others = shutil.ignore_patterns("__pycache__", "shipped")
    shutil.copytree(Path(_jit.__file__).parent, package / "_jit", ignore=others)
    shutil.copy(_interpreter.__file__, package)
    (package / "part" / "caller.py").write_text(CALLER)
    return package


def run(arguments, folder, **variables):
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    # With -B, Python's own cache can't hide an edit made within the same second.
    command = [sys.executable, "-B", *arguments]
    done = subprocess.run(
        command, cwd=folder, env=environment | variables, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done


def ask(package, before="", after="", **variables):
    return run(["-c", f"{before}\n{ASK}\n{after}"], package.parent, **variables)


def test_a_kernel_is_cached_until_a_callee_or_the_bounds_check_changes(package):
    first = ask(package)
    assert first.stdout == "111 0\n"
    assert "Numba" not in first.stderr, "This version of Numba has changed a private part."
    assert ask(package).stdout == "111 1\n"
    for folder, expected in zip(CALLEES, ["211", "221", "222"], strict=True):
        write_callee(package, folder, 2)
        assert ask(package).stdout == f"{expected} 0\n"
    assert ask(package, NUMBA_BOUNDSCHECK="1").stdout == "222 0\n"


def test_a_damaged_file_is_compiled_again_and_replaced(package):
    ask(package)
    [file] = package.rglob("*.nbc")
    whole = file.read_bytes()
    for damaged in (b"", whole[:500] + bytes(2000) + whole[2500:]):
        file.write_bytes(damaged)
        assert ask(package).stdout == "111 0\n"
    assert ask(package).stdout == "111 1\n"


@pytest.mark.slow
def test_a_kernel_runs_without_a_folder_for_the_cache(package):
    # Permissions don't bind an administrator, but nobody can make a folder where a file is.
    done = ask(package, NUMBA_CACHE_DIR=str(package / "callee.py" / "inside"))
    assert done.stdout == "111 0\n"
    assert "Set NUMBA_CACHE_DIR" in done.stderr
    assert not list(package.parent.rglob("*.nbc"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows doesn't keep the cache under HOME")
def test_a_read_only_install_keeps_its_code_in_the_home_folder(package, tmp_path):
    (package / "part" / "__pycache__").touch()
    homes = dict.fromkeys(["XDG_CACHE_HOME", "HOME"], str(tmp_path / "home"))
    assert [ask(package, **homes).stdout for _ in range(2)] == ["111 0\n", "111 1\n"]
    assert list((tmp_path / "home").rglob("*.nbc"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size")
def test_a_disk_that_fills_up_neither_stops_a_kernel_nor_leaves_code_that_runs(package):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    cache = {"NUMBA_CACHE_DIR": str(package.parent / "cache")}
    assert ask(package, no_room, **cache).stdout == "111 0\n"
    assert ask(package, **cache).stdout == "111 0\n"


def test_a_long_wait_is_explained_once(package):
    impatient = "from dendrum._jit import notices; notices._PATIENCE_SECONDS = 0"
    assert ask(package, impatient).stderr.count("Compiling") == 1
    assert ask(package, impatient).stderr == ""


@pytest.mark.parametrize(
    "changes",
    [
        ["del core.untyped_passes.WithLifting", "del core.serialize.dumps"],
        [
            "from dendrum._jit import pipeline",
            "pipeline._KernelLibrary._optimize_final_module = lambda self: self._codegen._gone",
            "del core.compiler.CompileResult._reduce",
        ],
    ],
    ids=["found while importing", "found while compiling"],
)
def test_a_numba_with_other_private_parts_gives_a_warning_and_the_same_answer(package, changes):
    # Numba first loads what it needs of these names itself.
    start = "import numba; from numba import core; numba.njit(lambda: 1)()"
    done = ask(package, "\n".join([start, *changes]))
    assert done.stdout == "111 0\n"
    assert done.stderr.count("compiling and fitting are slower") == 1
    assert done.stderr.count("has to compile again") == 1


def test_a_level_of_x86_implies_its_features_unless_they_are_switched_off():
    assert "avx2" in Processor("x86-64-v3", "").features
    assert "avx512f" not in Processor("x86-64-v3", "").features
    assert "avx2" not in Processor("x86-64-v4", "-avx2").features
    assert Processor("znver3", "+avx2,-avx512f").features == {"avx2"}


def test_built_code_runs_on_each_processor_that_it_suits_until_the_source_changes(package):
    (package / "cli").mkdir()
    (package / "cli" / "workload.py").write_text(f"def run_common(): exec({ASK!r})")
    shipped = package / "_jit" / "shipped"
    shipped.mkdir()
    # On x86, this builder has no AVX-512, and must still ship code for it.
    oldest = SHIPPED[-1] if RUNNABLE else Processor("generic", "")
    older = {"NUMBA_CPU_NAME": oldest.name, "NUMBA_CPU_FEATURES": ""}
    script = ROOT / "tools" / "build_kernels.py"
    run([script, shipped], package.parent, PYTHONPATH=str(package.parent), **older)
    assert len(list(shipped.iterdir())) == len(SHIPPED)

    package = shutil.move(package, package.parent / "installed" / "dendrum")
    if RUNNABLE:
        # Loading must not set up the compiler, which takes longer than a small fit.
        check = "import sys; assert 'numba.np.linalg' not in sys.modules"
        assert ask(package, after=check).stdout == "111 1\n"
        assert ask(package, **older).stdout == "111 1\n"
    if ARCHITECTURE == "x86_64":
        assert ask(package, NUMBA_CPU_NAME="generic").stdout == "111 0\n"
    write_callee(package, "engine", 2)
    assert ask(package).stdout == "211 0\n"


def test_importing_compiles_nothing_and_a_forest_needs_no_heavy_part_of_scikit_learn(tmp_path):
    code = """
import sys, dendrum
print("numba" in sys.modules)
from numba.core import event
with event.install_recorder("numba:run_pass") as compiling:
    dendrum.load(sys.argv[1])
    heavy = ("tree", "ensemble", "metrics", "model_selection")
    print([name for name in heavy if f"sklearn.{name}" in sys.modules])
    from dendrum import *
    import dendrum.inspection
print(len(compiling.buffer))
"""
    source = str(Path(_jit.__file__).parents[2])
    forest = ROOT / "tests" / "storage" / "format_1" / "forest_classifier.dendrum"
    assert run(["-c", code, forest], tmp_path, PYTHONPATH=source).stdout == "False\n[]\n0\n"


@_jit.kernel
def _ends(values, index):
    return values[-1], values[index]


def test_a_written_out_index_still_counts_from_the_end():
    assert _ends(np.array([4, 5, 6]), 1) == (6, 5)
