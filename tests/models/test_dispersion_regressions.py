"""Linear and negative binomial regression, against closed forms, SciPy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import bvmbench as bb
from bvmbench.likelihoods.derivatives import expand_quadratically
from bvmbench.likelihoods.expression import ExpressionLikelihood
from bvmbench.models import MODELS
from bvmbench.models.negative_binomial import compute_size_information

LINEAR, NEGATIVE_BINOMIAL = "linear-regression", "negative-binomial-regression"
MODE_ONLY = {"metric": "tv", "approx": "laplace", "marginal": "joint", "tolerance": 0.1}


@pytest.mark.parametrize("name", [LINEAR, NEGATIVE_BINOMIAL])
@pytest.mark.parametrize("dispersion", [0.7, 150.0])
def test_likelihood_matches_expression(name, dispersion):
    model, rng, rows = MODELS[name], np.random.default_rng(0), np.array([1, 0, 1])
    data = model.simulate_datasets(np.array(model.default_theta0), rng, 2, 30)
    actual, expected = model.build_likelihood(data), ExpressionLikelihood(data, model.summand)
    theta = rng.uniform(0.5, 1.0, (3, 3, 20)) * np.array([[1], [1], [dispersion]])
    for points in (theta, theta[:, :, :2].copy()):
        values = [density.evaluate_log_density(points, rows) for density in (actual, expected)]
        np.testing.assert_allclose(*values, rtol=1e-10)
    factor = np.tril(rng.normal(size=(3, 3, 3)), 0 if dispersion < 1 else 2)
    inputs = theta[:, :, 0].copy(), rows, 5, factor
    series = [density.compute_taylor_series(*inputs)[0] for density in (actual, expected)]
    np.testing.assert_allclose(*series, rtol=1e-7, atol=1e-9)
    gradient = expected.compute_taylor_series(theta[:, :, 3].copy(), rows, 1)[0][:, 1:]
    np.testing.assert_allclose(actual.evaluate_gradient(theta, rows)[:, :, 3], gradient, rtol=1e-7)
    hessian = expand_quadratically(expected, *inputs[:2]).hessian
    np.testing.assert_allclose(actual.compute_hessian(*inputs[:2]), hessian, rtol=1e-7)


def test_linear_regression_matches_closed_form():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"year": np.arange(1990.0, 2015.0), "y": rng.normal(1e6, 30, 25)})
    options = {"prior": "*=flat,sigma=-log(sigma)", "approx": "laplace,wald"}
    fit = bb.compare(LINEAR, data, formula="y ~ year", metric="lower,upper", **options)
    ols = sm.OLS(data["y"], sm.add_constant(data["year"])).fit()
    np.testing.assert_allclose(fit.mle, [*ols.params, np.sqrt(ols.ssr / 25)], rtol=1e-7)
    np.testing.assert_allclose(fit.mode, [*ols.params, np.sqrt(ols.ssr / 26)], rtol=1e-7)
    sigma_bounds = np.sqrt(ols.ssr / stats.chi2.isf([0.025, 0.975], 23))
    expected = np.vstack([ols.conf_int(), sigma_bounds])
    rows = [row for row in fit.rows if row["approx"] == "posterior"]
    for row in rows:
        bounds = expected[fit.parameters.index(*row["marginal"])]
        error = row["value"] - bounds[int(row["metric"] == "upper")]
        assert abs(error) < min(4 * row["error"], 0.003 * np.ptp(bounds))
    variances = np.diag(fit.approximations["wald"].cov)
    np.testing.assert_allclose(variances, [*ols.bse**2 * 23 / 25, ols.ssr / 1250], rtol=1e-6)
    sigma_mean = np.sqrt(ols.ssr / 2) * special.poch(11.5, -0.5)
    wald_lower = fit.mle[2] - stats.norm.isf(0.025) * np.sqrt(variances[2])
    shift = (sigma_bounds[1] - 2 * fit.mle[2] + wald_lower) / np.sqrt(ols.ssr / 21 - sigma_mean**2)
    assert fit.summary[1]["bound_shift"] == pytest.approx(shift, rel=0.02)
    assert (fit.summary[1]["worst_parameter"], fit.summary[1]["worst_bound"]) == ("sigma", "upper")


def test_linear_regression_finds_the_mode_of_a_conflicting_prior():
    y = np.random.default_rng(2).normal(1000, 0.01, 30)
    options = {"formula": "y ~ 1", "prior": "Intercept=normal(0,5),sigma=flat"} | MODE_ONLY
    fit = bb.compare(LINEAR, {"y": y}, **options)

    def compute_profile(mean):
        return 15 * np.log(((y - mean) ** 2).sum()) + mean**2 / 50

    expected = optimize.minimize_scalar(compute_profile, bounds=(-10, 10), method="bounded").x
    assert compute_profile(expected) < compute_profile(y.mean())
    assert fit.mode[0] == pytest.approx(expected, abs=1e-4)


def test_negative_binomial_matches_statsmodels():
    rng = np.random.default_rng(4)
    x, exposure = rng.normal(size=80), rng.uniform(1, 9, 80)
    y = rng.negative_binomial(1.5, 1.5 / (1.5 + exposure * np.exp(x / 2)))
    options = {"formula": "y ~ x + offset(log(t))", "prior": "*=normal(0,5),size=gamma(2,0.5)"}
    fit = bb.compare(NEGATIVE_BINOMIAL, {"y": y, "x": x, "t": exposure}, **options | MODE_ONLY)
    model = sm.NegativeBinomial(y, sm.add_constant(x), exposure=exposure)
    *coefficients, alpha = model.fit([0, 0.5, 0.7], method="newton", disp=False).params
    np.testing.assert_allclose(fit.mle, [*coefficients, 1 / alpha], rtol=1e-7)


def test_underdispersed_counts_have_no_mle():
    options = {"formula": "y ~ 1", "prior": "*=normal(0,5),size=gamma(2,0.5)"} | MODE_ONLY
    fit = bb.compare(NEGATIVE_BINOMIAL, {"y": [3, 4, 4, 5] * 5}, **options)
    assert fit.mle is None
    (note,) = fit.settings["notes"]
    assert note.startswith("the counts are not overdispersed")


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 11, 13, 25, 27])
def test_size_has_an_mle_only_if_the_variance_exceeds_the_mean(seed):
    rng = np.random.default_rng(seed)
    y, weights = rng.poisson(3, 25), rng.integers(1, 5, 25)
    options = {"formula": "y ~ 1", "prior": "*=normal(0,5),size=gamma(2,0.5)"} | MODE_ONLY
    fit = bb.compare(NEGATIVE_BINOMIAL, {"y": y, "w": weights}, weights="w", **options)
    assert (fit.mle is not None) == (y.repeat(weights).var() > y.repeat(weights).mean())
    assert fit.rows[0]["cause"] is None


@pytest.mark.parametrize(("mean", "size"), [(0.01, 0.3), (4.0, 2.0), (300.0, 0.5), (20.0, 500.0)])
def test_size_information_matches_summation(mean, size):
    y = np.arange(40_000)
    score = special.digamma(y + size) - special.digamma(size) - np.log1p(mean / size)
    score += (mean - y) / (mean + size)
    expected = stats.nbinom.pmf(y, size, size / (size + mean)) @ score**2
    for means in (np.array([mean]), mean * np.exp(np.linspace(-2, 2, 101))):
        actual = compute_size_information(means, size)[len(means) // 2]
        assert actual == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("name", [LINEAR, NEGATIVE_BINOMIAL])
def test_study_has_the_theoretical_slopes(name):
    options = {"approx": "wald,laplace,skew-modal", "replicates": 6, "threads": 1}
    study = bb.rates(name, dim=2, n=[2000, 8000, 32000], **options)
    slopes = {row["approx"]: row["slope"] for row in study.slopes}
    assert slopes == pytest.approx({"wald": -0.5, "laplace": -0.5, "skew-modal": -1}, abs=0.2)


@pytest.mark.parametrize(
    ("name", "formula", "prior", "is_improper", "has_mle"),
    [
        (NEGATIVE_BINOMIAL, "y ~ g", "*=flat,size=gamma(2,1)", True, False),
        (NEGATIVE_BINOMIAL, "I(0*y) ~ 1", "*=normal(0,5),size=gamma(2,1)", False, False),
        (NEGATIVE_BINOMIAL, "y ~ 1", "flat", True, True),
        (LINEAR, "y ~ x + I(2*x)", "*=flat,sigma=gamma(2,1)", True, False),
        (LINEAR, "y ~ poly(x, 4)", "flat", True, True),
        (LINEAR, "y ~ 1", "flat", False, True),
    ],
)
def test_degenerate_data(name, formula, prior, is_improper, has_mle):
    data = {"y": [0, 0, 0, 9, 1, 20], "g": [*"aaabbb"], "x": np.arange(6.0)}
    fit = bb.compare(name, data, formula=formula, prior=prior, **MODE_ONLY)
    assert fit.rows[0]["cause"] == ("improper-posterior" if is_improper else None)
    assert (fit.mle is not None) == has_mle
    assert "converge" not in " ".join(fit.settings["notes"])


def test_exact_fit_is_refused():
    x = np.linspace(0, 1, 30)
    with pytest.raises(bb.InputError, match="fit the response exactly"):
        bb.compare(LINEAR, {"y": 3 * x + 0.1, "x": x}, formula="y ~ x", prior="normal(0,5)")


def test_reserved_name_and_dimension_are_refused():
    with pytest.raises(bb.InputError, match=r"write I\(size\)"):
        bb.compare(NEGATIVE_BINOMIAL, {"y": [1, 2], "size": [1, 3]}, formula="y ~ size")
    with pytest.raises(bb.InputError, match="at least 2"):
        bb.rates(LINEAR, dim=1)
