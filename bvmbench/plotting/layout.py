"""Layout of panels at a fixed printed width, with measured space for titles and legends.

Lengths are in inches and font sizes in points, unless stated otherwise.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.gridspec import GridSpec
from matplotlib.textpath import text_to_path

from .style import DEFAULT_SIZE, FigureSize

Legend = list[tuple[Artist, str]]  # Handles and their labels.
Panel = Callable[[Axes], Legend]  # Draws on the axes, and returns the legend entries.

_HANDLE_WIDTH_EM, _COLUMN_GAP_EM, _LINE_HEIGHT_EM = 3.8, 1.2, 1.22
# A word of at most 32 tokens. A $...$ formula is one token, so that it is never broken.
_WORD_PATTERN = re.compile(r"(?:(?<!\\)\$[^$]*\$|\\\$|[^ \n$]){1,32}[ \n]*")


def _measure_width(text: str, font_size: float) -> float:
    """Return the width of the longest line of `text`, with a margin of 4%."""
    measure, font = text_to_path.get_text_width_height_descent, FontProperties(size=font_size)
    return max(measure(line, font, is_math_text(line))[0] for line in text.split("\n")) / 72 * 1.04


def _wrap_text(text: str, max_width: float, font_size: float) -> str:
    if _measure_width(text, font_size) <= max_width:
        return text
    lines = [""]
    for word in _WORD_PATTERN.findall(text):
        if lines[-1] and _measure_width((lines[-1] + word).strip(), font_size) > max_width:
            lines.append("")
        lines[-1] += word
    return "\n".join(line.strip() for line in lines)


def _fit_legend(legend: Legend, max_width: float, max_columns: int) -> tuple[dict[str, Any], float]:
    """Return the keywords of `Axes.legend` that fit a nonempty `legend`, and its height."""
    font_size = mpl.rcParams["legend.fontsize"]
    em = font_size / 72
    max_label_width = max_width - (_HANDLE_WIDTH_EM + 0.8) * em
    labels = [_wrap_text(label, max_label_width, font_size) for _, label in legend]
    label_width = max(_measure_width(label, font_size) for label in labels)
    column_width = label_width + (_HANDLE_WIDTH_EM + _COLUMN_GAP_EM) * em
    column_count = max(1, min(max_columns, len(labels), int((max_width + 0.4 * em) / column_width)))
    heights = [
        0.5 + _LINE_HEIGHT_EM * (text.count("\n") + 1) + 0.25 * ("$" in text) for text in labels
    ]
    height = em * (
        0.6 + sum(sorted(heights, reverse=True)[: math.ceil(len(labels) / column_count)])
    )
    options = {"handles": [handle for handle, _ in legend], "labels": labels, "ncols": column_count}
    return options | {"columnspacing": _COLUMN_GAP_EM, "borderaxespad": 0}, height


def _simplify_log_ticks(ax: Axes) -> None:
    """Give a logarithmic axis that spans less than a factor of 30 a few plain decimal labels."""
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        if axis.get_scale() == "log" and isinstance(axis.get_major_locator(), ticker.LogLocator):
            axis.set_minor_formatter(ticker.NullFormatter())
            if high < 30 * low:
                locator = (
                    ticker.MaxNLocator(4) if high < 5 * low else ticker.LogLocator(subs=(1, 2, 5))
                )
                axis.set_major_locator(locator)
                axis.set_major_formatter(lambda value, _: f"{value:,.6g}".replace("-", "−"))


def draw_single_panel(ax: Axes, panel: Panel) -> None:
    """Draw `panel` on existing axes, with the legend inside them."""
    legend = panel(ax)
    _simplify_log_ticks(ax)
    if legend:
        ax.legend(*zip(*legend, strict=True))


def draw_panels(
    figure: Figure,
    panels: list[Panel],
    size: FigureSize = DEFAULT_SIZE,
    column_count: int | None = None,
    title: str = "",
) -> None:
    """Draw `panels` in a grid on an empty `figure` with constrained layout, and set its size.

    A single panel in a wide figure has its legend at the side. Otherwise legends are below.
    """
    column_count = column_count or min(len(panels), size.max_columns)
    if has_side_legend := len(panels) == 1 and size.max_columns > 1:
        width_fraction, height = 0.63, 1.15 * size.panel_height
        grid = figure.add_gridspec(1, 2, width_ratios=[width_fraction, 1 - width_fraction])
    else:
        width_fraction = 1 / column_count
        height = size.panel_height * (1.0 if column_count <= size.max_columns else 0.72)
        grid = figure.add_gridspec(2 * math.ceil(len(panels) / column_count), column_count)
    cells = [divmod(index, column_count) for index in range(len(panels))]
    axes = [figure.add_subplot(grid[2 * row, column]) for row, column in cells]
    legends = [panel(ax) for panel, ax in zip(panels, axes, strict=True)]
    font_size = size.font_size
    text_width = size.width * width_fraction - font_size / 9
    for ax in axes:
        _simplify_log_ticks(ax)
        ax.set_title(_wrap_text(ax.get_title(), text_width, font_size))
        ax.set_xlabel(_wrap_text(ax.get_xlabel(), text_width, font_size))
        ax.set_ylabel(_wrap_text(ax.get_ylabel(), height - font_size / 14, font_size))
    height += max(ax.get_title().count("\n") for ax in axes) * font_size * _LINE_HEIGHT_EM / 72
    if has_side_legend:
        figure.set_layout_engine("constrained", rect=(0, 0, width_fraction, 1))
        grid.set_width_ratios([1, 1e-6])  # The legend is outside the layout rectangle.
        if legends[0]:
            legend_width = size.width * (1 - width_fraction) - 0.08
            options, legend_height = _fit_legend(legends[0], legend_width, 1)
            figure.legend(**options, loc="center left", bbox_to_anchor=(width_fraction, 0.53))
            height = max(height, legend_height + 0.3)
    else:
        height = _draw_legends_below(figure, grid, legends, size.width, height)
    if title:
        figure.suptitle(title, x=0.5)
    figure.set_size_inches(size.width, height + bool(title) * font_size / 36)


def _draw_legends_below(
    figure: Figure, grid: GridSpec, legends: list[Legend], width: float, panel_height: float
) -> float:
    """Draw the legends in the odd rows of `grid`, and return the height of the figure.

    If all panels have the same legend, it is drawn once, across the last row.
    """
    row_count, column_count = grid.nrows // 2, grid.ncols
    if len({tuple(label for _, label in legend) for legend in legends if legend}) == 1:
        placements = [(grid[-1, :], max(legends, key=len), 0.5)]
        max_width, max_columns = width - 0.08, 4
    else:
        cells = [divmod(index, column_count) for index in range(len(legends))]
        placements = [
            (grid[2 * row + 1, column], legend, (column + 0.5) / column_count)
            for (row, column), legend in zip(cells, legends, strict=True)
            if legend
        ]
        max_width, max_columns = width / column_count - 0.08, 2
    row_heights = [1e-3] * row_count
    for cell, legend, center in placements:
        options, height = _fit_legend(legend, max_width, max_columns)
        row = cell.rowspan.start // 2
        row_heights[row] = max(row_heights[row], height)
        ax = figure.add_subplot(cell)
        ax.set_axis_off()
        transform = mpl.transforms.blended_transform_factory(figure.transFigure, ax.transAxes)
        options |= {
            "loc": "upper center",
            "bbox_to_anchor": (center, 1),
            "bbox_transform": transform,
        }
        ax.legend(**options).set_in_layout(False)
    # Height ratios exclude titles and tick labels. Including them would shrink the legend rows.
    axes_height = panel_height - mpl.rcParams["font.size"] / 14 - 0.2
    grid.set_height_ratios([ratio for height in row_heights for ratio in (axes_height, height)])
    return row_count * (panel_height + 0.1) + sum(row_heights)
