"""Timing, memory, and printing the results as Markdown."""

import multiprocessing
import os
import platform
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import numpy as np
import psutil

MEGABYTE = 1e6


def median_seconds(work: Callable[[], object], repeats: int = 5, budget: float = 2.0) -> float:
    """The median time of up to ``repeats`` calls. None starts after ``budget`` seconds."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def take_turns(timers: Sequence[Callable[[int], float]], rounds: int) -> list[float]:
    """Each timer's median over the rounds, whose number it is given.

    They take turns, so a slow spell of the machine hits all alike.
    """
    seconds = [[timer(number) for timer in timers] for number in range(rounds)]
    return [statistics.median(each) for each in zip(*seconds, strict=True)]


def added_memory(work: Callable[[], object]) -> tuple[float, float]:
    """The peak megabytes that a call adds to this process, sampled every 2 ms, and its seconds.

    Memory freed earlier may be reused unseen, so call this in a new process: see `isolated`.
    """
    process, finished = psutil.Process(), threading.Event()

    def resident() -> int:
        # Pages of mapped files, such as a memory-mapped input, can be dropped at any time.
        memory = process.memory_info()
        return memory.rss - getattr(memory, "shared", 0)

    def watch() -> None:
        while not finished.wait(0.002):
            samples.append(resident())

    samples = [resident()]
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        seconds = median_seconds(work, repeats=1)
    finally:
        finished.set()
        watcher.join()
    return (max(*samples, resident()) - samples[0]) / MEGABYTE, seconds


def forest_bytes(trees) -> int:
    """The memory of a Dendrum `Forest`'s arrays, whether they are fields or in tuples of them."""
    fields = vars(trees).values()
    parts = (part for one in fields for part in (one if isinstance(one, tuple) else [one]))
    return sum(part.nbytes for part in parts if isinstance(part, np.ndarray))


def isolated(function: Callable, *arguments):
    """Call a function in a process of its own, so that no library inherits another's state."""
    if "forkserver" in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["pandas", "sklearn.ensemble"])
    else:
        context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(function, *arguments).result()


def geometric_mean(ratios: Iterable[float]) -> float:
    return statistics.geometric_mean(ratios)


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.1f}x"


def describe_setup(*packages: str) -> str:
    """The hardware, and the versions of Dendrum, what it stands on, and the given packages."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    names = dict.fromkeys(["dendrum", *packages, "numba", "numpy"])
    return (
        f"{models[0] if models else platform.machine()}, {os.cpu_count()} logical cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}. "
        f"Python {platform.python_version()}, "
        + ", ".join(f"{name} {_version(name)}" for name in names)
        + "."
    )


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is known, so that a run cut short is not lost."""
    print(f"\n{title}\n")
    _print_row(header)
    _print_row(["---", *["---:"] * (len(header) - 1)])
    for row in rows:
        _print_row(row)


def _print_row(cells: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def _version(package: str) -> str:
    if package != "dendrum":
        return version(package)
    # A checkout on the path has no installed metadata.
    import dendrum

    return dendrum.__version__
