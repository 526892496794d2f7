"""Marginal densities of weighted samples: histograms of each group, and smooth fits to them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.typing import Array
from ..distributions import Distribution
from ..metrics.weighted_samples import WeightedSample
from ..numerics.cubature.density import CubatureDensity
from ..numerics.cubature.grid_densities import GRIDS, Grid, GridDensity
from ..numerics.cubature.proposals import Proposal, compute_weighted_moments
from ..numerics.linalg import cholesky, compute_log_determinant
from ..numerics.quadrature.tabulation import Interval
from ..numerics.sampling.logspline import LogSplines

_TABLE_LEVEL = 1
_MIN_BINS_PER_SD = 1.5  # at which the midpoint rule integrates a Gaussian to rounding


@dataclass(frozen=True, eq=False)
class MarginalFrame:
    """The standard units t of the d coordinates `indices`, with offsets mean + lower·t.

    Attributes
    ----------
    origin, mean : ndarray, shape (1, d)
    lower, inverse : ndarray, shape (1, d, d)
    """

    indices: list[int]
    origin: Array
    mean: Array
    lower: Array
    inverse: Array

    @classmethod
    def from_sample(cls, sample: WeightedSample, center: Array, indices: list[int]) -> Self:
        mean, covariance = compute_weighted_moments(sample.offsets[:, indices], sample.masses)
        return cls(indices, center[:, indices], mean, *cholesky(covariance))

    @property
    def grid(self) -> Grid:
        return GRIDS[len(self.indices)]

    def transform_points(self, t: Array) -> tuple[Array, Array]:
        """Return the offsets (d, K) of the points `t` (d, K), and their log Jacobians (K,)."""
        return self.mean.T + self.lower[0] @ t, compute_log_determinant(self.lower).repeat(len(t.T))

    def _compute_histograms(self, sample: WeightedSample) -> Array:
        """Return each group's estimate (G, bin) of the masses. The outer bins are unbounded."""
        grid, count = self.grid, sample.group_count
        t = self.inverse[0] @ (sample.offsets[0, self.indices] - self.mean.T)
        bins = ((t + grid.half_range) / grid.bin_width).astype(np.intp)
        groups = np.arange(count).repeat(t.shape[1] // count)
        flat = np.ravel_multi_index((groups, *bins), (count, *grid.shape), "clip")
        masses = np.bincount(flat, sample.masses[0], count * grid.bin_count**grid.dim)
        return count * masses.reshape(count, -1)

    def bin_sample(self, sample: WeightedSample) -> GridDensity:
        zeros, histograms = np.zeros(self.grid.shape), self._compute_histograms(sample)
        return GridDensity.from_histograms(self.grid, zeros, histograms).normalize()

    def can_resolve(self, marginal: Distribution) -> bool:
        """Return whether `marginal` is wide enough for `discretize_density`."""
        deviations = np.linalg.svdvals(self.inverse[0] @ marginal.factor[0])
        return bool(deviations.min() > _MIN_BINS_PER_SD * self.grid.bin_width)

    def discretize_density(self, marginal: Distribution) -> GridDensity:
        offsets, log_jacobians = self.transform_points(self.grid.points)
        u = offsets - marginal.compute_offset(self.origin)[:, :, None]
        densities = np.exp(marginal.evaluate_centered_log_density(u)[0] + log_jacobians)
        return GridDensity.from_masses(self.grid, densities * self.grid.bin_width**self.grid.dim)

    def fit_densities(
        self, sample: WeightedSample, support: Interval, with_jackknife: bool
    ) -> CubatureDensity:
        """Return the result of `fit_marginal`, for d = 1."""
        histograms = self._compute_histograms(sample)
        masses = histograms.sum(axis=0, keepdims=True)
        masses = np.vstack([masses, masses - histograms]) if with_jackknife else masses
        mean, deviation, count = self.mean.item(), self.lower.item(), len(masses)
        low, high = ((bound - self.origin.item() - mean) / deviation for bound in support)
        splines = LogSplines.from_histograms(masses, float(low), float(high))

        def evaluate_log_density(h: Array) -> Array:
            t = (h[:, 0] - mean) / deviation
            return np.where((low < t) & (t < high), splines.evaluate_log_density(t), -np.inf)

        origin, center, factor = (x.repeat(count, 0) for x in (self.origin, self.mean, self.lower))
        inputs = origin, Proposal(center, factor, True), np.zeros(count, np.uint8)
        normals = np.ones((count, 1, 1))
        return CubatureDensity(
            evaluate_log_density, *inputs, normals, _TABLE_LEVEL, support=support
        )


def fit_marginal(
    sample: WeightedSample,
    center: Array,
    index: int,
    support: Interval = (-np.inf, np.inf),
    with_jackknife: bool = False,
) -> CubatureDensity:
    """Return a smooth fit to the coordinate `index`, then optionally those that omit each group."""
    frame = MarginalFrame.from_sample(sample, center, [index])
    return frame.fit_densities(sample, support, with_jackknife)
