"""Initial points for the mode search. Each function returns points of the shape (R, p, S).

S counts the initial points of one data set. Unused entries are NaN.
"""

import itertools
from dataclasses import replace

import numpy as np

from ..core.typing import Array
from ..numerics.linalg import as_contiguous
from ..numerics.newton import OptimizeResult
from ..numerics.transforms import UnconstrainingTransform
from .objective import LogPosteriorObjective

_MAGNITUDES = 10.0 ** np.arange(-30, 30.1, 0.5)
_SCAN_STEPS = np.array([0.25, 0.5, 1, 2, 4, 8, 20, 60])  # in standard deviations at n = 1
_SWEEP_COUNT = 3
_DENSE_SCAN_RANGE = 1e6  # standard deviations
_DENSE_PEAK_COUNT = 16
_PRIOR_LOG_RANGE = 20.0  # the dense scan covers the prior down to this much below the maximum


def select_order_statistics(data: Array, count: int) -> Array:
    """Return at most `count` values of each column of `data`, including the extremes, as (R, S)."""
    length = data.shape[2]
    ranks = np.linspace(0, length - 1, min(count, length)).round().astype(int)
    return np.sort(data, axis=2)[:, :, ranks].reshape(len(data), -1)


def _vary_coordinate(theta: Array, index: int, values: Array) -> Array:
    """Return copies of `theta` (R, p) whose coordinate `index` takes the `values` (R, S)."""
    points = theta[:, :, None].repeat(values.shape[1], axis=2)
    points[:, index] = values
    return points


def search_coordinates(
    objective: LogPosteriorObjective, rows: Array, fixed: Array | None = None
) -> Array:
    """Return one point (R, p) by coordinate ascent over data values and powers of ten.

    The entries of `fixed` (R, p) that are not NaN stay constant.
    """
    prior = objective.prior
    fixed = np.full((len(rows), len(prior.low)), np.nan) if fixed is None else fixed
    theta = prior.move_inside_bounds(np.nan_to_num(fixed))
    data_values = select_order_statistics(objective.likelihood.data[rows], 33)
    for _, index in itertools.product(range(_SWEEP_COUNT), range(len(prior.low))):
        low, high = prior.low[index], prior.high[index]
        steps = np.concatenate([-_MAGNITUDES, _MAGNITUDES])
        grid = np.concatenate([steps, low + _MAGNITUDES[40:], high - _MAGNITUDES[40:]])
        grid = np.tile(grid[(low < grid) & (grid < high)], (len(rows), 1))
        values = np.hstack([theta[:, [index]], data_values, grid])
        log_values = objective.evaluate(rows, _vary_coordinate(theta, index, values))
        # The log-Jacobian keeps a bounded parameter away from its bounds, where Newton is slow.
        rate = UnconstrainingTransform.from_bounds(values, low, high).rate
        log_values = np.fmax(log_values - np.log(np.where(rate > 0, rate, 1.0)), -np.inf)
        # Among values of equal log density, the first is selected.
        is_best = log_values >= log_values.max(axis=1, keepdims=True) - 1e-3
        free = np.flatnonzero(np.isnan(fixed[:, index]))
        theta[free, index] = values[free, is_best[free].argmax(axis=1)]
    return theta


def search_data_scales(objective: LogPosteriorObjective, row: int) -> Array:
    """Return points (S, p), each with one parameter fixed at the median magnitude of one column.

    Coordinate ascent from the origin depends on the units of the data; these points do not.
    """
    scales, dim = np.median(abs(objective.likelihood.data[row]), axis=1), len(objective.prior.low)
    fixed = np.multiply.outer(scales, np.where(np.eye(dim), 1.0, np.nan)).reshape(-1, dim)
    return search_coordinates(objective, np.full(len(fixed), row), fixed)


def _move_along_axes(
    objective: LogPosteriorObjective, mode: OptimizeResult, n: float, steps: Array
) -> Array:
    """Return the coordinates at ± `steps` standard deviations of a single observation."""
    transform = objective.create_transform(mode.theta)[:, :, None]
    moves = np.sqrt(n * (mode.factor**2).sum(axis=2, keepdims=True)) * np.append(-steps, steps)
    limit = 6.0 / transform.rate
    return mode.theta[:, :, None] + transform.to_offsets(moves.clip(-limit, limit))


def _is_local_maximum(values: Array) -> Array:
    padded = np.pad(values, ((0, 0), (1, 1)), constant_values=-np.inf)
    return (values > padded[:, :-2]) & (values >= padded[:, 2:])


