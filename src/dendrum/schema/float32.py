"""What becomes of each column in float32, which other libraries' trees compare in."""

import numpy as np
from numpy.typing import NDArray

# A column's precision: mostly short decimals, numbers that use all the digits of a float64, numbers
# that are float32 already, and numbers that the trees cut more finely than float32 can.
DECIMAL, FLOAT64, FLOAT32, BLURRED = range(4)
# One of those for each column.
Precision = NDArray[np.int8]

# From here on, float32 skips whole numbers.
FIRST_GAP = 2.0**24


def keep_blurred(precision: Precision, *others: Precision | None) -> Precision:
    """The precision of some trees, once they are joined by others."""
    for other in others:
        if other is not None:
            precision = np.where(other == BLURRED, other, precision)
    return precision
