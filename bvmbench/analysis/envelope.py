"""The bound (log n)^(p/2+3)/n of the skew theorems, and the power γ in C·(log n)^γ/n."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.typing import Array, Row
from .local_slopes import compute_local_slopes
from .series import Series
from .slope import RateFit, WindowFit, fit_log_values, fit_window, select_window

_MAX_LOG_POWER_HALF_WIDTH = 1.5
_MIN_SIZE = 3  # log log n must be positive
_MIN_SIZE_COUNT = 4
_GAUSSIAN_SLOPE_BOUND = -0.52  # the slope −1/2 of a Gaussian approximation, less the margin
_MIN_CHI_SQUARE_DIFFERENCE = 9.0  # to prefer one functional form


def _get_max_log_power(dim: int) -> float:
    return dim / 2 + 3


def compute_envelope(n: ArrayLike, dim: int) -> Array:
    """Return (log n)^(p/2+3)/n for p = `dim`, with the shape of `n`."""
    return np.log(n) ** _get_max_log_power(dim) / np.asarray(n)


def _fit_log_power(n: Array, y: Array, y_errors: Array) -> WindowFit:
    return select_window(n, y + np.log(n), y_errors, [np.log(np.log(n))])


def judge_envelope(series: Series, dim: int, is_asymptotic: bool = True) -> Row:
    """Return `envelope_holds`, and `log_power` with its 95% interval if the half-width is ≤ 1.5.

    The bound's constant is free, so only slopes are compared. `envelope_holds` is True if, at the
    largest sizes, `series` falls at least as fast as the envelope for p = `dim`, and faster than
    n^(−1/2). The field is False if `is_asymptotic` and `series` falls more slowly than the
    envelope, and otherwise None.
    """
    n, y, y_errors = series.select_sizes(series.n >= _MIN_SIZE).to_log_scale()
    row: Row = {"envelope_holds": None}
    if len(n) < _MIN_SIZE_COUNT:
        return row
    log_fit, fit = _fit_log_power(n, y, y_errors), fit_log_values(n, y, y_errors)
    if log_fit.half_width <= _MAX_LOG_POWER_HALF_WIDTH:
        row["log_power"] = log_fit.estimate
        row["log_power_low"] = log_fit.estimate - log_fit.half_width
        row["log_power_high"] = log_fit.estimate + log_fit.half_width
    local_slopes = compute_local_slopes(n, y, y_errors)
    if not len(local_slopes.values) or fit.slope is None or fit.low is None or fit.high is None:
        return row
    slope, error = local_slopes.values[-1], 3 * local_slopes.standard_errors[-1] + 1e-4
    envelope_slope = compute_local_slopes(n, np.log(compute_envelope(n, dim)), 0 * n).values[-1]
    if slope - error <= envelope_slope and min(slope + error, fit.high) < _GAUSSIAN_SLOPE_BOUND:
        row["envelope_holds"] = True
    elif is_asymptotic and min(fit.low, slope + error) > envelope_slope:
        row["envelope_holds"] = False if local_slopes.is_constant(fit.slope) else None
    return row


def fit_log_factor(series: Series, dim: int) -> tuple[bool | None, RateFit]:
    """Test whether C·(log n)^γ/n with 0 < γ ≤ `dim`/2+3 fits `series` better than any power of n.

    Returns
    -------
    is_log_factor : bool or None
        None if the data do not separate the two forms.
    fit : RateFit
        Empty unless `is_log_factor`. The exponent b in C·(log n)^γ·nᵇ with γ free; the intercept
        includes the logarithmic factor at the largest n.
    """
    n, y, y_errors = series.select_sizes(series.n >= _MIN_SIZE).to_log_scale()
    if len(n) <= _MIN_SIZE_COUNT:
        return None, RateFit()
    log_fit = _fit_log_power(n, y, y_errors)
    if not 0 < log_fit.estimate <= _get_max_log_power(dim) + log_fit.half_width:
        return False, RateFit()
    power_fit = fit_window(n, y, y_errors, [np.log(n)], log_fit.start_index)
    chi_square_gain = power_fit.regression.chi_square - log_fit.regression.chi_square
    if chi_square_gain < -_MIN_CHI_SQUARE_DIFFERENCE:
        return False, RateFit()
    if chi_square_gain < _MIN_CHI_SQUARE_DIFFERENCE or not log_fit.is_explained:
        return None, RateFit()
    fit = fit_window(n, y, y_errors, [np.log(n), np.log(np.log(n))], log_fit.start_index)
    slope, half_width = fit.estimate, fit.half_width
    if abs(slope + 1) > half_width:
        return None, RateFit()
    window = round(n[fit.start_index]), round(n[-1])
    intercept = float(y[-1] - slope * np.log(n[-1]))
    return True, RateFit(slope, slope - half_width, slope + half_width, None, window, intercept)
