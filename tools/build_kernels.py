"""Compile the kernels that a wheel ships: ``python build_kernels.py FOLDER``.

One process runs the common workload, and so finds the kernels and the types of their arguments.
Each other kind of processor has a process that compiles those same kernels without running them,
since the builder may lack its instructions.

Numba reads its target from the environment as it is imported. So the imports here come late.
"""

import os
import pickle
import shutil
import sys
import tempfile
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

Environment = dict[str, str]


def build(destination: Path) -> None:
    """Fill a folder with the machine code for every kind of processor that is shipped."""
    from dendrum._jit.processors import CURRENT, RUNNABLE, SHIPPED

    # A builder too old for any shipped code runs code of its own, which is then left out.
    runner = RUNNABLE[0] if RUNNABLE else CURRENT
    with tempfile.TemporaryDirectory() as scratch:
        environments = {
            kind: {
                "NUMBA_CPU_NAME": kind.name,
                "NUMBA_CPU_FEATURES": kind.switches,
                "NUMBA_CACHE_DIR": str(Path(scratch, "shipped" if kind in SHIPPED else "own")),
            }
            for kind in (runner, *SHIPPED)
        }
        with _process(environments.pop(runner)) as process:
            process.submit(_run_workload, list(environments.values())).result()
        for file in Path(scratch, "shipped").rglob("*.nbc"):
            shutil.copy(file, destination)


def _process(environment: Environment) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"), _set_environment, (environment,))


def _set_environment(environment: Environment) -> None:
    os.environ.update(environment)


def _run_workload(others: list[Environment]) -> None:
    """Run the workload, and pass each kernel on to the other processes as it starts to compile."""
    from numba.core import event

    from dendrum.cli.workload import run_common

    jobs: list[Future[None]] = []

    class Forwarder(event.Listener):
        def on_start(self, compiling: Any) -> None:
            dispatcher = compiling.data["dispatcher"]
            module, name = dispatcher.py_func.__module__, dispatcher.py_func.__name__
            # Inline helpers are compiled too, but their modules hold them as plain functions.
            if getattr(sys.modules.get(module), name, None) is dispatcher:
                types = pickle.dumps(tuple(compiling.data["args"]))
                jobs.extend(each.submit(_compile, module, name, types) for each in processes)

        def on_end(self, _: Any) -> None:
            pass

    with ExitStack() as stack:
        processes = [stack.enter_context(_process(environment)) for environment in others]
        with event.install_listener("numba:compile", Forwarder()):
            run_common()
        for job in jobs:
            job.result()


def _compile(module: str, name: str, types: bytes) -> None:
    getattr(import_module(module), name).compile(pickle.loads(types))


if __name__ == "__main__":
    build(Path(sys.argv[1]))
