"""Replicates are independent of scheduling, and streamed summaries match those of the sample."""

import tracemalloc

import numpy as np
import pytest

import bvmbench as bb
from bvmbench.generators.base import STATISTIC_BLOCK_SIZE

OPTIONS = {"metric": "tv,coverage,lower", "approx": "laplace", "replicates": 150_000, "seed": 3}


@pytest.mark.parametrize("model", ["exponential", "poisson"])
def test_summary_is_independent_of_threads_and_other_sizes(model):
    expected = bb.rates(model, n=[20, 5000], threads=1, **OPTIONS).summary
    assert bb.rates(model, n=[20, 5000], threads=5, **OPTIONS).summary == expected
    extended = bb.rates(model, n=[7, 20, 300, 5000], **OPTIONS).summary
    assert [row for row in extended if row["n"] in (20, 5000)] == expected


def test_sweep_matches_separate_study():
    swept = bb.rates("poisson", n=50, theta0=[1, 3], prior=["flat", "gamma(2,1)"], **OPTIONS)
    separate = bb.rates("poisson", n=50, theta0=3, prior="flat", **OPTIONS)
    rows = [row for row in swept.summary if (row["theta0"], row["prior"]) == (3, "flat")]
    assert rows == separate.summary


def test_seed_changes_result():
    first, second = (bb.rates("gaussian", n=10, seed=seed).summary[0]["mean"] for seed in (0, 1))
    assert first != second


@pytest.mark.parametrize("metric", ["tv", "log-tail", "upper"])
@pytest.mark.parametrize("n", [10, 10**9])
def test_streamed_summaries_match_sample(metric, n):
    count = 2 * STATISTIC_BLOCK_SIZE + 500
    keys = (np.random.SeedSequence(0, spawn_key=(0, n, block)) for block in range(3))
    sums = np.concatenate(
        [np.random.default_rng(key).gamma(n, 0.5, STATISTIC_BLOCK_SIZE) for key in keys]
    )
    sample = bb.evaluate("exponential", metric, "bvm", n=n, sum=sums[:count])
    row = bb.rates("exponential", metric=metric, approx="bvm", n=n, replicates=count).summary[-1]
    assert row["mean"] == pytest.approx(sample.mean(), rel=1e-8)
    assert row["mcse"] == pytest.approx(sample.std(ddof=1) / count**0.5, rel=1e-6)
    quantiles = np.quantile(sample, [0.05, 0.5, 0.95])
    tolerance = 0.005 * (np.ptp(quantiles) if metric == "upper" else abs(quantiles))
    assert (abs([row["q05"], row["median"], row["q95"]] - quantiles) <= tolerance).all()


def test_memory_does_not_grow_with_replicates():
    def measure_peak_bytes(replicates):
        tracemalloc.start()
        bb.rates("exponential", approx="bvm", n=100, replicates=replicates, threads=1)
        traced = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return traced

    measure_peak_bytes(200_000)
    assert measure_peak_bytes(10_000_000) < 1.2 * measure_peak_bytes(200_000)
