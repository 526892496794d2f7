"""An `Executor` on a Dask cluster. Workers receive the study by value, and need no user files."""

import math
import sys
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, get_worker
from distributed.client import FutureCancelledError
from tqdm import tqdm

from ..core.allocator import suspend_eager_trimming
from ..core.errors import InputError
from ..core.version import get_versions
from .task_runner import Task, TaskResult, TaskRunner

_LIBRARIES = ("numpy", "scipy", "numba")  # their versions determine random streams and values
_CONNECT_TIMEOUT_SECONDS = 10
_WORKER_TIMEOUT_SECONDS = 3600  # workers of a batch system may be queued
_WORKER_POLL_SECONDS = 3
_runner_lock = threading.Lock()  # the threads of a worker share one runner and its tables


@lru_cache(maxsize=4)
def _load_runner(pickled_study: bytes) -> TaskRunner:
    return TaskRunner(cloudpickle.loads(pickled_study))


def _run_on_worker(
    client_versions: dict[str, str], pickled_study: bytes, task_fields: tuple[Any, ...]
) -> TaskResult:
    """Run a task. Versions are checked every time, because workers may join during a study."""
    differences = [
        f"{name} {version} (client: {client_versions.get(name)})"
        for name, version in get_versions(_LIBRARIES).items()
        if version != client_versions.get(name)
    ]
    if differences:
        problem = f"worker {get_worker().address} has {', '.join(differences)}"
        raise InputError("scheduler", None, f"{problem}; install the client's versions there")
    with _runner_lock:
        runner = _load_runner(pickled_study)
    runner.study.backend.check_available()
    with suspend_eager_trimming() if get_worker().nanny else nullcontext():
        return runner.run_task(Task(*task_fields))


@dataclass(frozen=True)
class _DaskFuture:
    """A `TaskFuture` that reports a failure of the cluster as an InputError."""

    future: Future
    address: str | None

    def result(self, timeout: float) -> TaskResult:
        try:
            return self.future.result(timeout)
        except (FutureCancelledError, KilledWorker) as error:
            raise InputError("scheduler", self.address, f"a task was lost: {error}") from None
        except ImportError as error:
            problem = f"a module is missing on the cluster: {error}"
            raise InputError("scheduler", self.address, problem) from None


class DaskExecutor:
    """An `Executor` on `client`, or if that is None on a new client of the scheduler `address`."""

    task_seconds = 0.5

    def __init__(self, runner: TaskRunner, address: str | None, client: Client | None) -> None:
        self._pickled_study = cloudpickle.dumps(runner.study)
        self._address, self._owns_client = address, client is None
        self._thread_count, self._next_poll_time = 0, -math.inf
        self._worker_deadline: float | None = None
        self._futures: list[Future] = []
        connect = partial(Client, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        try:
            self._client = client or connect(address)
        except (OSError, ValueError) as error:
            raise InputError("scheduler", address, f"cannot connect: {error}") from None

    def get_max_pending_tasks(self) -> int:
        """Follow the number of worker threads, which varies under a batch system such as SLURM."""
        if self._client.status != "running":
            raise InputError("scheduler", self._address, "the connection was lost")
        if time.monotonic() > self._next_poll_time:
            self._thread_count = sum(self._client.nthreads().values())
            self._next_poll_time = time.monotonic() + _WORKER_POLL_SECONDS
        self._check_worker_timeout()
        return 4 * max(self._thread_count, 1)  # an adaptive cluster scales up only for queued tasks

    def _check_worker_timeout(self) -> None:
        """Report a scheduler without workers, and raise after `_WORKER_TIMEOUT_SECONDS`."""
        timeout = f"{_WORKER_TIMEOUT_SECONDS / 60:g} minutes"
        if self._thread_count:
            self._worker_deadline = None
        elif self._worker_deadline is None:
            self._worker_deadline = time.monotonic() + _WORKER_TIMEOUT_SECONDS
            notice = f"bvmbench: the Dask scheduler has no workers; waiting up to {timeout}."
            tqdm.write(notice, file=sys.stderr)
        elif time.monotonic() > self._worker_deadline:
            raise InputError("scheduler", self._address, f"no worker connected within {timeout}")

    def submit_task(self, task: Task) -> _DaskFuture:
        arguments = get_versions(_LIBRARIES), self._pickled_study, tuple(task)
        future = self._client.submit(_run_on_worker, *arguments, pure=False)
        self._futures = [*(earlier for earlier in self._futures if not earlier.done()), future]
        return _DaskFuture(future, self._address)

    def close(self) -> None:
        if self._owns_client:
            self._client.close(timeout=1)
        elif self._client.status == "running":
            self._client.cancel(self._futures)
