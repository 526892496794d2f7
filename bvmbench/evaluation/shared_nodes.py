"""The marginal quantities of one observed data set, from nodes that all marginals share."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ..core.status import Estimate, Status
from ..distributions import Distribution
from ..metrics.density_pair import DensityPair
from ..numerics.cubature.density import CubatureDensity
from ..numerics.cubature.grid_densities import GRIDS, GridDensity, GridPair
from ..numerics.cubature.marginal_sampling import Indices, MarginalSampler
from ..posteriors.adapted_proposals import AdaptedProposalCache
from ..posteriors.batch import PosteriorBatch
from ..posteriors.numerical import RIDGE_SURROGATE, NumericalPosterior, RefinementState
from .refinement import Estimates
from .request import EvaluationRequest
from .sampler_selection import SamplerSelection
from .tolerance import Attempt, check_tolerance, mask_unconverged

_FIRST_PAIR_COUNT = 8192  # with fewer, rare large weights make the error estimate unreliable
# The work after which a distance may meet the absolute tolerance instead, and the limit of work.
_RELATIVE_NANOSECONDS_PER_PARAMETER, _MAX_NANOSECONDS = 1e8, 7e9
_REFERENCE_TOLERANCE = 0.004  # a smaller tolerance raises both amounts of work
_ABSOLUTE_TOLERANCE_FACTOR = 0.1
_MIN_RESOLVED_BIN_COUNT = 2.0  # in one standard deviation of a closed-form marginal


@dataclass(frozen=True, eq=False)
class _SampledRequest:
    """The `densities` to sample for `request`, and the subject's marginal if it has a formula."""

    request: EvaluationRequest
    indices: Indices
    sampler: MarginalSampler
    densities: list[CubatureDensity]
    closed_marginal: GridDensity | None


def _translate_errors(request: EvaluationRequest) -> AbstractContextManager[None]:
    return request.approximation.translate_errors() if request.approximation else nullcontext()


