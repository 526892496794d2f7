"""Probes of a user's approximation on a few data sets, which detect errors before a study."""

import numpy as np

from ..approximations.base import Approximation
from ..core.errors import InputError
from ..core.limits import MAX_TENSOR_DIMENSION
from ..core.typing import Array
from ..kernels.dtypes import SUBRULE_COUNT
from ..metrics.density_pair import PosteriorView
from ..numerics.cubature.proposals import compute_standard_error, sum_subrules
from ..numerics.quadrature.tabulation import tabulate_density
from ..posteriors import ModelPosterior
from ..posteriors.batch import PosteriorBatch
from ..posteriors.importance import ImportancePosterior
from ..posteriors.numerical import (
    EXACT_DENSITY,
    RIDGE_SURROGATE,
    AdaptedProposalCache,
    NumericalPosterior,
    RefinementState,
)
from ..posteriors.univariate import ClosedFormPosterior

_PROBE_POINT_COUNT = 3
_REPEAT_TOLERANCE = 1e-11  # relative; a threaded sum may round differently in each call
# Of a probed log-density: rounding, or for a numerical posterior the convergence error of its mode.
_CLOSED_FORM_TOLERANCE, _NUMERICAL_TOLERANCE = 1e-9, 1e-5


def create_batch_view(posterior: ModelPosterior, level: int = 0) -> PosteriorView:
    """Return the view of all data sets in `posterior` that an approximation receives."""
    if isinstance(posterior, ClosedFormPosterior):
        return posterior
    assert isinstance(posterior, PosteriorBatch)  # no approximation applies to a finite model
    if not posterior.has_tensors:
        state, indices = RefinementState(False, EXACT_DENSITY, level), posterior.dataset_indices
        return ImportancePosterior(posterior, indices, state, AdaptedProposalCache(posterior))
    is_adapted = bool(posterior.needs_adapted_proposal.any())
    has_surrogate = posterior.degrees and not is_adapted
    error = posterior.first_surrogate.tv_error_estimate if has_surrogate else np.inf
    surrogate_index = 0 if np.all(error < posterior.tolerance**2 / 10) else RIDGE_SURROGATE
    state, indices = RefinementState(is_adapted, surrogate_index, level), posterior.dataset_indices
    return NumericalPosterior(posterior, indices, state, AdaptedProposalCache(posterior))


def probe_approximation(
    approximation: Approximation, posterior: ModelPosterior, points: Array | None = None
) -> tuple[Array, Array, Array]:
    """Evaluate a user's approximation twice, and raise InputError if the two results differ.

    Returns `points` (R, K, p), which default to fixed points among the approximation's mass; the
    flattened log-densities there; and the absolute tolerance for comparing them with stored ones.
    """
    with np.errstate(all="ignore"), approximation.translate_errors():
        first = approximation.build_distribution(view := create_batch_view(posterior))
        if points is None:
            count, dim = view.center.shape
            z = 1.5 * np.cos(1.0 + 2 * np.arange(dim * _PROBE_POINT_COUNT)).reshape(dim, -1)
            points = first.location[:, None] + (first.factor @ z).mT
            points = np.where(np.isfinite(points), points, view.theta0).reshape(count, -1, dim)
        points = np.array(points, float)
        values, repeated = (
            np.where(distribution.status[:, None], np.nan, distribution.logpdf(points))
            for distribution in (first, approximation.build_distribution(view))
        )
        if not np.allclose(values, repeated, _REPEAT_TOLERANCE, _REPEAT_TOLERANCE, equal_nan=True):
            raise InputError(
                "approx",
                approximation.name,
                "two calls on one posterior gave different densities; an approximation must be "
                "deterministic, so seed any random generator inside the function",
            )
        tolerance = _CLOSED_FORM_TOLERANCE if view.is_closed_form else _NUMERICAL_TOLERANCE
        if not view.is_closed_form and "moments" in vars(view):  # the function used integrals
            tolerance = max(tolerance, view.tolerance)
        rounding = 1e-14 * (abs(first.location) / np.linalg.norm(first.factor, axis=2)).sum(axis=1)
        magnitudes = np.nan_to_num(abs(values), posinf=0.0)
        tolerances = (tolerance + np.nan_to_num(rounding)[:, None]) * (1 + magnitudes)
    return points, values.ravel(), tolerances.ravel()


def check_approximation(approximation: Approximation, posterior: ModelPosterior) -> None:
    """Raise InputError unless a user's approximation is deterministic and normalized."""
    probe_approximation(approximation, posterior)
    with np.errstate(all="ignore"), approximation.translate_errors():
        distribution = approximation.build_distribution(view := create_batch_view(posterior))
        if distribution.is_closed:
            return
        count, dim = view.center.shape
        density = distribution.to_cubature_density(
            view.center, np.tile(np.eye(min(dim, MAX_TENSOR_DIMENSION)), (count, 1, 1)), 2
        )
        if dim == 1:
            table = tabulate_density(density.to_univariate())
            total, error = np.exp(table.compute_log_normalizer()), table.tv_error_estimate + 1e-5
        else:
            total = np.exp(density.weighted_nodes.log_total)
            error = 1e-3 + compute_standard_error(
                SUBRULE_COUNT * sum_subrules(density.weighted_nodes.masses)
            )
        if (is_invalid := (density.status == 0) & (abs(total - 1) > 6 * error)).any():
            problem = f"the density integrates to {total[is_invalid][0]:.4g}, not 1"
            raise InputError("approx", approximation.name, problem)
