"""`plot`: a figure of results, or of their output directories."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeAlias

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.errors import InputError, lookup_name
from ..core.typing import StrPath
from ..core.values import format_value
from ..parsing.values import parse_sweep, split_list
from ..plotting import figures
from ..plotting.layout import Panel, draw_panels, draw_single_panel
from ..plotting.style import FILE_FORMATS, SIZES, StyledFigure, apply_style, render_figure
from ..plotting.traces import Trace, build_traces
from ..results.density_grids import DensityGrids
from ..results.study_record import StudyRecord
from ..storage.atomic_files import parse_suffix, write_file
from ..storage.comparison_store import load_density_grids
from ..storage.study_store import load_study_record


class SupportsDensityGrids(Protocol):
    """A result of `compare`, whose class cannot be imported here without importing Numba."""

    @property
    def density_grids(self) -> DensityGrids: ...


Plottable: TypeAlias = StudyRecord | SupportsDensityGrids | DensityGrids | StrPath


def _open_run(run: object) -> StudyRecord | DensityGrids:
    if isinstance(run, str | os.PathLike):
        return load_density_grids(run) or load_study_record(run)
    if isinstance(data := getattr(run, "density_grids", run), StudyRecord | DensityGrids):
        return data
    problem = f"expected a directory, or a result of rates or compare; got {type(run).__name__}"
    raise InputError("runs", None, problem)


def _choose_run_names(records: list[StudyRecord], label: str | Sequence[str] | None) -> list[str]:
    """Return `label`, or else the first distinct ones of: model names, directory names, numbers."""
    if label is not None:
        if len(names := [label] if isinstance(label, str) else list(label)) != len(records):
            raise InputError("label", label, f"give one for each of the {len(records)} runs")
        return names
    if len(records) == 1:
        return [""]
    directories = [record.output_directory for record in records]
    directory_names = [directory.resolve().name if directory else "" for directory in directories]
    for names in ([record.study["model"] for record in records], directory_names):
        if len(set(names)) == len(records) and all(names):
            return names
    return [f"run {index + 1}" for index in range(len(records))]


def _select_traces(traces: list[Trace], option: str, names: list[str]) -> list[Trace]:
    """Return the traces whose `option`, "metric" or "marginal", has one of `names`."""
    trace_names = [format_value(trace.fit[option] or "joint") for trace in traces]
    for name in names:
        lookup_name(option, name, dict.fromkeys(trace_names))
    return [trace for trace, name in zip(traces, trace_names, strict=True) if name in names]


def _split_names(value: object) -> list[str]:
    return list(map(str, split_list(value)))


def _build_density_panels(grids: DensityGrids, marginal: object) -> list[Panel]:
    if marginal is None:
        return figures.build_density_panels(grids)
    items = parse_sweep("marginal", marginal, None)
    names = [[str(item)] if item in grids.parameters else _split_names(item) for item in items]
    return figures.build_density_panels(grids, names)


def plot(
    runs: Plottable | Sequence[Plottable],
    kind: str | None = None,
    *,
    metric: str | Sequence[str] | None = None,
    marginal: str | Sequence[str] | None = None,
    match: str | None = None,
    width: str = "double",
    panels: bool = False,
    label: str | Sequence[str] | None = None,
    ax: Axes | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
) -> Figure:
    """Draw a figure of one or more results. docs/figures.md shows each kind.

    Parameters
    ----------
    runs : result, path, or list of these
        Results of `rates`, or results of `compare`, or their output directories.
    kind : str, optional
        For studies: "rates" (the default), "slopes", "compensated", "envelope", "coverage",
        "contraction", "equivalence", "dimension" or "collapse". For comparisons: "densities".
    metric : str or list of str, optional
        The metrics to draw. By default, all that `kind` can show.
    marginal : str or list of str, optional
        The marginals to draw: a parameter name, a pair such as "a,b", or "joint" for a study.
    match : str, optional
        The reference approximation of "equivalence". By default, the most accurate one.
    width : {"double", "single", "slide"}
        The printed width: 6.9, 3.35 or 12 inches.
    panels : bool
        Draw several runs side by side instead of overlaying them.
    label : str or list of str, optional
        The name of each run. By default, the name of its model or its directory.
    ax : matplotlib.axes.Axes, optional
        Existing axes to draw on. The selection must then give a single panel.
    out : path, optional
        A .pdf, .svg or .png file to write. Not used with `ax`.
    overwrite : bool
        Replace `out` if it exists with different content.

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    InputError
        If a run cannot be read, has no data for `kind`, or gives too many panels.

    Examples
    --------
    >>> import bvmbench as bb
    >>> result = bb.rates("poisson", approx="laplace", n=[10, 100], replicates=20)
    >>> bb.plot(result, "slopes").axes[0].get_xlabel()
    'sample size $n$'
    """
    opened_runs = list(map(_open_run, runs if isinstance(runs, list | tuple) else [runs]))
    records = [run for run in opened_runs if isinstance(run, StudyRecord)]
    comparisons = [run for run in opened_runs if isinstance(run, DensityGrids)]
    size = lookup_name("width", width, SIZES)
    kind = kind or ("rates" if records else "densities")
    lookup_name("kind", kind, dict.fromkeys([*figures.FIGURE_KINDS, "densities"]))
    command, other_runs = ("compare", records) if kind == "densities" else ("rates", comparisons)
    if other_runs or not opened_runs:
        raise InputError("kind", kind, f"this figure needs results of {command} only")
    if records:
        traces = build_traces(records, _choose_run_names(records, label))
        if marginal is not None:
            traces = _select_traces(
                traces, "marginal", list(map(str, parse_sweep("marginal", marginal, None)))
            )
        if metric is not None:
            traces = _select_traces(traces, "metric", _split_names(metric))
        selection = figures.build_study_panels(
            traces, kind, separate_runs=panels, merge_settings=ax is not None, match=match
        )
        is_triple = kind == "coverage" and len(selection) == 3 and size.max_columns > 1
        column_count = 3 if is_triple else None
    else:
        selection = [p for grids in comparisons for p in _build_density_panels(grids, marginal)]
        column_count = figures.count_density_columns(len(selection), size)
    if len(selection) > (max_count := figures.MAX_PANELS if ax is None else 1):
        problem = f"the selection has {len(selection)} panels, and the limit is {max_count}"
        advice = "choose a metric or a marginal"
        raise InputError("metric", None, f"{problem}{' with ax' if ax else ''}; {advice}")
    if ax is not None:
        draw_single_panel(ax, selection[0])
        return ax.figure.figure
    drawn_figures = []

    def draw_figure(figure: Figure) -> None:
        draw_panels(figure, selection, size, column_count)
        drawn_figures.append(figure)

    if out is None:
        import matplotlib.pyplot as plt

        plt.get_backend()  # Resolve the backend first: apply_style restores rcParams on exit.
        with apply_style(size):
            draw_figure(plt.figure(FigureClass=StyledFigure, layout="constrained"))
    else:
        suffix = parse_suffix(out, FILE_FORMATS)
        (content,) = render_figure("figure", draw_figure, [suffix], size).values()
        write_file(Path(out), content, overwrite)
    return drawn_figures[0]
