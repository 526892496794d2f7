"""The panel of means against ε = p/√n, on which the curves of all dimensions collapse."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..core.typing import Array
from .layout import Legend
from .style import GUIDE_STYLE, drop_marker
from .traces import Trace, configure_panel, create_hollow_legend, group_traces

_DIMENSION_MARKERS = "osD^vP<>X*"


def _compute_epsilon(trace: Trace) -> Array:
    return trace.get_column("dim") / np.sqrt(trace.get_column("n"))


def _draw_guides(ax: Axes, groups: list[list[Trace]]) -> Legend:
    """Draw the power of ε that has each theoretical slope in n, below its lowest curve."""
    coefficients: dict[float, float] = {}
    for group in groups:
        last = group[-1]
        if last.fit["theory"] and last.fit["dim"] and last.is_included.any():
            power = -2 * last.fit["theory"]
            ratios = [
                trace.get_column("mean") / _compute_epsilon(trace) ** power for trace in group
            ]
            lowest = np.nanmin([ratio[-1] for ratio in ratios] + [np.nanmax(ratios[-1])])
            coefficients[power] = min(lowest, coefficients.get(power, lowest))
    epsilons = np.concatenate([_compute_epsilon(trace) for group in groups for trace in group])
    x = epsilons.min() * (epsilons.max() / epsilons.min()) ** np.array([0.25, 0.6])
    for power, coefficient in coefficients.items():
        y = 0.45 * coefficient * x**power
        ax.plot(x, y, **GUIDE_STYLE)
        text = r"$\varepsilon$" if power == 1 else rf"$\varepsilon^{{{power:g}}}$"
        ax.annotate(text, (x[1], y[1]), (3, -3), textcoords="offset points", color="0.3", va="top")
    return [(Line2D([], [], **GUIDE_STYLE), "slope in theory")] if coefficients else []


def draw_collapse_panel(traces: list[Trace], ax: Axes) -> Legend:
    """Draw a color for each run and approximation, and a marker for each dimension."""
    dims = sorted({point["dim"] for trace in traces for point in trace.points})
    has_markers = len(dims) <= len(_DIMENSION_MARKERS) and all(trace.fit["dim"] for trace in traces)
    groups = group_traces(traces, lambda trace: (trace.run_name, trace.fit["approx"]))
    merged = [
        replace(group[0], fit=group[0].fit | {"dim": None, "theta0": None}) for group in groups
    ]
    legend: Legend = []
    styled = configure_panel(ax, merged, yscale="log", xlabel=r"$\varepsilon = p/\sqrt{n}$")
    for group, common in zip(groups, styled, strict=True):
        for trace in group:
            marker = _DIMENSION_MARKERS[dims.index(trace.fit["dim"])] if has_markers else "o"
            trace = replace(trace, style=common.style | {"marker": marker})
            x, mean = _compute_epsilon(trace), trace.get_column("mean")
            mean = np.where(mean > 0, mean, np.nan)
            trace.draw_line(ax, x, mean)
            trace.draw_points(ax, x, mean, trace.get_column("mcse"), trace.is_included)
        legend.append((Line2D([], [], **drop_marker(common.style)), common.label))
    for dim, marker in zip(dims if has_markers else (), _DIMENSION_MARKERS, strict=False):
        legend.append(
            (Line2D([], [], linestyle="none", marker=marker, color="0.3"), f"$p$ = {dim}")
        )
    legend += _draw_guides(ax, groups)
    return legend + create_hollow_legend([trace.is_included for trace in traces])
