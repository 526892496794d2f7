"""`report`: a result as Markdown or LaTeX tables, or as one HTML page."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import lookup_name
from ..core.typing import Row, StrPath
from ..reporting.markup import to_latex, to_markdown
from ..reporting.tables import build_comparison_tables, build_study_tables
from ..results.study_record import StudyRecord
from ..storage.atomic_files import parse_suffix, write_file
from ..storage.comparison_store import load_comparison, load_density_grids
from ..storage.study_store import load_study_record

if TYPE_CHECKING:
    from .comparison import Comparison

_TABLE_RENDERERS = {"md": to_markdown, "tex": to_latex, "html": None}


def _render_study(record: StudyRecord, format: str) -> str:
    if render_tables := _TABLE_RENDERERS[format]:
        return render_tables(*build_study_tables(record))
    from ..reporting.html_page import render_study_page  # Matplotlib is slow to import.

    return render_study_page(record)


def _render_comparison(document: Row, run: "Comparison | StrPath", format: str) -> str:
    if render_tables := _TABLE_RENDERERS[format]:
        return render_tables(*build_comparison_tables(document))
    from ..reporting.html_page import render_comparison_page

    grids = load_density_grids(run) if isinstance(run, str | os.PathLike) else run.density_grids
    return render_comparison_page(document, grids)


def report(
    run: "StudyRecord | Comparison | StrPath",
    out: StrPath | None = None,
    *,
    format: str | None = None,
    overwrite: bool = False,
) -> str:
    """Return a report on a result, with each number rounded to its error.

    Parameters
    ----------
    run : result or path
        A result of `rates` or `compare`, or its output directory.
    out : path, optional
        A file to write the report to, in UTF-8.
    format : {"md", "tex", "html"}, optional
        Markdown tables, LaTeX tables (for booktabs), or a self-contained page with figures.
        By default the suffix of `out`, or "md" without `out`.
    overwrite : bool
        Replace `out` if it exists with different content.

    Returns
    -------
    str
        The text of the report.

    Raises
    ------
    InputError
        If `run` cannot be read, `format` is unknown, or `out` cannot be written.

    Examples
    --------
    >>> import bvmbench as bb
    >>> result = bb.rates("poisson", approx="laplace", n=[10, 100], replicates=20)
    >>> [line for line in bb.report(result).splitlines() if line.startswith("#")]
    ['### Rates', '### Mean tv']
    """
    format = format or ("md" if out is None else parse_suffix(out, _TABLE_RENDERERS))
    lookup_name("format", format, _TABLE_RENDERERS)
    if isinstance(run, StudyRecord):
        text = _render_study(run, format)
    elif not isinstance(run, str | os.PathLike):
        text = _render_comparison(run.to_document(), run, format)
    elif document := load_comparison(run):
        text = _render_comparison(document, run, format)
    else:
        text = _render_study(load_study_record(run), format)
    if out is not None:
        write_file(Path(out), text.encode(), overwrite)
    return text
