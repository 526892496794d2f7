"""Distances between a univariate posterior p and an approximation q, by adaptive quadrature.

`metric` is TV, KOLMOGOROV, WASSERSTEIN, HELLINGER or KL. `mesh` is a MESH record, and `panels` is
a PANEL array of shape (MAX_PANELS + 1,).
"""

import math

from ...core.typing import Array
from ..dtypes import PANEL_NODE_COUNT, POINT_MASS, Record
from ..jit import compile_inline, compile_kernel, compile_strict
from ..math import ieee
from ..math.elementary import exp, expm1mx
from ..math.intrinsics import combine_rows
from .chebyshev import TO_INTEGRALS, estimate_truncation, integrate_absolute, integrate_values
from .mesh import DEPTH, bisect_panels, build_pair_mesh, get_half_width, reset_mesh
from .piecewise_polynomial import load_table
from .unimodal_mesh import build_unimodal_mesh

TV, KOLMOGOROV, WASSERSTEIN, HELLINGER, KL = range(5)

_TOLERANCE = 1e-7
_ROUNDING = 5e-16


@compile_inline
def compute_kl_term(p: float, q: float, log_ratio: float) -> float:
    """Return p·log(p/q) + q − p, given `log_ratio` = log(p/q).

    The term q − p integrates to zero and makes the integrand second order where p ≈ q.
    """
    direct = q if p == 0.0 else p * log_ratio + (q - p)
    return p * expm1mx(-log_ratio) if abs(log_ratio) < 0.3 else direct


@compile_strict
def _fill_integrand(metric: int, mesh: Record, panel: Record) -> None:
    """Set `panel.f` to the integrand of squared Hellinger or KL, or to p − q for other metrics."""
    p_scale = 1.0 / mesh.mass_p
    q_scale = 1.0 / mesh.mass_q if mesh.mass_q > 0.0 else 0.0
    if metric == HELLINGER:
        for i in range(PANEL_NODE_COUNT):
            difference = ieee.sqrt(p_scale * panel.p[i]) - ieee.sqrt(q_scale * panel.q[i])
            panel.f[i] = 0.5 * difference * difference
    elif metric == KL:
        constant = ieee.log(mesh.mass_q / mesh.mass_p) + (mesh.shift_q - mesh.shift_p)
        for i in range(PANEL_NODE_COUNT):
            log_ratio = (panel.log_p[i] - panel.log_q[i]) + constant
            panel.f[i] = compute_kl_term(p_scale * panel.p[i], q_scale * panel.q[i], log_ratio)
    else:
        for i in range(PANEL_NODE_COUNT):
            panel.f[i] = p_scale * panel.p[i] - q_scale * panel.q[i]


@compile_strict
def _accumulate_cdf_difference(q: Record, mesh: Record, panels: Array) -> None:
    """Set each `lower_sum` to the difference P − Q of the CDFs at the start of the panel.

    The sum runs from the lower end, except in the upper tail, where that would cancel.
    """
    difference = 0.0
    for k in range(mesh.panel_count - 1, -1, -1):
        difference -= get_half_width(panels[k]) * integrate_values(panels[k].f)
        panels[k].upper_sum = difference
    difference = cumulative = 0.0
    for k in range(mesh.panel_count):
        panel = panels[k]
        if q.kind == POINT_MASS:
            panel.lower_sum = panel.upper_sum if panel.interior_h >= q.peak else difference
        else:
            cumulative += panel.mass_p / mesh.mass_p + panel.mass_q / mesh.mass_q
            panel.lower_sum = panel.upper_sum if cumulative > 1.5 else difference
        difference += get_half_width(panel) * integrate_values(panel.f)


@compile_strict
def _integrate_panels(metric: int, q: Record, mesh: Record, panels: Array) -> tuple[float, float]:
    """Return the quadrature of |integrand|, ignoring its kinks, and the total truncation error.

    Stores the integrand in `panel.f` and the error of each panel in `panel.error`.
    """
    for k in range(mesh.panel_count):
        _fill_integrand(metric, mesh, panels[k])
    if metric in (KOLMOGOROV, WASSERSTEIN):
        _accumulate_cdf_difference(q, mesh, panels)
    error = total = 0.0
    for k in range(mesh.panel_count):
        panel, half = panels[k], get_half_width(panels[k])
        if metric == WASSERSTEIN:
            combine_rows(TO_INTEGRALS, panel.f, panel.work0)
            for i in range(PANEL_NODE_COUNT):
                panel.f[i] = (panel.lower_sum + half * panel.work0[i]) * exp(panel.log_jacobian[i])
        for i in range(PANEL_NODE_COUNT):
            panel.work0[i] = abs(panel.f[i])
        total += half * integrate_values(panel.work0)
        panel.error = half * estimate_truncation(panel.f)
        error += panel.error
    return total, error


