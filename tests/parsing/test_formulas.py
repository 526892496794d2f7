"""Formulas, their design matrices and their responses."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline

import bvmbench as bb
from bvmbench.likelihoods.design_matrix import find_collinear_columns
from bvmbench.parsing.design_matrix import FormulaTerms
from bvmbench.parsing.priors import parse_prior

from .loading import load_columns, load_dataset

RNG = np.random.default_rng(0)
X, MASS, Z = RNG.normal(size=12), RNG.uniform(1, 5, 12), RNG.normal(size=12)
G, CLASS, Y = np.array(list("abc") * 4), np.repeat([1, 2, 10], 4), np.tile([0, 1], 6)
FRAME = pd.DataFrame({"y": Y, "x": X, "g": G, "body.mass": MASS, "class": CLASS, "a ~ b": Z})
ORTHOGONAL, TRIANGLE = np.linalg.qr(np.vander(X, 3, increasing=True))
SPLINES = BSpline.design_matrix(X, [X.min()] * 4 + [np.median(X)] + [X.max()] * 4, 3).toarray()


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("scale(x) + center(class)", [(X - X.mean()) / X.std(ddof=1), CLASS - CLASS.mean()]),
        ("standardize(x) + I(x - x.mean())", [(X - X.mean()) / X.std(), X - X.mean()]),
        ("poly(x, 2)", (ORTHOGONAL * np.sign(TRIANGLE.diagonal())).T[1:]),
        ("poly(x, 2, raw=TRUE)", [X, X**2]),
        ("bs(x, df=4)", SPLINES.T[1:]),
        ("I(1 + 2*x^2) + exp10(x)", [1 + 2 * X**2, 10**X]),
        ("sqrt(body.mass) + abs(x) + log1p(`body.mass`)", [MASS**0.5, abs(X), np.log1p(MASS)]),
        ("np.log(Q('body.mass')) + exp(`a ~ b`)", [np.log(MASS), np.exp(Z)]),
        ("factor(class)", [CLASS == 2, CLASS == 10]),
        ("C(`class`, Treatment(2))", [CLASS == 1, CLASS == 10]),
        ("as.factor(g, levels=c('c', 'b', 'a'))", [G == "b", G == "a"]),
        (". - g - class + x:class", [X, MASS, Z, X * CLASS]),
        (
            "log(body.mass, 2) + log(class, base=body.mass)",
            np.emath.logn([[2] * 12, MASS], [MASS, CLASS]),
        ),
        ("I((x - mean(x))/sd(x))", [(X - X.mean()) / X.std(ddof=1)]),
        (
            "pmin(x, 0) + pmax(x, 0) + ifelse(x > 0, 2, x)",
            [X * (X < 0), X * (X > 0), np.where(X > 0, 2, X)],
        ),
        ("relevel(g, ref='b')", [G == "a", G == "c"]),
        ("relevel(factor(class), '10')", [CLASS == 1, CLASS == 2]),
        ("I(1*(x > 0) + (class > 1))", [1 * (X > 0) + (CLASS > 1)]),
        ("I((x > 0) & (class > 1))", [(X > 0) & (CLASS > 1)]),
        ("(x + class)^2", [X, CLASS, X * CLASS]),
    ],
)
def test_formula_builds_expected_columns(terms, expected):
    _, *columns, _ = load_columns(FRAME, f"y ~ {terms}").values()
    np.testing.assert_allclose(columns, np.array(expected, float), atol=1e-12)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x + x^2", r"write I\(x\*\*2\)"),
        ("log(body.mass)**3", r"write I\(log\(`body.mass`\)\*\*3\)"),
        ("I((x > 0) + (class > 1))", r"arithmetic on booleans; write 1\*\(x > 0\)"),
        ("offset((x > 0) - (class > 1))", "arithmetic on booleans"),
        ("I(x > 0 | (class > 1))", "add parentheses"),
        ("relevel(g, 'd')", "ref must be one of a, b, c; got 'd'"),
        ("x*x", r"write I\(x\*\*2\)"),
        ("C(g, levels=['a', 'b'])", "levels omits 'c'"),
        ("x + C(x > 100)", "only one level"),
        ("log(body.mas)", "did you mean 'body.mass'"),
        ("poly(x, 100000)", "limit is 1000 parameters"),
        ("(x + g + class)^40", "more than 4,096 terms"),
    ],
)
def test_invalid_term_is_rejected(terms, message):
    with pytest.raises(bb.InputError, match=message):
        load_dataset(FRAME, f"y ~ {terms}")


def test_dot_skips_row_names_and_removed_columns():
    frame = pd.DataFrame({"Unnamed: 0": range(12), "y": Y, "id": None, "x": X})
    assert list(load_columns(frame, "y ~ . - id")) == ["Intercept", "x", "response"]


@pytest.mark.parametrize(
    "text",
    ["a` + {1/0} + `b", "{1/0}", 'it\'s "a"', "a\nb", "a\\", "log", "C", "1", "normal", "a=b,c"],
)
def test_column_names_and_labels_stay_text(text):
    frame = pd.DataFrame({"y": Y, text: X, "g": np.where(G == "a", "!", f"{text}!")})
    options = {"prior": "normal(0,5)", "metric": "mean", "approx": "laplace", "formula": "y ~ ."}
    comparison = bb.compare("logit", frame, **options)
    assert comparison.parameters == ["Intercept", text, f"g[T.{text}!]"]
    assert comparison.mode == bb.compare("logit", {"y": Y, "x": X, "g": G != "a"}, **options).mode


def test_duplicate_parameter_names_are_rejected():
    with pytest.raises(bb.InputError, match="two parameters are named 'Intercept'"):
        load_dataset({"y": Y, "Intercept": X}, "y ~ .")


@pytest.mark.parametrize(
    ("operator", "factor_count", "level_count"), [("*", 3, 28), ("*", 18, 2), (":", 18, 2)]
)
def test_oversized_design_is_rejected_before_materialization(
    monkeypatch, operator, factor_count, level_count
):
    monkeypatch.delattr("formulaic.formula.SimpleFormula.get_model_matrix")
    factors = {f"f{j}": [f"v{i % level_count}" for i in range(56)] for j in range(factor_count)}
    with pytest.raises(bb.InputError, match=r"limit is 1000 parameters|4,096 terms"):
        load_dataset({"y": [0, 1] * 28, **factors}, f"y ~ {operator.join(factors)}")


@pytest.mark.parametrize("text", ["g*x", "0 + g:C(class)", "g:x + g", "g:poly(x, 2)", "x/g"])
def test_column_limit_is_exact(text):
    names = FormulaTerms(text, list(FRAME), [], 30).build_design(FRAME)[0].coefficients
    count = len(names)
    assert FormulaTerms(text, list(FRAME), [], count).build_design(FRAME)[0].coefficients == names
    with pytest.raises(bb.InputError, match=f"at least {count} columns"):
        FormulaTerms(text, list(FRAME), [], count - 1).build_design(FRAME)


@pytest.mark.parametrize(
    ("scale", "origin"), [(1e-6, 0), (1e-6, 1e3), (1, 2000), (1, 1e12), (1e12, 0), (1e6, -1e12)]
)
def test_collinearity_is_independent_of_units_and_origin(scale, origin):
    ones, u, v = np.ones(12), origin + scale * X, origin + scale * Z

    def find_indices(*columns):
        return list(find_collinear_columns(np.array(columns, float)))

    assert find_indices(ones, u, v, MASS) == []
    assert find_indices(u, v, G == "a", G != "a") == []
    assert find_indices(ones, u, 3 * u, MASS) == [1, 2]
    assert find_indices(ones, u, G == "a", G != "a") == [0, 2, 3]
    assert find_indices(ones, u, scale * ones) == [0, 2]
    assert find_indices(u, 0 * ones) == [1]
    assert {1, 2, 3} <= set(find_indices(ones, u, v, u + v))


def test_ordered_response_keeps_its_order():
    levels = pd.Categorical(["low", "high", "mid"], ["low", "mid", "high"], ordered=True)
    assert load_columns({"y": levels}, "y > 'low' ~ 1")["response"] == [0, 1, 1]
    assert load_columns({"y": levels[:2]}, "y ~ 1")["response"] == [0, 1]
    assert load_columns({"y": levels[:2]}, "y >= 'mid' ~ 1")["response"] == [0, 1]
    with pytest.raises(bb.InputError, match="unordered labels"):
        load_dataset({"y": list(levels)}, "y > 'low' ~ 1")


def test_unordered_response_succeeds_on_last_sorted_label():
    answers = pd.Categorical(["yes", "no"], ["yes", "no"])
    assert load_columns({"y": answers}, "y ~ 1")["response"] == [1, 0]


@pytest.mark.parametrize("response", ["dead/total", "I(dead/total)", "rounded"])
def test_proportion_with_weights_equals_grouped_counts(response):
    frame = pd.DataFrame({"dead": [0, 2, 7, 0, 3], "total": [4, 7, 9, 0, 3], "x": X[:5]})
    frame["rounded"] = (frame.dead / frame.total).round(4).fillna(0)
    options = {"prior": "normal(0,5)", "metric": "mean", "approx": "laplace"}
    expected = bb.compare("logit", frame, formula="cbind(dead, total - dead) ~ x", **options)
    actual = bb.compare("logit", frame, formula=f"{response} ~ x", weights="total", **options)
    assert (actual.settings["n"], actual.mle) == (23, expected.mle)


@pytest.mark.parametrize(
    ("weights", "message"), [(None, "numbers of trials as weights"), ("total", r"0\.25 in row 1")]
)
def test_proportion_without_integer_counts_is_rejected(weights, message):
    frame = pd.DataFrame({"share": [0.5, 0.25, 0.5], "total": [4, 5, 2], "x": X[:3]})
    with pytest.raises(bb.InputError, match=message):
        bb.compare("logit", frame, formula="share ~ x", weights=weights, prior="normal(0,5)")


def test_binary_response_may_be_arithmetic():
    assert load_columns(FRAME, "I(1 - y) ~ x")["response"] == list(1 - Y)


def test_prior_for_an_interaction_ignores_the_order_of_its_factors():
    model = load_dataset(FRAME, "y ~ x + x:g").model
    expected = "Intercept=flat,x=flat,x:g[T.b]=normal(0,1),x:g[T.c]=normal(0,1)"
    assert parse_prior(model, "*=flat,g:x=normal(0,1)").text == expected


def test_scale_of_a_prior_is_rejected_with_round_limits():
    with pytest.raises(bb.InputError, match="from 1e-30 to 1e30"):
        parse_prior(load_dataset(FRAME, "y ~ x").model, "cauchy(0,-1)")
