"""Serialization of result rows: strict JSON, spreadsheet-safe CSV, and the key of a curve."""

import csv
import io
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..core.typing import Row

FORMAT_VERSION = 2
CURVE_KEY = ("metric", "approx", "marginal", "theta0", "prior", "radius", "level", "dim", "truth")


def extract_curve_key(row: Row) -> Row:
    """Return the fields of `row` that identify its curve."""
    return {name: row[name] for name in CURVE_KEY}


def serialize_curve_key(row: Row) -> str:
    """Return a string that is equal for two rows exactly if they belong to the same curve."""
    return json.dumps([row[name] for name in CURVE_KEY])


def list_stored_keys(study: Row, summary: list[Row], slopes: list[Row]) -> list[Row]:
    """Return the keys under which the cells are stored. Each has an integer `dim`."""
    return list(map(extract_curve_key, summary if "n_rule" in study else slopes))


def list_cells(study: Row, keys: list[Row]) -> list[tuple[Row, int]]:
    """Return the stored key and the sample size of each row of `summary`."""
    if "n_rule" in study:
        return [(key, study["n"][study["dim"].index(key["dim"])]) for key in keys]
    return [(key, n) for key in keys for n in study["n"]]


def format_marginal(marginal: str | list[str]) -> str:
    """Return the field `marginal`, a reduction or parameter names, as text."""
    return marginal if isinstance(marginal, str) else " & ".join(marginal)


def insert_dimension(row: Row) -> Row:
    """Return a summary row with the parameter count `p` inserted after `n`."""
    return {**extract_curve_key(row), "n": row["n"], "p": row["dim"], **row}


def to_json_compatible(value: object) -> Any:
    """Return a copy in JSON types, with None for NaN, and "inf" or "-inf" for infinities."""
    if isinstance(value, dict):
        return {key: to_json_compatible(item) for key, item in value.items()}
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [to_json_compatible(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def as_float(value: float | str | None) -> float:
    """Invert `to_json_compatible` for one number."""
    return math.nan if value is None else float(value)


def iter_json_chunks(document: Row) -> Iterator[str]:
    """Yield the JSON text in chunks, so that a large document is never held as one string."""
    tokens = json.JSONEncoder(indent=1, allow_nan=False).iterencode(document)
    yield from iter(lambda: "".join(itertools.islice(tokens, 10_000)), "")
    yield "\n"


def to_json(document: Row) -> str:
    return "".join(iter_json_chunks(document))


def _format_csv_cell(value: object) -> object:
    if isinstance(value, dict):
        return "; ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list):
        value = ":".join(map(str, value))
        if re.fullmatch(r"(?!\+)[-+.:e0-9]*[0-9]", value):
            return value
    if isinstance(value, str) and value != "-inf" and value.startswith(tuple("=+-@\t\r")):
        return "'" + value  # A spreadsheet would evaluate the unquoted text as a formula.
    return value


def to_csv(rows: Iterable[Row]) -> str:
    """Return `rows` as CSV text, with the keys of the first row as the header."""
    writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
    for row in rows:
        if not buffer.tell():
            writer.writerow(map(_format_csv_cell, row))
        writer.writerow(map(_format_csv_cell, row.values()))
    return buffer.getvalue()
