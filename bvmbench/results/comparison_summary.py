"""The headline of a comparison: one row for each approximation."""

from collections.abc import Mapping

from ..core.typing import Row

BOUND_METRICS = ("lower", "upper")


def _summarize_approximation(
    rows: list[Row], exact: Mapping[tuple[str, str], Row], deviations: Mapping[str, Row]
) -> Row:
    """Summarize one approximation's `rows`, each with a `parameter` if it is univariate."""
    joint = [row for row in rows if row["metric"] == "tv" and row["marginal"] is None]
    causes, shifts = [row["cause"] for row in joint], []
    bounds = [row for row in rows if (row["metric"], row["parameter"]) in exact]
    for row in bounds:
        reference, deviation = exact[row["metric"], row["parameter"]], deviations[row["parameter"]]
        if cause := row["cause"] or reference["cause"] or deviation["cause"]:
            causes.append(cause)
        else:
            shift = abs(row["value"] - reference["value"]) / deviation["value"]
            error = (row["error"] + reference["error"]) / deviation["value"]
            shifts.append((shift, error, row["parameter"], row["metric"]))
    # The maximum over only some of the bounds would understate the shift.
    worst = max(shifts, key=lambda item: item[0]) if shifts and len(shifts) == len(bounds) else None
    keys = "bound_shift", "bound_shift_error", "worst_parameter", "worst_bound"
    return {
        "approx": rows[0]["approx"],
        "tv": joint[0]["value"] if joint else None,
        "tv_error": joint[0]["error"] if joint else None,
        **dict(zip(keys, worst or [None] * len(keys), strict=True)),
        "cause": ", ".join(dict.fromkeys(filter(None, causes))) or None,
    }


def summarize_comparison(
    rows: list[Row], parameters: list[str], deviations: Mapping[str, Row]
) -> list[Row]:
    """Return each approximation's joint TV, and its largest shift of a credible bound.

    `deviations` has the `value` and `cause` of the posterior standard deviation of each parameter
    with a bound. An approximation is omitted if `rows` hold neither quantity.
    """
    groups: dict[str, list[Row]] = {}
    for row in filter(lambda row: not isinstance(row["marginal"], str), rows):
        names = row["marginal"] or parameters
        parameter = names[0] if len(names) == 1 else None
        groups.setdefault(row["approx"], []).append(row | {"parameter": parameter})
    bounds = [row for row in groups.pop("posterior", []) if row["metric"] in BOUND_METRICS]
    exact = {(row["metric"], row["parameter"]): row for row in bounds}
    summary = [_summarize_approximation(group, exact, deviations) for group in groups.values()]
    return [
        row for row in summary if row["cause"] or (row["tv"], row["bound_shift"]) != (None, None)
    ]
