"""The figure of a claim. This module imports Matplotlib, so it is loaded only for `out`."""

from functools import partial

from ..api.comparison import Comparison
from ..plotting.claims import draw_theory_panel
from ..plotting.figures import build_density_panels, build_study_panels
from ..plotting.layout import Panel, draw_panels
from ..plotting.style import SIZES, render_figure
from ..plotting.traces import build_traces
from .context import PanelSource, TheoryPanel


def _build_panels(source: PanelSource) -> list[Panel]:
    if isinstance(source, TheoryPanel):
        return [partial(draw_theory_panel, *source)]
    if isinstance(source, Comparison):
        return build_density_panels(source.density_grids)
    kind = "collapse" if source.scaling else "rates"
    return build_study_panels(build_traces([source], [""]), kind, merge_settings=True)


def render_claim_figure(name: str, sources: list[PanelSource]) -> dict[str, bytes]:
    """Return the contents of the files `name`.pdf and `name`.png, by file name."""
    panels = [panel for source in sources for panel in _build_panels(source)]
    return render_figure(name, lambda figure: draw_panels(figure, panels, SIZES["double"]))
