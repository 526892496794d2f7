"""Stored results and the user's own files survive failures, interruptions and reruns."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

import bvmbench as bb
from bvmbench.study import checkpointing

from ..references import DATA

pytestmark = pytest.mark.usefixtures("stub_figures")
OPTIONS = {"approx": "laplace", "n": "30,300", "replicates": 1000, "threads": 1}


def run_study(out, **options):
    return bb.rates("exponential", out=out, **OPTIONS | options)


def read_files(directory):
    paths = [*directory.glob("[!.]*.*"), *directory.glob("values/*")]
    return {path.name: path.read_bytes() for path in paths}


def interrupt_study(monkeypatch, out, **options):
    def raise_after_one_block(run):
        if any(cell.whole_blocks.count for cell in run.state.values()):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr(checkpointing.Checkpointer, "on_poll", raise_after_one_block)
        run_study(out, replicates=10**9, **options)
    return str(caught.value)


def zero_bytes(path, start, count):
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(bytes(count))


@pytest.mark.parametrize("successful_sync_count", [0, 5, 9, 13, 17])
def test_failed_overwrite_keeps_old_results(tmp_path, monkeypatch, successful_sync_count):
    run_study(tmp_path, keep_values=True)
    before, remaining = read_files(tmp_path), iter(range(successful_sync_count))

    def fail_sync(descriptor):
        if next(remaining, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(bb.InputError, match="No space"):
        patch.setattr(os, "fsync", fail_sync)
        run_study(tmp_path, keep_values=True, seed=1, overwrite=True)
    assert read_files(tmp_path) == before
    replacement = run_study(tmp_path, keep_values=True, seed=1, overwrite=True)
    assert bb.load(tmp_path) == replacement
    mean = bb.load(tmp_path).replicate_values(30)["value"].mean()
    assert mean == pytest.approx(run_study(None, seed=1).summary[0]["mean"], rel=1e-12)


def test_interrupted_overwrite_keeps_old_results_and_resumes(tmp_path, monkeypatch):
    run_study(tmp_path, keep_values=True)
    before = read_files(tmp_path)
    interrupt_study(monkeypatch, tmp_path, seed=1, overwrite=True)
    assert read_files(tmp_path) == before
    replacement = run_study(tmp_path, seed=1, replicates=70_000, overwrite=True)
    assert bb.load(tmp_path) == replacement == run_study(None, seed=1, replicates=70_000)
    assert not [*tmp_path.glob("values/*"), *tmp_path.glob("bvmbench-replacement")]


@pytest.mark.parametrize("method", ["rates", "save", "after_interruption"])
def test_overwrite_preserves_user_files_in_staging_directory(tmp_path, monkeypatch, method):
    run_study(tmp_path)
    if method == "after_interruption":
        interrupt_study(monkeypatch, tmp_path, seed=2, keep_values=True, overwrite=True)
    staging_directory = tmp_path / "bvmbench-replacement"
    user_paths = {staging_directory / name for name in ("a.txt", "values/b.npy", "c/study.json")}
    for path in user_paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("user content")
    if method == "save":
        run_study(tmp_path / "source", seed=1, keep_values=True).save(tmp_path, overwrite=True)
    else:
        run_study(tmp_path, seed=1, keep_values=True, overwrite=True)
    assert bb.load(tmp_path).study["seed"] == 1
    assert len(bb.load(tmp_path).replicate_values(30)) == OPTIONS["replicates"]
    assert set(filter(Path.is_file, staging_directory.rglob("*"))) == user_paths
    assert {path.read_text() for path in user_paths} == {"user content"}


@pytest.mark.parametrize("name", ["summary.csv", "study.json", "state.npz"])
def test_overwrite_rejects_user_file_with_study_name_in_staging_directory(tmp_path, name):
    result = run_study(tmp_path)
    (path := tmp_path / "bvmbench-replacement" / name).parent.mkdir()
    path.write_text("user content")
    with pytest.raises(bb.InputError, match=f"{name} was not written by bvmbench"):
        run_study(tmp_path, seed=1, overwrite=True)
    assert path.read_text() == "user content"
    assert bb.load(tmp_path) == result


def test_overwrite_discards_staged_study_with_damaged_manifest(tmp_path, monkeypatch):
    run_study(tmp_path)
    interrupt_study(monkeypatch, tmp_path, seed=1, overwrite=True)
    (tmp_path / "bvmbench-replacement/bvmbench-manifest.json").write_text("{")
    assert run_study(tmp_path, seed=1, overwrite=True) == bb.load(tmp_path)
    assert not (tmp_path / "bvmbench-replacement").exists()


def test_interrupted_extension_keeps_exports_and_finishes_at_its_count(tmp_path, monkeypatch):
    run_study(tmp_path)
    before = read_files(tmp_path)
    message = interrupt_study(monkeypatch, tmp_path, n="30,300,3000")
    assert "finish it with replicates 65536" in message
    for name in ("summary.csv", "slopes.csv", "rates.pdf", "rates.png"):
        assert (tmp_path / name).read_bytes() == before[name]
    with pytest.raises(bb.InputError, match="any count from 65536"):
        run_study(tmp_path, replicates=2000)
    assert run_study(tmp_path, replicates=65536) == run_study(None, replicates=65536)
    assert (tmp_path / "summary.csv").read_bytes() != before["summary.csv"]


@pytest.mark.parametrize("is_format1", [False, True])
def test_edited_table_and_foreign_files_are_preserved(tmp_path, capsys, is_format1):
    options = {"metric": "coverage,tv", "approx": "laplace", "prior": "gamma(2,1)"}
    options |= {"replicates": "exact", "out": tmp_path}
    if is_format1:
        shutil.copytree(DATA / "format1/exact", tmp_path, dirs_exist_ok=True)
    else:
        bb.rates("poisson", n="10,22", **options)
    (tmp_path / ".writing-notes").mkdir()
    names = ["summary.csv", "predictive.csv", ".lock", ".writing-notes/draft.txt"]
    for name in names:
        (tmp_path / name).write_text("user content")
    bb.rates("poisson", n="10,22,46,100,200", **options)
    assert {(tmp_path / name).read_text() for name in names} == {"user content"}
    assert ",200,1," in (tmp_path / "summary.bvmbench.csv").read_text()
    assert not (tmp_path / "slopes.bvmbench.csv").exists()
    assert "kept summary.csv" in capsys.readouterr().err


@pytest.mark.parametrize("overwrite", [False, True])
def test_compare_keeps_foreign_predictive_table(tmp_path, overwrite):
    for _ in range(2):
        bb.compare("poisson", n=20, sum=50, approx="laplace", out=tmp_path, overwrite=overwrite)
        if not (tmp_path / "predictive.csv").exists():
            (tmp_path / "predictive.csv").write_text("user content")
            modified = (tmp_path / "predictive.csv").stat().st_mtime_ns
    assert (tmp_path / "predictive.csv").stat().st_mtime_ns == modified


@pytest.mark.parametrize("overwrite", [False, True])
def test_study_and_comparison_never_share_directory(tmp_path, overwrite):
    comparison = bb.compare("poisson", n=20, sum=50, approx="laplace", out=tmp_path / "comparison")
    result = run_study(tmp_path / "study")
    for write in (
        lambda: run_study(tmp_path / "comparison", overwrite=overwrite),
        lambda: result.save(tmp_path / "comparison", overwrite),
        lambda: comparison.save(tmp_path / "study", overwrite),
    ):
        with pytest.raises(bb.InputError, match="separate directories"):
            write()


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: zero_bytes(path, 2000, 90),
        lambda path: zero_bytes(path, 10, 20),
        lambda path: os.truncate(path, 5000),
        lambda path: os.truncate(path, 0),
        Path.unlink,
    ],
)
def test_damaged_values_are_named_and_recomputed(tmp_path, capsys, damage):
    result = run_study(tmp_path, keep_values=True)
    before = read_files(tmp_path)
    paths = sorted(tmp_path.glob("values/*"))
    for path in paths:
        damage(path)
    with pytest.raises(bb.InputError, match=paths[0].name):
        bb.load(tmp_path).replicate_values(30)
    assert run_study(tmp_path, keep_values=True) == result
    (message,) = capsys.readouterr().err.splitlines()
    assert all(path.name in message for path in paths)
    assert read_files(tmp_path) == before


def test_damaged_format1_values_are_named(tmp_path):
    shutil.copytree(DATA / "format1/kept", tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("values/*n50.npy"):
        zero_bytes(path, 146, 18)
    assert len(bb.load(tmp_path).replicate_values(500, marginal=None)) == 20
    with pytest.raises(bb.InputError, match=r"n50\.npy is missing or damaged"):
        bb.load(tmp_path).replicate_values(50, marginal=None)


def test_changed_digit_in_document_fails_checksum(tmp_path):
    run_study(tmp_path)
    path = tmp_path / "study.json"
    path.write_text(path.read_text().replace('"seed": 0', '"seed": 1'))
    with pytest.raises(bb.InputError, match=r"study\.json.*checksum"):
        bb.load(tmp_path)


@pytest.mark.parametrize(
    ("section", "key"), [("study", "seed"), ("summary", "mcse"), ("slopes", "verdict")]
)
def test_missing_key_in_format1_document_is_named(tmp_path, section, key):
    document = json.loads((DATA / "format1/exact/study.json").read_bytes())
    del (document[section] if section == "study" else document[section][0])[key]
    (tmp_path / "study.json").write_text(json.dumps(document))
    with pytest.raises(bb.InputError, match=rf"study\.json.*{key}"):
        bb.report(tmp_path)


def test_stored_names_cannot_leave_directory(tmp_path):
    shutil.copytree(DATA / "format1/kept", directory := tmp_path / "received")
    path = directory / "study.json"
    path.write_text(path.read_text().replace('"tv"', '"../../tv"'))
    with pytest.raises(bb.InputError, match="outside the directory"):
        bb.load(directory).replicate_values(50, marginal=None)
