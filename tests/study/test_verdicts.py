"""Verdicts and limits where theory's assumptions fail or its regime is not reached."""

import numpy as np
import pytest
from scipy import signal, stats

import bvmbench as bb
from benchmarks.verdict_calibration import MIN_COVERAGE, compute_coverage, run_calibration
from bvmbench.models.base import PosteriorConfig
from bvmbench.parsing.models import resolve_model
from bvmbench.parsing.priors import parse_prior
from bvmbench.reporting.tables import build_study_tables
from bvmbench.study.assumptions import compute_expansion_parameter

from ..test_extension import LocationModel

Z = stats.norm.ppf(0.975)


def compute_last_row(model, replicates="exact", **options):
    return bb.rates(model, replicates=replicates, **options).slopes[-1]


def create_widened(extra_variance, **options):
    @bb.approximation(name="widened", **options)
    def add_variance(posterior):
        return bb.Gaussian(posterior.mode, posterior.covariance + extra_variance)

    return add_variance


@bb.approximation
def shift_mean(posterior):
    return bb.Gaussian(posterior.mode + 0.2, posterior.covariance)


def create_squared_mean_model():
    def simulate(rng, n, m):
        return rng.normal(m * m, 1, n)

    return bb.Model({"m": "real"}, "-(x - m**2)**2/2", simulate, 1, "normal(0,2)")


def create_autoregression(correlation):
    def simulate_autoregression(rng, n):
        innovations = rng.normal(size=n + 50) * np.sqrt(1 - correlation**2)
        return 1 + signal.lfilter([1], [1, -correlation], innovations)[50:]

    return simulate_autoregression


@pytest.mark.parametrize("extra_variance", [0.01, 1.0, 0.001])
@pytest.mark.parametrize("metric", ["tail", "ball"])
def test_tail_plateau_is_no_convergence(metric, extra_variance):
    approx = create_widened(extra_variance)
    row = compute_last_row("gaussian", metric=metric, radius=0.1, approx=approx, n="10:1e7")
    tail = 2 * stats.norm.sf(0.1 / np.sqrt(extra_variance))
    assert row["verdict"] == "no-convergence"
    assert row["limit"] == pytest.approx(tail if metric == "tail" else 1 - tail, rel=1e-3)


def test_tail_plateau_is_found_on_default_grid():
    row = compute_last_row("gaussian", metric="tail", radius=0.1, approx=create_widened(0.01))
    assert (row["verdict"], row["limit"]) == ("no-convergence", pytest.approx(0.3173, abs=5e-5))


def test_tail_before_plateau_has_no_limit():
    options = {"metric": "tail", "radius": 0.1, "n": "10:500"}
    row = compute_last_row("gaussian", approx=create_widened(0.01), **options)
    assert (row["verdict"], row["limit"]) == ("inconclusive", None)


@pytest.mark.parametrize("metric", ["tail", "ball"])
@pytest.mark.parametrize(
    ("extra_variance", "radius", "n"),
    [
        (3e-6, 0.005, "10:1e6"),
        (1e-3, 0.1, "10:1000"),
        (1e-3, 0.1, "10:3000"),
        (1e-3, 0.2, "10:1000"),
    ],
)
def test_tail_approaching_small_constant_has_no_limit(metric, extra_variance, radius, n):
    """The true limit is 2Φ(−radius/√extra_variance), which is positive."""
    approx = create_widened(extra_variance)
    row = compute_last_row("gaussian", metric=metric, radius=radius, approx=approx, n=n)
    assert (row["verdict"], row["limit"]) == ("inconclusive", None)


@pytest.mark.parametrize(
    ("radius", "replicates"),
    [
        ("sqrt(log(n)/n)", "exact"),
        ("sqrt(log(n)/n)", 50_000),
        ("log(n)/sqrt(n)", "exact"),
        ("n^-0.4", "exact"),
    ],
)
def test_extrapolated_zero_limit_is_bounded_by_last_tail(radius, replicates):
    options = {"metric": "tail", "radius": radius, "approx": create_widened(0.0)}
    result = bb.rates("gaussian", replicates=replicates, **options)
    row, last_tail = result.slopes[-1], result.summary[-1]["mean"]
    assert (row["verdict"], row["limit"]) == ("converges", 0.0)
    assert row["limit_error"] == pytest.approx(last_tail, rel=0.1, abs=0)
    assert build_study_tables(result)


