"""The time of a default `compare`, over n and p: python -m benchmarks.compare_sweep --help

The exit status is 1 if a case misses its target.
"""

import argparse
import sys
from functools import partial

import numpy as np
from scipy import special

import bvmbench as bb

from .budgets import time_call


def simulate_columns(model: str, n: int, dim: int, design: str = "normal") -> dict[str, np.ndarray]:
    """Simulate a regression. A "separated" design has an indicator whose responses are all 0."""
    rng = np.random.default_rng([n, dim])
    covariates = rng.normal(size=(dim - 1, n))
    if design == "lognormal":
        covariates = np.exp(covariates) / 2
    eta = 0.3 + np.resize([1, -1], dim - 1) @ covariates * np.sqrt(0.74 / (dim - 1))
    if model == "poisson-regression":
        response = rng.poisson(np.exp(eta.clip(max=10)))
    else:
        response = rng.random(n) < (special.ndtr if model == "probit" else special.expit)(eta)
    if design == "separated":
        covariates[-1], response[:5] = np.arange(n) < 5, 0
    return {f"x{j + 1}": column for j, column in enumerate(covariates)} | {"y": response}


def get_time_limit(n: int, dim: int) -> float:
    """Return the target in seconds. Up to 5 s, no value may be `unconverged`."""
    if n <= 1000 and dim <= 11:
        return 2.0
    if (n <= 10**5 and dim <= 3) or (n, dim) == (400, 30):
        return 5.0
    return 15.0 if n <= 10**5 else np.inf


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="logit")
    parser.add_argument("--design", default="normal", choices=["normal", "lognormal", "separated"])
    parser.add_argument("--n", nargs="+", type=float, default=[20, 100, 400, 1000, 1e4, 1e5])
    parser.add_argument("--dim", nargs="+", type=int, default=[2, 3, 5, 11, 20, 30])
    options, missed_count = parser.parse_args(words), 0
    compare = partial(bb.compare, options.model, formula="y ~ .", prior="normal(0,5)")
    print("| n | p | Seconds | Target | Unconverged |\n|---|---|---|---|---|")
    for dim in options.dim:
        compare(simulate_columns(options.model, 500 * dim, dim))  # loads kernels and monomials
        for n in map(int, options.n):
            columns, rows = simulate_columns(options.model, n, dim, options.design), []
            seconds = time_call(lambda: rows.extend(compare(columns).rows))  # noqa: B023
            failures, limit = (
                sum(row["cause"] == "unconverged" for row in rows),
                get_time_limit(n, dim),
            )
            is_missed = seconds > limit or (failures > 0 and limit <= 5)
            missed_count += is_missed
            target = f"≤ {limit:g}" * (limit < np.inf) + ", missed" * is_missed
            print(
                f"| {n} | {dim} | {seconds:.2f} | {target} | {failures} of {len(rows)} |",
                flush=True,
            )
    return int(missed_count > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
