"""`Model`, against the built-in models and quadrature, and the validation of a definition."""

from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

import bvmbench as bb

from ..references import get_value

EXAMPLES = Path(__file__).parents[2] / "examples"
EXPONENTIAL = {
    "parameters": {"theta": "positive"},
    "loglik": "log(theta) - theta*x",
    "simulate": lambda rng, n, theta: rng.exponential(1 / theta, n),
    "theta0": 2,
    "prior": "gamma(1,1)",
}
WEIBULL = {
    "parameters": {"shape": "positive", "scale": "positive"},
    "loglik": "log(shape/scale) + (shape-1)*log(x/scale) - (x/scale)**shape",
    "simulate": lambda rng, n, shape, scale: scale * rng.weibull(shape, n),
    "theta0": (1.5, 2.0),
    "prior": "exponential(0.1)",
}


def assert_same_rows(actual, expected, **tolerance):
    for actual_row, expected_row in zip(actual.rows, expected.rows, strict=True):
        assert actual_row["value"] == pytest.approx(expected_row["value"], **tolerance), actual_row


@pytest.mark.parametrize("n", [5, 1000])
def test_exponential_agrees_with_the_built_in_model(n):
    x = np.random.default_rng(n).exponential(0.5, n)
    options = {"prior": "gamma(1,1)", "theta0": 2, "metric": "tv,kolmogorov,lower,mean,log-tail"}
    actual, expected = (
        bb.compare(model, x, **options) for model in (bb.Model(**EXPONENTIAL), "exponential")
    )
    assert_same_rows(actual, expected, rel=1e-6)


def test_probit_agrees_with_the_built_in_model():
    rng = np.random.default_rng(0)
    z = rng.normal(size=200)
    frame = {"x": 1 * (rng.normal(size=200) < 0.3 + 0.7 * z), "z": z}
    parameters = {"a": "real", "b": "real"}
    loglik = "log_ndtr((2*x - 1)*(a + b*z))"
    model = bb.Model(parameters, loglik, covariates=["z"], support="binary")
    options = {"prior": "normal(0,5)", "theta0": (0.3, 0.7)}
    actual = bb.compare(model, frame, **options)
    assert_same_rows(actual, bb.compare("probit", frame, formula="x ~ z", **options), rel=1e-3)


def test_weibull_example_has_expected_verdicts(run):
    approx = f"bvm,skew-modal,{EXAMPLES}/weibull.py:inflated"
    run(
        "rates",
        f"{EXAMPLES}/weibull.py:weibull",
        "--approx",
        approx,
        "--replicates",
        "40",
        "--out",
        "out",
    )
    slopes = bb.load("out").slopes
    assert [row["verdict"] for row in slopes] == ["agrees", "agrees", "no-convergence"]
    np.testing.assert_allclose([row["slope"] for row in slopes[:2]], [-0.5, -1], atol=0.05)


def test_student_example_has_expected_slopes():
    model = f"{EXAMPLES}/student_location.py:student"
    result = bb.rates(model, approx="bvm,skew-modal", replicates=100)
    np.testing.assert_allclose([row["slope"] for row in result.slopes], [-0.5, -1], atol=0.05)


def test_simulated_information_matches_quadrature():
    options = {"approx": "bvm", "n": "100,1e4", "replicates": 50}
    simulated, integrated = (
        bb.rates(bb.Model(**WEIBULL, support=support), **options) for support in (None, "positive")
    )
    np.testing.assert_allclose(
        *([row["mean"] for row in result.summary] for result in (simulated, integrated)), rtol=0.02
    )


def test_univariate_bimodal_posterior_is_integrated():
    x = np.array([-4.0, -4.2, 4.0, 4.3])
    fit = bb.compare(
        f"{EXAMPLES}/student_location.py:student", x, prior="normal(0,10)", approx="laplace"
    )

    def evaluate_density(t):
        return stats.t.pdf(x - t, 3).prod() * stats.norm.pdf(t, 0, 10)

    total, moment = (
        integrate.quad(lambda t, k=k: t**k * evaluate_density(t), -60, 60, epsabs=0)[0]
        for k in (0, 1)
    )
    assert get_value(fit, "mean", "posterior") == pytest.approx(moment / total, abs=1e-6)
    assert get_value(fit, "lower", "posterior") < -3 < 3 < get_value(fit, "upper", "posterior")


def test_bivariate_bimodal_posterior_reports_several_modes():
    model = bb.Model({"a": "real", "b": "real"}, "log(exp(-(x-a)**2/2) + exp(-(x-b)**2/2))")
    x = np.random.default_rng(0).normal(np.repeat([-2, 2], 30))
    assert {row["cause"] for row in bb.compare(model, x, prior="normal(0,5)").rows} == {
        "several-modes"
    }


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"loglik": "log(theta) - thetta*x"}, "thetta.*did you mean 'theta'"),
        ({"loglik": "__import__('os')"}, "loglik"),
        ({"simulate": lambda rng, n, theta: rng.exponential(theta, n)}, "score for theta averages"),
        ({"loglik": "log(2*theta) - theta*x", "support": "positive"}, "integrates to 2"),
        ({"simulate": lambda rng, n, theta: rng.exponential(1, (n, 2))}, "shape"),
        ({"simulate": lambda rng, n, theta: 1 // 0}, r"ZeroDivisionError.*\n.*test_user.py, line"),
        ({"information": lambda theta: theta**2}, "information differs"),
    ],
)
def test_invalid_definition_raises_input_error(overrides, message):
    with pytest.raises(bb.InputError, match=message):
        bb.rates(bb.Model(**EXPONENTIAL | overrides))


@pytest.mark.parametrize("prior", [stats.gamma(3, scale=0.5), "2*log(theta) - 2*theta"])
def test_priors_from_scipy_or_an_expression(prior):
    actual, expected = (
        bb.compare("poisson", n=12, sum=30, prior=option) for option in (prior, "gamma(3,2)")
    )
    assert_same_rows(actual, expected, rel=1e-6)
