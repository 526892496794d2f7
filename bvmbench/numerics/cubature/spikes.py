"""Kinks and spikes of a density along its coordinate axes, and a transform that resolves spikes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ...core.typing import Array
from ..transforms import UnconstrainingTransform

_MAX_SINH_ARGUMENT = 100.0  # beyond this value of |t|, arcsinh(ratio·sinh(t)) has slope 1


class Singularities(NamedTuple):
    """At most one kink or spike in each coordinate. Fields are (R, p), and NaN without either."""

    offset: Array  # from the posterior's center
    width: Array  # below this distance, the log-density is quadratic to within a threshold
    slab_sd: Array  # the likelihood's standard deviation; NaN unless the singularity is a spike

    @property
    def is_spike(self) -> Array:
        return ~np.isnan(self.slab_sd)

    @property
    def has_spike(self) -> Array:
        """Whether each row has a spike in any coordinate."""
        return np.asarray(self.is_spike.any(axis=1))

    def select_entries(self, index: Array | tuple[slice | int | list[int], ...]) -> "Singularities":
        """Apply the NumPy `index` to every field."""
        return Singularities(*(field[index] for field in self))


def _map_sinh(t: Array, ratio: Array) -> tuple[Array, Array]:
    """Return arcsinh(ratio·sinh(t)) and the logarithm of its derivative, without overflow."""
    clipped = t.clip(-_MAX_SINH_ARGUMENT, _MAX_SINH_ARGUMENT)
    scaled = ratio * np.sinh(clipped)
    log_slope = np.log((ratio * ratio + scaled * scaled) / (1 + scaled * scaled)) / 2
    return np.arcsinh(scaled) + (t - clipped), log_slope


@dataclass(frozen=True)
class SpikeTransform(UnconstrainingTransform):
    """The map of the bounds, applied to u = location + scale·arcsinh(ratio·sinh(x/scale)).

    The slope du/dx is `ratio` at the spike and 1 far from it, so a spike of any width gets a fixed
    fraction of the nodes. Where `ratio` is NaN there is no spike, and u = x.
    """

    location: Array
    scale: Array
    ratio: Array

    @classmethod
    def from_singularities(
        cls, bounds: UnconstrainingTransform, singularities: Singularities
    ) -> Self:
        """Create the transform that resolves the spikes of `singularities` inside `bounds`."""
        location = bounds.to_unconstrained(singularities.offset)
        width = singularities.width * np.exp(-bounds.compute_log_jacobian(location))
        slab_sd = np.minimum(singularities.slab_sd, 1 / bounds.rate)
        # This scale puts the slab about two of its standard deviations from the spike.
        scale = slab_sd / np.maximum(1.0, np.log(slab_sd / width) / 2)
        sides = bounds.inverse_lower_distance, bounds.inverse_upper_distance
        return cls(*sides, location, scale, np.minimum(width / scale, 1.0))

    @cached_property
    def bounds(self) -> UnconstrainingTransform:
        return UnconstrainingTransform(self.inverse_lower_distance, self.inverse_upper_distance)

    def transform_nodes(self, x: Array) -> tuple[Array, Array]:
        u, log_slopes = np.array(x, float), np.zeros(x.shape[::2])
        for j, has_spike in enumerate(~np.isnan(self.ratio.T)):
            spike = self[has_spike, j, None]
            mapped, log_slope = _map_sinh(u[has_spike, j] / spike.scale, spike.ratio)
            u[has_spike, j] = spike.location + spike.scale * mapped
            log_slopes[has_spike] += log_slope
        offsets, log_jacobians = self.bounds.transform_nodes(u)
        return offsets, log_jacobians + log_slopes

    def to_unconstrained(self, h: Array) -> Array:
        u = self.bounds.to_unconstrained(h)
        mapped = _map_sinh((u - self.location) / self.scale, 1 / self.ratio)[0]
        return np.where(np.isnan(self.ratio), u, self.scale * mapped)
