"""`Trace`, one curve of a study in a figure: its label, style, markers and error band."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..core.typing import Array, Row
from ..core.values import format_value
from ..results.serialization import as_float
from ..results.study_record import StudyRecord
from .layout import Legend
from .style import (
    SAMPLE_SIZE_LABEL,
    LineStyle,
    drop_marker,
    escape_mathtext,
    get_graded_styles,
    get_line_styles,
)

_METRIC_LABELS = {
    "tv": "mean total variation distance",
    "hellinger": "mean Hellinger distance",
    "kl": "mean Kullback–Leibler divergence",
    "kolmogorov": "mean Kolmogorov distance",
    "wasserstein": "mean Wasserstein distance",
    "tail": "mean mass outside the ball",
    "log-tail": "mean log of the mass outside the ball",
    "ball": "mean mass inside the ball",
    "contraction": "mean contraction radius",
    "lower": "mean lower credible bound",
    "upper": "mean upper credible bound",
    "width": "mean width of the interval",
    "mean": "mean of the distribution's mean",
    "mean-gap": "mean distance from the mean to the MLE",
    "mean-error": "mean error of the mean",
    "covariance-error": "mean error of the covariance",
    "predictive-error": "mean error of the predictions",
    "coverage": "coverage",
    "miss-below": r"P($\theta_0$ below the interval)",
    "miss-above": r"P($\theta_0$ above the interval)",
}
_LABELED_OPTIONS = ("theta0", "dim", "prior", "truth", "radius", "level", "marginal")
_OPTION_SYMBOLS = {"theta0": r"$\theta_0$ =", "dim": "$p$ ="}


@dataclass(frozen=True)
class Trace:
    """One curve of `record`.

    Attributes
    ----------
    run_name : str
        The name of `record` in a figure of several runs, and otherwise empty.
    fit, points : dict, list of dict
        The curve's row of `record.slopes`, and its rows of `record.summary`.
    label, style : str, dict
        Set by `configure_panel`, because they depend on the other traces of the panel.
    """

    record: StudyRecord
    run_name: str
    fit: Row
    points: list[Row]
    label: str = ""
    style: LineStyle = field(default_factory=dict)

    def get_column(self, name: str) -> Array:
        """Return the field `name` of `points` as floats, with NaN for non-finite values."""
        column = np.array([as_float(point[name]) for point in self.points])
        return np.where(np.isfinite(column), column, np.nan)

    @property
    def is_included(self) -> Array:
        """For each point, whether no exclusion applies."""
        return np.array([point["excluded"] is None for point in self.points])

    @property
    def metric_label(self) -> str:
        return _METRIC_LABELS.get(self.fit["metric"], f"mean {self.fit['metric']}")

    def format_label_parts(self) -> dict[str, str]:
        """Return the text of every setting that can distinguish traces, by option name."""
        fit, model = self.fit, self.record.study["model"]
        names = {"run": self.run_name, "model": model, "approx": fit["approx"]}
        parts = {option: escape_mathtext(name) for option, name in names.items()}
        if rule := self.record.study.get("n_rule"):
            parts["n"] = "$n$ = " + escape_mathtext(rule.replace("**", "^"))
        for option in _LABELED_OPTIONS:
            if fit[option] is not None:
                value = escape_mathtext(format_value(fit[option]))
                parts[option] = f"{_OPTION_SYMBOLS.get(option, option)} {value}"
        if (fit["truth"] or fit["dim"] != 1) and "theta0" not in self.record.varied_options:
            parts.pop("theta0", None)
        return parts

    def draw_line(self, ax: Axes, x: Array, y: Array) -> None:
        ax.plot(x, y, **drop_marker(self.style))

    def draw_points(self, ax: Axes, x: Array, y: Array, error: Array, is_filled: Array) -> Line2D:
        """Draw markers in the band `y ± 1.96 error`, and return a legend handle.

        A marker is hollow where `is_filled` is false. All arrays have one entry for each point.
        """
        lower = np.maximum(y - 1.96 * error, y / 10 if ax.get_yscale() == "log" else -np.inf)
        color = self.style["color"]
        ax.fill_between(x, lower, y + 1.96 * error, color=color, alpha=0.22, linewidth=0)
        marker_style: LineStyle = self.style | {"linestyle": "none", "zorder": 3}
        ax.plot(x[is_filled], y[is_filled], **marker_style)
        marker_style |= {"markerfacecolor": "white", "fillstyle": "full"}
        ax.plot(x[~is_filled], y[~is_filled], **marker_style)
        return Line2D([], [], **self.style)


def build_traces(records: Sequence[StudyRecord], run_names: Sequence[str]) -> list[Trace]:
    """Return a trace for each curve of each of `records`."""
    runs = zip(records, run_names, strict=True)
    return [Trace(record, name, *curve) for record, name in runs for curve in record.list_curves()]


def group_traces(traces: list[Trace], get_key: Callable[[Trace], Hashable]) -> list[list[Trace]]:
    groups: dict[Hashable, list[Trace]] = {}
    for trace in traces:
        groups.setdefault(get_key(trace), []).append(trace)
    return list(groups.values())


def configure_panel(ax: Axes, traces: list[Trace], **axes_options: object) -> list[Trace]:
    """Set the title and axes of a panel, and return `traces` with labels and styles.

    Settings that all traces share form the title, and those that differ form the labels. The axes
    show the metric against log n, unless `axes_options`, keywords of `Axes.set`, override that.
    """
    first, label_parts = traces[0], [trace.format_label_parts() for trace in traces]
    options = list(dict.fromkeys(option for parts in label_parts for option in parts))
    varying = [name for name in options if len({parts.get(name) for parts in label_parts}) > 1]
    title_options = {"run", "model", "n", "theta0", "truth", "marginal", "radius"}
    title_options.update(first.record.varied_options, ["dim"] * (first.fit["dim"] != 1))
    if varying and "approx" not in varying:
        title_options.add("approx")
        styles = get_graded_styles(len(traces))
    else:
        styles = get_line_styles([trace.fit["approx"] for trace in traces])
    shared = [label_parts[0][name] for name in options if name in title_options - set(varying)]
    title = ", ".join(dict.fromkeys(filter(None, shared)))
    defaults = {"xscale": "log", "xlabel": SAMPLE_SIZE_LABEL, "ylabel": first.metric_label}
    ax.set(title=title, **defaults | axes_options)
    if "run" in varying:  # The name of a run stands for the settings that are fixed within it.
        label_options = {"run", "approx", "marginal", *first.record.varied_options}
        varying = [name for name in varying if name in label_options]
    styled_traces = []
    for trace, parts, style in zip(traces, label_parts, styles, strict=True):
        label = ", ".join(parts[name] for name in varying or ["approx"] if name in parts)
        styled_traces.append(replace(trace, label=label, style=style))
    return styled_traces


def create_hollow_legend(is_filled: Sequence[Array], label: str = "left out of the fit") -> Legend:
    """Return the legend entry of hollow markers, if a mask in `is_filled` has a false element."""
    handle = Line2D([], [], linestyle="none", marker="o", color="0.3", markerfacecolor="white")
    return [] if all(mask.all() for mask in is_filled) else [(handle, label)]
