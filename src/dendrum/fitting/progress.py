"""The progress bar of ``verbose=1``."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Told how many more members are finished.
Progress = Callable[[int], None] | None

_WIDTH = 30
# Seconds between redraws. A log keeps every one of them, so it gets few.
_ON_SCREEN, _IN_A_LOG = 0.1, 10.0


@contextmanager
def progress_bar(
    verbose: int, total: int | None, label: str = "Growing trees"
) -> Iterator[Progress]:
    """Yield a function that advances a bar on standard error, or None unless ``verbose``.

    The bar is one line of plain text that a carriage return redraws, which terminals and
    notebooks both understand.
    """
    if not verbose:
        yield None
        return
    stream, done = sys.stderr, 0
    redraws = stream.isatty() or "ipykernel" in sys.modules
    start = drawn = time.monotonic()

    def draw(last: bool = False) -> None:
        bar = f"[{'#' * (_WIDTH * min(done, total) // total):-<{_WIDTH}}] " if total else ""
        line = f"{label} {bar}{done}/{total or '?'} {time.monotonic() - start:.1f} s"
        stream.write("\r" * redraws + line + "\n" * (last or not redraws))
        stream.flush()

    def advance(finished: int) -> None:
        nonlocal done, drawn
        done += finished
        if time.monotonic() - drawn >= (_ON_SCREEN if redraws else _IN_A_LOG):
            drawn = time.monotonic()
            draw()

    if redraws:
        draw()
    try:
        yield advance
    finally:
        draw(last=True)
