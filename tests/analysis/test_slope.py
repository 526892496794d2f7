"""`fit_rate` on synthetic curves."""

import numpy as np
import pytest

import bvmbench as bb

SIZES = np.round(10 ** (np.arange(3, 19) / 3))


@pytest.mark.parametrize("relative_error", [0.0, 0.003])
def test_interval_separates_nearby_slopes(relative_error):
    values = 2 * SIZES**-0.9 * (1 + 1.5 / np.sqrt(SIZES))
    values *= 1 + relative_error * np.random.default_rng(0).normal(size=len(SIZES))
    fit = bb.fit_rate(SIZES, values, relative_error * values)
    assert -1 < fit.low <= -0.9 <= fit.high


@pytest.mark.parametrize("relative_error", [0.0, 0.01])
def test_intervals_cover_despite_random_corrections(relative_error):
    rng, covered_count = np.random.default_rng(1), 0
    for _ in range(200):
        c, d, e = rng.uniform(-0.8, 3, 3)
        values = SIZES**-0.5 * (1 + c / np.sqrt(SIZES) + d / SIZES + e / SIZES**1.5)
        fit = bb.fit_rate(
            SIZES,
            values * (1 + relative_error * rng.normal(size=len(SIZES))),
            relative_error * values,
        )
        covered_count += fit.low <= -0.5 <= fit.high
    assert covered_count >= 180


def test_ols_matches_polyfit_for_unsorted_sizes():
    values = SIZES**-1 * (1 + 3 / np.sqrt(SIZES))
    expected = np.polyfit(np.log(SIZES), np.log(values), 1)[0]
    assert bb.fit_rate(SIZES[::-1], values[::-1]).ols == pytest.approx(expected)


def test_two_sizes_give_no_interval():
    fit = bb.fit_rate([10, 100], [0.1, 0.01])
    assert (fit.slope, fit.low, fit.ols) == (None, None, pytest.approx(-1))


@pytest.mark.parametrize("values", [[1, 0, 1], [1, np.nan, 1], [1, 2], "abc"])
def test_invalid_values_are_rejected(values):
    with pytest.raises(bb.InputError, match="values"):
        bb.fit_rate([10, 100, 1000], values)
