"""Fixtures that all test packages share."""

import matplotlib
import pytest
from click.testing import CliRunner

from bvmbench.cli.main import main

matplotlib.use("agg")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A function that runs the command line, with an empty temporary working directory."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture
def stub_figures(monkeypatch):
    """Replaces the figures of an output directory, which take a second to draw, by their names."""

    def render_names(stem, draw):
        return {f"{stem}.{suffix}": stem.encode() for suffix in ("pdf", "png")}

    monkeypatch.setattr("bvmbench.plotting.style.render_figure", render_names)
