"""Weighted points with gradients, whose means have control variates from Stein's identity.

Shapes use R data sets, p parameters, K points and G groups.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.caching import cached_property
from ..core.protocols import SupportsHessianSums
from ..core.typing import Array
from ..posteriors.numerical import NumericalPosterior
from .weighted_samples import WeightedSample


@dataclass(frozen=True, eq=False)
class SteinSample(WeightedSample):
    """Its errors vanish as the density approaches a Gaussian with the covariance `reference`.

    Attributes
    ----------
    residuals : ndarray, shape (R, p, K)
        h + reference·∇log p(h) at each offset h.
    reference : ndarray, shape (R, p, p)
    """

    residuals: Array
    reference: Array

    @cached_property
    def group_means(self) -> Array:
        return self.compute_group_means(self.residuals)

    def _center_residuals(self, indices: list[int] | slice) -> Array:
        return self.residuals[:, indices] - self.group_means.mean(axis=1)[:, indices, None]

    def compute_half_covariances(self, indices: list[int] | slice) -> Array:
        points = self._split_groups(self.center_offsets(indices))
        residuals = self._split_groups(self._center_residuals(indices) * self.masses[:, None])
        sums = np.zeros((2, len(points), *[points.shape[2]] * 2))
        for group in range(self.group_count):
            sums[group % 2] += residuals[:, group] @ points[:, group].mT
        masses = self.masses.reshape(len(points), -1, 2, points.shape[3]).sum(axis=(1, 3)).T
        return self.reference[:, indices][:, :, indices] + (sums + sums.mT) / (
            2 * masses[..., None, None]
        )

    @cached_property
    def variances(self) -> Array:
        products = self._center_residuals(slice(None)) * self.center_offsets(slice(None))
        return np.einsum("rss->rs", self.reference) + (products @ self.masses[:, :, None])[..., 0]

    def compute_group_variances(self, direction: Array, indices: list[int]) -> Array:
        products = (direction @ self._center_residuals(indices)) * (
            direction @ self.center_offsets(indices)
        )
        variance = direction @ self.reference[:, indices][:, :, indices] @ direction.mT
        return (variance + self.compute_group_means(products))[:, :, 0]

    def evaluate_link(self, link: Callable[[Array], Array], eta: Array, design: Array) -> Array:
        """Add v·f′(δ) + f(δ)·x·reference·∇log p, whose mean is 0, for a quadratic f.

        For the Gaussian, that cancels the terms of `link` up to the third order in δ = x·h.
        """
        changes, variances = (
            design @ self.offsets,
            ((design @ self.reference) * design).sum(axis=2)[..., None],
        )
        sd = np.sqrt(variances) + 1e-100
        far_below, below, center, above, far_above = (link(eta + k * sd) for k in range(-2, 3))
        third = (far_above - 2 * above + 2 * below - far_below) / 12
        first, second = (above - below) / 2 - third, (above + below) / 2 - center
        t, scores = changes / sd, (design @ self.residuals - changes) / sd
        control = second + 2 * third * t + (first + 2 * third + t * (second + t * third)) * scores
        return link(eta + changes) + control


@dataclass(frozen=True, eq=False)
class HessianSample(SteinSample):
    """A posterior whose covariance is 2·reference + reference·E[Hessian]·reference + Cov(residual).

    That is Stein's identity applied twice. Its noise is about √p times smaller than that of
    `SteinSample`, which matters to the largest eigenvalue of an error.

    Attributes
    ----------
    group_covariances : ndarray, shape (R, G, p, p)
    """

    group_covariances: Array

    def compute_half_covariances(self, indices: list[int] | slice) -> Array:
        halves = np.array([self.group_covariances[:, half::2].mean(axis=1) for half in (0, 1)])
        return halves[:, :, indices][:, :, :, indices]

    def compute_group_variances(self, direction: Array, indices: list[int]) -> Array:
        vector = np.zeros((len(direction), 1, 1, self.offsets.shape[1]))
        vector[..., indices] = direction[:, None]
        return (vector @ self.group_covariances @ vector.mT)[:, :, 0, 0]


def build_hessian_sample(sample: WeightedSample, view: NumericalPosterior) -> WeightedSample:
    """Return the posterior's `sample` as a `HessianSample`, or unchanged if that is impossible."""
    likelihood, prior, rows = view.batch.likelihood, view.prior.density, view.dataset_indices
    has_sums = isinstance(likelihood, SupportsHessianSums) and isinstance(
        prior, SupportsHessianSums
    )
    if not (has_sums and isinstance(sample, SteinSample)):
        return sample
    assert isinstance(likelihood, SupportsHessianSums) and isinstance(prior, SupportsHessianSums)
    count, reference, center = sample.group_count, sample.reference, view.center[:, :, None]
    mean, covariances = sample.group_means.mean(axis=1)[:, :, None], []
    groups = (np.split(x, count, -1) for x in (sample.offsets, sample.residuals, sample.masses))
    for offsets, residuals, masses in zip(*groups, strict=True):
        # The Hessian at the center carries the group's missing mass. A difference of two Hessians
        # cancels the linear term, whose mean the residuals give with less noise than the offsets.
        masses, origin = count * masses, 0 * center
        offsets = np.where(masses[:, None] > 0, offsets, 0.0)
        gap = (residuals - offsets) @ masses[:, :, None]
        theta = center + np.dstack([offsets, origin, gap / 2, -gap / 2])
        weights = np.hstack([masses, 1 - masses.sum(axis=1, keepdims=True), [[1, -1]] * len(rows)])
        hessian = likelihood.sum_hessians(theta, rows, weights)
        hessian += prior.sum_hessians(theta, 0 * rows, weights)
        spread = ((residuals - mean) * masses[:, None]) @ (residuals - mean).mT
        covariances.append(2 * reference + reference @ hessian @ reference + spread)
    inputs = sample.offsets, sample.masses, count, sample.residuals, reference
    return HessianSample(*inputs, np.stack(covariances, axis=1))
