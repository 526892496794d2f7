"""The multistart search for the highest mode of multimodal posteriors."""

import itertools

import numpy as np
import pytest
from scipy import optimize, stats

import bvmbench as bb
from bvmbench.core.status import Status
from bvmbench.generators.base import DatasetBatch
from bvmbench.models.base import PosteriorConfig
from bvmbench.parsing.priors import parse_prior

from ..references import get_value
from .helpers import fit_observations

CAUCHY_LINE = bb.Model({"a": "real", "b": "real"}, "-log(1 + (x - a - b*z)^2)", covariates=["z"])


def simulate_clusters(rng):
    sizes = rng.integers(1, 30, rng.integers(2, 4))
    centers = rng.normal(size=len(sizes)) * 10 ** rng.uniform(0.5, 4)
    return np.repeat(centers, sizes) + rng.normal(size=sizes.sum())


@pytest.mark.parametrize("degrees", [1, 3])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_dominant_mode_of_clusters_matches_a_grid(degrees, scale):
    model = bb.Model({"m": "real"}, f"-{(degrees + 1) / 2}*log(1 + ((x - m)/{scale})^2/{degrees})")
    rng = np.random.default_rng(degrees)
    for _ in range(8):
        x = simulate_clusters(rng)
        grid = (x[:, None] + np.linspace(-2, 2, 81)).ravel()
        batch = fit_observations(model, f"normal(0,{1e4 * scale})", x * scale)
        points = np.append(grid, [batch.center[0, 0] / scale, batch.mle[0, 0] / scale])
        likelihood = stats.t.logpdf(x[:, None] - points, degrees).sum(axis=0)
        posterior = likelihood - points**2 / 2e8
        assert posterior[-2] > posterior.max() - 1e-6
        assert likelihood[-1] > likelihood.max() - 1e-6


@pytest.mark.parametrize("seed", range(12))
def test_dominant_mode_of_a_cauchy_regression_matches_all_pairs(seed):
    rng = np.random.default_rng(seed)
    z, lines = rng.normal(size=24), rng.normal(size=(3, 2)) * 10 ** rng.uniform(1, 3)
    a, b = lines[rng.integers(0, 3, 24)].T
    x = a + b * z + rng.standard_cauchy(24)

    def compute_loss(theta):
        return np.log1p((x - theta[0] - theta[1] * z) ** 2).sum() + theta @ theta / 2e6

    pairs = map(list, itertools.combinations(range(24), 2))
    starts = sorted((np.polyfit(z[pair], x[pair], 1)[::-1] for pair in pairs), key=compute_loss)
    expected = min(optimize.minimize(compute_loss, start).fun for start in starts[:10])
    batch = fit_observations(CAUCHY_LINE, "normal(0,1000)", z, x)
    assert compute_loss(batch.center[0]) < expected + 1e-6


@pytest.mark.parametrize("centers", [(300, 420), (-1e6, 2e6), (0, 8)])
def test_mixture_components_are_found_far_from_the_origin(centers):
    model = bb.Model({"a": "real", "b": "real"}, "log(0.3*exp(-(x-a)^2/2) + 0.7*exp(-(x-b)^2/2))")
    x = np.random.default_rng(0).normal(np.repeat(centers, [30, 70]))
    batch = fit_observations(model, "normal(0,1e7)", x)
    assert batch.status[0] == Status.NONE
    np.testing.assert_allclose(batch.center[0], [x[:30].mean(), x[30:].mean()], rtol=0, atol=0.01)


@pytest.mark.parametrize("gap", [6, 30, 3e3, 1e5])
def test_distant_secondary_mode_is_integrated_or_reported(gap):
    noise = np.random.default_rng(0).normal(size=20)
    x = np.append(noise, gap - noise)
    model = bb.Model({"m": "real"}, "-2*log(1 + (x - m)^2/3)")
    fit = bb.compare(model, x, prior="flat", metric="mean", approx="laplace")
    row = next(row for row in fit.rows if row["approx"] == "posterior")
    assert row["cause"] in ("unconverged", "several-modes") or get_value(
        fit, "mean", "posterior"
    ) == pytest.approx(gap / 2, rel=1e-4)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e12])
