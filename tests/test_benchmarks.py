"""Runs every benchmark at a small size. No test asserts a duration."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import budgets, cases, compare_sweep, suite

ROOT = Path(__file__).parents[1]
JOBS = [
    suite.Models,
    suite.Approximations,
    suite.Metrics,
    suite.Finite,
    suite.Priors,
    suite.Dimensions,
]


def test_asv_runs_suite(tmp_path):
    def run_asv(*words):
        command = [sys.executable, "-m", "asv", *words]
        variables = os.environ | {"HOME": str(tmp_path)}  # for asv's machine file
        return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)

    run_asv("machine", "--yes")
    pattern = (
        r"Evaluate.*\(1, 10\)|Start.*warm|Errors.*'tv', 'poisson'|peakmem.*'poisson', 30, 'few'"
    )
    process = run_asv(
        "run", "--python=same", "--quick", "--dry-run", "--show-stderr", "--bench", pattern
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert "Running 4 total benchmarks" in process.stdout
    assert "failed" not in process.stdout


@pytest.mark.parametrize(
    ("job_class", "name"),
    [(job_class, name) for job_class in JOBS for name in job_class.params[0]],
    ids=lambda x: getattr(x, "__name__", x),
)
def test_study_job_completes(job_class, name):
    others = ["logit" if name == "ep" else choices[0] for choices in job_class.params[1:2]]
    result = job_class().build_job(
        name, *others, *(choices[0] for choices in job_class.params[2:])
    )()
    assert result.is_complete


def test_command_line_job_runs():
    benchmark = suite.CommandLine()
    assert "inconclusive" in benchmark.build_job("tiny")()


@pytest.mark.parametrize(
    ("build_case", "tolerance"),
    [
        (lambda: cases.build_distance_case("tv", 0, count=2000), 1e-4),
        (lambda: cases.build_distance_case("wasserstein", 0, count=2000), 1e-4),
        (lambda: cases.build_multivariate_case("probit", 200, 4, 0.5, 0), 0.02),
        (lambda: cases.build_multivariate_case("gamma", 100, 4, 0.5, 0), 0.02),
        (lambda: cases.build_multivariate_case("weibull", 200, 4, 0.5, 0), 0.02),
    ],
)
def test_implementations_match_reference(build_case, tolerance):
    case = build_case()
    reference = np.ravel(case.reference())
    for implementation in (case.product, *case.baselines.values()):
        values = np.ravel((implementation.compute_values or implementation.run)())
        np.testing.assert_allclose(values[: len(reference)], reference, rtol=tolerance)


@pytest.mark.parametrize("name", budgets.BUDGETS)
def test_budget_is_finite(name):
    assert 0 <= budgets.BUDGETS[name].measure(0.001) < np.inf


def test_compare_sweep_reports_each_case(capsys):
    compare_sweep.main(["--n", "150", "--dim", "2"])
    assert "| 150 | 2 |" in (output := capsys.readouterr().out)
    assert "| 0 of " in output
