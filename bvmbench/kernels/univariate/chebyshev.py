"""Quadrature, differentiation and root finding for Chebyshev–Lobatto interpolants on [−1, 1].

`values` (at the nodes) and `coefficients` (of T₀, T₁, …) have shape (PANEL_NODE_COUNT,).
"""

import math

import numpy as np
from numpy.polynomial import chebyshev

from ...core.typing import Array
from ..dtypes import PANEL_NODE_COUNT
from ..jit import compile_inline, compile_reduction, compile_strict
from ..math.elementary import take_newton_step
from ..math.intrinsics import combine_rows, dot


def build_lobatto_rule(count: int) -> tuple[Array, Array, Array]:
    """Build the Chebyshev–Lobatto rule with `count` nodes.

    Returns
    -------
    nodes : ndarray, shape (count,)
        In ascending order.
    transform : ndarray, shape (count, count)
        Maps the values at `nodes` to Chebyshev coefficients.
    weights : ndarray, shape (count,)
        Clenshaw–Curtis quadrature weights.
    """
    last = count - 1
    k = np.arange(count)
    # Angles are reduced in integer arithmetic, so that every cosine has full precision.
    angles = np.abs((np.outer(k, last - k) + last) % (2 * last) - last)
    cosines = np.sin(np.pi * (last - 2 * angles) / (2 * last))
    end_factors = np.where((k == 0) | (k == last), 0.5, 1.0)
    transform = 2.0 / last * cosines * np.outer(end_factors, end_factors)
    integrals = 2.0 / (1.0 - k[::2] ** 2)
    weights = np.array([math.fsum(integrals * column) for column in transform[::2].T])
    return cosines[1].copy(), transform, weights


POINTS, _TRANSFORM, WEIGHTS = build_lobatto_rule(PANEL_NODE_COUNT)
# Matrices for `combine_rows`: row i is the contribution of the value at node i.
TO_COEFFICIENTS = _TRANSFORM.T.copy()
TO_SLOPES = (
    chebyshev.chebvander(POINTS, PANEL_NODE_COUNT - 2) @ chebyshev.chebder(_TRANSFORM)
).T.copy()
TO_INTEGRALS = chebyshev.chebval(POINTS, chebyshev.chebint(_TRANSFORM, lbnd=-1)).copy()
_LAST, _SECOND_LAST, _THIRD_LAST = (row.copy() for row in _TRANSFORM[:-4:-1])
_RECIPROCALS = 1.0 / np.arange(1, PANEL_NODE_COUNT + 1)


@compile_inline
def integrate_values(values: Array) -> float:
    """Return the Clenshaw–Curtis integral of `values` over [−1, 1]."""
    return dot(WEIGHTS, values)


@compile_inline
def estimate_truncation(values: Array) -> float:
    """Estimate the interpolation error of `values` from the last three Chebyshev coefficients."""
    return abs(dot(_LAST, values)) + abs(dot(_SECOND_LAST, values)) + abs(dot(_THIRD_LAST, values))


@compile_reduction
def _evaluate_series(coefficients: Array, t: float) -> tuple[float, float, float]:
    """Return the value, the derivative and an antiderivative of the Chebyshev series at `t`."""
    value = coefficients[0] + coefficients[1] * t
    derivative = coefficients[1]
    area = (coefficients[0] + 0.5 * coefficients[1] * t) * t
    # The recurrences hold T(k − 1) and T(k), and U(k − 2) and U(k − 1) of the second kind.
    t_previous = t
    t_k = 2.0 * t * t - 1.0
    u_previous = 1.0
    u_k = 2.0 * t
    for k in range(2, PANEL_NODE_COUNT):
        t_next = 2.0 * t * t_k - t_previous
        value += coefficients[k] * t_k
        derivative += coefficients[k] * k * u_k
        difference = t_next * _RECIPROCALS[k] - t_previous * _RECIPROCALS[k - 2]
        area += 0.5 * coefficients[k] * difference
        t_previous, t_k = t_k, t_next
        u_previous, u_k = u_k, 2.0 * t * u_k - u_previous
    return value, derivative, area


