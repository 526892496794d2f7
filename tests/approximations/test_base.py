"""Approximations that a user defines with `bb.approximation`."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bvmbench as bb

EXAMPLES = Path(__file__).parents[2] / "examples"


def build_laplace(posterior):
    return bb.Gaussian(posterior.mode, posterior.covariance)


def build_laplace_density(posterior):
    precision = np.linalg.inv(posterior.covariance)

    def logpdf(theta):
        h = theta - posterior.mode[:, None]
        constant = np.linalg.slogdet(precision / (2 * np.pi))[1][:, None]
        return (constant - np.einsum("rks,rst,rkt->rk", h, precision, h)) / 2

    return bb.Density(logpdf, posterior.mode, posterior.covariance)


def build_skew_modal(posterior):
    def evaluate_cubic(h):
        return np.sqrt(2 * np.pi) / 12 * np.einsum("rstl,rks,rkt,rkl->rk", posterior.third, h, h, h)

    return bb.SkewSymmetric(build_laplace(posterior), evaluate_cubic, stats.norm.cdf)


@pytest.mark.parametrize(("model", "tolerance"), [("exponential", 1e-5), ("gamma", 1e-3)])
@pytest.mark.parametrize(
    ("build", "built_in"),
    [
        (build_laplace, "laplace"),
        (build_laplace_density, "laplace"),
        (build_skew_modal, "skew-modal"),
    ],
)
def test_user_implementation_matches_built_in(model, tolerance, build, built_in):
    result = bb.rates(model, approx=[bb.approximation(build), built_in], n="30,1e4", replicates=20)
    means = [row["mean"] for row in result.summary]
    assert result.summary[0]["approx"] == build.__name__
    np.testing.assert_allclose(means[:2], means[2:], rtol=tolerance)


def test_example_has_the_declared_slope():
    result = bb.rates(
        "poisson", approx=f"{EXAMPLES}/logistic_skew.py:logistic_skew", replicates=2000
    )
    assert (result.slopes[0]["theory"], result.slopes[0]["verdict"]) == (-1, "agrees")


def test_nan_is_counted_as_undefined():
    @bb.approximation
    def build_partial_laplace(posterior):
        return bb.Gaussian(
            np.where(posterior.mle > 3, np.nan, posterior.mode), posterior.covariance
        )

    (row,) = bb.rates("poisson", approx=build_partial_laplace, n=10, replicates="exact").summary
    assert row["undefined"] == pytest.approx(stats.poisson.sf(30, 30))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("bb.Gaussian(p.mode[:, 0], p.covariance)", "shape"),
        ("p.mode", "must return a Gaussian"),
        ("bb.Density(lambda t: p.logpdf(t), p.mode, p.covariance)", "integrates to"),
        (
            "bb.Gaussian(p.mode, p.covarience)",
            "custom.py, line 4: return bb.Gaussian(p.mode, p.covarience)",
        ),
    ],
)
def test_invalid_approximation_is_reported_before_the_study(run, body, message):
    Path("custom.py").write_text(
        f"import bvmbench as bb\n@bb.approximation\ndef custom(p):\n    return {body}\n"
    )
    result = run("rates", "gamma", "--approx", "custom.py:custom", "--out", "out")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not Path("out").exists()
