"""The reference sampler against NumPyro's NUTS: python -m benchmarks.reference_sampler --help

`speed` compares effective draws a second, for the worst first or second moment of a coefficient.
Both samplers have the same cores and the same estimator of the effective sample size. Warm-up is
included; compilation is not. `coverage` counts how often twice the stated error covers the gap to
long NUTS runs. The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

import bvmbench as bb
from bvmbench.api.comparison import Comparison
from bvmbench.backends.cpu import Backend
from bvmbench.numerics.blas import limit_blas_threads
from bvmbench.posteriors.sampled import SampledPosterior

PRIOR_SD = 2.0
MIN_SPEED_RATIO, MIN_COVERAGE = 10.0, 0.9
COVERAGE_CASES = [("logit", 40, 70), ("probit", 60, 150), ("poisson-regression", 45, 60)]


def simulate_table(model: str, dim: int, n: int, seed: int = 0) -> pd.DataFrame:
    """Simulate correlated covariates with a standard deviation of 0.5, and a response `y`."""
    rng = np.random.default_rng([seed, dim, n])
    covariates = rng.normal(size=(n, dim - 1)) + rng.normal(size=(n, 4)) @ rng.normal(
        0, 0.4, (4, dim - 1)
    )
    covariates *= 0.5 / covariates.std(axis=0)
    eta = covariates @ rng.normal(0, 5 / dim**0.5, dim - 1) - 1
    if model == "poisson-regression":
        response = rng.poisson(np.exp(eta / 2))
    else:
        response = rng.random(n) < (special.ndtr if model == "probit" else special.expit)(eta)
    return pd.DataFrame(covariates).add_prefix("x").assign(y=response.astype(int))


def run_comparison(model: str, table: pd.DataFrame, **options: object) -> Comparison:
    prior = f"normal(0,{PRIOR_SD})"
    return bb.compare(model, table, formula="y ~ .", prior=prior, approx="laplace", **options)


def build_nuts(
    model: str, table: pd.DataFrame, chain_count: int, draw_count: int
) -> Callable[[], np.ndarray]:
    """Return a function that runs NUTS with its defaults, and returns draws (chain, draw, p)."""
    import jax
    import numpyro
    from numpyro import distributions, infer

    y, covariates = table["y"].to_numpy(), table.drop(columns="y").to_numpy(float)
    design = jax.numpy.asarray(np.column_stack([np.ones(len(y)), covariates]))
    log_likelihood = {
        "logit": lambda eta: -jax.nn.softplus((1 - 2 * y) * eta),
        "probit": lambda eta: jax.scipy.special.log_ndtr((2 * y - 1) * eta),
        "poisson-regression": lambda eta: y * eta - jax.numpy.exp(eta),
    }[model]

    def define_model() -> None:
        beta = numpyro.sample("beta", distributions.Normal(0, PRIOR_SD).expand([design.shape[1]]))
        numpyro.factor("y", log_likelihood(design @ beta).sum())

    def run_chain(key: jax.Array) -> jax.Array:
        counts = {"num_warmup": 1000, "num_samples": draw_count}
        sampler = infer.MCMC(infer.NUTS(define_model), **counts, progress_bar=False)
        sampler.run(key)
        return sampler.get_samples()["beta"]

    key = jax.random.PRNGKey(0)
    compiled = jax.jit(run_chain).lower(key).compile()
    keys, backend = list(jax.random.split(key, chain_count)), Backend(chain_count)
    return lambda: np.array(backend.map_parallel(lambda k: np.asarray(compiled(k), float), keys))


def estimate_ess(draws: np.ndarray) -> np.ndarray:
    """Return NumPyro's effective sample size (p,) for `draws` (chain, draw, p)."""
    from numpyro.diagnostics import effective_sample_size

    return np.array([effective_sample_size(column) for column in np.moveaxis(draws, 2, 0)])


def compute_min_ess(draws: np.ndarray) -> float:
    squares = (draws - draws.mean(axis=(0, 1))) ** 2
    return min(estimate_ess(draws).min(), estimate_ess(squares).min())


def measure_product_rate(clock: Callable[[], float]) -> float:
    """Return the operations a second of one thread's large single-precision matrix product."""
    matrix, rates = np.ones((1024, 1024), np.float32), []
    for _ in range(10):
        start = clock()
        matrix @ matrix
        rates.append(2 * 1024**3 / (clock() - start))
    return max(rates)


