"""The tables of a comparison, and its terminal output."""

import math
import re
from collections import Counter

from ..core.typing import Row
from ..results.serialization import as_float
from .marginal_digest import MAX_LISTED_PARAMETERS, select_worst_parameters, summarize_distances
from .table_model import Cell, Number, Table
from .text import abbreviate_vector, format_number, to_text

_PREDICTIVE_NOTE = (
    "Each row's predictive probability is in --json, and in predictive.csv with --out."
)

_SUMMARY_NOTE = "The shift is the largest of any credible bound, in posterior standard deviations."
_ABRIDGED_NOTE = "The {} {} of {} parameters. All are in --json, and in --out."
_MARGINAL_NOTE = "A blank tv was not requested: name the approximation in --approx to compute it."


def _to_number_cell(value: float | str | None, digit_count: int) -> Cell:
    text = format_number(value, f".{digit_count}g")
    mantissa, _, exponent = text.partition("e")
    return Number(mantissa, int(exponent or 0)) if math.isfinite(as_float(value)) else text or "-"


def _count_significant_digits(row: Row) -> int:
    """Return the number of digits of `row["value"]` that its error supports, from 2 to 7."""
    value, error = abs(as_float(row["value"])), as_float(row["error"])
    if 0 < error < value < math.inf:
        return min(7, max(2, math.ceil(math.log10(value / error)) + 1))
    return 2 if error > 0 else 7


def _build_metric_table(title: str, rows: list[Row]) -> Table:
    """Pivot `rows` to one row for each distribution and one column for each metric."""
    cells_by_name: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: row["approx"] != "posterior"):
        cells = cells_by_name.setdefault(row["approx"], {"approx": row["approx"]})
        cells[row["metric"]] = _to_number_cell(row["value"], _count_significant_digits(row))
        causes = [*cells.get("undefined", "").split(", "), row["cause"]]
        cells["undefined"] = ", ".join(dict.fromkeys(filter(None, causes)))
    headers = ["approx", *dict.fromkeys(row["metric"] for row in rows), "undefined"]
    body = [[cells.get(header, "") for header in headers] for cells in cells_by_name.values()]
    return Table(title, headers, body, 1).drop_empty_columns()


def _build_summary_table(summary: list[Row], dim: int) -> Table:
    def format_estimate(row: Row, key: str) -> Cell:
        if all(other[key] is None for other in summary):
            return ""
        digit_count = _count_significant_digits({"value": row[key], "error": row[f"{key}_error"]})
        return _to_number_cell(row[key], min(digit_count, 3))

    body = [
        [
            row["approx"],
            format_estimate(row, "tv"),
            (row["worst_parameter"] or "") * (dim > 1),
            format_estimate(row, "bound_shift"),
            row["cause"] or "",
        ]
        for row in summary
    ]
    headers = ["approx", "joint tv" if dim > 1 else "tv", "worst parameter", "shift", "undefined"]
    note = _SUMMARY_NOTE * any(row["bound_shift"] is not None for row in summary)
    return Table("Summary", headers, body, 1, note).drop_empty_columns()


def _build_distance_table(document: Row) -> Table:
    body = [
        [row["metric"], row["approx"], row["worst"]]
        + [_to_number_cell(row[name], 3) for name in ("max", "mean")]
        + [str(row["undefined"] or "")]
        for row in summarize_distances(document)
    ]
    headers = ["metric", "approx", "worst parameter", "max", "mean", "undefined"]
    return Table("Over the marginals", headers, body, 3).drop_empty_columns()


