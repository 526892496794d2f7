"""The panel of means against n, with error bands, fitted lines, theory guides and the envelope."""

from fractions import Fraction

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..analysis.envelope import compute_envelope
from ..core.typing import Array, Row
from .layout import Legend
from .style import GUIDE_STYLE
from .traces import Trace, configure_panel, create_hollow_legend


def format_power(slope: float) -> str:
    """Return n^slope as mathtext, without dollar signs."""
    return f"n^{{{Fraction(slope).limit_denominator(100)}}}"


def format_envelope(dimension: int) -> str:
    """Return the envelope (log n)^(dimension/2 + 3)/n as mathtext, without dollar signs."""
    return rf"(\log n)^{{{Fraction(dimension + 6, 2)}}}/n"


def _has_slope(fit: Row) -> bool:
    return fit["slope"] is not None and fit["verdict"] != "inconclusive"


def _format_slope_or_verdict(fit: Row) -> str:
    if not _has_slope(fit):
        return fit["verdict"] or ""
    half_width = max((fit["high"] - fit["low"]) / 2, 0.001)
    return f"{fit['slope']:z.3f}\u00a0±\u00a0{half_width:.3f}".replace("-", "−")


def _choose_y_scale(traces: list[Trace]) -> str:
    fit = traces[0].fit
    if fit["verdict"] is None or fit["nominal"] is not None or fit["metric"] == "ball":
        return "linear"
    if fit["metric"] == "log-tail":
        return "symlog"
    return "log" if any((trace.get_column("mean") > 0).any() for trace in traces) else "linear"


def _get_fit_mask(trace: Trace) -> Array:
    """Return, for each point, whether it is included and inside the window of the fit."""
    is_power_law = _has_slope(trace.fit) and trace.fit["nominal"] is None
    min_size = trace.fit["window"][0] if is_power_law else 0
    return trace.is_included & (trace.get_column("n") >= min_size)


def _draw_curve(ax: Axes, trace: Trace, show_exact: bool) -> tuple[Line2D, str]:
    """Draw the means and their line. An `exact` curve, which is rounding error, may be hidden."""
    fit, is_logarithmic = trace.fit, ax.get_yscale() == "log"
    n, mean, error = map(trace.get_column, ("n", "mean", "mcse"))
    if is_logarithmic:
        mean = np.where((mean > 0) & (show_exact | (fit["verdict"] != "exact")), mean, np.nan)
    if is_logarithmic and _has_slope(fit):
        window = np.array(fit["window"], dtype=float)
        trace.draw_line(ax, window, np.exp(fit["intercept"] + fit["slope"] * np.log(window)))
    else:
        trace.draw_line(ax, n, mean)
    handle = trace.draw_points(ax, n, mean, error, _get_fit_mask(trace))
    return handle, ": ".join(filter(None, [trace.label, _format_slope_or_verdict(fit)]))


def _draw_theory_slopes(ax: Axes, traces: list[Trace]) -> Legend:
    """Draw a guide for each theoretical slope, below the lowest curve that should have it."""
    endpoints: dict[float, tuple[float, float]] = {}
    for trace in traces:
        points = [point for point in trace.points if point["excluded"] is None]
        if (slope := trace.fit["theory"]) is not None and len(points) > 1:
            endpoint = points[-1]["mean"], points[-1]["n"]
            endpoints[slope] = min(endpoint, endpoints.get(slope, endpoint))
    first_size = min(trace.points[0]["n"] for trace in traces)
    log_range = np.diff(np.log(ax.get_ylim()))[0]
    for slope, (mean, last_size) in endpoints.items():
        n = np.geomspace(last_size * (first_size / last_size) ** 0.25, last_size, 5)
        guide = mean * (n / last_size) ** slope * np.exp(-0.04 * log_range)
        ax.plot(n, guide, **GUIDE_STYLE)
        text, position = f"${format_power(slope)}$", (n[-1], guide[-1])
        ax.annotate(text, position, (3, 0), textcoords="offset points", va="center", color="0.3")
    return [(Line2D([], [], **GUIDE_STYLE), "slope in theory")] if endpoints else []


def _draw_envelope(ax: Axes, traces: list[Trace], sizes: list[int]) -> Legend:
    dimensions = {trace.fit["dim"] for trace in traces if trace.fit["envelope_holds"] is not None}
    # For more than five parameters the envelope is far above 1.
    if len(dimensions) != 1 or max(sizes) <= 3 or (dimension := dimensions.pop()) > 5:
        return []
    n = np.geomspace(max(min(sizes), 3), max(sizes), 100)
    (line,) = ax.plot(n, compute_envelope(n, dimension), ":", **GUIDE_STYLE)
    return [(line, f"${format_envelope(dimension)}$")]


def draw_limits(ax: Axes, traces: list[Trace]) -> Legend:
    """Draw the nominal levels, and each verified or estimated limit that differs from them."""
    fits = [trace.fit for trace in traces if trace.fit["nominal"] is not None]
    nominal_levels = {fit["nominal"] for fit in fits}
    limits = {fit["limit"] for fit in fits} - nominal_levels - {None}
    lines = {}
    for level in [*sorted(nominal_levels), *sorted(limits)]:
        label, linestyle = ("limit", "--") if level in limits else ("nominal value", "-")
        lines[label] = ax.axhline(level, linestyle=linestyle, **GUIDE_STYLE)
    return [(line, label) for label, line in lines.items()]


def draw_rates_panel(traces: list[Trace], ax: Axes) -> Legend:
    traces = configure_panel(ax, traces, yscale=_choose_y_scale(traces))
    sizes = [point["n"] for trace in traces for point in trace.points]
    margin = max(max(sizes) / min(sizes), 2) ** 0.04
    ax.set_xlim(min(sizes) / margin, max(sizes) * margin)
    are_all_exact = all(trace.fit["verdict"] == "exact" for trace in traces)
    legend: Legend = [_draw_curve(ax, trace, are_all_exact) for trace in traces]
    legend += draw_limits(ax, traces)
    if ax.get_yscale() == "log":
        legend += _draw_theory_slopes(ax, traces) + _draw_envelope(ax, traces, sizes)
        ax.autoscale(axis="y")
        # Clip an exponentially decaying curve, which would compress all the others.
        if ax.get_ylim()[0] < 1e-32 and ax.get_ylim()[1] > 1e-16:
            ax.set_ylim(1e-32, 10 * np.nanmax(ax.dataLim.y1))
    if ax.get_yscale() == "symlog":
        ax.set_ylim(top=0.1)
    return legend + create_hollow_legend(list(map(_get_fit_mask, traces)))