def measure_speed(table: pd.DataFrame, thread_count: int) -> bool:
    clock = time.process_time if thread_count == 1 else time.perf_counter
    comparison = run_comparison("logit", table, metric="mean", threads=thread_count)
    view, (n, dim) = SampledPosterior(comparison._posterior, 0), table.shape
    start = clock()
    chains = view.chains
    seconds = clock() - start
    ess = compute_min_ess(chains.z @ chains.density.frame.factor[0].T)
    run_nuts, start = build_nuts("logit", table, thread_count, 4000), clock()
    draws = run_nuts()
    nuts_seconds, nuts_ess = clock() - start, compute_min_ess(draws)
    print(f"p = {dim}, n = {n}, {thread_count} threads")
    print("| Sampler | Seconds | Least ESS | ESS a second |\n|---|---|---|---|")
    print(f"| bvmbench | {seconds:.1f} | {ess:,.0f} | {ess / seconds:,.0f} |")
    print(f"| NUTS | {nuts_seconds:.1f} | {nuts_ess:,.0f} | {nuts_ess / nuts_seconds:,.0f} |")
    # A log-density is computed in double precision, so its operations count twice.
    operations = chains.gradient_count * (4 * n + 2 * dim) * dim
    operations += 2 * chains.log_densities.size * 2 * (n + dim) * dim
    share = operations / seconds / thread_count / measure_product_rate(clock)
    ratio = ess / seconds / (nuts_ess / nuts_seconds)
    print(f"Ratio {ratio:.1f}, at {share:.0%} of the single-precision matrix-product rate")
    return ratio >= MIN_SPEED_RATIO


def compute_scores(model: str, table: pd.DataFrame, thread_count: int) -> dict[str, np.ndarray]:
    """Return each posterior summary's gap to NUTS, over the combined standard error."""
    options = {"metric": "mean,variance,lower,upper", "tolerance": 0.03, "threads": thread_count}
    comparison = run_comparison(model, table, **options)
    assert comparison.settings["reference"]["method"] == "hmc"
    rows = comparison.to_frame().query("approx == 'posterior'")
    draws = build_nuts(model, table, 2, 30_000)()
    batches = draws.reshape(60, -1, draws.shape[2])
    statistics = {
        "mean": lambda x: x.mean(axis=1),
        "variance": lambda x: x.var(axis=1),
        "lower": lambda x: np.quantile(x, 0.025, axis=1),
        "upper": lambda x: np.quantile(x, 0.975, axis=1),
    }
    scores = {}
    for metric, compute in statistics.items():
        metric_rows = rows[rows.metric == metric]
        error = compute(batches).std(axis=0, ddof=1) / 60**0.5
        gaps = metric_rows.value.to_numpy() - compute(np.concatenate(draws)[None])[0]
        scores[metric] = gaps / np.hypot(metric_rows.error.to_numpy(), error)
    return scores


def measure_coverage(thread_count: int) -> bool:
    print("| Model | p | n | Metric | Within 2 errors | Root mean square |\n" + "|---" * 6 + "|")
    is_covered = []
    for model, dim, n in COVERAGE_CASES:
        table = simulate_table(model, dim, n)
        for metric, scores in compute_scores(model, table, thread_count).items():
            is_covered += list(abs(scores) <= 2)
            cells = f"{np.mean(abs(scores) <= 2):.0%} | {np.mean(scores**2) ** 0.5:.2f}"
            print(f"| {model} | {dim} | {n} | {metric} | {cells} |", flush=True)
    print(f"Coverage {np.mean(is_covered):.1%} of {len(is_covered)} values")
    return bool(np.mean(is_covered) >= MIN_COVERAGE)


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "coverage"])
    parser.add_argument("csv", nargs="?", help="for speed: numeric covariates and a 0/1 column y")
    parser.add_argument("--threads", type=int, default=min(os.cpu_count() or 1, 2))
    options = parser.parse_args(words)
    with limit_blas_threads():
        if options.measure == "coverage":
            return int(not measure_coverage(options.threads))
        table = pd.read_csv(options.csv) if options.csv else simulate_table("logit", 135, 333)
        return int(not measure_speed(table, options.threads))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
