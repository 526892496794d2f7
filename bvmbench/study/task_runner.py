"""Tasks, and the `TaskRunner` that computes them in any thread or on any Dask worker."""

import time
from typing import NamedTuple

import numpy as np

from ..core.typing import Array
from ..numerics.blas import limit_blas_threads
from ..results.accumulator import SummaryAccumulator, pool_accumulators
from .config import StudyConfig
from .exact_expectation import compute_expectation
from .processes import get_process
from .simulation import Simulation


class Task(NamedTuple):
    """Consecutive blocks of one process at sample size `n`, or exact expectations."""

    process_index: int
    n: int
    curve_indices: list[int]
    first_block: int = 0
    block_count: int = 1
    block_length: int = 0  # replicates in each block; 0 for exact expectations


class TaskResult(NamedTuple):
    """The output of a task. Both lists follow `Task.curve_indices`."""

    accumulators: list[list[SummaryAccumulator]]  # one for each block
    records: list[Array]  # the replicates' values and causes; empty unless `keep_values`
    elapsed_seconds: float


class TaskRunner:
    """Computes the tasks of `study`, and caches a `Simulation` for each process and sample size."""

    def __init__(self, study: StudyConfig) -> None:
        self.study, self.curves, self.processes = study, study.build_curves(), study.processes
        self._simulations: dict[tuple[int, int], Simulation] = {}
        curve_processes = (get_process(curve.request.config) for curve in self.curves)
        self._process_indices = list(map(self.processes.index, curve_processes))

    def list_streams(self) -> list[tuple[int, int]]:
        """Return the process index and the sample size of each simulation, by increasing size."""
        sizes = [set(self.study.get_sizes(process.model.dim)) for process in self.processes]
        return [(index, n) for n in self.study.sizes for index, own in enumerate(sizes) if n in own]

    def get_simulation(self, process_index: int, n: int) -> Simulation:
        """Return the simulation of `processes[process_index]` at sample size `n`. Thread-safe."""
        if (key := (process_index, n)) not in self._simulations:
            indices = (k for k, index in enumerate(self._process_indices) if index == process_index)
            curves = {index: self.curves[index] for index in indices}
            generator = self.processes[process_index].get_generator(n, self.study.store_sum_squares)
            self._simulations.setdefault(key, Simulation(generator, n, self.study.seed, curves))
        return self._simulations[key]

    @limit_blas_threads()
    def run_task(self, task: Task) -> TaskResult:
        """Compute `task`. Thread-safe."""
        start_time = time.perf_counter()
        simulation = self.get_simulation(task.process_index, task.n)
        if not task.block_length:
            curves = [self.curves[index] for index in task.curve_indices]
            means = [[compute_expectation(curve, task.n, simulation.generator)] for curve in curves]
            return TaskResult(means, [], 0.0)
        arguments = task.block_length, task.curve_indices, self.study.keep_values
        block_indices = range(task.first_block, task.first_block + task.block_count)
        outputs = [simulation.run_block(index, *arguments) for index in block_indices]
        # Transpose from (block, output, curve) to (output, curve, block).
        accumulators, records = (zip(*output, strict=True) for output in zip(*outputs, strict=True))
        merged = list(map(pool_accumulators, accumulators)), list(map(np.concatenate, records))
        return TaskResult(*merged, time.perf_counter() - start_time)
