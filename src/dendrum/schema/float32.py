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


def join_precisions(*precisions: Precision | None) -> Precision:
    """The precision of several sets of trees together. A column that none cuts is `DECIMAL`."""
    return np.maximum.reduce([one for one in precisions if one is not None])
