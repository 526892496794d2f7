"""Tail probabilities and quantiles of a univariate density on an adaptive mesh.

`density` is a DENSITY record, `mesh` a MESH record, and `panels` a PANEL array of shape
(MAX_PANELS + 1,) that `build_tail_mesh` has filled. `x` is in the integration coordinate, and
`side` is BELOW for the lower tail or ABOVE for the upper tail.
"""

import math

from ...core.typing import Array
from ..dtypes import MAX_PANELS, PANEL_NODE_COUNT, Record
from ..jit import compile_strict
from ..math import ieee
from ..math.elementary import take_newton_step
from .chebyshev import POINTS, WEIGHTS
from .log_density import compute_panel_nodes, is_mapped
from .mesh import DEPTH, build_mesh, evaluate_panel, get_half_width, reset_mesh

BELOW, ABOVE = -1.0, 1.0


@compile_strict
def build_tail_mesh(
    density: Record, min_tail: float, moment_order: float, mesh: Record, panels: Array
) -> None:
    """Build the mesh of `density`, and store the mass below and above each panel.

    Tail probabilities down to `min_tail` retain their relative precision, and the mesh extends far
    enough for moments up to `moment_order`.
    """
    reset_mesh(mesh, DEPTH - ieee.log(min_tail), min_tail, moment_order)
    build_mesh(density, -math.inf, math.inf, mesh, panels)
    lower_sum = upper_sum = 0.0
    for k in range(mesh.panel_count):
        panels[k].lower_sum, panels[mesh.panel_count - 1 - k].upper_sum = lower_sum, upper_sum
        lower_sum += panels[k].mass_p
        upper_sum += panels[mesh.panel_count - 1 - k].mass_p


@compile_strict
def _integrate_tail(
    density: Record, k: int, x: float, side: float, mesh: Record, panels: Array
) -> tuple[float, float]:
    """Return the unnormalized mass on `side` of `x` and density at `x`, for `x` in panel `k`."""
    panel, probe = panels[k], panels[MAX_PANELS]
    probe.start, probe.stop = (panel.start, x) if side == BELOW else (x, panel.stop)
    probe.mapped = panel.mapped
    evaluate_panel(density, density, False, mesh, probe)
    if side == BELOW:
        return panel.lower_sum + probe.mass_p, probe.p[PANEL_NODE_COUNT - 1]
    return panel.upper_sum + probe.mass_p, probe.p[0]


@compile_strict
def compute_tail(
    density: Record, x: float, side: float, mesh: Record, panels: Array
) -> tuple[float, float]:
    """Return the probability on `side` of `x`, and the density with respect to θ at `x`."""
    if not panels[0].start < x < panels[mesh.panel_count - 1].stop:
        return (1.0 if (x <= panels[0].start) == (side == ABOVE) else 0.0), 0.0
    k = 0
    while panels[k].stop < x:
        k += 1
    mass, value = _integrate_tail(density, k, x, side, mesh, panels)
    log_jacobian = panels[MAX_PANELS].log_jacobian[PANEL_NODE_COUNT - 1 if side == BELOW else 0]
    return mass / mesh.mass_p, min(value * ieee.exp(-log_jacobian) / mesh.mass_p, 1e300)


@compile_strict
def _estimate_quantile(panel: Record, side: float, mass: float) -> float:
    """Estimate the x with `mass` of `panel` on `side`, from partial sums of the quadrature rule."""
    half = get_half_width(panel)
    for step in range(PANEL_NODE_COUNT):
        i = step if side == BELOW else PANEL_NODE_COUNT - 1 - step
        node_mass = half * WEIGHTS[i] * panel.p[i]
        if node_mass >= mass:
            t = POINTS[i] - side * WEIGHTS[i] * (mass / node_mass - 0.5)
            return min(max(panel.start + half * (1.0 + t), panel.start), panel.stop)
        mass -= node_mass
    return panel.start + half


@compile_strict
def find_quantile(
    density: Record, probability: float, side: float, mesh: Record, panels: Array
) -> float:
    """Return the x with `probability` on `side`, by safeguarded Newton iteration on the log tail.

    Sets `mesh.failed` if the iteration does not converge.
    """
    target = probability * mesh.mass_p
    k, last = (0, mesh.panel_count - 1) if side == BELOW else (mesh.panel_count - 1, 0)
    cumulative = 0.0
    while k != last and cumulative + panels[k].mass_p < target:
        cumulative += panels[k].mass_p
        k -= int(side)
    low, high = panels[k].start, panels[k].stop
    x = _estimate_quantile(panels[k], side, target - cumulative)
    for _ in range(200):
        mass, value = _integrate_tail(density, k, x, side, mesh, panels)
        log_ratio = ieee.log(mass / target)
        step = side * log_ratio * mass / value
        if abs(log_ratio) < 1e-8 and abs(step) <= 1e-8 * get_half_width(panels[k]):
            return x + step
        if log_ratio * side > 0.0:
            low = x
        else:
            high = x
        x, previous = take_newton_step(x, step, low, high), x
        if x == previous or high - low <= 4e-16 * abs(x):
            return x
    mesh.failed = True
    return x


@compile_strict
def to_theta(density: Record, x: float, panels: Array) -> tuple[float, float]:
    """Return θ and the offset h at the coordinate `x`. Overwrites the probe panel."""
    probe = panels[MAX_PANELS]
    for i in range(PANEL_NODE_COUNT):
        probe.x[i] = x
    probe.mapped = is_mapped(density)
    compute_panel_nodes(density, probe)
    h = probe.h[0]
    if probe.mapped and h < -0.5 * density.left:
        return density.left * ieee.exp(probe.log0[0]), h
    return density.center + (density.residual + h), h
