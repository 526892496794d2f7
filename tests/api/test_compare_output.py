"""Priors by term, the summary of a comparison, and its progress line."""

import threading

import numpy as np
import pytest

import bvmbench as bb
from bvmbench.core import progress
from bvmbench.results.comparison_summary import summarize_comparison

MODE_ONLY = {"metric": "tv", "approx": "laplace", "marginal": "joint", "tolerance": 0.1}
DATA = {"y": [0, 1, 1, 0, 1, 0] * 4, "g": ["a", "<=5, b", "c"] * 8, "x": np.arange(24.0) / 24}


@pytest.mark.parametrize(
    ("right_side", "prior", "expected_sds"),
    [
        ("g", "*=normal(0,5),g=normal(0,1)", "511"),
        ("C(g)", "g=normal(0,1),C(g)[T.c]=normal(0,2),Intercept=normal(0,5)", "512"),
        ("0 + g", "g[<=5, b]=normal(0,2), g = normal(0,1)", "211"),
        ("poly(x, degree=2)", "*=normal(0,5),poly(x,degree=2)=normal(0,1)", "511"),
        ("g:x", {"*": "normal(0,5)", "g:x": "normal(0,1)"}, "5111"),
    ],
)
def test_prior_of_a_term_covers_its_coefficients(right_side, prior, expected_sds):
    fit = bb.compare("logit", DATA, formula=f"y ~ {right_side}", prior=prior, **MODE_ONLY)
    pairs = zip(fit.parameters, expected_sds, strict=True)
    assert fit.settings["prior"] == ",".join(f"{name}=normal(0,{sd})" for name, sd in pairs)


@pytest.mark.parametrize("prior", ["*=flat,C(h)=flat", "flat,g=flat", "g=flat,g=flat", "g=flat"])
def test_invalid_term_prior_is_refused(prior):
    with pytest.raises(bb.InputError, match="prior"):
        bb.compare("logit", DATA, formula="y ~ g", prior=prior, **MODE_ONLY)


def test_summary_leads_every_output(tmp_path):
    fit = bb.compare("poisson", n=4, sum=8, approx="laplace", out=tmp_path)
    values = {(row["metric"], row["approx"]): row["value"] for row in fit.rows}
    shift = (values["upper", "posterior"] - values["upper", "laplace"]) / np.sqrt(10 / 25)
    assert fit.summary[0]["bound_shift"] == pytest.approx(shift)
    assert fit.summary[0]["tv"] == values["tv", "laplace"]
    assert list(fit.to_dict())[1] == "summary"
    for text in (repr(fit), fit._repr_html_(), bb.report(tmp_path)):
        assert text.index("Summary") < text.index("mle")


def test_summary_withholds_a_maximum_over_incomplete_bounds():
    defined = {"marginal": None, "value": 1.0, "error": 0.0, "cause": None}
    rows = [
        defined | {"metric": metric, "approx": name}
        for name in ("posterior", "laplace")
        for metric in ("lower", "upper")
    ]
    rows[-1] |= {"value": None, "cause": "unconverged"}
    (summary,) = summarize_comparison(rows, ["theta"], {"theta": defined})
    assert (summary["bound_shift"], summary["cause"]) == (None, "unconverged")


def test_named_approximations_have_marginal_distances():
    options = {"formula": "y ~ x", "prior": "normal(0,5)", "approx": "ep,mean-field"}
    rows = bb.compare("probit", DATA, metric="tv", **options).rows
    assert [row["value"] > 0 for row in rows] == [True] * 6


@pytest.mark.parametrize(("delay", "is_enabled"), [(0.0, True), (0.0, False), (60.0, True)])
def test_progress_appears_only_after_the_delay(monkeypatch, capsys, delay, is_enabled):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", delay)
    with progress.ProgressReporter("Integrating", is_enabled):
        threading.Event().wait(0.1)
    assert ("Integrating" in capsys.readouterr().err) == (is_enabled and not delay)
