"""Verification of stored accumulators by computing some of their replicates again.

This identifies a format 1 run, which has no probes, and detects changes of NumPy's generators that
are too rare to appear in a probe.
"""

import math

import numpy as np

from ..core.status import COMPUTATION_FAILURES
from ..results.accumulator import CellState, SummaryAccumulator
from .curves import Curve
from .exact_expectation import compute_expectation
from .simulation import Simulation

# Complete blocks recomputed at each sample size, unless the verification is exhaustive.
_MAX_SAMPLE_BLOCKS, _MAX_STATISTIC_BLOCKS = 4, 256
_FORMULA_TOLERANCE = 2e-7  # relative, where no density is tabulated
_EXPECTATION_TOLERANCE = 2e-4  # relative, for replicates="exact"
_MAX_Z_SCORE = 6.0
_MIN_FLIP_PROBABILITY = 0.05
# The fraction of a cell's stored values that a continuation may fail to compute again. A mean with
# more undefined replicates is excluded from the fit.
MAX_LOST_FRACTION = 0.01


def _get_tolerance(curve: Curve, simulation: Simulation) -> float:
    """Return the relative difference that two releases' integration errors can explain."""
    is_formula = curve.request.is_exact_to_rounding and not simulation.is_sampled
    return _FORMULA_TOLERANCE if is_formula else 2 * curve.request.config.tolerance


def _get_failure_fraction(accumulator: SummaryAccumulator) -> float:
    return accumulator.causes[list(COMPUTATION_FAILURES)].sum() / accumulator.count


def count_computed(accumulator: SummaryAccumulator) -> int:
    """Return the number of replicates that have a value or are known to have none."""
    return round(accumulator.count - accumulator.causes[list(COMPUTATION_FAILURES)].sum())


def _is_consistent(
    curve: Curve, n: int, stored: SummaryAccumulator, actual: SummaryAccumulator, tolerance: float
) -> bool:
    """Return whether `actual`, of all or some of the replicates of `stored`, agrees with it."""
    is_comparable = stored.draw_checksum is not None and stored.count == actual.count
    if is_comparable and stored.draw_checksum != actual.draw_checksum:
        return False
    stored_failures, actual_failures = _get_failure_fraction(stored), _get_failure_fraction(actual)
    omitted_fraction = max(round(1 - actual.count / stored.count, 9), 0.0)
    failure_error = _MAX_Z_SCORE * math.sqrt(omitted_fraction * stored_failures / actual.count)
    if actual_failures - stored_failures > MAX_LOST_FRACTION + failure_error:
        return False  # values that are no longer computed verify nothing, and would be lost
    failure_fraction = max(stored_failures, actual_failures)
    # The fraction of the replicates that only one of the two means includes.
    unshared_fraction = max(omitted_fraction, failure_fraction)
    weight_error = _MAX_Z_SCORE * math.sqrt(unshared_fraction / actual.count) + failure_fraction
    if abs(stored.weight / stored.count - actual.weight / actual.count) > weight_error + 1e-6:
        return False
    if not (stored.weight and actual.weight):
        return True
    expected, mean = stored.origin + stored.mean, actual.origin + actual.mean
    if not math.isfinite(expected + mean):
        return unshared_fraction > 0 or np.array_equal(expected, mean, equal_nan=True)
    deviation = stored.root_sum_squares / math.sqrt(stored.weight)
    scale = deviation + abs(stored.mean if stored.origin else expected)
    if stored.origin:  # a location, whose error is relative to the posterior's width
        scale += curve.request.config.model.estimate_posterior_scale(n, curve.request.config.theta0)
    sampling_error = _MAX_Z_SCORE * deviation * math.sqrt(unshared_fraction / actual.weight)
    if curve.metric.nominal is not None and tolerance * actual.weight > _MIN_FLIP_PROBABILITY:
        sampling_error += 1 / actual.weight  # integration error can flip one indicator
    return abs(mean - expected) <= tolerance * scale + curve.get_floor(n) + sampling_error


def find_changed_curve(
    simulation: Simulation, cells: dict[int, CellState], is_exact: bool, is_exhaustive: bool
) -> Curve | None:
    """Return the first curve whose stored cell is not reproduced. `cells` is keyed by curve index.

    The partial block is recomputed, and the complete blocks up to a limit unless `is_exhaustive`.
    Beyond the limit, the recomputed mean is compared as that of a subsample.
    """
    n, block_size = simulation.n, simulation.block_size
    max_blocks = _MAX_SAMPLE_BLOCKS if simulation.is_sampled else _MAX_STATISTIC_BLOCKS
    # Curves with the same first block and replicate count are recomputed together.
    groups: dict[tuple[int, int], dict[int, SummaryAccumulator]] = {}
    for index, cell in cells.items():
        curve, complete_count = simulation.curves[index], int(cell.whole_blocks.count)
        if is_exact and cell.count:
            actual = compute_expectation(curve, n, simulation.generator)
            tolerance = max(_EXPECTATION_TOLERANCE, _get_tolerance(curve, simulation))
            if not _is_consistent(curve, n, cell.whole_blocks, actual, tolerance):
                return curve
            continue
        if partial_count := int(cell.partial_block.count):
            span = complete_count // block_size, partial_count
            groups.setdefault(span, {})[index] = cell.partial_block
        if complete_count:
            max_count = complete_count if is_exhaustive else max_blocks * block_size
            groups.setdefault((0, min(complete_count, max_count)), {})[index] = cell.whole_blocks
    for (first_block, count), group in groups.items():
        totals = [SummaryAccumulator()] * len(group)
        for block_index, start in enumerate(range(0, count, block_size), first_block):
            length = min(block_size, count - start)
            accumulators, _ = simulation.run_block(block_index, length, list(group), False)
            totals = list(map(SummaryAccumulator.merge_accumulators, totals, accumulators))
        for (index, stored), actual in zip(group.items(), totals, strict=True):
            curve = simulation.curves[index]
            if not _is_consistent(curve, n, stored, actual, _get_tolerance(curve, simulation)):
                return curve
    return None
