"""A saved study loads unchanged, and is never replaced without `overwrite`."""

import csv
import json
import shutil

import numpy as np
import pytest

import bvmbench as bb
from bvmbench.results.serialization import to_csv

from ..references import DATA

OPTIONS = {"metric": "tv,log-tail", "approx": "wald", "n": "3:300", "replicates": 70_000}


@pytest.fixture(scope="module")
def result():
    return bb.rates("bernoulli", **OPTIONS)


def test_save_and_load_round_trip(result, tmp_path):
    result.save(tmp_path)
    loaded = bb.load(tmp_path)
    assert loaded.to_dict() == result.to_dict()
    for expected, actual in zip(result.state, loaded.state, strict=True):
        np.testing.assert_equal(vars(actual.get_total()), vars(expected.get_total()))
    with open(tmp_path / "summary.csv", newline="") as file:
        means = [float(row["mean"]) for row in csv.DictReader(file)]
    assert means == [float(row["mean"]) for row in result.summary]


@pytest.mark.parametrize("name", ["simulated", "exact", "kept"])
def test_load_migrates_format1(name, tmp_path):
    directory = DATA / "format1" / name
    loaded = bb.load(directory)
    stored = json.loads((directory / "study.json").read_bytes())
    assert stored["study"].items() <= loaded.study.items()
    for table in ("summary", "slopes"):
        for stored_row, row in zip(stored[table], getattr(loaded, table), strict=True):
            assert stored_row.items() <= row.items()
    assert all(row["p"] == row["dim"] for row in loaded.summary)
    for row, cell in zip(loaded.summary, loaded.state, strict=True):
        assert cell.get_total().origin + cell.get_total().mean == float(row["mean"])
    assert loaded.study["model"] in repr(loaded)
    loaded.save(tmp_path)
    assert bb.load(tmp_path) == loaded


def test_format1_study_is_extended_and_replayed(tmp_path):
    shutil.copytree(DATA / "format1/kept", tmp_path, dirs_exist_ok=True)
    stored = bb.load(tmp_path).replicate_values(50, marginal=None)["value"].copy()
    assert bb.replay(tmp_path, 50, 7).rows[1]["value"] == pytest.approx(stored[7], rel=0.01)
    options = {"marginal": ["rate", "joint"], "approx": "skew-modal", "keep_values": True}
    extended = bb.rates("gamma", n="50,100,500", replicates=20, out=tmp_path, **options)
    assert extended.summary[0]["mean"] == bb.load(DATA / "format1/kept").summary[0]["mean"]


def test_report_opens_format1_comparison():
    page = bb.report(DATA / "format1/comparison", format="html")
    assert "0.048744" in page
    assert "<img" in page


def test_different_study_is_rejected_without_overwrite(result, tmp_path):
    result.save(tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(bb.InputError, match="holds other results"):
        bb.rates("bernoulli", seed=1, out=tmp_path, **OPTIONS)
    bb.rates("bernoulli", out=tmp_path, **OPTIONS)  # the same study may be run again
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
    bb.rates("bernoulli", seed=1, out=tmp_path, overwrite=True, **OPTIONS)
    assert bb.load(tmp_path).study["seed"] == 1


def test_user_file_with_export_name_is_preserved(tmp_path):
    (tmp_path / "summary.csv").write_text("user content")
    with pytest.raises(bb.InputError, match="holds other results"):
        bb.rates("bernoulli", out=tmp_path, **OPTIONS)
    assert (tmp_path / "summary.csv").read_text() == "user content"


def test_truncated_document_error_names_file(result, tmp_path):
    result.save(tmp_path)
    (tmp_path / "study.json").write_bytes((tmp_path / "study.json").read_bytes()[:200])
    with pytest.raises(bb.InputError, match=r"study\.json"):
        bb.load(tmp_path)


def test_csv_escapes_spreadsheet_formulas():
    assert to_csv([{"approx": "=1+1", "mean": -1.5}]).splitlines()[1] == "'=1+1,-1.5"
