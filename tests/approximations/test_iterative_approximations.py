"""Moment matching, EP and variational inference, against direct implementations."""

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy import optimize, special

import bvmbench as bb

from .. import grids

RNG = np.random.default_rng(3)
DESIGN = np.column_stack([np.ones(40), 1 + RNG.normal(size=40)])
Y = 1 * (RNG.normal(size=40) < DESIGN @ [-0.3, 0.8])
LOG_POSTERIOR = grids.build_regression_posterior("probit", DESIGN, Y)


@pytest.fixture(scope="module")
def distributions():
    options = {"formula": "y ~ a", "prior": "normal(0,5)", "metric": "tv"}
    approx = "laplace,moment-matched,variational,mean-field,ep"
    return bb.compare(
        "probit", {"y": Y, "a": DESIGN[:, 1]}, approx=approx, **options
    ).approximations


def test_moment_matched_equals_grid_moments(distributions):
    grid = grids.Grid(
        LOG_POSTERIOR, distributions["laplace"].mean, distributions["laplace"].covariance
    )
    np.testing.assert_allclose(
        distributions["moment-matched"].mean, grid.compute_moments()[0], atol=2e-4
    )
    np.testing.assert_allclose(
        distributions["moment-matched"].covariance, grid.compute_moments()[1], rtol=2e-3
    )


def test_ep_matches_sequential_ep(distributions):
    rows, sites = DESIGN * (2 * Y - 1)[:, None], np.zeros((2, len(Y)))
    for k in np.tile(np.arange(len(Y)), 30):
        sites[:, k] = 0
        covariance = np.linalg.inv(np.eye(2) / 25 + rows.T * sites[0] @ rows)
        m, v = rows[k] @ covariance @ (sites[1] @ rows), rows[k] @ covariance @ rows[k]
        z = m / np.sqrt(1 + v)
        ratio = np.exp(-z * z / 2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi)
        mean, variance = m + v * ratio / np.sqrt(1 + v), v - v * v * ratio * (z + ratio) / (1 + v)
        sites[:, k] = 1 / variance - 1 / v, mean / variance - m / v
    covariance = np.linalg.inv(np.eye(2) / 25 + rows.T * sites[0] @ rows)
    np.testing.assert_allclose(distributions["ep"].covariance, covariance, rtol=1e-4)
    np.testing.assert_allclose(distributions["ep"].mean, covariance @ (sites[1] @ rows), rtol=1e-4)


@pytest.mark.parametrize("name", ["variational", "mean-field"])
def test_variational_matches_scipy_minimize(distributions, name):
    nodes, weights = hermegauss(20)
    z = np.dstack(np.meshgrid(nodes, nodes))
    weights = np.outer(weights, weights) / (2 * np.pi)

    def build_factor(v):
        return np.array([[np.exp(v[2]), 0], [v[4] * (name == "variational"), np.exp(v[3])]])

    def compute_divergence(v):
        return -(weights * LOG_POSTERIOR(v[:2] + z @ build_factor(v).T)).sum() - v[2] - v[3]

    optimum = optimize.minimize(compute_divergence, [0, 0, -1, -1, 0], tol=1e-9).x
    np.testing.assert_allclose(distributions[name].mean, optimum[:2], atol=2e-4)
    np.testing.assert_allclose(
        distributions[name].covariance,
        build_factor(optimum) @ build_factor(optimum).T,
        rtol=2e-3,
        atol=1e-15,
    )


def test_variational_rejects_a_bounded_parameter():
    with pytest.raises(bb.InputError, match="infinite"):
        bb.rates("gamma", approx="variational")


def test_tv_slopes_match_theory():
    approx = "moment-matched,variational,ep,mean-field"
    result = bb.rates("probit", dim=2, approx=approx, n="200:1e4", replicates=30)
    np.testing.assert_allclose([row["slope"] for row in result.slopes[:3]], -0.5, atol=0.05)
    assert result.list_curves()[3][1][-1]["mean"] > 5 * result.list_curves()[0][1][-1]["mean"]


def test_stated_error_of_moment_matched_includes_that_of_the_moments():
    rng = np.random.default_rng(3)
    data = {name: rng.normal(size=25) for name in "abc"}
    data["y"] = rng.random(25) < 0.5 + 0.4 * np.tanh(2 * data["a"])
    options = {"prior": "normal(0,5)", "approx": "moment-matched", "metric": "mean"}
    fits = [
        bb.compare("logit", data, formula="y ~ .", tolerance=tolerance, **options)
        for tolerance in (0.02, 0.001)
    ]
    coarse, fine = ([row for row in fit.rows if row["approx"] != "posterior"] for fit in fits)
    for row, reference in zip(coarse, fine, strict=True):
        assert 0 < abs(row["value"] - reference["value"]) < 3 * row["error"]
