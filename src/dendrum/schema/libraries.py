"""Telling which library holds a table, without importing any.

An object of a library can exist only once that library is loaded. A service that predicts arrays
and dicts therefore never waits for pandas, SciPy or PyArrow.
"""

import sys
from typing import Any


def loaded(name: str) -> Any:
    """A module if it has been imported, or else None."""
    return sys.modules.get(name)


def is_sparse(value: object) -> bool:
    """Whether a value is one of SciPy's sparse matrices or arrays."""
    # Another thread may be halfway through importing the module.
    test = getattr(loaded("scipy.sparse"), "issparse", None)
    return test is not None and bool(test(value))


def is_pandas_frame(value: object) -> bool:
    """Whether a value is a pandas DataFrame."""
    return isinstance(value, getattr(loaded("pandas"), "DataFrame", ()))


def is_pandas_series(value: object) -> bool:
    """Whether a value is a pandas Series."""
    return isinstance(value, getattr(loaded("pandas"), "Series", ()))
