"""The commands' output, exit codes and error messages."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import bvmbench as bb
from bvmbench.claims import CLAIMS
from bvmbench.claims.registry import Claim


def parse_strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_rates_writes_output_directory(run):
    result = run("rates", "exponential", "--out", "runs/first")
    assert result.exit_code == 0
    assert result.stdout.count("agrees") == 3
    assert "100%" in result.stderr
    names = {"study.json", "summary.csv", "slopes.csv", "rates.pdf", "rates.png"}
    assert names <= {path.name for path in Path("runs/first").iterdir()}


def test_json_is_strict_and_has_documented_keys(run):
    command = "rates bernoulli --metric log-tail,tv --radius 2 --approx wald --n 1,10 --json"
    document = parse_strict_json(run(*command.split()).stdout)
    key = "metric approx marginal theta0 prior radius level dim truth"
    summary = f"{key} n p mean mcse median q05 q95 replicates undefined causes excluded"
    slopes = f"{key} slope low high ols window theory limit log_power envelope_holds verdict"
    assert document["format"] == 2
    assert list(document["summary"][0]) == summary.split()
    assert set(slopes.split()) <= set(document["slopes"][0])
    assert (document["summary"][0]["mean"], document["summary"][2]["mean"]) == ("-inf", None)


def test_compare_prints_and_stores_result(run):
    result = run(*shlex.split("compare bernoulli --n 35 --sum 10 --theta0 0.3 --out fit"))
    assert "0.048744" in result.stdout
    assert parse_strict_json(Path("fit/compare.json").read_text())["parameters"] == ["theta"]


def test_list_prints_sorted_names(run):
    sections = parse_strict_json(run("list", "--json").stdout)
    assert all(list(sections[title]) == sorted(sections[title]) for title in ("models", "metrics"))
    listed = run("list").stdout
    assert all(name in listed for name in ("poisson", "student-t", "skew-modal", "kl", "pinsker"))


def test_reproduce_exits_with_1_if_claim_fails(run, monkeypatch):
    def check_false_claim(context):
        context.check_close("one", 1.0, 2.0, 0.1)

    monkeypatch.setitem(CLAIMS, "untrue", Claim("untrue", check_false_claim))
    assert run("reproduce", "uniform-tv").exit_code == 0
    result = run("reproduce", "uniform-tv", "untrue", "--json")
    assert result.exit_code == 1
    assert [claim["holds"] for claim in parse_strict_json(result.stdout)["claims"]] == [True, False]


def test_help_does_not_import_numba():
    command = [sys.executable, "-X", "importtime", "-m", "bvmbench", "rates", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--replicates" in result.stdout
    assert "click" in result.stderr
    assert " numba" not in result.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rates exponental", "did you mean 'exponential'"),
        ("rates poisson --approx skewmodal", "did you mean 'skew-modal'"),
        ("rates poisson --metric covrage", "did you mean 'coverage'"),
        ("rates poisson --prior 'gama(2,1)'", "did you mean 'gamma'"),
        ("rates poisson --prior 'gamma(2)'", "write gamma(shape,rate)"),
        ("rates poisson --prior 'uniform(-2,-1)'", "no mass"),
        ("rates bernoulli --theta0 1.2", "--theta0 '1.2': bernoulli needs a value inside (0, 1)"),
        ("rates gaussian --theta0 nan", "finite"),
        ("rates gaussian --n 1e13", "the limit is 1e12"),
        ("rates gaussian --n 100:10", "LOW must not exceed HIGH"),
        ("rates gaussian --n 2.5", "integer of at least 1"),
        ("rates gaussian --replicates 1e12", "the limit is 1e11"),
        ("rates gaussian --replicates exakt", "did you mean 'exact'"),
        ("rates gaussian --metric width --level 95", "such as 0.95"),
        ("rates gaussian --metric tail --radius \"open('x','w')\"", "unknown function"),
        ("rates gaussian --metric tail --radius '9**9**9**9'", "must be finite"),
        ("rates gaussian --metric tail --radius 'log(log(n))' --n 2,10", "at n = 2"),
        ("rates poisson --approx empirical-bayes", "gaussian model only"),
        ("compare bernoulli --n 5 --sum 6", "--sum '6': bernoulli needs an integer from 0 to n"),
        ("compare exponential --n 5 --sum -1", "positive sum"),
        ("compare poisson --n 5 --sum nan", "finite"),
        ("reproduce pinkser", "did you mean 'pinsker'"),
    ],
)
def test_invalid_input_is_reported_in_one_line(run, command, message):
    result = run(*shlex.split(command))
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not list(Path().iterdir())


def test_completion_and_version(run):
    assert "_BVMBENCH_COMPLETE" in run("completion", "zsh").stdout
    assert bb.__version__ in run("--version").stdout
    completion_state = {
        "COMP_WORDS": "bvmbench rates poisson --approx bvm,skew-m",
        "COMP_CWORD": "4",
    }
    variables = os.environ | completion_state | {"_BVMBENCH_COMPLETE": "bash_complete"}
    result = subprocess.run([sys.executable, "-m", "bvmbench"], env=variables, capture_output=True)
    assert result.stdout.split() == [b"plain,bvm,skew-modal"]


@pytest.mark.parametrize(("prior", "exit_code"), [("flat", 1), ("normal(0,5)", 0)])
def test_compare_fails_only_if_no_value_is_computed(run, tmp_path, prior, exit_code):
    path = tmp_path / "separated.csv"
    path.write_text("x,y\n-2,0\n-1,0\n1,1\n2,1\n")
    options = ["--formula", "y ~ x", "--prior", prior, "--metric", "mean", "--approx", "wald"]
    result = run("compare", "logit", str(path), *options)
    assert result.exit_code == exit_code
    assert "the data are separated" in result.output
    assert ("no value could be computed" in result.output) == bool(exit_code)
