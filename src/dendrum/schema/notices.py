"""Warnings that point at the user's own line, however deep in Dendrum they arise."""

import inspect
import warnings


class DataWarning(UserWarning):
    """Something about the data that is likely to make a model or its answers misleading.

    Each such warning names the column and the remedy. If you know better, silence them all.

    Examples
    --------
    >>> import warnings
    >>> from dendrum import DataWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", DataWarning)
    """

    # Whether one of the checks before a fit found this. The command line reports those itself.
    from_check = False


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warn from the nearest caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("dendrum."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
