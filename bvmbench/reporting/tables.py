"""The tables of a report: sized for a printed page, with each number rounded to its error."""

import math
from typing import TypeVar

from ..core.typing import Row
from ..results.serialization import as_float
from ..results.study_record import StudyRecord
from .comparison_text import describe_comparison_settings, list_comparison_tables
from .study_text import (
    describe_study_settings,
    format_scaling,
    get_exclusion_mark,
    group_curves,
    list_exclusion_notes,
)
from .table_model import Cell, Number, Table
from .text import format_number

_MAX_CURVES_PER_TABLE, _MAX_ROWS_PER_TABLE = 3, 40
_RATE_HEADERS = "metric,approximation,slope,95% interval,OLS,theory,limit,rate,verdict".split(",")
Item = TypeVar("Item")


def round_to_error(value: float | str | None, error: float | str | None, mark: str = "") -> Number:
    """Round `value` and `error` to the second digit of `error`, or an exact value to 4 digits."""
    value, error = as_float(value), as_float(error)
    if not math.isfinite(value):
        return Number("" if math.isnan(value) else str(value), 0, mark)
    magnitude = max(abs(value), error if error > 0 else 0.0)
    first_digit = math.floor(math.log10(float(f"{magnitude:.3e}"))) if magnitude > 1e-300 else 0
    exponent = 0 if -3 <= first_digit < 6 else first_digit
    has_error = error > 1e-7 * magnitude
    last_digit = math.floor(math.log10(float(f"{error:.1e}"))) - 1 if has_error else first_digit - 3
    decimal_count = exponent - last_digit

    def format_mantissa(number: float) -> str:
        return f"{round(number / 10.0**exponent, decimal_count):z.{max(decimal_count, 0)}f}"

    error_text = f" ({format_mantissa(error)})" if has_error else ""
    return Number(format_mantissa(value) + error_text, exponent, mark)


def _format_size(n: int) -> Number:
    exponent = round(math.log10(n))
    return Number("", exponent) if n == 10**exponent >= 1e7 else Number(f"{n:,}")


def _build_rate_row(fit: Row) -> list[Cell]:
    slope = interval = ""
    if fit["slope"] is not None:
        half_width = max((fit["high"] - fit["low"]) / 2, 1e-9)
        format_spec = f"z.{min(4, max(1, 1 - math.floor(math.log10(half_width))))}f"
        slope = format(fit["slope"], format_spec)
        interval = f"[{fit['low']:{format_spec}}, {fit['high']:{format_spec}}]"
    texts = slope, interval, format_number(fit["ols"], "z.3f"), format_number(fit["theory"], "g")
    limit, rate = Number(format_number(fit["limit"])), Number(format_number(fit["rate"]))
    if fit.get("limit_error"):
        limit = round_to_error(fit["limit"], fit["limit_error"] / 1.96)
    return [fit["metric"], fit["approx"], *map(Number, texts), limit, rate, fit["verdict"]]


def _build_rate_tables(record: StudyRecord) -> list[Table]:
    groups: dict[str, list[list[Cell]]] = {}
    for fit in filter(lambda fit: fit["verdict"], record.slopes):
        title = "; ".join(filter(None, ["Rates", record.describe_setting(fit)]))
        groups.setdefault(title, []).append(_build_rate_row(fit))
    return [Table(title, _RATE_HEADERS, groups[title], 2).drop_empty_columns() for title in groups]


def _build_scaling_tables(record: StudyRecord) -> list[Table]:
    if not record.scaling:
        return []
    headers = ["metric", "approximation", "setting", *format_scaling(record.scaling[0])]
    rows: list[list[Cell]] = []
    for row in record.scaling:
        labels = row["metric"], row["approx"], record.describe_setting(row)
        rows.append([*labels, *map(Number, format_scaling(row).values())])
    return [Table("Scaling", headers, rows, 3).drop_empty_columns()]


def _build_mean_table(title: str, curves: list[tuple[Row, list[Row]]], study: Row) -> Table:
    columns = [list(map(_format_size, study["n"]))]
    for _, points in curves:
        columns.append(
            [round_to_error(p["mean"], p["mcse"], get_exclusion_mark(p)) for p in points]
        )
    notes = ["Monte Carlo standard errors are in brackets."] * (study["replicates"] != "exact")
    exclusions = list_exclusion_notes([point for _, points in curves for point in points])
    notes += [f"({mark}) Left out of the fit: {text}." for mark, text in exclusions]
    headers = ["n", *(fit["approx"] for fit, _ in curves)]
    if "n_rule" in study:
        columns, headers = [[Number(str(dim)) for dim in study["dim"]], *columns], ["p", *headers]
    return Table(title, headers, list(zip(*columns, strict=True)), 0, " ".join(notes))


def _build_undefined_tables(record: StudyRecord) -> list[Table]:
    is_exact = record.study["replicates"] == "exact"
    rows = []
    for point in record.summary:
        for cause, weight in point["causes"].items():
            labels = point["metric"], point["approx"], record.describe_setting(point), cause
            weight_cell = round_to_error(weight, 0) if is_exact else Number(f"{weight:,}")
            rows.append([*labels, _format_size(point["n"]), weight_cell])
    weight_header = "probability" if is_exact else "count"
    headers = ["metric", "approximation", "setting", "cause", "n", weight_header]
    pages = _split_into_batches(rows, _MAX_ROWS_PER_TABLE)
    return [Table("Undefined replicates", headers, page, 4).drop_empty_columns() for page in pages]


def _split_into_batches(items: list[Item], batch_size: int) -> list[list[Item]]:
    return [items[start : start + batch_size] for start in range(0, len(items), batch_size)]


def build_study_tables(record: StudyRecord) -> tuple[list[str], list[Table]]:
    """Return the heading lines, and the tables of rates, means and undefined replicates."""
    tables = _build_scaling_tables(record) + _build_rate_tables(record)
    for title, curves in group_curves(record, "; ").items():
        for batch in _split_into_batches(curves, _MAX_CURVES_PER_TABLE):
            tables.append(_build_mean_table(title, batch, record.study))
    return describe_study_settings(record), tables + _build_undefined_tables(record)


def build_comparison_tables(
    document: Row, is_abridged: bool = False
) -> tuple[list[str], list[Table]]:
    """Return the heading lines and the tables of a comparison, each with a title."""
    tables = list_comparison_tables(document, is_abridged)
    titled_tables = [table._replace(title=table.title or "Estimates") for table in tables]
    return describe_comparison_settings(document), titled_tables
