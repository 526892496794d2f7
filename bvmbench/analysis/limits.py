"""Estimation of the limit of a mean probability, and the verdict on a tail probability."""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from ..core.typing import Array, Row
from .local_slopes import LocalSlopes, compute_local_slopes
from .series import Series
from .slope import build_correction_columns, fit_least_squares, fit_log_values
from .verdicts import SLOPE_MARGIN

# The limit of the tail in theory; None where the assumptions of the theory are not verified.
ExpectedLimit = Literal["zero-exponentially", "zero", "constant", "one"] | None

# The value of each metric where the tail is 0 and where the tail is 1.
_LIMITS = {"tail": (0.0, 1.0), "ball": (1.0, 0.0), "log-tail": (-math.inf, 0.0)}
_MIN_TAILS = {"tail": 1e-290, "ball": 1e-12}  # the resolution of each metric's mean
_MAX_PLATEAU_SLOPE = 0.005  # against log n
_MAX_PLATEAU_SLOPE_ERROR = 0.05
_LOG_ODDS_AT_CEILING = math.log(99)
_MIN_EXPONENTIAL_GROWTH = 0.75  # a in exp(−c·nᵃ); below 1 because of terms in log n and √n
_GROWTH_TOLERANCE = 1e-3
_LOG_NEGLIGIBLE_TAIL = -7.0


class LimitEstimate(NamedTuple):
    limit: float
    limit_error: float  # half-width of the 95% interval


def _select_last_decade(n: Array) -> Array:
    """Return a mask of the sizes from n[-1]/10, with at least the last three."""
    return n >= min(n[-1] / 10.5, n[-3:][0])


def is_plateau(n: Array, y: Array, standard_errors: Array) -> bool:
    """Test whether the slope of `y` against log n is zero, over the last decade or in the limit."""
    if len(n) < 3 or n[-1] < 4 * n[0]:
        return False
    y_errors, mask = np.hypot(standard_errors, 1e-6), _select_last_decade(n)
    line = fit_least_squares([np.log(n[mask]), np.ones(mask.sum())], y[mask], y_errors[mask])
    slope, error = abs(line.coefficients[0]), line.standard_errors[0]
    local_slopes = compute_local_slopes(n, y, y_errors)
    if local_slopes.is_diverging(_MAX_PLATEAU_SLOPE / 5):
        return False
    if slope <= _MAX_PLATEAU_SLOPE + 3 * error and error <= _MAX_PLATEAU_SLOPE_ERROR / 2:
        return local_slopes.is_constant(0.0)
    fit = fit_log_values(n, y, y_errors)
    assert fit.slope is not None and fit.high is not None
    half_width = fit.high - fit.slope
    max_slope = min(_MAX_PLATEAU_SLOPE + half_width, SLOPE_MARGIN / 2)
    return abs(fit.slope) <= max_slope and half_width <= _MAX_PLATEAU_SLOPE_ERROR


def estimate_limit(series: Series, bounds: tuple[float, float] = (0.0, 1.0)) -> LimitEstimate:
    """Extrapolate the last decade in powers of 1/√n, with the fewest terms that pass a χ² test.

    The limit is clipped to `bounds`. The error includes the change on adding one more term.
    """
    last = series.select_sizes(_select_last_decade(series.n))
    y_errors = np.hypot(last.standard_errors, 1e-7 * abs(last.values) + 1e-100)
    designs = [build_correction_columns(last.n, count) for count in range(min(4, len(last)))]
    fits = [fit_least_squares(columns, last.values, y_errors) for columns in designs]
    p_values = [special.chdtrc(fit.degrees_of_freedom, fit.chi_square) for fit in fits[:-1]]
    index = next((i for i, p_value in enumerate(p_values) if p_value > 0.01), len(fits) - 2)
    limit = fits[index].coefficients[0]
    error = 1.96 * fits[index].standard_errors[0] + abs(fits[index + 1].coefficients[0] - limit)
    return LimitEstimate(float(np.clip(limit, min(bounds), max(bounds))), float(error))


