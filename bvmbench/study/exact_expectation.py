"""Expectations over the distribution of the sufficient statistic, without simulation.

A discrete statistic is enumerated, and a continuous one is integrated by adaptive quadrature.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from ..core.errors import InputError
from ..core.limits import MAX_OUTCOMES
from ..core.status import Status
from ..core.typing import Array
from ..core.values import format_value
from ..evaluation.interpolation import create_evaluator
from ..evaluation.refinement import evaluate_request
from ..generators.base import ContinuousGenerator, DataGenerator, DiscreteGenerator
from ..kernels.univariate.chebyshev import build_lobatto_rule
from ..metrics.base import Metric
from ..results.accumulator import SummaryAccumulator
from .aggregation import ORIGIN_SAMPLE_SIZE, aggregate_block, compute_origin, extract_metric_values
from .curves import Curve

# Extents in standard deviations. The probability beyond the first is below 1e-17, and beyond the
# second it underflows.
_BULK_EXTENT, _FULL_EXTENT = 9.0, 38.0
_BULK_EDGES = np.array([-_BULK_EXTENT, -5.0, -2.5, 0.0, 2.5, 5.0, _BULK_EXTENT])
_TAIL_EDGES = np.linspace(_BULK_EXTENT, _FULL_EXTENT, 16)[1:]
_EDGES = np.concatenate([-_TAIL_EDGES[::-1], _BULK_EDGES, _TAIL_EDGES])

_NODES, _TO_CHEBYSHEV, _WEIGHTS = build_lobatto_rule(16)
_FINE_NODES = np.linspace(-1, 1, 2049)[1::2]
_TO_FINE_NODES = chebyshev.chebval(_FINE_NODES, _TO_CHEBYSHEV)
_SUBPANEL_COUNT, _MAX_ITERATIONS, _MAX_PANELS = 4, 24, 4000
_TARGET_ERROR, _MAX_ERROR = 1e-6, 1e-4  # relative


def compute_expectation(curve: Curve, n: int, generator: DataGenerator) -> SummaryAccumulator:
    """Accumulate the metric of `curve` at sample size `n`, with probabilities as weights."""
    origin = 0.0
    if curve.metric.convergence_kind == "none":
        pilot = np.asarray(generator.draw_datasets(np.random.default_rng(0), ORIGIN_SAMPLE_SIZE))
        estimate = evaluate_request(curve.request, n, pilot.astype(float))
        origin = compute_origin(extract_metric_values(curve, estimate))

    def accumulate_within(extent: float) -> SummaryAccumulator:
        if isinstance(generator, DiscreteGenerator):
            return _sum_outcomes(curve, n, generator, origin, extent)
        assert isinstance(generator, ContinuousGenerator)
        return _AdaptiveQuadrature(curve, n, generator, origin).integrate_metric(extent)

    bulk = accumulate_within(_BULK_EXTENT)
    needs_tails = curve.metric.is_probability and bulk.mean < 1e-10
    return accumulate_within(_FULL_EXTENT) if needs_tails else bulk


def check_outcome_count(metrics: list[Metric], n: int, generator: DataGenerator) -> None:
    """Raise InputError if `generator`, of sample size `n`, has too many outcomes."""
    extent = _FULL_EXTENT if any(metric.is_probability for metric in metrics) else _BULK_EXTENT
    if isinstance(generator, DiscreteGenerator) and generator.count_outcomes(extent) > MAX_OUTCOMES:
        problem = f"n = {n} has over {format_value(MAX_OUTCOMES)} outcomes"
        raise InputError("replicates", "exact", f"{problem}; use an integer, or a smaller n")


def _sum_outcomes(
    curve: Curve, n: int, generator: DiscreteGenerator, origin: float, extent: float
) -> SummaryAccumulator:
    total = SummaryAccumulator(origin)
    for statistics, probabilities in generator.iter_outcomes(extent):
        if (is_possible := probabilities > 0).any():
            statistics, weights = statistics[is_possible], probabilities[is_possible]
            estimate = create_evaluator(curve.request, n, statistics, True)(statistics)
            values = extract_metric_values(curve, estimate)
            accumulator = aggregate_block(values, estimate.status, weights, origin)
            total = total.merge_accumulators(accumulator)
    return total


def _estimate_truncation_error(integrand: Array, half_width: Array) -> Array:
    """Return each panel's error, shape (P,), from its last three Chebyshev coefficients."""
    return half_width * abs(np.einsum("pi,ki->pk", integrand, _TO_CHEBYSHEV[-3:])).sum(axis=1)


class _Panels(NamedTuple):
    """P quadrature panels. `values`, `status` and `density` have shape (P, nodes); others (P,)."""

    start: Array
    half_width: Array
    values: Array  # of the metric, relative to the origin
    status: Array
    density: Array  # of the statistic, unnormalized
    value_error: Array  # of the integral of the metric
    status_error: Array  # of the probability that the metric is undefined


