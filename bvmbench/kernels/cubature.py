"""Kernels for cubature: distances on weighted nodes, softmax, and the constraining transform."""

import math

from ..core.typing import Array
from .interpreter import sum_values
from .jit import compile_kernel, compile_reduction, compile_strict
from .math.elementary import exp, expm1, log
from .univariate.distances import HELLINGER, KL, compute_kl_term

_MAX_LOG = 200.0  # bound on the magnitude of a log or logit coordinate


@compile_reduction
def _fill_integrand(
    metric: int, p: Array, q: Array, log_ratio: Array, q_scale: float, terms: Array
) -> tuple[float, float]:
    """Write the integrand of `metric` (squared for HELLINGER) for `p` and `q_scale`·`q` to `terms`.

    All arrays have shape (K,). Returns the sum of `terms` and its derivative with respect to the
    log of a factor that scales `p`.
    """
    result = derivative = 0.0
    if metric == KL:
        constant = -math.log(q_scale)
        for i in range(len(p)):
            terms[i] = term = compute_kl_term(p[i], q_scale * q[i], log_ratio[i] + constant)
            result += term
            derivative += term + (p[i] - q_scale * q[i])
    elif metric == HELLINGER:
        for i in range(len(p)):
            root = math.sqrt(p[i])
            difference = root - math.sqrt(q_scale * q[i])
            terms[i] = term = 0.5 * difference**2
            result += term
            derivative += 0.5 * difference * root
    else:
        for i in range(len(p)):
            difference = p[i] - q_scale * q[i]
            terms[i] = term = 0.5 * abs(difference)
            result += term
            derivative += math.copysign(0.5 * p[i], difference)
    return result, derivative


@compile_strict
def _compute_sum_error(sums: Array) -> float:
    """Return the standard error of the total of the independent, identically distributed `sums`."""
    count = len(sums)
    mean, squares = sum_values(sums, count) / count, 0.0
    for k in range(count):
        squares += (sums[k] - mean) ** 2
    return math.sqrt(squares * count / (count - 1))


@compile_kernel
def compute_node_distances(
    metric: int,
    masses: Array,
    log_p: Array,
    log_q: Array,
    log_weights: Array,
    may_normalize: Array,
    scratch: Array,
    q_masses: Array,
    influences: Array,
    out: Array,
) -> None:
    """Estimate the distance between normalized densities p and q on cubature nodes adapted to p.

    If the nodes integrate q to 1 within their error, q is renormalized on the nodes, so that the
    errors of p and q cancel. Otherwise the missing mass of q is treated as disjoint from p.

    Parameters
    ----------
    metric : int
        TV, HELLINGER or KL.
    masses, log_p, log_q : ndarray, shape (R, K)
        p times the cubature weights, and the log-densities at the nodes.
    log_weights : ndarray, shape (R, K) or (1, K)
    may_normalize : ndarray of bool, shape (R,)
        Whether q may be renormalized.
    scratch, q_masses : ndarray, shapes (2, K) and (subrules,)
        Scratch.
    influences : ndarray, shape (R, K)
        Receives the first-order contribution of each node to the error, including normalization.
    out : ndarray, shape (R,)
        Receives the distance, squared for HELLINGER.
    """
    q, log_ratio, count = scratch[0], scratch[1], len(q_masses)
    length = masses.shape[1] // count
    outside_factor = 1.0 if metric == KL else 0.5
    for r in range(len(masses)):
        p, weights, terms = masses[r], log_weights[r if len(log_weights) > 1 else 0], influences[r]
        for i in range(len(q)):
            q[i] = exp(log_q[r, i] + weights[i])
            log_ratio[i] = log_p[r, i] - log_q[r, i]
        for k in range(count):
            q_masses[k] = sum_values(q[k * length :], length)
        q_mass = sum_values(q_masses, count)
        allowed_deficit = min(4.0 * _compute_sum_error(q_masses), 0.05) + 1e-13
        normalize = may_normalize[r] and abs(q_mass - 1.0) <= allowed_deficit
        q_scale = 1.0 / q_mass if normalize else 1.0
        value, p_derivative = _fill_integrand(metric, p, q, log_ratio, q_scale, terms)
        # The integrand is homogeneous of degree 1, so its two derivatives sum to `value`.
        q_coefficient = (value - p_derivative) * q_scale if normalize else outside_factor
        for i in range(len(q)):
            terms[i] -= p_derivative * p[i] + q_coefficient * q[i]
        value += 0.0 if normalize else outside_factor * (1.0 - q_mass)
        out[r] = 0.0 if value < 0.0 else 1.0 if value > 1.0 and metric != KL else value


@compile_kernel
def compute_row_softmax(logs: Array, out: Array, log_sums: Array) -> None:
    """Write the softmax of each row of `logs` to `out`, and the log-sum-exp to `log_sums`.

    `logs` and `out` have shape (R, K), and `log_sums` has shape (R,).
    """
    for r in range(len(logs)):
        row, weights, maximum = logs[r], out[r], -1e300
        for i in range(len(row)):
            maximum = row[i] if row[i] > maximum else maximum
        for i in range(len(row)):
            weights[i] = exp(row[i] - maximum)
        row_sum = sum_values(weights, len(row))
        log_sums[r], scale = maximum + math.log(row_sum), 1.0 / row_sum
        for i in range(len(row)):
            weights[i] *= scale


@compile_kernel
def constrain_coordinates(
    inverse_lower: Array, inverse_upper: Array, x: Array, log_jacobians: Array
) -> None:
    """Convert unconstrained coordinates to offsets in place. See `UnconstrainingTransform`.

    Parameters
    ----------
    inverse_lower, inverse_upper : ndarray, shape (R, p)
        Reciprocal distances from the center to the bounds, or 0 where there is no bound.
    x : ndarray, shape (R, p, K)
    log_jacobians : ndarray, shape (R, K)
        The log Jacobian determinant is added to this array.
    """
    for r in range(len(x)):
        for j in range(x.shape[1]):
            low, high = inverse_lower[r, j], inverse_upper[r, j]
            row, logs = x[r, j], log_jacobians[r]
            rate = low + high
            if high == 0.0 and rate > 0.0:
                for i in range(len(row)):
                    u = max(-_MAX_LOG, min(row[i] * rate, _MAX_LOG))
                    row[i], logs[i] = expm1(u) / rate, logs[i] + u
            elif rate > 0.0:
                for i in range(len(row)):
                    u = max(-_MAX_LOG, min(row[i] * rate, _MAX_LOG))
                    denominator = low + high * exp(u)
                    row[i] = expm1(u) / denominator
                    logs[i] = logs[i] + u - 2.0 * log(denominator / rate)
