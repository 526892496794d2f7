"""Coverage of the stated errors of joint TV: python -m benchmarks.calibration --help

The exit status is 1 if over 8% of the values lie beyond two errors, or over 5% are withheld.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

import bvmbench as bb

from .importance_oracle import APPROXIMATIONS, RegressionProblem, estimate_distances

MODELS = ("logit", "probit", "poisson-regression")
MAX_EXCEEDANCE_RATE, MAX_WITHHELD_RATE = 0.08, 0.05


class CalibrationRecord(NamedTuple):
    """One TV beside the oracle's. `value` and `error` are NaN if the value was withheld."""

    seed: int
    model: str
    dim: int
    n: int
    approximation: str
    value: float
    error: float
    oracle_value: float
    oracle_error: float

    @property
    def z_score(self) -> float:
        return (self.value - self.oracle_value) / float(np.hypot(self.error, self.oracle_error))


def generate_problem(seed: int, dims: Sequence[int]) -> RegressionProblem:
    """Simulate a regression with an intercept and correlated covariates."""
    rng = np.random.default_rng(seed)
    model, dim, n = MODELS[seed % 3], rng.choice(dims), rng.choice([25, 25, 50, 100, 300])
    design = rng.normal(size=(n, dim)) + rng.uniform(0, 1) * rng.normal(size=(n, 1))
    design[:, 0] = 1
    eta = design @ rng.normal(size=dim) * 0.8 / np.sqrt(dim)
    if model == "poisson-regression":
        response = rng.poisson(np.exp(0.5 + eta / 2))
    else:
        response = rng.random(n) < (special.ndtr if model == "probit" else special.expit)(eta)
    return RegressionProblem(model, design, response.astype(float), float(rng.choice([2.5, 5])))


def compare_with_oracle(
    seed: int, dims: Sequence[int], draw_count: int, cache_directory: Path | None = None
) -> list[CalibrationRecord]:
    """Return one record for each approximation, on the problem that `seed` generates."""
    problem = generate_problem(seed, dims)
    n, dim = problem.design.shape
    path = cache_directory and cache_directory / f"{seed}-{dim}-{n}-{draw_count}.json"
    if path and path.exists():
        oracle = json.loads(path.read_text())
    else:
        oracle = estimate_distances(problem, draw_count, np.random.default_rng([seed, 1]))
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(oracle))
    rows = bb.compare(
        problem.model,
        {"y": problem.response} | {f"x{j}": problem.design[:, j] for j in range(1, dim)},
        formula="y ~ .",
        prior=f"normal(0,{problem.prior_sd})",
        metric="tv",
        approx=list(APPROXIMATIONS),
        marginal="joint",
        threads=1,
    ).rows
    return [
        CalibrationRecord(
            seed,
            problem.model,
            dim,
            n,
            row["approx"],
            *((np.nan, np.nan) if row["cause"] else (row["value"], row["error"])),
            *oracle[row["approx"]],
        )
        for row in rows
    ]


def compute_rates(records: Sequence[CalibrationRecord]) -> tuple[float, float, float]:
    """Return the fractions beyond two and three errors, and the fraction withheld."""
    scores = np.abs([record.z_score for record in records])
    reported = scores[~np.isnan(scores)]
    return np.mean(reported > 2), np.mean(reported > 3), np.mean(np.isnan(scores))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dims", type=int, nargs="+", default=[4, 5, 6, 8, 10, 12, 15, 20])
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--data-sets", type=int, default=100)
    parser.add_argument("--draws", type=int, default=2**20, help="of the oracle; a power of two")
    parser.add_argument("--processes", type=int)
    parser.add_argument("--cache", type=Path, help="directory for the oracle's values")
    parser.add_argument("--out", type=Path, help="JSON file for the records")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.data_sets)
    task = partial(
        compare_with_oracle,
        dims=options.dims,
        draw_count=options.draws,
        cache_directory=options.cache,
    )
    with ProcessPoolExecutor(options.processes) as executor:
        records = [record for batch in executor.map(task, seeds) for record in batch]
    if options.out:
        options.out.write_text(json.dumps([record._asdict() for record in records]))
    print("| p | Values | Beyond 2 errors | Beyond 3 | Withheld | Oracle's error / stated |")
    print("|---|---|---|---|---|---|")
    for dim in [*sorted({record.dim for record in records}), "all"]:
        group = [record for record in records if dim in (record.dim, "all")]
        rates = " | ".join(f"{rate:.1%}" for rate in compute_rates(group))
        ratio = np.nanmedian([record.oracle_error / record.error for record in group])
        print(f"| {dim} | {len(group)} | {rates} | {ratio:.2f} |")
    exceedance_rate, _, withheld_rate = compute_rates(records)
    return int(exceedance_rate > MAX_EXCEEDANCE_RATE or withheld_rate > MAX_WITHHELD_RATE)


if __name__ == "__main__":
    sys.exit(main())
