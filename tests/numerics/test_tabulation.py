"""One-parameter posteriors with distant modes, cusps and poles, against dense grids and SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import bvmbench as bb
from bvmbench.kernels.univariate import summaries
from bvmbench.numerics.quadrature.density_batch import create_empty_records
from bvmbench.numerics.quadrature.tabulation import Features, UnivariateLogDensity, tabulate_density

FUNCTIONS = {"abs": np.abs, "log": np.log, "exp": np.exp, "sqrt": np.sqrt, "cos": np.cos}


def create_grid(log_density, locations, low, high):
    """Return the midpoints, masses and edges of cells that are geometric around `locations`."""
    distances = np.geomspace(1e-13, high - low, 100_000)
    edges = np.add.outer(locations, np.append(-distances, distances)).ravel()
    edges = np.unique(np.append(edges, np.linspace(low, high, 100_000)).clip(low, high))
    points = (edges[1:] + edges[:-1]) / 2
    with np.errstate(all="ignore"):
        return points, special.softmax(log_density(points) + np.log(np.diff(edges))), edges


def get_values(fit, subject="posterior"):
    return {row["metric"]: row["value"] for row in fit.rows if row["approx"] == subject}


def assert_matches_grid(fit, grid):
    points, masses, edges = grid
    mean, values = masses @ points, get_values(fit)
    variance = masses @ (points - mean) ** 2
    bounds = np.interp([0.025, 0.975], np.append(0, masses.cumsum()), edges)
    assert values["variance"] == pytest.approx(variance, rel=1e-5)
    locations = [values[name] for name in ("mean", "lower", "upper")]
    assert locations == pytest.approx([mean, *bounds], abs=1e-5 * variance**0.5)


SUMMARIES = {"metric": "mean,variance,lower,upper,tv", "approx": "laplace"}


@pytest.mark.parametrize("gap", [12, 100, 1e5])
@pytest.mark.parametrize("df", [1, 4])
def test_two_clusters_match_grid(df, gap):
    x = np.append(np.linspace(-1, 1, 6), gap + np.linspace(-1.2, 1.2, 6))
    loglik = f"-{(df + 1) / 2}*log({df}+(x-m)^2)"
    model = bb.Model(parameters={"m": "real"}, loglik=loglik, theta0=0.0)
    fit = bb.compare(model, x, prior="normal(0,1e6)", **SUMMARIES)

    def compute_log_posterior(m):
        return sum(stats.t.logpdf(value - m, df) for value in x) - m**2 / 2e12

    _, masses, edges = grid = create_grid(compute_log_posterior, [0, gap], -1e3, gap + 1e3)
    assert_matches_grid(fit, grid)
    laplace = fit.approximations["laplace"]
    cells = np.diff(stats.norm.cdf(edges, laplace.mean[0], laplace.covariance[0, 0] ** 0.5))
    assert get_values(fit, "laplace")["tv"] == pytest.approx(abs(masses - cells).sum() / 2, 1e-5)


@pytest.mark.parametrize("n", [10**4, 10**6])
def test_symmetric_modes_have_equal_mass(n):
    """Under N(m², 1) the modes ±3 are 36·√n standard deviations apart."""
    model = bb.Model(parameters={"m": "real"}, loglik="-(x-m^2)^2/2", theta0=3.0)
    x = 9 + np.random.default_rng(0).normal(size=n)
    options = {"metric": "tail,tv", "approx": "laplace", "theta0": 3.0, "radius": 0.5}
    fit = bb.compare(model, x, prior="normal(0,3)", **options)
    assert get_values(fit)["tail"] == pytest.approx(0.5, abs=1e-8)
    assert get_values(fit, "laplace")["tv"] == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize("prior", ["-3*sqrt(abs(theta))", "log(log(1+2/theta**2))"])
def test_prior_with_a_cusp_or_pole_matches_grid(prior):
    fit = bb.compare("gaussian", n=30, sum=9, prior=prior, **SUMMARIES)

    def compute_log_posterior(theta):
        return eval(prior, FUNCTIONS | {"theta": theta}) - 15 * (theta - 0.3) ** 2

    assert_matches_grid(fit, create_grid(compute_log_posterior, [0], -2, 2.5))
    assert {row["cause"] for row in fit.rows if row["approx"] == "laplace"} == {"mode-on-kink"}


def test_predictive_covers_a_spike():
    y, prior = np.repeat([0, 1], [8, 14]), "log(exp(-a**2/2)+1e4*exp(-(1e4*a)**2/2))"
    fit = bb.compare("logit", {"y": y, "a": np.ones(22)}, formula="y ~ 0 + a", prior=prior)

    def compute_log_posterior(a):
        return eval(prior, FUNCTIONS | {"a": a}) + 14 * a - 22 * np.logaddexp(0, a)

    points, masses, _ = create_grid(compute_log_posterior, [0], -4, 5)
    assert fit.predictive["posterior"] == pytest.approx(masses @ special.expit(points), abs=1e-4)


def tabulate_mixtures(weights, locations):
    """Tabulate (1 − weight)·N(0, 1) + weight·N(location, 0.01²), with one row for each pair."""
    weights, locations = np.reshape([weights, locations], (2, -1, 1))
    zeros = np.zeros(len(weights))

    def evaluate_mixture(h):
        narrow = np.log(weights) + stats.norm.logpdf(h, locations, 0.01)
        return np.logaddexp(np.log1p(-weights) + stats.norm.logpdf(h), narrow)

    density = UnivariateLogDensity(
        evaluate_mixture,
        evaluate_mixture,
        create_empty_records(zeros),
        center=zeros,
        width=zeros + 1,
        status=zeros.astype(np.uint8),
        piece_count=8,
        log_mass_cutoff=60.0,
        features=Features(locations, 0 * locations + 0.01),
        is_adaptive=True,
    )
    return tabulate_density(density)


@pytest.mark.parametrize("weight", [0.01, 0.045, 0.0499])
def test_shortest_interval_omits_a_light_distant_mode(weight):
    interval = tabulate_mixtures([weight], [500]).estimate_summary(
        summaries.HIGHEST_DENSITY, 0, 0.95
    )
    bound = stats.norm.ppf(0.5 + 0.475 / (1 - weight))
    assert interval.columns[:2, 0] == pytest.approx([-bound, bound], rel=1e-7)


def test_table_does_not_depend_on_other_rows():
    weights, locations = np.array([0.3, 0.5, 0.01]), np.array([2.0, -3e3, 70.0])
    means = tabulate_mixtures(weights, locations).estimate_summary(summaries.MOMENTS).columns[0]
    assert means == pytest.approx(weights * locations, rel=1e-9)
    for weight, location, mean in zip(weights, locations, means, strict=True):
        table = tabulate_mixtures([weight], [location])
        assert table.estimate_summary(summaries.MOMENTS).columns[0, 0] == mean
