"""Evaluates requests on a batch of data sets, refining each integral to its tolerance."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress

import numpy as np

from ..core.status import Estimate, Status, combine_statuses
from ..core.typing import Array, FloatOrArray
from ..generators.base import Datasets
from ..models.base import PosteriorConfig
from ..numerics.cubature.marginals import NODE_BATCH_SIZE
from ..numerics.cubature.rules import count_node_pairs, get_max_rule_level
from ..numerics.sampling.diagnostics import ChainDiagnostics
from ..posteriors import ModelPosterior
from ..posteriors.batch import PosteriorBatch
from ..posteriors.discrete import FinitePosterior
from ..posteriors.numerical import (
    RIDGE_SURROGATE,
    AdaptedProposalCache,
    NumericalPosterior,
    RefinementState,
)
from ..posteriors.univariate import ClosedFormPosterior
from .importance import evaluate_by_importance, prefers_importance_sampling
from .request import EvaluationRequest
from .sampling import complete_by_sampling
from .tolerance import DistributionCache, check_tolerance, compute_attempt, mask_unconverged

Estimates = dict[EvaluationRequest, Estimate]

_DATASET_BATCH_SIZE = 4096
_MAX_SURROGATE_ERROR = 0.02  # in total variation; above it, the surrogate is not tried
_MAX_MARGINAL_LEVEL = 4
_ADAPTED_STATE = RefinementState(True, RIDGE_SURROGATE, 0)


class _Refinement:
    """A queue of the (request, data set) pairs that await each `RefinementState`.

    Each pair starts at the cheapest state that suits its data set. Its later states depend on
    nothing else, so adding metrics or replicates never changes a value.
    """

    def __init__(
        self, batch: PosteriorBatch, requests: list[EvaluationRequest], estimates: Estimates
    ) -> None:
        """`estimates` are completed in place, where they are missing or unconverged."""
        self.batch, self.proposals = batch, AdaptedProposalCache(batch)
        self.count = len(batch.dataset_indices)
        self.estimates = estimates
        self.pending: dict[RefinementState, dict[EvaluationRequest, Array]] = defaultdict(dict)
        is_adapted = batch.needs_adapted_proposal | (batch.status != 0)
        error = batch.first_surrogate.tv_error_estimate if batch.degrees else np.inf
        uses_surrogate = ~is_adapted & (error < _MAX_SURROGATE_ERROR)
        is_multimodal = batch.secondary_modes.exist & (batch.dim == 1)
        initial_states = {
            RefinementState(False, 0, 0): uses_surrogate,
            RefinementState(False, RIDGE_SURROGATE, 0): ~is_adapted & ~uses_surrogate,
            _ADAPTED_STATE: is_adapted & ~is_multimodal,
            _ADAPTED_STATE._replace(level=get_max_rule_level(1)): is_multimodal,
        }
        for request in requests:
            is_open = request not in estimates or estimates[request].status == Status.UNCONVERGED
            for state, mask in initial_states.items():
                self._schedule_datasets(state, request, batch.dataset_indices[mask & is_open])

    def _schedule_datasets(
        self, state: RefinementState, request: EvaluationRequest, indices: Array
    ) -> None:
        if len(indices):
            self.pending[state].setdefault(request, np.zeros(self.count, bool))[indices] = True

    def _store_estimate(self, request: EvaluationRequest, indices: Array, new: Estimate) -> None:
        if request not in self.estimates:
            columns, error = np.empty((2, len(new.columns), self.count))
            self.estimates[request] = Estimate(columns, np.empty(self.count, np.uint8), error)
        for stored, values in zip(self.estimates[request], new, strict=True):
            stored[..., indices] = values

    def _get_max_level(self, request: EvaluationRequest) -> int:
        max_level = get_max_rule_level(self.batch.dim)
        # Across a kink, the inner grids of up to two dimensions converge only quadratically.
        if request.marginal_indices and not (self.batch.singularities and self.batch.dim <= 3):
            return min(max_level, _MAX_MARGINAL_LEVEL)
        return max_level

    def _evaluate_state(self, view: NumericalPosterior, requests: list[EvaluationRequest]) -> None:
        """Store each request's estimates, and schedule those that miss the tolerance again."""
        state, indices, cache = view.refinement_state, view.dataset_indices, DistributionCache()
        is_initial = self.batch.dim > 1 and not state.use_adapted_proposal and state.level == 0
        is_covered = ~view.has_long_tails() if is_initial else np.ones(len(indices), bool)
        next_surrogate = view.get_next_surrogate_index()
        for request in requests:
            self._schedule_datasets(_ADAPTED_STATE, request, indices[~is_covered])
            if not is_covered.any():
                continue
            attempt = compute_attempt(request, view, cache)
            estimate, failed, is_biased = check_tolerance(request, attempt, view.tv_error_estimate)
            is_biased &= next_surrogate is not None
            status = combine_statuses(view.status, estimate.status)
            estimate = mask_unconverged(estimate._replace(status=status), failed)
            covered_estimate = Estimate(*(array[..., is_covered] for array in estimate))
            self._store_estimate(request, indices[is_covered], covered_estimate)
            if next_surrogate is not None:
                higher_degree = state._replace(surrogate_index=next_surrogate)
                self._schedule_datasets(higher_degree, request, indices[is_covered & is_biased])
            retried = indices[is_covered & failed & ~is_biased & (view.status == 0)]
            if state.level < self._get_max_level(request):
                self._schedule_datasets(state._replace(level=state.level + 1), request, retried)
            elif self.batch.dim > 3 and not (
                state.use_adapted_proposal or request.marginal_indices
            ):
                # The integrand of a small distance can have heavier tails than the posterior.
                self._schedule_datasets(_ADAPTED_STATE, request, retried)

    def compute_estimates(self) -> Estimates:
        while self.pending:
            masks_by_request = self.pending.pop(state := min(self.pending))
            step = max(1, NODE_BATCH_SIZE // (2 * count_node_pairs(self.batch.dim, state.level)))
            # Data sets with the same pending requests share one view, and so one set of nodes.
            masks = np.array(list(masks_by_request.values()))
            remaining = np.asarray(masks.any(axis=0))
            while remaining.any():
                pattern = masks[:, remaining.argmax()]
                indices = np.flatnonzero((pattern == masks.T).all(axis=1))
                requests, remaining[indices] = list(compress(masks_by_request, pattern)), False
                for start in range(0, len(indices), step):
                    chunk = indices[start : start + step]
                    with NumericalPosterior(self.batch, chunk, state, self.proposals) as view:
                        self._evaluate_state(view, requests)
        return self.estimates


def _evaluate_closed_form(
    request: EvaluationRequest, posterior: ClosedFormPosterior, cache: DistributionCache
) -> Estimate:
    attempt = compute_attempt(request, posterior, cache)
    if not isinstance(attempt.table_error, float):
        return mask_unconverged(*check_tolerance(request, attempt, 0.0)[:2])
    # Without a table, the kernels have already tested their own error.
    return mask_unconverged(attempt.estimate, False) if request.approximation else attempt.estimate


def _list_estimates(posterior: ModelPosterior, requests: list[EvaluationRequest]) -> list[Estimate]:
    if isinstance(posterior, ClosedFormPosterior):
        cache = DistributionCache()
        return [_evaluate_closed_form(request, posterior, cache) for request in requests]
    if isinstance(posterior, FinitePosterior):
        return [request.estimator.compute_discrete_estimate(posterior) for request in requests]
    sampled = [request for request in requests if prefers_importance_sampling(posterior, request)]
    estimates = evaluate_by_importance(posterior, sampled)
    is_complete = len(estimates) == len(requests) and not any(
        (estimate.status == Status.UNCONVERGED).any() for estimate in estimates.values()
    )
    if posterior.has_tensors and not is_complete:
        _Refinement(posterior, requests, estimates).compute_estimates()
    return [estimates[request] for request in requests]


def evaluate_posterior(posterior: ModelPosterior, requests: list[EvaluationRequest]) -> Estimates:
    """Return the estimate of each of `requests`, whose common config built `posterior`."""
    return dict(zip(requests, _list_estimates(posterior, requests), strict=True))


def _evaluate_with_sampler(
    posterior: ModelPosterior,
    requests: list[EvaluationRequest],
    diagnostics: list[ChainDiagnostics],
) -> Estimates:
    estimates = evaluate_posterior(posterior, requests)
    if isinstance(posterior, PosteriorBatch):
        diagnostics += complete_by_sampling(posterior, estimates)
    return estimates


def _concatenate_estimates(estimates: list[Estimate]) -> Estimate:
    if len(estimates) == 1:
        return estimates[0]
    columns, statuses, _ = zip(*estimates, strict=True)
    return Estimate(np.hstack(columns), np.concatenate(statuses))


def evaluate_requests(
    requests: Iterable[EvaluationRequest],
    n: FloatOrArray,
    data: Datasets,
    diagnostics: list[ChainDiagnostics] | None = None,
) -> Estimates:
    """Return the estimate of each request for the R data sets in `data`, of sizes `n`.

    `diagnostics` receives those of each data set that needs the sampler.
    """
    diagnostics = [] if diagnostics is None else diagnostics
    groups: dict[PosteriorConfig, list[EvaluationRequest]] = defaultdict(list)
    for request in requests:
        groups[request.config].append(request)
    batches: dict[EvaluationRequest, list[Estimate]] = defaultdict(list)
    with np.errstate(all="ignore"):  # NaN marks an undefined value
        for start in range(0, max(len(data), 1), _DATASET_BATCH_SIZE):
            chunk = slice(start, start + _DATASET_BATCH_SIZE)
            sizes = np.asarray(n)[chunk] if np.ndim(n) else n
            for config, group in groups.items():
                posterior = config.build_posterior(sizes, data[chunk])
                estimates = _evaluate_with_sampler(posterior, group, diagnostics)
                for request, estimate in estimates.items():
                    batches[request].append(estimate)
    return {request: _concatenate_estimates(batch) for request, batch in batches.items()}


def evaluate_request(request: EvaluationRequest, n: FloatOrArray, data: Datasets) -> Estimate:
    """Like `evaluate_requests` for one request, without the cost of hashing it."""
    if len(data) > _DATASET_BATCH_SIZE:
        return evaluate_requests([request], n, data)[request]
    with np.errstate(all="ignore"):
        posterior = request.config.build_posterior(n, data)
        if isinstance(posterior, PosteriorBatch):
            return _evaluate_with_sampler(posterior, [request], [])[request]
        return _list_estimates(posterior, [request])[0]
