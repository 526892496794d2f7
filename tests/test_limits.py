"""Oversized options are refused before any work, within a 2 GB address space."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
import numpy as np
from bvmbench import evaluate, rates
from bvmbench.core.errors import InputError

for call in sys.argv[1:]:
    try:
        eval(call)
    except InputError as error:
        print(error.option)
"""
OVERSIZED_CALLS = {
    "rates('poisson', n='1:1e12:1000000000')": "n",
    "rates('poisson', n=range(1, 10**10))": "n",
    "rates('logit', n=1e9)": "n",
    "rates('logit', dim=10**9)": "dim",
    "rates('poisson', theta0=range(1, 10**10))": "theta0",
    "rates('poisson', theta0=range(1, 999), prior=['gamma(1,1)', 'gamma(2,1)'])": "prior",
    "rates('poisson', n=1e12, theta0=10, metric='tail', replicates='exact')": "replicates",
    "evaluate('poisson', 'tv', 'bvm', n=np.ones((10**5, 1)), sum=np.ones(10**5))": "sum",
    "evaluate('poisson', 'tv', 'bvm', n=10, sum=range(10**11))": "sum",
}


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux")
def test_oversized_options_are_rejected(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each BLAS thread reserves address space
    command = [sys.executable, "-c", SCRIPT, *OVERSIZED_CALLS]
    process = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert process.stdout.split() == list(OVERSIZED_CALLS.values()), process.stderr