def _fit_exponential_rate(series: Series, kind: str) -> float | None:
    """Fit c in exp(−cn). Return None if rare replicates, which a simulation misses, dominate."""
    fitted, has_rare_events = series.select_fitted(), {"rare-events", "noise"} & {*series.excluded}
    if kind == "ball" or len(fitted) < 3 or has_rare_events:
        return None
    last = fitted.select_sizes(fitted.n >= min(fitted.n[-1] / 12, fitted.n[-3]))
    n, log_tails = last.n, last.values if kind == "log-tail" else np.log(last.values)
    if not -math.inf < log_tails[-1] < -10 or (kind == "tail" and last.standard_errors.any()):
        return None
    # The mean of a logarithm has a √n term; the logarithm of a mean has a log n term.
    correction = np.sqrt(n) if kind == "log-tail" else np.log(n)
    fit = fit_least_squares([-n, correction, np.ones(len(n))], log_tails, np.sqrt(n))
    return float(fit.coefficients[0])


def _compute_log_tails(series: Series, kind: str) -> tuple[Array, Array, Array]:
    """Return log(tail), its standard errors, and a mask of the values that underflowed."""
    if kind == "log-tail":
        return np.maximum(series.values, -1e100), series.standard_errors, np.isinf(series.values)
    tails = 1 - series.values if kind == "ball" else series.values
    clipped = np.maximum(tails, _MIN_TAILS[kind])
    return np.log(clipped), np.minimum(series.standard_errors / clipped, 1.0), tails < clipped


def _compute_growth(n: Array, log_tails: Array, log_errors: Array) -> LocalSlopes:
    """Return the local estimates of a in tail = exp(−c·nᵃ)."""
    exponents = np.maximum(-log_tails, 1e-3)
    return compute_local_slopes(n, np.log(exponents), log_errors / exponents)


def _is_exponential(n: Array, log_tails: Array, is_underflow: Array) -> bool:
    """Test whether −log(tail) grows in proportion to n, up to the first underflow."""
    end = int(is_underflow.argmax()) + 1 if is_underflow.any() else len(n)
    if log_tails[end - 1] > _LOG_NEGLIGIBLE_TAIL:
        return False
    growth = _compute_growth(n[:end], log_tails[:end], np.zeros(end)).values
    # The step onto an underflowed value is only a lower bound, so the previous step counts too.
    return bool((growth[-2 if is_underflow.any() else -1 :] >= _MIN_EXPONENTIAL_GROWTH).any())


def _compute_growth_score(n: Array, log_tails: Array, log_errors: Array) -> float:
    """Return the z-score of the last change in the local estimates of a in exp(−c·nᵃ).

    The estimates increase toward a for a tail that vanishes at this rate. Near a positive limit
    they decrease toward 0, long before the log-log slope flattens. Only a decrease below 1 counts.
    """
    growth, errors = _compute_growth(n, log_tails, log_errors)
    if len(growth) < 2:
        return 0.0
    change = growth[-1] - min(growth[-2], 1.0) + _GROWTH_TOLERANCE
    return float(change / (np.hypot(*errors[-2:]) + 1e-9))


def _is_falling_steadily(n: Array, log_tails: Array, log_errors: Array) -> bool:
    """Test that the tail is below 0.1, and follows one decay model that has the limit 0.

    The models are a power of n, exp(−c·log² n) and exp(−c·nᵃ). A log-log slope that only steepens
    is no evidence: the slope of a tail with a small positive limit steepens before it flattens.
    """
    slopes, errors = compute_local_slopes(n, log_tails, log_errors)
    if len(slopes) < 3 or log_tails[-1] > math.log(0.1):
        return False
    steepness, error = -slopes[-1], errors[-1]
    if steepness - 2 * error <= SLOPE_MARGIN:
        return False
    is_power = (abs(slopes + steepness) <= 0.1 * steepness + 3 * np.hypot(errors, error)).all()
    if is_power and error <= 0.2 * steepness:
        return True
    is_linear = abs(np.diff(slopes, 2)).max() + error <= 0.03 * steepness
    is_log_squared = bool(is_linear and slopes[-1] < slopes[0])
    return is_log_squared or _compute_growth_score(n, log_tails, log_errors) > 2


