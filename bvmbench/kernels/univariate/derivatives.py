"""Derivatives and differences of a log-density given as a LOG_DENSITY_COEFFICIENTS record."""

import math

from ...core.typing import Array
from ..dtypes import Record
from ..jit import compile_kernel, compile_strict
from ..math.elementary import add_with_error
from ..math.intrinsics import fma


@compile_strict
def compute_t_slope(terms: Record, theta: float) -> float:
    """Return the first derivative of the Student t term of `terms` at `theta`."""
    if terms.t_weight == 0.0:
        return 0.0
    offset = theta - terms.t_location
    return -2.0 * terms.t_weight * offset / (terms.t_spread + offset * offset)


@compile_strict
def compute_slope(terms: Record, theta: float) -> float:
    """Return the first derivative at `theta`, with compensation for cancellation."""
    delta, delta_error = add_with_error(terms.mean, -theta)
    linear = terms.precision * delta
    total, error = add_with_error(linear, -terms.rate)
    error += fma(terms.precision, delta, -linear) + terms.precision * delta_error
    if terms.power0 != 0.0:
        ratio = terms.power0 / theta
        total, sum_error = add_with_error(total, ratio)
        error += sum_error + fma(-ratio, theta, terms.power0) / theta
    if terms.power1 != 0.0:
        delta, delta_error = add_with_error(1.0, -theta)
        ratio = terms.power1 / delta
        total, sum_error = add_with_error(total, -ratio)
        error += sum_error - (fma(-ratio, delta, terms.power1) - ratio * delta_error) / delta
    return total + error + compute_t_slope(terms, theta)


@compile_strict
def compute_derivatives(terms: Record, theta: float, residual: float) -> tuple[float, float, float]:
    """Return the second, third and fourth derivatives at `theta` + `residual`."""
    second, third, fourth = -terms.precision, 0.0, 0.0
    for power, delta in ((terms.power0, theta + residual), (terms.power1, theta - 1.0 + residual)):
        if power != 0.0:
            curvature = power / (delta * delta)
            second -= curvature
            third += 2.0 * curvature / delta
            fourth -= 6.0 * curvature / (delta * delta)
    if terms.t_weight != 0.0:
        offset = theta - terms.t_location + residual
        inverse = 1.0 / (terms.t_spread + offset * offset)
        ratio = offset * offset * inverse
        curvature = terms.t_weight * inverse
        second -= 2.0 * curvature * (1.0 - 2.0 * ratio)
        third += 4.0 * curvature * inverse * offset * (3.0 - 4.0 * ratio)
        fourth += 12.0 * curvature * inverse * (1.0 - 8.0 * ratio * (1.0 - ratio))
    return second, third, fourth


@compile_strict
def compute_log_ratio(terms: Record, start: float, stop: float) -> float:
    """Return the log-density at `stop` minus the log-density at `start`."""
    total = -(terms.rate + terms.precision * (0.5 * (start + stop) - terms.mean)) * (stop - start)
    if terms.power0 != 0.0:
        total += terms.power0 * math.log(stop / start)
    if terms.power1 != 0.0:
        total += terms.power1 * math.log((1.0 - stop) / (1.0 - start))
    if terms.t_weight != 0.0:
        before, after = start - terms.t_location, stop - terms.t_location
        ratio = (terms.t_spread + after * after) / (terms.t_spread + before * before)
        total -= terms.t_weight * math.log(ratio)
    return total


@compile_kernel
def evaluate_derivatives(terms: Array, theta: Array, residual: Array, out: Array) -> None:
    """Evaluate the first four derivatives of log-densities at `theta` + `residual`.

    Parameters
    ----------
    terms : ndarray of LOG_DENSITY_COEFFICIENTS, shape (R,) or (1,)
    theta, residual : ndarray, shape (R,)
        The points and their low-order corrections.
    out : ndarray, shape (4, R)
        Row k − 1 receives the derivative of order k.
    """
    for i in range(len(theta)):
        row = terms[i if len(terms) > 1 else 0]
        out[1, i], out[2, i], out[3, i] = compute_derivatives(row, theta[i], residual[i])
        out[0, i] = compute_slope(row, theta[i]) + out[1, i] * residual[i]
