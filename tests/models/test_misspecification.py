"""Misspecified data: pseudo-true values, coverage limits and slopes."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import bvmbench as bb

Z = stats.norm.ppf(0.975)


@pytest.mark.parametrize(("truth", "width_ratio"), [("gamma(4,8)", 2), ("gamma(0.25,0.5)", 0.5)])
def test_coverage_converges_to_sandwich_limit(truth, width_ratio):
    result = bb.rates(
        "exponential", truth=truth, metric="coverage", n="1e5,1e6", replicates="exact"
    )
    limit = 2 * stats.norm.cdf(width_ratio * Z) - 1
    assert result.study["theta0"] == [pytest.approx(2)]
    assert result.slopes[0]["limit"] == pytest.approx(limit)
    assert result.summary[-1]["mean"] == pytest.approx(limit, abs=1e-5)


def test_sandwich_has_nominal_coverage():
    options = {"metric": "coverage", "approx": "sandwich", "n": 2000, "replicates": 4000}
    result = bb.rates("exponential", truth="gamma(0.25,0.5)", **options)
    np.testing.assert_allclose([row["mean"] for row in result.summary], [0.673, 0.95], atol=0.015)
    assert result.slopes[1]["limit"] == pytest.approx(0.95)


def test_misspecification_preserves_default_slopes():
    result = bb.rates("exponential", truth="gamma(4,8)")
    np.testing.assert_allclose([row["slope"] for row in result.slopes], [-0.5, -1, -1], atol=0.01)


def test_pseudo_true_values():
    options = {"n": 50, "replicates": 2}
    shape = optimize.brentq(lambda a: np.log(a) - special.digamma(a) - 0.125, 0.1, 100)
    (theta0,) = bb.rates("gamma", truth="lognormal(0,0.5)", **options).study["theta0"]
    np.testing.assert_allclose(theta0, [shape, shape / np.exp(0.125)], rtol=1e-7)
    assert bb.rates("poisson", truth="negative-binomial(2,0.4)", **options).study["theta0"] == [
        pytest.approx(3)
    ]

    def simulate_shifted(rng, n):
        return 1 + rng.exponential(1, n)

    assert bb.rates("exponential", truth=simulate_shifted, **options).study["theta0"] == [
        pytest.approx(0.5, rel=2e-3)
    ]


def test_truth_outside_support_is_rejected():
    with pytest.raises(bb.InputError, match="truth"):
        bb.rates("exponential", truth="normal(1,1)")
