"""Antithetic nodes, at which several densities share the evaluation of common functions."""

from collections.abc import Callable

import numpy as np

from ...core.typing import Array


class AntitheticNodes:
    """The nodes ±`offsets`, where `offsets` has the shape (R, p, K)."""

    def __init__(self, offsets: Array) -> None:
        self.offsets = offsets
        self._values: dict[Callable[[Array], Array], Array] = {}

    def evaluate_once(self, function: Callable[[Array], Array]) -> Array:
        """Return the cached `function(offsets)`, which the caller must not modify."""
        if function not in self._values:
            self._values[function] = function(self.offsets)
        return self._values[function]


# Returns the log-density (R, 2, K) at +offsets and at −offsets.
PairedLogDensityFunction = Callable[[AntitheticNodes], Array]


def evaluate_both_signs(function: Callable[[Array], Array], offsets: Array) -> Array:
    """Return `function` (R, 2, K) at `offsets` (R, p, K) and at their negatives."""
    return np.stack([function(offsets), function(-offsets)], axis=1)
