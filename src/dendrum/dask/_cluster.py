"""Reaching a cluster, learning what its workers can hold, and collecting their trees."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future, KilledWorker, Status, get_client
from distributed.comm import get_address_host
from distributed.deploy import Cluster
from distributed.system import MEMORY_LIMIT

from dendrum._parameters import ParameterError
from dendrum._version import __version__
from dendrum.model.trees.builder import join
from dendrum.model.trees.forest import Forest

# Dask itself keeps trying a closed port for half a minute.
CONNECT_SECONDS = 5
# How long a cluster may go without a worker that can work, and how often it is asked in that time.
WORKER_SECONDS = 30
_N_POLLS = 6
# Many batches for each thread keep them all busy to the end, and little is lost with a worker.
_BATCHES_PER_THREAD = 16
# Dask pauses a worker at 80% of its limit. The gap is for the partitions that are being read.
_USABLE_SHARE = 0.65
# What a worker holds before it has any rows: Python, the libraries and the compiler.
_RESERVED_BYTES = 350e6


class WorkerMemoryError(MemoryError):
    """It is the workers that lack memory, and not this process."""


class Worker(NamedTuple):
    """What a worker has to offer."""

    n_threads: int
    memory_limit: int
    version: str

    @property
    def budget(self) -> int:
        """The bytes that each of its threads can spend on a fit."""
        spare = max(_USABLE_SHARE * self.memory_limit - _RESERVED_BYTES, self.memory_limit / 20)
        return int(spare / self.n_threads)


@contextmanager
def connect(client: Any) -> Iterator[Client]:
    """The client that an argument stands for. One that is opened here is closed here."""
    with ExitStack() as stack:
        if client is None:
            client = current_client()
        elif isinstance(client, str | Cluster):
            client = stack.enter_context(_open(client))
        if client is None:
            raise ValueError(
                "There is no Dask cluster to fit on. Start one with distributed.Client(), or pass "
                "a scheduler's address as client."
            )
        if not isinstance(client, Client):
            raise ParameterError("client", "a Client, a cluster or a scheduler's address", client)
        if client.status != "running":
            raise ConnectionError("The Dask client is closed, or has lost its scheduler.")
        try:
            yield client
        except KilledWorker as error:
            raise WorkerMemoryError(
                "Several Dask workers died on the same task, most likely for lack of memory. Give "
                "them more, or use smaller partitions or a smaller memory budget."
            ) from error


def current_client() -> Client | None:
    """Dask's current client, if there is one."""
    try:
        return get_client()
    except ValueError:
        return None


def _open(address: str | Cluster) -> Client:
    if isinstance(address, str):
        try:
            get_address_host(address)
        except ValueError:
            message = f"{address!r} is not a scheduler's address, such as tcp://HOST:8786."
            raise ValueError(message) from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise ConnectionError(
            f"Can't reach a Dask scheduler at {address}. Check the address, and that it is running."
        ) from error


def find_workers(client: Client) -> dict[str, Worker]:
    """The workers by address, once there is at least one."""
    try:
        while not (workers := client.run(_describe_worker, on_error="return")):
            # An adaptive cluster starts workers only for a task, and may queue long for them.
            task = client.submit(int, pure=False)
            try:
                task.exception(timeout=None if _is_adaptive(client) else WORKER_SECONDS)
            finally:
                task.release()
    except TimeoutError:
        raise ConnectionError(
            f"The Dask scheduler at {client.scheduler.address} has no workers. Start some, and "
            "call client.wait_for_workers if they take long to arrive."
        ) from None
    # One that has just died answers with an error, and is no reason to stop.
    alive = {address: found for address, found in workers.items() if isinstance(found, Worker)}
    for address, found in (alive or workers).items():
        if not alive:
            raise ConnectionError(f"The Dask worker at {address} can't run Dendrum: {found}")
        if found.version != __version__:
            raise ValueError(
                f"The Dask worker at {address} has Dendrum {found.version}, not {__version__}. "
                "Install the same version everywhere."
            )
    return alive


def _is_adaptive(client: Client) -> bool:
    # Dask has no public name for this, and a client that was given an address can't know.
    adaptive = getattr(client.cluster, "_adaptive", None)
    return getattr(adaptive, "periodic_callback", None) is not None


def _describe_worker(dask_worker: Any) -> Worker:
    limit = dask_worker.memory_manager.memory_limit or MEMORY_LIMIT
    return Worker(dask_worker.state.nthreads, limit, __version__)


def split_trees(trees: range, n_threads: int) -> list[range]:
    """The batches in which some threads grow a range of trees."""
    size = max(1, len(trees) // (_BATCHES_PER_THREAD * n_threads))
    return [trees[first : first + size] for first in range(0, len(trees), size)]


def collect_trees(
    batches: Callable[[range], Generator[Forest, None, None]],
    trees: range,
    progress: Callable[[int], None] | None,
) -> Forest:
    """Join the batches of a range of trees as they arrive."""

    def counted(batch: Forest) -> Forest:
        if progress is not None:
            progress(batch.n_trees)
        return batch

    with closing(batches(trees)) as arriving:
        return join(map(counted, arriving), len(trees))


def results_in_order(futures: Iterable[Future]) -> Generator[Any, None, None]:
    """Yield each result, and free it on the cluster. Leaving early calls off the other tasks."""
    waiting = deque(futures)
    del futures  # A list of them would keep every result alive.
    try:
        while waiting:
            yield _await_result(waiting[0])
            waiting.popleft().release()
    finally:
        for future in waiting:
            future.release()


def _await_result(future: Future) -> Any:
    """A task's result. Dask would wait for ever on workers that are gone, or too full to go on."""
    n_stalls = 0
    while n_stalls < _N_POLLS:
        with suppress(TimeoutError):
            future.exception(timeout=WORKER_SECONDS / _N_POLLS)
        if future.done():
            return future.result()
        states = list(future.client.run(_activity, on_error="return").values())
        is_deserted = not states and not _is_adaptive(future.client)
        is_stalled = is_deserted or ("paused" in states and "busy" not in states)
        n_stalls = n_stalls + 1 if is_stalled else 0
    if not states:
        raise ConnectionError("The Dask cluster has lost all its workers, and none has come back.")
    raise WorkerMemoryError(
        "Dask has paused workers that are near their memory limit, and the fit can't go on. Each "
        "needs about 500 MB and room for a few partitions. Give them more, or use smaller "
        "partitions."
    )


def _activity(dask_worker: Any) -> str:
    if dask_worker.state.executing_count:
        return "busy"
    return "paused" if dask_worker.status == Status.paused else "idle"


@sizeof.register(Forest)
def _forest_bytes(forest: Forest) -> int:
    # With their true size, Dask can put trees on disk while they wait for the client.
    parts = (*vars(forest).values(), *forest.packed)
    return sum(part.nbytes for part in parts if isinstance(part, np.ndarray))
