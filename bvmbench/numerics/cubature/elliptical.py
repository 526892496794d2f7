"""A proposal for random antithetic nodes, and its adaptation to a density."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...core.typing import Array
from ..linalg import cholesky
from .antithetic import AntitheticNodes, evaluate_both_signs
from .density import CubatureDensity
from .proposals import Proposal, compute_weighted_moments, temper_weights
from .rules import compute_log_sphere_area

_LOGISTIC_SCALE_PER_SD = 0.62  # 0.55 would match the variance; more makes the tails heavier
_MAX_ADAPTATION_ROUNDS = 12


@dataclass(frozen=True)
class EllipticalProposal:
    """Uniform directions and a log-logistic radius, whose tails are polynomial.

    `frame` maps these nodes z to the offsets of one data set.
    """

    frame: Proposal
    median_radius: float
    log_radius_sd: float

    @classmethod
    def from_gaussian(cls, frame: Proposal) -> Self:
        """Return a proposal that suits N(0, I) times polynomials, which reach further out."""
        dim = frame.center.shape[1]
        return cls(frame, math.sqrt(1.1 * dim + 3), 1 / math.sqrt(2 * dim + 2))

    def draw_nodes(self, rng: np.random.Generator, pair_count: int) -> tuple[Array, Array]:
        """Return nodes z (p, K) with stratified radii, and minus their log-density (K,)."""
        dim, scale = self.frame.center.shape[1], _LOGISTIC_SCALE_PER_SD * self.log_radius_sd
        z = rng.standard_normal((dim, pair_count))
        u = (np.arange(pair_count) + rng.random(pair_count)) / pair_count
        radii = self.median_radius * (u / (1 - u)) ** scale
        z *= radii / np.sqrt(np.einsum("sk,sk->k", z, z))
        log_weights = dim * np.log(radii) + np.log(scale / (u * (1 - u)))
        return z, log_weights + compute_log_sphere_area(dim)

    def evaluate_densities(self, densities: Collection[CubatureDensity], z: Array) -> list[Array]:
        """Return the log-density (2, K) of each of `densities` in the coordinates z, at ±`z`."""
        frame = self.frame
        steps, log_volume = frame.factor @ z, np.linalg.slogdet(frame.factor[0])[1]
        if frame.is_centered:
            nodes = AntitheticNodes(steps)
            values = [
                density.evaluate_pairs(nodes)
                if density.evaluate_pairs
                else evaluate_both_signs(density.evaluate_log_density, steps)
                for density in densities
            ]
        else:
            offsets = np.concatenate([steps, -steps], axis=2)
            offsets += frame.center[:, :, None]
            if frame.transform:
                offsets, log_jacobians = frame.transform.transform_nodes(offsets)
                log_volume = log_volume + log_jacobians.reshape(2, -1)
            values = [density.evaluate_log_density(offsets) for density in densities]
        return [log_density.reshape(2, -1) + log_volume for log_density in values]

    def adapt_to(self, density: CubatureDensity, rng: np.random.Generator, pair_count: int) -> Self:
        """Match the mean and covariance of `density`, and the moments of its log radius."""
        proposal, dim = self, density.dim
        for _ in range(_MAX_ADAPTATION_ROUNDS):
            z, log_weights = proposal.draw_nodes(rng, pair_count)
            log_weights = (log_weights + proposal.evaluate_densities([density], z)[0]).ravel()
            weights, beta = temper_weights(log_weights[None], min(30.0 * dim, pair_count / 4))
            z = np.hstack([z, -z])[None]
            mean, covariance = compute_weighted_moments(z, weights)
            lower, inverse = cholesky(covariance)
            if not np.isfinite(lower).all():
                break
            log_radii = np.log(np.linalg.norm(inverse @ (z - mean[:, :, None]), axis=1))
            log_median, log_variance = compute_weighted_moments(log_radii[:, None], weights)
            center, factor = proposal.frame.center, proposal.frame.factor
            frame = replace(self.frame, center=center + mean @ factor[0].T, factor=factor @ lower)
            proposal = type(self)(frame, math.exp(log_median.item()), log_variance.item() ** 0.5)
            change = (mean**2).sum() + ((covariance - np.eye(dim)) ** 2).sum() / 2
            if beta[0] == 1 and change < 0.02 + 2 * dim * (dim + 3) * (weights**2).sum():
                break
        return proposal