@pytest.mark.parametrize(
    ("approx", "verdict", "limit"),
    [(shift_mean, "no-convergence", 1.0), (create_widened(0.0), "exponential", 0.0)],
)
def test_tail_of_user_approximation_is_judged_by_curve(approx, verdict, limit):
    row = compute_last_row("gaussian", metric="tail", radius=0.1, approx=approx)
    assert (row["verdict"], row["limit"]) == (verdict, limit)


def test_tail_under_dominant_prior_is_inconclusive():
    row = compute_last_row("gaussian", metric="tail", radius=0.1, prior="normal(0,0.0001)")
    assert (row["verdict"], row["limit"]) == ("inconclusive", None)


def test_unidentified_model_has_measured_limits():
    options = {"metric": "tail,coverage", "radius": 0.5, "n": [100, 300, 1000], "replicates": 200}
    tail, coverage = bb.rates(create_squared_mean_model(), **options).slopes
    assert (tail["verdict"], tail["limit"]) == ("no-convergence", pytest.approx(0.5, abs=1e-3))
    assert coverage["limit_error"] > 0.001  # estimated, not the nominal value


@pytest.mark.parametrize(("weight", "limit_tolerance"), [(0.5, 1e-4), (2, 1e-3), (1, 1e-12)])
def test_coverage_limit_of_weighted_likelihood(weight, limit_tolerance):
    def simulate(rng, n, r):
        return rng.exponential(1 / r, n)

    model = bb.Model({"r": "positive"}, f"{weight}*(log(r)-r*x)", simulate, 2, "exponential(1)")
    row = compute_last_row(model, 300, metric="coverage", n="100:2000")
    expected = 2 * stats.norm.cdf(Z / np.sqrt(weight)) - 1
    assert row["limit"] == pytest.approx(expected, abs=limit_tolerance)
    assert row["verdict"] != "no-convergence"


@pytest.mark.parametrize("correlation", [0.8, 0.2, -0.3])
def test_coverage_limit_of_dependent_data_is_estimated(correlation):
    truth = create_autoregression(correlation)
    result = bb.rates("gaussian", metric="coverage", truth=truth, n="100:2200", replicates=2000)
    row = result.slopes[0]
    expected = 2 * stats.norm.cdf(Z * np.sqrt((1 - correlation) / (1 + correlation))) - 1
    assert abs(row["limit"] - expected) < 1.5 * row["limit_error"] < 0.06
    assert "+/-" in repr(result)


def test_shared_random_effect_gives_no_limit():
    def simulate_cluster(rng, n):
        return rng.normal(0, 0.3) + rng.normal(size=n)

    result = bb.rates(
        "gaussian", metric="coverage", truth=simulate_cluster, n=[10, 30], replicates=100
    )
    assert result.slopes[0]["limit"] is None
    assert result.plot(kind="coverage").axes[0].lines


def test_coverage_limit_of_user_approximation_is_estimated():
    @bb.approximation
    def shrink_covariance(posterior):
        return bb.Gaussian(posterior.mode, posterior.covariance / 4)

    row = compute_last_row("exponential", metric="coverage", approx=shrink_covariance)
    assert row["verdict"] == "no-convergence"
    assert row["limit"] == pytest.approx(2 * stats.norm.cdf(Z / 2) - 1, abs=1e-5)


