"""The sampled reference posterior, against the Dirichlet distribution and the other methods."""

import numpy as np
import pytest
from scipy import special, stats

import bvmbench as bb
from bvmbench.core.status import Estimate, Status
from bvmbench.evaluation.sampling import complete_estimates
from bvmbench.numerics.cubature.proposals import Proposal
from bvmbench.posteriors.sampled import SampledPosterior
from bvmbench.posteriors.whitened_density import WhitenedPosterior

COUNTS = np.random.default_rng(0).poisson(4, 41) + 2
DIRICHLET = stats.dirichlet(COUNTS + 1)
FIRST = stats.beta(COUNTS[0] + 1, COUNTS[1:].sum() + 40)


def simulate_columns(dim, n, strength=2.0):
    rng = np.random.default_rng([dim, n])
    covariates = rng.normal(size=(dim - 1, n))
    eta = rng.normal(0, strength / dim**0.5, dim - 1) @ covariates
    columns = {f"x{j}": column for j, column in enumerate(covariates)}
    return columns | {"y": (rng.random(n) < special.expit(eta)).astype(int)}


def compare_regression(columns, model="logit", **options):
    defaults = {"formula": "y ~ .", "prior": "normal(0,2)", "approx": "laplace", "metric": "tv"}
    return bb.compare(model, columns, **defaults | options)


def get_row(comparison, metric, approx, marginal=None):
    key = metric, approx, marginal and [marginal]
    rows = comparison.rows
    return next(row for row in rows if (row["metric"], row["approx"], row["marginal"]) == key)


def assert_covers(row, expected, max_error):
    assert 0 < row["error"] < max_error
    assert row["value"] == pytest.approx(expected, abs=4 * row["error"])


@pytest.fixture(scope="module")
def multinomial():
    metric = "tv,hellinger,kl,kolmogorov,wasserstein,mean,variance,lower,mean-error,contraction"
    options = {"approx": "laplace,skew-symmetric", "marginal": ["joint", "theta1"], "radius": 0.04}
    options |= {"theta0": np.full(40, 1 / 41), "tolerance": 0.02}
    return bb.compare("multinomial", sum=COUNTS, metric=metric + ",tail", **options)


def test_reference_reports_its_diagnostics(multinomial):
    reference = multinomial.settings["reference"]
    assert reference["method"] == "hmc"
    assert reference["min_ess"] > 10_000 and 1 < reference["max_rhat"] < 1.01


@pytest.mark.parametrize("name", ["laplace", "skew-symmetric"])
def test_joint_distances_match_independent_dirichlet_draws(multinomial, name):
    draws = DIRICHLET.rvs(100_000, random_state=1)
    log_ratios = multinomial.approximations[name].logpdf(draws[:, :-1]) - DIRICHLET.logpdf(draws.T)
    tv = np.maximum(1 - np.exp(log_ratios), 0).mean()
    assert_covers(get_row(multinomial, "tv", name), tv, 0.006)
    hellinger = np.sqrt(1 - np.exp(log_ratios / 2).mean())
    assert_covers(get_row(multinomial, "hellinger", name), hellinger, 0.01)
    assert_covers(get_row(multinomial, "kl", name), -log_ratios.mean(), 0.04)


def test_marginal_metrics_match_the_beta_distribution(multinomial):
    laplace = multinomial.approximations["laplace"].marginal(0)
    x, step = np.linspace(-0.05, 0.15, 20_001, retstep=True)
    p, q, cdf_gaps = FIRST.pdf(x), laplace.pdf(x), abs(FIRST.cdf(x) - laplace.cdf(x))
    expected = {
        ("tv", "laplace"): abs(p - q).sum() * step / 2,
        ("hellinger", "laplace"): np.sqrt(1 - np.sqrt(p * q).sum() * step),
        ("kl", "laplace"): special.rel_entr(p, q).sum() * step,
        ("kolmogorov", "laplace"): cdf_gaps.max(),
        ("wasserstein", "laplace"): cdf_gaps.sum() * step,
        ("mean", "posterior"): FIRST.mean(),
        ("variance", "posterior"): FIRST.var(),
        ("lower", "posterior"): FIRST.ppf(0.025),
    }
    for key, value in expected.items():
        assert_covers(get_row(multinomial, *key, "theta1"), value, 0.2 * value)


