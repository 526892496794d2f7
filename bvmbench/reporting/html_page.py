"""A self-contained HTML report: heading, embedded figures, tables and the command to rerun."""

import base64
from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from ..core.typing import Row
from ..plotting.figures import FIGURE_KINDS, MAX_PANELS, build_study_panels, draw_densities
from ..plotting.layout import draw_panels
from ..plotting.style import render_figure
from ..plotting.traces import build_traces
from ..results.density_grids import DensityGrids
from ..results.study_record import StudyRecord
from .command_line import format_comparison_command, format_study_command
from .markup import escape_html, to_html
from .tables import build_comparison_tables, build_study_tables

_STYLE_SHEET = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem;
  color: #1a1a1a; background: #fff; overflow-wrap: break-word; }
img { width: 100%; } figure { margin: 1.5rem 0; } figcaption, small { color: #555; }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: 1.5rem 0 .5rem;
  font-variant-numeric: tabular-nums; }
caption { text-align: left; font-weight: 600; padding-bottom: .3rem; min-width: 28rem; }
th, td { padding: .15rem .7rem; white-space: nowrap; } sup { position: absolute; margin-left: 2px; }
td { position: relative; } thead tr { border-top: 2px solid; border-bottom: 1px solid; }
tbody { border-bottom: 2px solid; }
pre { background: #f4f4f4; padding: .8rem; white-space: pre-wrap; }
"""
_CAPTIONS = {
    "rates": "Means against the sample size, with 95% bands. "
    "Legends give each limiting slope and its 95% half-width.",
    "slopes": "The slope between neighbouring sizes, which should settle on that of the theory.",
    "compensated": "Each mean over its claimed rate. A level curve confirms the rate.",
    "coverage": "Coverage and misses, beside the band that simulation noise alone would give.",
    "contraction": "The mean mass beyond, or within, each radius around the true value.",
}
_CONVENTIONS = (
    "A replicate is one simulated data set. All curves of one setting see the same replicates.",
    "Means are over the replicates where the metric is defined. The others are counted with their "
    "cause, and never redrawn. For coverage, an undefined interval is a miss.",
    "An approximation is not truncated: its mass outside the parameter space "
    "counts towards a distance.",
    "The slope is the limiting exponent b in log mean = a + b log n + c/√n + d/n. Its 95% interval "
    "allows for bias as well as noise. OLS is the plain least-squares slope.",
    "A verdict agrees when theory is within 0.02 of that interval, and is inconclusive when the "
    "interval's half-width is above 0.1, there are too few sizes, or the curve has not reached "
    "its asymptotic regime. An estimated limit has its standard error in brackets.",
    "A size is left out of a fit when over 1% of it is undefined, an integral did not "
    "converge, or its mean is at the numerical floor, within 3 standard errors of zero, "
    "or carried by rare events.",
)


def _embed_figure(draw: Callable[[Figure], None], caption: str) -> str:
    content = base64.b64encode(render_figure("figure", draw, ["svg"])["figure.svg"]).decode()
    image = f'<img alt="{escape_html(caption)}" src="data:image/svg+xml;base64,{content}">'
    return f"<figure>{image}<figcaption>{escape_html(caption)}</figcaption></figure>"


def _assemble_page(subject: str, sections: list[str], settings: Row) -> str:
    title = escape_html(f"{subject}: {settings['model']}")
    meta = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    head = f"<head>{meta}<title>{title}</title><style>{_STYLE_SHEET}</style></head>"
    versions = ", ".join(f"{name} {version}" for name, version in settings["versions"].items())
    lines = ['<!doctype html>\n<html lang="en">', f"{head}<body>", f"<h1>{title}</h1>", *sections]
    lines += ["<h2>Versions</h2>", f"<p>{escape_html(versions)}</p>", "</body></html>\n"]
    return "\n".join(lines)


def render_study_page(record: StudyRecord) -> str:
    heading, tables = build_study_tables(record)
    traces = build_traces([record], [""])
    sections = [to_html(heading, []), "<h2>Figures</h2>"]
    for kind, caption in _CAPTIONS.items():
        if any(map(FIGURE_KINDS[kind].accepts_trace, traces)):
            panels = build_study_panels(traces, kind)
            if len(panels) > MAX_PANELS:
                caption += f" The first {MAX_PANELS} of {len(panels)} panels."
            sections.append(
                _embed_figure(partial(draw_panels, panels=panels[:MAX_PANELS]), caption)
            )
    sections += ["<h2>Tables</h2>", to_html([], tables), "<h2>Conventions</h2><ul>"]
    sections += [f"<li>{escape_html(line)}</li>" for line in _CONVENTIONS]
    command = format_study_command(record.study, record.slopes)
    sections += ["</ul><h2>To reproduce</h2>", f"<pre>{escape_html(command)}</pre>"]
    if len(record.study["files"]) < len(record.study["fingerprints"]):
        sections.append("<p>Write your own definitions in this command as FILE.py:NAME.</p>")
    return _assemble_page("Convergence rates", sections, record.study)


def render_comparison_page(document: Row, grids: DensityGrids | None) -> str:
    heading, tables = build_comparison_tables(document)
    sections = [to_html(heading, [])]
    if grids:
        caption = "The posterior and its approximations."
        sections.append(_embed_figure(partial(draw_densities, grids), caption))
    command = escape_html(format_comparison_command(document))
    sections += [to_html([], tables), "<h2>To reproduce</h2>", f"<pre>{command}</pre>"]
    return _assemble_page("Posterior and approximations", sections, document["settings"])
