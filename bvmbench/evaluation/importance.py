"""Evaluates requests by stratified importance sampling, one data set at a time."""

import numpy as np

from ..backends.cuda import CudaBackend
from ..core.status import Estimate, Status, combine_statuses
from ..core.typing import Array, FloatOrArray
from ..distributions import Gaussian
from ..likelihoods.linear_predictor import LinearPredictorLikelihood
from ..metrics.base import Estimator
from ..metrics.distances import Distance
from ..numerics.cubature.rules import get_max_stratified_level
from ..numerics.linalg import MIN_MATRIX_DIMENSION
from ..posteriors.adapted_proposals import AdaptedProposalCache
from ..posteriors.batch import PosteriorBatch
from ..posteriors.importance import ImportancePosterior
from ..posteriors.numerical import EXACT_DENSITY, RefinementState
from .request import EvaluationRequest
from .tolerance import (
    Attempt,
    DistributionCache,
    build_subject,
    check_tolerance,
    compute_attempt,
    mask_unconverged,
)

_INITIAL_STATE = RefinementState(False, 0, 0)
_MAX_LEVEL_BEFORE_TENSORS = 3
_REPEATED_LEVEL = 4  # a joint distance gets this level's nodes, by repeating a coarser finest rule
_MAX_SHORTFALL = 2.0  # of the predicted last error over the allowed one; beyond, refinement stops
# A marginal distance can vanish by symmetry. From these levels on, in a study and for observed
# data, an absolute total-variation error of that fraction of the tolerance is accepted too.
_MIN_ABSOLUTE_LEVELS, _ABSOLUTE_FRACTION = (1, 2), 0.05


def prefers_importance_sampling(batch: PosteriorBatch, request: EvaluationRequest) -> bool:
    """Return whether this module is the only or the fastest way to evaluate `request`."""
    if not batch.has_tensors:
        return True
    if (
        batch.dim < MIN_MATRIX_DIMENSION
        or batch.is_observed
        or isinstance(batch.backend, CudaBackend)
    ):
        return False
    if batch.singularities or not isinstance(batch.likelihood, LinearPredictorLikelihood):
        return False
    # The gradients of a marginal cost a pass over the data for each node, unlike a Taylor series.
    coordinate_count = len(request.marginal_indices or ())
    if coordinate_count > 1 or (coordinate_count and np.max(batch.n) > batch.dim**3):
        return False
    slope = request.approximation and request.approximation.slope
    return isinstance(request.estimator, Distance) and not (isinstance(slope, float) and slope < -1)


