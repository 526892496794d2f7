"""Content, layout and reproducibility of figures."""

import itertools
import subprocess
import sys

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest

import bvmbench as bb
from bvmbench.plotting.figures import FIGURE_KINDS
from bvmbench.plotting.style import get_line_styles

APPROXIMATIONS = "bvm,wald,laplace,moment-matched,skew-bvm,skew-modal,skew-symmetric,skew-quartic"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def result():
    return bb.rates(
        "poisson", metric="tv,tail,coverage", approx=APPROXIMATIONS, n="2:1e5", replicates=2000
    )


def list_legends(figure):
    return [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]


def get_legend_text(figure):
    return " ".join(
        text.get_text() for legend in list_legends(figure) for text in legend.get_texts()
    )


def test_rates_figure_shows_means_guides_and_envelope():
    result = bb.rates("exponential", replicates=2000)
    before = dict(mpl.rcParams)
    (ax,) = result.plot().axes
    assert dict(mpl.rcParams) == before
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    parts = ("skew-modal: −1.000", "theory", r"(\log n)^{7/2}/n", "left out")
    assert all(part in get_legend_text(ax.figure) for part in parts)
    filled, hollow = ax.lines[1:3]
    assert (hollow.get_markerfacecolor(), max(hollow.get_xdata())) == ("white", 46)
    means = [row["mean"] for row in result.summary[:16]]
    np.testing.assert_array_equal([*hollow.get_ydata(), *filled.get_ydata()], means)


@pytest.mark.parametrize(
    ("kind", "width"),
    [
        *((kind, "single") for kind in FIGURE_KINDS if kind not in ("dimension", "collapse")),
        ("rates", "double"),
        ("rates", "slide"),
    ],
)
def test_eight_curves_have_no_overlap_or_clipping(result, kind, width):
    figure = result.plot(kind=kind, width=width)
    figure.canvas.draw()
    boxes = [ax.get_tightbbox() for ax in figure.axes if ax.axison]
    boxes += [legend.get_window_extent() for legend in list_legends(figure)]
    assert all(figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert not any(a.padded(-1).overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_sweep_is_drawn_on_existing_axes():
    result = bb.rates("gaussian", metric="tail", radius=["2/sqrt(n)", "log(n)/sqrt(n)"], n="10:1e3")
    figure, ax = plt.subplots()
    assert result.plot(ax=ax) is figure
    assert "log(n)/sqrt(n)" in get_legend_text(figure)


def test_runs_are_overlaid_or_in_separate_panels():
    runs = [bb.rates(model, replicates=50) for model in ("poisson", "exponential")]
    assert "poisson, bvm" in get_legend_text(bb.plot(runs))
    assert sum(ax.axison for ax in bb.plot(runs, panels=True).axes) == 2


@pytest.mark.parametrize("suffix", ["pdf", "svg", "png"])
def test_file_content_is_independent_of_rcparams(result, tmp_path, suffix):
    result.plot(metric="tv", out=tmp_path / f"a.{suffix}")
    with mpl.rc_context({"font.size": 30, "pdf.fonttype": 3}):
        result.plot(metric="tv", out=tmp_path / f"b.{suffix}")
    content = (tmp_path / f"a.{suffix}").read_bytes()
    assert content == (tmp_path / f"b.{suffix}").read_bytes()
    assert b"/Type3" not in content
    assert suffix != "pdf" or b"/FontFile2" in content


def test_plot_and_report_do_not_import_numba(tmp_path):
    bb.rates("poisson", replicates=50, out=tmp_path / "a")
    bb.compare("gamma", "gamma15.csv", prior="exponential(2)", metric="tv", out=tmp_path / "b")
    code = "import sys, bvmbench as bb\nfor run in 'ab': bb.plot(run, out=run + '.pdf')"
    code += "; bb.report(run, run + '.html')\nsys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_approximations_without_named_style_get_distinct_styles():
    names = ["laplace", "bvm", *(f"new-{index}" for index in range(12))]
    styles = get_line_styles(names)
    for key in ("color", "marker", "linestyle"):
        assert len({style[key] for style in styles}) == len(names)
    assert get_line_styles(["new-0"]) == get_line_styles(["bvm", "new-0"])[1:]


def test_dollar_signs_in_name_are_escaped():
    def build_laplace(posterior):
        return bb.Gaussian(posterior.mode, posterior.covariance)

    build_laplace.__name__ = r"_$\nosuch$"
    figure = bb.rates("poisson", approx=bb.approximation(build_laplace), replicates=10).plot()
    figure.canvas.draw()  # mathtext would raise
    assert get_legend_text(figure).startswith(r"_\$\nosuch\$")
