"""The slopes, means and verdicts of studies, compared with theory."""

import numpy as np
import pytest
from scipy import stats

import bvmbench as bb

from ..cases import REGULAR_MODELS


@pytest.mark.parametrize("model", REGULAR_MODELS)
def test_default_slopes(model):
    for row, theory in zip(bb.rates(model).slopes, (-0.5, -1, -1), strict=True):
        if (model, row["approx"]) == ("gaussian", "skew-modal"):
            assert row["verdict"] == "exact"
            continue
        assert row["verdict"] == "agrees"
        assert row["slope"] == pytest.approx(theory, abs=0.01)
        assert row["high"] - row["low"] <= 0.04
        assert row["envelope_holds"] is (True if theory == -1 else None)
        assert theory != -1 or abs(row["log_power"]) < 0.1


def test_intervals_cover_theory_over_200_seeds():
    studies = [
        bb.rates("exponential", approx="bvm,skew-bvm", replicates=10_000, seed=seed).slopes
        for seed in range(200)
    ]
    covers = [[row["low"] <= row["theory"] <= row["high"] for row in rows] for rows in studies]
    assert (np.mean(covers, axis=0) >= 0.9).all()


@pytest.mark.parametrize("model", ["bernoulli", "poisson", "exponential"])
def test_intervals_cover_theory_on_noise_free_curves(model):
    approx = "bvm,wald,laplace,skew-bvm,skew-modal,skew-symmetric"
    for row in bb.rates(model, approx=approx, replicates="exact").slopes:
        assert row["low"] <= row["theory"] <= row["high"], row["approx"]


@pytest.mark.parametrize("model", ["bernoulli", "poisson", "exponential"])
def test_skew_quartic_has_slope_two(model):
    row = bb.rates(model, approx="skew-quartic").slopes[0]
    assert (row["verdict"], row["slope"]) == ("agrees", pytest.approx(-2, abs=0.01))


def test_sizes_at_rounding_floor_are_excluded():
    result = bb.rates("exponential", approx="skew-quartic", n="10:1e9", replicates=1000)
    floor_sizes = [row["n"] for row in result.summary if row["excluded"] == "floor"]
    assert floor_sizes[-1] == 10**9
    assert result.slopes[0]["window"][1] < floor_sizes[0]
    assert result.slopes[0]["slope"] == pytest.approx(-2, abs=0.01)


def test_slope_depends_on_metric():
    expected = {"hellinger": -1, "kl": -2, "kolmogorov": -1, "wasserstein": -1.5, "bound-error": -1}
    result = bb.rates("poisson", metric=list(expected), approx="skew-modal", replicates=2000)
    assert {row["metric"]: row["slope"] for row in result.slopes} == pytest.approx(
        expected, abs=0.01
    )


@pytest.mark.parametrize(
    ("model", "options", "verdict"),
    [
        ("exponential", {"metric": "coverage"}, "inconclusive"),
        ("bernoulli", {"approx": "laplace", "theta0": 0.5}, "faster"),
        ("gaussian", {"approx": "bvm", "theta0": 2, "prior": "uniform(0,1)"}, "no-convergence"),
        ("gaussian", {"metric": "tail", "theta0": 2, "prior": "uniform(0,1)"}, "no-convergence"),
        ("gaussian", {"approx": "empirical-bayes", "theta0": 0}, "no-convergence"),
        ("gaussian", {"approx": "empirical-bayes"}, "agrees"),
        ("gaussian", {"metric": "tail"}, "converges"),
        ("gaussian", {"metric": "log-tail", "radius": 0.1}, "exponential"),
        ("gaussian", {"approx": "bvm", "n": [100, 1000]}, "inconclusive"),
    ],
)
def test_verdicts(model, options, verdict):
    assert bb.rates(model, **options).slopes[0]["verdict"] == verdict


def test_uniform_contracts_like_one_over_n_and_has_no_gaussian_limit():
    result = bb.rates("uniform")
    assert result.slopes[0]["slope"] == pytest.approx(-1, abs=0.01)
    assert "no Gaussian limit" in repr(result)
    with pytest.raises(bb.InputError, match="no Gaussian limit"):
        bb.rates("uniform", metric="tv")


def test_mean_dominated_by_rare_replicates_is_excluded():
    options = {"metric": "tail", "radius": 0.5, "prior": "flat", "n": [20, 100, 400, 1000, 4000]}
    exact = bb.rates("gaussian", replicates="exact", **options)
    expected = 2 * stats.norm.sf(0.5 * np.sqrt(np.array(options["n"]) / 2))
    np.testing.assert_allclose([row["mean"] for row in exact.summary], expected, rtol=1e-4)
    simulated = bb.rates("gaussian", **options)
    assert [row["excluded"] for row in simulated.summary] == [None, None, *["rare-events"] * 3]
    assert simulated.slopes[0]["slope"] is simulated.slopes[0]["rate"] is None
    assert "log-tail" in repr(simulated)


def test_exact_coverage_of_continuous_model():
    n, theta0 = 7, 2.0
    # The sums at which a bound of the interval equals θ₀.
    thresholds = stats.gamma.ppf([0.025, 0.975], n + 1) / theta0 - 1
    below, above = stats.gamma.cdf(thresholds, n, scale=1 / theta0)
    result = bb.rates("exponential", metric="coverage,miss-below", n=n, replicates="exact")
    assert [row["mean"] for row in result.summary] == pytest.approx([above - below, below], 1e-8)


@pytest.mark.parametrize("replicates", ["exact", 100_000])
def test_undefined_replicates_are_counted_by_cause(replicates):
    result = bb.rates("bernoulli", approx="wald", n=5, replicates=replicates)
    row, probability = result.summary[0], 0.7**5 + 0.3**5
    expected, tolerance = (
        (probability, 1e-6) if replicates == "exact" else (1e5 * probability, 0.03)
    )
    assert row["undefined"] == pytest.approx(expected, tolerance)
    assert row["causes"] == {"mle-on-boundary": row["undefined"]}
    assert row["excluded"] == "undefined"
    assert "mle-on-boundary" in repr(result)


def test_undefined_interval_counts_as_miss():
    n, sums = 5, np.arange(1, 5)
    covered = abs(sums / n - 0.3) <= 1.959964 * np.sqrt(sums * (n - sums) / n**3)
    result = bb.rates("bernoulli", metric="coverage", approx="wald", n=n, replicates="exact")
    assert result.summary[1]["mean"] == pytest.approx(stats.binom.pmf(sums, n, 0.3) @ covered)


def test_equivalent_sizes_match_reference_error():
    result = bb.rates("exponential", approx="laplace,skew-modal", replicates="exact")
    row = result.equivalent_sizes("skew-modal", n=100)[0]
    error = bb.rates("exponential", approx="laplace", n=row["needs"], replicates="exact").summary[0]
    assert error["mean"] == pytest.approx(row["error"], rel=0.002)


def test_tail_dominated_by_unsampled_outcome_is_excluded():
    options = {"metric": "tail", "theta0": 0.1, "n": 5, "radius": "2/sqrt(n)"}
    rows = [bb.rates("bernoulli", seed=seed, **options).summary[0] for seed in range(8)]
    assert {row["excluded"] for row in rows} == {"rare-events"}
