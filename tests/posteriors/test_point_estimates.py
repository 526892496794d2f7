"""Modes, MLEs and their statuses, under changes of units and under separation."""

import numpy as np
import pytest
from scipy import optimize, special
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM

import bvmbench as bb
from bvmbench.core.status import Status
from bvmbench.models.gamma import Gamma
from bvmbench.posteriors import objective

from ..references import get_value
from .helpers import fit_observations, fit_regression

FAMILIES = {
    "logit": families.Binomial(),
    "probit": families.Binomial(families.links.Probit()),
    "poisson-regression": families.Poisson(),
}


def simulate_regression(link, rng, n=80):
    """The covariates are multiples of 1/64, so that shifts up to 1e12 are exact."""
    covariates = np.round(64 * rng.normal(size=(2, n))) / 64
    eta = 0.2 + np.array([0.6, -0.4]) @ covariates
    y = rng.poisson(np.exp(eta + 2)) if "poisson" in link else rng.random(n) < special.expit(eta)
    return covariates, y.astype(float)


def fit_reference(link, covariates, y):
    design = np.column_stack([np.ones(len(y)), *covariates])
    return GLM(y, design, FAMILIES[link]).fit(tol=1e-13).params


@pytest.mark.parametrize("link", FAMILIES)
def test_mode_and_mle_are_equivariant_under_scale_shift_and_order(link):
    rng = np.random.default_rng(0)
    for _ in range(25):
        covariates, y = simulate_regression(link, rng)
        expected, order = fit_reference(link, covariates, y), rng.permutation(2)
        scales = rng.choice([-1, 1], 2) * 2.0 ** rng.integers(-20, 41, 2)
        shifts = rng.choice([-1, 0, 1], 2) * 10.0 ** rng.integers(0, 13, 2)
        transformed = (covariates + shifts[:, None]) * scales[:, None]
        batch = fit_regression(link, "flat", transformed[order], y)
        intercept = expected[0] - expected[1:] @ shifts
        for estimate in (batch.center[0], batch.mle[0]):
            np.testing.assert_allclose(estimate[1:] * scales[order], expected[1:][order], 0, 1e-6)
            assert estimate[0] == pytest.approx(intercept, abs=1e-6 * (1 + abs(shifts).sum()))
        assert batch.mode_status[0] == batch.mle_status[0] == Status.NONE


@pytest.mark.parametrize("link", FAMILIES)
@pytest.mark.parametrize("shift", [2e3, 1e6, 1e9, 1e12])
def test_mode_under_a_normal_prior_has_a_zero_newton_step(link, shift):
    covariates, y = simulate_regression(link, np.random.default_rng(1))
    batch = fit_regression(link, "normal(0,5)", covariates + shift, y)
    assert batch.mode_status[0] == Status.NONE
    np.testing.assert_allclose(batch.mle[0, 1:], fit_reference(link, covariates, y)[1:], atol=1e-6)
    # In the coordinates (intercept, shift·(b1 + b2), b2) the problem is well conditioned.
    design = np.column_stack([0 * y + 1, 1 + covariates[0] / shift, covariates[1] - covariates[0]])
    basis = np.array([[1, 0, 0], [0, 1 / shift, -1], [0, 0, 1]])
    reference, u = GLM(y, design, FAMILIES[link]), np.zeros(3)
    for _ in range(60):
        curvature = basis.T @ basis / 25 - reference.hessian(u)
        u += np.linalg.solve(curvature, reference.score(u) - basis.T @ basis @ u / 25)
    np.testing.assert_allclose(batch.center[0], basis @ u, atol=1e-6 + 1e-15 * shift)


@pytest.mark.parametrize("link", FAMILIES)
def test_distances_and_bounds_are_equivariant(link):
    rng = np.random.default_rng(2)
    (a, b), y = simulate_regression(link, rng)
    options = {"prior": "flat", "approx": "laplace", "metric": "tv,lower", "marginal": "a"}
    expected = bb.compare(link, {"y": y, "a": a, "b": b}, formula="y ~ a + b", **options)
    for scale, shift in [(1e-6, 0), (1e12, 0), (1e3, 1e5)]:
        columns = {"y": y, "a": scale * (a + shift), "b": b / scale}
        fit = bb.compare(link, columns, formula="y ~ b + a", **options)
        for metric, subject, unit in [("tv", "laplace", 1), ("lower", "posterior", scale)]:
            assert get_value(fit, metric, subject, "a") * unit == pytest.approx(
                get_value(expected, metric, subject, "a"), abs=1e-3
            ), (scale, shift)


