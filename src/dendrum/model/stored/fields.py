"""The entries of a stored model, and how to read them from a file that may hold anything."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

FORMAT = 3

# A part of a model by its names in the format: plain values, arrays, forests and other models.
State = dict[str, Any]


@dataclass(frozen=True)
class PerRow:
    """Marks an entry that describes each training row. A pickle keeps it, and a file doesn't."""

    value: Any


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

    ``pickled`` says that it comes from a pickle. That could run any code, so its arrays are
    trusted, and it may have the `PerRow` entries that a file is never allowed.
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

    def parts(self, name: str) -> list["Fields"]:
        """An entry that is a list of objects."""
        return [Fields(entries, self.pickled) for entries in self.list(name, dict)]

    def per_row(self, name: str) -> Any:
        """The value of a `PerRow` entry, or None if it wasn't kept."""
        return self._entries.get(name) if self.pickled else None

    def number(self, name: str) -> float:
        """A finite number."""
        value = self.get(name, float)
        require(np.isfinite(value), f"{name!r} isn't finite")
        return float(value)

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
        require(
            self.pickled or (array.dtype == dtype and fits), f"{name!r} has the wrong type or shape"
        )
        return array

    def finite(self, name: str, *shape: int | None) -> NDArray[np.float64]:
        """An array of finite numbers."""
        array = self.array(name, np.float64, *shape)
        is_finite = self.pickled or np.isfinite(array).all()
        require(is_finite, f"{name!r} holds a number that isn't finite")
        return array

    def indices(self, name: str, stop: int, *shape: int | None) -> NDArray[np.int32]:
        """An array of places among ``stop`` things."""
        array = self.array(name, np.int32, *shape)
        is_in_range = self.pickled or within(array, 0, stop - 1)
        require(is_in_range, f"{name!r} holds an index that is out of range")
        return array
