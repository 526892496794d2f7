"""`Table`, the one table type that the text, Markdown, LaTeX and HTML renderers share."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple


class Number(NamedTuple):
    """A cell that is typeset as mathematics.

    Attributes
    ----------
    text : str
        The mantissa, in which a hyphen is a minus sign.
    exponent : int
        The power of ten that multiplies the mantissa.
    mark : str
        A footnote mark.
    """

    text: str
    exponent: int = 0
    mark: str = ""


Cell = str | Number


class Table(NamedTuple):
    """A table whose first `label_count` columns are aligned left, and the others right."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    label_count: int
    note: str = ""

    @property
    def alignments(self) -> list[str]:
        return ["left"] * self.label_count + ["right"] * (len(self.headers) - self.label_count)

    def drop_empty_columns(self) -> "Table":
        columns = zip(*self.rows, strict=True)
        is_filled = [not set(column) <= {"", Number("")} for column in columns]
        headers = list(itertools.compress(self.headers, is_filled))
        rows = [list(itertools.compress(row, is_filled)) for row in self.rows]
        return Table(self.title, headers, rows, sum(is_filled[: self.label_count]), self.note)
