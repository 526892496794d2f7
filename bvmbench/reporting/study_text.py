"""The terminal output of a study: its heading and its tables."""

import math
from collections.abc import Callable

from ..core.typing import Row
from ..results.serialization import as_float
from ..results.study_record import SWEEP_OPTIONS, StudyRecord
from .table_model import Table
from .text import abbreviate_vector, format_number, to_text

# The footnote mark and the explanation of each value of `excluded`.
EXCLUSION_NOTES = {
    "undefined": ("u", "more than 1% undefined"),
    "floor": ("f", "at the numerical floor"),
    "noise": ("n", "within 3 standard errors of zero, or of its limit"),
    "rare-events": ("r", "carried by a few replicates; use log-tail or --replicates exact"),
    "unconverged": ("c", "an integral did not meet its tolerance"),
    "infinite": ("i", "infinite"),
    "pending": ("p", "not run yet"),
}
_EQUIVALENCE_SIGNS = {"at-most": "<= ", "more-than": "> ", "extrapolated": "~ ", "interpolated": ""}


def get_exclusion_mark(point: Row) -> str:
    return EXCLUSION_NOTES[point["excluded"]][0] if point["excluded"] else ""


def list_exclusion_notes(points: list[Row]) -> list[tuple[str, str]]:
    """Return the mark and the explanation of each exclusion that occurs in `points`."""
    reasons = {point["excluded"] for point in points}
    return [note for reason, note in EXCLUSION_NOTES.items() if reason in reasons]


def group_curves(record: StudyRecord, separator: str) -> dict[str, list[tuple[Row, list[Row]]]]:
    """Group the curves by table title: the metric and the setting, joined by `separator`."""
    groups: dict[str, list[tuple[Row, list[Row]]]] = {}
    for fit, points in record.list_curves():
        title_parts = filter(None, [f"Mean {fit['metric']}", record.describe_setting(fit)])
        groups.setdefault(separator.join(title_parts), []).append((fit, points))
    return groups


def _format_mean(point: Row, is_location: bool) -> str:
    """Format a mean and its standard error. A location gets enough digits to resolve its range."""
    mean, error = as_float(point["mean"]), as_float(point["mcse"])
    digit_count = 4 if point["replicates"] else 6
    quantile_range = as_float(point["q95"]) - as_float(point["q05"])
    if is_location and 0 < quantile_range < abs(mean) < math.inf:
        digit_count += min(8, int(math.log10(abs(mean) / quantile_range)))
    text = "-" if math.isnan(mean) else f"{mean:#.{digit_count}g}"
    if error > 1e-9 * abs(mean) and point["excluded"] != "floor":
        text += f" ({error:.2g})"
    return f"{text} {get_exclusion_mark(point):1}"


def _build_mean_tables(record: StudyRecord) -> list[Table]:
    suffix = "" if record.study["replicates"] == "exact" else " (standard error)"
    tables = []
    for title, curves in group_curves(record, ", ").items():
        columns = [[f"{n:,}" for n in record.study["n"]]]
        for fit, points in curves:
            columns.append([_format_mean(point, fit["verdict"] is None) for point in points])
        headers = ["n", *(fit["approx"] for fit, _ in curves)]
        if "n_rule" in record.study:
            columns, headers = [list(map(str, record.study["dim"])), *columns], ["p", *headers]
        tables.append(Table(title + suffix, headers, list(zip(*columns, strict=True)), 0))
    if notes := [f"  {mark}  {text}" for mark, text in list_exclusion_notes(record.summary)]:
        tables[-1] = tables[-1]._replace(note="\n".join(["Left out of the fits:", *notes]))
    return tables


def _build_undefined_table(record: StudyRecord) -> Table:
    is_exact = record.study["replicates"] == "exact"
    metrics_by_row: dict[tuple[str, ...], list[str]] = {}
    for point in record.summary:
        for cause, weight in point["causes"].items():
            text = (
                f"{weight:.3g}" if is_exact else f"{weight:,} ({weight / point['replicates']:.3%})"
            )
            row = point["approx"], record.describe_setting(point), cause, f"{point['n']:,}", text
            metrics_by_row.setdefault(row, []).append(point["metric"])
    rows = [(", ".join(metrics), *row) for row, metrics in metrics_by_row.items()]
    headers = ["metric", "approx", "setting", "cause", "n", "probability" if is_exact else "count"]
    return Table("Undefined replicates", headers, rows, 4)


def _format_size(n: int) -> str:
    scientific = f"{n:.12e}".replace("e+0", "e").replace("e+", "e").replace(".000000000000", "")
    return min(str(n), scientific, key=len)


