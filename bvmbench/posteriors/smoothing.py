"""Maximization of log-densities with kinks, by continuation in the width of a smoothed |u|."""

from collections.abc import Callable

import numpy as np

from ..core.typing import Array
from ..expressions.summation import SummedExpression
from ..likelihoods.base import Likelihood
from ..likelihoods.derivatives import expand_quadratically
from ..likelihoods.expression import ExpressionLikelihood
from ..numerics.linalg import as_contiguous
from ..numerics.newton import MAX_STEPS, OptimizeResult, QuadraticExpansion

# Newton's method from (indices, start, width_scale, max_steps); a width_scale of 0 is exact.
Solver = Callable[[Array, Array, float, int], OptimizeResult]

_INITIAL_ERROR = 0.3  # in the log-density of one observation, for one kink
_STAGE_COUNT, _MIN_STAGE_COUNT = 10, 5
_WIDTH_RATIO = 0.1
_MAX_EXACT_STEPS = 6


def get_kinked_summand(likelihood: Likelihood) -> SummedExpression | None:
    """Return the expression of `likelihood` if that expression has kinks, and otherwise None."""
    if isinstance(likelihood, ExpressionLikelihood) and likelihood.summand.kink_count:
        return likelihood.summand
    return None


def choose_widths(likelihood: Likelihood, theta: Array, rows: Array) -> Array:
    """Return the width (R, kink) at which each kink changes the log-density by _INITIAL_ERROR.

    The widths are found by bisection at `theta`, so they follow the units of each |u|.
    """
    if not (len(rows) and (summand := get_kinked_summand(likelihood))):
        return np.empty((len(rows), 0))
    kink_count, smoothed = summand.kink_count, summand.smoothed
    data = as_contiguous(likelihood.data[:, :, :: -(-likelihood.data.shape[2] // 16)])
    points = theta[:, :, None].repeat(kink_count, axis=2)
    exact = summand.evaluate_log_density(theta[:, :, None], data, rows)
    exponents = np.zeros((len(rows), kink_count))
    for step in 32 / 2.0 ** np.arange(9):
        widths = 10.0 ** exponents[:, None] * np.eye(kink_count)
        errors = abs(smoothed.evaluate_log_density(np.hstack([points, widths]), data, rows) - exact)
        exponents += np.where(errors < _INITIAL_ERROR * data.shape[2], step, -step)
    return 10.0**exponents


def expand_smoothed(
    likelihood: Likelihood, theta: Array, rows: Array, widths: Array
) -> QuadraticExpansion:
    """Return the derivatives up to order 2, with each |u| as √(u² + width²)."""
    if widths.any() and (summand := get_kinked_summand(likelihood)):
        inputs = np.hstack([theta, widths])
        series = summand.smoothed.compute_taylor_series(inputs, likelihood.data, rows, 2)
        return QuadraticExpansion.from_series(series, theta.shape[1])
    return expand_quadratically(likelihood, theta, rows)


def maximize_nonsmooth(solve: Solver, start: Array, is_coarse: bool) -> OptimizeResult:
    """Try exact Newton steps, then continuation. With `is_coarse`, keep the initial widths."""
    indices = np.arange(len(start))
    if is_coarse:
        return solve(indices, start, 1.0, MAX_STEPS)
    result = solve(indices, start, 0.0, _MAX_EXACT_STEPS)
    if len(failed := indices[~result.converged]):
        result.set_rows(failed, _maximize_by_continuation(solve, failed, start[failed]))
    return result


def _maximize_by_continuation(solve: Solver, indices: Array, start: Array) -> OptimizeResult:
    """Follow the maximum while the widths shrink, then test the result with exact Newton steps.

    Where those steps converge, the maximum is smooth. Otherwise `on_kink` is set, and `factor`
    is that of the first stage, whose widths are of the order of the posterior's scale.
    """
    result = solve(indices, start, 1.0, MAX_STEPS)
    active, change = np.flatnonzero(result.converged), np.zeros(start.shape)
    stage_counts = result.converged.astype(int)
    for stage in range(1, _STAGE_COUNT):
        # The path is asymptotically linear in the width, so it is extrapolated.
        predicted = result.theta[active] + _WIDTH_RATIO * change[active]
        step = solve(indices[active], predicted, _WIDTH_RATIO**stage, MAX_STEPS)
        active, step = active[step.converged], step.select_rows(step.converged)
        change[active] = step.theta - result.theta[active]
        result.theta[active], result.value[active] = step.theta, step.value
        stage_counts[active] += 1
    exact = solve(indices, result.theta, 0.0, _MAX_EXACT_STEPS)
    # An exact log-density that is not differentiable at the point has the value -inf here.
    is_consistent = (exact.value == -np.inf) | (abs(exact.value - result.value) < 1e-2)
    result.on_kink[:] = (stage_counts >= _MIN_STAGE_COUNT) & is_consistent
    result.converged[:] = result.on_kink
    result.set_rows(exact.converged, exact.select_rows(exact.converged))
    return result
