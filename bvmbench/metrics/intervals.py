"""Metrics of credible intervals: bounds, width, coverage, and the error of the bounds."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.status import Estimate, combine_statuses
from ..core.typing import Array, FloatOrArray, Theta
from ..kernels.univariate import summaries
from ..numerics.cubature.grid_densities import GridPair
from .base import METRICS, Estimator, Metric, MetricOptions
from .density_pair import DensityPair

INTERVALS = {"equal-tails": summaries.EQUAL_TAILS, "highest-density": summaries.HIGHEST_DENSITY}


@dataclass(frozen=True)
class Interval(Estimator):
    """Three columns: the lower bound, the upper bound and the width."""

    level: float
    summary_code: int

    @classmethod
    def from_options(cls, options: MetricOptions) -> Self:
        return cls(options.get_level(), INTERVALS[options.interval])

    @property
    def supports_grids(self) -> bool:
        return self.summary_code == summaries.EQUAL_TAILS and not self.needs_posterior

    def compute_estimate(self, pair: DensityPair) -> Estimate:
        bounds = pair.subject_density.estimate_summary(self.summary_code, 0.0, self.level)
        lower, upper, lower_offset, upper_offset = bounds.columns
        # Offsets have more digits, unless both bounds are far smaller than the center.
        width = np.where(abs(upper) < abs(lower_offset), upper - lower, upper_offset - lower_offset)
        return Estimate(np.array([lower, upper, width]), bounds.status, bounds.error * width)

    def compute_grid_estimate(self, pair: GridPair) -> tuple[Array, Array]:
        return pair.estimate_interval(self.level)

    def get_interpolation_tolerance(self, columns: Array, scale: float) -> Array:
        return 2e-10 * columns[2]

    def get_error_scale(self, columns: Array, scale: Array, n: FloatOrArray) -> Array:
        return np.maximum(columns[2] / 4, scale / 2)

    def propagate_density_error(self, columns: Array, scale: Array, tv_error: Array) -> Array:
        return tv_error * scale / np.sqrt(1 - self.level)


@dataclass(frozen=True)
class BoundGaps(Interval):
    """Two columns: the posterior's bounds less the approximation's, over its half-width."""

    needs_posterior = True

    def compute_estimate(self, pair: DensityPair) -> Estimate:
        exact = pair.posterior_density.estimate_summary(self.summary_code, 0.0, self.level)
        approximate = pair.subject_density.estimate_summary(self.summary_code, 0.0, self.level)
        half_width = (approximate.columns[3] - approximate.columns[2]) / 2
        gaps = (exact.columns[2:] - approximate.columns[2:]) / half_width
        status = combine_statuses(exact.status, approximate.status)
        return Estimate(gaps, status, exact.error + approximate.error)

    def get_interpolation_tolerance(self, columns: Array, scale: float) -> Array:
        return 1e-8 * abs(columns).max(axis=0) + 5e-16

    def get_error_scale(self, columns: Array, scale: Array, n: FloatOrArray) -> Array:
        return np.maximum(abs(columns).max(axis=0), 1 / np.square(n, dtype=float))

    def propagate_density_error(self, columns: Array, scale: Array, tv_error: Array) -> Array:
        return tv_error / np.sqrt(1 - self.level)


def _locate_theta0(bounds: Array, theta0: Theta | Array) -> Array:
    """Return −1, 0 or 1 where `theta0` is below, in or above the interval."""
    return (theta0 > bounds[1]).astype(np.int8) - (theta0 < bounds[0])


def _register_interval(name: str, description: str, extract_value: Any, **fields: Any) -> None:
    create_estimator = fields.pop("create_estimator", Interval.from_options)
    metric = Metric(name, description, create_estimator, extract_value, uses="level", **fields)
    METRICS.register(metric)


def _register_indicator(name: str, description: str, side: int, **fields: Any) -> None:
    """Register the indicator that `_locate_theta0` equals `side`."""

    def extract_value(bounds: Array, theta0: Theta | Array) -> Array:
        return np.where(np.isnan(bounds[0]), np.nan, _locate_theta0(bounds, theta0) == side)

    fields |= {"convergence_kind": "gap", "needs_theta0": True, "steps": _locate_theta0}
    fields["nominal"] = lambda level: (1 - level) / 2 if side else level
    _register_interval(name, description, extract_value, floor=lambda *_: 1e-9, **fields)


_register_interval("lower", "lower credible bound", lambda x, _: x[0], convergence_kind="none")
_register_interval("upper", "upper credible bound", lambda x, _: x[1], convergence_kind="none")
_register_interval(
    "width",
    "width of the interval",
    lambda columns, theta0: columns[2],
    expected_slope=lambda tv_slope, scale_slope: scale_slope,
)
_register_indicator("coverage", "whether the interval contains theta0", 0, undefined_value=0.0)
_register_indicator("miss-below", "whether theta0 is below the interval", -1)
_register_indicator("miss-above", "whether theta0 is above the interval", 1)
_register_interval(
    "bound-error",
    "larger gap between matching bounds, over the approximation's half-width",
    lambda gaps, theta0: abs(gaps).max(axis=0),
    create_estimator=BoundGaps.from_options,
    is_distance=True,
    expected_slope=lambda tv_slope, scale_slope: tv_slope,
    floor=lambda tv_error, scale: 2 * tv_error,
)
