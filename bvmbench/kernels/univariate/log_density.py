"""Coordinate transforms, and log-densities at the nodes of a panel.

A posterior that is singular at 0, or at 0 and 1, is integrated in a *mapped* coordinate x: the log
or logit of θ, shifted and scaled so that x ≈ h near the center. The Jacobian cancels the poles.
For any other density, the integration coordinate x is the offset h.

`density` and `reference` are DENSITY records, and `panel` is a PANEL record. Arrays have shape
(PANEL_NODE_COUNT,) unless stated otherwise.
"""

import math

from ...core.typing import Array
from ..dtypes import PANEL_NODE_COUNT, POSTERIOR, SKEW_NORMAL, SKEW_SYMMETRIC, Record
from ..jit import compile_kernel, compile_strict
from ..math import ieee
from ..math.elementary import LOG_2, exp, expm1, log, log1p, log1pmx, log_twice_normal_cdf
from .piecewise_polynomial import evaluate_table, get_knot

MAX_LOG_RATIO = 250.0  # bound on log(θ/center) that keeps h² finite


@compile_strict
def is_mapped(density: Record) -> bool:
    """Return whether `density` is integrated in the log or logit coordinate."""
    return density.kind == POSTERIOR and density.left < math.inf


@compile_strict
def to_offset(density: Record, theta: float) -> float:
    """Return the offset h of `theta` from the center of `density`."""
    return (theta - density.center) - density.residual


@compile_strict
def get_map_scale(density: Record) -> float:
    """Return the factor that scales the log or logit so that dx/dh = 1 at the center."""
    return density.left * density.right if density.right < math.inf else density.left


@compile_strict
def to_mapped(density: Record, theta: float, shift: float) -> float:
    """Return the mapped x of `theta` + `shift`, which is infinite at and beyond a singularity."""
    h = to_offset(density, theta) + shift
    y = h / density.left
    logit = ieee.log1p(y) if y > -0.5 else ieee.log(max(theta + shift, 0.0) / density.left)
    if density.right < math.inf:
        y, distance = -h / density.right, max((1.0 - theta) - shift, 0.0)
        logit -= ieee.log1p(y) if y > -0.5 else ieee.log(distance / density.right)
    return logit * get_map_scale(density)


@compile_strict
def to_coordinate(density: Record, theta: float, shift: float) -> float:
    """Return the integration coordinate x of `theta` + `shift`."""
    if is_mapped(density):
        return to_mapped(density, theta, shift)
    return to_offset(density, theta) + shift


@compile_strict
def get_support(density: Record) -> tuple[float, float]:
    """Return the bounds of the support of `density`, in the integration coordinate."""
    if density.kind != POSTERIOR:
        return -math.inf, math.inf
    return to_coordinate(density, density.low, 0.0), to_coordinate(density, density.high, 0.0)


@compile_strict
def compute_knot_offset(density: Record, mesh: Record, k: int) -> float:
    """Return the offset h of the lower bound of piece `k` of a tabulated `density`."""
    x = get_knot(density, mesh, k)
    if not is_mapped(density):
        return x
    u = x / get_map_scale(density)
    return ieee.expm1(u) / (1.0 / density.left + ieee.exp(u) / density.right)


@compile_strict
def find_next_cut(density: Record, mesh: Record, h: float) -> float:
    """Return the smallest cut above the offset `h`, or infinity if there is none.

    A cut is an offset at which `density` may be discontinuous or non-smooth: a bound of the
    support, its reflection for SKEW_SYMMETRIC, or a knot of the table.
    """
    nearest = math.inf
    if density.kind == POSTERIOR or density.kind == SKEW_SYMMETRIC:
        for end in (to_offset(density, density.low), to_offset(density, density.high)):
            for cut in (end, -end if density.kind == SKEW_SYMMETRIC else end):
                if h < cut < nearest:
                    nearest = cut
    first, last = 0, density.pieces + 1 if density.pieces else 0
    while first < last:
        k = (first + last) // 2
        cut = compute_knot_offset(density, mesh, k)
        if cut > h:
            nearest, last = min(nearest, cut), k
        else:
            first = k + 1
    return nearest


