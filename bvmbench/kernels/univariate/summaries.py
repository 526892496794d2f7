"""Summaries of a univariate density: tail odds, credible intervals, contraction radii, moments.

`density` is a DENSITY record, `mesh` a MESH record, and `panels` a PANEL array of shape
(MAX_PANELS + 1,). `alpha` is one minus the credible level. Interval endpoints are in the
integration coordinate unless stated otherwise.
"""

import math

from ...core.typing import Array
from ..dtypes import PANEL_NODE_COUNT, POINT_MASS, POSTERIOR, SKEW_SYMMETRIC, Record
from ..jit import compile_kernel, compile_strict
from ..math import ieee
from ..math.elementary import take_newton_step
from .cdf import ABOVE, BELOW, build_tail_mesh, compute_tail, find_quantile, to_theta
from .chebyshev import integrate_values
from .log_density import find_next_cut, get_support, to_coordinate, to_offset
from .mesh import DEPTH, build_mesh, get_half_width, reset_mesh
from .piecewise_polynomial import load_table

(
    TAIL_ODDS,
    EQUAL_TAILS,
    HIGHEST_DENSITY,
    CONTRACTION,
    MOMENTS,
    LOG_NORMALIZER,
    ODDS_BELOW,
    QUANTILE,
) = range(8)
OUTPUT_COUNT = 5  # up to four values, then the relative error of the mesh

_MAX_ERROR = 1e-9
_SPLITS = (-25.0, -12.0, -6.0, -3.0, -1.5, -0.5, 0.5, 1.5, 3.0, 6.0, 12.0, 25.0)
_FINE_SPLIT_COUNT = 200

Summary = tuple[float, float, float, float]


@compile_strict
def _compute_log_mass(
    density: Record, low: float, high: float, mesh: Record, panels: Array
) -> float:
    """Return the log of the unnormalized mass in [low, high], without underflow.

    Builds a new mesh, accumulates `mesh.failed`, and keeps the maximum relative error in
    `mesh.error`.
    """
    failed, error = mesh.failed, mesh.error
    reset_mesh(mesh, DEPTH, 1.0, 0.0)
    build_mesh(density, low, high, mesh, panels)
    mesh.failed |= failed
    log_mass = -math.inf
    if mesh.mass_p > 0.0:
        log_mass = mesh.shift_p + ieee.log(mesh.mass_p)
        error = max(error, mesh.error / mesh.mass_p / max(1.0, abs(mesh.shift_p)))
    mesh.error, mesh.mass_p = error, 1.0
    return log_mass


@compile_strict
def _compute_tail_odds(
    density: Record, theta0: float, radius: float, mesh: Record, panels: Array
) -> float:
    """Return log P(|θ − theta0| > radius) − log P(|θ − theta0| ≤ radius)."""
    low = to_coordinate(density, theta0, -radius)
    high = to_coordinate(density, theta0, radius)
    below = _compute_log_mass(density, -math.inf, low, mesh, panels)
    above = _compute_log_mass(density, high, math.inf, mesh, panels)
    outside = max(below, above)
    if outside > -math.inf:
        outside += ieee.log1p(ieee.exp(-abs(below - above)))
    return outside - _compute_log_mass(density, low, high, mesh, panels)


@compile_strict
def _find_interval(
    density: Record, below: float, above: float, mesh: Record, panels: Array
) -> tuple[float, float]:
    """Return the interval with the tail probabilities `below` and `above`."""
    low = find_quantile(density, below, BELOW, mesh, panels)
    return low, find_quantile(density, above, ABOVE, mesh, panels)


@compile_strict
def _split_tails(
    density: Record, alpha: float, split: float, mesh: Record, panels: Array
) -> tuple[float, float, float]:
    """Return the interval whose tails sum to `alpha` and have the log-ratio `split`.

    The third value is the log of the density at the lower endpoint over that at the upper endpoint.
    """
    below, above = alpha / (1.0 + ieee.exp(-split)), alpha / (1.0 + ieee.exp(split))
    low, high = _find_interval(density, below, above, mesh, panels)
    pdf_low = max(compute_tail(density, low, BELOW, mesh, panels)[1], 1e-300)
    pdf_high = max(compute_tail(density, high, ABOVE, mesh, panels)[1], 1e-300)
    return low, high, ieee.log(pdf_low) - ieee.log(pdf_high)


