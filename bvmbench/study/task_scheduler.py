"""The `TaskScheduler`, which splits the remaining work into tasks and merges their results."""

import itertools
import zlib
from collections.abc import Iterator

from ..results.accumulator import CellState
from .task_runner import Task, TaskResult, TaskRunner

StudyState = dict[tuple[int, int], CellState]  # keyed by curve index and sample size
_MAX_TASK_BLOCKS, _MAX_TASK_RECORDS = 128, 1 << 21


class TaskScheduler:
    """An iterable of the tasks that complete `state`.

    Tasks alternate between the sample sizes, so that an interrupted run has results at all of them.
    The number of blocks in a task adapts to a duration of `task_seconds`, and affects no result.

    Attributes
    ----------
    completed_count, total_count : int
        Progress in replicates, or in means for an exact study.
    """

    def __init__(self, runner: TaskRunner, state: StudyState, task_seconds: float) -> None:
        self._runner, self._state, self._task_seconds = runner, state, task_seconds
        replicates, stream_keys = runner.study.replicates, runner.list_streams()
        self.completed_count = 0
        self.total_count = replicates * len(stream_keys) if replicates else len(state)
        self._blocks_per_task = dict.fromkeys(stream_keys, 1)
        self._streams = [self._create_stream(*key) for key in stream_keys]

    def __iter__(self) -> Iterator[Task]:
        return (task for tasks in itertools.zip_longest(*self._streams) for task in tasks if task)

    def _create_stream(self, process_index: int, n: int) -> Iterator[Task]:
        """Count the completed work of one process and size, and return its remaining tasks."""
        replicates = self._runner.study.replicates
        curves = self._runner.get_simulation(process_index, n).curves
        cells = {index: self._state[index, n] for index in curves}
        if replicates is None:
            pending_indices = [index for index in cells if not cells[index].whole_blocks.count]
            self.completed_count += len(cells) - len(pending_indices)
            return (Task(process_index, n, [index]) for index in pending_indices)
        # A partial block is discarded, and computed again at its new length.
        start_counts = {
            index: int(cell.whole_blocks.count)
            for index, cell in cells.items()
            if cell.count < replicates
        }
        self.completed_count += min(start_counts.values(), default=replicates)
        return self._generate_block_tasks(process_index, n, start_counts, replicates)

    def _generate_block_tasks(
        self, process_index: int, n: int, start_counts: dict[int, int], replicates: int
    ) -> Iterator[Task]:
        """Yield the tasks that extend each curve from `start_counts[index]` to `replicates`."""
        block_size = self._runner.get_simulation(process_index, n).block_size
        complete_blocks, remainder = divmod(replicates, block_size)
        starts = {index: count // block_size for index, count in start_counts.items()}
        block = min(starts.values(), default=complete_blocks)
        while block < complete_blocks:
            max_stop = min(complete_blocks, block + self._blocks_per_task[process_index, n])
            stop = min([max_stop, *(start for start in starts.values() if start > block)])
            curve_indices = [index for index, start in starts.items() if start <= block]
            yield Task(process_index, n, curve_indices, block, stop - block, block_size)
            block = stop
        if remainder and starts:
            yield Task(process_index, n, list(starts), complete_blocks, 1, remainder)

    def record_result(self, task: Task, result: TaskResult) -> None:
        """Merge `result` into the state. Results must arrive in the order of their tasks."""
        block_size = self._runner.get_simulation(task.process_index, task.n).block_size
        for offset, index in enumerate(task.curve_indices):
            cell, accumulators = self._state[index, task.n], result.accumulators[offset]
            previous_checksum = checksum = cell.checksums[0] if cell.checksums else 0
            if result.records:
                checksum = zlib.crc32(result.records[offset].tobytes(), previous_checksum)
            if 0 < task.block_length < block_size:
                cell = CellState(cell.whole_blocks, accumulators[0], (previous_checksum, checksum))
            else:
                merged = cell.whole_blocks.merge_accumulators(*accumulators)
                cell = CellState(merged, checksums=(checksum, checksum))
            self._state[index, task.n] = cell
        self.completed_count += task.block_count * task.block_length or 1
        block_count = int(task.block_count * self._task_seconds / (result.elapsed_seconds + 1e-9))
        if result.records:
            records_per_block = task.block_length * len(task.curve_indices)
            block_count = min(block_count, _MAX_TASK_RECORDS // records_per_block)
        block_count = max(1, min(block_count, _MAX_TASK_BLOCKS))
        self._blocks_per_task[task.process_index, task.n] = block_count