class _DatasetEvaluation:
    """Each request is refined from `_INITIAL_STATE`, independently of the other requests."""

    def __init__(self, view: ImportancePosterior) -> None:
        self._view, self._distributions = view, DistributionCache()
        self._max_level = get_max_stratified_level(view.batch.dim)
        if view.batch.has_tensors:
            self._max_level = min(self._max_level, _MAX_LEVEL_BEFORE_TENSORS)
        self._column_counts: dict[Estimator, int] = {}
        self._repetitions: dict[EvaluationRequest, list[Estimate]] = {}

    def _count_repetitions(self, request: EvaluationRequest) -> int:
        """Return how often the finest rule may be used for `request`."""
        is_joint_distance = isinstance(request.estimator, Distance) and not request.marginal_indices
        if self._view.batch.has_tensors or not is_joint_distance:
            return 1
        return 4 ** max(_REPEATED_LEVEL - self._max_level, 0)

    def _pool_repetitions(self, request: EvaluationRequest, attempt: Attempt) -> Attempt:
        """Average `attempt` with the earlier ones of the finest rule, which are independent."""
        if self._view.refinement_state.level <= self._max_level:
            self._repetitions[request] = [attempt.estimate]
            return attempt
        self._repetitions[request].append(attempt.estimate)
        columns, statuses, errors = zip(*self._repetitions[request], strict=True)
        error = np.linalg.norm(errors, axis=0) / len(errors)
        pooled = Estimate(np.mean(columns, axis=0), np.max(statuses, axis=0), error)
        return attempt._replace(estimate=pooled)

    def _get_absolute_tolerance(self, request: EvaluationRequest, attempt: Attempt) -> FloatOrArray:
        if not request.marginal_indices or self._view.batch.has_tensors:
            return 0.0
        tv_error = np.asarray(_ABSOLUTE_FRACTION * request.config.tolerance)
        columns, scale = attempt.estimate.columns, attempt.pair.compute_posterior_scale()
        return request.estimator.propagate_density_error(columns, scale, tv_error)

    def _may_converge(self, request: EvaluationRequest, attempt: Attempt, error: Array) -> bool:
        """Return whether the remaining nodes may suffice. Each level has four times more."""
        excess_level, pair = self._view.refinement_state.level - self._max_level, attempt.pair
        used_count = 4.0**excess_level if excess_level < 0 else excess_level + 1
        reduction = (self._count_repetitions(request) / used_count) ** 0.5
        if reduction <= 1 or self._get_subject_status(request)[0]:
            return False
        inputs = attempt.estimate.columns, pair.compute_posterior_scale(), self._view.n
        allowed = request.config.tolerance * request.estimator.get_error_scale(*inputs)
        allowed = allowed + self._get_absolute_tolerance(request, attempt)
        return not (error > _MAX_SHORTFALL * reduction * allowed).any() or not np.all(allowed)

    def _attempt_request(
        self, request: EvaluationRequest
    ) -> tuple[Estimate, RefinementState | None]:
        """Return the estimate at the view's state, and the next state if one is needed."""
        view, estimator, state = self._view, request.estimator, self._view.refinement_state
        needs_posterior = estimator.needs_posterior or request.approximation is None
        if needs_posterior and view.is_degenerate[0]:
            return self._create_unconverged(request), None
        attempt = compute_attempt(request, view, self._distributions)
        attempt = self._pool_repetitions(request, attempt)
        is_closed = not needs_posterior and isinstance(attempt.pair.closed_subject, Gaussian)
        surrogate_error = 0.0 if is_closed else view.tv_error_estimate
        estimate, failed, is_biased = check_tolerance(request, attempt, surrogate_error)
        status, next_state = combine_statuses(view.status, estimate.status), None
        if state.level >= min(_MIN_ABSOLUTE_LEVELS[view.batch.is_observed], self._max_level):
            failed &= ~(estimate.error <= self._get_absolute_tolerance(request, attempt)).all(
                axis=0
            )
        # The surrogate's error is mostly a loose bound, so it may take half the allowed error.
        if is_biased[0] and not (failed[0] and state.level == self._max_level):
            is_biased = check_tolerance(request, attempt, surrogate_error / 2)[2]
        if is_biased[0] and view.active_surrogate:
            next_state = RefinementState(False, EXACT_DENSITY, min(state.level, self._max_level))
        elif failed[0] and self._may_converge(request, attempt, estimate.error):
            next_state = state._replace(level=state.level + 1)
        return mask_unconverged(estimate._replace(status=status), failed), next_state

    def _create_unconverged(self, request: EvaluationRequest) -> Estimate:
        """Each estimator is run once all the same, which gives its number of columns."""
        if request.estimator not in self._column_counts:
            attempt = compute_attempt(request, self._view, self._distributions)
            self._column_counts[request.estimator] = len(attempt.estimate.columns)
        columns, error = np.full((2, self._column_counts[request.estimator], 1), np.nan)
        status = Status.UNCONVERGED.assign_where([True], self._get_subject_status(request))
        return Estimate(columns, status, error)

    def _get_subject_status(self, request: EvaluationRequest) -> Array:
        """Return the status that no refinement can clear."""
        view, approximation = self._view, request.approximation
        if approximation is None:
            return view.status
        status = build_subject(approximation, view, self._distributions).status
        return approximation.attribute_statuses(view, status)

    def compute_estimates(
        self, requests: list[EvaluationRequest]
    ) -> dict[EvaluationRequest, Estimate]:
        estimates, pending = {}, {_INITIAL_STATE: requests}
        while pending:
            self._view.set_state(state := min(pending))
            for request in pending.pop(state):
                estimates[request], next_state = self._attempt_request(request)
                if next_state:
                    pending.setdefault(next_state, []).append(request)
        return estimates


def evaluate_by_importance(
    batch: PosteriorBatch, requests: list[EvaluationRequest]
) -> dict[EvaluationRequest, Estimate]:
    """Return the estimates, with `Status.UNCONVERGED` wherever the weights degenerate."""
    results, proposals = [], AdaptedProposalCache(batch)
    for rows in batch.dataset_indices[:, None] if requests else ():
        with ImportancePosterior(batch, rows, _INITIAL_STATE, proposals) as view:
            results.append(_DatasetEvaluation(view).compute_estimates(requests))
    return {
        request: Estimate(
            *map(np.hstack, zip(*(result[request] for result in results), strict=True))
        )
        for request in requests
    }
