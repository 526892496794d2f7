"""The limiting exponent of a curve, with an interval that includes bias and Monte Carlo error.

`n` holds increasing sample sizes, `y` the logarithms of the values, and `y_errors` the standard
errors of `y`. A window is the range of sizes from a start index to the last.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..core.errors import InputError
from ..core.typing import Array
from .local_slopes import compute_local_slopes

_MIN_FITTED_SIZE = 100  # smaller sizes are fitted only to reach _MIN_WINDOW_LENGTH
_MIN_WINDOW_LENGTH = 6
_MAX_WINDOW_COUNT = 24
_CORRECTION_COUNT = 2
_MIN_CORRECTION_SCALE = 0.1  # relative to the value at _MIN_FITTED_SIZE
_MIN_RELATIVE_ERROR = 1e-6


@dataclass(frozen=True)
class RateFit:
    """The power law value ≈ exp(intercept) · n^slope for large n.

    Attributes
    ----------
    slope, low, high : float or None
        The limiting exponent and its 95% interval. None with fewer than three sizes.
    ols : float or None
        The ordinary least-squares slope of log(value) on log(n). None with fewer than two sizes.
    window : tuple of int, or None
        The smallest and the largest n of the fit.
    intercept : float or None
    """

    slope: float | None = None
    low: float | None = None
    high: float | None = None
    ols: float | None = None
    window: tuple[int, int] | None = None
    intercept: float | None = None


class LeastSquaresResult(NamedTuple):
    coefficients: Array
    standard_errors: Array  # propagated from `y_errors`, not estimated from the residuals
    chi_square: float
    degrees_of_freedom: int


def fit_least_squares(
    columns: list[Array], y: Array, y_errors: Array, prior_scales: ArrayLike = ()
) -> LeastSquaresResult:
    """Regress `y` on `columns`, with the weights 1/`y_errors`².

    `prior_scales` are the standard deviations of zero-mean normal priors on the last coefficients.
    """
    scales = np.asarray(prior_scales, float)
    prior_rows = np.eye(len(columns))[len(columns) - len(scales) :] / scales[:, None]
    design = np.vstack([np.column_stack(columns) / y_errors[:, None], prior_rows])
    target = np.append(y / y_errors, 0 * scales)
    norms = np.linalg.norm(design, axis=0)
    pseudoinverse = np.linalg.pinv(design / norms) / norms[:, None]
    coefficients, errors = pseudoinverse @ target, np.linalg.norm(pseudoinverse, axis=1)
    chi_square = float(np.sum((design @ coefficients - target) ** 2))
    return LeastSquaresResult(coefficients, errors, chi_square, len(y) - len(columns))


def build_correction_columns(n: Array, count: int) -> list[Array]:
    """Return the constant and the `count` corrections n^(−1/2), 1/n, …, scaled to 1 at `n[0]`."""
    return [(n[0] / n) ** (k / 2) for k in range(count + 1)]


class WindowFit(NamedTuple):
    """The coefficient of the first regressor, fitted to the sizes from `start_index` on."""

    estimate: float
    half_width: float  # of the 95% interval
    is_explained: bool  # whether the standard errors explain the residuals
    start_index: int
    regression: LeastSquaresResult


def fit_window(
    n: Array, y: Array, y_errors: Array, regressors: list[Array], start_index: int
) -> WindowFit:
    """Regress `y` on `regressors`, 1, 1/√n and 1/n, over the sizes from `start_index` on."""
    n, y, y_errors, *regressors = (column[start_index:] for column in (n, y, y_errors, *regressors))

    def fit_corrections(count: int, start: int = 0, scale: float = 0.0) -> LeastSquaresResult:
        columns = [column[start:] for column in (*regressors, *build_correction_columns(n, count))]
        prior_scales = [scale] * count if scale else []
        return fit_least_squares(columns, y[start:], y_errors[start:], prior_scales)

    # Unconstrained corrections would fit the noise, so their prior has the observed curvature.
    min_scale = _MIN_CORRECTION_SCALE * math.sqrt(_MIN_FITTED_SIZE / n[0])
    scale = max(min_scale, 2 * abs(fit_corrections(1).coefficients[-1]))
    count = min(_CORRECTION_COUNT, len(n) - 1 - len(regressors))
    fit = fit_corrections(count, 0, scale)
    estimate, error = float(fit.coefficients[0]), fit.standard_errors[0]
    # The bias is the change, beyond its sampling variance, with another term or one size fewer.
    if fit.degrees_of_freedom:
        squared_bias = max(
            (other.coefficients[0] - estimate) ** 2 - abs(other.standard_errors[0] ** 2 - error**2)
            for other in (fit_corrections(count + 1, 0, scale), fit_corrections(count, 1, scale))
        )
    else:
        squared_bias = (fit_corrections(count - 1, 0, scale).coefficients[0] - estimate) ** 2
    degrees_of_freedom = fit.degrees_of_freedom + count  # each prior is one more observation
    p_value = special.chdtrc(degrees_of_freedom, fit.chi_square)
    quantile = 1.96 if p_value > 0.05 else special.stdtrit(degrees_of_freedom, 0.975)
    dispersion = math.sqrt(max(fit.chi_square / degrees_of_freedom, 1.0))
    half_width = float(quantile * dispersion * error + 2 * math.sqrt(max(squared_bias, 0.0)))
    return WindowFit(estimate, half_width, p_value > 0.002, start_index, fit)


def select_window(n: Array, y: Array, y_errors: Array, regressors: list[Array]) -> WindowFit:
    """Fit the longest window whose residuals `y_errors` explain, or else the most precise window.

    Except for the shortest, a window is skipped if a correction at the first size exceeds 1: the
    series in 1/√n does not converge there.
    """
    last_start = max(0, len(n) - _MIN_WINDOW_LENGTH)
    first_start = min(int(np.searchsorted(n, _MIN_FITTED_SIZE)), last_start)
    starts = np.linspace(first_start, last_start, _MAX_WINDOW_COUNT).round().astype(int)
    fits = []
    for start in np.unique(starts):
        fit = fit_window(n, y, y_errors, regressors, start)
        corrections = fit.regression.coefficients[len(regressors) + 1 :]
        if start < last_start and (abs(corrections) > 1).any():
            continue
        if fit.is_explained:
            return fit
        fits.append(fit)
    return min(fits, key=lambda fit: fit.half_width)


def _compute_extrapolation_error(n: Array, y: Array, y_errors: Array, slope: float) -> float:
    """Return the half-width that contains the last local slope, if that differs significantly.

    After a crossover between two regimes the corrections overshoot: the limit lies between the
    last local slope and the extrapolated `slope`.
    """
    local_slopes, errors = compute_local_slopes(n, y, y_errors)
    if not len(local_slopes):
        return 0.0
    distance = abs(local_slopes[-1] - slope)
    return float(distance + errors[-1]) if distance > 2.5 * errors[-1] else 0.0


def fit_log_values(n: Array, y: Array, y_errors: Array) -> RateFit:
    """Compute `fit_rate` from validated arrays on the log scale."""
    if len(n) < 2:
        return RateFit()
    ols = float(fit_least_squares([np.log(n), np.ones(len(n))], y, np.ones(len(n))).coefficients[0])
    if len(n) < 3:
        return RateFit(ols=ols)
    fit = select_window(n, y, y_errors, [np.log(n)])
    slope, intercept = fit.estimate, float(fit.regression.coefficients[1])
    half_width = max(fit.half_width, _compute_extrapolation_error(n, y, y_errors, slope))
    window = round(n[fit.start_index]), round(n[-1])
    return RateFit(slope, slope - half_width, slope + half_width, ols, window, intercept)


def to_log_scale(values: Array, standard_errors: Array) -> tuple[Array, Array]:
    """Return log(`values`) and the standard errors of the logarithms, which are at least 1e-6."""
    return np.log(values), np.hypot(standard_errors / values, _MIN_RELATIVE_ERROR)


def _parse_vector(name: str, value: ArrayLike, size: int | None, allow_zero: bool = False) -> Array:
    """Convert the argument `name` to `size` positive floats; `allow_zero` also allows a scalar."""
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(name, value, "must contain only numbers") from None
    size = array.size if size is None else size
    if allow_zero and array.ndim == 0:
        array = np.full(size, array)
    if array.shape != (size,):
        raise InputError(name, None, f"must have the shape ({size},); got {array.shape}")
    if not (is_valid := np.isfinite(array) & (array >= 0 if allow_zero else array > 0)).all():
        sign = "non-negative" if allow_zero else "positive"
        raise InputError(name, array[~is_valid][0], f"must be finite and {sign} for a log-log fit")
    return array


def fit_rate(n: ArrayLike, values: ArrayLike, mcse: ArrayLike | None = None) -> RateFit:
    """Estimate the exponent b in values ≈ C·nᵇ·(1 + c/√n + d/n), with a 95% interval.

    Parameters
    ----------
    n : array_like, shape (m,)
        Distinct positive sample sizes, in any order.
    values : array_like, shape (m,)
        The positive value at each size.
    mcse : float or array_like of shape (m,), optional
        The standard errors of `values`. By default the values are exact to a relative 1e-6.

    Returns
    -------
    RateFit
        `slope`, its interval from `low` to `high`, the plain least-squares slope `ols`, the
        fitted `window` of sizes, and the `intercept` log(C).

    Raises
    ------
    InputError
        If the shapes differ, a size is repeated, or a size or value is not positive and finite.

    Notes
    -----
    Small sizes are dropped until `mcse` explains the residuals. The interval is widened by twice
    the change, beyond sampling error, on adding a term or dropping one more size. It contains the
    slope between the last sizes wherever that slope differs significantly from the estimate.

    Examples
    --------
    >>> import numpy as np
    >>> import bvmbench as bb
    >>> n = np.geomspace(100, 1e6, 13).round()
    >>> fit = bb.fit_rate(n, 2 / n * (1 + 3 / np.sqrt(n)))
    >>> round(fit.slope, 3), round(fit.ols, 3), fit.low < -1 < fit.high
    (-1.0, -1.024, True)
    """
    sizes = _parse_vector("n", n, None)
    means = _parse_vector("values", values, len(sizes))
    errors = _parse_vector("mcse", 0.0 if mcse is None else mcse, len(sizes), allow_zero=True)
    unique_sizes, order, counts = np.unique(sizes, return_index=True, return_counts=True)
    if (counts > 1).any():
        raise InputError("n", unique_sizes[counts > 1][0], "is repeated; give each size once")
    return fit_log_values(unique_sizes, *to_log_scale(means[order], errors[order]))
