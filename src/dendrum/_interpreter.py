"""Running kernels as plain Python, for a debugger or coverage, when ``NUMBA_DISABLE_JIT=1``."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np


def interpreted(function: Callable[..., Any]) -> Any:
    """The function, made to treat its arrays as compiled code does."""

    @wraps(function)
    def run(*arguments: Any) -> Any:
        # Machine integers wrap around in silence, and hashes rely on that.
        with np.errstate(all="ignore"):
            return function(*map(_as_compiled, arguments))

    return run


class _KernelArray(np.ndarray):
    """An array whose integers are read in 64 bits, and whose records have attributes."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return np.int64(item) if isinstance(item, np.integer) and item.itemsize < 8 else item


def _as_compiled(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.view(
            (np.record, value.dtype) if value.dtype.names else value.dtype, _KernelArray
        )
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_as_compiled, value))
    return value
