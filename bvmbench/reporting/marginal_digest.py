"""The selection of what is printed of a comparison with many parameters."""

import math

import numpy as np

from ..core.typing import Row
from ..results.serialization import as_float

MAX_LISTED_PARAMETERS, WORST_PARAMETER_COUNT = 20, 5


def _list_parameter_rows(document: Row) -> list[Row]:
    rows = document["rows"]
    return [row for row in rows if isinstance(row["marginal"], list) and len(row["marginal"]) == 1]


def _list_distance_rows(document: Row) -> list[Row]:
    """Return the one-parameter rows of the distances, which have no row for the posterior."""
    summaries = {row["metric"] for row in document["rows"] if row["approx"] == "posterior"}
    return [row for row in _list_parameter_rows(document) if row["metric"] not in summaries]


def summarize_distances(document: Row) -> list[Row]:
    """Return the mean and the largest of each distance over the parameters that have a value."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in _list_distance_rows(document):
        groups.setdefault((row["metric"], row["approx"]), []).append(row)
    summary = []
    for (metric, approx), rows in groups.items():
        defined = [row for row in rows if not row["cause"]]
        values = [as_float(row["value"]) for row in defined]
        fields: Row = {"mean": None, "max": None, "worst": ""}
        fields["undefined"] = len(rows) - len(defined)
        if defined:
            fields |= {"mean": np.mean(values), "max": max(values)}
            fields["worst"] = defined[np.argmax(values)]["marginal"][0]
        summary.append({"metric": metric, "approx": approx, **fields})
    return summary


def _compute_discrepancies(document: Row) -> list[tuple[str, float]]:
    """Return the first distance of each parameter, or else its summaries' gaps to the posterior."""
    if rows := _list_distance_rows(document):
        rows = [row for row in rows if row["metric"] == rows[0]["metric"]]
        return [(row["marginal"][0], as_float(row["value"])) for row in rows]
    rows, discrepancies = _list_parameter_rows(document), []
    exact = {
        (row["metric"], row["marginal"][0]): as_float(row["value"])
        for row in rows
        if row["approx"] == "posterior"
    }
    for row in rows:
        name = row["marginal"][0]
        width = exact.get(("upper", name), math.nan) - exact.get(("lower", name), math.nan)
        gap = abs(as_float(row["value"]) - exact[row["metric"], name])
        discrepancies.append((name, gap / width if width > 0 else gap))
    return discrepancies


def select_worst_parameters(document: Row) -> list[str]:
    """Return the few parameters on which some approximation errs most, the worst first."""
    scores = dict.fromkeys(document["parameters"], -math.inf)
    for name, value in _compute_discrepancies(document):
        scores[name] = float(np.fmax(scores[name], 0.0 if math.isnan(value) else value))
    return sorted(scores, key=lambda name: -scores[name])[:WORST_PARAMETER_COUNT]
