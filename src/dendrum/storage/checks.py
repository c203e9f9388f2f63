"""Reading the parts of a file, which may hold anything."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# A part of a model as plain values, arrays and estimators, by their names in the format.
State = dict[str, Any]


class NewerFileError(ValueError):
    """The file is whole, but uses something that only a later version knows."""


def require(condition: Any, fault: str) -> None:
    """Refuse the file unless the condition holds."""
    if not condition:
        raise ValueError(fault)


def within(values: NDArray[Any], low: float, high: float) -> bool:
    """Whether ``low <= value <= high`` throughout, which a NaN never is."""
    return bool(values.size == 0 or low <= values.min() <= values.max() <= high)


class Fields:
    """A JSON object whose entries are checked as they are taken.

    ``pickled`` says that it comes from a pickle. That could run any code, so it is trusted with
    entries that are too slow to check, and that a file is never allowed.
    """

    def __init__(self, entries: Any, pickled: bool = False) -> None:
        require(isinstance(entries, dict), "an object is of the wrong type")
        self._entries, self.pickled = entries, pickled

    def has(self, name: str) -> bool:
        """Whether an entry is there and isn't null."""
        return self._entries.get(name) is not None

    def get(self, name: str, kind: Any) -> Any:
        """An entry of some type. An absent one counts as None."""
        value = self._entries.get(name)
        require(isinstance(value, kind), f"{name!r} is missing or of the wrong type")
        return value

    def part(self, name: str) -> "Fields":
        """An entry that is an object itself."""
        return Fields(self.get(name, dict), self.pickled)

    def list(self, name: str, kind: Any) -> list[Any]:
        """A list whose items are of some type."""
        items = self.get(name, list)
        require(all(isinstance(item, kind) for item in items), f"{name!r} holds the wrong type")
        return items

    def integer(self, name: str, low: int = 0, high: int = 2**63 - 1) -> int:
        """An integer from ``low`` to ``high``."""
        value = self.get(name, int)
        require(low <= value <= high, f"{name!r} is out of range")
        return int(value)

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
        """An array of just this type and shape, where None stands for any length."""
        array = self.get(name, np.ndarray)
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        require(array.dtype == dtype and fits, f"{name!r} has the wrong type or shape")
        return array

    def finite(self, name: str, *shape: int | None) -> NDArray[np.float64]:
        """An array of finite numbers."""
        array = self.array(name, np.float64, *shape)
        require(np.isfinite(array).all(), f"{name!r} holds a number that isn't finite")
        return array

    def indices(self, name: str, stop: int, *shape: int | None) -> NDArray[np.int32]:
        """An array of places among ``stop`` things."""
        array = self.array(name, np.int32, *shape)
        require(within(array, 0, stop - 1), f"{name!r} holds an index that is out of range")
        return array
