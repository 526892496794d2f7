"""Evaluates a request for many data sets of one size, by interpolation in their statistic.

At one n, a request's columns are a function of the sufficient statistic, smooth except for a few
kinks and gaps. They are integrated at Chebyshev nodes and interpolated wherever the interpolant
passes its error check. Every other data set is integrated directly.
"""

import numpy as np

from ..core.status import Estimate
from ..core.typing import Array
from ..kernels.dtypes import PIECE_COEFFICIENT_COUNT
from ..kernels.interpolation import interpolate_table
from ..numerics.quadrature.pieces import CHEBYSHEV_NODES, compute_chebyshev_series, to_power_series
from .refinement import evaluate_request
from .request import EvaluationRequest
from .tolerance import TABLE_ROUNDING_ERROR

MIN_INTERPOLATION_COUNT = 1000  # data sets; fewer are faster to integrate directly
_INITIAL_PIECE_COUNT, _SPLIT_FACTOR, _LEVEL_COUNT = 8, 4, 5
_CELL_COUNT = _INITIAL_PIECE_COUNT * _SPLIT_FACTOR ** (_LEVEL_COUNT - 1)
_MIN_SPLIT_COUNT = 3 * _SPLIT_FACTOR * PIECE_COEFFICIENT_COUNT  # data sets in a piece
_MAX_LOOKUP_SIZE = 1024


class Evaluator:
    """Maps statistics (R,) to the estimate of `request` at the size `n`, by direct integration."""

    def __init__(self, request: EvaluationRequest, n: float) -> None:
        self.request, self.n = request, n

    def __call__(self, statistic: Array) -> Estimate:
        return evaluate_request(self.request, self.n, statistic)

    def _fill_missing(self, estimate: Estimate, statistic: Array, indices: Array) -> Estimate:
        if len(indices):
            columns, status, _ = evaluate_request(self.request, self.n, statistic[indices])
            estimate.columns[:, indices], estimate.status[indices] = columns, status
        return estimate


class LookupEvaluator(Evaluator):
    """Integrates once at each of the consecutive integers `counts`."""

    def __init__(self, request: EvaluationRequest, n: float, counts: Array) -> None:
        super().__init__(request, n)
        self.min_count, self.table = counts[0], evaluate_request(request, n, counts)

    def __call__(self, statistic: Array) -> Estimate:
        offsets = (statistic - self.min_count).astype(np.intp)
        indices = offsets.clip(0, len(self.table.status) - 1)
        estimate = Estimate(self.table.columns[:, indices], self.table.status[indices])
        return self._fill_missing(estimate, statistic, np.flatnonzero(indices != offsets))


class InterpolatingEvaluator(Evaluator):
    """Piecewise polynomials on [`low`, `high`], with pieces split where `sample` is dense."""

    def __init__(
        self, request: EvaluationRequest, n: float, sample: Array, low: float, high: float
    ) -> None:
        super().__init__(request, n)
        self.low, self.cells_per_unit = low, _CELL_COUNT / (high - low)
        self.scale = request.config.model.estimate_posterior_scale(int(n), request.config.theta0)
        self.piece_of_cell = np.full(_CELL_COUNT, -1, np.int32)
        stride = max(1, len(sample) // 8192)
        cells = ((sample[::stride] - low) * self.cells_per_unit).astype(np.intp)
        cumulative = np.append(0, np.cumsum(np.bincount(cells, minlength=_CELL_COUNT))) * stride
        span = _CELL_COUNT // _INITIAL_PIECE_COUNT
        starts, pieces, coefficients = np.arange(0, _CELL_COUNT, span), list[Array](), []
        while len(starts) and span:
            half_width = span / 2 / self.cells_per_unit
            centers = low + starts / self.cells_per_unit + half_width
            series, is_accurate, is_defined = self._fit_pieces(centers, half_width, high)
            for piece, start in enumerate(starts[is_accurate], sum(map(len, pieces))):
                self.piece_of_cell[start : start + span] = piece
            inverse_widths = np.full(len(centers), 1 / half_width)
            pieces.append(np.column_stack([centers, inverse_widths])[is_accurate])
            coefficients.append(series[:, is_accurate].swapaxes(0, 1))
            is_dense = cumulative[starts + span] - cumulative[starts] >= _MIN_SPLIT_COUNT
            span //= _SPLIT_FACTOR
            parents = starts[~is_accurate & is_defined & is_dense]
            starts = np.add.outer(parents, span * np.arange(_SPLIT_FACTOR)).ravel()
        self.pieces = np.ascontiguousarray(np.concatenate(pieces))
        self.coefficients = np.ascontiguousarray(np.concatenate(coefficients))

    def _fit_pieces(self, centers: Array, half_width: float, high: float) -> tuple[Array, ...]:
        """Return each piece's power series, whether it is accurate, and whether it has a value."""
        estimator = self.request.estimator
        nodes = np.add.outer(centers, half_width * CHEBYSHEV_NODES).clip(self.low, high)
        columns = evaluate_request(self.request, self.n, nodes.ravel()).columns
        values = columns.reshape(len(columns), *nodes.shape)
        with np.errstate(invalid="ignore"):
            tolerance = estimator.get_interpolation_tolerance(values, self.scale)
            if not self.request.is_exact_to_rounding:
                scale, tv_error = np.array(self.scale), np.array(TABLE_ROUNDING_ERROR)
                tolerance = tolerance + estimator.propagate_density_error(values, scale, tv_error)
            allowed = np.broadcast_to(tolerance, values.shape).min(axis=2)
            central = values[:, :, PIECE_COEFFICIENT_COUNT // 2, None]  # may be infinite
            series = compute_chebyshev_series(np.where(values == central, 0.0, values - central))
            is_accurate = (abs(series[:, :, -4:]).sum(axis=2) <= allowed).all(axis=0)
            powers = to_power_series(series)
            powers[:, :, :1] += central
        is_accurate &= np.isfinite(series).all(axis=(0, 2))
        return powers, is_accurate, ~np.isnan(values[0]).all(axis=1)

    def __call__(self, statistic: Array) -> Estimate:
        columns = np.empty((self.coefficients.shape[1], len(statistic)))
        missing_indices = np.empty(len(statistic), np.intp)
        table = self.low, self.cells_per_unit, self.piece_of_cell, self.pieces, self.coefficients
        missing_count = interpolate_table(statistic, *table, columns, missing_indices)
        estimate = Estimate(columns, np.zeros(len(statistic), np.uint8))
        return self._fill_missing(estimate, statistic, missing_indices[:missing_count])


def create_evaluator(
    request: EvaluationRequest, n: float, sample: Array, is_discrete: bool
) -> Evaluator:
    """Return the fastest evaluator for many statistics that are distributed like `sample`."""
    if sample.ndim > 1 or len(sample) < MIN_INTERPOLATION_COUNT:
        return Evaluator(request, n)
    low, high = float(sample.min()), float(sample.max())
    if (is_discrete and high - low < _MAX_LOOKUP_SIZE) or low == high:
        return LookupEvaluator(request, n, low + np.arange(high - low + 1))
    return InterpolatingEvaluator(request, n, sample, low, high)
