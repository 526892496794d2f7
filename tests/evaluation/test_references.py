import math

import pytest

import bvmbench as bb

from ..references import format_row_id, read_rows


@pytest.mark.parametrize("row", read_rows("one_parameter.csv"), ids=format_row_id)
def test_evaluate_matches_reference(row):
    data = {name: row[name] for name in ("n", "sum", "theta0", "prior")}
    options = {name: row[name] for name in ("radius", "level") if row[name]}
    value = bb.evaluate(row["model"], row["metric"], row["approx"], **data, **options)
    expected = float(row["value"])
    if row["metric"] in ("lower", "upper"):
        width = bb.evaluate(row["model"], "width", row["approx"], **data)
        tolerance = 1e-8 * width + 4 * math.ulp(expected)
    elif row["metric"] == "log-tail":
        tolerance = 1e-8 * abs(expected) + 1e-9
    else:
        tolerance = 1e-6 * expected + 1e-15
    assert value == pytest.approx(expected, rel=0, abs=tolerance, nan_ok=True)


@pytest.mark.parametrize("row", read_rows("expectations.csv"), ids=format_row_id)
def test_exact_expectation_matches_reference(row):
    options = {name: row[name] for name in ("metric", "approx", "n", "theta0", "prior")}
    # One mean rests on an outcome of probability 1e-5, which a sample must hold many of.
    replicates = 10**7 if row["n"] == "5" else 10**5
    exact, simulated = (
        bb.rates(row["model"], radius="2/sqrt(n)", replicates=count, **options).summary[0]
        for count in ("exact", replicates)
    )
    assert exact["mean"] == pytest.approx(float(row["mean"]), rel=1e-4)
    # The references are rounded to six digits, which matters where a metric has no noise.
    rounding = 5e-6 * float(row["mean"]) if simulated["mcse"] < 1e-9 * simulated["mean"] else 0
    assert abs(simulated["mean"] - float(row["mean"])) <= 4 * simulated["mcse"] + rounding