@compile_strict
def _integrate_piecewise(metric: int, size: float, q: Record, mesh: Record, panels: Array) -> float:
    """Return the TV, Kolmogorov or Wasserstein distance, integrating between the roots of `f`.

    `size` is the estimate of `_integrate_panels`, which sets the threshold for negligible areas.
    """
    min_area = 1e-11 * size + 1e-18 * (q.scale if metric == WASSERSTEIN else 1.0)
    total = supremum = 0.0
    for k in range(mesh.panel_count):
        panel, half = panels[k], get_half_width(panels[k])
        start = panel.lower_sum / half if metric == KOLMOGOROV else 0.0
        area, peak = integrate_absolute(panel.f, start, min_area / half, panel.work0, panel.work1)
        total, supremum = total + half * area, max(supremum, half * peak)
    if metric == KOLMOGOROV:
        return supremum
    return 0.5 * total if metric == TV else total


@compile_strict
def _compute_distance(
    metric: int, p: Record, q: Record, mesh: Record, panels: Array
) -> tuple[float, float]:
    """Return the distance and its absolute error, bisecting panels until the tolerance is met."""
    if q.kind == POINT_MASS and metric not in (KOLMOGOROV, WASSERSTEIN):
        return (math.inf if metric == KL else 1.0), 0.0
    is_quadratic = metric in (HELLINGER, KL)
    moment_order = 1.0 if metric == WASSERSTEIN else 0.0
    reset_mesh(mesh, 2.0 * DEPTH if is_quadratic else DEPTH, 1.0, moment_order)
    if not build_unimodal_mesh(p, q, mesh, panels):
        build_pair_mesh(p, q, mesh, panels)
    while not mesh.failed:
        value, error = _integrate_panels(metric, q, mesh, panels)
        if value == math.inf:
            return value, 0.0
        rounding_error = _ROUNDING
        if is_quadratic:
            rounding_error *= 2.0 * (ieee.sqrt(value) + _ROUNDING)
        elif metric == WASSERSTEIN:
            rounding_error *= 10.0 * p.scale
        # Root finding only lowers `value`, so it is skipped if `error` is already too large.
        if not is_quadratic and error <= _TOLERANCE * value + rounding_error:
            value = _integrate_piecewise(metric, value, q, mesh, panels)
        tolerance = _TOLERANCE * value + rounding_error
        if error <= tolerance:
            if metric == HELLINGER:
                return min(ieee.sqrt(value), 1.0), ieee.sqrt(value + error) - ieee.sqrt(value)
            return (value if metric in (KL, WASSERSTEIN) else min(value, 1.0)), error
        bisect_panels(p, q, tolerance / mesh.panel_count, mesh, panels)
    return math.nan, math.nan


@compile_kernel
def compute_distances(
    metric: int,
    p: Array,
    p_tables: Array,
    q: Array,
    q_tables: Array,
    meshes: Array,
    panels: Array,
    out: Array,
) -> None:
    """Compute one distance for each pair of densities.

    Parameters
    ----------
    metric : int
        TV, KOLMOGOROV, WASSERSTEIN, HELLINGER or KL.
    p, q : ndarray of DENSITY, shape (R,)
        The posteriors and the approximations. The field `slot` is overwritten.
    p_tables, q_tables : ndarray, shape (R, pieces, TABLE_ROW_LENGTH)
        Polynomial coefficients, read only for tabulated densities.
    meshes, panels : ndarray
        Scratch from `allocate_workspace`.
    out : ndarray, shape (2, R)
        Receives the distance and its absolute error, or NaN if refinement did not converge.
    """
    for i in range(len(p)):
        load_table(p[i], p_tables, i, 0, meshes[0])
        load_table(q[i], q_tables, i, 1, meshes[0])
        out[0, i], out[1, i] = _compute_distance(metric, p[i], q[i], meshes[0], panels)