@compile_strict
def _find_shortest(
    density: Record, alpha: float, mesh: Record, panels: Array
) -> tuple[float, float]:
    """Return the shortest interval with probability 1 − `alpha`.

    Either the endpoints have equal density or one is a bound of the support. Roots of the log
    density ratio are bracketed on the grid _SPLITS and refined by regula falsi.
    """
    start, stop = get_support(density)
    best, min_width = (math.nan, math.nan), math.inf
    left = f_left = -1.0
    # Beside a gap between two modes, the ratio may be positive over only log(2) of the split.
    is_multimodal = density.pieces > 0 and density.second_peak != density.peak
    split_count = _FINE_SPLIT_COUNT if is_multimodal else len(_SPLITS)
    for k in range(split_count):
        right = _SPLITS[0] * (1.0 - 2.0 * k / (split_count - 1)) if is_multimodal else _SPLITS[k]
        low, high, f_right = _split_tails(density, alpha, right, mesh, panels)
        is_candidate = True
        if k == 0 and f_right >= 0.0:
            low = start if to_theta(density, start, panels)[0] > -math.inf else low
        elif k > 0 and f_left < 0.0 <= f_right:
            a, f_a, b, f_b = left, f_left, right, f_right
            for _ in range(100):  # Illinois variant of regula falsi
                split = b - f_b * (b - a) / (f_b - f_a)
                low, high, imbalance = _split_tails(density, alpha, split, mesh, panels)
                if abs(imbalance) < 1e-14 or abs(b - a) < 1e-13:
                    break
                a, f_a = (b, f_b) if imbalance * f_b < 0.0 else (a, 0.5 * f_a)
                b, f_b = split, imbalance
        elif k == split_count - 1 and f_right < 0.0:
            high = stop if density.kind == POSTERIOR and density.high < math.inf else high
        else:
            is_candidate = False
        width = to_theta(density, high, panels)[1] - to_theta(density, low, panels)[1]
        if is_candidate and width < min_width:
            best, min_width = (low, high), width
        left, f_left = right, f_right
    # A skew-symmetric density can be zero between two cuts, which the scan above does not detect.
    cut = find_next_cut(density, mesh, -math.inf) if density.kind == SKEW_SYMMETRIC else math.inf
    while cut < math.inf:
        for side in (BELOW, ABOVE):
            remainder = alpha - compute_tail(density, cut, side, mesh, panels)[0]
            if remainder > 1e-11 * alpha:
                endpoint = find_quantile(density, remainder, -side, mesh, panels)
                if abs(endpoint - cut) < min_width:
                    best, min_width = (min(endpoint, cut), max(endpoint, cut)), abs(endpoint - cut)
        cut = find_next_cut(density, mesh, cut)
    return best


@compile_strict
def _find_radius(
    density: Record, theta0: float, alpha: float, mesh: Record, panels: Array
) -> float:
    """Return the radius r with P(|θ − theta0| > r) = `alpha`, by safeguarded Newton iteration."""
    origin = to_offset(density, theta0)
    first, last = panels[0].h[0], panels[mesh.panel_count - 1].h[PANEL_NODE_COUNT - 1]
    low = max(first - origin, origin - last, 0.0)
    high = max(origin - first, last - origin)
    radius = take_newton_step(0.0, abs(density.peak - origin) + 1.7 * density.scale, low, high)
    for _ in range(1200):
        x_low = to_coordinate(density, theta0, -radius)
        below, pdf_low = compute_tail(density, x_low, BELOW, mesh, panels)
        x_high = to_coordinate(density, theta0, radius)
        above, pdf_high = compute_tail(density, x_high, ABOVE, mesh, panels)
        log_ratio = ieee.log((below + above) / alpha)
        step = log_ratio * (below + above) / (pdf_low + pdf_high)
        if abs(log_ratio) < 1e-8 and abs(step) <= 1e-8 * radius:
            return radius + step
        if log_ratio > 0.0:
            low = radius
        else:
            high = radius
        if high - low <= 1e-15 * high + 1e-300:
            return radius
        radius = take_newton_step(radius, step, low, high)
        if radius in (low, high):
            radius = 0.5 * (low + high)
    mesh.failed = True
    return radius


@compile_strict
def _count_finite_moments(density: Record) -> int:
    """Return how many of the first two moments of `density` are finite."""
    is_heavy = density.kind == POSTERIOR and density.high == math.inf and density.precision == 0.0
    if not is_heavy or density.pieces or density.power0 > 0.0 or density.slope < 0.0:
        return 2
    decay = 2.0 * density.t_weight - density.power0
    return int(decay > 2.0) + int(decay > 3.0)


@compile_strict
def _compute_moment(origin: float, power: int, mesh: Record, panels: Array) -> float:
    """Return E[(h − origin)^power], for `power` 1 or 2."""
    total = 0.0
    for k in range(mesh.panel_count):
        panel = panels[k]
        for i in range(PANEL_NODE_COUNT):
            deviation = panel.h[i] - origin
            panel.f[i] = panel.p[i] * deviation * (deviation if power == 2 else 1.0)
        total += get_half_width(panel) * integrate_values(panel.f)
    return total / mesh.mass_p


