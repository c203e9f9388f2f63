"""From ``n_jobs`` to an ordered map on threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from joblib import effective_n_jobs

from dendrum._parameters import ParameterError, is_integer

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """The threads that ``n_jobs`` asks for, read as joblib does, `parallel_config` included."""
    if n_jobs is not None and (not is_integer(n_jobs) or n_jobs == 0):
        raise ParameterError("n_jobs", "None or an int other than 0", n_jobs)
    return int(effective_n_jobs(n_jobs))


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_threads: int,
    interrupt: Callable[[], None] | None = None,
) -> Generator[Result, None, None]:
    """Yield ``function(item)`` for each item in order, working only a few items ahead.

    ``interrupt`` tells running calls to give up when the caller leaves early, as on Ctrl-C.
    Python sees that key only on the main thread and between kernels, so with ``interrupt`` even
    a single thread's work runs in the background.
    """
    if n_threads == 1 and interrupt is None:
        yield from map(function, items)
        return
    # A pool for each call, because a lasting one would be dead in a forked child.
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="dendrum")
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except BaseException:
        if interrupt is not None:
            interrupt()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
