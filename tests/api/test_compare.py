"""`compare` for one-parameter models, given a sufficient statistic."""

import pytest

import bvmbench as bb


def get_values(comparison):
    return {(row["metric"], row["approx"]): row["value"] for row in comparison.to_dict()["rows"]}


def test_binomial_example_matches_reference():
    comparison = bb.compare("bernoulli", n=35, sum=10, theta0=0.3)
    assert comparison.mode == comparison.mle == [pytest.approx(10 / 35)]
    assert get_values(comparison)["tv", "bvm"] == pytest.approx(0.048744, abs=5e-7)
    assert get_values(comparison)["mean", "posterior"] == pytest.approx(11 / 37)
    assert all(0 <= row["error"] < 1e-8 for row in comparison.rows)


def test_compare_omits_bvm_without_theta0():
    subjects = {row["approx"] for row in bb.compare("poisson", n=5, sum=9).rows}
    assert not {"bvm", "skew-bvm"} & subjects
    with pytest.raises(bb.InputError, match="theta0"):
        bb.compare("poisson", n=5, sum=9, approx="bvm")


def test_undefined_row_has_cause():
    comparison = bb.compare("bernoulli", n=5, sum=0, metric="tv", approx="laplace")
    (row,) = comparison.rows
    assert (comparison.mode, row["value"], row["cause"]) == (None, None, "mode-on-boundary")
