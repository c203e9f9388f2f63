"""The progress bar of ``verbose=1``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Told how many more members are finished.
Progress = Callable[[int], None] | None


@contextmanager
def progress_bar(
    verbose: int, total: int | None, label: str = "Growing trees"
) -> Iterator[Progress]:
    """Yield a function that advances a bar on standard error, or None unless ``verbose``."""
    if not verbose:
        yield None
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda finished: bar.advance(task, finished)
