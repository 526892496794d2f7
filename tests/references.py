"""The stored reference values; data/README.md gives their method and tolerances."""

import csv
from pathlib import Path

DATA = Path(__file__).parent / "data"


def read_rows(name):
    with open(DATA / name, newline="") as file:
        return list(csv.DictReader(file))


def format_row_id(row):
    return "-".join(filter(None, list(row.values())[:-1]))


def get_value(fit, metric, approx, *marginal):
    """Return the value of the row of the comparison or replay `fit` with the given keys."""
    (result,) = (
        row["value"]
        for row in fit.rows
        if (row["metric"], row["approx"], row["marginal"] or []) == (metric, approx, [*marginal])
    )
    return result
