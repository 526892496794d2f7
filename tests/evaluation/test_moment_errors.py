"""mean-error, covariance-error and predictive-error, against closed forms and a dense grid."""

import numpy as np
import pytest
from scipy import special

import bvmbench as bb

METRICS = "mean-error,covariance-error,predictive-error"


def test_one_parameter_errors_have_closed_forms():
    n, total = 40, 17.0  # the posterior is Gamma(n + 1, total)
    options = {"n": n, "sum": total, "prior": "flat", "approx": "laplace,moment-matched"}
    rows = bb.compare("exponential", metric="mean-error,covariance-error", **options).rows
    expected = [(n + 1) ** -0.5, 0, 1 / (n + 1), 0]
    np.testing.assert_allclose([row["value"] for row in rows], expected, rtol=1e-8)


def test_regression_errors_match_a_dense_grid():
    rng = np.random.default_rng(1)
    x = rng.standard_normal(150)
    y = (rng.random(150) < special.expit(0.4 + x)).astype(int)
    approx = "laplace,skew-modal,variational"
    options = {"formula": "y ~ x", "prior": "normal(0,5)", "metric": METRICS, "approx": approx}
    fit = bb.compare("logit", {"x": x, "y": y}, **options)
    axis = np.linspace(-1.9, 1.9, 121)
    points = fit.mode + np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    eta = points @ [np.ones(150), x]
    log_posterior = (y * eta - np.logaddexp(0, eta)).sum(axis=1) - (points**2).sum(axis=1) / 50

    def summarize(log_density):
        masses = special.softmax(log_density)
        covariance = np.cov(points.T, aweights=masses, bias=True)
        return masses @ points, covariance, masses @ special.expit(eta)

    mean, covariance, predictive = summarize(log_posterior)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    for row in fit.rows:
        other = summarize(fit.approximations[row["approx"]].logpdf(points))
        expected = {
            "mean-error": np.linalg.norm(whitening @ (other[0] - mean)),
            "covariance-error": np.linalg.norm(whitening @ other[1] @ whitening.T - np.eye(2), 2),
            "predictive-error": abs(other[2] - predictive).mean(),
        }[row["metric"]]
        assert abs(row["value"] - expected) < 4 * row["error"] + 1e-3 * expected, row
        assert row["error"] < 0.02 * expected


def test_mean_error_that_vanishes_by_symmetry_is_reported():
    options = {"approx": "laplace", "metric": "mean-error"}
    (row,) = bb.compare("multinomial", sum=[5000] * 9, **options).rows
    assert row["value"] <= 3 * row["error"] < 1e-3


def test_predictive_error_requires_a_regression():
    with pytest.raises(bb.InputError, match="predictive-error"):
        bb.rates("gamma", metric="predictive-error")


@pytest.mark.parametrize("model", ["poisson-regression", "negative-binomial-regression"])
def test_predictive_error_uses_offsets_and_weights(model):
    rng = np.random.default_rng(2)
    x, exposure, count = rng.normal(size=40), rng.uniform(1, 3, 40), rng.integers(1, 5, 40)
    y = rng.negative_binomial(4, 4 / (4 + exposure * np.exp(1 + x / 2)))
    prior = "normal(0,5)" + ",size=gamma(4,1)" * ("binomial" in model)
    options = {"prior": f"*={prior}", "metric": "predictive-error", "approx": "laplace"}
    data = {"y": y, "x": x, "t": exposure, "w": count}
    fit = bb.compare(model, data, formula="y ~ x + offset(log(t))", weights="w", **options)
    gaussian, design = fit.approximations["laplace"], np.array([np.ones(40), x])
    draws = gaussian.rvs(50_000, random_state=0)
    draws = np.vstack([draws, 2 * gaussian.mean - draws])
    ratios = special.softmax(fit.posterior.logpdf(draws) - gaussian.logpdf(draws))
    gaps = (ratios - 1 / len(draws)) @ np.exp(draws[:, :2] @ design) * exposure
    assert fit.rows[0]["value"] == pytest.approx(np.average(abs(gaps), weights=count), rel=0.15)


def test_variational_mean_error_has_its_slope_above_three_parameters():
    options = {"metric": "mean-error", "approx": "variational", "replicates": 2}
    small, large = bb.rates("logit", dim=4, n=[1000, 25_000], **options).summary
    assert small["mean"] / large["mean"] == pytest.approx(125, rel=0.35)
