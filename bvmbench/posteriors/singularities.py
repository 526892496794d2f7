"""Detection of the kinks and spikes of a log-density, which series and fixed nodes can miss."""

from collections.abc import Callable, Sequence

import numpy as np

from ..core.typing import Array
from ..expressions.summation import SummedExpression
from ..numerics.cubature.spikes import Singularities
from ..numerics.linalg import contract_vector
from ..numerics.quadrature.tabulation import Features

_DISTANCES = 2.0 ** np.arange(-56, 2)  # of the probes, in the likelihood's standard deviations
_KINK_THRESHOLD, _SPIKE_THRESHOLD = 1e-4, 0.1  # on second differences of the log-density
_MAX_KINK_WIDTH, _MAX_SPIKE_WIDTH = 1 / 8, 1 / 4  # in standard deviations
_MAX_IMPLICIT_SPIKE_WIDTH = 1 / 8  # a wider spike receives enough nodes for an error estimate
_MAX_KINK_DISTANCE = 12.0
_MAX_PROJECTION_STEPS = 100
_MIN_LOG_MASS = -20.0  # of a spike, relative to the slab


def _find_first_distance(condition: Array) -> Array:
    """Return the smallest probe distance at which `condition` holds; infinity if there is none."""
    distances = _DISTANCES[-condition.shape[1] :]
    return np.where(condition, distances, np.inf).min(axis=1)


def _classify_location(values: Array, distance: Array) -> tuple[Array, Array]:
    """Return the width at a location, in standard deviations, and whether there is a spike.

    `values` has the shape (R, side, probe). The second differences D(δ) satisfy D(2δ) = 4·D(δ) if
    the log-density is quadratic, and D(2δ) <= 2·D(δ) if concave. A spike on a slab is neither.
    """
    sums = values.sum(axis=1)
    differences = np.where(np.isfinite(sums), sums - sums[:, :1], np.nan)  # NaN beyond a bound
    inner, outer = differences[:, :-1], differences[:, 1:]
    rounding = 1e-14 * abs(values).sum(axis=1)[:, 1:]
    kink_width = _find_first_distance(abs(outer - 4 * inner) > _KINK_THRESHOLD + rounding)
    spike_width = 2 * _find_first_distance(abs(outer) > _SPIKE_THRESHOLD + rounding)
    log_height = np.fmax.reduce(-differences, axis=1) / 2
    log_mass = log_height + np.log(spike_width) - distance**2 / 2
    is_spike = (outer - 2 * inner > _SPIKE_THRESHOLD + rounding).any(axis=1)
    is_spike &= (spike_width <= _MAX_SPIKE_WIDTH) & (log_mass > _MIN_LOG_MASS)
    is_kink = (kink_width <= _MAX_KINK_WIDTH) & (distance < _MAX_KINK_DISTANCE)
    width = np.where(is_spike, spike_width, np.where(is_kink, kink_width, np.inf))
    return width, is_spike


