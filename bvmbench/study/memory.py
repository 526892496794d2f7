"""The memory that a replicate of many parameters needs, and how many fit in this process."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from ..core.errors import InputError
from ..core.limits import MAX_SINGLE_PRECISION_VALUES, MAX_TENSOR_DIMENSION
from .config import StudyConfig

# Upper bounds on the peak resident memory, in bytes.
_PROCESS_BYTES = 400 * 10**6
_NODE_BYTES = 10**9  # at the finest level, with the gradients that marginals need
_BYTES_PER_STORED_VALUE, _BYTES_PER_OBSERVATION, _BYTES_PER_MATRIX_ENTRY = 13, 160, 300
_BYTES_PER_OBSERVED_VALUE = 40  # the table, the design, and its whitened copies
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def get_memory_limit() -> float:
    """Return the bytes of physical memory, or of the container's limit; infinite if unknown."""
    limit = float("inf")
    if sys.platform != "win32":
        limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # no such file, or no limit
        limit = min(limit, int(_CGROUP_LIMIT.read_text()))
    return limit


def estimate_replicate_bytes(dim: int, n: int, column_count: int) -> int:
    """Return the peak memory of one replicate. The estimate does not decrease with `n`."""
    data_bytes = min(_BYTES_PER_STORED_VALUE * n * column_count, 4 * MAX_SINGLE_PRECISION_VALUES)
    return _NODE_BYTES + data_bytes + _BYTES_PER_OBSERVATION * n + _BYTES_PER_MATRIX_ENTRY * dim**2


def _count_fitting_replicates(dim: int, n: int, column_count: int) -> float:
    """Return how many replicates may run at once. Raises InputError if not even one fits."""
    limit = get_memory_limit()
    available, required = limit - _PROCESS_BYTES, estimate_replicate_bytes(dim, n, column_count)
    if required <= available:
        return available / required
    max_n = 0
    for bit in reversed(range(n.bit_length())):
        if estimate_replicate_bytes(dim, max_n + 2**bit, column_count) <= available:
            max_n += 2**bit
    problem = (
        f"needs {(required + _PROCESS_BYTES) / 1e9:.1f} GB at dim = {dim}, of {limit / 1e9:.1f} GB"
    )
    remedy = f"n ≤ {max_n:,}" if max_n else f"dim ≤ {MAX_TENSOR_DIMENSION}"
    raise InputError("n", n, f"{problem}; {remedy} would fit")


def count_fitting_columns(row_count: int) -> int:
    """Return the width of the largest observed design that fits, or `MAX_TENSOR_DIMENSION`."""
    available = min(get_memory_limit(), sys.maxsize) - _PROCESS_BYTES - _NODE_BYTES
    return max(
        int(available // (_BYTES_PER_OBSERVED_VALUE * max(row_count, 1))), MAX_TENSOR_DIMENSION
    )


def limit_thread_count(study: StudyConfig, thread_count: int) -> int:
    """Return `thread_count`, or as many of the largest replicates as fit in memory."""
    for model in (process.model for process in study.processes):
        if model.dim > MAX_TENSOR_DIMENSION:
            n = study.get_sizes(model.dim)[-1] if model.is_regression else model.dim + 1
            model.get_generator(n, model.default_theta0)  # reports a fixed limit on n first
            thread_count = int(
                min(thread_count, _count_fitting_replicates(model.dim, n, len(model.columns)))
            )
    return thread_count
