"""The main loop of a study, from an empty state to a `StudyRecord`."""

import sys
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from tqdm import tqdm

from ..core.typing import Row
from ..numerics.sampling.diagnostics import ChainDiagnostics
from ..results.accumulator import CellState, merge_diagnostics
from ..results.serialization import insert_dimension, to_json_compatible
from ..results.study_record import StudyRecord
from .dimension_rates import build_rule_slope_row, build_scaling_rows
from .executor import Executor, ExecutorFactory, TaskFuture
from .expected_rates import build_slope_row
from .probes import compute_probes
from .summary import build_summary_row
from .task_runner import Task, TaskResult, TaskRunner
from .task_scheduler import StudyState, TaskScheduler

_POLL_TIMEOUT_SECONDS = 0.25


def run_in_memory(
    runner: TaskRunner, create_executor: ExecutorFactory, show_progress: bool
) -> StudyRecord:
    """Run a study that has no output directory. See also `run_with_checkpoints`."""
    settings, state = create_settings(runner), create_state(runner)
    run_tasks(runner, state, create_executor(runner), show_progress)
    return build_record(runner, settings, state)


def create_settings(runner: TaskRunner) -> Row:
    """Return the `study` entry of the record of a new run."""
    return runner.study.to_dict() | {"later_versions": [], "probes": compute_probes(runner, [])[0]}


def create_state(runner: TaskRunner) -> StudyState:
    """Return an empty cell for each curve and sample size."""
    sizes = [runner.study.get_sizes(curve.dim) for curve in runner.curves]
    return {(index, n): CellState() for index, own in enumerate(sizes) for n in own}


def run_tasks(
    runner: TaskRunner,
    state: StudyState,
    executor: Executor,
    show_progress: bool,
    on_result: Callable[[Task, TaskResult], None] = lambda task, result: None,
    on_poll: Callable[[], None] = lambda: None,
) -> None:
    """Run the tasks that complete `state`, merge their results into it, and close `executor`.

    Results are merged in submission order, so they do not depend on the executor. The number of
    pending tasks is bounded, so memory does not grow with the number of replicates.

    Parameters
    ----------
    on_result : callable
        Called with each task and its result, before the result is merged.
    on_poll : callable
        Called after each result, and at least every `_POLL_TIMEOUT_SECONDS`.
    """
    scheduler = TaskScheduler(runner, state, executor.task_seconds)
    progress_bar = tqdm(
        total=scheduler.total_count,
        initial=scheduler.completed_count,
        unit=" replicates" if runner.study.replicates else " means",
        unit_scale=scheduler.total_count > 999,
        mininterval=0.1 if show_progress and sys.stderr.isatty() else 30.0,
        disable=not show_progress,
    )
    tasks, pending = iter(scheduler), deque[tuple[Task, TaskFuture]]()
    with closing(executor), progress_bar:
        while True:
            while len(pending) < executor.get_max_pending_tasks() and (task := next(tasks, None)):
                pending.append((task, executor.submit_task(task)))
            if not pending:
                return
            oldest_task, future = pending[0]
            try:
                result = future.result(_POLL_TIMEOUT_SECONDS)
            except TimeoutError:
                pass
            else:
                on_result(oldest_task, result)
                scheduler.record_result(oldest_task, result)
                pending.popleft()
                progress_bar.update(scheduler.completed_count - progress_bar.n)
            on_poll()


def build_record(runner: TaskRunner, settings: Row, state: StudyState) -> StudyRecord:
    """Summarize each cell of `state`, which may be incomplete, and fit each curve's slope."""
    study, curves = runner.study, runner.curves
    summaries: list[list[Row]] = [[] for _ in curves]
    for (index, n), cell in state.items():
        row = build_summary_row(curves[index], n, cell.get_total(), not study.replicates)
        summaries[index].append(insert_dimension(row))
    summary, size_count = [row for rows in summaries for row in rows], len(study.sizes)
    if rule := study.size_rule:  # consecutive curves, of one row each, form one reported curve
        spans = (slice(start, start + size_count) for start in range(0, len(curves), size_count))
        slopes = [build_rule_slope_row(curves[span], summary[span], rule) for span in spans]
    else:
        slopes = list(map(build_slope_row, curves, summaries))
    scaling = to_json_compatible(build_scaling_rows(curves, summaries))
    tables = to_json_compatible(summary), to_json_compatible(slopes)
    parts = (part for cell in state.values() for part in (cell.whole_blocks, cell.partial_block))
    if worst := merge_diagnostics(part.sampler_diagnostics for part in parts):
        settings = settings | {"reference": to_json_compatible(ChainDiagnostics(*worst).to_row())}
    record = StudyRecord(settings, *tables, list(state.values()), scaling=scaling)
    if study.match is None:
        return record
    return replace(record, equivalence=record.find_equivalent_sizes(study.match, settings["n"]))
