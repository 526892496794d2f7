"""The panel of a marginal: density curves for one parameter, or contours for a pair."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..core.typing import Array
from ..results.density_grids import DensityGrids
from .layout import Legend
from .style import GUIDE_STYLE, drop_marker, escape_mathtext, get_line_styles

_CONTOUR_MASSES = (0.9, 0.5)


def _compute_contour_levels(density: Array, cell_area: float) -> list[float]:
    """Return the level that encloses each of `_CONTOUR_MASSES`, if the grid has that much mass."""
    values = np.sort(np.nan_to_num(density).ravel())[::-1]
    indices = np.searchsorted(np.cumsum(values) * cell_area, _CONTOUR_MASSES)
    return sorted({values[index] for index in indices if index < len(values)})


def draw_densities_panel(grids: DensityGrids, marginal: tuple[int, ...], ax: Axes) -> Legend:
    """Draw every distribution of `grids` for the one or two parameter indices `marginal`."""
    grid, densities = grids.grids[marginal], grids.densities[marginal]
    styles = dict(zip(densities, map(drop_marker, get_line_styles(list(densities))), strict=True))
    names = [grids.parameters[index] for index in marginal]
    labels = [r"$\theta$" if name == "theta" else escape_mathtext(name) for name in names]
    theta0 = [grids.theta0[index] for index in marginal] if grids.theta0 else []
    if len(marginal) == 1:
        ax.fill_between(grid[0], densities["posterior"], color="0.92", linewidth=0)
        for name, density in densities.items():
            ax.plot(grid[0], density, **styles[name])
        # A quantile replaces the maximum, so that a pole does not determine the axis limit.
        top = max(np.quantile(np.nan_to_num(density), 0.99) for density in densities.values())
        ax.set(ylabel="density", ylim=(0, 1.08 * top))
        if theta0:
            ax.axvline(theta0[0], **GUIDE_STYLE)
    else:
        cell_area = float(np.prod(grid[:, 1] - grid[:, 0]))
        for name, density in densities.items():
            if levels := _compute_contour_levels(density, cell_area):
                color, linestyle = styles[name]["color"], styles[name]["linestyle"]
                ax.contour(*grid, density.T, levels, colors=[color], linestyles=[linestyle])
        ax.set(ylabel=labels[1], ylim=grid[1, [0, -1]])
        if theta0:
            ax.plot(*theta0, "+", color=GUIDE_STYLE["color"], markersize=8)
    ax.set(xlabel=labels[0], xlim=grid[0, [0, -1]])
    has_long_labels = abs(grid[0]).min() > 3 * np.ptp(grid[0])
    ax.xaxis.set_major_locator(ticker.MaxNLocator(2 if has_long_labels else 4))
    ax.yaxis.set_major_locator(ticker.MaxNLocator(5))
    legend: Legend = [(Line2D([], [], **styles[name]), escape_mathtext(name)) for name in styles]
    if theta0:
        legend.append((Line2D([], [], **GUIDE_STYLE), r"$\theta_0$"))
    if any(len(indices) > 1 for indices in grids.grids):
        legend.append((Line2D([], [], linestyle="none"), "contours hold 50% and 90%"))
    return legend
