"""`compare` on observed data, against stored references and dense grids."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bvmbench as bb

from .. import grids
from ..references import DATA, get_value

REFERENCES = json.loads((DATA / "several_parameters.json").read_bytes())
RNG = np.random.default_rng(1)
A, B = RNG.normal(size=(2, 60))
Y = (RNG.normal(size=60) < 0.3 + 0.7 * A - 0.5 * B).astype(int)
DESIGN = np.column_stack([np.ones(60), A])


def compare_regression(
    link, prior="normal(0,5)", approx="wald,laplace,skew-modal", metric=None, **columns
):
    frame = pd.DataFrame(columns)
    return bb.compare(link, frame, formula="y ~ .", prior=prior, approx=approx, metric=metric)


def build_grid(comparison, log_posterior, **options):
    laplace = comparison.approximations["laplace"]
    grid = grids.Grid(log_posterior, laplace.mean, laplace.covariance, **options)
    return grid, grid.compute_gaussian_masses(laplace.mean, laplace.covariance)


@pytest.mark.parametrize("name", REFERENCES)
def test_compare_matches_stored_references(name):
    expected = REFERENCES[name]
    if name == "gamma15":
        comparison = bb.compare("gamma", "gamma15.csv", prior="exponential(2)", theta0=(2, 2))
    else:
        formula = f"Type == '{name[-1]}' ~ Tetrahydrocortisone + Pregnanetriol"
        comparison = bb.compare(
            name.split()[1], bb.cushings(), formula=formula, prior="normal(0,5)"
        )
    np.testing.assert_allclose(comparison.mode, expected["mode"], atol=1e-7)
    for key, distances in expected["tv"].items():
        marginal = [] if key == "joint" else [comparison.parameters[int(j)] for j in key.split(",")]
        for approx, tv in distances.items():
            assert get_value(comparison, "tv", approx, *marginal) == pytest.approx(tv, abs=5e-4)
    for metric, numbers in expected["posterior"].items():
        actual = [
            get_value(comparison, metric, "posterior", parameter)
            for parameter in comparison.parameters
        ]
        assert (abs(np.subtract(actual, numbers)) < 0.005 * np.array(expected["laplace_sd"])).all()


def test_joint_metrics_and_predictions_match_grid():
    options = {"formula": "y ~ a", "prior": "normal(0,5)", "theta0": (0.3, 0.7), "radius": 0.9}
    metrics = "hellinger,kl,tail,contraction"
    comparison = bb.compare("probit", {"y": Y, "a": A}, metric=metrics, approx="laplace", **options)
    grid, q = build_grid(
        comparison, grids.build_regression_posterior("probit", DESIGN, Y), points=801
    )
    distance = np.linalg.norm(grid.theta - (0.3, 0.7), axis=1)
    hellinger = np.sqrt(0.5 * ((grid.p**0.5 - q**0.5) ** 2).sum())
    assert get_value(comparison, "hellinger", "laplace") == pytest.approx(hellinger, rel=0.004)
    assert get_value(comparison, "kl", "laplace") == pytest.approx(
        special.rel_entr(grid.p, q).sum(), rel=0.01
    )
    assert get_value(comparison, "tail", "posterior") == pytest.approx(
        grid.p[distance > 0.9].sum(), rel=0.01
    )
    radius = get_value(comparison, "contraction", "posterior")
    assert grid.p[distance <= radius].sum() == pytest.approx(0.95, abs=1e-3)
    probabilities = [grid.p @ special.ndtr(grid.theta @ row) for row in DESIGN[:5]]
    np.testing.assert_allclose(comparison.predictive["posterior"][:5], probabilities, atol=2e-3)


@pytest.mark.parametrize(
    ("link", "y", "note"),
    [
        ("probit", 1.0 * (A > 0), "separated"),
        ("logit", 0 * A, "constant"),
        ("poisson-regression", 0 * A, "no MLE"),
    ],
)
def test_posterior_without_mle_matches_grid(link, y, note):
    comparison = compare_regression(link, y=y, a=A)
    assert comparison.mle is None
    assert note in comparison.settings["notes"][0]
    assert {row["cause"] for row in comparison.rows if row["approx"] == "wald"} == {"no-mle"}
    grid, q = build_grid(comparison, grids.build_regression_posterior(link, DESIGN, y), extent=20)
    assert get_value(comparison, "tv", "laplace") == pytest.approx(grid.compute_tv(q), abs=1e-3)
    assert get_value(comparison, "mean", "posterior", "a") == pytest.approx(
        grid.compute_moments()[0][1], abs=5e-3
    )
    assert 0 < get_value(comparison, "tv", "skew-modal") < grid.compute_tv(q)


def test_collinear_design_has_note_and_requires_proper_prior():
    columns = {"metric": "tv", "y": Y, "a": A, "b": 2 * A}
    comparison = compare_regression("logit", **columns)
    assert "a, b are collinear" in comparison.settings["notes"][0]
    assert comparison.mode[2] == pytest.approx(
        2 * comparison.mode[1]
    )  # the prior selects the minimum norm
    assert {row["cause"] for row in compare_regression("logit", "flat", **columns).rows} == {
        "improper-posterior"
    }


@pytest.mark.parametrize("covariate", [A * 1e6, A + 1e6], ids=["scaled", "shifted"])
def test_flat_prior_tv_is_affine_invariant(covariate):
    transformed, original = (
        compare_regression("probit", "flat", metric="tv", y=Y, a=a, b=B) for a in (covariate, A)
    )
    for marginal in ((), ("a",), ("a", "b")):
        expected = get_value(original, "tv", "skew-modal", *marginal)
        assert get_value(transformed, "tv", "skew-modal", *marginal) == pytest.approx(
            expected, rel=0.008
        )


def test_extreme_linear_predictor_matches_grid():
    y, a = np.append(Y, 1), np.append(A, -60)
    comparison = compare_regression("probit", "Intercept=normal(0,5),a=normal(0.7,0.001)", y=y, a=a)
    assert comparison.mode[0] - 60 * comparison.mode[1] < -40
    likelihood = grids.build_regression_posterior(
        "probit", np.column_stack([np.ones(61), a]), y, np.array([5, np.inf])
    )
    grid, q = build_grid(
        comparison, lambda theta: likelihood(theta) - (theta[:, 1] - 0.7) ** 2 / 2e-6
    )
    assert get_value(comparison, "tv", "laplace") == pytest.approx(grid.compute_tv(q), rel=0.004)


def test_gamma_rejects_nonpositive_values():
    with pytest.raises(bb.InputError, match="above 0, but x is 0 in row 2"):
        bb.compare("gamma", [1.0, 2.0, 0.0], prior="flat")


def test_missing_prior_error_suggests_prior():
    with pytest.raises(bb.InputError, match=r"such as 'normal\(0,5\)'"):
        bb.compare("probit", {"y": Y, "a": A}, formula="y ~ a")


def test_observations_and_sum_give_equal_rows():
    comparison = bb.compare("poisson", [3, 0, 4, 1], prior="gamma(2,1)")
    assert comparison.rows == bb.compare("poisson", n=4, sum=8).rows