class _AdaptiveQuadrature:
    """Clenshaw–Curtis panels, subdivided at kinks, steps and the ends of undefined intervals."""

    def __init__(self, curve: Curve, n: int, generator: ContinuousGenerator, origin: float) -> None:
        self.curve, self.n, self.generator, self.origin = curve, n, generator, origin

    def integrate_metric(self, extent: float) -> SummaryAccumulator:
        """Integrate over `extent` standard deviations on each side of the statistic's mode."""
        rounding_error = self.curve.get_floor(self.n)
        edges = np.unique(self.generator.to_coordinates(_EDGES[abs(_EDGES) <= extent]))
        refined_panels = self._evaluate_panels(edges[:-1], np.diff(edges) / 2)
        for _ in range(_MAX_ITERATIONS):
            panels = refined_panels
            weights = panels.half_width[:, None] * _WEIGHTS * panels.density
            magnitudes = weights * abs(np.where(np.isfinite(panels.values), panels.values, 0.0))
            mass, magnitude = weights.sum(), magnitudes.sum()
            undefined_mass = weights[panels.status != 0].sum()
            value_tolerance = _TARGET_ERROR * magnitude + rounding_error * mass / 50
            if self.curve.metric.convergence_kind == "gap":  # a small difference is fitted
                value_tolerance = min(1e-11 * mass, _TARGET_ERROR * magnitude) + 1e-300
            status_tolerance = _TARGET_ERROR * min(undefined_mass, mass - undefined_mass)
            error_ratio = np.maximum(
                panels.value_error / (value_tolerance + 1e-300),
                panels.status_error / (status_tolerance + 1e-16 * mass),
            )
            needs_split = error_ratio > 1 / len(error_ratio)
            panel_count = len(error_ratio) + _SUBPANEL_COUNT * needs_split.sum()
            if error_ratio.sum() <= 1 or panel_count > _MAX_PANELS:
                break
            refined_panels = self._split_panels(panels, needs_split)
        # If the integrand has not decayed at the ends of the range, the mean may not exist.
        tail_error = magnitudes[panels.start.argmin(), 0] + magnitudes[panels.start.argmax(), -1]
        error = panels.value_error.sum() + tail_error
        if not error <= _MAX_ERROR * magnitude + rounding_error * mass:
            return SummaryAccumulator(self.origin, causes=np.eye(len(Status))[Status.UNCONVERGED])
        values, status = panels.values.ravel() + self.origin, panels.status.ravel()
        total = aggregate_block(values, status, weights.ravel() / mass, self.origin)
        histogram = _aggregate_fine_nodes(panels, panels.density / mass, weights / mass)
        return replace(total, bins=histogram.bins, bin_weights=histogram.bin_weights)

    def _evaluate_panels(self, start: Array, half_width: Array) -> _Panels:
        nodes = start[:, None] + half_width[:, None] * (1 + _NODES)
        statistics, density = self.generator.evaluate_statistic(nodes)
        estimate = evaluate_request(self.curve.request, self.n, statistics.ravel())
        values = extract_metric_values(self.curve, estimate).reshape(density.shape) - self.origin
        status = estimate.status.reshape(density.shape)
        finite_values = np.where(np.isfinite(values), values, 0.0)
        value_error = _estimate_truncation_error(density * finite_values, half_width)
        status_error = _estimate_truncation_error(density * (status != 0), half_width)
        if get_step_side := self.curve.metric.steps:
            side = get_step_side(estimate.columns, self.curve.request.target).reshape(density.shape)
            step_error = _estimate_truncation_error(density * side, half_width)
            value_error = np.maximum(value_error, step_error)
        return _Panels(start, half_width, values, status, density, value_error, status_error)

    def _split_panels(self, panels: _Panels, needs_split: Array) -> _Panels:
        half_width = np.repeat(panels.half_width[needs_split] / _SUBPANEL_COUNT, _SUBPANEL_COUNT)
        offsets = 2 * half_width * np.tile(np.arange(_SUBPANEL_COUNT), needs_split.sum())
        start = np.repeat(panels.start[needs_split], _SUBPANEL_COUNT) + offsets
        fields = zip(panels, self._evaluate_panels(start, half_width), strict=True)
        return _Panels(*(np.concatenate([old[~needs_split], new]) for old, new in fields))


def _aggregate_fine_nodes(panels: _Panels, density: Array, weights: Array) -> SummaryAccumulator:
    """Accumulate the panels' interpolants on a fine grid, as quantiles need more nodes than means.

    `density` and `weights`, shape (P, nodes), are normalized.
    """
    is_refined = (weights.sum(axis=1) > 1e-4) & np.isfinite(panels.values).all(axis=1)
    values = panels.values[is_refined]
    fine_values = np.einsum("pi,ik->pk", values, _TO_FINE_NODES)
    is_constant = (values == values[:, :1]).all(axis=1)
    fine_values[is_constant] = values[is_constant, :1]
    fine_density = np.einsum("pi,ik->pk", density[is_refined], _TO_FINE_NODES).clip(0)
    fine_weights = fine_density * (2 * panels.half_width[is_refined, None] / len(_FINE_NODES))
    values = np.append(panels.values[~is_refined], fine_values)
    weights = np.append(weights[~is_refined], fine_weights)
    return aggregate_block(values, np.zeros(len(values), np.uint8), weights, 0.0)
