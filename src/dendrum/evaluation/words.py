"""Numbers and lists as people read them."""

import math
from collections.abc import Sequence

import numpy as np


def amount(value: float, digits: int = 3) -> str:
    """A number to a few significant digits, but with all those before the point."""
    if not math.isfinite(value):
        return "n/a"
    if value == 0 or not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0:.{digits}g}"
    text = f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float, places: int = 1) -> str:
    """A share as a percentage that is never rounded to all or nothing."""
    if math.isnan(share):
        return "n/a"
    step = 10.0 ** -(places + 2)
    if 0 < share < step / 2:
        return f"<{step:.{places}%}"
    return f">{1 - step:.{places}%}" if 1 - step / 2 <= share < 1 else f"{share:.{places}%}"


def moment(seconds: float, with_time: bool) -> str:
    """A date, from seconds since 1970."""
    return str(np.datetime64(round(seconds), "s"))[: -3 if with_time else -9].replace("T", " ")


def count(number: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def listing(items: Sequence[str], most: int = 5) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def named(name: object) -> str:
    """A column or a label within a sentence."""
    text = str(name)
    return f"“{text if len(text) <= 70 else f'{text[:46]}…{text[-23:]}'}”"
