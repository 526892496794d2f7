"""Times bvmbench and its baselines on one job, in one run, on the same cores."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Implementation(NamedTuple):
    """One side of a case. A slow one runs a `fraction` of the job, and its time is scaled up."""

    run: Callable[[], Any]
    fraction: float = 1.0
    compute_values: Callable[[], Any] | None = None  # if `run` returns no values to check


@dataclass(frozen=True)
class BenchmarkCase:
    product: Implementation
    baselines: dict[str, Implementation]
    target: float  # the minimum speed-up
    # The reference values of the first results, from a slow and careful method.
    reference: Callable[[], Any] | None = None


class Measurement(NamedTuple):
    seconds: float
    error: float  # the largest relative error; NaN where there is no reference


def measure_min_time(run: Callable[[], Any], min_seconds: float = 1.0) -> tuple[float, Any]:
    """Return the minimum of three or more timings (one if slow) after a warm-up, and the result."""
    result, times, start = run(), [], time.perf_counter()
    while len(times) < (3 if sum(times) < 8 else 1) or time.perf_counter() - start < min_seconds:
        before = time.perf_counter()
        run()
        times.append(time.perf_counter() - before)
    return min(times), result


def measure_case(case: BenchmarkCase) -> tuple[Measurement, dict[str, Measurement]]:
    reference = None if case.reference is None else np.ravel(case.reference())

    def measure_implementation(implementation: Implementation) -> Measurement:
        seconds, result = measure_min_time(implementation.run)
        if reference is None:
            return Measurement(seconds / implementation.fraction, float("nan"))
        values = np.ravel(
            implementation.compute_values() if implementation.compute_values else result
        )[: len(reference)]
        return Measurement(
            seconds / implementation.fraction,
            float(np.max(abs(values / reference[: len(values)] - 1))),
        )

    return measure_implementation(case.product), {
        name: measure_implementation(implementation)
        for name, implementation in case.baselines.items()
    }
