"""The map between a bounded parameter's offset h and an unconstrained coordinate x."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from ..core.typing import Array, FloatOrArray
from ..kernels.cubature import constrain_coordinates
from .linalg import as_contiguous


@dataclass(frozen=True)
class UnconstrainingTransform:
    """The log or logit map, scaled so that x = h to first order at the origin.

    Each field is 1/(distance from the origin to the bound), and 0 for an infinite bound. Indexing
    the transform indexes its fields.
    """

    inverse_lower_distance: Array
    inverse_upper_distance: Array

    @classmethod
    def from_bounds(cls, origin: Array, low: FloatOrArray, high: FloatOrArray) -> Self:
        """Create the transform of the interval (`low`, `high`) with h = 0 at `origin`."""
        return cls(1.0 / (origin - low), 1.0 / (high - origin))

    def __getitem__(self, index: object) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    @cached_property
    def rate(self) -> Array:
        """The change of the log or logit per unit of x; 0 for an unbounded parameter."""
        return self.inverse_lower_distance + self.inverse_upper_distance

    def transform_nodes(self, x: Array) -> tuple[Array, Array]:
        """Return the offsets and the log Jacobians (R, K) of `x` (R, p, K), for fields (R, p)."""
        offsets, log_jacobians = np.array(x, float, order="C"), np.zeros(x.shape[::2])
        below, above = self.inverse_lower_distance, self.inverse_upper_distance
        constrain_coordinates(as_contiguous(below), as_contiguous(above), offsets, log_jacobians)
        return offsets, log_jacobians

    def _transform_elementwise(self, x: Array) -> tuple[Array, Array]:
        shape = np.broadcast_shapes(self.rate.shape, x.shape)
        if not self.rate.any():
            return x, np.zeros(shape)
        below, above = self.inverse_lower_distance, self.inverse_upper_distance
        if self.rate.shape != (*shape[:-1], 1):
            below, above = np.broadcast_to(below, shape), np.broadcast_to(above, shape)
        flat = UnconstrainingTransform(below.reshape(-1, 1), above.reshape(-1, 1))
        offsets, logs = flat.transform_nodes(np.broadcast_to(x, shape).reshape(below.size, 1, -1))
        return offsets.reshape(shape), logs.reshape(shape)

    def to_offsets(self, x: Array) -> Array:
        """Return h(x) elementwise; the fields must broadcast with `x`."""
        return self._transform_elementwise(x)[0]

    def compute_log_jacobian(self, x: Array) -> Array:
        """Return log dh/dx elementwise; the fields must broadcast with `x`."""
        return self._transform_elementwise(x)[1]

    def to_unconstrained(self, h: Array) -> Array:
        """Return x(h) elementwise, which is infinite at and beyond a bound."""
        logs = [
            np.where(side == 0, 0.0, np.log1p(np.maximum(side * h, -1.0)))
            for side in (self.inverse_lower_distance, -self.inverse_upper_distance)
        ]
        return np.where(self.rate == 0, h, (logs[0] - logs[1]) / self.rate)
