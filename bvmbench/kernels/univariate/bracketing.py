"""Bracketing of the mass of a density, by geometric steps outward from each mode.

`density` is a DENSITY record, `mesh` a MESH record, `probe` a scratch PANEL record, and `breaks`
an array of shape (MAX_BREAKS,) whose leading elements are breakpoints in descending order.
"""

import math

import numpy as np

from ...core.typing import Array
from ..dtypes import MAX_BREAKS, PANEL_NODE_COUNT, SKEW_SYMMETRIC, Record
from ..jit import compile_strict
from ..math import ieee
from .log_density import (
    MAX_LOG_RATIO,
    compute_knot_offset,
    compute_panel_nodes,
    fill_log_density,
    find_next_cut,
    to_mapped,
)
from .piecewise_polynomial import get_knot

# Two steps of this many standard deviations span a Gaussian tail, and one panel resolves each.
_INITIAL_STEP = 4.6
_MAX_LOG_DROP = 20.0
_FIRST_BREAK = 4  # probe points before this index only estimate the mass
_GRID = np.array(
    [0.0, 1 / 4096, 1 / 64, 1 / 4, *np.round(1.6 ** np.arange(PANEL_NODE_COUNT - 4) + 0.1)]
)
_LOG_GRID = np.log(np.maximum(_GRID, 1e-300))


@compile_strict
def insert_break(breaks: Array, count: int, x: float) -> int:
    """Insert `x` into `breaks[:count]`, unless duplicate or full, and return the new count."""
    index = count
    while index > 0 and breaks[index - 1] < x:
        index -= 1
    if count == MAX_BREAKS or (index > 0 and breaks[index - 1] == x):
        return count
    for i in range(count, index, -1):
        breaks[i] = breaks[i - 1]
    breaks[index] = x
    return count + 1


@compile_strict
def _evaluate_probe(
    density: Record, mesh: Record, probe: Record, start: float, end: float, step: float
) -> float:
    """Evaluate `density` in `probe` at geometrically spaced points from `start` toward `end`.

    Reduces `step` until the log-density drops by at most _MAX_LOG_DROP over one step, and returns
    the reduced step.
    """
    low, high = min(start, end), max(start, end)
    while True:
        for i in range(PANEL_NODE_COUNT):
            probe.x[i] = min(max(start + step * _GRID[i], low), high)
        compute_panel_nodes(density, probe)
        fill_log_density(density, density, mesh, probe, probe.log_p)
        drop = probe.log_p[0] - probe.log_p[_FIRST_BREAK]
        if not drop > _MAX_LOG_DROP or start + step * 1e-3 == start:
            return step
        step *= max(1e-3, 0.6 * _MAX_LOG_DROP / drop)


@compile_strict
def _scan_tail(
    density: Record,
    start: float,
    end: float,
    mesh: Record,
    probe: Record,
    breaks: Array,
    state: tuple[int, float, float],
) -> tuple[int, float, float]:
    """Insert breakpoints from `start` toward `end` until the remaining mass is negligible.

    `state` and the return value are (breakpoint count, maximum log-density, log of a lower estimate
    of the mass). Sets `mesh.failed` if the tail does not decay within the representable range.
    """
    count, max_log, log_size = state
    step = math.copysign(min(_INITIAL_STEP * density.scale, abs(end - start)), end - start)
    origin = start
    for _ in range(20):
        step = _evaluate_probe(density, mesh, probe, start, end, step)
        log_step = ieee.log(abs(step))
        running_max = probe.log_p[0]
        for i in range(1, PANEL_NODE_COUNT):
            log_value = probe.log_p[i]
            running_max = max(running_max, log_value)
            log_mass = log_value + log_step + _LOG_GRID[i]
            if probe.x[i] != end or i == _FIRST_BREAK:
                log_size = max(log_size, log_mass)
            if i < _FIRST_BREAK:
                continue
            log_weight = 0.0
            if mesh.moment_order > 0.0:
                log_weight = mesh.moment_order * ieee.log1p(abs(probe.h[i]) / density.scale)
            threshold = log_size - mesh.depth
            if i == _FIRST_BREAK and not running_max + log_step + log_weight > threshold:
                return count, max_log, log_size
            max_log = max(max_log, running_max)
            count = insert_break(breaks, insert_break(breaks, count, origin), probe.x[i])
            if probe.x[i] == end or not log_mass + log_weight > threshold:
                return count, max_log, log_size
            if probe.mapped and density.right == math.inf and probe.log0[i] >= MAX_LOG_RATIO:
                mesh.failed = True
                return count, max_log, log_size
        start, step = probe.x[PANEL_NODE_COUNT - 1], step * _GRID[PANEL_NODE_COUNT - 2]
    mesh.failed = True
    return count, max_log, log_size


@compile_strict
def bracket_mass(
    density: Record,
    mapped: bool,
    low: float,
    high: float,
    mesh: Record,
    probe: Record,
    breaks: Array,
) -> tuple[int, float, float]:
    """Write to `breaks` the breakpoints that span the mass of `density` in [low, high].

    The bounds and the breakpoints are in the mapped coordinate if `mapped`, and offsets otherwise.

    Returns
    -------
    count : int
        The number of breakpoints.
    shift : float
        A constant for which exp(log-density − shift) neither overflows nor underflows.
    min_mass : float
        A lower estimate of the integral of exp(log-density − shift).
    """
    if density.pieces:  # tables are scaled to integrate to about `scale`
        count = 0
        for k in range(density.pieces, -1, -1):
            x = get_knot(density, mesh, k) if mapped else compute_knot_offset(density, mesh, k)
            count = insert_break(breaks, count, min(max(x, low), high))
        return count, 0.0, 0.5 * density.scale
    peak, second = density.peak, density.second_peak
    if mapped:
        peak = to_mapped(density, density.center, peak) if peak != 0.0 else 0.0
        second = to_mapped(density, density.center, second) if second != 0.0 else 0.0
    starts = (peak, second, -second if density.kind == SKEW_SYMMETRIC else second)
    main_start = min(max(peak, low), high)
    probe.mapped = mapped
    state = (0, -math.inf, -math.inf)
    for is_main in (True, False):  # scan the main interval first, so negligible ones are skipped
        left = low
        while left < high:
            right = high if mapped else min(high, find_next_cut(density, mesh, left))
            probe.interior_h = 0.5 * (max(left, -1e300) + min(right, 1e300))
            previous = math.nan
            for candidate in starts:
                start = min(max(candidate, left), right)
                if (left <= main_start <= right) == is_main and start != previous:
                    for end in (left, right):
                        if end != start:
                            state = _scan_tail(density, start, end, mesh, probe, breaks, state)
                previous = start
            left = right
    count, max_log, log_size = state
    shift = max_log if abs(max_log) > 20.0 else 0.0  # an unnecessary shift adds rounding error
    return count, shift, ieee.exp(log_size - shift)
