"""Small values of many parameters are either accurate or unconverged."""

import numpy as np
import pytest

import bvmbench as bb


@pytest.mark.parametrize(("metric", "marginal"), [("tv", "theta1"), ("bound-error", "all-mean")])
def test_marginal_distance_below_the_noise_is_unconverged(metric, marginal):
    options = {"approx": "laplace,skew-modal", "marginal": marginal, "replicates": 2}
    result = bb.rates("multinomial", dim=31, n=[10**4, 10**10], metric=metric, **options)
    reasons = {(row["approx"], row["n"]): row["excluded"] for row in result.summary}
    assert reasons.pop(("skew-modal", 10**10)) == "unconverged"
    assert set(reasons.values()) == {None}


@pytest.mark.parametrize("dim", [30, 31])
def test_dirichlet_covariance_error_on_both_sides_of_the_tensor_limit(dim):
    options = {"approx": "laplace", "metric": "covariance-error", "marginal": "joint"}
    (row,) = bb.compare("multinomial", sum=np.full(dim + 1, 600), **options).rows
    assert row["value"] == pytest.approx((dim + 2) / (600 * (dim + 1)), rel=1e-6)
