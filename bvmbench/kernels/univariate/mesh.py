"""Adaptive bisection of Chebyshev panels for one density p, or for a pair p and q.

`p`, `q`, `density` and `reference` are DENSITY records, `mesh` is a MESH record, and `panels` is
a PANEL array of shape (MAX_PANELS + 1,). Panels are stored in ascending order, in the coordinate
of p. Exceeding MAX_PANELS or MAX_BREAKS sets `mesh.failed`.
"""

import math

from ...core.typing import Array
from ..dtypes import MAX_BREAKS, MAX_PANELS, PANEL_NODE_COUNT, POINT_MASS, Record
from ..jit import compile_strict
from ..math import ieee
from ..math.elementary import exp
from .bracketing import bracket_mass, insert_break
from .chebyshev import POINTS, estimate_truncation, integrate_values
from .log_density import (
    compute_panel_nodes,
    fill_log_density,
    find_next_cut,
    get_support,
    is_mapped,
    to_mapped,
    to_offset,
)

DEPTH = 38.0  # a mass fraction below exp(−DEPTH) is less than the rounding error of the total
_TOLERANCE = 1e-13
_ROUNDING = 4e-16


@compile_strict
def reset_mesh(mesh: Record, depth: float, min_fraction: float, moment_order: float) -> None:
    """Empty `mesh` and set its accuracy targets.

    Mass below exp(−`depth`) of the total, weighted by |h|^`moment_order`, is truncated. Tails down
    to `min_fraction` of the total mass retain their relative precision.
    """
    mesh.depth, mesh.min_fraction, mesh.moment_order = depth, min_fraction, moment_order
    mesh.panel_count, mesh.failed = 0, False
    mesh.mass_p = mesh.mass_q = mesh.error = 0.0


@compile_strict
def get_half_width(panel: Record) -> float:
    """Return half the length of `panel` in the integration coordinate."""
    return 0.5 * (panel.stop - panel.start)


@compile_strict
def _integrate_exp(logs: Array, shift: float, out: Array) -> float:
    """Set `out` = exp(`logs` − `shift`) and return the integral of `out` over [−1, 1]."""
    for i in range(PANEL_NODE_COUNT):
        out[i] = exp(logs[i] - shift)
    return integrate_values(out)


