"""Mode finding: from the coefficients of a likelihood and a prior to the posterior's DENSITY.

`likelihood`, `prior`, `total` (their sum) and `terms` are LOG_DENSITY_COEFFICIENTS records.
"""

import math

from ...core.typing import Array
from ..dtypes import EDGE_MODE, IMPROPER, INTERIOR_MODE, POSTERIOR, UNRESOLVED, Record
from ..jit import compile_kernel, compile_strict
from ..math.elementary import take_newton_step
from .derivatives import compute_derivatives, compute_log_ratio, compute_slope, compute_t_slope

_STEP_FRACTION = 0.25  # scan step, relative to the distance to the nearest singularity
_MAX_STEPS = 800


@compile_strict
def _add_terms(likelihood: Record, prior: Record, total: Record) -> None:
    """Set `total` to `likelihood` + `prior` on the intersection of their supports.

    `likelihood` must have mean = 0 and no Student t term.
    """
    total.power0 = likelihood.power0 + prior.power0
    total.power1 = likelihood.power1 + prior.power1
    total.precision = likelihood.precision + prior.precision
    total.rate = likelihood.rate + prior.rate - prior.precision * prior.mean
    total.mean = 0.0
    total.t_weight, total.t_location = prior.t_weight, prior.t_location
    total.t_spread = prior.t_spread
    total.low = max(likelihood.low, prior.low)
    total.high = min(likelihood.high, prior.high)


@compile_strict
def _is_proper(total: Record) -> bool:
    """Return whether the density with coefficients `total` has a finite, positive integral."""
    if not total.low < total.high:
        return False
    if (total.low == 0.0 and total.power0 <= -1.0) or (total.high == 1.0 and total.power1 <= -1.0):
        return False
    decays = total.precision > 0.0 or total.rate > 0.0 or total.high < math.inf
    return decays or total.power0 - 2.0 * total.t_weight < -1.0


@compile_strict
def _maximize_newton(terms: Record, theta: float, low: float, high: float) -> float:
    """Return a local maximum in [low, high], by safeguarded Newton iteration from `theta`.

    The derivative must be positive at `low` and negative at `high`.
    """
    for _ in range(_MAX_STEPS):
        gradient = compute_slope(terms, theta)
        if gradient > 0.0:
            low = theta
        elif gradient < 0.0:
            high = theta
        else:
            break
        step = gradient / abs(compute_derivatives(terms, theta, 0.0)[0])
        if theta + step == theta:
            break
        previous, theta = theta, take_newton_step(theta, step, low, high)
        if theta in (low, high):
            theta = 0.5 * (low + high)
        if theta in (low, high):
            return previous
    return theta


@compile_strict
def _maximize_concave(terms: Record) -> float:
    """Return the maximizer of `terms`, which must have no negative power and no Student t term."""
    power, rate, precision = terms.power0, terms.rate, terms.precision
    low, high = terms.low, terms.high
    if terms.power1 > 0.0:
        if (power > 0.0 and low == 0.0) or compute_slope(terms, low) > 0.0:
            if high < 1.0 and compute_slope(terms, high) >= 0.0:
                return high
            guess = power / (power + terms.power1)
            guess = guess if low < guess < high else 0.5 * (low + high)
            return _maximize_newton(terms, guess, low, high)
        return low
    root = math.sqrt(rate * rate + 4.0 * power * precision)
    if precision > 0.0 and (rate <= 0.0 or power == 0.0):
        theta = (root - rate) / (2.0 * precision) if power > 0.0 else -rate / precision
    elif power > 0.0:
        theta = 2.0 * power / (root + rate)
    else:
        theta = low if low > -math.inf else terms.t_location
    return min(max(theta, low), high)


@compile_strict
def _is_pole(terms: Record, theta: float) -> bool:
    """Return whether the density is infinite at `theta`."""
    return (theta == 0.0 and terms.power0 < 0.0) or (theta == 1.0 and terms.power1 < 0.0)


@compile_strict
def _rank_modes(terms: Record, best: float, second: float, theta: float) -> tuple[float, float]:
    """Return the two highest of the modes `best`, `second` and `theta`. NaN denotes no mode."""
    if _is_pole(terms, theta) or theta in (best, second):
        return best, second
    if math.isnan(best) or compute_log_ratio(terms, best, theta) > 0.0:
        return theta, best
    is_second = math.isnan(second) or compute_log_ratio(terms, second, theta) > 0.0
    return best, theta if is_second else second


@compile_strict
def _choose_step(terms: Record, theta: float) -> float:
    """Return the scan step at `theta`: a fraction of the distance to the nearest singularity."""
    distance = math.inf
    if terms.power0 != 0.0:
        distance = theta
    if terms.power1 != 0.0:
        distance = min(distance, 1.0 - theta)
    if terms.t_weight != 0.0:
        distance = min(distance, math.sqrt(terms.t_spread + (theta - terms.t_location) ** 2))
    return _STEP_FRACTION * distance