def test_weibull_mode_depends_on_neither_units_nor_default_theta0(scale):
    x = np.random.default_rng(0).weibull(4, 50)
    shape, _, expected_scale = stats.weibull_min.fit(x, floc=0)
    estimates = []
    for theta0 in [(1, 1), (200, 1e-20)]:
        loglik = "log(k/s) + (k - 1)*log(x/s) - (x/s)^k"
        model = bb.Model({"k": "positive", "s": "positive"}, loglik, theta0=theta0)
        estimates.append(fit_observations(model, "flat", x * scale).mode[0])
    np.testing.assert_array_equal(*estimates)
    np.testing.assert_allclose(estimates[0], [shape, expected_scale * scale], rtol=1e-4)


def test_simulated_search_leaves_theta0_under_a_misspecified_truth():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(10, 100))
    x = rng.normal(size=z.shape) + (50 + 30 * z) * (np.arange(100) % 3 > 0)
    sample = DatasetBatch(np.stack([z, x], axis=1), np.ones((10, 2, 2)))
    prior = parse_prior(CAUCHY_LINE, "normal(0,1000)")
    with np.errstate(all="ignore"):
        batch = PosteriorConfig(CAUCHY_LINE, prior, (0, 0), 1e-2, object()).build_posterior(
            100, sample
        )
    np.testing.assert_allclose(batch.center, [[50, 30]] * 10, atol=0.7)


@pytest.mark.parametrize("origin", [0, 100, 2000, -1.7e9])
@pytest.mark.parametrize("has_free_width", [False, True])
def test_location_in_a_covariate_is_equivariant(origin, has_free_width):
    t = np.linspace(0, 10, 40)

    def compute_curve(t, c, s=0.7):
        return 20 * np.exp(-(((t - c) / s) ** 2) / 2)

    x = compute_curve(t, 6) + np.random.default_rng(0).normal(size=40)
    expected = optimize.curve_fit(compute_curve, t, x, [6, 0.7][: 1 + has_free_width])[0]
    parameters = {"c": "real"} | ({"s": "positive"} if has_free_width else {})
    loglik = f"-(x - 20*exp(-((t - c)/{'s' if has_free_width else 0.7})^2/2))^2/2"
    prior = "c=normal(0,1e10)" + ",s=exponential(0.01)" * has_free_width
    batch = fit_observations(bb.Model(parameters, loglik, covariates=["t"]), prior, t + origin, x)
    assert batch.status[0] == batch.mode_status[0] == batch.mle_status[0] == Status.NONE
    for estimate in (batch.mode[0], batch.mle[0]):
        np.testing.assert_allclose(estimate - [origin, 0][: len(expected)], expected, atol=1e-4)


@pytest.mark.parametrize("frequency", [0.5, 2, 5, 9])
@pytest.mark.parametrize("duration", [10, 100])
@pytest.mark.parametrize("has_free_amplitude", [False, True])
def test_dominant_frequency_matches_a_grid(frequency, duration, has_free_amplitude):
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, duration, 60))
    x = 3 * np.sin(frequency * t) + rng.normal(size=60)
    grid = np.linspace(1e-3, 30, 30_000)
    sines = np.sin(np.outer(grid, t))
    a = ((sines @ x - 0.2) / (sines**2).sum(axis=1)).clip(0) if has_free_amplitude else 0 * grid + 3
    expected = grid[(((x - a[:, None] * sines) ** 2).sum(axis=1) + 0.4 * (grid + a)).argmin()]
    parameters = {"w": "positive"} | ({"a": "positive"} if has_free_amplitude else {})
    loglik = f"-(x - {'a' if has_free_amplitude else 3}*sin(w*t))^2/2"
    batch = fit_observations(
        bb.Model(parameters, loglik, covariates=["t"]), "exponential(0.2)", t, x
    )
    assert batch.status[0] == Status.NONE
    assert batch.mode[0, 0] == pytest.approx(expected, abs=2e-3)