def test_joint_summaries_match_the_dirichlet_distribution(multinomial):
    gap = multinomial.mode - DIRICHLET.mean()[:-1]
    mean_error = np.sqrt(gap @ np.linalg.solve(DIRICHLET.cov()[:-1, :-1], gap))
    assert_covers(get_row(multinomial, "mean-error", "laplace"), mean_error, 0.02)
    radii = np.linalg.norm(DIRICHLET.rvs(200_000, random_state=2)[:, :-1] - 1 / 41, axis=1)
    assert_covers(get_row(multinomial, "contraction", "posterior"), np.quantile(radii, 0.95), 1e-3)
    assert (radii < 0.04).mean() < 1e-3  # too few draws inside the radius to resolve the odds
    assert get_row(multinomial, "tail", "posterior")["cause"] == "unconverged"


def test_sampled_posterior_has_draws_marginals_and_figure_densities(multinomial):
    posterior, x = multinomial.posterior, FIRST.ppf([0.05, 0.5, 0.95])
    draws = posterior.rvs(2000, random_state=0)
    assert draws.shape == (2000, 40) and stats.kstest(draws[:, 0], FIRST.cdf).pvalue > 1e-3
    expected = DIRICHLET.logpdf(draws[:3].T)
    assert np.diff(posterior.logpdf(draws[:3])) == pytest.approx(np.diff(expected))
    assert posterior.marginal("theta1").cdf(x) == pytest.approx([0.05, 0.5, 0.95], abs=0.012)
    assert posterior.marginal(0).pdf(x) == pytest.approx(FIRST.pdf(x), rel=0.08)
    with pytest.raises(bb.InputError, match="one coordinate only"):
        posterior.marginal([0, 1]).logpdf(draws[0, :2])
    grids = multinomial.density_grids
    expected = FIRST.pdf(grids.grids[0,][0])
    assert grids.densities[0,]["posterior"] == pytest.approx(expected, abs=0.05 * expected.max())


def test_sampler_agrees_with_importance_sampling_where_both_apply():
    metric, options = "tv,kl,mean-error,covariance-error,predictive-error", {"tolerance": 0.02}
    comparison = compare_regression(simulate_columns(32, 500), metric=metric, **options)
    assert comparison.settings["reference"] == {"method": "importance-sampling"}
    unconverged = np.zeros((2, 1)), np.array([Status.UNCONVERGED], np.uint8)
    view = SampledPosterior(comparison._posterior, 0)
    for curve, row in zip(comparison._config.curves, comparison.rows, strict=True):
        estimates = {curve.request: Estimate(*unconverged)}
        complete_estimates(view, estimates)
        value, error = estimates[curve.request].columns[0, 0], estimates[curve.request].error[0, 0]
        assert error < (0.01 if row["marginal"] else 0.05 * value)
        assert value == pytest.approx(row["value"], abs=4 * np.hypot(error, row["error"]))


def test_results_do_not_depend_on_the_threads():
    columns, options = simulate_columns(32, 50), {"metric": "tv,mean-error"}
    first, second = (compare_regression(columns, threads=count, **options) for count in (1, 2))
    assert first.settings["reference"]["method"] == "hmc"
    assert first.rows == second.rows and first.settings == second.settings
    design = np.vstack([np.ones(50), *list(columns.values())[:-1]])
    expected = special.expit(first.posterior.rvs(20_000, random_state=0) @ design).mean(axis=0)
    assert first.predictive["posterior"] == pytest.approx(expected, abs=0.01)


