"""Evaluates the requests of one observed data set, choosing how each marginal is integrated."""

import numpy as np

from ..core.progress import ProgressReporter
from ..core.status import Status
from ..core.typing import MarginalIndices
from ..likelihoods.base import RegressionLikelihood
from ..posteriors.batch import PosteriorBatch
from .refinement import Estimates, evaluate_posterior
from .request import EvaluationRequest
from .shared_nodes import SharedNodeEvaluation

_MAX_GRID_DIM = 3  # up to which the integrated coordinates lie on a deterministic grid
_MAX_NESTED_DIM = 6  # up to which nested integration may converge where sampling does not
_MAX_NESTED_ROW_COUNT = 50  # beyond, nested integration with heavy-tailed rules is slow
_MAX_NESTED_NORM = 0.25  # of the cubic and quartic terms; beyond, the rules are heavy-tailed
_MIN_SAMPLED_TOLERANCE = 1e-3


def _is_sampling_preferred(batch: PosteriorBatch) -> bool:
    """Return whether marginals should come from shared nodes instead of nested integration."""
    if batch.dim == 1 or batch.status[0] or batch.has_spike[0] or batch.secondary_modes.exist[0]:
        return False
    if batch.dim <= _MAX_NESTED_DIM and batch.tolerance < _MIN_SAMPLED_TOLERANCE:
        return False
    if batch.dim > _MAX_GRID_DIM:
        return True
    is_regression = isinstance(batch.likelihood, RegressionLikelihood)
    is_large = is_regression and batch.likelihood.data.shape[2] > _MAX_NESTED_ROW_COUNT
    is_skewed = batch.needs_adapted_proposal[0] or batch.nonquadratic_norm[0] > _MAX_NESTED_NORM
    return bool(is_large and is_skewed)


def evaluate_observed(
    batch: PosteriorBatch, requests: list[EvaluationRequest], progress: ProgressReporter
) -> Estimates:
    """Return the estimate of each of `requests`, using the threads of `batch.backend`."""
    batch.precompute_shared()
    estimates: Estimates = {}
    is_sampled = _is_sampling_preferred(batch)

    def get_task_key(request: EvaluationRequest) -> MarginalIndices:
        """Requests of one nested marginal share its nodes. The others share the joint nodes."""
        is_served = is_sampled and request.approximation and request.estimator.supports_grids
        is_closed = is_served and not request.estimator.needs_posterior
        return None if is_closed else request.marginal_indices

    @np.errstate(all="ignore")  # the setting is local to each thread
    def evaluate_task(key: MarginalIndices) -> Estimates:
        task = [request for request in pending if get_task_key(request) == key]
        task_estimates = evaluate_posterior(batch, task)
        progress.complete_task()
        return task_estimates

    if is_sampled:
        progress.start_stage("Sampling the marginals")
        estimates = SharedNodeEvaluation(batch).compute_estimates(requests)
    if batch.dim <= _MAX_NESTED_DIM and batch.likelihood.data.shape[2] <= _MAX_NESTED_ROW_COUNT:
        estimates = {
            request: estimate
            for request, estimate in estimates.items()
            if estimate.status[0] != Status.UNCONVERGED
        }
    pending = [request for request in requests if request not in estimates]
    keys = list(dict.fromkeys(map(get_task_key, pending)))
    progress.start_stage("Integrating", len(keys))
    for task_estimates in batch.backend.map_parallel(evaluate_task, keys):
        estimates |= task_estimates
    return estimates
