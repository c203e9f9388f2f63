"""From ``n_jobs`` to an ordered map on threads."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import TypeVar

from dendrum._parameters import ParameterError, is_integer

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """The threads that ``n_jobs`` asks for. None is 1, unless `joblib.parallel_config` sets it.

    joblib's ``effective_n_jobs`` counts its backend's workers, which may be a whole cluster, or
    just one inside another process pool. These threads are always our own and on this machine.
    """
    if n_jobs is not None and (not is_integer(n_jobs) or n_jobs == 0):
        raise ParameterError("n_jobs", "None or an int other than 0", n_jobs)
    # A service that only predicts shouldn't wait for joblib. Unless imported, it has no settings.
    if n_jobs is None and "joblib" in sys.modules:
        from joblib.parallel import get_active_backend

        n_jobs = get_active_backend()[1]
    wanted = int(n_jobs or 1)
    if wanted > 0:
        return wanted
    from joblib import cpu_count

    return max(cpu_count() + 1 + wanted, 1)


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
            # The caller's context says who receives notices.
            running.append(pool.submit(copy_context().run, function, item))
            if len(running) > 2 * n_threads:
                yield _result(running.popleft())
        while running:
            yield _result(running.popleft())
    except BaseException:
        if interrupt is not None:
            interrupt()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _result(future: Future[Result]) -> Result:
    # On Windows, Ctrl-C doesn't end a wait for a lock. Python sees it between the short waits.
    while not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=0.1)
    return future.result()
