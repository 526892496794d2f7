import os
import shutil
import subprocess
import sys
from pathlib import Path

import bvmbench

SCRIPT = """
import numpy as np
from bvmbench.parsing.priors import parse_family_prior
print(parse_family_prior("student-t(1,0,1)", (-np.inf, np.inf), {}).evaluate_slope(1.0))
"""


def test_compile_notice_prints_once_and_callee_edit_invalidates_cache(tmp_path):
    package = tmp_path / "bvmbench"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(bvmbench.__file__).parent, package, ignore=ignored)
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}

    def run_script():
        process = subprocess.run(
            [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True
        )
        return float(process.stdout), b"compiling" in process.stderr

    assert run_script() == (-1.0, True)
    assert run_script() == (-1.0, False)
    callee = package / "kernels" / "math" / "elementary.py"
    callee.write_text(callee.read_text("utf-8").replace("return total, (", "return 1 + total, ("))
    assert run_script() == (0.0, True)
