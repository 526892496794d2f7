"""Conversion of a table's columns to numbers or labels, with checks for ambiguous cells."""

import operator
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from numbers import Number

import numpy as np
import pandas as pd

from ..core.errors import InputError, lookup_name
from .table_reader import GROUPED_NUMBER, NUMBER, InputTable, ReadOptions, normalize_text

_BOOLEANS = {"true": True, "false": False}
_FORMATTED_NUMBER = re.compile(
    r"[-+−–('$€£¥₹\s]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?([%‰$€£¥₹)-]|\s[^\W\d]{1,3})?"  # 10%, 5 kg
    r"|(\d+[-/.]\d+[-/.]\d+|\d+[- ]\w{3,9}[- ]\d+|\w{3,9} \d+, \d{4}|\d+:\d\d)([ T:].*)?"  # dates
)
_SUMMARY_LABEL = re.compile(
    r"(?i)\s*(.*\b(sub-?)?totals?\b.*|(sum|summe|gesamt|totale|all|(?P<mean>mean|average))\W*)"
)
_THOUSANDS_PATTERNS = {" ": r"\s", "'": "['’]", ".": r"\.", ",": ","}


def format_row_labels(labels: Sequence[object]) -> str:
    """Format the first ten `labels` for an error message, as in "rows 2, 30"."""
    remainder = f" and {len(labels) - 10:,} more" * (len(labels) > 10)
    return f"row{'s' * (len(labels) > 1)} {', '.join(map(str, labels[:10]))}{remainder}"


def _describe_cell(column: pd.Series, value: object) -> str:
    return f"{value!r} in {format_row_labels(column.index[column.isin([value])])} of {column.name}"


def _parse_numbers(column: pd.Series, decimal: str, options: ReadOptions) -> pd.Series:
    """Convert a column of numbers and strings to floats, if each string has only one reading."""
    texts = {cell: cell for cell in column.dropna().unique() if isinstance(cell, str)}
    if options.thousands:
        mark = _THOUSANDS_PATTERNS[options.thousands]
        for cell in texts:
            if match := re.fullmatch(GROUPED_NUMBER % (mark, re.escape(decimal)), cell):
                texts[cell] = re.sub(mark, "", match[1]) + match[2]
    other_mark = "." if decimal == "," else ","
    grouped = re.compile(GROUPED_NUMBER % (rf"[{other_mark}\s'’]", "[.,]"))
    other_cells = [cell for cell, text in texts.items() if other_mark in text]
    is_ambiguous = options.decimal_mark or all(map(grouped.fullmatch, other_cells))
    for cell, text in texts.items():
        if not NUMBER.fullmatch(text) or (is_ambiguous and other_mark in text):
            problem = (
                "may contain a thousands separator; give thousands or decimal"
                if grouped.fullmatch(text) or NUMBER.fullmatch(text)
                else "is not a plain number; correct the cell, list it in missing, "
                f"or write C({column.name}) for labels"
            )
            raise InputError("data", None, f"{_describe_cell(column, cell)} {problem}")
    numbers = {cell: text.replace(",", ".").replace("−", "-") for cell, text in texts.items()}
    return column.where(column.notna()).map(lambda cell: numbers.get(cell, cell)).astype(float)


def _parse_labels(column: pd.Series) -> pd.Series:
    """Convert to a categorical. Numeric codes sort by value, and keep spellings such as 01."""
    column = column.map(str, na_action="ignore")
    levels = sorted(column.dropna().unique())
    with suppress(ValueError):
        levels = sorted(levels, key=float)
        numbers = list(map(float, levels))
        spellings = [(repr(number), f"{number:.0f}") for number in numbers]
        if len(set(numbers)) == len(levels) and all(map(operator.contains, spellings, levels)):
            return column.astype(float)
    return column.astype(pd.CategoricalDtype(levels))


