"""The multistart search for the highest mode of each posterior, and for secondary modes."""

from typing import NamedTuple

import numpy as np

from ..core.limits import MAX_TENSOR_DIMENSION
from ..core.typing import Array
from ..numerics.linalg import contract_vector, triangularize_factor
from ..numerics.newton import OptimizeResult
from .initial_points import (
    fit_subsets,
    move_to_prior_peaks,
    perturb_mode,
    scan_axes,
    scan_axes_densely,
    select_order_statistics,
)
from .objective import LogPosteriorObjective
from .profile import profile_dispersion

_MAX_CUBATURE_DISTANCE = 5.0  # standard deviations; one set of nodes covers modes this close
_DUPLICATE_DISTANCE = 0.1  # standard deviations
_MAX_ROUNDS = 8


class SearchBudget(NamedTuple):
    """The initial points to use, in addition to the peaks of the prior."""

    observation_count: int = 128  # the subsample on which starts are screened
    response_count: int = 0  # responses on the grid of `scan_axes`; 0 omits the scan
    use_covariates: bool = False  # whether that grid has as many values of each covariate
    dense_point_count: int = 0  # of each grid in `scan_axes_densely`; 0 omits the scan
    subset_count: int = 0  # starts from `fit_subsets`
    use_perturbations: bool = True  # whether `perturb_mode` is used
    use_profile: bool = False  # whether `profile_dispersion` is used


class SecondaryModes(NamedTuple):
    """The secondary modes of each data set with enough mass to affect a result."""

    exist: Array  # (R,)
    are_distant: Array  # (R,): whether the integration cannot cover some mode
    locations: Array  # (R, M): the first coordinate of each, padded with NaN
    scales: Array  # (R, M): the standard deviations, padded with NaN

    @classmethod
    def create_empty(cls, count: int) -> "SecondaryModes":
        exist, are_distant = np.zeros((2, count), bool)
        return cls(exist, are_distant, np.empty((count, 0)), np.empty((count, 0)))


class LocalModes(NamedTuple):
    """The distinct results of all searches. Several may belong to one data set."""

    owners: Array  # the data set of each result, as an index into the `rows` that were searched
    results: OptimizeResult
    best: Array  # for each data set, the index of the highest converged result, if there is one


def _compute_distance(modes: OptimizeResult, indices: Array, theta: Array) -> Array:
    """Return the distance from modes[indices] to `theta`, in that mode's standard deviations."""
    whitening = triangularize_factor(modes.factor)[1][indices]
    return np.linalg.norm(contract_vector(whitening, theta - modes.theta[indices]), axis=1)


def _select_distinct(owners: Array, results: OptimizeResult) -> Array:
    """Return the indices of the results that do not repeat an earlier one of the same owner."""
    remaining, selected = np.arange(len(owners)), [np.empty(0, int)]
    while len(remaining):
        _, first, group = np.unique(owners[remaining], return_index=True, return_inverse=True)
        selected.append(remaining[first])
        references = results.select_rows(remaining[first])
        distance = _compute_distance(references, group, results.theta[remaining])
        is_duplicate = (distance < _DUPLICATE_DISTANCE) & references.converged[group]
        is_duplicate[first] = True
        remaining = remaining[~is_duplicate]
    return np.sort(np.concatenate(selected))


def _select_highest(
    objective: LogPosteriorObjective, owners: Array, results: OptimizeResult, count: int
) -> Array:
    """Return each owner's highest converged result. Among ties, the earliest is chosen."""
    rate = objective.create_transform(results.theta).rate
    values = results.value + np.log(np.where(rate > 0, rate, 1.0)).sum(axis=1)
    values, maxima = np.where(results.converged, values, -np.inf), np.full(count, -np.inf)
    np.maximum.at(maxima, owners, values)
    candidates = np.flatnonzero(values >= maxima[owners] - 1e-6)
    return candidates[np.unique(owners[candidates], return_index=True)[1]]


def _restart_along_directions(
    objective: LogPosteriorObjective, rows: Array, mode: OptimizeResult
) -> tuple[Array, OptimizeResult]:
    """Maximize from the prior's peaks, and from beyond the mode as seen from those peaks.

    A subsample does not identify many parameters, and a start for each axis is unaffordable.
    """
    peaks = np.array([values[0] if values else np.nan for values in objective.prior.peaks])
    shifts = np.nan_to_num(mode.theta - peaks)
    starts = np.vstack([mode.theta - shifts, mode.theta + shifts])
    owners = np.tile(np.arange(len(rows)), 2)
    is_new = np.tile(shifts.any(axis=1), 2)
    starts = objective.prior.move_inside_bounds(starts[is_new])
    return owners[is_new], objective.maximize(rows[owners[is_new]], starts, True)


