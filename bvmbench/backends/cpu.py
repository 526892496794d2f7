"""The default backend: Numba kernels on the host, and a persistent thread pool."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from ..core.typing import Array
from ..kernels import glm
from ..kernels.dtypes import VECTOR_BLOCK_SIZE, allocate_aligned, allocate_workspace
from ..kernels.univariate import distances, summaries

Item = TypeVar("Item")
Result = TypeVar("Result")

_POOL_NAME = "bvmbench-backend"


class _Workspace(threading.local):
    """Scratch memory of the quadrature kernels, allocated once in each thread."""

    def __init__(self) -> None:
        self.arrays = allocate_workspace()


_workspace = _Workspace()
_get_pool = lru_cache(maxsize=1)(ThreadPoolExecutor)  # starting a thread costs 100 integrals
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_pool.cache_clear)


@dataclass(frozen=True)
class Backend:
    """Runs kernels on the host. Each method takes the arguments of the kernel of the same name.

    Attributes
    ----------
    thread_count : int
        Threads that `map_parallel` may use. It is 1 in a study, whose tasks run in parallel.
    """

    thread_count: int = 1

    def check_available(self) -> None:
        """Raise InputError if this process cannot use the backend. The host is always usable."""

    def get_parallelism(self) -> int:
        """Return `thread_count`, or 1 in a thread of the pool, where waiting could deadlock."""
        if self.thread_count == 1 or threading.current_thread().name.startswith(_POOL_NAME):
            return 1
        return self.thread_count

    def map_parallel(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return `function` of each of `items`, in order."""
        if len(items) < 2 or self.get_parallelism() == 1:
            return list(map(function, items))
        return list(_get_pool(self.thread_count, _POOL_NAME).map(function, items))

    def compute_distances(self, *inputs: Any, out: Array) -> None:
        arguments: tuple[Any, ...] = (*inputs, *_workspace.arrays, out)
        distances.compute_distances(*arguments)

    def compute_summaries(self, *inputs: Any, out: Array) -> None:
        arguments: tuple[Any, ...] = (*inputs, *_workspace.arrays, out)
        summaries.compute_summaries(*arguments)

    def evaluate_log_likelihoods(self, *inputs: Any, out: Array) -> None:
        arguments: tuple[Any, ...] = (*inputs, allocate_aligned(2, VECTOR_BLOCK_SIZE), out)
        glm.evaluate_log_likelihoods(*arguments)

    def compute_taylor_coefficients(
        self, *inputs: Any, scratch_rows: int, out: Array, leverage: Array
    ) -> None:
        scratch = allocate_aligned(scratch_rows, VECTOR_BLOCK_SIZE)
        arguments: tuple[Any, ...] = (*inputs, scratch, out, leverage)
        glm.compute_taylor_coefficients(*arguments)


CPU = Backend()