@pytest.mark.parametrize("link", FAMILIES)
@pytest.mark.parametrize("shift", [1e7, 1.7e9])
def test_joint_and_slope_distances_are_invariant_under_a_large_shift(link, shift):
    (a, b), y = simulate_regression(link, np.random.default_rng(2))
    options = {"formula": "y ~ a + b", "prior": "flat", "metric": "tv", "marginal": ["joint", "a"]}
    options["approx"] = "laplace,wald,ep" + ",skew-modal" * (shift < 1e9)
    expected, shifted = (
        bb.compare(link, {"y": y, "a": x, "b": b}, **options) for x in (a, a + shift)
    )
    for row, expected_row in zip(shifted.rows, expected.rows, strict=True):
        assert row["cause"] is None, row
        assert row["value"] == pytest.approx(expected_row["value"], rel=0.01), row


def test_covariance_that_is_singular_after_rounding_is_reported():
    (a, _), y = simulate_regression("logit", np.random.default_rng(2))
    fit = bb.compare("logit", {"y": y, "a": a + 1e12}, formula="y ~ a", prior="flat", metric="tv")
    assert {row["cause"] for row in fit.rows} == {"not-positive-definite"}
    assert fit.mode[1] == pytest.approx(fit_reference("logit", [a], y)[1], abs=1e-6)


X = np.array([-3.0, -2, -1, 0, 0, 1, 2, 3])
GROUP = np.array([0.0, 0, 0, 0, 0, 0, 1, 1])


@pytest.mark.parametrize("shift", [0, 1e9])
@pytest.mark.parametrize(
    ("link", "covariates", "y", "is_separated"),
    [
        ("logit", [X], [0, 0, 0, 0, 0, 1, 1, 1], True),
        ("probit", [X], [0, 0, 0, 0, 1, 1, 1, 1], True),
        ("logit", [X, GROUP], [0, 1, 0, 1, 1, 0, 1, 1], True),
        ("logit", [X + 2.0**-20 * (np.arange(8) == 3)], [0, 0, 0, 0, 1, 1, 1, 1], False),
        ("probit", [X], [0, 0, 1, 0, 1, 1, 1, 1], False),
        ("poisson-regression", [X, GROUP], [1, 0, 2, 3, 1, 4, 0, 0], True),
        ("poisson-regression", [X], [0, 0, 0, 0, 0, 0, 0, 5], True),
        ("poisson-regression", [X], [0, 0, 0, 5, 0, 0, 0, 0], False),
    ],
)
def test_separation_decides_the_mle_and_propriety(link, covariates, y, is_separated, shift):
    covariates = [covariates[0] + shift, *covariates[1:]]
    flat, proper = (fit_regression(link, prior, covariates, y) for prior in ("flat", "normal(0,5)"))
    assert flat.mode_status[0] == (Status.IMPROPER_POSTERIOR if is_separated else Status.NONE)
    assert proper.status[0] == Status.NONE
    assert flat.mle_status[0] == proper.mle_status[0] == (Status.NO_MLE if is_separated else 0)


def test_posterior_is_improper_only_if_the_prior_is_flat_along_the_separation():
    y = [0, 1, 0, 1, 1, 0, 1, 1]
    for prior, status in [
        ("x2=normal(0,5),*=flat", Status.NONE),
        ("x2=flat,*=normal(0,5)", Status.IMPROPER_POSTERIOR),
        ("-x1^2", Status.IMPROPER_POSTERIOR),
    ]:
        assert fit_regression("logit", prior, [X, GROUP], y).status[0] == status


