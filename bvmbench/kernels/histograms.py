"""Weighted histograms of antithetic nodes."""

from ..core.typing import Array
from .jit import compile_kernel


@compile_kernel
def accumulate_histogram(points: Array, weights: Array, bin_count: int, out: Array) -> None:
    """Add `weights[0]` at `points` (d, K), and `weights[1]` at their negatives, to `out`.

    `out` is flat, with `bin_count` bins of unit width along each axis, centered on zero. The
    outermost bins are unbounded.
    """
    for k in range(points.shape[1]):
        index = 0
        for axis in range(len(points)):
            position = points[axis, k] + 0.5 * bin_count
            position = min(position, bin_count - 0.5) if position > 0.0 else 0.0
            index = index * bin_count + int(position)
        out[index] += weights[0, k]
        out[len(out) - 1 - index] += weights[1, k]