def _run_multistart(
    objective: LogPosteriorObjective,
    rows: Array,
    mode: OptimizeResult,
    n: float,
    budget: SearchBudget,
) -> tuple[Array, OptimizeResult]:
    """Maximize on a subsample from many starts, then on all data from each new maximum."""
    if mode.theta.shape[1] > MAX_TENSOR_DIMENSION:
        return _restart_along_directions(objective, rows, mode)
    screening, prior = objective.select_subsample(budget.observation_count), objective.prior
    groups = [mode.theta[:, :, None]]
    if not prior.is_log_concave:
        groups.append(move_to_prior_peaks(screening, rows, mode.theta))
    if budget.use_profile:
        groups.append(profile_dispersion(screening, rows, mode.theta))
    if budget.use_perturbations:
        groups.append(perturb_mode(objective, mode, n))
    if budget.response_count:
        data = screening.likelihood.data[rows, 0 if budget.use_covariates else -1 :]
        data_values = select_order_statistics(data, budget.response_count)
        groups.append(scan_axes(screening, rows, mode, n, data_values))
    if budget.dense_point_count:
        groups.append(scan_axes_densely(screening, rows, mode, budget.dense_point_count))
    if budget.subset_count and objective.likelihood.is_additive:
        groups.append(fit_subsets(screening, rows, mode.theta, budget.subset_count))
    starts = np.concatenate(groups, axis=2).transpose(2, 0, 1)
    start_indices, owners = np.nonzero(((starts > prior.low) & (starts < prior.high)).all(axis=2))
    screened = screening.maximize(rows[owners], starts[start_indices, owners], True, is_coarse=True)
    converged = np.flatnonzero(screened.converged)
    distinct = converged[_select_distinct(owners[converged], screened.select_rows(converged))]
    is_new = start_indices[distinct] > 0
    distinct = distinct[is_new | ~mode.converged[owners[distinct]]]
    return owners[distinct], objective.maximize(
        rows[owners[distinct]], screened.theta[distinct], True
    )


def find_local_modes(
    objective: LogPosteriorObjective,
    rows: Array,
    initial: OptimizeResult,
    n: float,
    budget: SearchBudget,
) -> LocalModes:
    """Find local maxima by multistart Newton iteration around `initial` and each higher mode.

    `initial` and the results are maxima of the density in the unconstrained coordinates.
    """
    owners = best = active = np.arange(len(rows))
    results = initial
    for _ in range(_MAX_ROUNDS):
        mode = results.select_rows(best[active])
        indices, new = _run_multistart(objective, rows[active], mode, n, budget)
        owners = np.append(owners, active[indices])
        results = OptimizeResult(*map(np.concatenate, zip(results, new, strict=True)))
        previous, best = best, _select_highest(objective, owners, results, len(rows))
        if not len(active := np.flatnonzero(best != previous)):
            break
    return LocalModes(owners, results, best)


def summarize_secondary_modes(
    objective: LogPosteriorObjective, modes: LocalModes, n: float
) -> SecondaryModes:
    """Describe the modes whose Laplace mass exceeds 1e-6/n of that of the highest."""
    owners, results, best = modes
    lower = triangularize_factor(results.factor)[0]
    log_masses = results.value + np.log(np.diagonal(lower, axis1=1, axis2=2)).sum(axis=1)
    has_mass = results.converged & (log_masses - log_masses[best[owners]] > np.log(1e-6 / n))
    # A narrow mode near a wide one is distant in the standard deviations of the narrow mode.
    reverse_distance = _compute_distance(
        results, np.arange(len(owners)), results.theta[best[owners]]
    )
    distance = np.maximum(_compute_distance(results, best[owners], results.theta), reverse_distance)
    indices = np.flatnonzero(has_mass & (distance > _DUPLICATE_DISTANCE))
    indices = indices[_select_distinct(owners[indices], results.select_rows(indices))]
    indices = indices[np.argsort(owners[indices], kind="stable")]
    owners, secondary = owners[indices], SecondaryModes.create_empty(len(best))
    secondary.exist[owners] = True
    if lower.shape[1] > 1:  # in one dimension, the table has knots around every mode
        secondary.are_distant[owners[distance[indices] > _MAX_CUBATURE_DISTANCE]] = True
    columns = np.arange(len(owners)) - np.searchsorted(owners, owners)
    padded = np.full((2, len(best), columns.max(initial=-1) + 1), np.nan)
    padded[:, owners, columns] = results.theta[indices, 0], lower[indices, 0, 0]
    return secondary._replace(locations=padded[0], scales=padded[1])
