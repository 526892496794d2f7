"""Rendering of tables as LaTeX, Markdown and HTML. User-supplied text is escaped in each."""

import html
import re
import unicodedata
from collections.abc import Sequence
from string import Template

from ..core.escaping import escape_controls
from .table_model import Cell, Number, Table

_GREEK_LETTER_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
).split()
_GREEK_LETTERS = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_LETTER_NAMES, strict=True))
_LATEX_ESCAPES = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"$\\{name}$" for char, name in _GREEK_LETTERS.items()},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}", "'": r"\textquotesingle{}",
    "[": "{[}", "]": "{]}", "*": "{*}", "-": "-{}", "−": "$-$",
}  # fmt: skip
_LATEX_TABLE = Template(r"""\begin{table}[htbp]
  \centering\footnotesize\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}
  \caption{$caption}
  \smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\begin{tabular}{$columns}
    \toprule
$header
    \midrule
$rows
    \bottomrule
  \end{tabular}}
\end{table}
""")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _normalize_text(text: str) -> str:
    """Collapse whitespace to single spaces, and escape the other control characters."""
    return escape_controls(" ".join(text.split()))


def _format_latex_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        characters = unicodedata.normalize("NFC", _normalize_text(cell))
        escaped = "".join(_LATEX_ESCAPES.get(char, char) for char in characters)
        return re.sub(r"-\{\}(?!-)", "-", escaped)  # Only consecutive hyphens form a ligature.
    text = re.sub(r",(?=\d)", "{,}", cell.text).replace(" (", r"\,(").replace("inf", r"\infty")
    if cell.exponent:
        text = r" \times ".join(filter(None, [text, f"10^{{{cell.exponent}}}"]))
    mark = rf"\rlap{{\,\textsuperscript{{{cell.mark}}}}}" if cell.mark else ""
    return f"${text}${mark}" if text else mark


def _format_unicode_number(number: Number) -> str:
    mantissa = number.text.replace("-", "−").replace("inf", "∞")
    power = "10" + str(number.exponent).translate(_SUPERSCRIPTS) if number.exponent else ""
    return " × ".join(filter(None, [mantissa, power]))


def _format_markdown_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        text = html.escape(_normalize_text(cell), quote=False)
        return re.sub(r"([\\`*_\[\]|$~#])", r"\\\1", text)
    return _format_unicode_number(cell) + (f" ({cell.mark})" if cell.mark else "")


def escape_html(text: str) -> str:
    return html.escape(escape_controls(text))


def _format_html_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return escape_html(cell)
    return _format_unicode_number(cell) + (f"<sup>{cell.mark}</sup>" if cell.mark else "")


def _format_html_row(tag: str, row: Sequence[Cell], alignments: list[str]) -> str:
    cells = (
        f'<{tag} style="text-align:{alignment}">{_format_html_cell(cell)}</{tag}>'
        for cell, alignment in zip(row, alignments, strict=True)
    )
    return f"<tr>{''.join(cells)}</tr>"


def _render_latex_table(table: Table, heading: list[str]) -> str:
    lines = [" & ".join(map(_format_latex_cell, row)) for row in (table.headers, *table.rows)]
    header, *rows = (rf"    {line} \\" for line in lines)
    caption = _format_latex_cell(f"{table.title} ({'; '.join(heading)}). {table.note}")
    columns, body = "".join(alignment[0] for alignment in table.alignments), "\n".join(rows)
    return _LATEX_TABLE.substitute(caption=caption, columns=columns, header=header, rows=body)


def to_latex(heading: list[str], tables: list[Table]) -> str:
    """Render `tables` as booktabs floats, with the lines `heading` in each caption."""
    note = r"% Needs \usepackage{booktabs}. With graphicx, a table that is too wide shrinks to fit."
    return "\n".join([note, *(_render_latex_table(table, heading) for table in tables)])


def to_markdown(heading: list[str], tables: list[Table]) -> str:
    """Render the lines `heading` as paragraphs, and `tables` as pipe tables."""
    blocks = list(map(_format_markdown_cell, heading))
    for table in tables:
        lines = [
            " | ".join(map(_format_markdown_cell, row)) for row in (table.headers, *table.rows)
        ]
        header, *rows = (f"| {line} |" for line in lines)
        rule = "|".join(":--" if alignment == "left" else "--:" for alignment in table.alignments)
        title, note = _format_markdown_cell(table.title), _format_markdown_cell(table.note)
        blocks += [f"### {title}", "\n".join([header, f"|{rule}|", *rows]), note]
    return "\n\n".join(filter(None, blocks)) + "\n"


def to_html(heading: list[str], tables: list[Table]) -> str:
    """Render the lines `heading` and `tables` as an HTML fragment."""
    lines = [f"<p>{escape_html(line)}</p>" for line in heading]
    for table in tables:
        header = _format_html_row("th", table.headers, table.alignments)
        lines.append(f"<table><caption>{escape_html(table.title)}</caption>")
        lines.append(f"<thead>{header}</thead><tbody>")
        lines += [_format_html_row("td", row, table.alignments) for row in table.rows]
        lines.append("</tbody></table>")
        if table.note:
            lines.append(f"<p><small>{escape_html(table.note)}</small></p>")
    return "\n".join(lines)
