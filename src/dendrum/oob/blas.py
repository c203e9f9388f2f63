"""Keeping the small linear algebra of a fit on one thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# BLAS's number of threads belongs to the whole process, so fits take turns to limit it.
_LOCK = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS may round differently on each number of threads, and its idle threads spin."""
    with _LOCK, _controller().limit(limits=1, user_api="blas"):
        yield


@cache
def _controller() -> ThreadpoolController:
    # SciPy has a BLAS of its own, and the controller finds only those that are loaded.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()
