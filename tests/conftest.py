import matplotlib
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")

# The first example of a test may wait for the compiler, so there is no deadline.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
