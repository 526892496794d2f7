"""The origin from which a location metric is accumulated."""

import numpy as np

import bvmbench as bb
from bvmbench.study import simulation
from bvmbench.study.aggregation import aggregate_block


def test_accumulators_with_different_origins_merge_like_their_values():
    values, status = np.random.default_rng(0).normal(7.0, 0.1, 2000), np.zeros(1000, np.uint8)
    first = aggregate_block(values[:1000], status, None, 7.01)
    merged = first.merge_accumulators(aggregate_block(values[1000:], status, None, 6.9))
    summary = np.array([merged.mean, merged.minimum, merged.maximum]) + merged.origin
    np.testing.assert_allclose(summary, [values.mean(), values.min(), values.max()], rtol=1e-13)
    np.testing.assert_allclose(merged.compute_standard_error(), values.std(ddof=1) / 2000**0.5)
    probabilities = 0.05, 0.5, 0.95
    expected = np.quantile(values, probabilities)
    np.testing.assert_allclose(merged.compute_quantiles(probabilities, True), expected, atol=1e-3)


def test_two_replicates_of_a_mean_evaluate_few_data_sets(monkeypatch):
    counts, evaluate_requests = [], simulation.evaluate_requests

    def count_datasets(requests, n, datasets, *arguments):
        counts.append(len(datasets))
        return evaluate_requests(requests, n, datasets, *arguments)

    monkeypatch.setattr(simulation, "evaluate_requests", count_datasets)
    bb.rates("logit", dim=4, n=32, replicates=2, metric="mean", approx="laplace")
    assert 2 <= sum(counts) <= 10
