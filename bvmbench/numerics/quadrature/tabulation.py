"""Tabulation of any one-dimensional log-density as polynomial pieces that the kernels integrate.

Three coordinates appear: the offset h from the records' origin, the unconstrained coordinate x of
h, and arcsinh((x − center)/core), in which the initial pieces have equal lengths. Knots are added
around each of the density's `Features`, and inaccurate pieces may then be bisected.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...core.status import Estimate, Status, mask_invalid
from ...core.typing import Array, FloatOrArray
from ...kernels.dtypes import MAX_PIECES, POSTERIOR
from ..transforms import UnconstrainingTransform
from .density_batch import UnivariateDensityBatch, copy_records
from .pieces import bisect_pieces, evaluate_pieces, fit_pieces, sort_pieces, sum_pieces

Interval = tuple[FloatOrArray, FloatOrArray]

_PROBE_DISTANCES = np.array([2, 4, 6, 8, 10, 13, 17, 25, 50, 150, 1e3, 1e5, 1e8, 1e12])  # widths
_PROBES = np.concatenate([-_PROBE_DISTANCES[::-1], [0.0], _PROBE_DISTANCES])
# In a feature's widths. The knots are asymmetric, so that no bisection point is a pole.
_FEATURE_KNOTS = np.array([-13, -7, -3, -1, 1.1, 3, 7, 13])
_MAX_RESOLVING_LENGTH = 8.0  # a piece of at most this many widths resolves a feature inside it
_CORE_WIDTHS = 4.0  # within this many widths of the center, the pieces are about equal in x
_MAX_LOG_TO_BOUND, _MAX_LOG_TO_INFINITY = 30.0, 150.0  # the range of log θ or logit θ


class Features(NamedTuple):
    """Modes, spikes and kinks that a table must resolve. Arrays are (R, M), padded with NaN."""

    offsets: Array
    widths: Array


@dataclass(frozen=True)
class UnivariateLogDensity:
    """Unnormalized log-densities of the offset h, (R, K) → (R, K), and how to tabulate them."""

    log_density: Callable[[Array], Array]
    evaluate_tail_log_density: Callable[[Array], Array]  # also accurate in the far tails
    template: Array  # DENSITY records that give the origin, the support and its map
    center: Array  # the offset of the mode
    width: Array  # the approximate standard deviation
    status: Array
    piece_count: int
    log_mass_cutoff: float  # mass below exp(−log_mass_cutoff) of the total is truncated
    moment_order: int = 0  # the power of h by which the truncated mass is weighted
    required_interval: Interval = (np.inf, -np.inf)  # offsets that the table must cover
    singularity: tuple[Array, Array] | None = None  # a kink's or spike's offset and width, or NaN
    features: Features | None = None
    is_adaptive: bool = False  # whether pieces are bisected; this requires `features`
    rounding: FloatOrArray = 0.0  # the absolute error of `log_density`

    def to_offset(self, theta: FloatOrArray) -> Array:
        return (theta - self.template["center"]) - self.template["residual"]

    @property
    def transform(self) -> UnconstrainingTransform:
        return UnconstrainingTransform(1 / self.template["left"], 1 / self.template["right"])

    def evaluate_unconstrained(self, x: Array) -> Array:
        """Return the log-density of the unconstrained coordinate at `x` (R, K)."""
        transform = self.transform[:, None]
        return self.log_density(transform.to_offsets(x)) + transform.compute_log_jacobian(x)


@dataclass(frozen=True, kw_only=True)
class TabulatedDensityBatch(UnivariateDensityBatch):
    """The tables of `univariate_density`."""

    univariate_density: UnivariateLogDensity
    log_scale: Array  # the constant that was subtracted from each log-density
    ends: Array  # (2, R), the offsets at which the tables end
    truncated_mass: Array  # the part of `tv_error_estimate` that lies beyond `ends`

    @property
    def mass_interval(self) -> tuple[Array, Array]:
        return self.ends[0], self.ends[1]

    def subdivide_pieces(self, cell_count: int) -> Array:
        """Return the edges (R, cell_count + 1) in x of cells that are uniform within each piece."""
        assert self.tables is not None
        edges = np.empty((len(self.tables), cell_count + 1))
        for row, count in enumerate(self.records["pieces"].clip(1)):
            knots = np.append(self.tables[row, :count, -2], self.tables[row, count - 1, -1])
            edges[row] = np.interp(np.linspace(0, count, cell_count + 1), range(count + 1), knots)
        return edges

    def compute_log_normalizer(self) -> Array:
        return super().compute_log_normalizer() + self.log_scale

    def estimate_tail_odds(self, theta0: float, radius: FloatOrArray) -> Estimate:
        return estimate_tail_odds(self.univariate_density, theta0, radius)


def _compute_limits(density: UnivariateLogDensity, interval: Interval) -> tuple[Array, Array]:
    """Return the limits (2, R) of x, and whether the support continues beyond each limit."""
    records, transform = density.template, density.transform
    support = np.array([density.to_offset(records["low"]), density.to_offset(records["high"])])
    # The limits lie inside the support, since a density may be zero on a bound.
    margin = 8e-16 * (abs(records["center"]) + abs(np.where(np.isinf(support), 0.0, support)))
    low, high = support + margin * [[1], [-1]]
    offsets = np.array([np.maximum(low, interval[0]), np.minimum(high, interval[1])])
    limits = transform.to_unconstrained(offsets)
    max_log = np.where(transform.inverse_upper_distance, _MAX_LOG_TO_BOUND, _MAX_LOG_TO_INFINITY)
    clipped = limits.clip(-_MAX_LOG_TO_BOUND / transform.rate, max_log / transform.rate)
    return clipped, (clipped != limits) | np.isinf(limits)


def _build_feature_points(density: UnivariateLogDensity, steps: Array) -> Array:
    """Return the values (R, M, len(steps)) of x at `steps` widths from each feature."""
    if density.features is None:
        return np.empty((len(density.center), 0, len(steps)))
    transform = density.transform[:, None]
    x = transform.to_unconstrained(density.features.offsets)
    widths = density.features.widths * np.exp(-transform.compute_log_jacobian(x)) if x.size else x
    return x[:, :, None] + widths[:, :, None] * steps


def _bracket_mass(
    density: UnivariateLogDensity, center: Array, unit: Array, limits: Array, is_open: Array
) -> tuple[Array, Array]:
    """Return the ends (2, R) of the mass in x, by probing, and the fraction of it beyond them."""
    x = center[:, None] + unit[:, None] * _PROBES
    if (extra := _build_feature_points(density, _PROBES).reshape(len(x), -1)).size:
        x = np.sort(np.hstack([x, np.where(np.isnan(extra), center[:, None], extra)]))
    x = x.clip(limits[0, :, None], limits[1, :, None])
    logs, h = density.evaluate_unconstrained(x), density.transform[:, None].to_offsets(x)
    logs[logs == np.inf] = -np.inf  # a probe on a pole
    log_weights = np.log1p(abs(h - density.center[:, None]) / density.width[:, None])
    log_masses = logs - logs.max(axis=1, keepdims=True) + density.moment_order * log_weights
    log_masses += np.log(np.maximum(abs(x - center[:, None]) / unit[:, None], 1.0))
    has_mass = log_masses > -density.log_mass_cutoff
    rows, last = np.arange(len(x)), x.shape[1] - 1
    low = x[rows, np.maximum(has_mass.argmax(axis=1) - 1, 0)]
    high = x[rows, np.minimum(last + 1 - has_mass[:, ::-1].argmax(axis=1), last)]
    required = np.array(np.broadcast_arrays(*density.required_interval, center)[:2])
    required = density.transform.to_unconstrained(required)
    ends = np.array([np.fmin(low, required[0]), np.fmax(high, required[1])]).clip(*limits)
    is_open = is_open | (limits != x[:, [0, -1]].T)
    return ends, (np.exp(log_masses[:, [0, -1]].T) * is_open).sum(axis=0)


def _choose_layout(
    density: UnivariateLogDensity, center: Array, core: Array, ends: Array
) -> tuple[Array, Array]:
    """Return the center of the pieces, and the distance beyond which they grow geometrically."""
    if density.singularity is None:
        return center, core
    location = density.transform.to_unconstrained(density.singularity[0])
    width = density.singularity[1] * np.exp(-density.transform.compute_log_jacobian(location))
    is_inside = (ends[0] <= location) & (location <= ends[1])
    return np.where(is_inside, location, center), np.where(is_inside, width, core)


def _build_knots(density: UnivariateLogDensity, center: Array, unit: Array, ends: Array) -> Array:
    """Return the ascending knots (R, P + 1) in x. Repeated knots pad the shorter rows."""
    center, core = _choose_layout(density, center, _CORE_WIDTHS * unit, ends)
    start, stop = np.arcsinh((ends - center) / core)
    step = (stop - start) / density.piece_count
    t = start[:, None] + step[:, None] * np.arange(density.piece_count + 1)
    knots = center[:, None] + core[:, None] * np.sinh(t)
    if (extra := _build_feature_points(density, _FEATURE_KNOTS)).size:
        widths = (extra[:, :, -1] - extra[:, :, 0]) / np.ptp(_FEATURE_KNOTS)
        distances = np.hypot(core[:, None], extra.mean(axis=2) - center[:, None])
        lengths = np.expm1(step[:, None]) * distances  # bounds the piece that holds each feature
        extra[~(lengths > _MAX_RESOLVING_LENGTH * widths)] = np.inf
        knots = np.sort(np.hstack([knots, extra.reshape(len(knots), -1)]))
    return knots.clip(*ends[:, :, None])


def tabulate_density(
    density: UnivariateLogDensity, interval: Interval = (-np.inf, np.inf)
) -> TabulatedDensityBatch:
    """Tabulate `density` between the offsets of `interval`; `log_scale` is −inf without mass."""
    with np.errstate(all="ignore"):
        transform, (limits, is_open) = density.transform, _compute_limits(density, interval)
        center = transform.to_unconstrained(density.center)
        unit = density.width * np.exp(-transform.compute_log_jacobian(center))
        inward, center = np.sign(center.clip(*limits) - center), center.clip(*limits)
        if inward.any():  # far in a tail, the density decays within a small fraction of its width
            x = center[:, None] + np.outer(inward * unit, [0, 1e-3])
            decay = -np.diff(density.evaluate_unconstrained(x))[:, 0]
            unit = unit / np.fmax(1.0, np.nan_to_num(decay, posinf=0) * 300)
        ends, truncated_mass = _bracket_mass(density, center, unit, limits, is_open)
        knots = _build_knots(density, center, unit, ends)
        bounds = np.array([knots[:, :-1], knots[:, 1:]])
        is_used = (bounds[0] < bounds[1]).any(axis=0)
        bounds = bounds[:, :, is_used] if is_used.any() else bounds[:, :, :1]
        pieces = evaluate_pieces(density.evaluate_unconstrained, bounds)
        if density.features is not None or (pieces.counts < bounds.shape[2]).any():
            pieces = sort_pieces(pieces)
        if density.is_adaptive:
            pieces = bisect_pieces(density.evaluate_unconstrained, pieces, unit, density.rounding)
        fit, ends = fit_pieces(pieces, unit), transform.to_offsets(ends)
        # A feature beyond the range of the log or logit map cannot be integrated.
        x = _build_feature_points(density, np.zeros(1))[:, :, 0].T
        is_missed = ((x < limits[0]) & is_open[0]) | ((x > limits[1]) & is_open[1])
        truncated_mass[is_missed.any(axis=0) | (pieces.counts > MAX_PIECES)] = np.inf
    tv_error, records = sum_pieces(fit.errors) + truncated_mass, copy_records(density.template)
    records["kind"], records["pieces"], records["scale"] = POSTERIOR, pieces.counts, unit
    records["peak"] = records["second_peak"] = density.center
    for offsets in density.features.offsets.T if density.features else ():
        records["second_peak"] = np.where(np.isnan(offsets), records["second_peak"], offsets)
    return TabulatedDensityBatch(
        records,
        Status.UNCONVERGED.assign_where(~(tv_error < 0.1), density.status),
        fit.tables,
        tv_error,
        univariate_density=density,
        log_scale=np.where(limits[0] < limits[1], fit.log_scale, -np.inf),
        ends=ends,
        truncated_mass=truncated_mass,
    )


def estimate_tail_odds(
    density: UnivariateLogDensity, theta0: float, radius: FloatOrArray
) -> Estimate:
    """Return the log-odds of |θ − theta0| > radius.

    The ball and the two tails have a table each, so a small tail keeps its relative accuracy.
    """
    low, high = density.to_offset(theta0) - radius, density.to_offset(theta0) + radius
    density = replace(density, log_density=density.evaluate_tail_log_density)
    log_masses, errors = [], []
    for interval in ((-np.inf, low), (low, high), (high, np.inf)):
        table = tabulate_density(density, interval)
        is_empty = table.log_scale == -np.inf
        # The kernel fails on a table that is very short beside its offset, as in a far tail.
        log_mass = table.compute_log_normalizer()
        node_sum = table.log_scale + np.log(table.records["scale"])
        log_mass = np.where(np.isnan(log_mass) & (table.status == 0), node_sum, log_mass)
        log_masses.append(np.where(is_empty, -np.inf, log_mass))
        errors.append(np.where(is_empty, 0.0, table.tv_error_estimate))
    with np.errstate(invalid="ignore"):
        log_tail = np.logaddexp(log_masses[0], log_masses[2])
        tail_errors = [np.nan_to_num(np.exp(log_masses[k] - log_tail)) * errors[k] for k in (0, 2)]
        odds = mask_invalid(log_tail - log_masses[1], density.status)
    status = Status.UNCONVERGED.assign_where(np.isnan(odds), density.status)
    return Estimate(odds[None], status, errors[1] + sum(tail_errors))
