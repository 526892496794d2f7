"""Spikes at the zeros of nonlinear operands are integrated, or else give a cause."""

import numpy as np
import pytest

import bvmbench as bb
from bvmbench.expressions.graph import make_symbol
from bvmbench.expressions.parser import parse_expression
from bvmbench.expressions.roots import find_critical_points

from ..numerics.test_tabulation import FUNCTIONS, SUMMARIES, assert_matches_grid, create_grid

MODELS = {  # n, the sum, the log-likelihood, and a range that holds the mass
    "gaussian": (30, 9, lambda t: -15 * (t - 0.3) ** 2, (-2, 2.5)),
    "poisson": (10, 14, lambda t: 14 * np.log(t) - 10 * t, (1e-3, 8)),
    "bernoulli": (30, 19, lambda t: 19 * np.log(t) + 11 * np.log1p(-t), (1e-3, 1 - 1e-3)),
}


def write_spike(square, width, slab):
    """Return a log-density with a spike where `square`, a squared operand, is zero."""
    return f"log(exp(-({slab})/2)+exp(-({square})/{2 * width**2})/{width})"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-abs(log(t))", [0, 1]),
        ("-(t^2-0.25)^2", [-0.5, 0, 0.5]),
        ("exp(-1e6*(t^2-2*t+1))", [0, 1]),
        ("abs((t-1e6)^2-0.25)", [0, 1e6 - 0.5, 1e6, 1e6 + 0.5]),
    ],
)
def test_critical_points_include_nonlinear_roots(text, expected):
    expression = parse_expression("prior", text, {"t": make_symbol("t")})
    locations = np.array(find_critical_points(expression, ("t",)).locations[0])
    assert all(np.isclose(locations, root, 1e-14, 1e-14).any() for root in expected)
    assert len(locations) <= len(expected) + 1


@pytest.mark.parametrize("width", [1e-3, 1e-6])
@pytest.mark.parametrize(
    ("model", "square", "locations"),
    [
        ("poisson", "log(theta)**2", [1]),
        ("bernoulli", "log(theta/(1-theta))**2", [0.5]),
        ("gaussian", "(theta**2-0.25)**2", [-0.5, 0.5]),
        ("gaussian", "(exp(theta)-1.5)**2", [np.log(1.5)]),
        ("gaussian", "((theta-0.1)*(theta-0.4))**2", [0.1, 0.4]),
    ],
)
def test_spike_in_a_function_of_one_parameter_matches_grid(model, square, locations, width):
    n, total, loglik, bounds = MODELS[model]
    prior = write_spike(square, width, "theta**2")
    fit = bb.compare(model, n=n, sum=total, prior=prior, **SUMMARIES)

    def compute_log_posterior(theta):
        return loglik(theta) + eval(prior, FUNCTIONS | {"theta": theta})

    assert_matches_grid(fit, create_grid(compute_log_posterior, locations, *bounds))
    assert abs(np.subtract(locations, fit.mode[0])).min() < width


def test_periodic_spikes_give_a_cause():
    prior = write_spike("cos(5*theta)**2", 1e-5, "theta**2")
    fit = bb.compare("gaussian", n=30, sum=9, prior=prior, **SUMMARIES)
    assert {row["cause"] for row in fit.rows} == {"unconverged"}


def compare_regression(prior):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 200))
    data = {"a": a, "b": b, "y": (rng.logistic(size=200) < 0.3 * a + 0.1 * b).astype(int)}
    fit = bb.compare("logit", data, formula="y ~ 0 + a + b", prior=prior, metric="mean")
    return data, [row for row in fit.rows if row["approx"] == "posterior"]


@pytest.mark.parametrize("width", [1e-3, 1e-7])
@pytest.mark.parametrize("square", ["(a-b)**2", "(a*b-0.02)**2", "a**2+b**2", "(a**2+b**2-0.1)**2"])
def test_spike_in_several_parameters_gives_a_cause(square, width):
    _, rows = compare_regression(write_spike(square, width, "a**2+b**2"))
    assert {row["cause"] for row in rows} == {"unconverged"}


@pytest.mark.parametrize(
    "prior",
    ["-(100*(a-b))**2", "-5*abs(a-b)", "-log(1+(a-b)**2)", write_spike("(a-b-5)**2", 1e-4, "a**2")],
)
def test_prior_that_couples_parameters_without_a_nearby_spike_is_integrated(prior):
    data, rows = compare_regression(prior)
    u, v = np.meshgrid(np.linspace(-0.6, 1, 60), 0.005 * np.sinh(np.linspace(-6.3, 6.3, 200)))
    a, b = u + v / 2, u - v / 2
    eta = a[..., None] * data["a"] + b[..., None] * data["b"]
    logs = (data["y"] * eta - np.logaddexp(0, eta)).sum(axis=2) + eval(prior, FUNCTIONS | locals())
    weights = np.exp(logs - logs.max()) * np.hypot(0.005, v)
    expected = [np.average(a, weights=weights), np.average(b, weights=weights)]
    assert [row["value"] for row in rows] == pytest.approx(expected, abs=2e-3)
