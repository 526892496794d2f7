import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import bvmbench as bb
from bvmbench.approximations import APPROXIMATIONS
from bvmbench.cli.main import main
from bvmbench.metrics import METRICS
from bvmbench.models import MODELS

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"(<!-- not run: .*? -->\n)?```(sh|python)\n(.*?)```", re.DOTALL)


def read_page(name):
    return PAGES[name].read_text("utf-8")


def list_code_blocks(name):
    return [(language, code) for skip, language, code in BLOCK.findall(read_page(name)) if not skip]


@pytest.mark.parametrize("page", list(filter(list_code_blocks, PAGES)))
def test_documentation_examples_run(page, run):
    for language, code in list_code_blocks(page):
        if name := re.match(r"# (\w+\.py)\n", code):
            Path(name[1]).write_text(code, "utf-8")
        elif language == "python":
            exec(compile(code, page, "exec"), {})
            plt.close("all")
        else:
            for command in re.split("\n| && ", code.replace("\\\n", "").strip()):
                program, *words = shlex.split(command, comments=True)
                if program not in ("pip", "pytest"):  # which .ci/run runs
                    result = run(*words)
                    assert (program, result.exit_code) == ("bvmbench", 0), result.stderr


@pytest.mark.parametrize("page", PAGES)
def test_documentation_links_exist(page):
    targets = re.findall(r"\]\(([^)#]+)", read_page(page))
    assert [item for item in targets if not (PAGES[page].parent / item).exists()] == []


def test_public_names_are_documented():
    options = {item.opts[0] for command in main.commands.values() for item in command.params}
    names = [*(item for item in options if item.startswith("--")), *main.commands, *bb.__all__]
    assert [
        name for name in names if not re.search(rf"`(bb\.)?{name}\b", read_page("reference.md"))
    ] == []
    defined = [*MODELS, *APPROXIMATIONS, *METRICS]
    assert [name for name in defined if f"`{name}`" not in read_page("mathematics.md")] == []
