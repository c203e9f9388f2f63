"""What users are told about the compiler."""

import logging
import time
import warnings
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# A wait is no fault, so it is logged: a warning would stop programs that make warnings errors.
# Python prints the message on standard error, unless the program has set up logging.
_LOGGER = logging.getLogger("dendrum")
_PATIENCE_SECONDS = 2.0

# The names of the notices given so far, so that each is given once.
GIVEN: set[str] = set()


def tell_of_unsaved_code(folder: Path) -> None:
    """Say that compiled code could not be written."""
    if _is_new("unsaved"):
        _LOGGER.warning(
            f"Dendrum can't write to {folder}, so later runs will have to compile again. "
            "Set NUMBA_CACHE_DIR to a folder that it can write to."
        )


def warn_of_plain_compiler(error: Exception) -> None:
    """Say that Numba's own compiler takes the place of ours."""
    if _is_new("plain compiler"):
        _warn_of_changed_numba("compiling and fitting are slower", error)


def warn_of_no_cache(error: Exception) -> None:
    """Say that code can't be kept on disk with this Numba."""
    if _is_new("no cache"):
        _warn_of_changed_numba("every new process has to compile again", error)


def _warn_of_changed_numba(consequence: str, error: Exception) -> None:
    cause = f"{type(error).__name__}: {error}".splitlines()[0]
    warnings.warn(
        f"Numba {numba.__version__} has changed a part that Dendrum relies on ({cause}). Results "
        f"are the same, but {consequence}. Install a newer Dendrum or an older Numba.",
        RuntimeWarning,
        stacklevel=1,
    )


def _is_new(notice: str) -> bool:
    is_new = notice not in GIVEN
    GIVEN.add(notice)
    return is_new


class _Stopwatch(event.Listener):
    """Adds up the time spent compiling Dendrum's functions, and explains a long wait.

    Numba reports each helper of a kernel as it is compiled, so the notice comes during the wait.
    """

    def __init__(self) -> None:
        self._depth, self._seconds, self._last_time = 0, 0.0, 0.0

    def on_start(self, compiling: Any) -> None:
        self._step(compiling, 1)

    def on_end(self, compiling: Any) -> None:
        self._step(compiling, -1)

    def _step(self, compiling: Any, change: int) -> None:
        function = getattr(compiling.data.get("dispatcher"), "py_func", None)
        if not str(getattr(function, "__module__", "")).startswith("dendrum."):
            return
        now = time.monotonic()
        self._seconds += now - self._last_time if self._depth else 0.0
        self._depth, self._last_time = self._depth + change, now
        if self._seconds > _PATIENCE_SECONDS and _is_new("long wait"):
            _LOGGER.warning(
                "Compiling Dendrum's code for this computer, which can take a minute. Later runs "
                "of this kind won't have to wait. `dendrum compile` does it all ahead of time."
            )


event.register("numba:compile", _Stopwatch())
