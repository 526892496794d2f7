"""Reduction of a block of replicate values to a `SummaryAccumulator`."""

import threading
from collections.abc import Mapping
from functools import reduce

import numpy as np

from ..core.status import COMPUTATION_FAILURES, Estimate, Status, combine_statuses
from ..core.typing import HISTOGRAM_BIN_COUNT, Array
from ..evaluation.request import EvaluationRequest
from ..evaluation.sampling import MAX_NOISE_FRACTION
from ..kernels.accumulation import accumulate_values
from ..metrics.distances import Distance
from ..metrics.intervals import BoundGaps
from ..posteriors.sampled import MIN_SAMPLED_DIMENSION
from ..results.accumulator import SummaryAccumulator
from .curves import Curve

ORIGIN_SAMPLE_SIZE = 255  # replicates whose median is the origin of a location metric
_NO_WEIGHTS = np.empty(0)


class _Workspace(threading.local):
    """A dense histogram for each thread, which is all zero between calls."""

    def __init__(self) -> None:
        self.histogram = np.zeros(HISTOGRAM_BIN_COUNT)
        self.occupied_bins = np.empty(HISTOGRAM_BIN_COUNT, np.int32)


_workspace = _Workspace()


def extract_metric_values(curve: Curve, estimate: Estimate) -> Array:
    """Return the metric of each replicate, shape (R,); NaN where it is excluded from the mean."""
    values = curve.metric.extract_value(estimate.columns, curve.request.target)
    if curve.metric.undefined_value is not None and estimate.status.any():
        is_undefined = (estimate.status != 0) & ~np.isin(estimate.status, COMPUTATION_FAILURES)
        values = np.where(is_undefined, curve.metric.undefined_value, values)
    return values


def _has_absolute_tolerance(curve: Curve) -> bool:
    """Return whether a value of `curve` may be accepted with an error as large as itself."""
    is_distance = isinstance(curve.request.estimator, Distance | BoundGaps)
    return is_distance and bool(curve.marginal) and curve.dim >= MIN_SAMPLED_DIMENSION


def extract_curve_values(
    curve: Curve, estimates: Mapping[EvaluationRequest, Estimate], n: int
) -> tuple[Array, Array]:
    """Return the value and the status of each replicate, reduced over the curve's components.

    Monte Carlo noise inflates a distance, so a reduced value that it dominates is unconverged.
    """
    pairs = [(component, estimates[component.request]) for component in curve.components]
    values = curve.reduce_components([extract_metric_values(*pair) for pair in pairs])
    status = reduce(combine_statuses, [estimate.status for _, estimate in pairs])
    if not _has_absolute_tolerance(curve):
        return values, status
    errors = [np.broadcast_to(item.error, item.columns.shape).max(axis=0) for _, item in pairs]
    is_noise = curve.reduce_components(errors) > MAX_NOISE_FRACTION * values + curve.get_floor(n)
    return np.where(is_noise, np.nan, values), Status.UNCONVERGED.assign_where(is_noise, status)


def compute_origin(values: Array) -> float:
    """Return the median of the finite `values`, or 0 if there are none.

    A location metric is accumulated relative to this origin, so that the histogram's relative
    resolution applies to the deviations and the quantiles keep their precision.
    """
    finite_values = np.sort(values[np.isfinite(values)])
    return float(finite_values[len(finite_values) // 2]) if len(finite_values) else 0.0


def aggregate_block(
    values: Array, status: Array, weights: Array | None, origin: float
) -> SummaryAccumulator:
    """Accumulate `values - origin`. The arrays have shape (R,); `weights=None` means all ones."""
    if status.any():
        causes = np.bincount(status, weights, len(Status)).astype(float)
    else:
        causes = np.zeros(len(Status))
        causes[Status.NONE] = len(values) if weights is None else weights.sum()
    histogram, occupied_bins = _workspace.histogram, _workspace.occupied_bins
    deviations = values - origin if origin else np.ascontiguousarray(values)
    weight, mean, root_sum_squares, minimum, maximum, bin_count = accumulate_values(
        deviations, _NO_WEIGHTS if weights is None else weights, histogram, occupied_bins
    )
    bins = np.sort(occupied_bins[:bin_count])
    bin_weights, histogram[bins] = histogram[bins], 0.0
    if weight == 0:
        return SummaryAccumulator(origin, causes=causes)
    return SummaryAccumulator(
        origin, weight, mean, root_sum_squares, minimum, maximum, bins, bin_weights, causes
    )
