"""Counts with very large means, against the distribution functions of SciPy."""

import numpy as np
import pytest
from scipy import stats

from bvmbench.generators import counts
from bvmbench.generators.sufficient_statistics import NegativeBinomialSum, PoissonSum
from bvmbench.models import MODELS


@pytest.mark.parametrize("mean", [1e13, 1e15, 1e16, 2e17])
def test_large_poisson_has_expected_moments(mean):
    z = (counts.draw_poisson(np.random.default_rng(0), mean, 10**6) - mean) / mean**0.5
    assert abs(z.mean()) < 4e-3
    assert abs(z.var() - 1) < 4e-3 * 2**0.5


def test_expansion_matches_the_poisson_distribution_function():
    """At a mean of 100, omitting the skewness term gives an error of 0.007."""
    draws = counts._draw_large_poisson(np.random.default_rng(0), np.full(10**6, 100.0))
    empirical = np.bincount(draws.astype(int)).cumsum() / len(draws)
    assert abs(empirical - stats.poisson.cdf(np.arange(len(empirical)), 100)).max() < 2e-3


def test_large_negative_binomial_has_expected_variance():
    draws = counts.draw_negative_binomial(np.random.default_rng(0), 1e17, 0.9, 10**6)
    assert draws.var() == pytest.approx(stats.nbinom.var(1e17, 0.9), rel=6e-3)


def test_poisson_regression_responses_have_the_right_variance():
    model = MODELS["poisson-regression"].with_dim(1)
    responses = model.simulate_datasets(np.array([37.0]), np.random.default_rng(0), 1, 200_000)[
        0, -1
    ]
    assert responses.var() == pytest.approx(np.exp(37.0), rel=0.015)


def test_moderate_means_keep_numpys_stream():
    rng, reference = np.random.default_rng(1), np.random.default_rng(1)
    assert (PoissonSum(10**10, 3.0).draw_datasets(rng, 99) == reference.poisson(3e10, 99)).all()
    expected = reference.negative_binomial(1e9, 0.2, 99)
    assert (NegativeBinomialSum(1e9, 0.2).draw_datasets(rng, 99) == expected).all()
    means = np.tile([5.0, 1e16], 50)
    assert (counts.draw_poisson(rng, means)[::2] == reference.poisson(means)[::2]).all()


@pytest.mark.parametrize("generator", [PoissonSum(10**12, 3.0), NegativeBinomialSum(1e11, 0.5)])
def test_short_block_is_a_prefix(generator):
    short, long = (generator.draw_datasets(np.random.default_rng(2), count) for count in (10, 100))
    assert (short == long[:10]).all()
