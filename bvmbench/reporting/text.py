"""Rendering of tables and numbers as plain text for the terminal."""

from collections.abc import Iterable, Sequence

from tabulate import tabulate

from ..core.escaping import escape_controls
from ..core.values import format_value
from ..results.serialization import as_float
from .table_model import Cell, Table

_MAX_PRINTED_LENGTH = 12  # of a vector in a heading


def abbreviate_vector(value: object) -> str:
    """Like `format_value`, but show only the start of a long vector."""
    if isinstance(value, list) and len(value) > _MAX_PRINTED_LENGTH:
        return f"{format_value(value[:3])},..."
    return format_value(value)


def format_number(value: float | str | None, format_spec: str = ".4g") -> str:
    """Format a number of a result row. None, which is undefined, gives an empty string."""
    return "" if value is None else format(as_float(value), format_spec)


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return escape_controls(cell)
    return cell.text + (f"e{cell.exponent:+03}" if cell.exponent else "")


def _render_table(table: Table) -> str:
    table = table.drop_empty_columns()
    body = tabulate(
        [list(map(_format_cell, row)) for row in table.rows],
        list(map(escape_controls, table.headers)),
        disable_numparse=True,
        preserve_whitespace=True,
        colalign=table.alignments,
    )
    return f"{escape_controls(table.title)}\n{body}" if table.title else body


def format_table(
    rows: Iterable[Iterable[str | None]], headers: Sequence[str], label_count: int = 1
) -> str:
    """Render an untitled table without its empty columns. `label_count` columns align left."""
    cells = [[cell or "" for cell in row] for row in rows]
    return _render_table(Table("", headers, cells, label_count))


def to_text(heading: list[str], tables: list[Table]) -> str:
    """Render the lines `heading`, then `tables`. Notes may have several lines, and no user text."""
    blocks = ["\n".join(map(escape_controls, heading))]
    for table in tables:
        blocks += [_render_table(table), table.note]
    return "\n\n".join(filter(None, blocks))
