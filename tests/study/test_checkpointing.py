"""Interrupted, damaged and extended runs give the result of an uninterrupted one."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import bvmbench as bb
from bvmbench.study import checkpointing
from bvmbench.study.task_runner import TaskRunner

BASE_OPTIONS = {"metric": ["tv"], "approx": ["bvm"], "n": [30, 300], "replicates": 70_000}
LONG_OPTIONS = {"approx": "bvm", "n": "100,1000", "replicates": 20_000_000}
# Checkpoints after every task, so that a kill is likely to interrupt one.
FREQUENT_CHECKPOINT_SCRIPT = """
from bvmbench.cli.main import run
from bvmbench.study import checkpointing
checkpointing._MIN_CHECKPOINT_SECONDS, checkpointing._CHECKPOINT_TIME_FRACTION = 0.0, 1.0
run()
"""


def run_exponential(**options):
    return bb.rates("exponential", **BASE_OPTIONS | options)


@pytest.fixture(scope="module")
def uninterrupted_result():
    return bb.rates("exponential", **LONG_OPTIONS)


def start_run(out):
    """Start a run in a subprocess, and return the process once it has stored more replicates."""

    def count_stored_replicates():
        stored = (
            json.loads((out / "study.json").read_bytes()) if (out / "study.json").exists() else {}
        )
        return sum(row["replicates"] for row in stored.get("summary", ()))

    options = [f"--{name}={value}" for name, value in (LONG_OPTIONS | {"out": out}).items()]
    initial_count = count_stored_replicates()
    command = [sys.executable, "-c", FREQUENT_CHECKPOINT_SCRIPT, "rates", "exponential", *options]
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    while count_stored_replicates() == initial_count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    return process


def test_run_resumes_after_sigkill(uninterrupted_result, tmp_path):
    for delay in np.random.default_rng(0).uniform(0, 0.05, 3):
        with start_run(tmp_path) as process:
            time.sleep(delay)
            process.kill()
    partial = bb.load(tmp_path)
    assert 0 < sum(row["replicates"] for row in partial.summary) < 2 * LONG_OPTIONS["replicates"]
    assert "not finished" in repr(partial)
    assert bb.rates("exponential", out=tmp_path, **LONG_OPTIONS) == uninterrupted_result


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals")
def test_lock_rejects_second_process_and_sigint_prints_advice(tmp_path):
    with start_run(tmp_path) as process:
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(bb.InputError, match="another run"):
            bb.rates("exponential", out=tmp_path, **LONG_OPTIONS)
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        assert "run the same command to resume" in process.communicate()[1]
    assert process.returncode == 130


def test_run_resumes_after_full_disk(uninterrupted_result, tmp_path, monkeypatch):
    allowed_calls = iter(range(12))

    def raise_when_full(descriptor):
        if next(allowed_calls, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patched:
        patched.setattr(checkpointing, "_MIN_CHECKPOINT_SECONDS", 0.0)
        patched.setattr(checkpointing, "_CHECKPOINT_TIME_FRACTION", 1.0)
        patched.setattr(os, "fsync", raise_when_full)
        with pytest.raises(bb.InputError, match="No space left"):
            bb.rates("exponential", out=tmp_path, **LONG_OPTIONS)
    assert bb.load(tmp_path).summary[0]["replicates"] > 0
    assert bb.rates("exponential", out=tmp_path, **LONG_OPTIONS) == uninterrupted_result


@pytest.mark.parametrize("name", ["state.npz", "study.json"])
def test_truncated_checkpoint_is_recovered(tmp_path, name):
    expected = run_exponential(out=tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:900])
    assert run_exponential(out=tmp_path) == expected == bb.load(tmp_path)


@pytest.mark.parametrize(
    "extension",
    [
        {"replicates": 200_000},
        {"n": [10, 30, 300]},
        {"metric": ["upper", "tv"], "approx": ["wald", "bvm"]},
        {"theta0": [1, 2], "prior": ["flat", "gamma(1,1)"], "replicates": 140_000},
    ],
)
def test_extended_run_equals_fresh_run(tmp_path, extension):
    run_exponential(out=tmp_path)
    assert run_exponential(out=tmp_path, **extension) == run_exponential(**extension)


def test_completed_cells_are_not_recomputed(tmp_path, monkeypatch):
    first, run_task, sizes = run_exponential(out=tmp_path), TaskRunner.run_task, set()

    def record_size(runner, task):
        sizes.add(task.n)
        return run_task(runner, task)

    monkeypatch.setattr(TaskRunner, "run_task", record_size)
    assert run_exponential(out=tmp_path, n=[30, 300, 3000]).summary[:2] == first.summary
    assert sizes == {3000}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed is 0, not 1"),
        ({"replicates": 10}, "replicates are 70000, not 10"),
        ({"n": 30}, "n has 300"),
        ({"prior": "flat"}, r"prior has gamma\(1,1\)"),
    ],
)
def test_incompatible_option_is_named(tmp_path, change, message):
    stored = run_exponential(out=tmp_path)
    with pytest.raises(bb.InputError, match=message):
        run_exponential(out=tmp_path, **change)
    assert bb.load(tmp_path) == stored


def test_edited_user_file_is_rejected(run):
    def run_with_factor(factor, comment=""):
        lines = ["import bvmbench as bb", comment, f"FACTOR = {factor}", "@bb.approximation"]
        lines += ["def wide(p):", "    return bb.Gaussian(p.mode, FACTOR * p.covariance)"]
        Path("definitions.py").write_text("\n".join(lines))
        return run("rates", "poisson", "--approx=definitions.py:wide", "--n=50", "--out=out")

    assert run_with_factor(1.1).exit_code == run_with_factor(1.1, "# a comment").exit_code == 0
    assert "the approx wide has been edited" in run_with_factor(1.2).stderr


def test_model_without_source_resumes(tmp_path):
    """The simulator's attribute `rng.weibull` has the same name as the global `weibull`."""
    namespace = {}
    exec((Path(__file__).parents[2] / "examples/weibull.py").read_text(), namespace)
    for replicates in (5, 9):
        result = bb.rates(namespace["weibull"], n=50, replicates=replicates, out=tmp_path)
    assert result.summary[0]["replicates"] == 9


@pytest.mark.parametrize(("model", "replicates"), [("bernoulli", 70_000), ("gamma", 1100)])
def test_stored_values_match_summary_and_replay(tmp_path, model, replicates):
    options = {"approx": "wald", "n": 12, "out": tmp_path, "keep_values": True}
    bb.rates(model, replicates=replicates // 2, **options)
    (row,) = bb.rates(model, replicates=replicates, **options).summary
    records = bb.load(tmp_path).replicate_values(12)
    assert len(records) == replicates
    assert np.count_nonzero(records["cause"]) == row["undefined"]
    assert np.nanmean(records["value"]) == pytest.approx(row["mean"], rel=1e-12)
    index = np.flatnonzero(records["cause"] == 0)[-1]
    assert bb.replay(tmp_path, 12, index).rows[0]["value"] == records["value"][index]