@pytest.mark.parametrize("prior", ["flat", "normal(0,5)", "-x1^2 - Intercept^2"])
def test_failed_search_is_not_reported_as_separation(prior, monkeypatch):
    maximize_newton = objective.maximize_newton
    monkeypatch.setattr(
        objective, "maximize_newton", lambda *arguments: maximize_newton(*arguments[:-1], 1)
    )
    batch = fit_regression("logit", prior, [X], [0, 0, 1, 0, 1, 1, 0, 1])
    assert batch.status[0] == batch.mle_status[0] == Status.SEARCH_FAILED


def test_unidentified_parameters_are_improper_only_under_a_flat_prior():
    model = bb.Model({"a": "real", "b": "real"}, "-(x - a - b)^2/2")
    flat, proper = (fit_observations(model, prior, X + 1) for prior in ("flat", "normal(0,5)"))
    assert (flat.status[0], proper.status[0]) == (Status.IMPROPER_POSTERIOR, Status.NONE)
    assert proper.mle_status[0] == Status.NO_MLE


def test_expression_logit_has_no_mle_under_complete_separation():
    model = bb.Model({"a": "real", "b": "real"}, "-softplus((1 - 2*x)*(a + b*z))", covariates=["z"])
    batch = fit_observations(model, "normal(0,5)", X + 20, X > 0)
    assert (batch.status[0], batch.mle_status[0]) == (Status.NONE, Status.NO_MLE)


def test_gamma_has_no_mle_for_equal_values():
    assert fit_observations(Gamma(), "exponential(1)", [2, 2, 2]).mle_status[0] == Status.NO_MLE


def test_expression_haldane_prior_is_improper_without_a_success():
    fit = bb.compare("bernoulli", n=10, sum=0, prior="-log(theta) - log(1 - theta)", metric="mean")
    assert fit.rows[0]["cause"] == "improper-posterior"


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e5), (1e-6, 2e3), (1e12, 1e5)])
def test_expression_linear_regression_matches_least_squares(scale, shift):
    z, noise = np.random.default_rng(0).normal(size=(2, 40))
    parameters = {"a": "real", "b": "real", "s": "positive"}
    model = bb.Model(parameters, "-log(s) - ((x - a - b*z)/s)^2/2", covariates=["z"])
    batch = fit_observations(model, "flat", scale * (z + shift), 2 * z + noise)
    assert batch.mode[0, 1] * scale == pytest.approx(np.polyfit(z, 2 * z + noise, 1)[0], abs=1e-5)


@pytest.mark.parametrize("shift", [0, 1e4, 1e10])
def test_bounded_prior_gives_a_boundary_mode_only_if_it_excludes_the_mle(shift):
    covariates, y = simulate_regression("poisson-regression", np.random.default_rng(3))
    expected = fit_reference("poisson-regression", covariates, y)
    inside, outside = (
        fit_regression("poisson-regression", f"x1={prior},*=flat", covariates + shift, y)
        for prior in ("uniform(0,100)", "uniform(-1,0.4)")
    )
    np.testing.assert_allclose(inside.mode[0, 1:], expected[1:], atol=1e-6)
    assert outside.mode_status[0] == Status.MODE_ON_BOUNDARY


@pytest.mark.parametrize("unit", [1e3, 1, 1e-3, 1e-6])
def test_michaelis_menten_statuses_do_not_depend_on_units(unit):
    parameters = dict.fromkeys("vks", "positive")
    model = bb.Model(parameters, "-log(s) - (x - v*t/(k + t))^2/(2*s^2)", covariates=["t"])
    t = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 4)
    x = 212 * t / (0.064 + t) + 10 * np.random.default_rng(0).normal(size=24)
    expected = optimize.curve_fit(lambda t, v, k: v * t / (k + t), t, x, [200, 0.1])[0]
    # The likelihood has a positive limit as k grows, so a flat prior on k is not integrable.
    for prior, status in [
        ("flat", Status.IMPROPER_POSTERIOR),
        (f"k=exponential({1 / unit}),*=flat", Status.NONE),
    ]:
        batch = fit_observations(model, prior, t * unit, x)
        assert (batch.status[0], batch.mle_status[0]) == (status, Status.NONE)
        np.testing.assert_allclose(batch.mle[0, :2], expected * [1, unit], rtol=1e-5)
