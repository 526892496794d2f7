"""One attempt at a request: its estimate, its total error, and the test against its tolerance."""

from contextlib import nullcontext
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..approximations.base import Approximation
from ..core.status import Estimate, Status, combine_statuses, mask_invalid
from ..core.typing import Array, FloatOrArray
from ..distributions import Distribution
from ..kernels.dtypes import SUBRULE_COUNT
from ..metrics.density_pair import DensityPair, PosteriorView
from ..numerics.cubature.proposals import compute_standard_error
from .request import EvaluationRequest

TABLE_ROUNDING_ERROR = 5e-14  # of a tabulated density, in total variation
_STUDENT_FACTOR = 1.65  # makes two errors of four parts cover 95.4%
_MAX_INTERLEAVED_DIM = 3  # beyond, the parts are independent and no longer overstate their error

# The distributions that were built from one posterior, by the function that built each.
DistributionCache = dict[object, Distribution]


class Attempt(NamedTuple):
    estimate: Estimate
    pair: DensityPair
    table_error: FloatOrArray  # in total variation; the float 0 if nothing was tabulated


def _average_subrules(estimates: list[Estimate]) -> Estimate:
    """Return the mean over the subrules. Their integration errors are independent."""
    columns = np.array([estimate.columns for estimate in estimates])
    integration_error = sum(estimate.error for estimate in estimates) / len(estimates) ** 1.5
    error = np.hypot(compute_standard_error(columns, axis=0), integration_error)
    status = reduce(combine_statuses, [estimate.status for estimate in estimates])
    return Estimate(columns.mean(axis=0), status, error)


def _combine_fits(estimates: list[Estimate]) -> Estimate:
    """Return the last estimate, from all nodes. The others, from disjoint parts, give its error.

    Their mean has a larger bias from noise and from truncation, so its distance bounds the bias.
    """
    parts, whole = _average_subrules(estimates[:-1]), estimates[-1]
    bias = np.where(parts.columns == whole.columns, 0.0, parts.columns - whole.columns)
    error = np.hypot(_STUDENT_FACTOR * parts.error, bias)
    return Estimate(whole.columns, combine_statuses(whole.status, parts.status), error)


def build_subject(
    approximation: Approximation, posterior: PosteriorView, cache: DistributionCache
) -> Distribution:
    """Return the distribution of `approximation`, which is built once for each `cache`."""
    if approximation.build not in cache:
        with approximation.translate_errors():
            cache[approximation.build] = approximation.build_distribution(posterior)
    return cache[approximation.build]


def compute_attempt(
    request: EvaluationRequest, posterior: PosteriorView, cache: DistributionCache
) -> Attempt:
    """Run the estimator of `request` once, at the refinement state of `posterior`."""
    approximation, estimator = request.approximation, request.estimator
    with approximation.translate_errors() if approximation else nullcontext():
        subject = build_subject(approximation, posterior, cache) if approximation else None
        settings = estimator.needs_posterior, estimator.moment_power, request.config.backend
        pair = DensityPair(posterior, subject, request.marginal_indices, request.target, *settings)
        pairs = [pair] if estimator.uses_joint_density else pair.split_subrules()
        estimates = list(map(estimator.compute_estimate, pairs))
    combine = _combine_fits if len(pairs) > SUBRULE_COUNT else _average_subrules
    columns, status, error = estimates[0] if len(pairs) == 1 else combine(estimates)
    integrated_count = posterior.center.shape[1] - len(pair.parameter_indices)
    if len(pairs) == SUBRULE_COUNT and integrated_count > _MAX_INTERLEAVED_DIM:
        error = _STUDENT_FACTOR * error
    if approximation:
        status = approximation.attribute_statuses(posterior, status)
    table_error = sum(map(DensityPair.estimate_table_error, pairs), 0.0) / len(pairs)
    return Attempt(Estimate(columns, status, error), pair, table_error)


def check_tolerance(
    request: EvaluationRequest, attempt: Attempt, surrogate_error: FloatOrArray
) -> tuple[Estimate, Array, Array]:
    """Add the density errors to the estimate's, and compare the sum with the tolerance.

    Parameters
    ----------
    surrogate_error : float or ndarray, shape (R,)
        The total-variation error of the Taylor surrogate.

    Returns
    -------
    estimate : Estimate
        That of `attempt`, with the total absolute error.
    exceeds_tolerance : ndarray of bool, shape (R,)
    needs_higher_degree : ndarray of bool, shape (R,)
        True where the surrogate's bias exceeds a quarter of the allowed error.
    """
    estimator, posterior = request.estimator, attempt.pair.posterior
    columns, status, integration_error = attempt.estimate
    scale = attempt.pair.compute_posterior_scale()
    error_scale = estimator.get_error_scale(columns, scale, posterior.n)
    if estimator.is_bounded:
        error_scale = np.minimum(error_scale, request.config.largest_scale)
    rounding = TABLE_ROUNDING_ERROR + 4 * np.minimum(posterior.rounding, 1e-12)
    floor, table_error, bias = (
        estimator.propagate_density_error(columns, scale, np.asarray(tv_error))
        for tv_error in (rounding, attempt.table_error, surrogate_error)
    )
    allowed = request.config.tolerance * error_scale + floor
    error = np.broadcast_to(integration_error + table_error + bias, columns.shape)
    is_checked = np.isfinite(columns) & (status == 0)
    exceeds_tolerance = (is_checked & ~(error <= allowed)).any(axis=0)
    exceeds_tolerance |= status == Status.UNCONVERGED.value
    needs_higher_degree = (is_checked & ~(4 * bias <= allowed)).any(axis=0)
    if request.approximation and request.approximation.built_at == "moments":
        # The moments have met their own tolerance, so their error is stated but not refined here.
        tv_error = np.asarray(posterior.moments_error) / np.sqrt(2 * np.pi)
        error = error + estimator.propagate_density_error(columns, scale, tv_error)
    return Estimate(columns, status, error), exceeds_tolerance, needs_higher_degree


def mask_unconverged(estimate: Estimate, exceeds_tolerance: Array | bool) -> Estimate:
    """Return `estimate` with a status where `exceeds_tolerance`, and NaN wherever it has one."""
    status = Status.UNCONVERGED.assign_where(exceeds_tolerance, estimate.status)
    return Estimate(mask_invalid(estimate.columns, status), status, estimate.error)
