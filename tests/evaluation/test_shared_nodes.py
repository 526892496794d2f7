"""Marginals from shared nodes, against closed forms, dense grids and nested integration."""

import numpy as np
import pytest
from scipy import special, stats

import bvmbench as bb
from benchmarks.compare_sweep import simulate_columns
from bvmbench.core.status import Status
from bvmbench.evaluation import observed, shared_nodes


@pytest.fixture
def sampled(monkeypatch):
    """The estimates that the shared nodes returned, by request."""
    estimates, compute = {}, shared_nodes.SharedNodeEvaluation.compute_estimates

    def record_estimates(evaluation, requests):
        estimates.update(computed := compute(evaluation, requests))
        return computed

    monkeypatch.setattr(shared_nodes.SharedNodeEvaluation, "compute_estimates", record_estimates)
    return estimates


def compare_logit(columns, prior="normal(0,5)", **options):
    return bb.compare("logit", columns, formula="y ~ .", prior=prior, threads=1, **options)


def compute_layout_scores(totals, rows_per_group):
    """Return (value − truth) / error in a one-way Poisson layout with a flat prior.

    The groups' rates are independent and gamma, so a contrast is the logit of a beta variable.
    """
    groups = np.repeat(np.arange(len(totals)), rows_per_group)
    columns = {f"x{j}": (groups == j) * 1.0 for j in range(1, len(totals))}
    columns["y"] = (np.arange(len(groups)) % rows_per_group == 0) * totals[groups]
    options = {"formula": "y ~ .", "prior": "flat", "approx": "laplace,skew-modal", "threads": 1}
    fit, scores = bb.compare("poisson-regression", columns, **options), []
    x = np.linspace(-20, 20, 40_001)
    for row in fit.rows:
        if row["marginal"] not in [[name] for name in fit.parameters[1:]]:
            continue
        a, b = totals[fit.parameters.index(row["marginal"][0])], totals[0]
        if row["metric"] == "tv":
            theta = np.log(a / b) + np.sqrt(1 / a + 1 / b) * x
            exact = np.exp(a * theta - (a + b) * np.logaddexp(0, theta) - special.betaln(a, b))
            approximate = fit.approximations[row["approx"]].marginal(row["marginal"]).pdf(theta)
            expected = np.trapezoid(abs(exact - approximate), theta) / 2
        elif row["approx"] == "posterior":
            lower, upper = special.logit(stats.beta.interval(0.95, a, b))
            mean = special.digamma(a) - special.digamma(b)
            expected = {"mean": mean, "lower": lower, "upper": upper}[row["metric"]]
        else:
            continue
        scores.append((row["value"] - expected) / row["error"])
    return scores


def test_stated_errors_cover_the_closed_form(sampled):
    rng, scores = np.random.default_rng(0), []
    for dim, mean_count, rows_per_group in [
        (4, 1, 1),
        (5, 3, 30),
        (6, 8, 1),
        (7, 30, 20),
        (8, 300, 1),
        (9, 10**4, 1),
        (11, 20, 10),
        (14, 50, 1),
    ]:
        scores += compute_layout_scores(1.0 + rng.poisson(mean_count, dim), rows_per_group)
    assert len(sampled) > len(scores) / 2 > 100
    assert np.mean(np.abs(scores) > 2) < 0.1
    assert np.max(np.abs(scores)) < 4.5
    assert np.std(scores) > 0.5


@pytest.mark.parametrize("design", ["normal", "separated"])
def test_sampled_marginals_match_nested_integration(design, sampled, monkeypatch):
    """For p = 3 the nested rules are deterministic, and are tested against dense grids."""
    columns = simulate_columns("logit", 24, 3, design)
    options = {"approx": "laplace,skew-modal,skew-symmetric", "metric": "tv,variance,width"}
    options |= {"marginal": ["all", "x1,x2"], "tolerance": 0.01}
    nested = compare_logit(columns, **options).rows
    assert not sampled
    monkeypatch.setattr(observed, "_MAX_GRID_DIM", 2)
    scores = [
        (row["value"] - expected["value"]) / np.hypot(row["error"], expected["error"])
        for row, expected in zip(compare_logit(columns, **options).rows, nested, strict=True)
    ]
    assert len(sampled) == 24
    assert np.max(np.abs(scores)) < 3.5


def test_values_depend_on_neither_threads_nor_other_requests():
    columns = simulate_columns("logit", 120, 5)
    rows = bb.compare("logit", columns, formula="y ~ .", prior="normal(0,5)", threads=2).rows
    (row,) = compare_logit(columns, metric="tv", approx="skew-modal", marginal="x2").rows
    (expected,) = [other for other in rows if all(other[k] == row[k] for k in list(row)[:3])]
    assert row["value"] == pytest.approx(expected["value"], rel=1e-9)


def test_polynomial_tails_are_not_sampled(sampled, monkeypatch):
    def reject_requests(batch, requests):
        raise NotImplementedError("nested integration")

    monkeypatch.setattr(observed, "evaluate_posterior", reject_requests)
    columns = simulate_columns("logit", 30, 4, "separated")
    options = {"metric": "lower", "approx": [], "marginal": "x3", "tolerance": 0.1}
    with pytest.raises(NotImplementedError, match="nested integration"):
        compare_logit(columns, "cauchy(0,2.5)", **options)
    compare_logit(columns, **options)
    assert sampled


def test_marginal_narrower_than_the_bins_is_not_sampled(sampled):
    @bb.approximation
    def narrow(posterior):
        return bb.Gaussian(posterior.mode, posterior.covariance * 1e-5)

    columns = simulate_columns("logit", 60, 4)
    (row,) = compare_logit(columns, metric="tv", approx=narrow, marginal="x1").rows
    assert not sampled
    assert 0.98 < row["value"] < 0.995


def test_work_limit_gives_unconverged_or_the_absolute_tolerance(sampled, monkeypatch):
    monkeypatch.setattr(shared_nodes, "_RELATIVE_NANOSECONDS_PER_PARAMETER", 1.0)
    monkeypatch.setattr(shared_nodes, "_MAX_NANOSECONDS", 1.0)
    options = {"metric": "tv", "approx": "skew-modal", "marginal": "x1"}
    compare_logit(simulate_columns("logit", 600, 8, "separated"), **options)
    assert [estimate.status[0] for estimate in sampled.values()] == [Status.UNCONVERGED]
    (row,) = compare_logit(simulate_columns("logit", 200, 16), **options).rows
    assert 0.01 * row["value"] < row["error"] < 1e-3
