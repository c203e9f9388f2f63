"""Warnings that point at the user's own line, however deep in Dendrum they arise."""

import inspect
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the nearest caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("dendrum."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