def _convert_column(
    column: pd.Series, is_label: bool, decimal: str, options: ReadOptions
) -> pd.Series:
    """Return `column` as booleans, numbers or a categorical, with NaN for missing values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    codes = options.missing_codes
    numeric_codes = [float(code.replace(",", ".")) for code in codes if NUMBER.fullmatch(code)]
    column = column.infer_objects()
    if numeric_codes:
        column = column.mask(column.isin(numeric_codes))
    if pd.api.types.is_numeric_dtype(column):
        return column
    column = column.astype(object)
    column = column.map(lambda x: x if isinstance(x, Number) else normalize_text(x), "ignore")
    column = column.mask(column.isin(codes))
    counts = column.value_counts()
    if len(counts) and all(str(cell).lower() in _BOOLEANS for cell in counts.index):
        booleans = {cell: _BOOLEANS[str(cell).lower()] for cell in counts.index}
        return column.map(booleans).astype("boolean")
    is_numeric = (_FORMATTED_NUMBER.fullmatch(str(cell)[:100]) for cell in counts.index)
    if is_label or 2 * counts[list(map(bool, is_numeric))].sum() < counts.sum():
        return _parse_labels(column)
    return _parse_numbers(column, decimal, options)


def _check_distinct_labels(column: pd.Series) -> None:
    """Reject labels that differ only in case, spacing, a final period or Unicode form."""
    labels: dict[str, str] = {}
    for label in column.cat.categories:
        key = re.sub(r"[\s\0\xad\u200b-\u200f\ufeff]", "", unicodedata.normalize("NFKC", label))
        if (other := labels.setdefault(key.casefold().rstrip("."), label)) != label:
            cells = f"{_describe_cell(column, other)} and {_describe_cell(column, label)}"
            problem = f"{cells} differ only in case, spacing, a final period or Unicode form"
            suggestion = f"use one spelling, or list both in C({column.name}, levels=[...])"
            raise InputError("data", None, f"{problem}; {suggestion}")


def _check_summary_rows(cells: pd.DataFrame, frame: pd.DataFrame) -> None:
    """Reject rows of `cells` that hold totals or means of the numeric columns of `frame`."""
    numbers = frame.select_dtypes("number")
    matrix = numbers.to_numpy(float, na_value=0.0)
    for _, column in cells.select_dtypes(exclude=["number", "bool"]).items():
        labels = [cell for cell in column.astype(str).unique() if isinstance(cell, str)]
        matches = [match for label in labels if (match := _SUMMARY_LABEL.fullmatch(label[:100]))]
        is_summary = column.isin([match[0] for match in matches]).to_numpy()
        if not is_summary.any() or 3 * is_summary.sum() > len(column):
            continue
        summaries, body = matrix[is_summary], matrix[~is_summary]
        total = body.sum(axis=0)
        # One total, subtotals, or subtotals and a grand total.
        sums = np.vstack([summaries[:3], summaries.sum(axis=0), summaries.sum(axis=0) / 2])
        is_sum = np.isclose(sums, total, 1e-3, 0) & (summaries.max(axis=0) > body.max(axis=0))
        is_footer = len(summaries) == 1 and is_summary[-1]
        if matches[0]["mean"]:
            is_footer &= np.isclose(summaries[0], total / len(body), 5e-3, 0).any()
        if is_sum.any() or (is_footer and matches[0][0].lower() != "all"):
            problem = "marks a summary of other rows; delete the row, or change the label"
            raise InputError("data", None, f"{_describe_cell(column, matches[0][0])} {problem}")
    if matrix.size and np.count_nonzero(matrix[:-1], axis=0).max() >= 5:
        is_sum = np.isclose(matrix[-1], matrix[:-1].sum(axis=0), 1e-9, 0)
        if is_sum.all() and (matrix[-1] > matrix[:-1].max(axis=0)).any():
            cell = f"{matrix[-1, 0]:g} in row {frame.index[-1]} of {numbers.columns[0]}"
            raise InputError("data", None, f"{cell} is the total of the rows above; delete the row")


def get_named_columns(table: InputTable) -> list[str]:
    """List the column names, without the row-name columns that R and pandas write."""
    return [
        name for name in table.cells.columns if not re.fullmatch(r"|rownames|Unnamed: [\d.]+", name)
    ]


def get_only_column(table: InputTable) -> str:
    """Return the name of the only column of `table`, which is the default of `column`."""
    names = get_named_columns(table)
    if len(names) != 1:
        problem = f"name one of {', '.join(names)}" if names else "the data are empty"
        raise InputError("column", None, problem)
    return names[0]


def select_columns(
    table: InputTable,
    option: str,
    names: Iterable[str],
    labels: dict[str, bool],
    options: ReadOptions,
    drop_missing: bool,
) -> tuple[pd.DataFrame, int]:
    """Return the complete rows of the columns `names`, and the number of rows dropped.

    Parameters
    ----------
    table : InputTable
    option : str
        The option that supplied `names`, for error messages.
    names : iterable of str
    labels : dict of str to bool
        For each column that the formula declares categorical, whether the formula lists the levels.
    options : ReadOptions
    drop_missing : bool
        Whether rows with missing values are dropped; otherwise they raise InputError.
    """
    available, columns = list(table.cells.columns), {}
    for name in names:
        lookup_name(option, name, dict.fromkeys(filter(None, available)))
        if available.count(name) > 1:
            raise InputError("data", None, f"{available.count(name)} columns are named {name}")
        column = _convert_column(table.cells[name], name in labels, table.decimal, options)
        if column.dtype == "category" != table.cells[name].dtype and not labels.get(name):
            _check_distinct_labels(column)
        columns[name] = column.array
    frame = pd.DataFrame(columns, index=table.cells.index, copy=False)
    _check_summary_rows(table.cells, frame)
    is_missing = frame.isna().any(axis=1).to_numpy()
    if is_missing.any():
        if not drop_missing:
            incomplete = ", ".join(frame.columns[frame.isna().any()])
            rows = format_row_labels(frame.index[is_missing])
            problem = f"{incomplete} has missing values in {rows}; fill them, or use drop_missing"
            if frame.select_dtypes("category").isna().to_numpy().any():
                problem += "; if a code such as NA is a label, give missing=''"
            raise InputError("data", None, problem)
        frame = frame[~is_missing].copy()
    if not len(frame):
        problem = "there are no rows" + " without missing values" * bool(is_missing.any())
        raise InputError("data", None, problem)
    for name, column in frame.items():
        if pd.api.types.is_bool_dtype(column.dtype) and column.dtype != "category":
            frame[name] = column.astype(bool)
        elif pd.api.types.is_numeric_dtype(column):
            is_code = name in labels and ((column % 1 == 0) & (column.abs() < 2**63)).all()
            frame[name] = column.astype(np.int64 if is_code else float)
    return frame, int(is_missing.sum())