def list_comparison_tables(document: Row, is_abridged: bool = False) -> list[Table]:
    """Return the summary, the untitled point estimates, and the metrics of each marginal.

    With `is_abridged`, a model with many parameters shows only those with the largest errors.
    """
    parameters, groups = document["parameters"], dict[str | tuple[str, ...], list[Row]]()
    for row in document["rows"]:
        key = row["marginal"] if isinstance(row["marginal"], str) else tuple(row["marginal"] or ())
        groups.setdefault(key, []).append(row)
    has_many = len(parameters) > MAX_LISTED_PARAMETERS
    shown = select_worst_parameters(document) if is_abridged and has_many else parameters
    estimates = [
        [_to_number_cell(value, 10) for value in document[name] or ()] or ["none"] * len(parameters)
        for name in ("mode", "mle")
    ]
    estimate_rows = dict(zip(parameters, zip(parameters, *estimates, strict=True), strict=True))
    tables = [Table("", ["parameter", "mode", "mle"], [estimate_rows[name] for name in shown], 1)]
    if len(shown) < len(parameters):
        is_ranked = any(isinstance(key, tuple) and len(key) == 1 for key in groups)
        note = _ABRIDGED_NOTE.format("worst" if is_ranked else "first", len(shown), len(parameters))
        tables[0] = tables[0]._replace(note=note)
    if summary := document.get("summary"):
        tables.insert(0, _build_summary_table(summary, len(parameters)))
    if () in groups:
        tables.append(_build_metric_table("Joint" * (len(parameters) > 1), groups[()]))
    for key in (key for key in groups if isinstance(key, str)):
        tables.append(_build_metric_table(f"Marginal {key}", groups[key]))
    marginals = [key for key in groups if key and not isinstance(key, str)]
    if len(marginals) > MAX_LISTED_PARAMETERS and has_many and summarize_distances(document):
        tables.append(_build_distance_table(document))
    order = {name: index for index, name in enumerate(dict.fromkeys([*shown, *parameters]))}
    for names in sorted(marginals, key=lambda names: (len(names), *map(order.get, names))):
        if len(marginals) <= MAX_LISTED_PARAMETERS or len(names) > 1 or names[0] in shown:
            tables.append(_build_metric_table("Marginal " + " & ".join(names), groups[names]))
    counts = Counter(key for key in groups for row in groups[key] if row["metric"] == "tv")
    if len(set(counts.values())) > 1:
        tables[-1] = tables[-1]._replace(note=_MARGINAL_NOTE)
    return tables


def _abbreviate_prior(text: str, parameters: list[str]) -> str:
    """Write the most frequent prior in `a=PRIOR,b=PRIOR,...` once, as `*=PRIOR`."""
    match = re.fullmatch(",".join(f"{re.escape(name)}=([^=]*)" for name in parameters), text)
    if not match:
        return text
    ((default, count),) = Counter(match.groups()).most_common(1)
    priors = zip(parameters, match.groups(), strict=True)
    others = [f"{name}={prior}" for name, prior in priors if prior != default]
    return ",".join([f"*={default}", *others]) if count > 1 else text


def describe_comparison_settings(document: Row) -> list[str]:
    """Return the heading lines: the model and its options, the success level, and the notes."""
    settings = dict(document["settings"])
    if settings.get("prior"):
        settings["prior"] = _abbreviate_prior(settings["prior"], document["parameters"])
    parts = [settings["model"], f"n {settings['n']:,}"]
    if row_count := settings.get("row_count"):
        parts[-1] += f" in {row_count:,} row{'s' * (row_count > 1)}"
    for name in ("sum", "max", "prior", "theta0", "level"):
        if settings.get(name) is not None:
            parts.append(f"{name} {abbreviate_vector(settings[name])}")
    details = [f"Success: {settings['success']}"] if settings.get("success") else []
    if (reference := settings.get("reference", {})).get("min_ess"):
        diagnostics = (
            f"min_ess {reference['min_ess']:,.0f}, max_rhat {float(reference['max_rhat']):.3f}"
        )
        details.append(f"Reference: {reference['method']}, {diagnostics}")
    return [", ".join(parts), *details, *(f"Note: {note}." for note in settings["notes"])]


def describe_comparison(document: Row) -> str:
    """Return the text that `compare` prints, with the predictive probabilities of `document`."""
    settings, tables = document["settings"], list_comparison_tables(document, True)
    if predictive := document.get("predictive"):
        columns = [
            [format_number(value, ".3f") or "-" for value in column]
            for column in predictive["probabilities"].values()
        ]
        rows = list(zip(map(str, predictive["rows"]), *columns, strict=True))
        headers = ["row", *predictive["probabilities"]]
        tables.append(Table("Predictive probability of success", headers, rows, 0))
    elif settings.get("formula") and settings["success"] and document["mode"]:
        tables[-1] = tables[-1]._replace(note=f"{tables[-1].note}\n{_PREDICTIVE_NOTE}".strip())
    return to_text(describe_comparison_settings(document), tables)
