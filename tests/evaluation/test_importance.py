"""Stratified importance sampling and the rest of the path for many parameters."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from threadpoolctl import threadpool_info, threadpool_limits

import bvmbench as bb
from benchmarks.product_oracle import ProductPosterior
from bvmbench.core.errors import InputError
from bvmbench.core.status import Status
from bvmbench.evaluation import importance, refinement
from bvmbench.evaluation.validation import create_batch_view
from bvmbench.generators import standard_designs
from bvmbench.parsing.selection import load_approximation
from bvmbench.parsing.study import StudyOptions, parse_study
from bvmbench.posteriors import inexact_newton, remainder_surrogate
from bvmbench.posteriors.numerical import NumericalPosterior
from bvmbench.study import memory


@pytest.fixture(autouse=True)
def ignore_floating_point_errors():
    with np.errstate(all="ignore"):
        yield


def simulate_problem(dim, n, model="logit", approx="laplace,skew-modal", **options):
    """Return the requests and the posterior batch of one simulated data set."""
    study = parse_study(StudyOptions(model=model, dim=dim, n=n, approx=approx, **options))
    requests = [curve.request for curve in study.build_curves()]
    data = study.processes[0].get_generator(n, False).draw_datasets(np.random.default_rng(0), 1)
    return requests, requests[0].config.build_posterior(n, data)


def estimate_values(requests, batch):
    """Return the values and the errors, with the shape (2, len(requests))."""
    estimates = refinement.evaluate_posterior(batch, requests).values()
    return np.array([(estimate.columns[0, 0], estimate.error[0, 0]) for estimate in estimates]).T


def build_distribution(name, batch):
    return load_approximation(name).build_distribution(create_batch_view(batch))


@pytest.mark.parametrize(("dim", "mean_count"), [(40, 40), (64, 2000)])
def test_errors_cover_the_exact_values_of_a_product_posterior(dim, mean_count):
    posterior = ProductPosterior(dim, mean_count)
    references = posterior.compute_references(2**17)
    results = np.array([posterior.estimate_values(list(references), seed) for seed in range(5)])
    scores = (results[:, 0] - list(references.values())) / results[:, 1]
    assert abs(scores).max() < 4 and np.mean(abs(scores) > 2) <= 0.125
    assert (results[:, 1, :4] < 0.04 * results[:, 0, :4]).all()


@pytest.mark.parametrize(
    ("dim", "n", "expected"), [(30, 10_000, [0.046, 0.0061]), (100, 20_000, [0.108, 0.023])]
)
def test_logit_distances_match_an_independent_program(dim, n, expected):
    result = bb.rates("logit", dim=dim, n=n, approx="laplace,skew-modal", replicates=6, threads=1)
    assert [row["mean"] for row in result.summary] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("model", ["probit", "poisson-regression"])
def test_importance_sampling_agrees_with_cubature(model, monkeypatch):
    problem = simulate_problem(12, 1000, model, "bvm,skew-bvm,skew-modal,skew-symmetric")
    values, errors = estimate_values(*problem)
    monkeypatch.setattr(refinement, "prefers_importance_sampling", lambda *_: False)
    expected, expected_errors = estimate_values(*problem)
    assert (values != expected).all()
    assert (abs(values - expected) < 3 * np.hypot(errors, expected_errors)).all()


def test_degenerate_weights_are_reported_and_small_dimensions_fall_back():
    requests, batch = simulate_problem(60, 150)
    for estimate in importance.evaluate_by_importance(batch, requests).values():
        assert estimate.status == Status.UNCONVERGED and np.isnan(estimate.columns).all()
    requests, batch = simulate_problem(12, 30, approx="laplace", tolerance=0.1)
    assert importance.evaluate_by_importance(batch, requests)[requests[0]].status
    assert 0.3 < estimate_values(requests, batch)[0, 0] < 1


@pytest.mark.parametrize("name", ["skew-modal", "skew-bvm"])
def test_directional_derivatives_match_tensors(name, monkeypatch):
    _, batch = simulate_problem(12, 500, "probit", prior="student-t(3,0,1)")
    points = batch.center + 0.1 * np.random.default_rng(0).normal(size=(1, 5, 12))
    expected = build_distribution(name, batch)
    monkeypatch.setattr(NumericalPosterior, "uses_tensors", False)
    actual = build_distribution(name, batch)
    assert isinstance(actual.w, bb.distributions.DirectionalCubic)
    assert actual.logpdf(points) == pytest.approx(expected.logpdf(points), abs=1e-4)
    for indices in ([1], [0, 2]) if name == "skew-modal" else ():
        logs = (q.marginal(indices).logpdf(points[:, :, indices]) for q in (actual, expected))
        assert np.allclose(*logs, atol=1e-6)


def test_gaussian_approximations_match_statsmodels():
    import statsmodels.api as sm

    _, batch = simulate_problem(50, 2000, prior="flat", tolerance=1e-6)
    observations = batch.datasets.observations[0]
    model = sm.Logit(observations[-1], observations[:-1].T)
    for name, cov_type in ("laplace", "nonrobust"), ("wald", "nonrobust"), ("sandwich", "HC0"):
        fit, gaussian = model.fit(disp=0, cov_type=cov_type), build_distribution(name, batch)
        assert np.allclose(gaussian.mean, fit.params, atol=1e-9)
        assert np.allclose(gaussian.covariance, fit.cov_params(), atol=1e-9)


@pytest.mark.parametrize("name", ["variational", "mean-field"])
def test_variational_gaussians_are_stationary(name):
    _, batch = simulate_problem(40, 600, prior="student-t(4,0,1)", tolerance=1e-3)
    gaussian, data = build_distribution(name, batch), batch.datasets.observations[0]
    design, mean, covariance = data[:-1], gaussian.mean[0], gaussian.covariance[0]
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    sd = np.sqrt(np.einsum("sn,st,tn->n", design, covariance, design))
    means, weights = special.expit(mean @ design + np.outer(nodes, sd)), weights / weights.sum()
    theta = mean + np.outer(nodes, np.sqrt(np.diag(covariance)))
    gradient = design @ (data[-1] - weights @ means) - weights @ (5 * theta / (4 + theta**2))
    precision = design * (weights @ (means * (1 - means))) @ design.T
    precision += np.diag(weights @ (5 * (4 - theta**2) / (4 + theta**2) ** 2))
    expected = np.linalg.inv(precision if name == "variational" else np.diag(np.diag(precision)))
    assert np.sqrt(gradient @ covariance @ gradient) < 1e-3
    assert np.allclose(covariance, expected, atol=1e-3 * covariance.max())


def test_marginals_of_a_skewed_distribution_match_its_draws():
    _, batch = simulate_problem(32, 400)
    distribution = build_distribution("skew-symmetric(ep)", batch).to_single(())
    draws = distribution.rvs(20_000, random_state=0)[:, 1]
    requests, _ = simulate_problem(
        32, 400, approx="skew-symmetric(ep)", metric="mean,variance", marginal="x1"
    )
    estimate = refinement.evaluate_posterior(batch, requests[1:2])[requests[1]]
    assert requests[1].subject == "skew-symmetric(ep)"
    assert abs(estimate.columns[0, 0] - draws.mean()) < 4 * stats.sem(draws)
    assert estimate.columns[1, 0] == pytest.approx(draws.var(), rel=0.04)


def test_inaccurate_single_precision_sums_are_replaced(monkeypatch):
    requests, batch = simulate_problem(40, 4000)
    expected, _ = estimate_values(requests, batch)
    sum_terms = remainder_surrogate.RemainderSums.sum_terms
    monkeypatch.setattr(
        remainder_surrogate.RemainderSums, "sum_terms", lambda *x: 1.1 * sum_terms(*x)
    )
    assert estimate_values(requests, batch)[0] == pytest.approx(expected, rel=2e-3)


def test_surrogate_evaluates_influential_rows_and_distant_points_exactly():
    _, batch = simulate_problem(40, 2000)
    observations = batch.datasets.observations.copy()
    observations[0, 1:-1, :5] *= 12
    datasets = replace(batch.datasets, observations=observations, is_observed=True)
    batch = replace(batch, datasets=datasets)
    surrogate = remainder_surrogate.RemainderSurrogate(batch, 0)
    assert {0, 1, 2, 3, 4} <= set(surrogate.remainders.exact_indices)
    h = batch.factor[0] @ np.random.default_rng(1).normal(size=(40, 6)) * [1, 1, 1, 3, 10, 100]
    values = surrogate.combine_terms(h, surrogate.remainders.sum_terms(h))
    expected = batch.evaluate_exact_log_density(np.zeros(2, int), np.array([h, -h]))
    assert abs(values - expected).max() < 1e-4


def test_inexact_newton_is_checked(monkeypatch):
    _, batch = simulate_problem(40, 4000)
    assert batch.has_laplace_factor[0]
    monkeypatch.setattr(inexact_newton, "_MAX_CURVATURE_ERROR", 1e-13)
    exact = replace(batch)
    assert not exact.has_laplace_factor[0]
    assert abs(exact.whitening[0] @ (batch.center - exact.center)[0]).max() < 1e-7
    assert abs(exact.whitening @ batch.covariance @ exact.whitening.mT - np.eye(40)).max() < 1e-4


def test_separated_data_have_no_mle():
    assert simulate_problem(40, 60)[1].mle_status == Status.NO_MLE


def test_regenerated_observations_equal_stored_ones(monkeypatch):
    approx = "bvm,skew-bvm,sandwich,ep,variational"
    requests, stored = simulate_problem(33, 1300, approx=approx, tolerance=0.1)
    monkeypatch.setattr(standard_designs, "_MAX_CACHED_VALUES", 0)
    monkeypatch.setattr(standard_designs, "MAX_SINGLE_PRECISION_VALUES", 20_000)  # one chunk
    regenerated_requests, batch = simulate_problem(33, 1300, approx=approx, tolerance=0.1)
    expected, observations = stored.datasets.observations, batch.datasets.observations
    assert not isinstance(observations, np.ndarray) and np.array_equal(observations, expected)
    indices = np.array([1299, 3, 600, 601])
    assert np.array_equal(observations[0][:-1, indices], expected[0][:-1, indices])
    values = estimate_values(regenerated_requests, batch)[0]
    assert values == pytest.approx(estimate_values(requests, stored)[0], rel=1e-5)
    covariates = expected[0, 1:-1]
    assert stats.kstest(covariates.ravel(), "norm").pvalue > 0.01
    for first, second in itertools.combinations(np.split(covariates[:, :1024], 4, axis=1), 2):
        assert abs(np.mean(first * second)) < 0.04 and abs(np.mean(first**2 * second**2) - 1) < 0.15


def test_results_do_not_depend_on_threads():
    def run_study(thread_count):
        return bb.rates("probit", dim=48, n=3000, replicates=4, threads=thread_count).summary

    with threadpool_limits(2):
        before, summary = threadpool_info(), run_study(2)
        assert threadpool_info()[: len(before)] == before
    assert summary == run_study(1)


def test_users_approximation_sees_one_blas_thread_and_can_be_skewed():
    @bb.approximation
    def at_mle(posterior):
        numpy_pools = [pool for pool in threadpool_info() if "numpy" in pool["filepath"]]
        assert all(pool["num_threads"] == 1 for pool in numpy_pools)
        return bb.Gaussian(posterior.mle, posterior.covariance)

    with threadpool_limits(2):
        result = bb.rates(
            "logit", dim=31, n=2000, replicates=2, approx=[at_mle, "skew-symmetric(at_mle)"]
        )
    base, skewed = (row["mean"] for row in result.summary)
    assert skewed < base / 2
    assert len(bb.replay(result, n=2000, index=1, approx=at_mle).rows) == 2


def test_skewed_base_in_one_dimension():
    options = {"n": 30, "sum": 6, "theta0": 0.3, "prior": "beta(2,2)", "metric": "tv"}
    approx = "skew-symmetric,skew-symmetric(laplace),skew-symmetric(bvm)"
    values = [row["value"] for row in bb.compare("bernoulli", approx=approx, **options).rows]
    x = np.linspace(-1, 1.4, 480_001)
    posterior = stats.beta.pdf(x, 8, 26)
    total = posterior + posterior[::-1]
    odds = np.where(total > 0, posterior / total, 0.5)
    expected = abs(2 * stats.norm.pdf(x, 0.2, 0.007**0.5) * odds - posterior).sum() * 2.5e-6
    assert values[1:] == pytest.approx([values[0], expected], rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 1001}, "1,?000"),
        ({"n": 10**7 + 1}, "10,000,000"),
        ({"approx": "skew-quartic"}, "fourth derivative tensor, so dim ≤ 30"),
        ({"approx": "skew-symmetric(skew-modal)"}, "must be a Gaussian"),
        ({"approx": "skew-symmetric(posterior)"}, "must be a Gaussian"),
        ({"prior": "double-exponential(0,1)"}, "smooth family"),
        ({"prior": "-x1**4"}, "smooth family"),
    ],
)
def test_requests_past_the_limits_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        bb.rates("logit", **{"dim": 40, "n": 1000} | options)


def test_memory_limits_the_threads_and_the_size(monkeypatch):
    study = parse_study(StudyOptions(model="logit", dim=1000, n=10**7))
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 9e9)
    assert memory.limit_thread_count(study, 16) == 2
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 3e9)
    with pytest.raises(InputError, match=r"n ≤ ([\d,]+) would fit") as error:
        bb.rates("logit", dim=1000, n=10**7)
    max_n = int(str(error.value).split("≤ ")[1].split()[0].replace(",", ""))
    assert memory.limit_thread_count(replace(study, sizes=(max_n,)), 16) == 1


def test_moment_errors_match_those_of_a_product_posterior():
    posterior = ProductPosterior(40, 100)
    columns = {f"x{j}": column for j, column in enumerate(posterior.design)}
    fit = bb.compare(
        "poisson-regression",
        columns | {"y": (y := posterior.counts)},
        formula="y ~ 0 + .",
        prior="flat",
        approx="laplace",
        metric="mean-error,covariance-error,predictive-error",
        tolerance=0.02,
    )
    variances = special.polygamma(1, y)
    expected = [
        np.linalg.norm((np.log(y) - special.digamma(y)) / np.sqrt(variances)),
        abs(1 / (y * variances) - 1).max(),
        np.mean(y * np.expm1(0.5 / y)),
    ]
    for row, value in zip(fit.rows, expected, strict=True):
        assert abs(row["value"] - value) < 3 * row["error"] < 0.15 * value


def test_observed_design_that_exceeds_memory_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 1.404e9)
    data = {"y": np.arange(2000) % 2, "group": np.arange(2000) % 99}
    with pytest.raises(InputError, match="limit is 50 parameters for 2,000 rows to fit in memory"):
        bb.compare("logit", data, formula="y ~ C(group)", prior="normal(0,1)")


def test_regenerated_observations_serve_users_functions_and_fallbacks(monkeypatch):
    @bb.approximation
    def from_data(posterior):
        assert posterior.data["X"].shape[1:] == (600, 31)
        return bb.Gaussian(posterior.mode, posterior.covariance)

    monkeypatch.setattr(standard_designs, "_MAX_CACHED_VALUES", 0)
    options = {"dim": 31, "n": 600, "replicates": 2, "tolerance": 0.1, "prior": "cauchy(0,2)"}
    result = bb.rates("logit", approx=[from_data, "laplace"], **options)
    assert result.summary[0]["mean"] == pytest.approx(result.summary[1]["mean"], rel=1e-6)
    assert bb.replay(result, n=600, index=0, approx=from_data).data[0]["data"]["X"].shape == (
        600,
        31,
    )
    assert simulate_problem(40, 60)[1].mle_status == Status.NO_MLE
    options |= {"n": 70, "prior": None}  # the reference sampler takes over
    assert 0.5 < bb.rates("logit", approx="laplace", **options).summary[0]["mean"] <= 1