@compile_strict
def _summarize_density(
    summary: int, density: Record, theta0: float, argument: float, mesh: Record, panels: Array
) -> Summary:
    """Return the four values of `summary` for a continuous `density`. See `compute_summaries`."""
    if summary == TAIL_ODDS:
        return _compute_tail_odds(density, theta0, argument, mesh, panels), 0.0, 0.0, 0.0
    if summary == LOG_NORMALIZER:
        return _compute_log_mass(density, -math.inf, math.inf, mesh, panels), 0.0, 0.0, 0.0
    if summary == ODDS_BELOW:
        x = to_coordinate(density, argument, 0.0)
        below = _compute_log_mass(density, -math.inf, x, mesh, panels)
        return below - _compute_log_mass(density, x, math.inf, mesh, panels), 0.0, 0.0, 0.0
    alpha = min(argument, 1.0 - argument) if summary == QUANTILE else 1.0 - argument
    order = _count_finite_moments(density)
    min_tail = (
        1e-3 if summary == MOMENTS else (1e-11 if summary == HIGHEST_DENSITY else 0.5) * alpha
    )
    build_tail_mesh(density, min_tail, float(order if summary == MOMENTS else 0), mesh, panels)
    if mesh.failed or mesh.panel_count == 0:
        return math.nan, math.nan, math.nan, math.nan
    if summary == MOMENTS:
        mean = _compute_moment(0.0, 1, mesh, panels) if order > 0 else math.inf
        variance = _compute_moment(mean, 2, mesh, panels) if order > 1 else math.inf
        return density.center + (density.residual + mean), variance, mean, 0.0
    if summary == CONTRACTION:
        return _find_radius(density, theta0, alpha, mesh, panels), 0.0, 0.0, 0.0
    if summary == HIGHEST_DENSITY:
        low, high = _find_shortest(density, alpha, mesh, panels)
    elif summary == QUANTILE:
        low = high = find_quantile(density, alpha, BELOW if argument < 0.5 else ABOVE, mesh, panels)
    else:
        low, high = _find_interval(density, 0.5 * alpha, 0.5 * alpha, mesh, panels)
    lower, lower_offset = to_theta(density, low, panels)
    upper, upper_offset = to_theta(density, high, panels)
    if density.kind == POSTERIOR:
        lower, upper = max(lower, density.low), min(upper, density.high)
    return lower, upper, lower_offset, upper_offset


@compile_strict
def _summarize_point(summary: int, density: Record, theta0: float, argument: float) -> Summary:
    """Return the four values of `summary` for a point mass. See `compute_summaries`."""
    theta = density.center + density.peak
    if summary == TAIL_ODDS:
        return (math.inf if abs(theta - theta0) > argument else -math.inf), 0.0, 0.0, 0.0
    if summary == ODDS_BELOW:
        return (math.inf if argument >= theta else -math.inf), 0.0, 0.0, 0.0
    if summary == CONTRACTION:
        return abs(theta - theta0), 0.0, 0.0, 0.0
    return theta, (0.0 if summary == MOMENTS else theta), density.peak, density.peak


@compile_kernel
def compute_summaries(
    summary: int,
    densities: Array,
    tables: Array,
    theta0: float,
    arguments: Array,
    meshes: Array,
    panels: Array,
    out: Array,
) -> None:
    """Compute one summary of each density.

    Parameters
    ----------
    summary : int
        Selects the meaning of `arguments` and of the leading rows of `out`:

        - TAIL_ODDS: a radius; the log-odds of |θ − theta0| > radius.
        - EQUAL_TAILS, HIGHEST_DENSITY: a level; the lower and upper θ, then their offsets.
        - QUANTILE: a probability; the quantile twice, then its offset twice.
        - CONTRACTION: a level; the radius of the ball around `theta0` with that probability.
        - MOMENTS: unused; the mean, the variance and the offset of the mean.
        - LOG_NORMALIZER: unused; the log of the integral of the unnormalized density.
        - ODDS_BELOW: a point; the log-odds that θ is below the point.
    densities : ndarray of DENSITY, shape (R,)
    tables : ndarray, shape (R, pieces, TABLE_ROW_LENGTH)
        Polynomial coefficients, read only for tabulated densities.
    theta0 : float
        The center of the ball for TAIL_ODDS and CONTRACTION.
    arguments : ndarray, shape (R,)
    meshes, panels : ndarray
        Scratch from `allocate_workspace`.
    out : ndarray, shape (OUTPUT_COUNT, R)
        Receives four values, NaN if not converged, and the relative error of the mesh.
    """
    mesh = meshes[0]
    for i in range(len(densities)):
        mesh.failed, mesh.error, mesh.mass_p = False, 0.0, 1.0
        load_table(densities[i], tables, i, 0, mesh)
        if densities[i].kind == POINT_MASS:
            values = _summarize_point(summary, densities[i], theta0, arguments[i])
        else:
            values = _summarize_density(summary, densities[i], theta0, arguments[i], mesh, panels)
        out[OUTPUT_COUNT - 1, i] = error = mesh.error / mesh.mass_p
        for k in range(OUTPUT_COUNT - 1):
            out[k, i] = math.nan if mesh.failed or not error <= _MAX_ERROR else values[k]