def scan_axes_densely(
    objective: LogPosteriorObjective, rows: Array, mode: OptimizeResult, point_count: int
) -> Array:
    """Return the highest local maxima on two grids of `point_count` points along each axis.

    One grid is geometric in the distance from `mode`, and the other is uniform over the prior's
    mass. They locate modes that are unrelated to the values of the data, such as a frequency.
    """
    starts = []
    steps = np.sinh(np.linspace(-1, 1, point_count) * np.arcsinh(_DENSE_SCAN_RANGE))
    for index, sd in enumerate(np.linalg.norm(mode.factor, axis=2).T):
        grid = mode.theta[:, [index]] + sd[:, None] * steps
        log_prior = objective.prior.evaluate_log_density(_vary_coordinate(mode.theta, index, grid))
        has_mass = log_prior >= np.fmax.reduce(log_prior, axis=1, keepdims=True) - _PRIOR_LOG_RANGE
        low = grid.min(axis=1, where=has_mass, initial=np.inf)
        high = grid.max(axis=1, where=has_mass, initial=-np.inf)
        grid = np.sort(np.hstack([grid, np.linspace(low, high, point_count, axis=1)]), axis=1)
        log_values = objective.evaluate(rows, _vary_coordinate(mode.theta, index, grid))
        is_peak = _is_local_maximum(log_values)
        order = np.argsort(np.where(is_peak, -log_values, np.inf), axis=1)[:, :_DENSE_PEAK_COUNT]
        peaks = np.take_along_axis(np.where(is_peak, grid, np.nan), order, axis=1)
        starts.append(_vary_coordinate(mode.theta, index, peaks))
    return np.concatenate(starts, axis=2)


def scan_axes(
    objective: LogPosteriorObjective,
    rows: Array,
    mode: OptimizeResult,
    n: float,
    data_values: Array,
) -> Array:
    """Return the other local maxima on a grid along each axis through `mode`.

    The grid holds steps around the mode, the `data_values` (R, S), and the midpoints.
    """
    steps, starts = _move_along_axes(objective, mode, n, _SCAN_STEPS), []
    for index, current in enumerate(mode.theta.T[:, :, None]):
        knots = np.sort(np.hstack([current, steps[:, index], data_values]), axis=1)
        grid = knots.repeat(2, axis=1)[:, :-1]
        grid[:, 1::2] = (knots[:, 1:] + knots[:, :-1]) / 2
        log_values = objective.evaluate(rows, _vary_coordinate(mode.theta, index, grid))
        is_peak = _is_local_maximum(log_values) & (grid != current)
        order = np.argsort(~is_peak, axis=1, kind="stable")[:, : is_peak.sum(axis=1).max()]
        peaks = np.take_along_axis(np.where(is_peak, grid, np.nan), order, axis=1)
        starts.append(_vary_coordinate(mode.theta, index, peaks))
    return np.concatenate(starts, axis=2)


def perturb_mode(objective: LogPosteriorObjective, mode: OptimizeResult, n: float) -> Array:
    """Return `mode` reflected, with pairs of coordinates exchanged, and moved along each axis."""
    theta, dim = mode.theta, mode.theta.shape[1]
    points = [theta * signs for signs in 1 - 2 * np.eye(dim)] + [-theta] * (dim > 1)
    for j, k in itertools.combinations(range(dim if dim <= 6 else 0), 2):
        points.append(theta[:, [{j: k, k: j}.get(i, i) for i in range(dim)]])
    moves = _move_along_axes(objective, mode, n, np.array([2.5] * (dim > 1)))
    moved = [_vary_coordinate(theta, j, moves[:, j]) for j in range(dim)]
    return np.concatenate([np.stack(points, axis=2), *moved], axis=2)


def move_to_prior_peaks(objective: LogPosteriorObjective, rows: Array, theta: Array) -> Array:
    """Return `theta` with one coordinate, or all, at a peak of the prior or at the MLE."""
    prior = objective.prior
    flat_objective = replace(objective, prior=prior.flatten())
    mle = flat_objective.maximize(rows, theta, True, is_coarse=True, max_steps=4).theta
    nearest_peaks, starts = theta.copy(), []
    for j, peaks in enumerate(prior.peaks):
        if peaks:
            nearest_peaks[:, j] = np.take(peaks, abs(theta[:, [j]] - peaks).argmin(axis=1))
            # Only a coordinate that is closer to a peak than to the MLE can have a mode there.
            is_shrunk = abs(theta[:, j] - nearest_peaks[:, j]) < abs(theta[:, j] - mle[:, j])
            values = np.tile([*peaks, np.nan], (len(rows), 1))
            values[is_shrunk, -1] = mle[is_shrunk, j]
            starts.append(_vary_coordinate(theta, j, values))
    return np.concatenate([*starts, mle[:, :, None], nearest_peaks[:, :, None]], axis=2)


def fit_subsets(
    objective: LogPosteriorObjective, rows: Array, theta: Array, subset_count: int
) -> Array:
    """Return the maximizers, from `theta`, for `subset_count` subsets of p observations each.

    The maximizers span the data however the parameters enter the likelihood: in a regression with
    heavy-tailed errors, each is the hyperplane through one subset.
    """
    data, dim = objective.likelihood.data[rows], theta.shape[1]
    rng, length = np.random.default_rng(0), data.shape[2]
    size = min(dim, length)
    permutations = [rng.permutation(length) for _ in range(-(-subset_count * size // length))]
    indices = np.concatenate(permutations)[: subset_count * size].reshape(subset_count, size)
    subsets = as_contiguous(data[:, :, indices].swapaxes(1, 2)).reshape(-1, data.shape[1], size)
    likelihood = replace(objective.likelihood, data=subsets)
    objective = LogPosteriorObjective(likelihood, objective.prior, objective.weight * length / size)
    start = theta.repeat(subset_count, axis=0)
    result = objective.maximize(np.arange(len(start)), start, True, is_coarse=True, max_steps=20)
    return result.theta.reshape(len(rows), subset_count, dim).mT
