"""A view of one data set of a `PosteriorBatch`, whose integrals come from Markov chains."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..core.caching import cached_property
from ..core.typing import Array
from ..numerics.blas import limit_blas_threads
from ..numerics.cubature.grid_densities import GROUP_COUNT
from ..numerics.cubature.proposals import Proposal
from ..numerics.sampling.bridge import LogNormalizer, estimate_log_normalizer
from ..numerics.sampling.hmc import Chains, SamplingBudget, plan_budget, sample_chains
from ..numerics.transforms import UnconstrainingTransform
from .adapted_proposals import AdaptedProposalCache
from .batch import PosteriorBatch
from .long_tails import has_long_marginal_tail
from .numerical import EXACT_DENSITY, NumericalPosterior, RefinementState
from .whitened_density import WhitenedPosterior, to_offsets

MIN_SAMPLED_DIMENSION = 8  # below it, adapted cubature succeeds wherever a sampler can be trusted
_PILOT_COUNT = 256
_MIN_LOG_WEIGHT_SD = 0.5
_OBSERVED_ESS_FACTOR = 5.0  # a study averages the Monte Carlo error over its replicates instead
_MAX_RETAINED_VALUES = 1 << 25
_CHUNK_SIZE = 256


def plan_sampling(batch: PosteriorBatch) -> SamplingBudget | None:
    """Return the budget of one data set, or None if no sample in memory meets the tolerance."""
    min_ess = batch.tolerance**-2
    return plan_budget(
        min_ess, min_ess * (_OBSERVED_ESS_FACTOR if batch.is_observed else 1), batch.dim
    )


def is_sampler_applicable(batch: PosteriorBatch, row: int) -> bool:
    """Return whether the posterior is unimodal, and too far from Laplace for importance sampling.

    Chains do not cross between modes, or between a spike and its slab, and may all miss one.
    """
    if batch.dim < MIN_SAMPLED_DIMENSION or batch.status[row] or not plan_sampling(batch):
        return False
    if batch.has_spike[row] or batch.secondary_modes.exist[row]:
        return False
    if not batch.has_tensors and has_long_marginal_tail(batch, row):
        return True
    z = np.random.default_rng(0).standard_normal((batch.dim, _PILOT_COUNT))
    factor = batch.factor if batch.mode_status[row] else batch.covariance_factors[:, 0]
    logs = batch.evaluate_exact_log_density(np.array([row]), factor[[row]] @ z)[0]
    return not (logs + (z * z).sum(axis=0) / 2).std() < _MIN_LOG_WEIGHT_SD


class SampledPosterior(NumericalPosterior):
    """The draws depend only on the data set and the tolerance, and are made on first use.

    Shapes use G independent groups of chains, with K draws each.
    """

    def __init__(self, batch: PosteriorBatch, row: int) -> None:
        state = RefinementState(False, EXACT_DENSITY, 0)
        super().__init__(batch, np.array([row]), state, AdaptedProposalCache(batch))
        budget = plan_sampling(batch)
        assert budget
        self.backend, self.row, self.budget = batch.backend, row, budget

    @property
    def has_chains(self) -> bool:
        return "chains" in vars(self)

    def create_seed(self, *key: int) -> np.random.SeedSequence:
        """Return the seed of the stream `key`, from the data set's own random numbers."""
        normals = np.array(self.batch.datasets.rotation_normals[self.row, 0, :4])
        return np.random.SeedSequence([*normals.view(np.uint32).tolist(), *key])

    @cached_property
    def chains(self) -> Chains:
        prior = self.prior
        transform = UnconstrainingTransform.from_bounds(self.center, prior.low, prior.high)
        factor = self._choose_proposal().factor
        frame = Proposal(0 * self.center, factor, True, transform if transform.rate.any() else None)
        build_density = partial(WhitenedPosterior, self.batch, self.row)
        with limit_blas_threads():
            return sample_chains(
                build_density, frame, self.budget, self.create_seed(0), self.backend
            )

    def map_groups(self, function: Callable[[int], Array]) -> Array:
        """Return the stacked values of `function` for each group index, computed in parallel."""
        evaluate = np.errstate(all="ignore")(function)
        return np.array(self.backend.map_parallel(evaluate, range(GROUP_COUNT)))

    def _select_draws(self, values: Array, group: int, max_count: float = math.inf) -> Array:
        """Return the entries (K, …) of `values` (chain, iteration, …), thinned to `max_count`."""
        stride = max(1, math.ceil(self.chains.log_densities.size / max_count))
        return np.concatenate(np.split(values, GROUP_COUNT)[group][:, ::stride])

    def compute_offsets(self, group: int, max_count: float) -> Array:
        """Return a group's offsets (p, K), where all groups hold about `max_count` at most."""
        z = self._select_draws(self.chains.z, group, max_count)
        return to_offsets(self.chains.density.frame, z)[0][0]

    @cached_property
    def offsets(self) -> Array:
        """The draws (p, G·K), in consecutive groups."""
        max_count = _MAX_RETAINED_VALUES / self.batch.dim
        count = len(self._select_draws(self.chains.log_densities, 0, max_count))
        offsets = np.empty((self.batch.dim, GROUP_COUNT, count))
        for group in range(GROUP_COUNT):
            offsets[:, group] = self.compute_offsets(group, max_count)
        return offsets.reshape(self.batch.dim, -1)

    @property
    def density_point_count(self) -> float:
        """The number of draws at which further densities are evaluated."""
        return 1.5 * self.chains.diagnostics.min_ess

    def _evaluate_bridge(self, group: int) -> Array:
        """Return the log-ratios (2, K) of the posterior, symmetrized in z, to N(0, I)."""
        chains, count = self.chains, self.density_point_count
        z, logs = (self._select_draws(x, group, count) for x in (chains.z, chains.log_densities))
        normals = np.random.default_rng(self.create_seed(1, group)).standard_normal(z.shape)
        evaluate = partial(evaluate_in_chunks, chains.density.evaluate_log_density)
        log_sums = np.logaddexp([logs, evaluate(normals)], [evaluate(-z), evaluate(-normals)])
        squares = np.array([np.vecdot(x, x, dtype=float) for x in (z, normals)])
        return log_sums + (squares + self.batch.dim * math.log(2 * math.pi)) / 2 - math.log(2)

    @cached_property
    def log_normalizer(self) -> LogNormalizer:
        """Of `evaluate_log_density`. Symmetrizing preserves it, and removes the skewness."""
        return estimate_log_normalizer(*self.map_groups(self._evaluate_bridge).swapaxes(0, 1))

    def compute_log_ratios(self, evaluate_log_density: Callable[[Array], Array]) -> Array:
        """Return a log-density of offsets (1, p, K), less the posterior's, at the draws (G, K)."""
        chains, count = self.chains, self.density_point_count

        def evaluate_points(z: Array) -> Array:
            offsets, log_jacobians = to_offsets(chains.density.frame, z)
            return evaluate_log_density(offsets)[0] + log_jacobians

        def evaluate_group(group: int) -> Array:
            logs = evaluate_in_chunks(evaluate_points, self._select_draws(chains.z, group, count))
            return logs - self._select_draws(chains.log_densities, group, count)

        return self.map_groups(evaluate_group) + np.linalg.slogdet(chains.density.frame.factor)[1]

    def _compute_group_moments(self, group: int) -> Array:
        """Return the mean, followed by the rows of the second moment about a fixed point.

        Where the gradient g in z is smooth, E g = 0 and E z·gᵀ = −I are control variates. They
        remove all of the Monte Carlo error for a Gaussian posterior.
        """
        density, dim = self.chains.density, self.batch.dim
        if not self._has_control_variates:
            h = self.compute_offsets(group, math.inf)
            return np.vstack([h.mean(axis=1), h @ h.T / h.shape[1]])
        z, factor = self._select_draws(self.chains.z, group), density.frame.factor[0]
        residuals = (z + evaluate_in_chunks(density.evaluate_gradient, z)).astype(float)
        products = z.T.astype(float) @ residuals / len(z)
        second = factor @ (np.eye(dim) + (products + products.T) / 2) @ factor.T
        return np.vstack([factor @ residuals.mean(axis=0), second])

    @property
    def _has_control_variates(self) -> bool:
        density = self.chains.density
        assert isinstance(density, WhitenedPosterior)
        return bool(density.single_gradient) and not self.batch.singularities

    @cached_property
    def group_moments(self) -> tuple[Array, Array]:
        """The mean offset (G, p) of each group, and its covariance (G, p, p) to first order."""
        moments = self.map_groups(self._compute_group_moments)
        means, mean = moments[:, 0], moments[:, 0].mean(axis=0)
        products = (means - mean / 2)[:, :, None] * mean
        origin = self.chains.density.frame.center if self._has_control_variates else 0.0
        return means + origin, moments[:, 1:] - products - products.mT

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        mask = 1.0 if self.chains.is_converged else np.nan
        means, covariances = (mask * moment.mean(axis=0)[None] for moment in self.group_moments)
        return means, covariances


def evaluate_in_chunks(function: Callable[[Array], Array], points: Array) -> Array:
    """Apply `function` to slices of `points` (K, p) that fit in the cache."""
    starts = range(0, len(points), _CHUNK_SIZE)
    return np.concatenate([function(points[start : start + _CHUNK_SIZE]) for start in starts])
