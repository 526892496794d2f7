"""Moments, extremes and a floating-point histogram of a block of weighted values."""

import math

from ..core.typing import HISTOGRAM_BIN_SHIFT, Array
from .jit import compile_kernel
from .math.intrinsics import to_bits


@compile_kernel
def accumulate_values(
    values: Array, weights: Array, histogram: Array, bins: Array
) -> tuple[float, float, float, float, float, int]:
    """Summarize the `values` that are not NaN, with the corrected two-pass algorithm for the mean.

    Parameters
    ----------
    values : ndarray, shape (K,)
    weights : ndarray, shape (K,), or (0,) for unit weights
    histogram : ndarray, shape (HISTOGRAM_BIN_COUNT,)
        Each weight is added to the bin indexed by the rounded leading bits of its value.
    bins : ndarray of int, shape (K,)
        Receives the indices of the bins that were empty and are now occupied.

    Returns
    -------
    weight_sum, mean, root_sum_squares, minimum, maximum : float
        `root_sum_squares` is the root of the weighted sum of squared deviations from `mean`.
    bin_count : int
        The number of indices written to `bins`.
    """
    is_weighted = len(weights) > 0
    weight_sum = total = 0.0
    minimum, maximum, bin_count = math.inf, -math.inf, 0
    for i in range(len(values)):
        value, weight = values[i], weights[i] if is_weighted else 1.0
        if math.isnan(value) or weight == 0.0:
            continue
        weight_sum += weight
        total += weight * value
        minimum, maximum = min(minimum, value), max(maximum, value)
        index = ((to_bits(value) + (1 << (HISTOGRAM_BIN_SHIFT - 1))) >> HISTOGRAM_BIN_SHIFT) & (
            len(histogram) - 1
        )
        if histogram[index] == 0.0:
            bins[bin_count] = index
            bin_count += 1
        histogram[index] += weight
    if minimum == maximum:
        return weight_sum, minimum, 0.0, minimum, maximum, bin_count
    # Deviations are scaled because the squares of tail probabilities underflow.
    mean, scale = total / weight_sum, max(maximum - minimum, 1e-300)
    inverse, correction, squares = 1.0 / scale, 0.0, 0.0
    for i in range(len(values)):
        deviation = (values[i] - mean) * inverse
        weight = weights[i] if is_weighted else 1.0
        if not math.isnan(deviation):
            correction += weight * deviation
            squares += weight * deviation * deviation
    if correction != 0.0:
        mean += scale * correction / weight_sum  # corrects the rounding error of the first pass
    return weight_sum, mean, scale * math.sqrt(squares), minimum, maximum, bin_count
