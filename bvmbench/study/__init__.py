"""Execution of a study.

`config` describes the curves. `execution` passes tasks from the `task_scheduler` to an `executor`,
whose workers call the `task_runner`. A task is a `simulation` or an `exact_expectation`, which
`aggregation` reduces to accumulators. `summary` and `expected_rates` turn those into rows.
`checkpointing` stores the accumulators, and `verification` checks them before a run is resumed.
"""
