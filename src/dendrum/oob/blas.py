"""Taking turns with what belongs to the whole process: BLAS's threads, and warning filters."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.RLock()


def _renew_lock() -> None:
    """A forked child has none of the other threads, one of which may have held the lock."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


@contextmanager
def taking_turns() -> Iterator[None]:
    """For code that changes a setting of the process and puts it back, which threads would undo."""
    with _lock:
        yield


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS may round differently on each number of threads, and its idle threads spin."""
    with taking_turns(), _controller().limit(limits=1, user_api="blas"):
        yield


@cache
def _controller() -> ThreadpoolController:
    # SciPy has a BLAS of its own, and the controller finds only those that are loaded.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()
