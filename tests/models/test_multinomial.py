"""The multinomial model, against closed forms and exact draws of its Dirichlet posterior."""

import numpy as np
import pytest
from scipy import stats

import bvmbench as bb
from benchmarks.dirichlet_calibration import (
    compute_oracle,
    draw_counts,
    estimate_joint_tv,
    measure_z_scores,
)


@pytest.mark.parametrize(("dim", "trial_count"), [(3, 3), (8, 3), (64, 3)])
def test_stated_errors_cover_the_oracle(dim, trial_count):
    counts = draw_counts(dim, min(0.3, dim / 30))
    scores = measure_z_scores(counts, compute_oracle(counts, 30_000), trial_count)
    assert abs(scores).max() < 4
    assert np.sqrt(np.mean(scores**2)) < 1.5


def test_finest_rule_is_repeated_where_memory_limits_the_nodes(monkeypatch):
    for module in ("evaluation.importance", "numerics.cubature.stratified"):
        monkeypatch.setattr(f"bvmbench.{module}.get_max_stratified_level", lambda dim: 0)
    counts = draw_counts(40, 0.2)
    expected, oracle_error = estimate_joint_tv(counts, 100_000)[0]
    options = {"approx": "laplace", "metric": "tv", "marginal": "joint"}
    (row,) = bb.compare("multinomial", sum=counts, **options).rows
    assert row["error"] <= 0.01 * row["value"]
    assert abs(row["value"] - expected) < 3 * np.hypot(row["error"], oracle_error)


@pytest.mark.parametrize(("prior", "concentration"), [("dirichlet(3)", 3), ("jeffreys", 0.5)])
def test_marginals_are_beta(prior, concentration):
    counts = np.array([7, 15, 30])
    fit = bb.compare("multinomial", sum=counts, prior=prior, metric="mean,upper", approx=[])
    shapes = counts + concentration
    marginals = stats.beta(shapes[:2], shapes.sum() - shapes[:2])
    expected = [*marginals.mean(), *marginals.ppf(0.975)]
    np.testing.assert_allclose([row["value"] for row in fit.rows], expected, rtol=2e-3)
    np.testing.assert_allclose(fit.mode, (shapes[:2] - 1) / (shapes.sum() - 3), rtol=1e-14)


def test_wald_equals_laplace_under_the_flat_prior_at_large_n():
    options = {"approx": "laplace,wald", "metric": "tv", "marginal": "joint"}
    small, large = (
        [row["value"] for row in bb.compare("multinomial", sum=n * np.arange(1, 4), **options).rows]
        for n in (10**5, 10**11)
    )
    np.testing.assert_allclose([*small, *1000 * np.array(large)], small[0], rtol=0.01)


@pytest.mark.parametrize("counts", [[0, 5, 3], [5, 3, 0]])
def test_empty_category_puts_the_mode_on_the_boundary(counts):
    rows = bb.compare(
        "multinomial", sum=counts, approx="laplace", metric="tv", marginal="joint"
    ).rows
    assert [row["cause"] for row in rows] == ["mode-on-boundary"]


def test_column_of_categories_is_counted():
    data = {"color": ["red", "blue", "red", "green"], "count": [3, 5, 4, 9]}
    fit = bb.compare("multinomial", data, weights="count", metric="mean", approx=[])
    assert (fit.settings["sum"], fit.settings["n"]) == ([5, 9, 7], 21)
    assert "blue, green, red" in repr(fit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sum": [3]}, "from 2 to 1,001 categories"),
        ({"sum": [3, -1]}, "at least 0"),
        ({"n": 7}, "total of the counts, 12"),
        ({"prior": "normal(0,1)"}, "dirichlet"),
        ({"prior": "dirichlet(0)"}, "dirichlet"),
        ({"theta0": (0.6, 0.5)}, "sum must be below 1"),
        ({"approx": "variational"}, "support is bounded"),
    ],
)
def test_invalid_input_is_refused(options, message):
    with pytest.raises(bb.InputError, match=message):
        bb.compare("multinomial", **{"sum": [3, 4, 5]} | options)


def test_many_parameters_print_the_worst_few():
    counts = np.full(41, 4000)
    counts[17] = 400
    fit = bb.compare("multinomial", sum=counts, approx="laplace", metric="tv")
    text = repr(fit)
    assert len(fit.rows) == 41
    assert text.count("Marginal theta") == 5
    assert text.split("Marginal ")[1].startswith("theta18")
    assert len(text.splitlines()) < 70
