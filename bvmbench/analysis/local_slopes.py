"""Finite-difference slopes at the largest sizes, which test whether a curve is asymptotic."""

from typing import NamedTuple

import numpy as np

from ..core.typing import Array

_MIN_SIZE_RATIO = 2.0  # between the ends of a local slope; bounds the slope's standard error
_TERMINAL_SIZE_RATIO = 30.0
_MAX_SLOPE_DEVIATION = 0.03


class LocalSlopes(NamedTuple):
    """Slopes against log(n) and their standard errors, in order of increasing n."""

    values: Array
    standard_errors: Array

    def is_constant(self, slope: float) -> bool:
        """Test that there are at least two slopes, all within 0.03 + 3 errors of `slope`."""
        tolerances = _MAX_SLOPE_DEVIATION + 3 * self.standard_errors
        return len(self.values) > 1 and bool((abs(self.values - slope) <= tolerances).all())

    def is_diverging(self, min_change: float) -> bool:
        """Test whether the last change of slope exceeds `min_change` and the previous one.

        Corrections to a power law decay with n, so growth marks the onset of another regime.
        """
        if len(self.values) < 3:
            return False
        previous_change, last_change = abs(np.diff(self.values[-3:]))
        standard_error = 1.25 * np.hypot(*self.standard_errors[-2:])  # correlated by a shared size
        return bool(last_change > max(previous_change, min_change + 4 * standard_error))


def compute_local_slopes(n: Array, y: Array, standard_errors: Array) -> LocalSlopes:
    """Return dy/d(log n) over the sizes from n[-1]/30, or the last three; `n` is increasing."""
    indices = [len(n) - 1]
    for index in range(len(n) - 2, -1, -1):
        is_terminal = n[index] * _TERMINAL_SIZE_RATIO >= n[-1] or len(indices) < 3
        if is_terminal and n[index] * _MIN_SIZE_RATIO <= n[indices[0]]:
            indices.insert(0, index)
    steps, errors = np.diff(np.log(n[indices])), standard_errors[indices]
    return LocalSlopes(np.diff(y[indices]) / steps, np.hypot(errors[1:], errors[:-1]) / steps)
