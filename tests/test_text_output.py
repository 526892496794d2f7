"""Output works in any encoding, and contains none of the user's control characters."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.text import Text

import bvmbench as bb
from bvmbench.core.errors import InputError
from bvmbench.core.escaping import escape_controls

CONTROLS = "\x1b\x07\x9b\u202e\u2066\r"
LABEL = f"θ{CONTROLS}\nend"


def assert_escaped(text):
    assert not set(text) & set(CONTROLS)
    assert "\nend" not in text
    assert "x1b" in text


@pytest.fixture(scope="module")
def result():
    def build_inflated(posterior):
        return bb.Gaussian(posterior.mode, 2 * posterior.covariance)

    build_inflated.__name__ = LABEL
    return bb.rates(
        "poisson", approx=["laplace", bb.approximation(build_inflated)], n="10:100", replicates=20
    )


def test_printable_text_is_unchanged():
    text = "größe θ₀ 大小 \\x می\u200cروم"
    assert escape_controls(text) == text


def test_error_message_is_escaped():
    assert_escaped(str(InputError("data", [LABEL], f"choose from {LABEL}")))


def test_study_repr_is_escaped(result):
    assert_escaped(repr(result))


@pytest.mark.parametrize("format", ["md", "tex", "html"])
def test_study_report_is_escaped(result, format):
    assert_escaped(bb.report(result, format=format))


def test_plot_labels_are_escaped(result):
    figure = bb.plot([result, result], label=[LABEL, "second"])
    assert_escaped("\n".join(text.get_text() for text in figure.findobj(Text)))


def test_factor_levels_are_escaped():
    label = f"b{CONTROLS}c"
    data = {"g": ["a", "a", label, label], "y": [0, 1, 0, 1]}
    comparison = bb.compare("logit", data, formula="y ~ g", prior="normal(0,5)", approx="laplace")
    assert_escaped(repr(comparison))
    assert_escaped(bb.report(comparison, format="tex"))


@pytest.mark.parametrize("command", ["report", "rates"])
def test_output_works_in_legacy_encoding(command, tmp_path):
    (tmp_path / "user.py").write_text(
        "import bvmbench as bb\n@bb.approximation\n"
        "def θ(p): return bb.Gaussian(p.mode, p.covariance)",
        "utf-8",
    )
    approx, directory = f"{tmp_path}/user.py:θ", tmp_path / "run"
    bb.rates("poisson", approx=approx, n="10:100", replicates=20).save(directory)
    arguments = {
        "report": ["report", directory],
        "rates": ["rates", "poisson", "--approx", approx, "--n", "10", "--replicates", "20"],
    }
    process = subprocess.run(
        [sys.executable, "-m", "bvmbench", *arguments[command]],
        capture_output=True,
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert process.returncode == 0, process.stderr
    assert {"report": "θ".encode(), "rates": rb"\u03b8"}[command] in process.stdout