@compile_strict
def compute_panel_nodes(reference: Record, panel: Record) -> None:
    """Compute `panel.h` and `panel.log_jacobian` = log dh/dx from `panel.x`, using `reference`.

    On a mapped panel, also set `log0` = log(θ/left) and, for a logit, `log1` = log((1 − θ)/right).
    """
    left, right = reference.left, reference.right
    if not panel.mapped:
        for i in range(PANEL_NODE_COUNT):
            panel.h[i] = panel.x[i]
            panel.log_jacobian[i] = 0.0
    elif right == math.inf:
        for i in range(PANEL_NODE_COUNT):
            u = panel.x[i] / left
            u = MAX_LOG_RATIO if u > MAX_LOG_RATIO else u
            panel.h[i] = left * expm1(u)
            panel.log0[i] = panel.log_jacobian[i] = u
    else:
        for i in range(PANEL_NODE_COUNT):
            u = panel.x[i] / (left * right)
            near, far = (left, right) if u < 0.0 else (right, left)
            change = expm1(-abs(u))
            divisor = far + near * exp(-abs(u))
            log_divisor = log(divisor)
            panel.h[i] = math.copysign(left * right * change / divisor, u)
            panel.log0[i] = (u if u < 0.0 else 0.0) - log_divisor
            panel.log1[i] = (0.0 if u < 0.0 else -u) - log_divisor
            panel.log_jacobian[i] = -abs(u) - 2.0 * log_divisor


@compile_strict
def _add_log(power: float, gap: float, mapped: bool, h: Array, logs: Array, out: Array) -> None:
    """Add power·log(1 + h/gap) to `out`, minus its tangent at h = 0 if `power` > 0.

    `gap` is the signed distance from the singularity to the center. `logs` holds log(1 + h/gap) if
    `mapped`, and is scratch otherwise.
    """
    if power == 0.0:
        return
    if not mapped:
        for i in range(PANEL_NODE_COUNT):
            logs[i] = log1p(h[i] / gap)
    if power > 0.0:
        for i in range(PANEL_NODE_COUNT):
            out[i] += power * log1pmx(h[i] / gap, logs[i])
    else:
        for i in range(PANEL_NODE_COUNT):
            out[i] += power * (log1p(h[i] / gap) if abs(h[i]) < 0.5 * abs(gap) else logs[i])


@compile_strict
def _fill_posterior(
    density: Record, interior: float, mapped: bool, h: Array, log0: Array, log1: Array, out: Array
) -> None:
    """Set `out` to the log-posterior of θ at the offsets `h`, minus its value at h = 0.

    `out` is −∞ if the offset `interior` is outside the support. `log0` and `log1` hold the results
    of `compute_panel_nodes` if `mapped`, and are scratch otherwise.
    """
    low, high = to_offset(density, density.low), to_offset(density, density.high)
    if not (mapped or low <= interior <= high):
        for i in range(PANEL_NODE_COUNT):
            out[i] = -math.inf
        return
    gradient, half_precision = density.slope, 0.5 * density.precision
    for i in range(PANEL_NODE_COUNT):
        out[i] = h[i] * (gradient - half_precision * h[i])
    _add_log(density.power0, density.left, mapped, h, log0, out)
    _add_log(density.power1, -density.right, mapped, h, log1, out)
    weight, t_offset, t_spread = density.t_weight, density.t_offset, density.t_spread
    if weight != 0.0:
        inverse = 1.0 / (t_spread + t_offset * t_offset)
        for i in range(PANEL_NODE_COUNT):
            y = h[i] * (2.0 * t_offset + h[i]) * inverse
            direct = (t_spread + (t_offset + h[i]) * (t_offset + h[i])) * inverse
            out[i] -= weight * (log1p(y) if y > -0.5 else log(direct))


@compile_strict
def _fill_skew_normal(density: Record, panel: Record, out: Array) -> None:
    """Set `out` to −z²/2 + log 2Φ(linear·z + cubic·z³) at `panel.h`."""
    location, scale, linear, cubic = density.peak, density.scale, density.linear, density.cubic
    for i in range(PANEL_NODE_COUNT):
        z = panel.work0[i] = (panel.h[i] - location) / scale
        out[i] = -0.5 * z * z
    if linear != 0.0 or cubic != 0.0:
        for i in range(PANEL_NODE_COUNT):
            z = panel.work0[i]
            out[i] += log_twice_normal_cdf(z * (linear + cubic * z * z))


