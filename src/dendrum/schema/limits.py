"""The largest inputs that are accepted. The kernels' integer types rely on these."""

MAX_ROWS = 2**30
MAX_FEATURES = 2**24
# Every code up to this one is exact in float32.
MAX_LEVELS = 2**24
MAX_CLASSES = 2**20
# The square of a larger target would be close to overflowing float64.
MAX_TARGET = 1e150


def check_limit(owner: str, count: int, things: str, limit: int) -> None:
    """Refuse more than ``limit`` of something."""
    if count > limit:
        raise ValueError(f"{owner} has {count:,} {things}, but the limit is {limit:,}.")
