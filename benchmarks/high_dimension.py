"""Regressions with many parameters: speed against JAX, memory, and the scaling in n.

    python -m benchmarks.high_dimension speed logit 30:10000 60:15000 100:20000
    python -m benchmarks.high_dimension scaling logit 1000:10000 1000:100000

Each size is p:n. Both sides draw the data, find the mode and estimate the TV to `laplace` and
`skew-modal`, on all cores of the process.
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from tabulate import tabulate

import bvmbench as bb
from bvmbench.evaluation.refinement import evaluate_requests
from bvmbench.numerics.blas import limit_blas_threads
from bvmbench.numerics.cubature.rules import count_stratified_pairs
from bvmbench.parsing.study import StudyOptions, parse_study
from bvmbench.parsing.values import parse_thread_count

from .timing import measure_min_time

_APPROXIMATIONS = "laplace,skew-modal"
_BASELINE_NODE_COUNT, _NODE_CHUNK_SIZE = 4096, 256
_ERROR_RUN_COUNT = 32  # on one data set, with independent nodes


def _compute_relative_error(values: list[np.ndarray]) -> float:
    """Return the root mean square over both distances of the relative standard deviation."""
    return float(np.sqrt(np.mean(np.var(values, axis=0, ddof=1) / np.mean(values, axis=0) ** 2)))


def _measure_product_error(model: str, dim: int, n: int) -> float:
    study = parse_study(StudyOptions(model=model, dim=dim, n=n, approx=_APPROXIMATIONS))
    requests, rng = [curve.request for curve in study.build_curves()], np.random.default_rng(0)
    data, values = study.processes[0].get_generator(n, False).draw_datasets(rng, 1), []
    for _ in range(_ERROR_RUN_COUNT):
        data = replace(data, rotation_normals=rng.standard_normal(data.rotation_normals.shape))
        values.append(np.ravel([e.columns for e in evaluate_requests(requests, n, data).values()]))
    return _compute_relative_error(values)


def _time_product(model: str, dim: int, n: int, replicates: int) -> float:
    def run_study() -> None:
        bb.rates(model, dim=dim, n=n, approx=_APPROXIMATIONS, replicates=replicates)

    return measure_min_time(run_study)[0] / replicates


def _map_on_all_cores(function: Callable[[int], np.ndarray], count: int) -> list[np.ndarray]:
    with ThreadPoolExecutor(parse_thread_count(None)) as pool:
        return list(pool.map(function, range(count)))


def _time_on_all_cores(function: Callable[[int], np.ndarray]) -> float:
    count = 2 * parse_thread_count(None)
    return measure_min_time(lambda: _map_on_all_cores(function, count))[0] / count


def _measure_product_rate() -> float:
    """Return the floating-point operations per second of large float32 matrix products."""
    matrix = np.ones((1500, 1500), np.float32)
    return 2 * len(matrix) ** 3 / _time_on_all_cores(lambda _: matrix @ matrix)


def compare_speed(model: str, dim: int, n: int, peak_rate: float) -> dict[str, object]:
    """The baseline is timed with 4,096 nodes, and with as many as match bvmbench's error."""
    from .baselines.high_dimension import build_baseline

    theta0 = np.array(parse_study(StudyOptions(model=model, dim=dim)).processes[0].theta0)
    baseline = build_baseline(model, theta0, n, _BASELINE_NODE_COUNT)
    errors = [_measure_product_error(model, dim, n)]
    errors.append(
        _compute_relative_error(_map_on_all_cores(lambda k: baseline(0, k), _ERROR_RUN_COUNT))
    )
    chunk_count = _BASELINE_NODE_COUNT / _NODE_CHUNK_SIZE * (errors[1] / errors[0]) ** 2
    node_count = _NODE_CHUNK_SIZE * max(round(chunk_count), 1)
    matched = build_baseline(model, theta0, n, node_count)
    seconds = _time_product(model, dim, n, max(16, 10**8 // (dim * n)))
    fixed_seconds, matched_seconds = (
        _time_on_all_cores(lambda k, f=f: f(k, k)) for f in (baseline, matched)
    )
    # Two symmetric Hessians, and the linear predictors at the nodes of the first level.
    operation_count = 2 * n * dim * (dim + count_stratified_pairs(0))
    return {
        "p": dim,
        "n": n,
        "ms": 1e3 * seconds,
        "error": errors[0],
        "share of GEMM rate": operation_count / seconds / peak_rate,
        "JAX ms": 1e3 * fixed_seconds,
        "JAX error": errors[1],
        "speed-up": fixed_seconds / seconds,
        "JAX nodes at equal error": node_count,
        "speed-up at equal error": matched_seconds / seconds,
    }


def measure_scaling(model: str, dim: int, n: int) -> dict[str, object]:
    """Run two replicates on one thread. The peak memory is that of the process so far."""
    start = time.process_time()
    result = bb.rates(model, dim=dim, n=n, approx=_APPROXIMATIONS, replicates=2, threads=1)
    return {
        "p": dim,
        "n": n,
        "CPU s per replicate": (time.process_time() - start) / 2,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        **{row["approx"]: row["mean"] for row in result.summary},
    }


@limit_blas_threads()
def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("command", choices=["speed", "scaling"])
    parser.add_argument("model", choices=["logit", "probit"])
    parser.add_argument(
        "sizes", nargs="+", type=lambda text: [int(float(x)) for x in text.split(":")]
    )
    arguments = parser.parse_args()
    bb.rates(arguments.model, dim=31, n=2000, replicates=2)  # loads the kernels
    if arguments.command == "speed":
        peak_rate = _measure_product_rate()
        rows = [compare_speed(arguments.model, *size, peak_rate) for size in arguments.sizes]
    else:
        rows = [measure_scaling(arguments.model, *size) for size in arguments.sizes]
    print(tabulate(rows, "keys", floatfmt=".3g"))


if __name__ == "__main__":
    main()