def _format_fit(fit: Row) -> dict[str, str]:
    """Return the numerical cells of one row of the table of rates, by header."""
    log_power, limit = "", format_number(fit["limit"])
    if fit.get("log_power_low") is not None:  # Format 1 stores no interval.
        interval = f"[{fit['log_power_low']:z.2f}, {fit['log_power_high']:z.2f}]"
        log_power = f"{fit['log_power']:z.2f} {interval}"
    # The 95% half-width of the limit is shown if it affects the four printed digits.
    if (half_width := fit.get("limit_error")) and half_width > 5e-5 * abs(as_float(fit["limit"])):
        limit += f" +/- {half_width:.2g}"
    return {
        "slope": format_number(fit["slope"], ".3f"),
        "95% interval": "" if fit["low"] is None else f"[{fit['low']:.3f}, {fit['high']:.3f}]",
        "ols": format_number(fit["ols"], ".3f"),
        "window": ":".join(map(_format_size, fit["window"] or ())),
        "theory": format_number(fit["theory"], "g"),
        "log power": log_power,
        "envelope": {None: "", True: "holds", False: "broken"}[fit["envelope_holds"]],
        "limit": limit,
        "c in exp(-cn)": format_number(fit["rate"]),
        "min KL": format_number(fit["rate_theory"]),
        "Hellinger bound": format_number(fit["rate_bound"]),
        "verdict": fit["verdict"],
    }


def format_scaling(row: Row) -> dict[str, str]:
    """Return the cells of one row of `scaling`, by header."""
    cells = {}
    for variable, prefix in (("p", "dim_"), ("n", "")):
        slope, low, high = (row[prefix + name] for name in ("slope", "low", "high"))
        cells[f"slope in {variable}"] = format_number(slope, "z.3f") or "-"
        cells[f"95% interval in {variable}"] = "" if low is None else f"[{low:z.3f}, {high:z.3f}]"
    return cells


def _format_equivalence(row: Row) -> dict[str, str]:
    size = "-" if row["needs"] is None else f"{_EQUIVALENCE_SIGNS[row['how']]}{row['needs']:.3g}"
    cells = {f"{row['match']} at n": f"{row['n']:,}", "has error": format_number(row["error"])}
    return cells | {"approx needs n": size}


def _build_curve_table(
    record: StudyRecord, title: str, rows: list[Row], format_row: Callable[[Row], dict[str, str]]
) -> Table:
    """Tabulate the metric, approximation and setting of each row, and then `format_row(row)`."""
    headers = ["metric", "approx", "setting", *(format_row(rows[0]) if rows else ())]
    body = [
        [row["metric"], row["approx"], record.describe_setting(row), *format_row(row).values()]
        for row in rows
    ]
    return Table(title, headers, body, 3)


def describe_study_settings(record: StudyRecord) -> list[str]:
    """Return the heading lines: the settings that all curves share, and the notes."""
    study = record.study
    parts = [study["model"], *(study["distribution"] or ())]
    for name in SWEEP_OPTIONS:
        is_used = any(fit[name] is not None for fit in record.slopes)
        if is_used and len(study[name]) == 1 and (name, study[name]) != ("dim", [1]):
            parts.append(f"{name} {abbreviate_vector(study[name][0])}")
    if "n_rule" in study:
        parts.append(f"n = {study['n_rule']}")
    if study["interval"] != "equal-tails":
        parts.append(f"{study['interval']} intervals")
    if study["replicates"] == "exact":
        parts.append("exact expectations")
    else:
        parts += [f"{study['replicates']:,} replicates", f"seed {study['seed']}"]
    notes = list(study["notes"])
    if not record.is_complete:
        counts = [point["replicates"] or 0 for point in record.summary]
        progress = f", with {min(counts):,} to {max(counts):,} replicates at each size"
        notes.append("this run is not finished" + progress * any(counts))
    return [", ".join(parts), *(f"Note: {note}." for note in notes)]


def describe_study(record: StudyRecord) -> str:
    """Return the text that `rates` prints."""
    fits = [fit for fit in record.slopes if fit["verdict"]]
    title = "Equivalent sample sizes (~ is extrapolated)"
    tables = [*_build_mean_tables(record), _build_undefined_table(record)]
    tables.append(_build_curve_table(record, "Rates", fits, _format_fit))
    tables.append(_build_curve_table(record, "Scaling", record.scaling, format_scaling))
    tables.append(_build_curve_table(record, title, record.equivalence, _format_equivalence))
    return to_text(describe_study_settings(record), [table for table in tables if table.rows])
