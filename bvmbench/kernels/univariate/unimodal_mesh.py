"""A coarse initial mesh for two smooth unimodal densities of similar location and scale.

`p` and `q` are the DENSITY records of the posterior and the approximation.
"""

import math

import numpy as np

from ...core.typing import Array
from ..dtypes import (
    INTERIOR_MODE,
    MAX_PANELS,
    PANEL_NODE_COUNT,
    POSTERIOR,
    SKEW_NORMAL,
    SKEW_SYMMETRIC,
    Record,
)
from ..jit import compile_strict
from .bracketing import insert_break
from .log_density import fill_log_density, to_offset
from .mesh import evaluate_panel, insert_cuts

# Distances from the mode, in posterior standard deviations.
_INNER_BREAK, _SKEWED_INNER_BREAK, _OUTER_BREAK, _MAX_UNSPLIT_TAIL = 3.2, 4.3, 8.0, 14.5
_PROBE_GRID = np.array([9.5, 10, 11, 12, 13, 14, 16, 18, 20, 23, 26, 30, 35, 40, 50, 60])
_GRID_SIZE = PANEL_NODE_COUNT // 2
_MIN_SMOOTH_POWER, _SMALL_CUBIC = 8.0, 0.018


@compile_strict
def _is_smooth(power: float, distance: float, scale: float) -> bool:
    """Return whether a factor t^`power`, singular at `distance` from the mode, needs no mapping."""
    is_distant = power > 0.0 and distance > _PROBE_GRID[-1] * scale
    return power == 0.0 or power >= _MIN_SMOOTH_POWER or is_distant


@compile_strict
def _is_unimodal_pair(p: Record, q: Record) -> bool:
    """Return whether `p` and `q` are smooth, unimodal and close enough for the coarse mesh."""
    return (
        (p.kind == POSTERIOR)
        & (p.pieces == 0)
        & (p.status == INTERIOR_MODE)
        & (p.second_peak == 0.0)
        & (p.peak == 0.0)
        & ((p.t_weight == 0.0) | (p.t_spread > 4.0 * p.scale * p.scale))
        & _is_smooth(p.power0, p.left, p.scale)
        & _is_smooth(p.power1, p.right, p.scale)
        & ((q.kind == SKEW_NORMAL) | (q.kind == SKEW_SYMMETRIC))
        & (q.center == p.center)
        & (abs(q.peak) < 2.0 * p.scale)
        & (0.5 * p.scale < q.scale < 2.0 * p.scale)
        & (abs(q.linear) + abs(q.cubic) + abs(q.quartic) < 2.0)
    )


@compile_strict
def _find_endpoint(p: Record, q: Record, side: int, mesh: Record, probe: Record) -> float:
    """Return the first offset in `probe.h` beyond the mass of both `p` and `q`, or NaN if none is.

    `side` is 0 for the lower tail and 1 for the upper tail.
    """
    depth = mesh.depth + 3.0 * mesh.moment_order
    for i in range(side * _GRID_SIZE, (side + 1) * _GRID_SIZE):
        h = probe.h[i]
        z = (h - q.peak) / q.scale
        is_inside = to_offset(p, p.low) < h < to_offset(p, p.high)
        extra = 0.0 if q.kind == SKEW_NORMAL else 12.0  # for the polynomial factor of q
        if 0.5 * z * z > depth + extra and not (is_inside and probe.log_p[i] > -depth):
            return h
    return math.nan


@compile_strict
def build_unimodal_mesh(p: Record, q: Record, mesh: Record, panels: Array) -> bool:
    """Build the coarse mesh in `mesh` and `panels`, or return False if it does not apply.

    The panels need not resolve `p` or `q`: the caller refines them until the difference is
    resolved.
    """
    if not _is_unimodal_pair(p, q):
        return False
    probe, breaks, count = panels[MAX_PANELS], mesh.breaks, 0
    probe.mapped, probe.interior_h = 0, 0.0
    for i in range(_GRID_SIZE):
        probe.h[i], probe.h[_GRID_SIZE + i] = -p.scale * _PROBE_GRID[i], p.scale * _PROBE_GRID[i]
    fill_log_density(p, p, mesh, probe, probe.log_p)
    inner_break = _INNER_BREAK * p.scale
    if abs(q.cubic) > (_SMALL_CUBIC if q.kind == SKEW_NORMAL else 0.1 * _SMALL_CUBIC):
        inner_break, count = _SKEWED_INNER_BREAK * p.scale, insert_break(breaks, count, 0.0)
    for side in range(2):
        end = _find_endpoint(p, q, side, mesh, probe)
        if math.isnan(end):
            return False
        count = insert_break(breaks, count, end)
        count = insert_break(breaks, count, math.copysign(inner_break, end))
        if abs(end) > _MAX_UNSPLIT_TAIL * p.scale:
            count = insert_break(breaks, count, math.copysign(_OUTER_BREAK * p.scale, end))
    count = insert_cuts(q if q.kind == SKEW_SYMMETRIC else p, p, False, mesh, count)
    mesh.panel_count, mesh.shift_p, mesh.shift_q = count - 1, 0.0, 0.0
    for k in range(mesh.panel_count):
        panel = panels[k]
        panel.start, panel.stop, panel.mapped = breaks[count - 1 - k], breaks[count - 2 - k], 0
        evaluate_panel(p, q, True, mesh, panel)
        mesh.mass_p += panel.mass_p
        mesh.mass_q += panel.mass_q
    return True
