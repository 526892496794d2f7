"""Distances between the densities of the posterior and of an approximation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.status import Estimate
from ..core.typing import Array, FloatOrArray
from ..kernels.univariate.distances import HELLINGER, KL, KOLMOGOROV, TV, WASSERSTEIN
from ..numerics.cubature.grid_densities import GridPair
from .base import METRICS, Estimator, Metric
from .density_pair import DensityPair

DENSITY_DISTANCES: dict[str, int] = {}  # the kernels' code of each distance, by metric name


@dataclass(frozen=True)
class Distance(Estimator):
    """One column: the distance with the kernels' `metric_code`."""

    metric_code: int
    needs_posterior = True

    @property
    def is_bounded(self) -> bool:
        return self.metric_code in (TV, HELLINGER)

    @property
    def moment_power(self) -> int:
        return int(self.metric_code == WASSERSTEIN)

    @property
    def supports_grids(self) -> bool:
        return self.metric_code == TV

    def compute_estimate(self, pair: DensityPair) -> Estimate:
        return pair.estimate_distance(self.metric_code)

    def compute_grid_estimate(self, pair: GridPair) -> tuple[Array, Array]:
        value, error = pair.posterior.estimate_total_variation(pair.subject)
        return np.array([value]), np.array([error])

    def get_interpolation_tolerance(self, columns: Array, scale: float) -> Array:
        if self.metric_code == KL:
            return 1e-8 * columns + 1e-15 * np.sqrt(columns) + 1e-30
        return 1e-8 * columns + 2e-16 * (scale if self.metric_code == WASSERSTEIN else 1.0)

    def get_error_scale(self, columns: Array, scale: Array, n: FloatOrArray) -> Array:
        return columns * (2 if self.metric_code == KL else 1)

    def propagate_density_error(self, columns: Array, scale: Array, tv_error: Array) -> Array:
        if self.metric_code == KL:
            return tv_error * (tv_error + 2 * np.sqrt(np.where(columns < np.inf, columns, 0.0)))
        return tv_error * (3 * scale if self.metric_code == WASSERSTEIN else 1.0)


def _register_distance(name: str, metric_code: int, description: str, **fields: Any) -> None:
    """Register a distance that, unless `fields` says otherwise, behaves like total variation."""
    DENSITY_DISTANCES[name], estimator = metric_code, Distance(metric_code)
    fields.setdefault("expected_slope", lambda tv_slope, scale_slope: tv_slope)
    fields.setdefault("floor", lambda tv_error, scale: tv_error)
    METRICS.register(Metric(name, description, lambda _: estimator, is_distance=True, **fields))


_register_distance(
    "tv", TV, "total variation distance", has_envelope=True, is_joint=True, ceiling=1.0
)
_register_distance("hellinger", HELLINGER, "Hellinger distance", is_joint=True, ceiling=1.0)
_register_distance("kolmogorov", KOLMOGOROV, "largest gap between the CDFs", ceiling=1.0)
_register_distance(
    "kl",
    KL,
    "Kullback-Leibler divergence KL(posterior, approximation)",
    expected_slope=lambda tv_slope, scale_slope: 2 * tv_slope,
    floor=lambda tv_error, scale: 4 * tv_error**2,
    is_joint=True,
)
_register_distance(
    "wasserstein",
    WASSERSTEIN,
    "area between the CDFs",
    expected_slope=lambda tv_slope, scale_slope: tv_slope + scale_slope,
    floor=lambda tv_error, scale: 2 * tv_error * scale,
)
