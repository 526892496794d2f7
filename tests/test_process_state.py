"""Importing and calling the library changes no process-wide setting."""

import json
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import gc, json, locale, logging, os, random, signal, sys, threading, warnings

# What the dependencies do when they are imported is outside the library's control.
import formulaic, matplotlib.figure, numba, numpy as np, pandas, scipy.stats, tqdm

module_names = [*sys.modules, "user"]  # the file user.py must not become importable
mallopt_lookups = []
sys.addaudithook(
    lambda event, arguments: event == "ctypes.dlsym"
    and arguments[1] == "mallopt"
    and mallopt_lookups.append(event)
)

def take_snapshot():
    state = {
        "mallopt": mallopt_lookups,
        "warnings": (warnings.filters, warnings.showwarning),
        "numpy": (np.geterr(), np.get_printoptions(), np.getbufsize()),
        "random": (random.getstate(), np.random.get_state()),
        "matplotlib": dict.copy(matplotlib.rcParams),
        "environment": dict(os.environ),
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "path": (sys.path, sys.meta_path, os.getcwd()),
        "modules": [id(sys.modules.get(name)) for name in module_names],
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), threading.stack_size()),
        "streams": (sys.stdout, sys.stdout.errors, sys.stderr, sys.excepthook),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "logging": (logging.root.level, logging.root.handlers),
        "locale": locale.setlocale(locale.LC_ALL),
        "numba": {name: value for name, value in vars(numba.config).items() if name.isupper()},
    }
    return {name: repr(value) for name, value in state.items()}

before = take_snapshot()
import bvmbench as bb

result = bb.rates("poisson", n="10:100", replicates=100, threads=2, progress=True)
bb.evaluate("poisson", "tv", "laplace", n=100, sum=np.arange(200, 400))
data = {"x": [1, 2, 3, 4], "y": [0, 1, 0, 1]}
bb.compare("logit", data, formula="y ~ x", prior="normal(0,5)", approx="laplace")
bb.rates("poisson", approx=sys.argv[1], n=10, replicates=10)
bb.plot(result, out="figure.svg")
bb.report(result)
after = take_snapshot()
print(json.dumps({name: [before[name], after[name]] for name in before}))
"""
APPROXIMATION = """
from __future__ import annotations
import dataclasses
import bvmbench as bb

@dataclasses.dataclass
class Config:
    factor: float = 2.0

@bb.approximation
def inflated(posterior):
    return bb.Gaussian(posterior.mode, Config().factor * posterior.covariance)
"""


def test_no_process_wide_setting_changes(tmp_path):
    (tmp_path / "user.py").write_text(APPROXIMATION)
    script = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n{SCRIPT}"
    command = [sys.executable, "-c", script, "user.py:inflated"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    snapshots = json.loads(process.stdout)
    assert {name: pair for name, pair in snapshots.items() if pair[0] != pair[1]} == {}