@compile_strict
def evaluate_panel(p: Record, q: Record, is_pair: bool, mesh: Record, panel: Record) -> None:
    """Evaluate and integrate `p`, and `q` if `is_pair`, on [panel.start, panel.stop]."""
    middle, half = 0.5 * (panel.start + panel.stop), get_half_width(panel)
    for i in range(PANEL_NODE_COUNT):
        panel.x[i] = middle + half * POINTS[i]
    compute_panel_nodes(p, panel)
    panel.interior_h = panel.h[PANEL_NODE_COUNT // 2]
    fill_log_density(p, p, mesh, panel, panel.log_p)
    panel.mass_p = half * _integrate_exp(panel.log_p, mesh.shift_p, panel.p)
    if is_pair:
        fill_log_density(q, p, mesh, panel, panel.log_q)
        panel.mass_q = half * _integrate_exp(panel.log_q, mesh.shift_q, panel.q)


@compile_strict
def _compute_tolerance(start: float, stop: float, log_size: float) -> float:
    """Return the relative tolerance on [start, stop].

    The tolerance is the target plus the rounding errors of the node positions and of log-densities
    of magnitude `log_size`.
    """
    condition = 10.0 * max(abs(start), abs(stop)) / abs(stop - start) if start != stop else 1e16
    return _TOLERANCE + _ROUNDING * (condition + abs(log_size))


@compile_strict
def _is_resolved(is_pair: bool, mesh: Record, panel: Record) -> bool:
    """Set `panel.error`, and return whether `p`, and `q` if `is_pair`, meet the tolerance."""
    half = get_half_width(panel)
    panel.error = half * estimate_truncation(panel.p)
    magnitude = abs(mesh.shift_p) + abs(panel.log_jacobian[PANEL_NODE_COUNT // 2])
    tolerance = _compute_tolerance(panel.start, panel.stop, magnitude) * panel.mass_p
    if panel.error > tolerance + _TOLERANCE * mesh.min_fraction * mesh.min_mass_p:
        return False
    if not is_pair:
        return True
    tolerance = _compute_tolerance(panel.h[0], panel.h[PANEL_NODE_COUNT - 1], 0.0) * panel.mass_q
    return not half * estimate_truncation(panel.q) > tolerance + _TOLERANCE * mesh.min_mass_q


@compile_strict
def _append_panels(
    p: Record, q: Record, is_pair: bool, mapped: bool, count: int, mesh: Record, panels: Array
) -> None:
    """Append panels between the `count` points of `mesh.breaks`, bisecting until each is resolved.

    `mesh.breaks` is consumed as a stack. `mapped` states whether the breakpoints are in the mapped
    coordinate of `p`.
    """
    breaks = mesh.breaks
    while count > 1:
        if mesh.panel_count == MAX_PANELS or count == MAX_BREAKS:
            mesh.failed = True
            return
        panel = panels[mesh.panel_count]
        panel.start = breaks[count - 1]
        panel.stop = breaks[count - 2]
        panel.mapped = mapped
        evaluate_panel(p, q, is_pair, mesh, panel)
        if _is_resolved(is_pair, mesh, panel):
            mesh.panel_count += 1
            mesh.mass_p += panel.mass_p
            mesh.mass_q += panel.mass_q if is_pair else 0.0
            mesh.error += panel.error
            count -= 1
        else:
            breaks[count] = panel.start
            breaks[count - 1] = 0.5 * (panel.start + panel.stop)
            count += 1


@compile_strict
def insert_cuts(density: Record, reference: Record, mapped: bool, mesh: Record, count: int) -> int:
    """Insert the discontinuities of `density` within the range of `mesh.breaks[:count]`.

    Breakpoints are in the coordinate of `reference`, mapped if `mapped`. Returns the new count.
    """
    center, breaks = reference.center, mesh.breaks
    shift = to_offset(density, center) + reference.residual
    low, high = to_offset(reference, reference.low), to_offset(reference, reference.high)
    cut = find_next_cut(density, mesh, -math.inf)
    while cut < math.inf and count > 1:
        x = cut - shift
        if mapped:
            is_inside = low < x < high
            x = to_mapped(reference, center, x + reference.residual) if is_inside else math.nan
        if breaks[count - 1] < x < breaks[0]:
            count = insert_break(breaks, count, x)
        cut = find_next_cut(density, mesh, cut)
    return count


@compile_strict
def build_mesh(p: Record, low: float, high: float, mesh: Record, panels: Array) -> None:
    """Build the mesh of `p` on [low, high], with the bounds in the coordinate of `p`."""
    mapped = is_mapped(p)
    start, stop = get_support(p)
    count, mesh.shift_p, mesh.min_mass_p = bracket_mass(
        p, mapped, max(low, start), min(high, stop), mesh, panels[MAX_PANELS], mesh.breaks
    )
    if not mapped:
        count = insert_cuts(p, p, mapped, mesh, count)
    if mesh.shift_p < -1e13:
        mesh.mass_p = 1.0  # the log-width is below the rounding error of shift_p
    else:
        _append_panels(p, p, False, mapped, count, mesh, panels)


@compile_strict
def _merge_breaks(p: Record, q: Record, count: int, q_count: int, mesh: Record) -> int:
    """Merge the `q_count` points of `mesh.q_breaks` into the `count` points of `mesh.breaks`.

    Points are clamped to the support of `p`. A point is skipped if an existing breakpoint lies
    within 0.45 of its distance to the neighboring breakpoints of `q`. Returns the new count.
    """
    breaks, q_breaks, mapped = mesh.breaks, mesh.q_breaks, is_mapped(p)
    start, stop = get_support(p)
    if mapped:
        # Near a singularity, truncate where the remaining mass of q is negligible.
        margin = ieee.exp(-mesh.depth) * (q.scale if 0.0 < q.scale < p.scale else p.scale)
        start = max(start, to_mapped(p, 0.0, margin))
        if p.right < math.inf:
            stop = min(stop, to_mapped(p, 1.0, -margin))
    previous = current = math.nan
    for k in range(-1, q_count):
        following = math.nan
        if k + 1 < q_count:
            following = q_breaks[k + 1]
            if following <= to_offset(p, p.low) or following >= to_offset(p, p.high):
                following = start if following <= to_offset(p, p.low) else stop
            elif mapped:
                following = min(max(to_mapped(p, p.center, following + p.residual), start), stop)
        if k >= 0:
            to_next, to_previous = current - following, previous - current
            spacing = to_next if k == 0 or to_next < to_previous else to_previous
            nearest = math.inf
            for i in range(count):
                nearest = min(nearest, abs(breaks[i] - current))
            if not (breaks[count - 1] <= current <= breaks[0] and nearest <= 0.45 * spacing):
                count = insert_break(breaks, count, current)
        previous, current = current, following
    return count


@compile_strict
def _append_exterior(
    p: Record, q: Record, low: float, high: float, q_count: int, mesh: Record, panels: Array
) -> None:
    """Append panels for the mass of `q` at offsets in [low, high], outside the support of `p`."""
    count = 0
    for k in range(q_count):
        count = insert_break(mesh.breaks, count, min(max(mesh.q_breaks[k], low), high))
    if count > 1 or (count == 1 and low < mesh.breaks[0] < high):
        count = insert_break(mesh.breaks, count, high if high < math.inf else low)
        count = insert_cuts(q, p, False, mesh, count)
        _append_panels(p, q, True, False, count, mesh, panels)


@compile_strict
def build_pair_mesh(p: Record, q: Record, mesh: Record, panels: Array) -> None:
    """Build a common mesh of the real line for the posterior `p` and any density `q`.

    The three regions are below, inside and above the support of `p`.
    """
    probe, mapped = panels[MAX_PANELS], is_mapped(p)
    q_count = 1
    mesh.q_breaks[0] = q.peak
    mesh.shift_q = 0.0
    mesh.min_mass_q = 1.0
    if q.kind != POINT_MASS:
        q_count, mesh.shift_q, mesh.min_mass_q = bracket_mass(
            q, False, -math.inf, math.inf, mesh, probe, mesh.q_breaks
        )
    for k in range(q_count):
        mesh.q_breaks[k] -= to_offset(q, p.center) + p.residual
    start, stop = get_support(p)
    for region in range(3):
        if region == 1:
            count, mesh.shift_p, mesh.min_mass_p = bracket_mass(
                p, mapped, start, stop, mesh, probe, mesh.breaks
            )
            count = _merge_breaks(p, q, count, q_count, mesh)
            count = insert_cuts(q, p, mapped, mesh, count)
            _append_panels(p, q, True, mapped, count, mesh, panels)
        elif region == 0 and p.low > -math.inf:
            mesh.shift_p, mesh.min_mass_p = 0.0, 1.0
            _append_exterior(p, q, -math.inf, to_offset(p, p.low), q_count, mesh, panels)
        elif region == 2 and p.high < math.inf:
            _append_exterior(p, q, to_offset(p, p.high), math.inf, q_count, mesh, panels)


@compile_strict
def bisect_panels(p: Record, q: Record, max_error: float, mesh: Record, panels: Array) -> None:
    """Bisect, in place, every panel whose error exceeds `max_error`, and recompute the masses.

    Sets `mesh.failed` if no panel qualifies or the result would exceed MAX_PANELS.
    """
    split_count = 0
    for k in range(mesh.panel_count):
        split_count += panels[k].error > max_error
    if split_count == 0 or mesh.panel_count + split_count > MAX_PANELS:
        mesh.failed = True
        return
    last = mesh.panel_count - 1
    mesh.panel_count += split_count
    mesh.mass_p = mesh.mass_q = 0.0
    for k in range(last, -1, -1):
        start, stop, mapped = panels[k].start, panels[k].stop, panels[k].mapped
        part_count = 2 if panels[k].error > max_error else 1
        split_count -= part_count - 1
        for part in range(part_count):
            panel = panels[k + split_count + part]
            middle = 0.5 * (start + stop)
            panel.start = middle if part == 1 else start
            panel.stop = stop if part == part_count - 1 else middle
            panel.mapped = mapped
            if split_count or part_count > 1:
                evaluate_panel(p, q, True, mesh, panel)
            mesh.mass_p += panel.mass_p
            mesh.mass_q += panel.mass_q
