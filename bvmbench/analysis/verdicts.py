"""The verdict on a curve that is expected to follow a power law."""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from ..core.typing import Row
from .envelope import fit_log_factor, judge_envelope
from .local_slopes import LocalSlopes, compute_local_slopes
from .series import Series
from .slope import RateFit, fit_log_values

SLOPE_MARGIN = 0.02  # the largest difference between two slopes that counts as agreement
_MAX_HALF_WIDTH = 0.1
_MAX_ASYMPTOTIC_EXPANSION_PARAMETER = 0.1
_MIN_POWER_LAW_SLOPE = -6.0  # the steepest built-in power law is −4, the KL of skew-quartic


class RateExpectation(NamedTuple):
    """The predictions of theory for a curve, which never replace a measured slope or verdict."""

    slope: float | None = None
    expansion_parameter: float = 0.0  # at the largest fitted n; see `study.assumptions`
    is_lower_bound: bool = False  # whether the term with this slope is known not to be zero
    ceiling: float | None = None  # the metric's maximum, if the curve should fall below it
    envelope_dim: int | None = None  # p, if the bound (log n)^(p/2+3)/n applies

    @property
    def is_asymptotic(self) -> bool:
        return self.expansion_parameter <= _MAX_ASYMPTOTIC_EXPANSION_PARAMETER


def _is_exponential(series: Series) -> bool:
    """Test whether the last slopes above the rounding floor are steeper than any power law."""
    floor_indices = np.flatnonzero(series.excluded == "floor")
    if len(floor_indices) and len(floor_indices) != len(series) - floor_indices[0]:
        return False
    end = floor_indices[0] + 1 if len(floor_indices) else len(series)
    n, values = series.n[:end], np.maximum(series.values, series.floor + 1e-300)[:end]
    if end < 2 or not np.isfinite(values).all():
        return False
    indices = np.unique(np.searchsorted(n, n[-1] / 2.0 ** np.arange(4), side="right") - 1)
    indices = indices[indices >= 0]  # size ratios of about 2 or more bound the effect of noise
    slopes = np.diff(np.log(values[indices])) / np.diff(np.log(n[indices]))
    return bool(len(slopes) and slopes[-2:].min() < _MIN_POWER_LAW_SLOPE)


def _judge_slope(fit: RateFit, local_slopes: LocalSlopes, expected: RateExpectation) -> str:
    if fit.slope is None or fit.low is None or fit.high is None:
        return "inconclusive"
    if (fit.high - fit.low) / 2 > _MAX_HALF_WIDTH or local_slopes.is_diverging(SLOPE_MARGIN / 2):
        return "inconclusive"
    is_constant, is_asymptotic = local_slopes.is_constant(fit.slope), expected.is_asymptotic
    if fit.high >= -SLOPE_MARGIN:
        is_level_or_rising = fit.low > 0 or (is_constant and fit.low >= -_MAX_HALF_WIDTH)
        return "no-convergence" if is_asymptotic and is_level_or_rising else "inconclusive"
    if expected.slope is None:
        return "converges" if fit.high < -_MAX_HALF_WIDTH or is_constant else "inconclusive"
    if fit.low - SLOPE_MARGIN <= expected.slope <= fit.high + SLOPE_MARGIN:
        return "agrees"
    # Contradicting theory takes twice the half-width, about four standard errors.
    if abs(fit.slope - expected.slope) <= SLOPE_MARGIN + fit.high - fit.low:
        return "inconclusive"
    if not (is_asymptotic and is_constant) or local_slopes.is_diverging(SLOPE_MARGIN / 20):
        return "inconclusive"
    if fit.high < expected.slope:
        return "inconclusive" if expected.is_lower_bound else "faster"
    return "slower"


def _judge_without_slope(measured: Series, expected: RateExpectation) -> str | None:
    """Return the verdict on a curve that has no power law to fit; None for any other curve."""
    if not len(measured):
        return None
    if (measured.excluded == "floor").all():
        return "exact"
    if measured.excluded[-1] == "infinite":
        return "no-convergence"
    if expected.ceiling and (measured.values > 0.99 * expected.ceiling).all():
        return "inconclusive"
    is_transient = expected.expansion_parameter > 1 and measured.excluded[-1] != "floor"
    return "exponential" if _is_exponential(measured) and not is_transient else None


def judge_power_law(series: Series, expected: RateExpectation, is_gap: bool = False) -> Row:
    """Return `verdict`, the fields of `RateFit`, and those of `judge_envelope` if it applies.

    `is_gap` marks the distance of a coverage from its limit, which may be zero at any one size.
    """
    if not is_gap and (verdict := _judge_without_slope(series.select_measured(), expected)):
        envelope_holds = expected.envelope_dim and verdict in ("exact", "exponential")
        return {**asdict(RateFit()), "verdict": verdict, "envelope_holds": envelope_holds or None}
    n, y, y_errors = series.to_log_scale()
    fit = fit_log_values(n, y, y_errors)
    if fit.slope is None:
        return {**asdict(fit), "verdict": "inconclusive"}
    local_slopes = compute_local_slopes(n, y, y_errors)
    is_falling_steadily = fit.slope < -_MAX_HALF_WIDTH and local_slopes.is_constant(fit.slope)
    if expected.expansion_parameter > 1 and not is_falling_steadily:
        # The prior dominates the likelihood at every size, so the limiting slope is undetermined.
        return {**asdict(RateFit(ols=fit.ols)), "verdict": "inconclusive"}
    row = {**asdict(fit), "verdict": _judge_slope(fit, local_slopes, expected)}
    if expected.envelope_dim is None:
        return row
    is_asymptotic = expected.is_asymptotic
    envelope = judge_envelope(series, expected.envelope_dim, is_asymptotic)
    if row["verdict"] != "agrees" and envelope["envelope_holds"] is not False and is_asymptotic:
        is_log_factor, log_factor_fit = fit_log_factor(series, expected.envelope_dim)
        if is_log_factor:
            row |= {**asdict(log_factor_fit), "ols": fit.ols, "verdict": "agrees"}
        elif is_log_factor is None and row["verdict"] == "slower":
            row["verdict"] = "inconclusive"
    return row | envelope