def judge_limit(series: Series, kind: str, expected: ExpectedLimit, is_asymptotic: bool) -> Row:
    """Return the `verdict` on a tail probability, with `limit`, `limit_error` and `rate` if known.

    Parameters
    ----------
    series : Series
    kind : {"tail", "ball", "log-tail"}
        Whether the values are the tail, its complement or its logarithm.
    expected : ExpectedLimit
        The prediction of theory. A curve that contradicts the prediction is inconclusive.
    is_asymptotic : bool
        Whether finite-sample effects are small at the largest n. If not, and without a prediction,
        a curve that has not decreased is inconclusive.
    """
    measured, inconclusive = series.select_measured(), {"verdict": "inconclusive"}
    if len(measured) < 2:
        return inconclusive
    n, (zero_tail_limit, full_tail_limit) = measured.n, _LIMITS[kind]
    log_tails, log_errors, is_underflow = _compute_log_tails(measured, kind)
    complements = np.maximum(-np.expm1(log_tails), 1e-12)
    log_odds, errors = log_tails - np.log(complements), np.minimum(log_errors / complements, 1e3)
    changes = log_tails[-1] - log_tails
    tolerances = 3 * np.hypot(log_errors, log_errors[-1]) + 1e-9
    has_fallen = is_underflow[-1] or (changes < -tolerances).any()
    is_rising = (changes > tolerances).any() and changes[-2] > -tolerances[-2]
    is_at_ceiling = log_odds[-1] > _LOG_ODDS_AT_CEILING
    full_tail = {"limit": full_tail_limit, "verdict": "no-convergence"}
    if expected == "one":
        return full_tail if is_at_ceiling or is_rising else inconclusive
    if complements[-1] < 1e-9 or (is_at_ceiling and not is_plateau(n, log_odds, errors)):
        return full_tail if expected is None and is_asymptotic and is_rising else inconclusive
    # A plateau that verified theory predicts needs only to be consistent with the standard errors.
    is_expected_plateau = expected == "constant" and is_asymptotic
    is_expected_plateau &= compute_local_slopes(n, log_odds, errors).is_constant(0.0)
    if not is_underflow[-1] and (is_expected_plateau or is_plateau(n, log_odds, errors)):
        if expected == "constant" or (expected is None and is_asymptotic):
            limit = estimate_limit(measured, _LIMITS[kind])
            return {**limit._asdict(), "verdict": "no-convergence"}
        return inconclusive
    if expected == "constant" or not has_fallen:
        return inconclusive
    is_exponential = _is_exponential(n, log_tails, is_underflow)
    is_extrapolated = expected is None and not is_underflow[-1]
    if is_extrapolated:
        is_exponential &= _compute_growth_score(n, log_tails, log_errors) > -3
    is_expected_underflow = expected == "zero-exponentially" and is_underflow[-1]
    if expected != "zero" and (is_exponential or is_expected_underflow):
        rate = _fit_exponential_rate(series, kind)
        return {"limit": zero_tail_limit, "verdict": "exponential", "rate": rate}
    if not is_extrapolated:
        return {"limit": zero_tail_limit, "verdict": "converges"}
    if _is_falling_steadily(n, log_tails, log_errors):
        # The data bound the limit of a decreasing tail only by the last value.
        bound = None if kind == "log-tail" else math.exp(log_tails[-1] + 1.96 * log_errors[-1])
        return {"limit": zero_tail_limit, "limit_error": bound, "verdict": "converges"}
    return inconclusive
