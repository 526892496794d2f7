"""Marginal densities on uniform grids, known through independent Monte Carlo estimates.

Every statistic is linearized in the estimates, so their spread gives its standard error.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import hermite
from scipy import special

from ...core.typing import Array

GROUP_COUNT = 16
_STUDENT_FACTOR = special.stdtrit(GROUP_COUNT - 1, special.ndtr(2.0)) / 2
_MIN_SMOOTHING_DEGREE, _MAX_SMOOTHING_DEGREE = 6, 32
_SIGNIFICANT_ERROR_COUNT = 4.0


@dataclass(frozen=True)
class Grid:
    """`bin_count` bins along each of `dim` axes, on [−half_range, half_range] in standard units."""

    dim: int
    bin_count: int
    half_range: float

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.bin_count,) * self.dim

    @property
    def bin_width(self) -> float:
        return 2 * self.half_range / self.bin_count

    @property
    def axis(self) -> Array:
        """The bin centers along one axis."""
        return (np.arange(self.bin_count) + 0.5) * self.bin_width - self.half_range

    @property
    def points(self) -> Array:
        """All bin centers, with the shape (dim, bin_count**dim)."""
        return np.array(np.meshgrid(*[self.axis] * self.dim, indexing="ij")).reshape(self.dim, -1)


GRIDS = {1: Grid(1, 1024, 12.0), 2: Grid(2, 96, 8.0)}


def compute_group_error(estimates: Array) -> Array:
    """Of the mean along axis 0, scaled so that twice the result covers 95.4% of errors."""
    return _STUDENT_FACTOR * estimates.std(axis=0, ddof=1) / math.sqrt(len(estimates))


def _add_second_differences(masses: Array, coefficient: float) -> Array:
    """Add `coefficient` times the discrete Laplacian of each estimate, conserving its total.

    With 1/24 this converts midpoint masses to bin integrals; −1/24 is the inverse.
    """
    result = masses.copy()
    for axis in range(1, masses.ndim):
        flux = np.moveaxis(coefficient * np.diff(masses, axis=axis), axis, 0)
        view = np.moveaxis(result, axis, 0)
        view[:-1] += flux
        view[1:] -= flux
    return result


@cache
def _build_hermite_basis(grid: Grid) -> Array:
    """Return orthonormal columns that span the normal density times polynomials."""
    functions = hermite.hermvander(grid.axis, _MAX_SMOOTHING_DEGREE).T * np.exp(-(grid.axis**2) / 2)
    return np.linalg.qr(functions.T)[0]


def _smooth_residuals(grid: Grid, residuals: Array) -> Array:
    """Return the Hermite series of each leave-one-out mean, followed by that of the whole mean.

    The degree minimizes an unbiased estimate of the integrated squared error.
    """
    basis = _build_hermite_basis(grid)
    series = residuals @ basis if grid.dim == 1 else basis.T @ residuals @ basis
    degrees = np.indices(series.shape[1:]).sum(axis=0)
    gains = series.mean(axis=0) ** 2 - 2 * series.var(axis=0, ddof=1) / len(series)
    total_gains = np.bincount(degrees.ravel(), gains.ravel()).cumsum()[_MIN_SMOOTHING_DEGREE:]
    series *= degrees <= _MIN_SMOOTHING_DEGREE + total_gains.argmax()
    held_out = (series.sum(axis=0) - series) / (len(series) - 1)
    means = np.concatenate([held_out, series.mean(axis=0, keepdims=True)])
    return means @ basis.T if grid.dim == 1 else basis @ means @ basis.T


@dataclass(frozen=True)
class GridDensity:
    """A density at the bin centers, times the bin volume. Estimate g is `control + residuals[g]`.

    Attributes
    ----------
    control : ndarray, shape grid.shape
        The part that is known in closed form.
    residuals : ndarray, shape (GROUP_COUNT, *grid.shape)
        Independent estimates of the rest. The outermost bins include all mass beyond them.
    """

    grid: Grid
    control: Array
    residuals: Array

    @classmethod
    def from_histograms(cls, grid: Grid, control: Array, histograms: Array) -> "GridDensity":
        residuals = _add_second_differences(histograms.reshape(-1, *grid.shape), -1 / 24)
        return cls(grid, control.reshape(grid.shape), residuals)

    @classmethod
    def from_masses(cls, grid: Grid, masses: Array) -> "GridDensity":
        return cls(grid, masses.reshape(grid.shape), np.zeros((1, *grid.shape)))

    def normalize(self) -> "GridDensity":
        """Return the density with unit mass in every estimate, by the delta method."""
        axes = tuple(range(1, self.residuals.ndim))
        totals = self.control.sum() + self.residuals.sum(axis=axes, keepdims=True)
        total, masses = totals.mean(), self.control + self.residuals.mean(axis=0)
        residuals = (self.residuals - (totals / total - 1) * masses) / total
        return GridDensity(self.grid, self.control / total, residuals)

    def estimate_total_variation(self, other: "GridDensity") -> tuple[float, float]:
        """Return the distance to `other`, whose mass may extend beyond the grid, and its error.

        The distance is the excess mass on the set where this density is the larger. Smoothing only
        locates that set, so its bias is of second order; where the unsmoothed difference is
        significant, that decides. A set fitted to the same estimates overstates the distance, and
        one fitted to the other estimates understates it. The result is the midpoint, and the error
        includes half the gap and a Richardson estimate of the discretization error.
        """
        control, residuals = self.control - other.control, self.residuals - other.residuals
        differences, smoothed = (
            control + residuals,
            control + _smooth_residuals(self.grid, residuals),
        )
        mean = differences.mean(axis=0)
        # A bin without nodes has no spread, so the residual itself must be significant too.
        magnitude = np.minimum(abs(mean), abs(residuals.mean(axis=0)))
        is_significant = magnitude > _SIGNIFICANT_ERROR_COUNT * compute_group_error(residuals)
        is_larger = np.where(is_significant, mean > 0, smoothed > 0)
        fitted = (differences * is_larger[-1]).reshape(len(differences), -1).sum(axis=1)
        held_out = (differences * is_larger[:-1]).sum() / len(differences)
        excess = np.maximum(smoothed[-1], 0.0)
        alternating_signs = (-1.0) ** np.indices(self.grid.shape)
        discretization = sum(abs((excess * signs).sum()) for signs in alternating_signs) / 4
        half_gap = (fitted.mean() - held_out) / 2
        error = math.hypot(compute_group_error(fitted), half_gap, discretization)
        return float(np.clip(fitted.mean() - half_gap, 0.0, 1.0)), error

    def estimate_quantile(self, probability: float) -> tuple[float, Array]:
        """Return a quantile in standard units, and each estimate's first-order deviation from it.

        Both are NaN if the quantile lies in the outermost bins.
        """
        cdfs = _add_second_differences(self.control + self.residuals, 1 / 24).cumsum(axis=1)
        cdf, width = cdfs.mean(axis=0), self.grid.bin_width
        index = int(np.argmax(cdf >= probability))
        if not 3 <= index < self.grid.bin_count - 3:
            return math.nan, np.full(len(cdfs), math.nan)
        probabilities = np.clip([cdf[index - 1], cdf[index], probability], 1e-300, 1 - 1e-16)
        below, above, target = special.ndtri(probabilities)
        fraction = (target - below) / (above - below)
        density = (cdf[index + 2] - cdf[index - 3]) / (5 * width)
        deviations = (cdf - cdfs)[:, index - 1 : index + 1] @ [1 - fraction, fraction] / density
        return self.grid.axis[index] + (fraction - 0.5) * width, deviations


@dataclass(frozen=True)
class GridPair:
    """A marginal of the posterior and of a subject, on one grid.

    Attributes
    ----------
    posterior : GridDensity
        Equal to `subject` if the estimator does not need the posterior.
    origin : ndarray, shape (d,)
    transform_points : callable
        Maps points (d, K) in standard units to offsets from `origin`, and log Jacobians (K,).
    """

    posterior: GridDensity
    subject: GridDensity
    origin: Array
    transform_points: Callable[[Array], tuple[Array, Array]]

    def estimate_moments(self) -> tuple[Array, Array]:
        """Return the subject's mean and variance, and their errors.

        The errors include the contribution of the outer quarter of the range, in place of the
        unknown contribution from beyond the range.
        """
        grid, masses = self.subject.grid, self.subject.control + self.subject.residuals
        (offsets,), mean_masses = self.transform_points(grid.points)[0], masses.mean(axis=0)
        mean = mean_masses @ offsets
        powers = np.column_stack([offsets - mean, (offsets - mean) ** 2])
        is_outer = abs(grid.axis) > 0.75 * grid.half_range
        truncation = abs(mean_masses[is_outer] @ abs(powers[is_outer]))
        errors = np.hypot(compute_group_error(masses @ powers), truncation)
        return np.array([self.origin[0] + mean, mean_masses @ powers[:, 1]]), errors

    def estimate_interval(self, level: float) -> tuple[Array, Array]:
        """Return the bounds and the width of the subject's equal-tailed interval, and errors."""
        lower, lower_deviations = self.subject.estimate_quantile((1 - level) / 2)
        upper, upper_deviations = self.subject.estimate_quantile((1 + level) / 2)
        (offsets,), log_jacobians = self.transform_points(np.array([[lower, upper]]))
        deviations = np.column_stack([lower_deviations, upper_deviations]) * np.exp(log_jacobians)
        errors = compute_group_error(np.hstack([deviations, np.diff(deviations)]))
        return np.append(self.origin[0] + offsets, np.diff(offsets)), errors
