"""Execution of a study in an output directory, with locking, resumption and checkpoints."""

import sys
import time
from pathlib import Path

from ..core.errors import InputError
from ..core.escaping import escape_controls
from ..core.typing import Row, StrPath
from ..results.accumulator import CellState, SummaryAccumulator
from ..results.serialization import serialize_curve_key
from ..results.study_record import StudyRecord
from ..storage import replicate_values, study_store
from ..storage.atomic_files import lock_directory, translate_write_errors
from ..storage.compatibility import check_extension
from .execution import build_record, create_settings, create_state, run_tasks
from .executor import ExecutorFactory
from .recomputation import MAX_LOST_FRACTION, count_computed
from .task_runner import Task, TaskResult, TaskRunner
from .verification import adopt_pseudo_true_values, verify_stored_run

_MIN_CHECKPOINT_SECONDS, _MAX_CHECKPOINT_SECONDS = 3.0, 60.0  # between two checkpoints
_CHECKPOINT_TIME_FRACTION = 0.015  # of the run time; sets the interval within those bounds


def run_with_checkpoints(
    runner: TaskRunner,
    create_executor: ExecutorFactory,
    show_progress: bool,
    output_directory: StrPath,
    overwrite: bool,
    render_figures: study_store.FigureRenderer,
) -> StudyRecord:
    """Start, resume or extend the run in `output_directory`, and publish its record there.

    With `overwrite`, the new study runs in a staging directory, and replaces the stored study only
    when it is complete. On any exception the completed work is stored first; a KeyboardInterrupt
    is raised again with a message that says how to resume.
    """
    with lock_directory(output_directory):
        study_store.check_destination(output_directory, overwrite)
        if is_staged := overwrite and study_store.has_study(output_directory):
            run = _open_staged_run(output_directory, runner)
        else:
            run = Checkpointer(Path(output_directory), runner)
        try:
            executor = create_executor(run.runner)
            run_tasks(run.runner, run.state, executor, show_progress, run.on_result, run.on_poll)
            run.value_store.flush_records()
            record = build_record(run.runner, run.settings, run.state)
            study_store.publish_study(record, run.directory, render_figures, overwrite)
        except BaseException as error:
            run.write_checkpoint()
            if is_staged and not study_store.has_study(run.directory):
                study_store.discard_staged(output_directory)
            if isinstance(error, KeyboardInterrupt):
                advice = run.describe_resumption(omit_overwrite=overwrite and not is_staged)
                raise KeyboardInterrupt(advice) from None
            raise
        if is_staged:
            study_store.promote_staged(output_directory)
    return record


class Checkpointer:
    """The state of a run and its checkpoints in `directory`, resumed if a run is stored there."""

    def __init__(self, directory: Path, runner: TaskRunner) -> None:
        damaged: list[str] = []  # file names
        if stored := study_store.read_stored_run(directory, damaged):
            runner = TaskRunner(adopt_pseudo_true_values(runner.study, stored.keys))
        self.directory, self.runner, self.state = directory, runner, create_state(runner)
        self._keys = [curve.get_key() for curve in runner.curves]
        self.settings = self._load_run(stored, damaged) if stored else create_settings(runner)
        self.value_store = replicate_values.ReplicateValueStore(directory)
        self._has_new_results = False
        self._next_checkpoint_time = time.monotonic() + _MIN_CHECKPOINT_SECONDS

    def _load_run(self, stored: study_store.StoredRun, damaged: list[str]) -> Row:
        """Verify `stored`, restore its intact cells, and return the settings to store."""
        study, out = self.runner.study, str(self.directory)
        check_extension(out, stored, study.to_dict(), self._keys)
        settings = verify_stored_run(self.runner, stored, "out", out, study.sizes)
        for index, n in self.state:
            key = self._keys[index]
            cell = intact_cell = stored.cells.get((serialize_curve_key(key), n), CellState())
            if study.keep_values:
                path = replicate_values.get_value_path(self.directory, key, n)
                records = replicate_values.map_records(path)
                intact_cell = replicate_values.verify_records(records, cell)
                if intact_cell.count < cell.count:
                    damaged.append(replicate_values.get_value_file_name(key, n))
            self.state[index, n] = intact_cell
        if damaged:
            names = escape_controls(", ".join(damaged))
            print(f"bvmbench: recomputing missing or damaged files: {names}.", file=sys.stderr)
        return settings

    def on_result(self, task: Task, result: TaskResult) -> None:
        """Check that `result` loses no stored value, and write its records if there are any."""
        for index, accumulators in zip(task.curve_indices, result.accumulators, strict=True):
            self._check_replacement(index, task.n, accumulators[0])
        self._has_new_results = True
        start = task.first_block * self.runner.get_simulation(task.process_index, task.n).block_size
        for index, records in zip(task.curve_indices, result.records, strict=False):
            self.value_store.write_records(self._keys[index], task.n, start, records)

    def _check_replacement(self, index: int, n: int, block: SummaryAccumulator) -> None:
        """Raise InputError, or warn, if `block` computes fewer values than the block it replaces.

        The first block of a task includes the replicates of the cell's stored partial block.
        """
        partial_block = self.state[index, n].partial_block
        if not partial_block.count:
            return
        if (lost_count := count_computed(partial_block) - count_computed(block)) > 0:
            curve = self.runner.curves[index]
            cell = f"{curve.metric.name} of {curve.request.subject} at n = {n}"
            problem = f"at least {lost_count} stored values of the {cell} can no longer be computed"
            if lost_count > MAX_LOST_FRACTION * self.state[index, n].count:
                advice = "none was changed; choose another directory, or use overwrite"
                raise InputError("out", str(self.directory), f"{problem}, and {advice}")
            print(f"bvmbench: {escape_controls(problem)}.", file=sys.stderr)

    def on_poll(self) -> None:
        """Write a checkpoint if one is due, and schedule the next."""
        if (start_time := time.monotonic()) >= self._next_checkpoint_time:
            self.write_checkpoint()
            interval = (time.monotonic() - start_time) / _CHECKPOINT_TIME_FRACTION
            interval = max(_MIN_CHECKPOINT_SECONDS, min(interval, _MAX_CHECKPOINT_SECONDS))
            self._next_checkpoint_time = time.monotonic() + interval

    def write_checkpoint(self) -> None:
        """Store the state. The stored run is not modified before the first new result."""
        if self._has_new_results:
            self.value_store.flush_records()
            record = build_record(self.runner, self.settings, self.state)
            study_store.write_checkpoint(record, self.directory)

    def describe_resumption(self, omit_overwrite: bool) -> str:
        """Return the instructions for resuming this run after an interruption."""
        command = "the same command, without overwrite," if omit_overwrite else "the same command"
        advice = f"the work so far is in {self.directory}; run {command} to resume"
        if self.runner.study.replicates is None or not self._has_new_results:
            return advice
        replicate_count = int(max(cell.count for cell in self.state.values()))
        return f"{advice}, or finish it with replicates {max(replicate_count, 2)}"


def _open_staged_run(output_directory: StrPath, runner: TaskRunner) -> Checkpointer:
    """Resume the staged run of `output_directory` if the study extends it, or start a new one."""
    staging_directory = study_store.get_staging_directory(output_directory)
    try:
        run = Checkpointer(staging_directory, runner)
    except InputError as error:
        if error.option not in ("out", "directory"):
            raise
        study_store.discard_staged(output_directory)
        run = Checkpointer(staging_directory, runner)
    with translate_write_errors(output_directory):
        staging_directory.mkdir(exist_ok=True)
    return run
