"""`reproduce`: every claim holds, and fails for an incorrect substitute."""

import json

import pytest

import bvmbench as bb
from bvmbench.claims import CLAIMS


@pytest.mark.parametrize("claim", CLAIMS)
def test_claim_holds_and_writes_figure(claim, tmp_path):
    report = bb.reproduce(claim, out=tmp_path)
    assert report.holds, repr(report)
    assert json.loads((tmp_path / "claims.json").read_bytes())["claims"][0]["checks"]
    assert (tmp_path / f"{claim}.pdf").read_bytes().startswith(b"%PDF")


@bb.approximation(name="inflated")
def inflate_covariance(posterior):
    return bb.Gaussian(posterior.mode, 1.1 * posterior.covariance)


@bb.approximation(name="biased")
def shift_mean(posterior):
    return bb.Gaussian(posterior.mode + 0.2, posterior.covariance)


WRONG_SUBSTITUTES = {
    "conjugate-table": {"posterior": shift_mean},
    "consistency": {"posterior": inflate_covariance},
    "inconsistency": {"posterior": "bvm"},
    "finite": {"distribution": ["bernoulli(0.3)", "bernoulli(0.15)", "bernoulli(0.35)"]},
    "contraction": {"posterior": inflate_covariance},
    "uniform-tv": {"distance": "hellinger"},
    "tests": {"posterior": shift_mean},
    "laplace-binomial": {"bvm": "wald"},
    "bvm": {"bvm": inflate_covariance},
    "pinsker": {"bvm": inflate_covariance},
    "duality": {"posterior": inflate_covariance},
    "bounds": {"wald": inflate_covariance},
    "coverage": {"posterior": inflate_covariance},
    "empirical-bayes": {"empirical-bayes": "bvm"},
    "skew-bvm": {"skew-bvm": "bvm"},
    "skew-modal": {"skew-modal": "laplace"},
    "skew-sampler": {"skew-symmetric": "laplace"},
    "gamma-contours": {"skew-modal": "laplace"},
    "cushings": {"skew-modal": "wald"},
    "dimension": {"skew-symmetric": "wald"},
    "variational-mean": {"variational": "wald"},
    "skew-improves": {"skew-symmetric": "laplace"},
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_wrong_substitute_fails_claim(claim):
    report = bb.reproduce(claim, substitute=WRONG_SUBSTITUTES[claim])
    assert not report.holds
    if claim in ("skew-bvm", "skew-modal"):
        checks = [check for check in report.claims[0]["checks"] if "envelope" in check["what"]]
        assert len(checks) >= 5
        assert not any(check["holds"] for check in checks)


@pytest.mark.parametrize("claim", ["consistency", "contraction", "tests"])
def test_exact_substitute_for_posterior_passes_claim(claim):
    assert bb.reproduce(claim, substitute={"posterior": "laplace"}).holds


def test_unknown_substitute_key_is_rejected():
    with pytest.raises(bb.InputError, match="substitute"):
        bb.reproduce("bvm", substitute={"likelihood": "laplace"})


def test_overwrite_replaces_edited_document(tmp_path):
    bb.reproduce("uniform-tv", out=tmp_path)
    (tmp_path / "claims.json").write_text("edited")
    bb.reproduce("uniform-tv", out=tmp_path, overwrite=True)
    assert json.loads((tmp_path / "claims.json").read_bytes())["claims"][0]["id"] == "uniform-tv"
    assert not (tmp_path / "claims.bvmbench.json").exists()


def test_claims_are_registered_in_documented_order():
    assert list(CLAIMS) == list(WRONG_SUBSTITUTES)
