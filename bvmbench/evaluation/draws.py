"""The posterior's draws and an approximation's points, as weighted samples of one data set."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.caching import cached_property
from ..core.typing import Array
from ..distributions import Density, Distribution
from ..metrics.weighted_samples import WeightedSample
from ..numerics.cubature.grid_densities import GROUP_COUNT
from ..numerics.linalg import cholesky
from ..posteriors.sampled import SampledPosterior, evaluate_in_chunks

_MIN_EFFECTIVE_FRACTION = 0.2  # of Gaussian points; below it, a distribution's own draws are used
_MIN_USABLE_FRACTION = 0.02  # for a `Density`, which may have no draws
_MIN_PAIR_COUNT = 1024  # in each group; matching moments changes the kurtosis by 6 over this


@dataclass(frozen=True, eq=False)
class PosteriorDraws(WeightedSample):
    """The draws of `view`, with its more accurate estimates of the moments."""

    view: SampledPosterior

    @classmethod
    def from_view(cls, view: SampledPosterior) -> "PosteriorDraws":
        count = view.offsets.shape[1]
        return cls(view.offsets[None], np.full((1, count), 1 / count), GROUP_COUNT, view)

    @cached_property
    def group_means(self) -> Array:
        return self.view.group_moments[0][None]

    def compute_half_covariances(self, indices: list[int] | slice) -> Array:
        covariances = self.view.group_moments[1][:, indices][:, :, indices]
        return covariances.reshape(-1, 2, 1, *covariances.shape[1:]).mean(axis=0)

    def select_dataset(self, row: int) -> Self:
        return self

    def compute_group_variances(self, direction: Array, indices: list[int]) -> Array:
        covariances = self.view.group_moments[1][:, indices][:, :, indices]
        return (direction @ covariances @ direction.mT)[None, :, 0, 0]

    @cached_property
    def variances(self) -> Array:
        return np.diagonal(self.view.moments[1], axis1=1, axis2=2)


def draw_subject_sample(view: SampledPosterior, subject: Distribution) -> WeightedSample:
    """Return points of `subject`, whose masses are NaN if they cannot represent it.

    The points are antithetic, and each group has the exact covariance of `subject.factor`. So the
    first two moments of a Gaussian, and the even ones of a skewed Gaussian, have no error.
    """
    pair_count = math.ceil(view.budget.target_ess / GROUP_COUNT)
    pair_count = max(pair_count, _MIN_PAIR_COUNT, subject.dim + 32)
    points = np.empty((subject.dim, GROUP_COUNT, 2 * pair_count))

    def evaluate_points(u: Array) -> Array:
        return subject.evaluate_centered_log_density(np.ascontiguousarray(u.T)[None])[0]

    def weight_group(group: int) -> Array:
        rng = np.random.default_rng(view.create_seed(2, group))
        z = rng.standard_normal((subject.dim, pair_count))
        z = cholesky((z @ z.T / pair_count)[None])[1][0] @ z
        points[:, group, :pair_count] = subject.factor[0] @ z
        points[:, group, pair_count:] = -points[:, group, :pair_count]
        squares = np.tile(np.einsum("sk,sk->k", z, z), 2)
        return evaluate_in_chunks(evaluate_points, points[:, group].T) + squares / 2

    log_weights = view.map_groups(weight_group).ravel()
    masses = np.exp(log_weights - log_weights.max())
    masses /= masses.sum()
    effective_fraction = 1 / (masses @ masses) / len(masses)
    if isinstance(subject, Density) and not subject.has_sampler:
        masses *= 1.0 if effective_fraction > _MIN_USABLE_FRACTION else np.nan
    elif subject.is_heavy_tailed or not effective_fraction > _MIN_EFFECTIVE_FRACTION:
        rng = np.random.default_rng(view.create_seed(3))
        points = subject.draw_centered_samples(rng, len(masses))[0]
        masses[:] = 1 / len(masses)
    offsets = points.reshape(1, subject.dim, -1)
    offsets += subject.compute_offset(view.center)[:, :, None]
    return WeightedSample(offsets, masses[None], GROUP_COUNT)
