import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from bvmbench.backends.cuda import get_cuda_import_error

pytestmark = pytest.mark.skipif(not find_spec("numba_cuda"), reason="requires bvmbench[cuda]")


def run_module(*arguments, **variables):
    """Run `python -m` in a subprocess, because Numba selects the simulator at import time."""
    command = [sys.executable, "-m", *arguments]
    root = Path(__file__).parents[2]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=root, env=os.environ | variables
    )


def test_simulator_matches_cpu():
    process = run_module("benchmarks.gpu_check", NUMBA_ENABLE_CUDASIM="1")
    assert process.returncode == 0, process.stdout + process.stderr
    assert len(process.stdout.splitlines()) == 6


def test_every_kernel_compiles_to_double_precision_ptx():
    if problem := get_cuda_import_error():
        pytest.skip(problem)
    process = run_module("tests.kernels.compile_to_ptx")
    rows = [line.split() for line in process.stdout.splitlines()]
    assert len(rows) == 5, process.stderr
    for name, has_entry, f64_count, f32_count in rows:
        assert (has_entry, int(f64_count) > 0, f32_count) == ("True", True, "0"), name


def test_missing_gpu_is_an_error_without_cpu_fallback():
    process = run_module(
        "bvmbench", "rates", "poisson", "--device", "cuda", CUDA_VISIBLE_DEVICES=""
    )
    assert (process.returncode, process.stdout) == (2, "")
    assert (get_cuda_import_error() or "no CUDA GPU") in process.stderr
    assert len(process.stderr.splitlines()) == 1


def test_incompatible_numpy_is_named(monkeypatch):
    def fail_import(*arguments):
        raise AttributeError("module 'numpy' has no attribute 'row_stack'")

    monkeypatch.setattr("bvmbench.backends.cuda.import_module", fail_import)
    problem = get_cuda_import_error.__wrapped__()
    assert f"does not work with NumPy {np.__version__}" in problem
    assert "row_stack" in problem
