"""The envelope check and the log power, on synthetic curves."""

import numpy as np
import pytest

from bvmbench.analysis.series import Series
from bvmbench.analysis.verdicts import RateExpectation, judge_power_law

SIZES = np.geomspace(10, 1e6, 16).round()


def compute_verdict_row(n, values, relative_error=0.0, dim=1, seed=0):
    noisy = values * np.exp(relative_error * np.random.default_rng(seed).normal(size=len(n)))
    series = Series(n, noisy, relative_error * noisy, 0 * n, np.full(len(n), ""))
    return judge_power_law(series, RateExpectation(-1.0, envelope_dim=dim))


@pytest.mark.parametrize("relative_error", [0.0, 0.001, 0.003])
@pytest.mark.parametrize(("log_power", "dim"), [(3.5, 1), (2.0, 1), (4.5, 3)])
def test_log_factor_within_bound_agrees(log_power, dim, relative_error):
    row = compute_verdict_row(SIZES, np.log(SIZES) ** log_power / SIZES / 50, relative_error, dim)
    assert (row["verdict"], row["envelope_holds"]) == ("agrees", True)
    assert row["log_power_low"] <= log_power <= row["log_power_high"] < log_power + 0.3
    assert row["low"] <= -1 <= row["high"]


@pytest.mark.parametrize("dim", [1, 3, 30])
@pytest.mark.parametrize("largest_size", [1e3, 2e4, 1e6])
@pytest.mark.parametrize("relative_error", [0.0, 0.03])
def test_root_n_curve_never_passes_envelope(dim, largest_size, relative_error):
    n = np.geomspace(100, largest_size, 8).round()
    row = compute_verdict_row(n, 1e-3 / np.sqrt(n), relative_error, dim)
    assert row["envelope_holds"] is not True
    assert row["verdict"] != "agrees"


@pytest.mark.parametrize("values", [SIZES**-0.5, np.log(SIZES) ** 6 / SIZES])
def test_curve_slower_than_envelope_does_not_pass(values):
    row = compute_verdict_row(SIZES, values / 1000)
    assert row["envelope_holds"] is not True
    assert row["verdict"] in ("slower", "inconclusive")


@pytest.mark.parametrize(("slope", "envelope_holds"), [(-0.5, False), (-0.9, True)])
def test_slower_power_law_is_not_classified_as_log_factor(slope, envelope_holds):
    row = compute_verdict_row(SIZES, SIZES**slope)
    assert (row["verdict"], row["envelope_holds"]) == ("slower", envelope_holds)


@pytest.mark.parametrize("seed", range(5))
def test_few_noisy_sizes_give_no_log_power(seed):
    n = np.array([100.0, 150, 220, 330])
    row = compute_verdict_row(n, 1 / n, 0.25, seed=seed)
    assert (row["verdict"], row.get("log_power")) == ("inconclusive", None)
