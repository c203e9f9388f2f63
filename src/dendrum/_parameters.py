"""Checks of parameters, whose errors name the parameter, what it takes and what it got."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


class ParameterError(ValueError, TypeError):
    """A wrong parameter. It is both kinds of error, as scikit-learn's is."""

    def __init__(self, name: str, expected: str, value: object) -> None:
        super().__init__(name, expected, value)

    def __str__(self) -> str:
        name, expected, value = self.args
        return f"The {name!r} parameter must be {expected}. Got {value!r} instead."


def is_integer(value: object) -> bool:
    """Whether a value is a Python or NumPy integer."""
    return isinstance(value, Integral)


def is_fraction(value: object) -> bool:
    """Whether a value is a finite number of a type other than an integer."""
    return isinstance(value, Real) and not is_integer(value) and math.isfinite(value)


def is_auto(value: object) -> bool:
    """Whether a value is the word "auto". It may be an array, which ``==`` can't be asked of."""
    return isinstance(value, str) and value == "auto"


def check_integer(name: str, value: Any, minimum: int) -> int:
    """Return an integer of at least ``minimum``."""
    if not is_integer(value) or value < minimum:
        raise ParameterError(name, f"an int of at least {minimum}", value)
    return int(value)


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, *, inclusive: bool = True
) -> float:
    """Return a finite number between ``low`` and ``high``, which count only if ``inclusive``."""
    finite = is_integer(value) or is_fraction(value)
    if not (finite and (low <= value <= high if inclusive else low < value < high)):
        opening, closing = "[]" if inclusive else "()"
        span = f"{opening}{low:g}, {high:g}{closing if high < math.inf else ')'}"
        raise ParameterError(name, f"a number in the range {span}", value)
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return one of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise ParameterError(name, "one of " + ", ".join(map(repr, choices)), value)
    return value


def check_flag(name: str, value: Any) -> bool:
    """Return True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ParameterError(name, "True or False", value)
    return bool(value)
