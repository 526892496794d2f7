"""Panels of local slopes, compensated means, coverage, contraction, equivalence and dimension."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..analysis.envelope import compute_envelope
from ..core.typing import Array
from ..core.values import format_value
from ..results.serialization import as_float, extract_curve_key
from .layout import Legend
from .rates import draw_limits, format_envelope, format_power
from .style import GUIDE_STYLE, escape_mathtext
from .traces import Trace, configure_panel, create_hollow_legend, group_traces

_MAX_DIMENSION_TICKS = 8


def _draw_series(
    ax: Axes, trace: Trace, x: Array, y: Array, error: Array, is_filled: Array | None = None
) -> Line2D:
    """Draw points joined by a line. By default the markers of excluded points are hollow."""
    trace.draw_line(ax, x, y)
    return trace.draw_points(ax, x, y, error, trace.is_included if is_filled is None else is_filled)


def _create_exclusion_legend(traces: list[Trace]) -> Legend:
    return create_hollow_legend([trace.is_included for trace in traces])


def _get_positive_series(trace: Trace) -> tuple[Array, Array, Array]:
    """Return n, the means and their errors, with NaN for a mean ≤ 0 or at the numerical floor."""
    n, mean, error = map(trace.get_column, ("n", "mean", "mcse"))
    is_above_floor = [point["excluded"] != "floor" for point in trace.points]
    return n, np.where((mean > 0) & is_above_floor, mean, np.nan), error


def draw_slopes_panel(traces: list[Trace], ax: Axes) -> Legend:
    """Plot the slope of log mean against log n between each pair of consecutive sizes."""
    legend: Legend = []
    for trace in configure_panel(ax, traces, ylabel=f"local slope of {traces[0].metric_label}"):
        n, mean, error = _get_positive_series(trace)
        log_steps, relative_error = np.diff(np.log(n)), error / mean
        slopes = np.diff(np.log(mean)) / log_steps
        slope_errors = np.hypot(relative_error[1:], relative_error[:-1]) / log_steps
        is_filled = trace.is_included[1:] & trace.is_included[:-1]
        handle = _draw_series(ax, trace, np.sqrt(n[1:] * n[:-1]), slopes, slope_errors, is_filled)
        legend.append((handle, trace.label))
    theory_slopes = sorted({trace.fit["theory"] for trace in traces} - {None})
    guides = [(ax.axhline(slope, **GUIDE_STYLE), "slope in theory") for slope in theory_slopes]
    return [*legend, *guides[:1], *_create_exclusion_legend(traces)]


def draw_compensated_panel(traces: list[Trace], ax: Axes, use_envelope: bool = False) -> Legend:
    """Plot the means divided by their theoretical power of n, or by the envelope."""
    ylabel = f"{traces[0].metric_label} over its {'envelope' if use_envelope else 'claimed rate'}"
    legend: Legend = []
    for trace in configure_panel(ax, traces, yscale="log", ylabel=ylabel):
        n, mean, error = _get_positive_series(trace)
        if use_envelope:
            divisor = compute_envelope(np.where(n > 1, n, np.nan), trace.fit["dim"])
            formula = format_envelope(trace.fit["dim"])
        else:
            divisor, formula = n ** trace.fit["theory"], format_power(trace.fit["theory"])
        handle = _draw_series(ax, trace, n, mean / divisor, error / divisor)
        legend.append((handle, f"{trace.label}, over ${formula}$"))
    return legend + _create_exclusion_legend(traces)


def draw_coverage_panel(traces: list[Trace], ax: Axes) -> Legend:
    """Plot frequencies, with the 95% binomial band around their limit."""
    legend: Legend = []
    bands = {}
    for trace in configure_panel(ax, traces):
        n, mean, replicate_counts = map(trace.get_column, ("n", "mean", "replicates"))
        legend.append((_draw_series(ax, trace, n, mean, 0 * n, np.ones(len(n), bool)), trace.label))
        if trace.points[0]["replicates"] and (limit := trace.fit["limit"]) is not None:
            half_width = 1.96 * np.sqrt(limit * (1 - limit) / np.maximum(replicate_counts, 1))
            bands[limit, trace.run_name] = n, limit - half_width, limit + half_width
    for n, lower, upper in bands.values():
        ax.fill_between(n, lower, upper, color="0.88", linewidth=0, zorder=0)
    legend += draw_limits(ax, traces)
    return [*legend, (Patch(color="0.88"), "95% Monte Carlo band")] if bands else legend


def draw_contraction_panel(traces: list[Trace], ax: Axes) -> Legend:
    """Plot posterior masses on a linear scale, with their limits in the legend."""
    legend: Legend = []
    for trace in configure_panel(ax, traces, ylim=(-0.03, 1.03)):
        handle = _draw_series(ax, trace, *map(trace.get_column, ("n", "mean", "mcse")))
        limit = trace.fit["limit"]
        suffix = "" if limit is None else f": tends\u00a0to\u00a0{as_float(limit):.3g}"
        legend.append((handle, trace.label + suffix))
    return legend + _create_exclusion_legend(traces)


def _get_final_mean(trace: Trace) -> float:
    return np.nan_to_num(trace.get_column("mean")[trace.is_included][-1:]).sum()


def draw_equivalence_panel(traces: list[Trace], ax: Axes, match: str | None = None) -> Legend:
    """Plot the size needed for the error of `match`, by default the smallest at the last size."""
    candidates = [trace for trace in traces if trace.is_included.any()] or traces
    match = match or min(candidates, key=_get_final_mean).fit["approx"]
    xlabel = f"sample size $n$ of {escape_mathtext(match)}"
    ylabel = "sample size needed for the same error"
    legend: Legend = []
    masks = []
    for trace in configure_panel(ax, traces, yscale="log", xlabel=xlabel, ylabel=ylabel):
        rows = trace.record.find_equivalent_sizes(match, trace.record.study["n"])
        rows = [row for row in rows if extract_curve_key(row) == extract_curve_key(trace.fit)]
        rows = [row for row in rows if row["how"] in ("interpolated", "extrapolated")]
        if trace.fit["approx"] != match:
            n, needed = (np.array([row[name] for row in rows], float) for name in ("n", "needs"))
            masks.append(np.array([row["how"] == "interpolated" for row in rows], bool))
            handle = _draw_series(ax, trace, n, needed, 0 * n, masks[-1])
            legend.append((handle, trace.label if rows else f"{trace.label}: none found"))
    n = traces[0].get_column("n")
    legend.append((ax.plot(n, n, **GUIDE_STYLE)[0], "the same size"))
    return legend + create_hollow_legend(masks, "extrapolated")


def draw_dimension_panel(traces: list[Trace], ax: Axes, n: int | None) -> Legend:
    """Plot the means against p, at the sample size `n`, or for None along the study's rule."""
    dimensions = sorted({point["dim"] for trace in traces for point in trace.points})
    traces = sorted(traces, key=lambda trace: trace.points[0]["dim"])
    merged_traces = []
    for group in group_traces(traces, lambda trace: (trace.run_name, trace.fit["approx"])):
        points = [point for trace in group for point in trace.points if n in (None, point["n"])]
        fit = group[0].fit | {"dim": None, "theta0": None}
        merged_traces.append(replace(group[0], fit=fit, points=points))
    legend: Legend = []
    for trace in configure_panel(
        ax, merged_traces, yscale="log", xlabel="number of parameters $p$"
    ):
        handle = _draw_series(ax, trace, *map(trace.get_column, ("dim", "mean", "mcse")))
        legend.append((handle, trace.label))
    if n is not None:
        ax.set_title(f"{ax.get_title()}, $n$ = {format_value(n) if n > 1e6 else format(n, ',')}")
    if len(dimensions) <= _MAX_DIMENSION_TICKS:
        ax.set_xticks(dimensions, list(map(str, dimensions)))
        ax.set_xticks([], minor=True)
    return legend + _create_exclusion_legend(merged_traces)