@compile_strict
def _fill_skew_symmetric(density: Record, panel: Record, out: Array) -> None:
    """Set `out` to log(2 f(h) w(h)) at `panel.h`, where f is the even factor.

    The skewing function is w(h) = p(h)/(p(h) + p(−h)), for the posterior p stored in `density`.
    """
    for i in range(PANEL_NODE_COUNT):
        panel.work0[i] = -panel.h[i]
    mapped = panel.mapped != 0
    _fill_posterior(density, panel.interior_h, mapped, panel.h, panel.log0, panel.log1, out)
    mirror, interior = panel.work3, -panel.interior_h
    _fill_posterior(density, interior, False, panel.work0, panel.work1, panel.work2, mirror)
    scale, cubic, quartic = density.scale, density.cubic, density.quartic
    for i in range(PANEL_NODE_COUNT):
        log_odds = 0.0 if out[i] == mirror[i] else out[i] - mirror[i]
        log_weight = LOG_2 - log1p(exp(-abs(log_odds))) + (log_odds if log_odds < 0.0 else 0.0)
        z = panel.h[i] / scale
        a, b = cubic * z * z * z, quartic * (z * z) * (z * z)
        out[i] = -0.5 * z * z + (log_weight + log1p(b + 0.5 * (a * a + b * b)))


@compile_strict
def fill_log_density(
    density: Record, reference: Record, mesh: Record, panel: Record, out: Array
) -> None:
    """Set `out` to the unnormalized log-density with respect to x at the nodes of `panel`.

    The nodes must come from `compute_panel_nodes(reference, panel)`. `mesh` holds the tables.
    """
    if density.pieces and is_mapped(density) and panel.mapped:  # same mapping as `reference`
        evaluate_table(density, mesh, panel.x, out)
        return
    if density.kind == SKEW_NORMAL:
        _fill_skew_normal(density, panel, out)
    elif density.kind == SKEW_SYMMETRIC:
        _fill_skew_symmetric(density, panel, out)
    elif density.kind != POSTERIOR or (density.pieces and is_mapped(density)):
        for i in range(PANEL_NODE_COUNT):
            out[i] = -math.inf
    elif density.pieces:
        evaluate_table(density, mesh, panel.h, out)
    elif density.center == reference.center and density.left == reference.left:
        mapped = panel.mapped != 0
        _fill_posterior(density, panel.interior_h, mapped, panel.h, panel.log0, panel.log1, out)
    else:
        shift = to_offset(density, reference.center) + reference.residual
        for i in range(PANEL_NODE_COUNT):
            panel.work0[i] = panel.h[i] + shift
        interior = panel.interior_h + shift
        _fill_posterior(density, interior, False, panel.work0, panel.work1, panel.work2, out)
    if panel.mapped:
        for i in range(PANEL_NODE_COUNT):
            out[i] += panel.log_jacobian[i]


@compile_kernel
def evaluate_log_posteriors(densities: Array, h: Array, panels: Array, out: Array) -> None:
    """Evaluate unnormalized log-posteriors, which are −∞ outside the open support.

    Parameters
    ----------
    densities : ndarray of DENSITY, shape (R,)
    h : ndarray, shape (R, K)
        Offsets from the center of each density.
    panels : ndarray of PANEL, shape (1,)
        Scratch.
    out : ndarray, shape (R, K)
        Receives the log-posterior minus its value at h = 0.
    """
    probe, count = panels[0], h.shape[1]
    for r in range(len(densities)):
        density = densities[r]
        low, high = to_offset(density, density.low), to_offset(density, density.high)
        for start in range(0, count, PANEL_NODE_COUNT):
            for i in range(PANEL_NODE_COUNT):
                probe.h[i] = h[r, min(start + i, count - 1)]
            _fill_posterior(density, low, False, probe.h, probe.log0, probe.log1, probe.log_p)
            for i in range(min(PANEL_NODE_COUNT, count - start)):
                out[r, start + i] = probe.log_p[i] if low < probe.h[i] < high else -math.inf
