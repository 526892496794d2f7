"""The committed examples of every format open, and can be replayed and extended."""

import shutil
from pathlib import Path

import pytest

import bvmbench as bb
from bvmbench.reporting.command_line import extract_study_keywords
from bvmbench.storage.comparison_store import load_density_grids
from bvmbench.study import recomputation

from ..references import DATA

pytestmark = pytest.mark.usefixtures("stub_figures")
STUDIES = sorted(path.parent.relative_to(DATA).as_posix() for path in DATA.glob("*/*/study.json"))


@pytest.fixture
def copy_example(tmp_path, monkeypatch):
    """Copies an example to `out`, beside definitions.py, and returns the keywords of `rates`."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA / "definitions.py", tmp_path)

    def copy_and_get_keywords(name):
        shutil.copytree(DATA / name, "out")
        stored = bb.load("out")
        keywords = extract_study_keywords(stored.study) | {
            "keep_values": stored.study["keep_values"]
        }
        if keywords["replicates"] != "exact":
            keywords["replicates"] = max(row["replicates"] for row in stored.summary)
        return keywords

    return copy_and_get_keywords


def replay_example(keywords, index):
    definitions = {option: keywords[option] for option in ("model", "approx", "truth")}
    return bb.replay("out", keywords["n"][0], index, **definitions)


@pytest.mark.parametrize("name", STUDIES)
def test_example_is_replayed_and_extended(copy_example, capsys, name):
    keywords, stored = copy_example(name), bb.load("out")
    assert stored.study["model"] in bb.report("out")
    if keywords["replicates"] != "exact":
        rows = replay_example(keywords, 1).rows
        assert len(rows) == len(stored.slopes)
        for row in rows if keywords["keep_values"] else ():
            key = {option: row[option] for option in ("metric", "approx", "marginal")}
            expected = stored.replicate_values(keywords["n"][0], **key)["value"][1]
            assert row["value"] == pytest.approx(expected, rel=3 * stored.study["tolerance"][0])
    extended = bb.rates(**keywords | {"n": [*keywords["n"], 2 * keywords["n"][-1]]}, out="out")
    assert extended.is_complete
    assert extended == bb.load("out")
    assert extended.study["versions"] == stored.study["versions"]
    assert extended.study["probes"] is not None
    for (_, stored_rows), (_, rows) in zip(
        stored.list_curves(), extended.list_curves(), strict=True
    ):
        for stored_row, row in zip(stored_rows, rows, strict=False):
            if stored_row["replicates"] == row["replicates"]:
                assert row["mean"] == stored_row["mean"]
    assert "damaged" not in capsys.readouterr().err


def test_format2_comparison_opens_and_is_verified(tmp_path):
    shutil.copytree(DATA / "format2/comparison", tmp_path, dirs_exist_ok=True)
    assert "skew-modal" in bb.report(tmp_path)
    densities = load_density_grids(tmp_path).densities[0,]
    assert list(densities) == ["posterior", "laplace", "skew-modal"]
    path = tmp_path / "compare.json"
    path.write_text(path.read_text().replace("9.5", "9.6"))
    with pytest.raises(bb.InputError, match=r"compare\.json.*checksum"):
        bb.report(tmp_path)


def test_format1_subsample_accepts_original_and_refuses_edit(copy_example, monkeypatch):
    monkeypatch.setattr(recomputation, "_MAX_STATISTIC_BLOCKS", 1)
    keywords = copy_example("format1/interrupted")
    assert replay_example(keywords, 1).rows[0]["cause"] is None
    Path("definitions.py").write_text((DATA / "definitions.py").read_text().replace("1.1", "1.11"))
    with pytest.raises(bb.InputError, match="has been edited"):
        replay_example(keywords, 1)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("format1/interrupted", "INFLATION = 1.1", "INFLATION = 1.11"),
        ("format1/user", "INFLATION = 1.1", "INFLATION = 1.101"),
        ("format1/user", "log(rate) - rate*x", "2*log(rate) - 2*rate*x"),
        ("format1/user", "rng.gamma(0.8, 0.5, n)", "rng.gamma(0.8, 0.5, n + 1)[1:]"),
        ("format1/user", "rng.gamma(0.8, 0.5, n)", "rng.gamma(0.8, 0.6, n)"),
        ("format2/user", "INFLATION = 1.1", "INFLATION = 1.1000001"),
        ("format2/user", "log(rate) - rate*x", "2*log(rate) - 2*rate*x"),
        ("format2/user", "rng.gamma(0.8, 0.5, n)", "rng.gamma(0.8, 0.5, n + 1)[1:]"),
    ],
)
def test_example_with_edited_definition_is_refused(copy_example, name, old, new):
    keywords = copy_example(name)
    before = Path("out/state.npz").read_bytes()
    Path("definitions.py").write_text((DATA / "definitions.py").read_text().replace(old, new))
    with pytest.raises(bb.InputError, match="has been edited"):
        bb.rates(**keywords, out="out")
    with pytest.raises(bb.InputError, match="has been edited"):
        replay_example(keywords, 1)
    assert Path("out/state.npz").read_bytes() == before
