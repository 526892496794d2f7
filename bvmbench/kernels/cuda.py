"""The CUDA backend, which runs the body of each CPU kernel on one slice per GPU thread.

No other module imports numba-cuda. Integrals and sums over observations are reduced on the device.
Each host thread has its own stream, so data generation overlaps with the kernels of other threads.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numba_cuda  # noqa: F401  Without it, Numba's own retired CUDA target would be used.
import numpy as np
from numba import config, cuda

from ..core.typing import Array
from . import glm
from .dtypes import MAX_PANELS, MESH, PANEL, PANEL_NODE_COUNT, VECTOR_BLOCK_SIZE
from .math import intrinsics
from .univariate import distances as distance_kernels
from .univariate import summaries as summary_kernels

IS_SIMULATED = bool(config.ENABLE_CUDASIM)
_BLOCK = 2 if IS_SIMULATED else 64
_MAX_INTEGRALS = 2 if IS_SIMULATED else 256  # concurrent, per host thread; 2 MB each
_MAX_THREADS = 2 if IS_SIMULATED else 1 << 17
_MAX_PARTIAL_SUMS = 1 << 24
_MIN_CHUNK_SIZE = 16  # observations per thread
_LAUNCH_LOCK: Any = threading.Lock() if IS_SIMULATED else nullcontext()

if not IS_SIMULATED:  # NVVM has no vector reductions, so use scalar loops
    from numba.cuda.extending import overload

    @overload(intrinsics.dot, target="cuda")
    def _select_dot(first: Any, second: Any) -> Any:
        def dot(first: Any, second: Any) -> float:
            total = 0.0
            for i in range(PANEL_NODE_COUNT):
                total += first[i] * second[i]
            return total

        return dot

    @overload(intrinsics.combine_rows, target="cuda")
    def _select_combine(rows: Any, weights: Any, out: Any) -> Any:
        def combine_rows(rows: Any, weights: Any, out: Any) -> None:
            for i in range(PANEL_NODE_COUNT):
                total = 0.0
                for k in range(PANEL_NODE_COUNT):
                    total += weights[k] * rows[k, i]
                out[i] = total

        return combine_rows


def _compile_device_function(kernel: Any) -> Any:
    def run_simulated(*arguments: Any) -> None:
        with np.errstate(all="ignore"):
            kernel.py_func(*arguments)

    return run_simulated if IS_SIMULATED else cuda.jit(device=True)(kernel.py_func)


_distances = _compile_device_function(distance_kernels.compute_distances)
_summaries = _compile_device_function(summary_kernels.compute_summaries)
_expand = _compile_device_function(glm.compute_taylor_coefficients)
_log_likelihoods = _compile_device_function(glm.evaluate_log_likelihoods)


@cuda.jit
def run_distances(
    metric: int,
    p: Array,
    p_tables: Array,
    q: Array,
    q_tables: Array,
    meshes: Array,
    panels: Array,
    out: Array,
) -> None:
    t = cuda.grid(1)
    for i in range(t, len(p), cuda.gridsize(1)):
        pair = p[i : i + 1], p_tables[i:], q[i:], q_tables[i:]
        _distances(metric, *pair, meshes[t:], panels[t], out[:, i:])


@cuda.jit
def run_summaries(
    summary: int,
    rows: Array,
    tables: Array,
    theta0: float,
    settings: Array,
    meshes: Array,
    panels: Array,
    out: Array,
) -> None:
    t = cuda.grid(1)
    for i in range(t, len(rows), cuda.gridsize(1)):
        inputs = rows[i : i + 1], tables[i:], theta0, settings[i:]
        _summaries(summary, *inputs, meshes[t:], panels[t], out[:, i:])


@cuda.jit
def run_likelihoods(
    link: int, data: Array, rows: Array, theta: Array, scratch: Array, out: Array
) -> None:
    """Evaluate log-likelihoods with one thread per node."""
    t, nodes = cuda.grid(1), theta.shape[2]
    for i in range(t, len(rows) * nodes, cuda.gridsize(1)):
        r, k = i // nodes, i % nodes
        out[r, k] = 0.0
        _log_likelihoods(
            link, data, rows[r : r + 1], theta[r:, :, k : k + 1], scratch[:, :, t], out[r:, k:]
        )


@cuda.jit
def run_expansion(
    link: int,
    data: Array,
    rows: Array,
    bases: Array,
    plan: Array,
    length: int,
    scratch: Array,
    sums: Array,
) -> None:
    """Sum `length` observations per thread. The last row of `sums[r]` is the leverage."""
    t, runs = cuda.grid(1), sums.shape[2]
    for i in range(t, len(rows) * runs, cuda.gridsize(1)):
        r, k = i // runs, i % runs
        for m in range(len(plan)):
            sums[r, m, k] = 0.0
        chunk = data[:, :, k * length : (k + 1) * length]
        out, leverage = sums[r:, :, k], sums[r:, len(plan), k]
        _expand(link, chunk, rows[r : r + 1], bases[r:], plan, scratch[:, :, t], out, leverage)


@cuda.jit
def run_reduction(sums: Array, out: Array) -> None:
    """Reduce the last axis of `sums` in a fixed order, so that results are bitwise reproducible."""
    count = sums.shape[1]
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        r, m, total = i // count, i % count, 0.0
        for k in range(sums.shape[2]):
            total = max(total, sums[r, m, k]) if m == count - 1 else total + sums[r, m, k]
        out[r, m] = total


class _Stream(threading.local):
    """The CUDA stream of one host thread, and the device buffers reused between launches."""

    def __init__(self) -> None:
        self.stream: Any = None
        self.workspace: Any = None
        self.data: Any = (None, None)

    def get_stream(self) -> Any:
        self.stream = self.stream or cuda.stream()
        return self.stream

    def allocate_array(self, *shape: int, dtype: Any = np.float64) -> Any:
        return cuda.device_array(shape, dtype, stream=self.get_stream())

    def to_device(self, array: Array) -> Any:
        return cuda.to_device(np.ascontiguousarray(array), stream=self.get_stream())

    def cache_data(self, data: Array) -> Any:
        if self.data[0] is not data:
            self.data = data, self.to_device(data)
        return self.data[1]

    def launch_kernel(self, kernel: Any, threads: int, *arguments: Any) -> None:
        sent = (self.to_device(x) if type(x) is np.ndarray else x for x in arguments)
        with _LAUNCH_LOCK:
            kernel[threads // _BLOCK, _BLOCK, self.get_stream()](*sent)

    def to_host(self, array: Any) -> Array:
        host_array = array.copy_to_host(stream=self.get_stream())
        self.stream.synchronize()
        return host_array


_stream = _Stream()


def is_available() -> bool:
    return bool(cuda.is_available())


def _count_threads(jobs: int, maximum: int = _MAX_THREADS) -> int:
    return -(-min(jobs, maximum) // _BLOCK) * _BLOCK


def _make_launcher(kernel: Any) -> Callable[..., None]:
    def run_on_device(code: int, rows: Array, *arguments: Any) -> None:
        """Launch with the arguments of the CPU kernel, except `meshes` and `panels`."""
        *inputs, out = arguments
        if len(rows):
            if _stream.workspace is None:
                _stream.workspace = (
                    _stream.allocate_array(_MAX_INTEGRALS, dtype=MESH),
                    _stream.allocate_array(_MAX_INTEGRALS, MAX_PANELS + 1, dtype=PANEL),
                )
            result = _stream.allocate_array(*out.shape)
            threads = _count_threads(len(rows), _MAX_INTEGRALS)
            _stream.launch_kernel(kernel, threads, code, rows, *inputs, *_stream.workspace, result)
            out[:] = _stream.to_host(result)

    return run_on_device


compute_distances = _make_launcher(run_distances)
compute_summaries = _make_launcher(run_summaries)


def evaluate_log_likelihoods(link: int, data: Array, rows: Array, theta: Array, out: Array) -> None:
    threads, result = _count_threads(out.size), _stream.allocate_array(*out.shape)
    inputs = link, _stream.cache_data(data), rows, theta
    scratch = _stream.allocate_array(2, 1, threads)
    _stream.launch_kernel(run_likelihoods, threads, *inputs, scratch, result)
    out[:] = _stream.to_host(result)


def compute_taylor_coefficients(
    link: int,
    data: Array,
    rows: Array,
    bases: Array,
    plan: Array,
    height: int,
    out: Array,
    leverage: Array,
) -> None:
    """Compute Taylor coefficients on the device, with `height` scratch rows per thread."""
    n, count = data.shape[2], len(plan) + 1
    length = max(_MIN_CHUNK_SIZE, -(-n * count * 64 // _MAX_PARTIAL_SUMS))
    runs, width = -(-n // length), min(VECTOR_BLOCK_SIZE, length)
    max_threads = min(_MAX_THREADS, _MAX_PARTIAL_SUMS // (height * width))
    threads = _count_threads(len(rows) * runs, max_threads)
    sums = _stream.allocate_array(len(rows), count, runs)
    result = _stream.allocate_array(len(rows), count)
    inputs = link, _stream.cache_data(data), rows, bases, plan, length
    scratch = _stream.allocate_array(height, width, threads)
    _stream.launch_kernel(run_expansion, threads, *inputs, scratch, sums)
    _stream.launch_kernel(run_reduction, _count_threads(len(rows) * count), sums, result)
    sums_on_host = _stream.to_host(result)
    out[:], leverage[:] = sums_on_host[:, :-1], sums_on_host[:, -1]
