"""The prior families, against SciPy's densities and posteriors on dense grids."""

import numpy as np
import pytest
from scipy import integrate, stats

import bvmbench as bb
from bvmbench.models import MODELS
from bvmbench.parsing.priors import parse_prior

FROZEN = {
    "cauchy(1.5,0.4)": stats.cauchy(1.5, 0.4),
    "double-exponential(2.2,0.3)": stats.laplace(2.2, 0.3),
    "lognormal(0,0.7)": stats.lognorm(0.7),
    "inverse-gamma(3,4)": stats.invgamma(3, scale=4),
}
REAL_PAIR = MODELS["logit"].with_dim(2)


def compute_grid_summaries(theta, log_density):
    """Return the mean and the 2.5% and 97.5% quantiles of a density on the grid `theta`."""
    density = np.exp(log_density - log_density.max())
    cdf = integrate.cumulative_trapezoid(density, theta, initial=0)
    mean = integrate.trapezoid(theta * density, theta) / cdf[-1]
    return [mean, *np.interp([0.025, 0.975], cdf / cdf[-1], theta)]


def compute_summaries(model, *data, **options):
    rows = bb.compare(model, *data, metric="mean,lower,upper", **options).rows
    return [row["value"] for row in rows if row["approx"] == "posterior"]


@pytest.mark.parametrize("text", FROZEN)
def test_log_density_and_support_match_scipy(text):
    prior, frozen = parse_prior(REAL_PAIR, text), FROZEN[text]
    points = np.random.default_rng(0).lognormal(0, 2, (2, 50))
    difference = prior.evaluate_log_density(points[None])[0] - frozen.logpdf(points).sum(axis=0)
    np.testing.assert_allclose(difference, difference[0], atol=1e-10)
    assert (prior.low[0], prior.high[0]) == frozen.support()
    assert prior.is_proper_by_parameter.all()
    assert prior.is_log_concave == text.startswith("double-exponential")
    assert not prior.is_normal


@pytest.mark.parametrize("text", FROZEN)
def test_frozen_distribution_is_converted(text):
    expected = text.replace("cauchy(", "student-t(1,")
    assert parse_prior(MODELS["poisson"], FROZEN[text]).text == expected


@pytest.mark.parametrize("text", FROZEN)
@pytest.mark.parametrize(
    ("model", "total", "loglik"),
    [
        ("poisson", 30, lambda theta: 30 * np.log(theta) - 12 * theta),
        ("exponential", 5, lambda theta: 12 * np.log(theta) - 5 * theta),
        ("gaussian", 29, lambda theta: 29 * theta - 6 * theta**2),
        ("bernoulli", 7, lambda theta: stats.binom.logpmf(7, 12, theta)),
    ],
)
def test_univariate_posterior_matches_grid(text, model, total, loglik):
    theta = np.linspace(1e-6, 1 - 1e-6 if model == "bernoulli" else 15, 300_001)
    expected = compute_grid_summaries(theta, loglik(theta) + FROZEN[text].logpdf(theta))
    actual = compute_summaries(model, n=12, sum=total, prior=text)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("frozen", "x"),
    [(stats.lognorm(1, scale=np.exp(-5)), 7.5), (stats.invgamma(4, scale=0.02), 7.7)],
)
def test_mode_at_the_prior_peak_is_integrated(frozen, x):
    theta = np.geomspace(1e-6, 20, 300_001)
    expected = compute_grid_summaries(theta, stats.norm.logpdf(x, theta) + frozen.logpdf(theta))
    assert expected[1] < 0.1 and expected[2] > 5
    actual = compute_summaries("gaussian", n=1, sum=x, prior=frozen)
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


@pytest.mark.parametrize("text", FROZEN)
def test_bivariate_posterior_matches_grid(text):
    x = np.random.default_rng(1).gamma(2.0, 0.5, 25)
    axis = np.linspace(0.01, 10, 1000)
    shape, rate = axis[:, None], axis
    log_density = sum(stats.gamma.logpdf(value, shape, scale=1 / rate) for value in x)
    density = np.exp(log_density + FROZEN[text].logpdf(shape) + FROZEN[text].logpdf(rate))
    expected = np.array([density.sum(axis=1), density.sum(axis=0)]) @ axis / density.sum()
    rows = bb.compare("gamma", x, prior=text, metric="mean").rows
    actual = [row["value"] for row in rows if row["approx"] == "posterior"]
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


@pytest.mark.parametrize(
    "text", ["double-exponential(0,1)", "lognormal(0,1)", "inverse-gamma(3,4)"]
)
def test_study_has_the_regular_slopes(text):
    result = bb.rates("poisson", prior=text, approx="bvm,skew-modal", n="1e2:1e5", replicates=200)
    np.testing.assert_allclose([row["slope"] for row in result.slopes], [-0.5, -1], atol=0.05)


@pytest.mark.parametrize("text", ["double-exponential(1,2)", "-abs(theta - 1) - theta**2"])
def test_prior_is_not_regular_at_a_kink(text):
    prior = parse_prior(MODELS["gaussian"], text)
    assert prior.is_regular_at(0.5)
    assert not prior.is_regular_at(1.0)


def test_closed_form_consumers_reject_expression_families():
    with pytest.raises(bb.InputError, match="uniform model takes only normal, beta"):
        bb.rates("uniform", prior="lognormal(0,1)")
    with pytest.raises(bb.InputError, match="closed-form family"):
        bb.distance("tv", "normal(0,1)", "inverse-gamma(3,4)")
    with pytest.raises(bb.InputError, match="tails are too heavy"):
        bb.distance("tv", "normal(0,1)", "cauchy(0,1)")
