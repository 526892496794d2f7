"""Taylor coefficients of any log density, from the strongest capability that it implements.

Along a direction h, the k-th Taylor coefficient is a homogeneous polynomial of degree k in h. The
multivariate coefficients follow by interpolation in h (Griewank, Utke and Walther, 2000).
"""

import math
from functools import cache

import numpy as np

from ..core import protocols
from ..core.protocols import LogDensity
from ..core.typing import Array
from ..numerics.linalg import MIN_MATRIX_DIMENSION
from ..numerics.newton import QuadraticExpansion
from ..numerics.polynomials import get_monomial_basis
from .linear_predictor import LinearPredictorLikelihood

# In steps. The spacing is irregular, so that quantized values cannot lie on a polynomial.
_STENCIL = np.array([-4, -3, -2, -1, 1, 2, 3, 4]) * np.array([4, 3, 2, 1, 1, 2, 3, 4]) ** -0.1
# Rows 0 to 3 map differences on the stencil to the coefficients of t to t⁴, with 8 or 6 points.
_WEIGHTS = np.linalg.inv(_STENCIL[:, None] ** np.arange(1, 9))[:4]
_COARSE_WEIGHTS = np.pad(np.linalg.inv(_STENCIL[1:-1, None] ** np.arange(1, 7)), 1)[1:5]
_TOLERANCE = 1e-6  # of the first and second coefficients, relative to the second
_GRADIENT_WEIGHT = 1e-3  # of a first difference, where there is no curvature to set the scale
_MAX_STEP_SEARCHES, _MAX_STEP_REDUCTIONS = 24, 10


@cache
def _build_directions(dim: int, degree: int) -> tuple[Array, list[Array]]:
    """Return unit directions (p, D), and for each order the map (D, M) to its coefficients."""
    basis = get_monomial_basis(dim, degree)
    directions = basis.powers[basis.degrees == degree]
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    monomials = (directions ** basis.powers[:, None]).prod(axis=2)
    orders = range(1, degree + 1)
    return directions.T, [np.linalg.pinv(monomials * (basis.degrees == k)[:, None]) for k in orders]


def _choose_steps(
    density: LogDensity, theta: Array, rows: Array, axes: Array, value: Array
) -> Array:
    """Return steps (R, p) along `axes` of about 0.05 standard deviations, more if `value` is large.

    A large `value` has a large rounding error, which the second differences must exceed.
    """
    target = np.maximum(2.5e-3, 1e-4 * abs(value))
    steps, active = np.full(theta.shape, 0.05), np.flatnonzero(np.isfinite(value[:, 0]))
    for iteration in range(_MAX_STEP_SEARCHES):
        if not len(active):
            break
        offsets = axes[active] * steps[active, None]
        points = theta[active, :, None] + np.dstack([offsets, -offsets])
        values = density.evaluate_log_density(points, rows[active])
        forward, backward = np.hsplit(values - value[active], 2)
        change = abs(forward + backward) + _GRADIENT_WEIGHT * abs(forward - backward)
        limit = 100 ** (0.85**iteration)  # decreases, so that a step cannot oscillate
        ratio = np.fmax(np.sqrt(target[active] / change), 1 / limit).clip(max=limit)
        steps[active] *= ratio
        active = active[(abs(np.log2(ratio)) > 1).any(axis=1)]
    return steps


def _difference_lines(
    density: LogDensity, theta: Array, rows: Array, offsets: Array
) -> tuple[Array, Array]:
    """Return the coefficients (R, D, 4) of t to t⁴ along `offsets` (R, p, D), and their errors."""
    count, dim = theta.shape
    stencil = (offsets[..., None] * _STENCIL).reshape(count, dim, -1)
    points = theta[:, :, None] + np.dstack([np.zeros((count, dim, 1)), stencil])
    if isinstance(density, protocols.SupportsGradient):
        gradients = density.evaluate_gradient(points, rows)
        slopes = np.einsum("rs,rsd->rd", gradients[:, :, 0], offsets)[..., None]
        changes = (gradients[:, :, 1:] - gradients[:, :, :1]).reshape(*offsets.shape, -1)
        differences = np.einsum("rsdk,rsd->rdk", changes, offsets)
        fine, coarse = (
            np.dstack([slopes, differences @ weights[:3].T / [2, 3, 4]])
            for weights in (_WEIGHTS, _COARSE_WEIGHTS)
        )
        return fine, abs(fine - coarse)
    values = density.evaluate_log_density(points, rows)
    differences = (values[:, 1:] - values[:, :1]).reshape(count, -1, len(_STENCIL))
    rounding = 2e-16 * abs(values[:, :1, None]) * differences.any(axis=2, keepdims=True)
    return differences @ _WEIGHTS.T, abs(differences @ (_WEIGHTS - _COARSE_WEIGHTS).T) + rounding


