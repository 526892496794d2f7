"""The `Executor` protocol, and its implementation on a thread pool."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from .task_runner import Task, TaskResult, TaskRunner


class TaskFuture(Protocol):
    """The part of `concurrent.futures.Future` that a study uses."""

    def result(self, timeout: float) -> TaskResult:
        """Return the task's result, or raise TimeoutError after `timeout` seconds."""


class Executor(Protocol):
    """Runs the tasks of one study concurrently."""

    task_seconds: float  # the task duration at which the cost of submission is negligible

    def get_max_pending_tasks(self) -> int:
        """Return how many tasks may be submitted and not yet collected. The number may vary."""

    def submit_task(self, task: Task) -> TaskFuture:
        """Queue `task`, and return without waiting."""

    def close(self) -> None:
        """Cancel the pending tasks, without waiting for those that are running."""


ExecutorFactory = Callable[[TaskRunner], Executor]


class ThreadExecutor:
    """An `Executor` with `thread_count` threads of this process."""

    task_seconds = 0.03

    def __init__(self, runner: TaskRunner, thread_count: int) -> None:
        self._runner, self._thread_count = runner, thread_count
        self._pool = ThreadPoolExecutor(thread_count)

    def get_max_pending_tasks(self) -> int:
        return 6 * self._thread_count

    def submit_task(self, task: Task) -> TaskFuture:
        return self._pool.submit(self._runner.run_task, task)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
