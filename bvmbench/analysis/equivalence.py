"""Sample-size equivalence: the n at which a curve of errors reaches a target error."""

import math

import numpy as np

from ..core.typing import Array

_MAX_LOG_SIZE_RATIO = 600  # prevents overflow


def find_equivalent_size(
    n: Array, errors: Array, slope: float | None, target: float
) -> tuple[float, str]:
    """Find the sample size from which `errors` stay at or below `target`.

    Parameters
    ----------
    n, errors : ndarray, shape (size count,)
        Increasing sample sizes, and the positive error at each.
    slope : float or None
        The limiting log-log slope, with which the curve is extrapolated beyond `n[-1]`.
    target : float

    Returns
    -------
    size : float
    kind : {"at-most", "interpolated", "extrapolated", "more-than"}
        For "at-most" and "more-than", `size` is a bound: the first or last entry of `n`.
    """
    if not (errors > target).any():
        return n[0], "at-most"
    index = np.flatnonzero(errors > target)[-1]
    if is_interior := index + 1 < len(n):
        slope = math.log(errors[index + 1] / errors[index]) / math.log(n[index + 1] / n[index])
    log_size_ratio = math.inf if slope is None else math.log(target / errors[index]) / slope
    if log_size_ratio > _MAX_LOG_SIZE_RATIO:
        return n[-1], "more-than"
    return n[index] * math.exp(log_size_ratio), "interpolated" if is_interior else "extrapolated"
