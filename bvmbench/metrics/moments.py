"""Metrics of moments: the mean, the variance, and the distance from the mean to the MLE."""

from dataclasses import dataclass

import numpy as np

from ..core.status import Estimate, combine_statuses
from ..core.typing import Array, FloatOrArray
from ..kernels.univariate import summaries
from ..numerics.cubature.grid_densities import GridPair
from .base import METRICS, Estimator, Metric
from .density_pair import DensityPair


@dataclass(frozen=True)
class Moments(Estimator):
    """Two columns: the mean and the variance."""

    moment_power = 2

    @property
    def supports_grids(self) -> bool:
        return True

    def compute_estimate(self, pair: DensityPair) -> Estimate:
        columns, status, error = pair.subject_density.estimate_summary(summaries.MOMENTS, 0.0, 0.0)
        return Estimate(columns[:2], status, error * np.array([np.sqrt(columns[1]), columns[1]]))

    def compute_grid_estimate(self, pair: GridPair) -> tuple[Array, Array]:
        return pair.estimate_moments()

    def get_interpolation_tolerance(self, columns: Array, scale: float) -> Array:
        return 1e-9 * np.array([np.sqrt(columns[1]), columns[1]])

    def get_error_scale(self, columns: Array, scale: Array, n: FloatOrArray) -> Array:
        return np.array([np.sqrt(columns[1]), 2 * columns[1]])

    def propagate_density_error(self, columns: Array, scale: Array, tv_error: Array) -> Array:
        return 5 * tv_error * self.get_error_scale(columns, scale, 1)


@dataclass(frozen=True)
class MeanGap(Estimator):
    """One column: the mean less the MLE."""

    moment_power = 1

    def compute_estimate(self, pair: DensityPair) -> Estimate:
        columns, status, error = pair.subject_density.estimate_summary(summaries.MOMENTS, 0.0, 0.0)
        mle_offset = pair.posterior.mle_offset[:, pair.parameter_indices[0]]
        status = combine_statuses(status, np.isnan(mle_offset) * pair.posterior.mle_status)
        deviation = np.sqrt(np.fmin(columns[1], 1e300))
        return Estimate(columns[2:3] - mle_offset, status, error * deviation)

    def get_interpolation_tolerance(self, columns: Array, scale: float) -> Array:
        return 1e-8 * abs(columns) + 5e-16 * scale

    def get_error_scale(self, columns: Array, scale: Array, n: FloatOrArray) -> Array:
        return np.maximum(abs(columns), 0.3 * scale / np.sqrt(n))

    def propagate_density_error(self, columns: Array, scale: Array, tv_error: Array) -> Array:
        return 3 * tv_error * scale


METRICS.register(Metric("mean", "mean", lambda _: Moments(), convergence_kind="none"))
METRICS.register(
    Metric(
        "variance",
        "variance",
        lambda _: Moments(),
        lambda columns, theta0: columns[1],
        expected_slope=lambda tv_slope, scale_slope: 2 * scale_slope,
    )
)
METRICS.register(
    Metric(
        "mean-gap",
        "distance from the mean to the MLE",
        lambda _: MeanGap(),
        lambda columns, theta0: abs(columns[0]),
        expected_slope=lambda tv_slope, scale_slope: -1.0,
        floor=lambda tv_error, scale: 2 * tv_error * scale,
    )
)
