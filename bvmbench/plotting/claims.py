"""The panel of a claim's figure that compares measured values with theory."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .layout import Legend
from .style import GUIDE_STYLE, SAMPLE_SIZE_LABEL, get_graded_styles


def draw_theory_panel(
    n: ArrayLike,
    measured: Mapping[str, ArrayLike],
    theory: Mapping[str, ArrayLike],
    axes_options: Mapping[str, object],
    ax: Axes,
) -> Legend:
    """Plot the `measured` curves and up to three `theory` curves, by label, against `n`.

    `axes_options` are keywords of `Axes.set`.
    """
    legend: Legend = []
    for label, style in zip(measured, get_graded_styles(len(measured)), strict=True):
        style |= {"linestyle": ":", "linewidth": 0.6}
        legend.append((ax.plot(n, measured[label], **style)[0], label))
    for label, linestyle in zip(theory, ("-", "--", ":"), strict=False):
        legend.append((ax.plot(n, theory[label], linestyle, **GUIDE_STYLE)[0], label))
    ax.set(**{"xscale": "log", "xlabel": SAMPLE_SIZE_LABEL, **axes_options})
    return legend
