"""A view of some rows of a `PosteriorBatch`, with the integration settings for those rows."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..core.caching import cached_property
from ..core.errors import InputError
from ..core.limits import MAX_TENSOR_DIMENSION
from ..core.protocols import SupportsDirectionalDerivatives, has_capability
from ..core.status import Status
from ..core.typing import Array, FloatOrArray
from ..kernels.univariate import summaries
from ..numerics.cubature.density import CubatureDensity
from ..numerics.cubature.marginals import NODE_BATCH_SIZE
from ..numerics.cubature.proposals import Proposal, compute_standard_error, compute_weighted_moments
from ..numerics.cubature.rules import count_node_pairs, get_max_rule_level
from ..numerics.linalg import transform_points
from ..numerics.quadrature.tabulation import Features
from ..numerics.ridge_polynomials import MONOMIAL_COST
from .adapted_proposals import AdaptedProposalCache
from .base import Posterior
from .batch import PosteriorBatch
from .ridge_surrogate import RidgeSurrogate, estimate_exact_cost
from .taylor_surrogate import TaylorSurrogate
from .third_derivative import ThirdDerivative

_OUTER_STRATUM = 0.98  # the radial quantile beyond which nodes count as the tail
_TAIL_MASS_COEFFICIENT = 0.01  # the tail mass allowed per squared `nonquadratic_norm`
# The values of `surrogate_index` beyond the Taylor surrogates. RIDGE_SURROGATE selects the exact
# density too, if the batch has no `ridge_surrogates`.
RIDGE_SURROGATE, EXACT_DENSITY = 2, 3


class RefinementState(NamedTuple):
    """How accurately a `NumericalPosterior` is integrated."""

    use_adapted_proposal: bool  # instead of the Laplace approximation
    surrogate_index: int  # into `PosteriorBatch.degrees`
    level: int  # of the cubature rules


class _BatchAttribute:
    """A descriptor that caches the selected rows of the batch's attribute of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, posterior: "NumericalPosterior", owner: type) -> Array:
        if posterior is None:
            return self
        values = getattr(posterior.batch, self.name)[posterior.dataset_indices]
        return vars(posterior).setdefault(self.name, values)


