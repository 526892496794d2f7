"""Offsets, grouped counts and frequency weights, against statsmodels and the expanded rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import bvmbench as bb

MODE_ONLY = {"metric": "tv", "approx": "laplace", "marginal": "joint", "tolerance": 0.1}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(3)
    x, years = rng.normal(size=14), rng.uniform(1, 40, 14)
    dead = rng.binomial(9, 1 / (1 + np.exp(-2 * x)))
    columns = {"x": x, "years": years, "dead": dead, "alive": 9 - dead, "y": dead % 2}
    events = rng.negative_binomial(2, 2 / (2 + years * np.exp(x / 2 - 1)))
    return pd.DataFrame(columns | {"events": events, "count": np.arange(14) % 5})


def assert_same_comparison(actual, expected):
    assert actual.settings["n"] == expected.settings["n"]
    np.testing.assert_allclose(actual.mode + actual.mle, expected.mode + expected.mle, rtol=1e-8)
    for row, other in zip(actual.rows, expected.rows, strict=True):
        assert abs(row["value"] - other["value"]) <= 3 * (row["error"] + other["error"])
    for name, gaussian in expected.approximations.items():
        points = gaussian.rvs(5, random_state=0)
        log_density = actual.approximations[name].logpdf(points)
        np.testing.assert_allclose(log_density, gaussian.logpdf(points), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "formula", "approx"),
    [
        ("probit", "y ~ x + offset(years/40)", "wald,sandwich,ep,skew-modal"),
        ("poisson-regression", "events ~ x + offset(log(years))", "wald,sandwich,ep"),
        ("linear-regression", "log1p(events) ~ 1 + offset(x)", "wald,sandwich"),
        ("negative-binomial-regression", "events ~ 1 + offset(log(years))", "wald,sandwich"),
    ],
)
def test_weights_equal_expanded_rows(table, model, formula, approx):
    options = {"formula": formula, "prior": "normal(0,5)", "approx": approx}
    options |= {"metric": "tv", "marginal": "joint"}
    expanded = table.loc[table.index.repeat(table["count"])].reset_index(drop=True)
    weighted = bb.compare(model, table, weights="count", **options)
    assert_same_comparison(weighted, bb.compare(model, expanded, **options))


def test_grouped_counts_equal_expanded_rows(table):
    options = {"prior": "normal(0,5)", "approx": "sandwich,ep", "metric": "tv", "marginal": "joint"}
    right_side = "~ x + offset(years/40)"
    grouped = bb.compare("logit", table, formula=f"cbind(dead, 9 - dead) {right_side}", **options)
    expanded = table.loc[table.index.repeat(9)].reset_index(drop=True)
    expanded["y"] = np.tile(np.arange(9), len(table)) < expanded["dead"]
    expected = bb.compare("logit", expanded, formula=f"y {right_side}", **options)
    assert_same_comparison(grouped, expected)
    endog, exog = table[["dead", "alive"]], sm.add_constant(table["x"])
    fit = sm.GLM(endog, exog, sm.families.Binomial(), offset=table["years"] / 40).fit(tol=1e-12)
    np.testing.assert_allclose(grouped.mle, fit.params, rtol=1e-8)
    probabilities = grouped.predictive["posterior"]
    np.testing.assert_allclose(probabilities, expected.predictive["posterior"][::9], atol=3e-3)
    np.testing.assert_allclose(probabilities, fit.fittedvalues, atol=0.02)
    assert "n 126 in 14 rows" in repr(grouped)


def test_cost_does_not_depend_on_counts(table):
    options = {"formula": "cbind(dead*1e9, alive*1e9) ~ x", "prior": "flat"} | MODE_ONLY
    large = bb.compare("logit", table, **options)
    small = bb.compare("logit", table, **options | {"formula": "cbind(dead, alive) ~ x"})
    assert large.settings["n"] == 126 * 10**9
    np.testing.assert_allclose(large.mle, small.mle, rtol=1e-8)
    assert large.rows[0]["value"] == pytest.approx(small.rows[0]["value"] / 10**4.5, rel=0.2)


def test_several_offsets_with_dot(table):
    formula = "events ~ . + offset(log(years)) + offset(500 - y)"
    columns = table[["events", "x", "years", "y", "count"]]
    options = {"formula": formula, "weights": "count", "prior": "flat"} | MODE_ONLY
    actual = bb.compare("poisson-regression", columns, **options)
    offset, exog = np.log(table["years"]) - table["y"], sm.add_constant(table["x"])
    family = sm.families.Poisson()
    model = sm.GLM(table["events"], exog, family, offset=offset, freq_weights=table["count"])
    assert actual.parameters == ["Intercept", "x"]
    np.testing.assert_allclose(actual.mle, model.fit(tol=1e-12).params - [500, 0], rtol=1e-8)


def test_rows_of_weight_zero_do_not_hide_separation():
    data = {"y": [0, 0, 1, 1, 0], "x": [1, 2, 3, 4, 5], "w": [3, 2, 2, 4, 0]}
    options = {"formula": "y ~ x", "weights": "w", "prior": "normal(0,1)"} | MODE_ONLY
    assert "separated" in bb.compare("logit", data, **options).settings["notes"][0]
    assert bb.compare("logit", data | {"w": [3, 2, 2, 4, 1]}, **options).mle is not None


@pytest.mark.parametrize("model", ["poisson", "gamma"])
def test_weights_without_regression(model):
    values, counts = [1, 2, 5], [8, 3, 4]
    options = {"prior": "exponential(1)", "metric": "tv", "approx": "sandwich", "marginal": "joint"}
    weighted = bb.compare(model, {"k": values, "w": counts}, weights="w", **options)
    assert_same_comparison(weighted, bb.compare(model, np.repeat(values, counts), **options))


def test_only_expanded_weights_are_limited():
    data, options = {"k": [1, 3], "w": [1e10, 1e10]}, {"weights": "w", "prior": "flat"}
    assert bb.compare("poisson", data, metric="tv", approx="laplace", **options).mle == [2.0]
    with pytest.raises(bb.InputError, match="at most 50,000,000"):
        bb.compare("gamma", data, **options)


@pytest.mark.parametrize(
    ("formula", "weights", "message"),
    [
        ("y ~ x", "half", r"integers.*half is 0\.5 in row 1"),
        ("y ~ x", "x", r"integers.*x is -1 in row 2"),
        ("y ~ x", "g", r"g must hold numbers.*'a' in row 0"),
        ("y ~ x", "zero", "must sum to between 1"),
        ("y ~ x", "cuont", "weights.*did you mean 'count'"),
        ("cbind(count, 2 - count) ~ x", None, "2 - count is -1 in row 2"),
        ("cbind(half, count) ~ x", None, r"half is 0\.5 in row 1"),
        ("cbind(count) ~ x", None, r"cbind\(successes, failures\)"),
        ("count ~ x", None, r"cbind\(count, failures\)"),
        ("y ~ x + offset(log(y))", None, r"offset\(log\(y\)\) is -inf in row 0"),
        ("y ~ x + offset(g)", None, r"g must hold numbers.*'a' in row 0"),
        ("y ~ x - offset(half)", None, "term of its own"),
        ("y ~ x*offset(half)", None, "term of its own"),
    ],
)
def test_bad_input_names_the_cell(formula, weights, message):
    data = pd.DataFrame({"y": [0, 1, 1], "x": [1, 2, -1], "half": [1, 0.5, 2], "g": [*"aba"]})
    data = data.assign(count=[1, 2, 3], zero=0)
    with pytest.raises(bb.InputError, match=message):
        bb.compare("logit", data, formula=formula, weights=weights, prior="flat", **MODE_ONLY)