def _estimate_line_coefficients(
    density: LogDensity, theta: Array, rows: Array, axes: Array, directions: Array
) -> Array:
    """Return checked coefficients (R, D, 4) along axes @ directions, or NaN if no step passes.

    The step is divided by 3 until the stencils of 9 and 7 points agree to _TOLERANCE.
    """
    coefficients = np.full((len(rows), directions.shape[1], 4), np.nan)
    active, axis_indices = np.arange(len(rows)), directions.argmax(axis=1)
    for scale in 3.0 ** -np.arange(_MAX_STEP_REDUCTIONS):
        offsets = scale * axes[active] @ directions
        estimates, errors = _difference_lines(density, theta[active], rows[active], offsets)
        magnitudes = abs(estimates[:, axis_indices, :2]) @ [_GRADIENT_WEIGHT, 1.0]
        is_accurate = errors[:, :, :2].max(axis=2) <= _TOLERANCE * magnitudes @ directions**2
        # Differences that vanish only at a reduced step have been lost to rounding.
        is_accepted = is_accurate.all(axis=1) & (magnitudes.any(axis=1) | (scale == 1))
        coefficients[active[is_accepted]] = estimates[is_accepted] / scale ** np.arange(1, 5)
        if not len(active := active[~is_accepted]):
            break
    return coefficients


@np.errstate(all="ignore")
def compute_taylor_series(
    density: LogDensity,
    theta: Array,
    dataset_indices: Array,
    degree: int,
    factor: Array | None = None,
) -> tuple[Array, Array | None]:
    """Return the result of `SupportsTaylorSeries.compute_taylor_series` for any log density.

    Without that capability, `degree` is at most 4. Orders that no capability provides come from
    finite differences. Of those, orders 1 and 2 are accurate to about 1e-6 or NaN; orders 3 and 4
    are unchecked, and may serve only to choose between algorithms.
    """
    if isinstance(density, protocols.SupportsTaylorSeries):
        return density.compute_taylor_series(theta, dataset_indices, degree, factor)
    rows, (count, dim) = dataset_indices, theta.shape
    value = density.evaluate_log_density(theta[:, :, None], rows)
    basis, axes = get_monomial_basis(dim, degree), np.tile(np.eye(dim), (count, 1, 1))
    axes, series = axes if factor is None else factor, np.zeros((count, len(basis.powers)))
    if degree > 2 or (degree and not isinstance(density, protocols.SupportsHessian)):
        # Interpolation on axes of unequal scales would lose the mixed derivatives to rounding.
        steps = _choose_steps(density, theta, rows, axes, value)
        scaled_axes, (directions, maps) = axes * steps[:, None], _build_directions(dim, degree)
        if isinstance(density, protocols.SupportsDirectionalDerivatives):
            inputs = theta, rows, scaled_axes @ directions
            lines = [
                density.evaluate_directional_derivative(*inputs, order) / math.factorial(order)
                for order in range(1, degree + 1)
            ]
        else:
            estimates = _estimate_line_coefficients(density, theta, rows, scaled_axes, directions)
            lines = list(np.moveaxis(estimates, 2, 0))
        series = sum(map(np.matmul, lines, maps)) / np.exp(np.log(steps) @ basis.powers.T)
    if degree and isinstance(density, protocols.SupportsHessian):
        tensors = [(axes.mT @ density.evaluate_gradient(theta[:, :, None], rows))[:, :, 0]]
        tensors += [axes.mT @ density.compute_hessian(theta, rows) @ axes / 2] * (degree > 1)
        series = np.where(basis.degrees > 2, series, basis.convert_tensors(*tensors))
    series[:, 0] = value[:, 0]
    return series, None


def expand_quadratically(
    density: LogDensity, theta: Array, dataset_indices: Array, factor: Array | None = None
) -> QuadraticExpansion:
    """Expand z ↦ f(theta + factor·z) at z = 0, for `theta` (R, p) and `factor` (R, p, p).

    With many parameters, `SupportsHessian` is preferred to a series, whose basis has p³/2 entries.
    """
    rows, dim = dataset_indices, theta.shape[1]
    if dim < MIN_MATRIX_DIMENSION or not isinstance(density, protocols.SupportsHessian):
        series = compute_taylor_series(density, theta, rows, 2, factor)[0]
        return QuadraticExpansion.from_series(series, dim)
    if isinstance(density, LinearPredictorLikelihood):
        return density.compute_quadratic_expansion(theta, rows, factor)
    value = density.evaluate_log_density(theta[:, :, None], rows)[:, 0]
    gradient = density.evaluate_gradient(theta[:, :, None], rows)[:, :, 0]
    expansion = QuadraticExpansion(value, gradient, density.compute_hessian(theta, rows))
    return expansion if factor is None else expansion.substitute_basis(factor)


def evaluate_gradient(density: LogDensity, theta: Array, dataset_indices: Array) -> Array:
    """Return the gradients (R, p, K) of any log density at `theta` (R, p, K)."""
    if isinstance(density, protocols.SupportsGradient):
        return density.evaluate_gradient(theta, dataset_indices)
    count, dim, point_count = theta.shape
    points, rows = theta.mT.reshape(-1, dim), dataset_indices.repeat(point_count)
    series = compute_taylor_series(density, points, rows, 1)[0]
    gradients = get_monomial_basis(dim, 1).extract_derivative(series, 1)
    return gradients.reshape(count, point_count, dim).mT