def find_singularities(
    log_density: Callable[[Array], Array],
    candidates: Sequence[Sequence[float]],
    center: Array,
    slab_sd: Array,
) -> tuple[Singularities, Array, Features]:
    """Probe `log_density` at geometric distances from each coordinate's `candidates`.

    Returns the narrowest singularity of each coordinate, with spikes before kinks; whether each
    row has a second spike in one coordinate, which cubature nodes cannot resolve; and all the
    singularities of the last coordinate with candidates. `center` and `slab_sd` are (R, p).
    """
    offset, width = np.full((2, *center.shape), np.nan)
    is_spike, has_second_spike = np.zeros(center.shape, bool), np.zeros(len(center), bool)
    rows, steps = np.arange(len(center)), np.append(-_DISTANCES, _DISTANCES)
    features = Features(*np.empty((2, len(center), 0)))
    for j, locations in enumerate(candidates):
        if not len(locations):
            continue
        offsets, classes = np.subtract.outer(locations, center[:, j]), []
        for location, distance in zip(locations, abs(offsets) / slab_sd[:, j], strict=True):
            theta = np.repeat(center[:, :, None], len(steps), axis=2)
            theta[:, j] = location + slab_sd[:, j, None] * steps
            classes.append(
                _classify_location(log_density(theta).reshape(len(rows), 2, -1), distance)
            )
        widths, spikes = map(np.array, zip(*classes, strict=True))
        best = np.lexsort((widths, ~spikes), axis=0)[0], rows
        exists = np.isfinite(widths[best])
        offset[exists, j] = offsets[best][exists]
        width[exists, j] = (widths[best] * slab_sd[:, j])[exists]
        is_spike[:, j] = spikes[best]
        # Probes around a candidate near a spike detect a width of about the separation.
        separation = abs(offsets - offsets[best]) / slab_sd[:, j]
        has_second_spike |= (spikes & (widths < separation / 16)).any(axis=0)
        widths = np.where(np.isfinite(widths), widths * slab_sd[:, j], np.nan)
        features = Features(np.where(np.isnan(widths), np.nan, offsets).T, widths.T)
    singularities = Singularities(offset, width, np.where(is_spike, slab_sd, np.nan))
    return singularities, has_second_spike, features


def _project_onto_zeros(
    operand: SummedExpression, center: Array, factor: Array
) -> tuple[Array, Array]:
    """Return the nearest zero of `operand`, or a minimum of its magnitude, and the normal there.

    Both are (R, p), in coordinates z with θ = center + factor·z. The method is damped Newton.
    """
    best, normal, step = np.zeros((3, *center.shape))
    magnitude, no_data = np.full(len(center), np.inf), np.empty((0, len(center)))
    for _ in range(_MAX_PROJECTION_STEPS):
        theta = center + contract_vector(factor, best + step)
        series = operand.compute_pointwise_series(theta.T, no_data, 1).T
        gradient = contract_vector(factor.mT, series[:, 1:])
        slope, is_better = np.linalg.norm(gradient, axis=1), abs(series[:, 0]) < magnitude
        best[is_better], magnitude[is_better] = (best + step)[is_better], abs(series[is_better, 0])
        has_slope = is_better & (slope > 0) & (slope < np.inf)
        normal[has_slope] = (gradient / slope[:, None])[has_slope]
        length = np.clip(series[:, 0] / slope, -_MAX_KINK_DISTANCE, _MAX_KINK_DISTANCE)
        step = np.where(has_slope[:, None], -length[:, None] * normal, step / 2)
        if not (abs(step) > 1e-14).any():
            break
    # Where `center` is itself a stationary point of the operand, any oblique direction serves.
    oblique = np.sqrt(np.arange(1, center.shape[1] + 1))
    normal[~normal.any(axis=1)] = oblique / np.linalg.norm(oblique)
    return best, normal


def detect_implicit_spikes(
    log_density: Callable[[Array], Array],
    operands: Sequence[SummedExpression],
    center: Array,
    slab_factor: Array,
) -> Array:
    """Return whether each row has a spike at the zeros of one of `operands`, such as a − b.

    No transform of single coordinates resolves such a spike. `slab_factor` (R, p, p) is a square
    root of the likelihood's covariance.
    """
    has_spike, steps = np.zeros(len(center), bool), np.append(-_DISTANCES, _DISTANCES)
    for operand in operands:
        z, normal = _project_onto_zeros(operand, center, slab_factor)
        theta = center[:, :, None] + slab_factor @ (z[:, :, None] + normal[:, :, None] * steps)
        values = log_density(theta).reshape(len(center), 2, -1)
        width, is_spike = _classify_location(values, np.linalg.norm(z, axis=1))
        has_spike |= is_spike & (width <= _MAX_IMPLICIT_SPIKE_WIDTH)
    return has_spike
