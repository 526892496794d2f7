"""Costs that have a target and no baseline: python -m benchmarks.budgets [WORD ...]

Each takes a `scale`, which the tests lower.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import bvmbench as bb

from .timing import measure_min_time

TINY = ("-m", "bvmbench", "rates", "exponential", "--n=100,1000", "--replicates=100")
CUSHINGS = "Type == 'c' ~ Tetrahydrocortisone + Pregnanetriol"
# A child's ru_maxrss starts from its parent's, so the peak is read from /proc.
_PEAK = "; print(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"


def run_python(*arguments: str, **variables: str) -> str:
    command, environment = [sys.executable, *arguments], os.environ | variables
    return subprocess.run(
        command, capture_output=True, text=True, check=True, env=environment
    ).stdout


def time_call(run: Callable[[], Any]) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def measure_time_ratio(
    first: Callable[[], Any], second: Callable[[], Any], rounds: int = 3
) -> float:
    """Return the ratio of the minimum times of `first` and `second`, which run alternately."""
    minimum = np.min([[time_call(first), time_call(second)] for _ in range(rounds)], axis=0)
    return float(minimum[0] / minimum[1])


def bind_study(replicates: float, **options: Any) -> Callable[[], Any]:
    return partial(bb.rates, "exponential", replicates=round(replicates), **options)


def measure_peak_memory(code: str) -> float:
    """Return the peak resident memory of `code`, in MB."""
    return int(run_python("-c", "import bvmbench as bb; " + code + _PEAK)) / 1024


def measure_study_memory(replicates: float, scale: float) -> float:
    with tempfile.TemporaryDirectory() as out:
        return measure_peak_memory(
            f"bb.rates('exponential', n=1000, replicates={replicates * scale}, out={out!r})"
        )


def compare_simulated_rows(count: int, scale: float) -> Any:
    count, dim = max(round(count * scale), 50), 10 if scale == 1 else 2
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(size=count) for j in range(1, dim)}
    columns["y"] = rng.normal(size=count) < 0.3 + 0.3 * sum(columns.values())
    return bb.compare("probit", columns, formula="y ~ .", prior="normal(0,5)")


def measure_compare_memory(scale: float) -> float:
    code = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r}); "
    return measure_peak_memory(
        code + f"from benchmarks.budgets import *; compare_simulated_rows(10**6, {scale})"
    )


def measure_warm_start(scale: float) -> float:
    imports = partial(run_python, "-c", "import numba, scipy.special")
    return measure_time_ratio(partial(run_python, *TINY), imports, round(1 + 9 * scale))


def measure_cold_start(scale: float) -> float:
    with tempfile.TemporaryDirectory() as cache:
        variables = {"NUMBA_CACHE_DIR": cache} if scale == 1 else {}
        return time_call(partial(run_python, *TINY[:4], **variables))


def time_one_value(approx: str, scale: float) -> float:
    evaluate = partial(bb.evaluate, "exponential", "tv", approx, n=1000, sum=510.0)
    return 1e6 * measure_min_time(evaluate, scale)[0]


def measure_checkpoint_share(scale: float) -> float:
    """Return the percentage of a run spent in checkpoints. Timing two runs would be too coarse."""
    from unittest.mock import patch

    from bvmbench.study.checkpointing import Checkpointer

    durations, checkpoint = list[float](), Checkpointer.write_checkpoint
    timed = patch.object(
        Checkpointer,
        "write_checkpoint",
        lambda run: durations.append(time_call(partial(checkpoint, run))),
    )
    with timed, tempfile.TemporaryDirectory() as out:
        total_seconds = time_call(bind_study(2e7 * scale, out=out))
    return 100 * sum(durations) / total_seconds


def measure_dask_speedup(scale: float) -> float:
    """Return the speed of two Dask workers over that of two threads."""
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with Client(n_workers=2, threads_per_worker=1, **local) as client:
        return measure_time_ratio(
            bind_study(6e7 * scale, threads=2), bind_study(6e7 * scale, client=client), 1
        )


def time_cushings(scale: float) -> float:
    fit = partial(bb.compare, "probit", bb.cushings(), formula=CUSHINGS, prior="normal(0,5)")
    return measure_min_time(lambda: fit().to_dict(), scale)[0]


def measure_tail_cost(scale: float) -> float:
    options = {"approx": "laplace", "n": 10_000 if scale == 1 else 100, "replicates": 40}
    probit = partial(bb.rates, "probit", radius=0.5, **options)
    return measure_time_ratio(partial(probit, metric="tail"), partial(probit, metric="tv"), 2)


def time_claims(scale: float) -> float:
    reproduce = partial(bb.reproduce, None if scale == 1 else "uniform-tv")
    reproduce()
    return time_call(reproduce)


def measure_exp_ratio(scale: float) -> float:
    """The time of the integrating TV kernel, in the exponentials that it could have taken."""
    from bvmbench.kernels import interpreter

    x, sums = np.linspace(-30, 0, 2048), np.random.default_rng(0).gamma(1000, 0.5, 999)
    exp_seconds = measure_min_time(
        partial(interpreter.apply_operation, interpreter.EXP, 0, x, x.copy()), scale
    )[0] / len(x)
    tv = partial(bb.evaluate, "exponential", "tv", "skew-bvm", n=1000, sum=sums, threads=1)
    return measure_min_time(tv, scale)[0] / len(sums) / exp_seconds


class Budget(NamedTuple):
    measure: Callable[[float], float]
    minimum: float = 0.0
    maximum: float = float("inf")


BUDGETS = {
    "first run, with compiling (s)": Budget(measure_cold_start, maximum=30),
    "tiny warm run, over importing Numba and SciPy": Budget(measure_warm_start, maximum=2),
    **{
        f"one value of tv, {name} (µs)": Budget(partial(time_one_value, name), maximum=200)
        for name in ("bvm", "skew-bvm", "skew-modal")
    },
    "Cushing's comparison (s)": Budget(time_cushings, maximum=1),
    "compare, 1,000 rows, p = 10 (s)": Budget(
        lambda k: time_call(partial(compare_simulated_rows, 1000, k)), maximum=2
    ),
    "probit's tail at radius ½ and n = 1e4, over its tv": Budget(measure_tail_cost, maximum=10),
    "every claim (s)": Budget(time_claims, maximum=60),
    "time of 1e7 replicates, over 1e6": Budget(
        lambda k: measure_time_ratio(bind_study(1e7 * k), bind_study(1e6 * k)), maximum=11
    ),
    "memory at 1e8 replicates (MB)": Budget(partial(measure_study_memory, 1e8), maximum=500),
    "memory at 1e9 replicates (MB)": Budget(partial(measure_study_memory, 1e9), maximum=500),
    "memory of compare, 1e6 rows, p = 10 (MB)": Budget(measure_compare_memory, maximum=1000),
    "time of 1e6 rows, over 1e5": Budget(
        lambda k: measure_time_ratio(
            *(partial(compare_simulated_rows, n, k) for n in (10**6, 10**5)), 2
        ),
        maximum=11,
    ),
    "checkpoints (% of the time)": Budget(measure_checkpoint_share, maximum=3),
    "speed of two threads, over one": Budget(
        lambda k: measure_time_ratio(
            bind_study(3e6 * k, threads=1), bind_study(3e6 * k, threads=2)
        ),
        1.8,
    ),
    "speed of two Dask workers, over two threads": Budget(measure_dask_speedup, 0.85),
    "one TV integral, in vector exponentials": Budget(measure_exp_ratio),
}


def main(words: list[str]) -> None:
    print("| Cost | Measured | Target |\n|---|---|---|")
    for name, (measure, minimum, maximum) in BUDGETS.items():
        if not words or any(word in name for word in words):
            value = measure(1.0)
            target = f"≥ {minimum:g}" if minimum else f"≤ {maximum:g}" * (maximum < float("inf"))
            target += "" if minimum <= value <= maximum else ", missed"
            print(f"| {name} | {float(f'{value:.3g}'):g} | {target} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