@pytest.mark.parametrize(
    ("model", "prior"), [("poisson", "gamma(300,100)"), ("bernoulli", "beta(500,500)")]
)
def test_interval_covers_slope_under_informative_prior(model, prior):
    row = compute_last_row(model, prior=prior, approx="bvm")
    assert row["low"] <= -0.5 <= row["high"]
    assert row["verdict"] in ("agrees", "inconclusive")


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("gaussian", {"prior": "normal(0,0.01)", "approx": "bvm"}),
        ("gaussian", {"prior": "normal(0,0.01)", "approx": "bvm", "metric": "kl", "n": "10:1e4"}),
        ("gaussian", {"prior": "normal(1,0.0001)", "metric": "variance", "n": "10:1e4"}),
        ("bernoulli", {"theta0": 1e-7, "approx": "laplace", "metric": "width", "n": "10:1e4"}),
        ("bernoulli", {"theta0": 0.49999, "approx": "laplace", "replicates": 500}),
        ("exponential", {"approx": create_widened(1e-8, slope=-0.5)}),
    ],
)
def test_preasymptotic_curve_is_inconclusive(model, options):
    assert compute_last_row(model, **options)["verdict"] == "inconclusive"


@pytest.mark.parametrize("replicates", ["exact", 2000])
@pytest.mark.parametrize(
    ("model", "options", "verdict"),
    [
        ("bernoulli", {"theta0": 0.5, "approx": "laplace"}, "faster"),
        ("exponential", {"approx": create_widened(0.0, slope=-1)}, "slower"),
        ("exponential", {"approx": create_widened(0.0)}, "converges"),
        ("exponential", {"approx": shift_mean}, "no-convergence"),
    ],
)
def test_asymptotic_curve_gets_definite_verdict(model, options, verdict, replicates):
    assert compute_last_row(model, replicates, **options)["verdict"] == verdict


def format_spike_and_slab(spike_scale):
    return f"log(exp(-theta^2/2) + {1 / spike_scale}*exp(-(theta/{spike_scale})^2/2))"


@pytest.mark.parametrize(("n", "verdict"), [("100:1e5", "inconclusive"), ("1e8:1e10", "agrees")])
def test_spike_near_theta0_delays_asymptotic_regime(n, verdict):
    options = {"prior": format_spike_and_slab(1e-4), "theta0": 0.002, "approx": "bvm", "n": n}
    assert compute_last_row("gaussian", 60, **options)["verdict"] == verdict


@pytest.mark.parametrize("spike_scale", [1e-4, 1e-9])
@pytest.mark.parametrize("n", [1e4, 1e5, 1e6, 5e6])
def test_expansion_parameter_equals_mean_posterior_odds_of_spike(spike_scale, n):
    model, theta0 = resolve_model("gaussian"), 0.002
    config = PosteriorConfig(
        model, parse_prior(model, format_spike_and_slab(spike_scale)), theta0, 1e-6
    )
    odds = stats.norm.pdf(theta0, 0, np.sqrt(2 / n + spike_scale**2)) / stats.norm.pdf(theta0)
    assert compute_expansion_parameter(config, n) == pytest.approx(odds, rel=0.01)


def test_limits_of_log_density_model_are_estimated():
    options = {"theta0": 1, "prior": "normal(0,2)", "n": [100, 300, 1000, 3000], "replicates": 1500}
    tail, coverage = bb.rates(
        LocationModel(), metric="tail,coverage", radius="2/sqrt(n)", **options
    ).slopes
    assert abs(tail["limit"] - 2 * stats.norm.sf(np.sqrt(2))) < 1.5 * tail["limit_error"]
    assert 0 < abs(coverage["limit"] - 0.95) < 1.5 * coverage["limit_error"]


def test_rows_without_interval_keys_are_rendered():
    result = bb.rates("exponential", metric="tv,coverage", approx="skew-modal", replicates=100)
    for row in result.slopes:
        del row["log_power_low"], row["log_power_high"], row["limit_error"]
    assert "0.95" in repr(result)
    assert "limit" in build_study_tables(result)[1][0].headers


def test_small_calibration_covers_without_false_verdicts():
    outcomes = run_calibration(7, 30, models=("gaussian", "bernoulli", "poisson", "exponential"))
    assert compute_coverage(outcomes) >= MIN_COVERAGE
    assert not [outcome.options for outcome in outcomes if outcome.is_false]
    assert np.mean([outcome.row["verdict"] == "agrees" for outcome in outcomes]) > 0.7