@compile_strict
def _find_top_modes(terms: Record) -> tuple[float, float]:
    """Return the two highest local maxima, including bounds and excluding poles. NaN denotes none.

    Scans in both directions from the maximum of the concave terms for sign changes of the
    derivative.
    """
    power0, power1, t_weight = terms.power0, terms.power1, terms.t_weight
    terms.power0 = max(power0, 0.0)
    terms.power1 = max(power1, 0.0)
    terms.t_weight = 0.0
    start = _maximize_concave(terms)
    terms.power0, terms.power1, terms.t_weight = power0, power1, t_weight
    if min(power0, power1) >= 0.0 and t_weight == 0.0:
        return start, math.nan
    best = second = math.nan
    if _is_pole(terms, start):
        return best, second
    # The non-concave terms move the modes from `start` toward a pole or `t_location`.
    for direction in (-1.0, 1.0):
        end = terms.low if direction < 0.0 else terms.high
        if (power0 if direction < 0.0 else power1) >= 0.0:
            is_ahead = t_weight != 0.0 and direction * (terms.t_location - start) > 0.0
            target = terms.t_location + direction * math.sqrt(terms.t_spread)
            end = min(max(target, terms.low), terms.high) if is_ahead else start
        theta, ascent = start, direction * compute_slope(terms, start)
        if ascent == 0.0 or (ascent > 0.0 and end == start):
            best, second = _rank_modes(terms, best, second, start)
        for _ in range(_MAX_STEPS):
            step = _choose_step(terms, theta)
            trial = theta + direction * step if step < abs(end - theta) else end
            if trial == theta or (theta > 0.0 and trial < 1e-20 * start and power0 != 0.0):
                break
            next_ascent = direction * compute_slope(terms, trial)
            if ascent > 0.0 >= next_ascent:
                peak = _maximize_newton(terms, theta, min(theta, trial), max(theta, trial))
                best, second = _rank_modes(terms, best, second, peak)
            elif next_ascent > 0.0 and (trial == terms.low or trial == terms.high):
                best, second = _rank_modes(terms, best, second, trial)
            theta, ascent = trial, next_ascent
    return best, second


@compile_strict
def _find_mapped_modes(total: Record, has_left: bool, has_right: bool) -> tuple[float, float]:
    """Return the two highest modes of the density in the log or logit coordinate, as values of θ.

    `has_left` and `has_right` state whether θ = 0 and θ = 1 are singular. The Jacobian cancels
    poles.
    """
    power0, power1 = total.power0, total.power1
    if has_left and total.low == 0.0:
        total.power0 = max(power0, 0.0) + 1.0
    if has_right and total.high == 1.0:
        total.power1 = max(power1, 0.0) + 1.0
    peaks = _find_top_modes(total)
    total.power0, total.power1 = power0, power1
    return peaks


@compile_strict
def _build_density(likelihood: Record, prior: Record, total: Record, density: Record) -> None:
    """Write the posterior of `likelihood` and `prior` to `density`. `total` is scratch."""
    _add_terms(likelihood, prior, total)
    density.kind, density.status = POSTERIOR, IMPROPER
    density.center = density.residual = density.scale = math.nan
    if not _is_proper(total):
        return
    has_right = total.power1 != 0.0
    has_left = has_right or total.power0 != 0.0
    is_concave = min(total.power0, total.power1) >= 0.0 and total.t_weight == 0.0
    peak, second = _find_top_modes(total)
    center, residual = peak, 0.0
    is_interior = total.low < center < total.high
    if has_left and not (is_interior and is_concave):
        peak, second = _find_mapped_modes(total, has_left, has_right)
        center = center if is_interior else peak
    gradient = compute_slope(likelihood, center) + compute_slope(prior, center)
    if math.isnan(gradient):  # θ = 0, and the two values of power0 cancel
        gradient = compute_slope(total, center)
    curvature = compute_derivatives(total, center, 0.0)[0]
    if is_interior and curvature < 0.0:
        # `total` has rounded coefficients, so take two Newton steps on `likelihood` and `prior`.
        center -= gradient / curvature
        residual = -(compute_slope(likelihood, center) + compute_slope(prior, center)) / curvature
        gradient = 0.0
    density.center, density.residual = center, residual
    density.status = INTERIOR_MODE if is_interior else EDGE_MODE
    density.low, density.high = total.low, total.high
    density.left = center + residual if has_left else math.inf
    density.right = (1.0 - center) - residual if has_right else math.inf
    density.power0, density.power1 = total.power0, total.power1
    density.precision, density.t_weight = total.precision, total.t_weight
    density.t_offset = (center - total.t_location) + residual
    density.t_spread = total.t_spread
    if max(total.power0, total.power1, total.precision) <= 0.0:
        density.slope = -total.rate  # must be exact for a heavy tail
    else:
        density.slope = gradient - compute_t_slope(total, center)
        density.slope -= min(total.power0, 0.0) / density.left
        density.slope += min(total.power1, 0.0) / density.right
    density.peak = peak - center
    density.second_peak = density.peak if math.isnan(second) else second - center
    width = 1.0 / math.sqrt(abs(curvature) + 0.1 * gradient * gradient)
    density.scale = min(width, total.high - total.low, density.left, density.right)
    if not (0.0 < density.scale < math.inf and density.right > 1e-14):
        density.status = UNRESOLVED


@compile_kernel
def find_modes(likelihood: Array, prior: Array, scratch: Array, densities: Array) -> None:
    """Find the mode, scale and status of the posterior for each likelihood.

    Parameters
    ----------
    likelihood : ndarray of LOG_DENSITY_COEFFICIENTS, shape (R,)
    prior, scratch : ndarray of LOG_DENSITY_COEFFICIENTS, shape (1,)
    densities : ndarray of DENSITY, shape (R,)
        Receives the posteriors. `status` is INTERIOR_MODE, EDGE_MODE, IMPROPER or UNRESOLVED.
    """
    for i in range(len(likelihood)):
        _build_density(likelihood[i], prior[0], scratch[0], densities[i])
