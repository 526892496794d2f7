"""Damped Newton maximization of a batch of log-densities inside box bounds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.typing import Array
from .linalg import cholesky, compute_log_determinant, contract_vector
from .polynomials import get_monomial_basis
from .transforms import UnconstrainingTransform

MAX_STEPS = 120
_MAX_LOG_STEP = 2.0
_MAX_STALLED_STEPS = 8


class QuadraticExpansion(NamedTuple):
    """The derivatives up to order 2 of R functions, each at one point."""

    value: Array  # (R,)
    gradient: Array  # (R, p)
    hessian: Array  # (R, p, p)

    @classmethod
    def from_series(cls, series: Array, dim: int) -> "QuadraticExpansion":
        """Convert the Taylor coefficients (R, M) of `get_monomial_basis(dim, 2)`."""
        extract = get_monomial_basis(dim, 2).extract_derivative
        return cls(series[:, 0], extract(series, 1), extract(series, 2))

    def substitute_basis(self, basis: Array) -> "QuadraticExpansion":
        """Return the expansion of z ↦ f(basis·z), for `basis` (R, p, p)."""
        gradient = contract_vector(basis.mT, self.gradient)
        return QuadraticExpansion(self.value, gradient, basis.mT @ self.hessian @ basis)

    def add_weighted(
        self, other: "QuadraticExpansion", weight: float = 1.0
    ) -> "QuadraticExpansion":
        return QuadraticExpansion(*(a + weight * b for a, b in zip(self, other, strict=True)))


Objective = Callable[[Array, Array], QuadraticExpansion]  # of points (R, p) and their rows (R,)


class OptimizeResult(NamedTuple):
    """The best iterate of each row, whether or not the row has `converged`."""

    converged: Array  # (R,)
    theta: Array  # (R, p)
    value: Array  # (R,)
    factor: Array  # (R, p, p), a square root of the inverse curvature
    on_kink: Array  # (R,), whether the maximum is at a zero of the argument of an `abs`

    def select_rows(self, rows: Array) -> "OptimizeResult":
        return OptimizeResult(*(array[rows] for array in self))

    def set_rows(self, rows: Array, other: "OptimizeResult") -> None:
        for target, source in zip(self, other, strict=True):
            target[rows] = source


def _factorize_indefinite(curvature: Array) -> Array:
    """Return a root of the inverse of `curvature`, with absolute values for its eigenvalues."""
    scale = np.sqrt(np.diagonal(abs(curvature), axis1=1, axis2=2)) + 1e-150
    scaled = np.nan_to_num(curvature / (scale[:, None] * scale[:, :, None])).clip(-1e100, 1e100)
    eigenvalues, eigenvectors = np.linalg.eigh(scaled)
    return eigenvectors / (np.sqrt(abs(eigenvalues) + 1e-14)[:, None] * scale[:, :, None])


def _transform_derivatives(
    expansion: QuadraticExpansion, transform: UnconstrainingTransform, with_jacobian: bool
) -> tuple[Array, Array, Array]:
    """Return the value, gradient and negative Hessian in the coordinates of `transform`."""
    below, above = transform.inverse_lower_distance, transform.inverse_upper_distance
    (value, gradient, hessian), diagonal = expansion, np.arange(below.shape[1])
    curvature = -hessian
    curvature[:, diagonal, diagonal] -= gradient * (below - above)
    if with_jacobian:
        value = value - np.log(np.where(transform.rate > 0, transform.rate, 1.0)).sum(axis=1)
        gradient = gradient + (below - above)
        curvature[:, diagonal, diagonal] += 2 * below * above
    return value, gradient, curvature


def maximize_newton(
    objective: Objective,
    start: Array,
    low: Array,
    high: Array,
    with_jacobian: bool = False,
    max_steps: int = MAX_STEPS,
) -> OptimizeResult:
    """Maximize `objective` from each row of `start`, stepping in unconstrained coordinates.

    Convergence needs a vanishing step and a curvature that has stopped changing. On the way to a
    bound, or to infinity as in a separated regression, only the first condition holds.

    Parameters
    ----------
    start : ndarray, shape (R, p)
    low, high : ndarray, shape (p,)
        The bounds, which may be infinite.
    with_jacobian : bool
        Maximize the density of the unconstrained coordinates, which vanishes at the bounds.
    """
    count, dim = start.shape
    converged, on_kink = np.zeros((2, count), bool)
    factors = np.full((count, dim, dim), np.nan)
    best = OptimizeResult(converged, start.copy(), np.full(count, -np.inf), factors, on_kink)
    steps, stall_counts = np.zeros((count, dim)), np.zeros(count, int)
    log_volumes = np.full(count, np.nan)
    rows, trial = np.arange(count), start
    for _ in range(max_steps if count else 0):
        transform = UnconstrainingTransform.from_bounds(trial, low, high)
        expansion, previous = objective(trial, rows), best.value[rows]
        value, gradient, curvature = _transform_derivatives(expansion, transform, with_jacobian)
        accepted = value >= previous - (1e-7 + 1e-13 * abs(previous))
        accepted &= np.isfinite(value + curvature.sum(axis=(1, 2)))
        lower, inverse = cholesky(curvature)
        factor, log_volume = inverse.mT.copy(), compute_log_determinant(lower)
        if (is_saddle := accepted & np.isnan(log_volume)).any():
            factor[is_saddle] = _factorize_indefinite(curvature[is_saddle])
        whitened = contract_vector(factor.mT, gradient)
        step, decrement = contract_vector(factor, whitened), (whitened**2).sum(axis=1)
        step /= np.maximum(abs(step * transform.rate).max(axis=1) / _MAX_LOG_STEP, 1.0)[:, None]
        # The Newton decrement cannot fall below the effect of rounding theta to doubles.
        rounding = np.einsum("rjj,rj->r", abs(curvature), (4e-16 * trial) ** 2)
        is_stationary = accepted & (decrement < 1e-11 + np.minimum(rounding, 1e-3))
        converged = is_stationary & (abs(log_volume - log_volumes[rows]) < 1e-2)
        steps[rows] = np.where(accepted[:, None], step, steps[rows] / 4)
        stall_counts[rows] += is_stationary
        current = OptimizeResult(converged, trial, value, factor, on_kink[rows])
        best.set_rows(rows[accepted], current.select_rows(accepted))
        log_volumes[rows[accepted]] = log_volume[accepted]
        theta = best.theta[rows]
        trial = theta + UnconstrainingTransform.from_bounds(theta, low, high).to_offsets(
            steps[rows]
        )
        best.theta[rows[converged]] = trial[converged]
        active = ~converged & (stall_counts[rows] < _MAX_STALLED_STEPS)
        active &= accepted | (trial != theta).any(axis=1)
        rows, trial = rows[active], trial[active]
        if not len(rows):
            break
    return best
