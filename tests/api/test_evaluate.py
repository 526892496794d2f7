"""`evaluate` and `distance`, compared with closed forms."""

import numpy as np
import pytest
from scipy import stats

import bvmbench as bb


def test_evaluate_broadcasts_like_ufunc():
    n, sums = np.array([[10], [35]]), np.array([0, 3, 10])
    upper = bb.evaluate("bernoulli", "upper", n=n, sum=sums, level=0.9)
    np.testing.assert_allclose(upper, stats.beta.ppf(0.95, 1 + sums, 1 + n - sums), rtol=1e-10)
    assert np.shape(bb.evaluate("bernoulli", "upper", n=10, sum=3)) == ()
    assert bb.evaluate("bernoulli", "upper", n=10, sum=[]).shape == (0,)


def test_mixed_sizes_preserve_order():
    rng = np.random.default_rng(0)
    n = rng.choice([5, 50, 500, 5000], 6000, p=[0.05, 0.45, 0.45, 0.05])
    sums = rng.gamma(n, 0.5)
    means = bb.evaluate("exponential", "mean", n=n, sum=sums)
    np.testing.assert_allclose(means, (1 + n) / (1 + sums), rtol=1e-9)


def test_undefined_is_nan():
    tv = bb.evaluate("bernoulli", "tv", "laplace", n=5, sum=[0, 2, 5])
    assert np.isnan(tv).tolist() == [True, False, True]
    assert np.isnan(bb.evaluate("uniform", "mean", n=1, max=1.0, prior="flat"))
    assert np.isnan(bb.evaluate("uniform", "mean", n=3, max=2.0, prior="uniform(0,1)"))


def test_point_mass_has_distance_one():
    assert bb.evaluate("gaussian", "tv", "empirical-bayes", n=100, sum=3.0) == 1


def test_user_approximation_matches_closed_form():
    @bb.approximation
    def scale_variance(posterior):
        return bb.Gaussian(posterior.mode, 1.1 * posterior.covariance)

    crossing = np.sqrt(1.1 * np.log(1.1) / 0.1)
    expected = 2 * (stats.norm.cdf(crossing) - stats.norm.cdf(crossing / np.sqrt(1.1)))
    assert bb.evaluate("gaussian", "tv", scale_variance, n=9, sum=4) == pytest.approx(
        expected, rel=1e-7
    )


def test_distance_between_named_distributions():
    assert bb.distance("kl", "normal(0,1)", "normal(1,2)") == pytest.approx(np.log(2) - 0.25)


@pytest.mark.parametrize("prior", ["gamma(1,1)", "-theta^2"])
@pytest.mark.parametrize(("n", "sums"), [(100, 40), (np.arange(100, 400), 40), (100, [30, 40])])
def test_random_approximation_is_rejected(prior, n, sums):
    rng = np.random.default_rng(0)

    @bb.approximation
    def perturb_mode(posterior):
        noise = rng.normal(0, 0.1, posterior.mode.shape)
        return bb.Gaussian(posterior.mode + noise, posterior.covariance)

    with pytest.raises(bb.InputError, match="deterministic"):
        bb.evaluate("exponential", "tv", perturb_mode, n=n, sum=sums, prior=prior)
