import signal

import matplotlib
import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from dendrum._jit import cache
from dendrum._jit.processors import CURRENT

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


@pytest.fixture(scope="session", autouse=True)
def _compile_each_kernel_once():
    """Let a worker wait for a kernel that another is compiling, and then load it from the cache."""
    compile_now = Dispatcher.compile

    def compile_in_turn(kernel, types):
        if not isinstance(kernel._cache, cache._KernelCache):
            return compile_now(kernel, types)
        folder = cache._cache_folders(kernel._cache._folder)[0]
        name = kernel._cache._file_name(tuple(types), CURRENT)
        # Numba's lock comes first, since a kernel that calls another holds it already.
        with global_compiler_lock, FileLock(folder / f"{name}.lock"):
            return compile_now(kernel, types)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dispatcher, "compile", compile_in_turn)
        yield


@pytest.fixture
def ctrl_c_works():
    """A process that was started in the background ignores the key."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)
