"""The kinds of figure, and the panels that each kind has."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..core.errors import InputError, lookup_name
from ..results.density_grids import DensityGrids
from ..results.study_record import StudyRecord
from . import diagnostics
from .densities import draw_densities_panel
from .layout import Legend, Panel, draw_panels
from .rates import draw_rates_panel
from .scaling import draw_collapse_panel
from .style import DEFAULT_SIZE, FigureSize
from .traces import Trace, build_traces, group_traces

MAX_PANELS = 60
_MAX_LISTED_MARGINALS, _WORST_MARGINAL_COUNT = 20, 9


class FigureKind(NamedTuple):
    """A kind of figure. `requirement` describes `accepts_trace` for error messages."""

    draw_panel: Callable[..., Legend]
    accepts_trace: Callable[[Trace], bool]
    requirement: str


def _is_power_law(trace: Trace) -> bool:
    is_mass = trace.fit["metric"] in ("tail", "ball", "log-tail")
    return trace.fit["verdict"] is not None and trace.fit["nominal"] is None and not is_mass


def _has_envelope(trace: Trace) -> bool:
    fit = trace.fit
    is_bounded = (
        fit["dim"] and fit["metric"] == "tv" and fit["approx"] in ("skew-bvm", "skew-modal")
    )
    return bool(is_bounded and fit["window"]) or fit["log_power"] is not None


def _is_distance(trace: Trace) -> bool:
    return trace.fit["metric"] in trace.record.study["distances"]


def _has_equivalence(trace: Trace) -> bool:
    study = trace.record.study
    return _is_distance(trace) and len(study["approx"]) > 1 and "n_rule" not in study


def _has_dimension_sweep(trace: Trace) -> bool:
    is_named_marginal = isinstance(trace.fit["marginal"], list)
    return _is_power_law(trace) and len(trace.record.study["dim"]) > 1 and not is_named_marginal


FIGURE_KINDS = {
    "rates": FigureKind(draw_rates_panel, lambda trace: True, "a study"),
    "slopes": FigureKind(
        diagnostics.draw_slopes_panel,
        lambda trace: _is_power_law(trace) and len(trace.points) > 1,
        "two sizes, and a metric with a rate, such as tv",
    ),
    "compensated": FigureKind(
        diagnostics.draw_compensated_panel,
        lambda trace: trace.fit["theory"] is not None and trace.fit["verdict"] != "exact",
        "a metric with a slope in theory, such as tv",
    ),
    "envelope": FigureKind(
        partial(diagnostics.draw_compensated_panel, use_envelope=True),
        _has_envelope,
        "tv of skew-bvm or skew-modal",
    ),
    "coverage": FigureKind(
        diagnostics.draw_coverage_panel,
        lambda trace: trace.fit["nominal"] is not None,
        "the metric coverage, miss-below or miss-above",
    ),
    "contraction": FigureKind(
        diagnostics.draw_contraction_panel,
        lambda trace: trace.fit["metric"] in ("tail", "ball"),
        "the metric tail or ball",
    ),
    "equivalence": FigureKind(
        diagnostics.draw_equivalence_panel,
        _has_equivalence,
        "a distance for two approximations, at a fixed dimension",
    ),
    "dimension": FigureKind(
        diagnostics.draw_dimension_panel,
        _has_dimension_sweep,
        "a joint metric, all-mean or all-max in several dimensions",
    ),
    "collapse": FigureKind(
        draw_collapse_panel,
        _has_dimension_sweep,
        "a joint metric, all-mean or all-max in several dimensions",
    ),
}
# For these kinds, the options that separate panels. The others vary within a panel.
_PANEL_OPTIONS = {
    "dimension": ("marginal", "prior", "level", "truth"),
    "collapse": ("marginal", "prior", "level", "truth"),
    "contraction": ("approx", "marginal", "theta0", "prior", "truth"),
}


def build_study_panels(
    traces: list[Trace],
    kind: str,
    *,
    separate_runs: bool = False,
    merge_settings: bool = False,
    match: str | None = None,
) -> list[Panel]:
    """Return the panels of the figure `kind`, a key of `FIGURE_KINDS`: one for each metric.

    Parameters
    ----------
    separate_runs : bool
        Give each run its own panels instead of overlaying the runs.
    merge_settings : bool
        Keep all settings in one panel. By default a metric that has several distributions to
        compare gets a panel for each setting.
    match : str, optional
        The reference approximation of the kind "equivalence".
    """
    draw_panel, accepts_trace, requirement = FIGURE_KINDS[kind]
    if not (traces := list(filter(accepts_trace, traces))):
        raise InputError("kind", kind, f"this figure needs {requirement}")

    def get_panel_key(trace: Trace) -> tuple[str, str, str]:
        # Every metric except a distance also has a curve for the posterior itself.
        curve_count = len(trace.record.study["approx"]) + (not _is_distance(trace))
        setting = ""
        if kind in _PANEL_OPTIONS:
            setting = str([trace.fit[name] for name in _PANEL_OPTIONS[kind]])
        elif curve_count > 1 and not merge_settings:
            setting = trace.record.describe_setting(trace.fit)
        return trace.fit["metric"], trace.run_name if separate_runs else "", setting

    groups = group_traces(traces, get_panel_key)
    if kind == "dimension":
        sizes = [group[0].record.study["n"] if group[0].fit["dim"] else [None] for group in groups]
        pairs = zip(groups, sizes, strict=True)
        return [partial(draw_panel, group, n=n) for group, own in pairs for n in own]
    options = {"match": match} if kind == "equivalence" else {}
    return [partial(draw_panel, group, **options) for group in groups]


def _compute_largest_gap(grids: DensityGrids, marginal: tuple[int, ...]) -> float:
    """Return twice the largest total variation from the posterior, on the grid of `marginal`."""
    densities = np.nan_to_num(list(grids.densities[marginal].values()))
    posterior = np.nan_to_num(grids.densities[marginal]["posterior"])
    gaps = abs(densities - posterior).reshape(len(densities), -1).sum(axis=1)
    return float(gaps.max() / (posterior.sum() or 1.0))


def build_density_panels(grids: DensityGrids, names: list[list[str]] | None = None) -> list[Panel]:
    """Return a panel for each list of parameter `names`, or by default for every marginal.

    Of many marginals, the default is those on which an approximation errs most, the worst first.
    """
    marginals = list(grids.grids)
    if names is None and len(marginals) > _MAX_LISTED_MARGINALS:
        marginals.sort(key=partial(_compute_largest_gap, grids), reverse=True)
        del marginals[_WORST_MARGINAL_COUNT:]
    if names is not None:
        indices = {name: index for index, name in enumerate(grids.parameters)}
        marginals = [
            tuple(sorted(lookup_name("marginal", name, indices) for name in group))
            for group in names
        ]
        if not set(marginals) <= set(grids.grids):
            problem = "name one parameter, or a pair in a model with at most five"
            raise InputError("marginal", names, problem)
    return [partial(draw_densities_panel, grids, marginal) for marginal in marginals]


def list_study_figures(record: StudyRecord) -> list[str]:
    """Return the kinds of figure in the output directory of `record`."""
    has_collapse = record.scaling and any(map(_has_dimension_sweep, build_traces([record], [""])))
    return ["rates", "collapse"] if has_collapse else ["rates"]


def draw_study_figure(record: StudyRecord, kind: str, figure: Figure) -> None:
    """Draw the figure `kind` of a study's output directory."""
    panels = build_study_panels(build_traces([record], [""]), kind)
    title = f"The first {MAX_PANELS} of {len(panels)} panels" if len(panels) > MAX_PANELS else ""
    draw_panels(figure, panels[:MAX_PANELS], title=title)


def count_density_columns(panel_count: int, size: FigureSize = DEFAULT_SIZE) -> int:
    """Allow one more column than `size` does, except in a narrow figure or a 2 × 2 grid."""
    return min(panel_count, size.max_columns + (size.max_columns > 1 and panel_count != 4))


def draw_densities(grids: DensityGrids, figure: Figure) -> None:
    """Draw the figure of a comparison's output directory."""
    panels = build_density_panels(grids)
    total = len(grids.grids)
    title = f"The {len(panels)} of {total} marginals with the largest errors" * (
        len(panels) < total
    )
    draw_panels(figure, panels, column_count=count_density_columns(len(panels)), title=title)
