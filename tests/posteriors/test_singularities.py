"""Priors and likelihoods with kinks and spikes, against dense grids in NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import bvmbench as bb

FORMULA = "y ~ 0 + a + z"
FUNCTIONS = {"abs": np.abs, "log": np.log, "exp": np.exp}


def format_spike(name, location, width, slab_height=1.0):
    """Return a spike-and-slab log-density as an expression."""
    spike = f"exp(-(({name}-{location})/{width})**2/2)/{width}"
    return f"log({spike}+{slab_height}*exp(-{name}**2/2))"


def create_axis(low, high, location, count):
    """Return the cell edges of a grid that is uniform, and geometric around `location`."""
    distances = np.geomspace(1e-9, 0.1, count) * (high - low)
    return np.unique([*np.linspace(low, high, count), *location - distances, *location + distances])


class DenseGrid:
    """The midpoint rule for a posterior, on the product of the cells between `edges`."""

    def __init__(self, log_posterior, *edges):
        self.edges = edges
        midpoints = [(axis[1:] + axis[:-1]) / 2 for axis in edges]
        self.points = np.array(np.meshgrid(*midpoints, indexing="ij"))
        self.sides = np.array(np.meshgrid(*map(np.diff, edges), indexing="ij"))
        self.volumes = self.sides.prod(axis=0)
        self.masses = special.softmax(log_posterior(*self.points) + np.log(self.volumes))

    def compute_expected(self, row, fit, theta0, radius):
        indices = [fit.parameters.index(name) for name in row["marginal"] or fit.parameters]
        integrated_axes = tuple(set(range(len(self.edges))) - set(indices))
        masses, edges = self.masses.sum(axis=integrated_axes), self.edges[indices[0]]
        if row["metric"] == "tv":
            laplace = fit.approximations["laplace"]
            if len(indices) > 1:
                density = stats.multivariate_normal(laplace.mean, laplace.covariance).pdf
                approximate = density(np.moveaxis(self.points, 0, -1)) * self.volumes
            else:
                sd = np.sqrt(laplace.covariance[indices[0], indices[0]])
                approximate = np.diff(stats.norm.cdf(edges, laplace.mean[indices[0]], sd))
            return np.maximum(masses - approximate, 0).sum()
        if row["metric"] == "tail":
            offsets = np.array([self.points[j] - theta0[j] for j in indices]) + 1e-100  # no 0/0
            distances = np.linalg.norm(offsets, axis=0)
            extents = (abs(offsets) * self.sides[indices]).sum(axis=0) / distances
            return (self.masses * ((distances - radius) / extents + 0.5).clip(0, 1)).sum()
        if row["metric"] == "mean":
            return (self.masses * self.points[indices[0]]).sum()
        probability = {"lower": 0.025, "upper": 0.975}[row["metric"]]
        return np.interp(probability, np.append(0, masses.cumsum()), edges)


def create_logit_problem(trial_count, prior, locations):
    """Return data at two design points, whose information is the same for any `trial_count`."""
    design = np.array([[1.0, -1.0], [1.0, 2.0]]) * np.sqrt(2000 / trial_count)
    success_counts = np.round(trial_count / 2 + np.array([0, 0.7]) * np.sqrt(trial_count) * 2)
    response = (np.arange(trial_count) < success_counts[:, None]).ravel().astype(int)
    data = dict(zip("az", np.repeat(design, trial_count, axis=0).T, strict=True), y=response)

    def compute_log_posterior(a, z):
        log_values = eval(prior, FUNCTIONS | {"a": a, "z": z})
        for x, success_count in zip(design, success_counts, strict=True):
            eta = a * x[0] + z * x[1]
            log_values = log_values + success_count * eta - trial_count * np.logaddexp(0, eta)
        return log_values

    axes = create_axis(-0.2, 0.32, locations[0], 300), create_axis(-0.13, 0.27, locations[1], 300)
    return data, DenseGrid(compute_log_posterior, *axes)


def assert_matches_grid(model, data, grid, theta0, radius, accuracy, **options):
    """`accuracy` is absolute for probabilities, and relative to `radius` for locations."""
    metrics = "tv,mean,lower,upper,tail"
    fit = bb.compare(
        model, data, metric=metrics, approx="laplace", theta0=theta0, radius=radius, **options
    )
    rows = [
        row
        for row in fit.rows
        if row["approx"] == "posterior"
        or (row["metric"] == "tv" and row["cause"] != "mode-on-kink")
    ]
    assert len(rows) >= 4
    for row in rows:
        assert row["cause"] is None, row
        expected = grid.compute_expected(row, fit, theta0, radius)
        scale = 1.0 if row["metric"] in ("tv", "tail") else radius
        assert abs(row["value"] - expected) < 3 * row["error"] + accuracy * scale, (row, expected)


@pytest.mark.parametrize(
    ("prior", "locations"),
    [
        ("-20*abs(a)-20*abs(z)", (0, 0)),
        ("-20*abs(a)-90*abs(z)", (0, 0)),
        (format_spike("z", 0, 0.01, 30), (0, 0)),
        (format_spike("z", 0, 1e-5, 10), (0, 0)),
        (format_spike("z", 0.09, 1e-4), (0, 0.09)),
        (format_spike("a", -0.02, 0.003, 300), (-0.02, 0)),
        (format_spike("a", 0, 1e-3, 10) + "+" + format_spike("z", 0, 1e-3, 10), (0, 0)),
        ("-log(1e-8+a**2)-log(1e-8+z**2)", (0, 0)),
    ],
)
def test_regression_matches_grid(prior, locations):
    data, grid = create_logit_problem(20, prior, locations)
    assert_matches_grid("logit", data, grid, [0.02, 0.03], 0.05, 1e-3, formula=FORMULA, prior=prior)


@pytest.mark.parametrize(
    ("prior", "location"),
    [("-20*abs(a)-20*abs(z)", 0), (format_spike("z", 0.08, 0.006, 100), 0.08)],
)
def test_surrogate_is_rejected_where_the_prior_differs_from_its_series(prior, location):
    data, grid = create_logit_problem(2000, prior, (0, location))
    options = {"metric": "tv", "approx": "laplace", "marginal": "joint"}
    fit = bb.compare("logit", data, formula=FORMULA, prior=prior, **options)
    expected = grid.compute_expected(fit.rows[0], fit, None, None)
    assert expected > 0.01
    assert fit.rows[0]["value"] == pytest.approx(expected, rel=0.015)
    assert fit._posterior.first_surrogate.tv_error_estimate[0] > expected / 2


def test_surrogate_is_used_under_a_smooth_expression_prior():
    data, _ = create_logit_problem(2000, prior := "-log(1+a**2)-z**4", (0, 0))
    options = {"metric": "tv", "approx": "laplace", "marginal": "joint"}
    fit = bb.compare("logit", data, formula=FORMULA, prior=prior, **options)
    assert fit._posterior.first_surrogate.tv_error_estimate[0] < 1e-6


def test_two_spikes_in_one_coordinate_get_a_status():
    prior = format_spike("z", 0.02, 1e-5) + "+" + format_spike("z", 0.05, 1e-5)
    data, _ = create_logit_problem(20, prior, (0, 0))
    fit = bb.compare("logit", data, formula=FORMULA, prior=prior, metric="mean", approx="laplace")
    assert {row["cause"] for row in fit.rows} <= {"unconverged", "several-modes"}


@pytest.mark.parametrize(
    ("prior", "location"),
    [("-8*abs(shape-2.1)-rate", 2.1), (format_spike("shape", 1.9, 1e-4, 20) + "-rate", 1.9)],
)
def test_gamma_matches_grid(prior, location):
    x = np.random.default_rng(0).gamma(2.0, 1.0, 1000)

    def compute_log_posterior(shape, rate):
        log_values = len(x) * (shape * np.log(rate) - special.gammaln(shape)) - rate * x.sum()
        return log_values + shape * np.log(x).sum() + eval(prior, FUNCTIONS | locals())

    axes = create_axis(1.4, 2.7, location, 500), np.linspace(0.6, 1.5, 800)
    grid = DenseGrid(compute_log_posterior, *axes)
    assert_matches_grid("gamma", x, grid, [2.0, 1.0], 0.12, 1e-3, prior=prior)


@pytest.mark.parametrize(
    ("penalty", "prior", "location"),
    [
        ("0", "-20*abs(m)", 0),
        ("0", "-200*abs(m-0.02)", 0.02),
        ("0", format_spike("m", 0.1, 1e-5), 0.1),
        ("0", format_spike("m", -0.04, 1e-4, 300), -0.04),
        ("0", "-log(1e-12+(m-0.15)**2)", 0.15),
        ("0.02*abs(m-0.06)", "-m**2", 0.06),
    ],
)
def test_one_parameter_model_matches_grid(penalty, prior, location):
    x = 0.03 + stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    model = bb.Model(parameters={"m": "real"}, loglik=f"-(x-m)**2/2-{penalty}", theta0=0.0)

    def compute_log_posterior(m):
        log_values = -len(x) * ((x.mean() - m) ** 2 / 2 + eval(penalty, FUNCTIONS | {"m": m}))
        return log_values + eval(prior, FUNCTIONS | {"m": m})

    grid = DenseGrid(compute_log_posterior, create_axis(-0.3, 0.4, location, 100_000))
    assert_matches_grid(model, x, grid, [0.0], 0.05, 1e-4, prior=prior)


@pytest.mark.parametrize("n", [11, 201])
def test_likelihood_with_a_kink_at_each_observation_matches_grid(n):
    x = np.random.default_rng(0).laplace(size=n)
    model = bb.Model(parameters={"m": "real"}, loglik="-abs(x-m)", theta0=0.0)
    edges = np.median(x) + np.linspace(-25, 25, 100_001) / np.sqrt(n)
    grid = DenseGrid(lambda m: -sum(abs(value - m) for value in x) - m**2 / 50, edges)
    assert_matches_grid(model, x, grid, [0.0], 0.2, 1e-5, prior="normal(0,5)")
    options = {"metric": "lower,upper", "approx": "laplace", "interval": "highest-density"}
    fit = bb.compare(model, x, prior="normal(0,5)", **options)
    order = np.argsort(-grid.masses)
    inside = grid.points[0][order[grid.masses[order].cumsum() < 0.95]]
    bounds = [row["value"] for row in fit.rows if row["approx"] == "posterior"]
    assert bounds == pytest.approx([inside.min(), inside.max()], abs=2 * (edges[1] - edges[0]))


def test_study_under_a_spike_prior_computes_every_replicate():
    prior = format_spike("x2", 0, 1e-3, 100)
    options = {"theta0": (0.3, 0.7, 0.0), "n": [50, 100], "replicates": 6, "approx": "skew-modal"}
    result = bb.rates("logit", prior=prior, **options)
    assert result.to_frame()["mean"].between(0.02, 1).all()
    assert not result.to_frame()["excluded"].any()