class SharedNodeEvaluation:
    """Refines one sample until every request that it can serve meets its tolerance.

    Each request is accepted at the first sufficient number of nodes, which depends on nothing else.
    """

    def __init__(self, batch: PosteriorBatch) -> None:
        # A marginal distance can be as small as 1% of the squared norm.
        max_error = 1e-3 * batch.tolerance * batch.nonquadratic_norm[0] ** 2
        has_taylor = batch.degrees and not batch.needs_adapted_proposal[0]
        is_accurate = has_taylor and batch.first_surrogate.tv_error_estimate[0] < max_error
        state = RefinementState(False, 0 if is_accurate else RIDGE_SURROGATE, 0)
        proposals = AdaptedProposalCache(batch)
        self.posterior = NumericalPosterior(batch, batch.dataset_indices, state, proposals)
        self._selection = SamplerSelection(self.posterior)
        self._subjects: dict[object, tuple[Distribution, CubatureDensity]] = {}

    def _get_subject(
        self, request: EvaluationRequest
    ) -> tuple[Distribution | None, CubatureDensity]:
        approximation, density = request.approximation, self.posterior.cubature_density
        if approximation is None:
            return None, density
        if approximation.build not in self._subjects:
            subject = approximation.build_distribution(self.posterior)
            joint = subject.to_cubature_density(density.origin, density.rotation_normals, 0)
            self._subjects[approximation.build] = subject, joint
        return self._subjects[approximation.build]

    def _tabulate_marginal(
        self, marginal: Distribution, sampler: MarginalSampler, indices: Indices
    ) -> GridDensity | None:
        """Return `marginal` on the grid of `sampler`; None if it is too narrow for the grid."""
        grid, frame = GRIDS[len(indices)], sampler.proposal.frame
        bin_widths = grid.bin_width * np.linalg.norm(frame.factor[0, list(indices)], axis=1)
        widths = np.linalg.norm(marginal.factor[0], axis=1)
        if (widths < _MIN_RESOLVED_BIN_COUNT / grid.dim**2 * bin_widths).any():
            return None
        offsets, log_jacobians = sampler.transform_points(indices, grid.points)
        shift = marginal.compute_offset(self.posterior.center[:, list(indices)])
        log_density = marginal.evaluate_centered_log_density(offsets - shift[:, :, None])[0]
        masses = np.exp(log_density + log_jacobians) * grid.bin_width**grid.dim
        return GridDensity.from_masses(grid, masses)

    def _prepare_request(self, request: EvaluationRequest) -> _SampledRequest | None:
        """Return None if `request` needs no sampling, or if the nodes cannot serve it."""
        indices, estimator = request.marginal_indices, request.estimator
        if not (indices and len(indices) in GRIDS and estimator.supports_grids):
            return None
        subject, joint = self._get_subject(request)
        marginal = subject and subject.get_closed_marginal(list(indices))
        densities = [self.posterior.cubature_density] if estimator.needs_posterior else []
        densities += [] if marginal else [joint]
        if joint.status[0] or not densities:
            return None
        if not (sampler := self._selection.get_sampler(densities[0])):
            return None
        closed_marginal = self._tabulate_marginal(marginal, sampler, indices) if marginal else None
        if marginal and not closed_marginal:
            return None
        return _SampledRequest(request, indices, sampler, densities, closed_marginal)

    def _estimate_request(
        self, task: _SampledRequest, build_marginal: Callable[..., GridDensity]
    ) -> Estimate:
        """Return the estimate from the present sample, with its sampling error."""
        sampler, indices = task.sampler, task.indices
        first = build_marginal(sampler, task.densities[0], indices)
        subject = task.closed_marginal or first
        if len(task.densities) == 2:
            subject = build_marginal(sampler, task.densities[1], indices, is_normalized=True)
        origin = self.posterior.center[0, list(indices)]
        grids = GridPair(first, subject, origin, partial(sampler.transform_points, indices))
        columns, errors = task.request.estimator.compute_grid_estimate(grids)
        status = Status.UNCONVERGED.assign_where(np.isnan(columns).any(keepdims=True))
        return Estimate(columns[:, None], status, errors[:, None])

    def _check_estimate(
        self, request: EvaluationRequest, estimate: Estimate, allows_absolute: bool
    ) -> Estimate:
        """Return `estimate` with its total error, masked if that exceeds the tolerance."""
        settings = request.estimator.needs_posterior, 0, request.config.backend
        pair = DensityPair(
            self.posterior, None, request.marginal_indices, request.target, *settings
        )
        attempt = Attempt(estimate, pair, 0.0)
        estimate, failed, _ = check_tolerance(request, attempt, self.posterior.tv_error_estimate)
        if allows_absolute and request.estimator.is_bounded:
            max_error = _ABSOLUTE_TOLERANCE_FACTOR * request.config.tolerance
            failed &= not np.max(estimate.error) <= max_error
        return mask_unconverged(estimate, failed)

    def _finish_request(
        self, task: _SampledRequest, estimate: Estimate, next_pair_count: int
    ) -> Estimate | None:
        """Return the final estimate; None if `next_pair_count` pairs are needed and affordable."""
        request, dim = task.request, self.posterior.batch.dim
        work = next_pair_count * self._selection.estimate_pair_cost(task.sampler)
        work *= min(1.0, (request.config.tolerance / _REFERENCE_TOLERANCE) ** 2)
        is_costly = work > _RELATIVE_NANOSECONDS_PER_PARAMETER * max(dim, 10)
        checked = self._check_estimate(request, estimate, is_costly)
        if not checked.status[0] or work > _MAX_NANOSECONDS:
            return checked
        # The error falls as the square root of the work.
        final = estimate._replace(error=estimate.error * (work / _MAX_NANOSECONDS / 2) ** 0.5)
        is_predictable = work > _MAX_NANOSECONDS / 10
        is_unattainable = is_predictable and self._check_estimate(request, final, True).status[0]
        return checked if is_unattainable else None

    def _extend_samples(self, tasks: list[_SampledRequest], pair_count: int) -> None:
        marginals: dict[MarginalSampler, dict[CubatureDensity, set[Indices]]] = defaultdict(dict)
        for task in tasks:
            for density in task.densities:
                marginals[task.sampler].setdefault(density, set()).add(task.indices)
        for sampler, requested in marginals.items():
            sampler.extend_sample(requested, pair_count, self.posterior.batch.backend)

    def compute_estimates(self, requests: list[EvaluationRequest]) -> Estimates:
        """Return the estimates of those `requests` that the shared nodes can serve."""
        tasks: list[_SampledRequest] = []
        estimates, pair_count = Estimates(), _FIRST_PAIR_COUNT
        for request in requests:
            with _translate_errors(request):
                tasks += filter(None, [self._prepare_request(request)])
        while tasks:
            self._extend_samples(tasks, pair_count)
            build_marginal = cache(MarginalSampler.build_marginal)
            pair_count *= 4 if pair_count == _FIRST_PAIR_COUNT else 2
            for task in tasks:
                estimate = self._estimate_request(task, build_marginal)
                if final := self._finish_request(task, estimate, pair_count):
                    estimates[task.request] = final
            tasks = [task for task in tasks if task.request not in estimates]
        return estimates