class NumericalPosterior(Posterior):
    """The rows `dataset_indices` of `batch`, integrated as `refinement_state` specifies."""

    is_closed_form = False
    center, mode, mle = _BatchAttribute(), _BatchAttribute(), _BatchAttribute()
    mle_offset, theta0_offset = _BatchAttribute(), _BatchAttribute()
    covariance, covariance_factors = _BatchAttribute(), _BatchAttribute()
    whitening, factor, sandwich = _BatchAttribute(), _BatchAttribute(), _BatchAttribute()
    information_at_theta0, information_at_mle = _BatchAttribute(), _BatchAttribute()
    status, mode_status = _BatchAttribute(), _BatchAttribute()
    mle_status, theta0_status = _BatchAttribute(), _BatchAttribute()

    def __init__(
        self,
        batch: PosteriorBatch,
        dataset_indices: Array,
        refinement_state: RefinementState,
        proposals: AdaptedProposalCache,
    ) -> None:
        self.batch, self.dataset_indices = batch, dataset_indices
        self.refinement_state, self._proposals = refinement_state, proposals
        self.model, self.prior, self.theta0 = batch.model, batch.prior, batch.theta0
        self.n = batch.n[dataset_indices] if np.ndim(batch.n) else batch.n
        self.tolerance = batch.tolerance

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Free the nodes now: `cubature_density` and `self` form a reference cycle."""
        vars(self).clear()

    def select_datasets(self, indices: Array, level: int) -> "NumericalPosterior":
        """Return the view of the rows `indices` of this view, with rules of the given `level`."""
        state = self.refinement_state._replace(level=level)
        return NumericalPosterior(self.batch, self.dataset_indices[indices], state, self._proposals)

    @cached_property
    def data(self) -> Array | dict[str, Array]:
        return self.model.get_public_data(self.batch.datasets.observations[self.dataset_indices])

    @cached_property
    def statistic(self) -> Array:
        return self.model.get_public_statistic(self.batch.likelihood.data[self.dataset_indices])

    def _require_higher_derivatives(self) -> None:
        if not has_capability(type(self.batch.likelihood), SupportsDirectionalDerivatives):
            problem = "derivatives of order 3 or 4 require SupportsDirectionalDerivatives"
            raise InputError("likelihood", type(self.batch.likelihood).__name__, problem)

    @cached_property
    def expansion_at_theta0(self) -> tuple[Array, ...]:
        self._require_higher_derivatives()
        return tuple(tensor[self.dataset_indices] for tensor in self.batch.expansion_at_theta0)

    @property
    def uses_tensors(self) -> bool:
        """Whether cubic forms are evaluated from tensors, rather than by `third_derivative`."""
        return self.batch.has_tensors

    @cached_property
    def third_derivative(self) -> ThirdDerivative:
        """That of the log-posterior at the mode."""
        return self.batch.build_third_derivative(self.dataset_indices, self.mode, True)

    @cached_property
    def third_derivative_at_theta0(self) -> ThirdDerivative:
        """That of the log-likelihood."""
        theta = np.tile(self.theta0, (len(self.dataset_indices), 1))
        return self.batch.build_third_derivative(self.dataset_indices, theta, False)

    def compute_whitened_derivative(self, order: int) -> Array:
        self._require_higher_derivatives()
        if not self.batch.has_tensors:
            problem = (
                f"derivative tensors require dim ≤ {MAX_TENSOR_DIMENSION}; got {self.batch.dim}"
            )
            raise InputError("posterior", None, problem)
        return self.batch.compute_whitened_derivative(self.dataset_indices, order)

    @cached_property
    def surrogate(self) -> TaylorSurrogate | None:
        index, batch = self.refinement_state.surrogate_index, self.batch
        if index >= len(batch.degrees):
            return None
        if index == 0:
            return batch.first_surrogate[self.dataset_indices]
        return batch.build_surrogate(self.dataset_indices, batch.degrees[index])

    @cached_property
    def ridge_surrogates(self) -> list[RidgeSurrogate]:
        """One for each data set, if they replace the exact density; otherwise empty."""
        is_exact = self.refinement_state.surrogate_index == EXACT_DENSITY or self.batch.dim == 1
        if self.surrogate or is_exact or not self.batch.ridge_surrogates:
            return []
        return self.batch.ridge_surrogates.get_bulk_surrogates(self.dataset_indices)

    def get_next_surrogate_index(self) -> int | None:
        """Return the `surrogate_index` of a more accurate density; None if this one is exact."""
        index = self.refinement_state.surrogate_index + 1
        if self.surrogate:
            return index if index < len(self.batch.degrees) else RIDGE_SURROGATE
        return EXACT_DENSITY if self.ridge_surrogates else None

    def estimate_node_cost(self) -> float:
        """Return the approximate nanoseconds of `evaluate_log_density` at one node."""
        if self.surrogate:
            return MONOMIAL_COST * len(self.surrogate.basis.traversal)
        if self.ridge_surrogates:
            return self.ridge_surrogates[0].estimate_node_cost()
        return estimate_exact_cost(self.batch.likelihood, self.batch.dim)

    @cached_property
    def tv_error_estimate(self) -> FloatOrArray:
        """The total variation between `evaluate_log_density` and the exact posterior."""
        error = self.surrogate.tv_error_estimate if self.surrogate else self.rounding
        if ridges := self.ridge_surrogates:
            error = error + np.array([ridge.polynomials.truncation_error for ridge in ridges])
        return error + self.batch.offset_error[self.dataset_indices]

    @cached_property
    def rounding(self) -> FloatOrArray:
        if self.ridge_surrogates:
            return np.array([ridge.polynomials.rounding_error for ridge in self.ridge_surrogates])
        log_density = self.batch.log_density_at_center[self.dataset_indices]
        return 0.0 if self.surrogate else 2e-16 * abs(log_density)

    def evaluate_log_density(self, h: Array) -> Array:
        if self.surrogate:
            return self.surrogate(h)
        if self.ridge_surrogates:
            return self.batch.evaluate_bulk_log_density(self.dataset_indices, h)
        return self.batch.evaluate_exact_log_density(self.dataset_indices, h)

    def evaluate_pairs(self, h: Array) -> Array:
        if not self.ridge_surrogates:
            return super().evaluate_pairs(h)
        surrogates = zip(self.ridge_surrogates, h, strict=True)
        return np.array([surrogate.evaluate_pairs(offsets) for surrogate, offsets in surrogates])

    def evaluate_tail_log_density(
        self, h: Array, fallback: Callable[[Array, Array], Array] | None = None
    ) -> Array:
        """`fallback` replaces the exact density for the rows that the surrogate cannot serve."""
        batch, rows = self.batch, self.dataset_indices
        fallback = fallback or batch.evaluate_exact_log_density
        # A kink beyond the check nodes of the surrogate has no error estimate.
        if not self.surrogate or batch.has_likelihood_kinks:
            return fallback(rows, h)
        residual = batch.compute_prior_residual(rows, self.surrogate.basis.degree, h)
        values, is_accurate = self.surrogate.evaluate_tail(h, residual)
        values[self.prior.is_outside(self.center[:, :, None] + h)] = -np.inf
        if len(inexact := np.flatnonzero(~is_accurate)):
            values[inexact] = fallback(rows[inexact], h[inexact])
        return values

    def _choose_proposal(self) -> Proposal:
        if self.refinement_state.use_adapted_proposal and self.batch.dim > 1:
            return self._proposals.get_proposal(self.dataset_indices)
        # The Gaussian that the rules integrate exactly must be the Laplace approximation.
        factor = np.where(
            self.mode_status[:, None, None], self.factor, self.covariance_factors[:, 0]
        )
        return Proposal(0 * self.center, factor, False)

    @cached_property
    def cubature_density(self) -> CubatureDensity:
        batch, rows = self.batch, self.dataset_indices
        uses_ridge = self.refinement_state.surrogate_index != EXACT_DENSITY
        ridge = batch.ridge_surrogates if uses_ridge else None
        fallback = ridge.evaluate_tail_log_density if ridge else None
        # Cubature nodes gain from pairs only if an evaluation costs more than reordering them.
        is_paired = batch.is_observed or self.ridge_surrogates
        return CubatureDensity(
            self.evaluate_log_density,
            self.center,
            self._choose_proposal(),
            self.status,
            batch.datasets.rotation_normals[rows],
            self.refinement_state.level,
            partial(self.evaluate_tail_log_density, fallback=fallback),
            (self.prior.low, self.prior.high),
            Features(*(array[rows] for array in batch.features)) if batch.dim == 1 else None,
            batch.singularities and batch.singularities.select_entries(rows),
            self.rounding,
            (lambda nodes: nodes.evaluate_once(self.evaluate_pairs)) if is_paired else None,
        )

    def has_long_tails(self) -> Array:
        """Return whether the outermost nodes hold much more mass than under a Gaussian."""
        nodes = self.cubature_density.weighted_nodes
        is_outer, weights = nodes.rule.strata > _OUTER_STRATUM, nodes.rule.normal_weights
        nonquadratic = self.batch.nonquadratic_norm[self.dataset_indices]
        max_mass = 2e-4 + _TAIL_MASS_COEFFICIENT * nonquadratic**2
        max_mass += 2 * weights[is_outer].sum() / weights.sum()
        return ~(nodes.masses[:, is_outer].sum(axis=1) < max_mass)

    def _estimate_moments(self) -> tuple[Array, Array, Array]:
        """Return the mean's offset, the covariance, and whether both meet the tolerance."""
        density, (count, dim) = self.cubature_density, self.center.shape
        if dim == 1:
            table = density.tabulate_density(2)
            _, variance, offset, _ = table.estimate_summary(summaries.MOMENTS).columns
            is_accurate = np.less(table.tv_error_estimate, 1e-11 + self.tolerance / 100)
            return offset[:, None], variance[:, None, None], is_accurate
        nodes, is_adapted = density.weighted_nodes, self.refinement_state.use_adapted_proposal
        subrule_count = nodes.rule.part_count
        z = transform_points(density.whitening, nodes.offsets)
        z = z.reshape(count, dim, subrule_count, -1).swapaxes(1, 2)
        z = z.reshape(count * subrule_count, dim, -1)

        def compute_subrule_moments(masses: Array) -> tuple[Array, Array]:
            masses = np.broadcast_to(masses, nodes.masses.shape).reshape(len(z), -1)
            return compute_weighted_moments(z, masses / masses.sum(axis=1, keepdims=True))

        mean, covariance = compute_subrule_moments(nodes.masses)
        if not is_adapted:  # a single subrule does not integrate the Gaussian exactly
            covariance -= compute_subrule_moments(nodes.rule.normal_weights)[1]
        estimates = np.hstack([mean, covariance.reshape(len(z), -1) / 2])
        estimates = estimates.reshape(count, subrule_count, -1)
        error = np.linalg.norm(compute_standard_error(estimates), axis=1)
        self.moments_error = error
        scale = 1.0 if is_adapted else np.linalg.norm(estimates.mean(axis=1), axis=1)
        return *nodes.moments, error <= 3 * self.tolerance * scale + 1e-13

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        count, dim = self.center.shape
        means, covariances = np.full((count, dim), np.nan), np.full((count, dim, dim), np.nan)
        self.moments_error = errors = np.zeros(count)
        for level in range(get_max_rule_level(dim) + 1):
            pending = np.flatnonzero(np.isnan(means[:, 0]))
            batch_size = max(1, NODE_BATCH_SIZE // (2 * count_node_pairs(dim, level)))
            for start in range(0, len(pending), batch_size):
                rows = pending[start : start + batch_size]
                with self.select_datasets(rows, level) as view:
                    mean, covariance, is_accurate = view._estimate_moments()
                    errors[rows] = view.moments_error
                rows = rows[is_accurate]
                means[rows], covariances[rows] = mean[is_accurate], covariance[is_accurate]
        return means, covariances

    @cached_property
    def moments_status(self) -> Array:
        return Status.UNCONVERGED.assign_where(np.isnan(self.moments[0][:, 0]))