def test_resumed_study_equals_an_uninterrupted_one(tmp_path):
    options = {"dim": 32, "n": 70, "prior": "normal(0,2)", "approx": "laplace", "tolerance": 0.03}
    bb.rates("logit", **options, replicates=2, out=tmp_path, threads=1)
    resumed = bb.rates("logit", **options, replicates=3, out=tmp_path, threads=1)
    direct = bb.rates("logit", **options, replicates=3, threads=2)
    assert resumed.summary == direct.summary and 0.5 < direct.summary[0]["mean"] < 1
    assert bb.load(tmp_path).study["reference"] == direct.study["reference"]
    assert direct.study["reference"]["max_rhat"] < 1.01


def test_posterior_without_moments_is_unconverged(tmp_path):
    """Separated data under a Cauchy prior leave a tail that no chain explores."""
    columns = simulate_columns(32, 12)
    options = {"prior": "cauchy(0,2.5)", "metric": "tv,mean", "tolerance": 0.05, "out": tmp_path}
    comparison = compare_regression(columns, **options)
    assert comparison.settings["reference"]["max_rhat"] > 1.01
    assert get_row(comparison, "tv", "laplace")["cause"] == "unconverged"
    assert get_row(comparison, "mean", "posterior", "x0")["cause"] == "unconverged"
    assert any("the sampler did not converge" in note for note in comparison.settings["notes"])
    assert np.isnan(comparison.predictive["posterior"]).all()
    with pytest.raises(ArithmeticError, match="max_rhat"):
        comparison.posterior.rvs()


@pytest.mark.parametrize(
    ("model", "scale", "is_single"),
    [("logit", 1, True), ("probit", 1, True), ("poisson-regression", 1e12, False)],
)
def test_single_precision_is_used_only_where_it_agrees(model, scale, is_single):
    columns = simulate_columns(3, 40) | {"count": np.arange(40) % 3 + 1}
    columns["y"] = columns["y"] if is_single else (columns["y"] + 1) * scale
    formula = "y ~ x0 + offset(x1)"
    batch = compare_regression(columns, model, formula=formula, weights="count")._posterior
    density = WhitenedPosterior(batch, 0, Proposal(0 * batch.center, batch.factor, True))
    assert bool(density.single_gradient) == is_single


def test_posterior_of_a_closed_form_is_its_conjugate_distribution():
    comparison, exact = (
        bb.compare("poisson", n=4, sum=8, prior="gamma(2,1)"),
        stats.gamma(10, 0, 0.2),
    )
    assert comparison.settings["reference"] == {"method": "closed-form"}
    x = np.array([-1, 0.5, 2, 4])
    assert comparison.posterior.marginal(0).logpdf(x) == pytest.approx(exact.logpdf(x))
    assert stats.kstest(comparison.posterior.rvs(2000, random_state=0), exact.cdf).pvalue > 1e-3


@pytest.mark.parametrize("counts", [[3, 8], [3, 8, 5, 9], [4000 + 10 * j for j in range(34)]])
def test_posterior_of_each_integration_method_is_the_dirichlet_distribution(counts):
    posterior = bb.compare("multinomial", sum=counts, metric="tv", approx="laplace").posterior
    exact = stats.beta(counts[0] + 1, sum(counts[1:]) + len(counts) - 1)
    x, marginal = exact.ppf([0.05, 0.5, 0.95]), posterior.marginal(0)
    assert marginal.cdf(x) == pytest.approx([0.05, 0.5, 0.95], abs=3e-3)
    assert marginal.pdf(x) == pytest.approx(exact.pdf(x), rel=0.02)
    assert stats.kstest(marginal.rvs(2000, random_state=0), exact.cdf).pvalue > 1e-3
    if len(counts) > 3:
        pair = stats.dirichlet([counts[1] + 1, counts[0] + 1, sum(counts[2:]) + len(counts) - 2])
        point = pair.mean()[:2]
        assert posterior.marginal([1, 0]).pdf(point) == pytest.approx(pair.pdf(point), rel=0.03)


def test_discrete_posterior_has_no_distribution():
    comparison = bb.compare(
        "finite", [0, 1], distribution=["bernoulli(0.3)", "bernoulli(0.6)"], theta0=1
    )
    assert comparison.posterior is None
    assert comparison.settings["reference"] == {"method": "enumeration"}
