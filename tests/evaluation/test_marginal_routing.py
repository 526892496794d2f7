"""Stratified nodes and tensor cubature give the same marginal distances."""

import pytest

import bvmbench as bb
from bvmbench.evaluation import refinement


def test_marginal_distance_of_twelve_parameters_needs_no_cubature(monkeypatch):
    options = {"dim": 12, "n": 800, "approx": "laplace", "marginal": "x1", "replicates": 2}
    with monkeypatch.context() as patch:
        patch.delattr(refinement, "_Refinement")
        (row,) = bb.rates("logit", **options).summary
    monkeypatch.setattr(refinement, "prefers_importance_sampling", lambda *_: False)
    (expected,) = bb.rates("logit", **options).summary
    assert row["mean"] == pytest.approx(expected["mean"], rel=0.02)
