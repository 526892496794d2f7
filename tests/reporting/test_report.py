"""Reports in Markdown, LaTeX and HTML: rounding, escaping and the command that reproduces them."""

import html
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import bvmbench as bb
from bvmbench.reporting.markup import to_html, to_latex, to_markdown
from bvmbench.reporting.table_model import Number, Table
from bvmbench.reporting.tables import round_to_error
from bvmbench.reporting.text import to_text

NAME = "=my_$1$ <b>50%é|"


@pytest.fixture(scope="module")
def result():
    def build_laplace(posterior):
        return bb.Gaussian(posterior.mode, posterior.covariance)

    build_laplace.__name__ = NAME
    approx = [bb.approximation(build_laplace), "skew-bvm"]
    return bb.rates("bernoulli", metric="tv,coverage", approx=approx, n="5:1e4", replicates=2000)


@pytest.mark.parametrize(
    ("mean", "error", "expected"),
    [
        (0.123456, 0.00123, Number("0.1235 (0.0012)")),
        (1.23456e-7, 4.56e-10, Number("1.2346 (0.0046)", -7)),
        (0.123456, 0, Number("0.1235")),
    ],
)
def test_value_is_rounded_to_second_digit_of_error(mean, error, expected):
    assert round_to_error(mean, error) == expected


@pytest.mark.parametrize(
    ("render", "expected"),
    [
        (to_text, "-1.5e-07"),
        (to_markdown, "| −1.5 × 10⁻⁷ |"),
        (to_latex, r"$-1.5 \times 10^{-7}$"),
        (to_html, '"text-align:right">−1.5 × 10⁻⁷<'),
    ],
)
def test_every_renderer_accepts_table(render, expected):
    table = Table("Title", ["name", "value"], [["first", Number("-1.5", -7)]], 1, "A note.")
    text = render(["Heading"], [table])
    assert all(part in text for part in ("Heading", "Title", "first", expected, "A note."))


def test_user_name_is_escaped_in_each_format(result, tmp_path):
    assert r"=my\_\$1\$ &lt;b&gt;50%é\|" in bb.report(result)
    latex = bb.report(result, format="tex")
    assert r"=my\_\$1\$ \textless{}b\textgreater{}50\%é\textbar{}" in latex
    for page in (bb.report(result, format="html"), result._repr_html_()):
        assert html.escape(NAME) in page
        assert "<b>" not in page
    result.save(tmp_path)
    assert f"'{NAME}" in (tmp_path / "slopes.csv").read_text("utf-8-sig")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="requires pdflatex")
def test_latex_compiles(result, tmp_path):
    bb.report(result, tmp_path / "table.tex")
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    paper += r"\begin{document}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout
    assert "Overfull" not in process.stdout


@pytest.mark.parametrize(
    "study",
    [
        "gaussian --metric tail,width --radius 2/sqrt(n) --level 0.9 --prior flat --seed 4",
        "logit --dim 2 --marginal x1 --approx wald",
        "exponential --truth gamma(4,8) --metric coverage --interval highest-density",
    ],
)
def test_study_page_is_self_contained_and_command_reproduces_study(run, study):
    run("rates", *study.split(), "--n=50,500", "--replicates=9", "--out=first")
    run("report", "first", "--out=page.html")
    page = Path("page.html").read_text("utf-8")
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    (command,) = re.findall("<pre>(.*)</pre>", page)
    run(*shlex.split(html.unescape(command))[1:], "--out=second")
    assert bb.load("second").summary == bb.load("first").summary


@pytest.mark.parametrize(
    "options",
    [
        "poisson --n 9 --sum 20 --theta0 3",
        "gamma gamma15.csv --prior flat --theta0 2,2 --marginal rate --approx bvm --level 0.8",
    ],
)
def test_comparison_page_command_reproduces_output(run, options):
    expected = run("compare", *options.split(), "--out=first").stdout
    (command,) = re.findall("<pre>(.*)</pre>", run("report", "first", "--format=html").stdout)
    arguments = shlex.split(html.unescape(command).replace("DATA", "gamma15.csv"))[1:]
    assert run(*arguments).stdout == expected


def test_to_frame_has_groupable_columns(result):
    frame = result.to_frame()
    assert frame["mean"].dtype == float
    assert frame.groupby(["metric", "approx"]).size().tolist() == [11] * 5
    assert result.to_frame("slopes")["verdict"].notna().all()


def test_heading_lists_the_most_frequent_prior_once():
    data = {"y": [0, 1, 1, 0, 1, 0], "g": list("aabbcc")}
    prior = "*=normal(0,5),Intercept=normal(0,9)"
    options = {"metric": "mean", "approx": "laplace", "formula": "y ~ C(g, levels=['c', 'b', 'a'])"}
    assert f", prior {prior}, level" in str(bb.compare("logit", data, prior=prior, **options))