@compile_strict
def _integrate_to_root(
    coefficients: Array, low: float, high: float, f_low: float, t: float
) -> float:
    """Return the antiderivative at the unique root in [low, high], by safeguarded Newton iteration.

    `f_low` is the value of the series at `low`, and `t` is the initial guess.
    """
    tolerance = 3e-3 * (high - low)
    area = 0.0
    for _ in range(60):
        value, derivative, area = _evaluate_series(coefficients, t)
        step = -value / derivative
        if abs(step) <= tolerance:
            return area + 0.5 * value * step  # the remainder is O(step³)
        if (value > 0.0) == (f_low > 0.0):
            low = t
        else:
            high = t
        t = take_newton_step(t, step, low, high)
    return area


@compile_strict
def integrate_absolute(
    values: Array, start: float, min_area: float, coefficients: Array, slopes: Array
) -> tuple[float, float]:
    """Integrate |f| for the interpolant f of `values`, by splitting [−1, 1] at the roots of f.

    Two roots can lie between adjacent nodes, so each interval is bisected until the Bézier control
    points of its Hermite cubic imply no root or exactly one, or bound its area by `min_area`.
    `coefficients` and `slopes` are scratch.

    Returns
    -------
    total : float
        The integral of |f| over [−1, 1].
    supremum : float
        The maximum over t of |start + F(t)|, where F(t) is the integral of f over [−1, t].
    """
    combine_rows(TO_SLOPES, values, slopes)
    has_series = False
    origin = last_area = total = 0.0
    supremum = abs(start)
    for i in range(1, PANEL_NODE_COUNT):
        span = (POINTS[i] - POINTS[i - 1]) * (1.0 / 3.0)
        if (
            (values[i - 1] * values[i] > 0.0)
            & (abs(values[i - 1]) > span * abs(slopes[i - 1]))
            & (abs(values[i]) > span * abs(slopes[i]))
        ):
            continue
        low, f_low, slope_low = POINTS[i - 1], values[i - 1], slopes[i - 1]
        high, f_high, slope_high = POINTS[i], values[i], slopes[i]
        while True:
            third = (high - low) * (1.0 / 3.0)
            control1, control2 = f_low + third * slope_low, f_high - third * slope_high
            minimum = min(f_low, control1, control2, f_high)
            maximum = max(f_low, control1, control2, f_high)
            if minimum <= 0.0 <= maximum and (maximum - minimum) * (high - low) > min_area:
                if not has_series:
                    combine_rows(TO_COEFFICIENTS, values, coefficients)
                    origin, has_series = _evaluate_series(coefficients, -1.0)[2], True
                is_increasing = f_low < control1 < control2 < f_high
                if not (is_increasing or f_low > control1 > control2 > f_high):
                    high = 0.5 * (low + high)
                    f_high, slope_high, _ = _evaluate_series(coefficients, high)
                    continue
                u = f_low / (f_low - f_high)
                tangent = (1.0 - u) * (control1 - f_low) + u * (control2 - f_high)
                u += 3.0 * u * (1.0 - u) * (tangent / (f_low - f_high) + (1.0 - 2.0 * u) / 3.0)
                guess = low + (high - low) * min(max(u, 0.0), 1.0)
                area = _integrate_to_root(coefficients, low, high, f_low, guess) - origin
                total, last_area = total + abs(area - last_area), area
                supremum = max(supremum, abs(start + area))
            if high == POINTS[i]:
                break
            low, f_low, slope_low = high, f_high, slope_high
            high, f_high, slope_high = POINTS[i], values[i], slopes[i]
    area = integrate_values(values)
    return total + abs(area - last_area), max(supremum, abs(start + area))
