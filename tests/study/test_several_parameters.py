"""Studies of models with several parameters, compared with dense grids and with theory."""

import numpy as np
import pytest

import bvmbench as bb

from .. import grids
from ..references import get_value


@pytest.mark.parametrize("n", [20, 1000, 10**6])
def test_gamma_replicates_are_within_one_percent_of_grid(n):
    result = bb.rates("gamma", approx="laplace,skew-modal", n=n, replicates=4)
    errors = []
    for index in range(4):
        replicate = bb.replay(result, n, index)
        grid, *masses = grids.build_gamma_skew_modal(replicate.data[0]["data"])
        errors += [
            row["value"] / grid.compute_tv(q) - 1
            for row, q in zip(replicate.rows, masses, strict=True)
        ]
    assert max(map(abs, errors)) < 0.01
    assert abs(np.mean(errors)) < 0.002


@pytest.mark.parametrize("link", ["probit", "logit", "poisson-regression"])
def test_regression_replicate_matches_grid(link):
    replicate = bb.replay(bb.rates(link, approx="laplace", n=100, replicates=2), 100, 1)
    design, y = replicate.data[0]["data"].values()
    columns = {"y": y, "a": design[:, 1], "b": design[:, 2]}
    options = {"prior": "normal(0,5)", "metric": "tv", "approx": "laplace", "marginal": "joint"}
    laplace = bb.compare(link, columns, formula="y ~ a + b", **options).approximations["laplace"]
    grid = grids.Grid(
        grids.build_regression_posterior(link, design, y), laplace.mean, laplace.covariance, 7, 61
    )
    expected = grid.compute_tv(grid.compute_gaussian_masses(laplace.mean, laplace.covariance))
    assert get_value(replicate, "tv", "laplace") == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("model", ["gamma", "probit", "logit", "poisson-regression"])
def test_slopes_match_theory(model):
    approx = "wald,skew-modal,skew-symmetric,skew-quartic"
    result = bb.rates(model, approx=approx, n="200:2e4", replicates=60)
    slopes = [row["slope"] for row in result.slopes]
    np.testing.assert_allclose(slopes, [-0.5, -1, -1, -2], rtol=0.05)


def test_marginals_and_dimensions_are_swept():
    options = {"metric": "tv,width", "approx": "skew-modal", "n": 2000, "replicates": 3}
    rows = bb.rates("logit", dim=[2, 6], marginal=["joint", "x1"], **options).summary
    tv = {(row["dim"], bool(row["marginal"])): row["mean"] for row in rows if row["metric"] == "tv"}
    assert tv[2, True] < tv[2, False] < tv[6, False]
    assert all(row["excluded"] is None for row in rows)


def test_curve_is_independent_of_threads_and_other_curves():
    options = {"n": "30,300", "replicates": 500}
    single_curve = bb.rates("probit", approx="skew-modal", threads=1, **options)
    all_curves = bb.rates("probit", approx="skew-modal,bvm", metric="tv,kl", threads=3, **options)
    assert single_curve.summary == all_curves.summary[:2]
