"""Readers of CSV files, workbooks and data frames. A file's rows are indexed by row number."""

import csv
import os
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, count, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..core.errors import InputError, lookup_name
from ..data import SHIPPED

_MAX_FILE_BYTES = 4 << 30
_MAX_WORKBOOK_BYTES = 1 << 30
_MAX_COMPRESSION_RATIO = 50
_MAX_PADDING_CELLS = 4_000_000  # empty cells that a file implies without storing them
_MAX_COLUMNS = 32_768
_CHUNK_CELLS = 1_000_000
_SAMPLE_ROW_COUNT = 1000
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
GROUPED_NUMBER = r"([-+−]?[1-9]\d{0,2}(?:%s\d{3})+)((?:%s\d*)?)"  # % (thousands, decimal)
_MISSING_CODES = ("NA", "N/A", "n/a", "NaN", "nan", "#N/A", "NULL", "null", ".", "?")

TextRows = list[list[str]]


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `compare` that resolve an ambiguous file. None selects the default."""

    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    missing: str | Sequence[str] | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError("decimal", self.decimal, "expected '.' or ','")
        if self.thousands not in (None, *{".", ",", " ", "'"} - {self.decimal}):
            problem = "expected a point, comma, space or apostrophe that differs from decimal"
            raise InputError("thousands", self.thousands, problem)
        if self.separator not in (None, "tab", *"\t;,|: "):
            raise InputError("separator", self.separator, "expected tab, a space or one of ,;|:")

    @property
    def missing_codes(self) -> list[str]:
        codes = _MISSING_CODES if self.missing is None else self.missing
        return ["", *map(str, codes if pd.api.types.is_list_like(codes) else [codes])]

    @property
    def decimal_mark(self) -> str | None:
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")


class InputTable(NamedTuple):
    """The unconverted cells below the header, and the decimal mark of numbers stored as text."""

    cells: pd.DataFrame
    decimal: str = "."
    blank_cell_count: int = 0  # in a one-column file, where a blank cell is a blank row


def normalize_text(cell: object) -> str:
    """Return `cell` as stripped NFC text; None gives the empty string."""
    return "" if cell is None else unicodedata.normalize("NFC", str(cell).strip())


def _normalize_row(row: Sequence[object]) -> list[str]:
    cells = list(map(normalize_text, row))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_header(rows: TextRows, names: set[str]) -> tuple[int, int]:
    """Return the number of `names` in the header, and the header's index (−1 without one).

    If no row contains any of `names`, the header is the last row above the first value.
    """
    counts = [len(names.intersection(row)) for row in rows]
    if any(counts):
        return max(counts), counts.index(max(counts))
    has_value = (any(NUMBER.fullmatch(x) or x in _MISSING_CODES for x in row) for row in rows)
    body_start = next(compress(count(), has_value), None)
    candidates = [index for index, row in enumerate(rows[:body_start]) if row]
    return 0, candidates[0 if body_start is None else -1] if candidates else -1


def _get_column_names(rows: TextRows, header: int, names: set[str]) -> list[str]:
    if not any(rows):
        raise ValueError("the table is empty")
    if header < 0:
        return [f"column{index + 1}" for index in range(max(map(len, rows)))]
    if not names and header > 0 and len(rows[header - 1]) >= len(rows[header]):
        first, second = (f"{rows[index][0]!r} in row {index + 1}" for index in (header - 1, header))
        raise ValueError(f"the header may be {first}, or {second}; name the column")
    return rows[header]


def _infer_decimal(rows: TextRows, separator: str | None) -> str:
    """Choose the decimal mark. Cells with the other mark stay text, for `columns` to check."""
    numbers = {cell for row in rows for cell in row if NUMBER.fullmatch(cell)}
    ambiguous = set(filter(re.compile(GROUPED_NUMBER % ("[.,]", "$")).fullmatch, numbers))
    for mark in ",.":
        if any(mark in cell for cell in numbers - ambiguous):
            return mark
    has_grouping_points = separator != "," and any(  # such as 1.200 beside 950
        any("." in cell for cell in ambiguous.intersection(column))
        and any(map(str.isdigit, column))
        for column in zip_longest(*rows, fillvalue="")
    )
    return "," if separator == ";" or has_grouping_points else "."


def _create_table(body: pd.DataFrame, names: list[str], header: int, decimal: str) -> InputTable:
    """Name the numbered columns of `body`, the non-blank rows below the row at index `header`."""
    if (has_extra := body.iloc[:, len(names) :].notna().to_numpy().any(axis=1)).any():
        row = body.index[has_extra][0]
        raise ValueError(f"row {row} has more cells than the header, row {header + 1}, has names")
    cells = body.reindex(columns=range(len(names))).set_axis(names, axis=1)
    if len(names) == 1 and len(cells):
        return InputTable(cells, decimal, int(cells.index[-1]) - header - 1 - len(cells))
    return InputTable(cells, decimal)


def _check_cell_count(cell_count: int, limit: int, row: int) -> None:
    if cell_count > limit:
        problem = f"the table spans over {limit:,} mostly empty cells by row {row}"
        raise ValueError(f"{problem}; delete the cells outside the data")


def _read_text(path: Path, names: set[str], labels: set[str], options: ReadOptions) -> InputTable:
    """Read a delimited file, with the separator that best matches `names` in the first rows."""
    encoding = options.encoding or "utf-8-sig"
    with open(path, encoding=encoding) as file:
        lines = list(islice(file, _SAMPLE_ROW_COUNT))
    layouts = []
    for separator in (options.separator or "\t;,|").replace("tab", "\t"):
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        records = [(row, reader.line_num) for row in reader]
        rows = [_normalize_row(row) for row, _ in records]
        match_count, header = _find_header(rows, names)
        has_numbers = any(NUMBER.fullmatch(cell) for row in rows[header + 1 :] for cell in row)
        score = match_count, has_numbers, len(rows[header]) if header >= 0 else 0
        layouts.append((score, separator, records, rows, header))
    _, separator, records, rows, header = max(layouts, key=lambda layout: layout[0])
    column_names, sample = _get_column_names(rows, header, names), rows[header + 1 :]
    header_cells, header_lines = records[header] if header >= 0 else (column_names, 0)
    if header < 0 and not options.decimal_mark and "," in "".join(map("".join, sample)):
        raise ValueError("without a header, commas may be separators or not; add a row of names")
    nonblank_rows = list(filter(None, sample))
    if (  # R's write.table omits the header cell above the row names.
        {len(row) for row in nonblank_rows} == {len(header_cells) + 1}
        and len({row[0] for row in nonblank_rows}) == len(nonblank_rows)
        and (separator == "\t" or lines[header_lines].startswith('"'))
    ):
        column_names = ["", *column_names]
    decimal = options.decimal_mark or _infer_decimal(sample, separator)
    width = max(len(row) for row, _ in records[max(header, 0) :]) + 2
    if width - 2 > _MAX_COLUMNS:
        raise ValueError(f"the table has {width - 2:,} columns, and the limit is {_MAX_COLUMNS:,}")
    cell_limit = _MAX_PADDING_CELLS + 4 * path.stat().st_size

    def read_body(text_columns: list[int]) -> pd.DataFrame:
        with open(path, encoding=encoding) as file:
            list(islice(file, header_lines))
            chunks = []
            for chunk in pd.read_csv(
                file,
                sep=separator,
                decimal=decimal,
                header=None,
                names=range(width),
                dtype=dict.fromkeys(text_columns, object),
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                # Column 0 keeps the codes, which distinguishes a row of NA from a blank row.
                na_values=dict.fromkeys(range(width), options.missing_codes) | {0: [""]},
                float_precision="round_trip",
                low_memory=False,
                chunksize=_CHUNK_CELLS // width + 1,
            ):
                chunk.index += header + 2
                if len(chunk):
                    _check_cell_count(chunk.index[-1] * width, cell_limit, chunk.index[-1])
                chunk = chunk[chunk.notna().to_numpy().any(axis=1)]
                is_code = chunk[0].isin(options.missing_codes)
                if is_code.any() and decimal == "." and 0 not in text_columns:
                    with suppress(ValueError):  # to_numeric validates; astype rounds correctly
                        pd.to_numeric(chunk[0][~is_code])
                        chunk[0] = chunk[0].mask(is_code).astype(float)
                chunks.append(chunk)
            return pd.concat(chunks)

    text_columns = [index for index, name in enumerate(column_names) if name in labels]
    body = read_body(text_columns)
    # pandas infers types per chunk, so a text column may have had some cells converted.
    kinds = {j: pd.api.types.infer_dtype(body[j]) for j in body.columns[body.dtypes == "object"]}
    if mixed_columns := [j for j, kind in kinds.items() if "mixed" in kind]:
        del body
        body = read_body(text_columns + mixed_columns)
    return _create_table(body, column_names, header, decimal)


def _read_workbook(path: Path, names: set[str], options: ReadOptions) -> InputTable:
    """Read `options.sheet`, or the only visible worksheet that best matches `names`."""
    with zipfile.ZipFile(path) as archive:
        byte_count = sum(member.file_size for member in archive.infolist())
    limit = min(_MAX_WORKBOOK_BYTES, (4 << 20) + _MAX_COMPRESSION_RATIO * path.stat().st_size)
    if byte_count > limit:
        problem = f"the workbook expands to {byte_count:,} bytes, and the limit is {limit:,}"
        raise ValueError(f"{problem}; save the sheet as CSV")
    cell_limit, cell_count = _MAX_PADDING_CELLS + byte_count // 4, 0

    def iterate_rows(title: str) -> Iterator[Sequence[object]]:
        """Stream the rows: `read_excel` would allocate the rectangle up to the farthest cell."""
        nonlocal cell_count
        worksheets[title].reset_dimensions()
        for number, row in enumerate(worksheets[title].values, 1):
            cell_count += len(row) + 1
            _check_cell_count(cell_count, cell_limit, number)
            yield row

    with pd.ExcelFile(path, engine="openpyxl") as workbook:
        worksheets = {sheet.title: sheet for sheet in workbook.book.worksheets}
        titles = [title for title, sheet in worksheets.items() if sheet.sheet_state == "visible"]
        if options.sheet is not None:
            titles = [lookup_name("sheet", options.sheet, worksheets).title]
        samples = {title: list(islice(iterate_rows(title), _SAMPLE_ROW_COUNT)) for title in titles}
        texts = {title: list(map(_normalize_row, rows)) for title, rows in samples.items()}
        scores = {key: (_find_header(rows, names)[0], any(rows)) for key, rows in texts.items()}
        title, *ties = [title for title in titles if scores[title] == max(scores.values())]
        if ties and any(texts[title]) and (scores[title][0] or not names):
            raise ValueError(f"the sheets {', '.join([title, *ties])} all fit; give sheet")
        header = _find_header(texts[title], names)[1]
        column_names = _get_column_names(texts[title], header, names)
        rows = {
            number: row
            for number, row in enumerate(iterate_rows(title), 1)
            if number > header + 1 and any(cell not in (None, "") for cell in row)
        }
    widest = max(rows, key=lambda number: len(rows[number]), default=0)
    _check_cell_count(len(rows) * len(rows.get(widest, ())), cell_limit, widest)
    body = pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
    strings = [[cell if isinstance(cell, str) else "" for cell in row] for row in samples[title]]
    decimal = options.decimal_mark or _infer_decimal(strings, None)
    return _create_table(body, column_names, header, decimal)


def _read_file(source: str, names: set[str], labels: set[str], options: ReadOptions) -> InputTable:
    path = Path(source) if os.path.lexists(source) else SHIPPED.get(source, Path(source))
    try:
        if not path.is_file():
            raise ValueError("the path is not a file" if path.exists() else "there is no such file")
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError("the file exceeds the limit of 4 GB")
        with warnings.catch_warnings(action="ignore"):
            if path.suffix.lower() in (".xlsx", ".xlsm"):
                return _read_workbook(path, names, options)
            if options.sheet is not None or path.suffix.lower() in (".xls", ".xlsb", ".ods"):
                raise ValueError("sheets are read only from .xlsx workbooks")
            return _read_text(path, names, labels, options)
    except InputError:
        raise
    except UnicodeError:
        problem = f"the text is not {options.encoding or 'UTF-8'}; give encoding, such as cp1252"
    except Exception as error:  # damaged files raise many types, from zlib, XML and openpyxl
        problem = " ".join(str(error).split())
        if type(error) is not ValueError:
            problem = f"cannot read the file as a table ({type(error).__name__}: {problem})"
    raise InputError("data", source, problem)


def read_table(data: Any, names: set[str], labels: set[str], options: ReadOptions) -> InputTable:
    """Read the table in `data`, without converting the cells of text columns.

    Parameters
    ----------
    data : path, data frame, mapping or array_like
        A path that does not exist may name a data set of the package.
    names : set of str
        Possible column names. In a file, the row with the most matches is the header.
    labels : set of str
        Columns that are read as text even if they hold digits.
    options : ReadOptions
    """
    if isinstance(data, str | os.PathLike):
        return _read_file(os.fspath(data), names, labels, options)
    has_names = hasattr(data, "columns")
    try:
        is_other_frame = has_names and not isinstance(data, pd.DataFrame)
        columns = {name: data[name] for name in data.columns} if is_other_frame else data
        frame = pd.DataFrame(columns)
    except (TypeError, ValueError) as error:
        problem = f"expected a file, a data frame or an array; got {type(data).__name__} ({error})"
        raise InputError("data", None, problem) from None
    is_vector = not (has_names or isinstance(data, Mapping)) and list(frame.columns) == [0]
    column_names = ["x"] if is_vector else list(map(normalize_text, frame.columns))
    return InputTable(frame.set_axis(column_names, axis=1), options.decimal_mark or ".")
