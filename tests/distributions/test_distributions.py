import numpy as np
import pytest
from scipy import integrate, stats

import bvmbench as bb

MEAN, COVARIANCE = [1.0, -2.0], [[2.0, 0.6], [0.6, 0.5]]
X = np.linspace(-4, 6, 11)


def test_gaussian_matches_scipy():
    actual = bb.Gaussian(MEAN, COVARIANCE)
    expected = stats.multivariate_normal(MEAN, COVARIANCE)
    draws = actual.rvs(20_000, random_state=0)
    np.testing.assert_allclose(actual.logpdf(draws[:9]), expected.logpdf(draws[:9]), rtol=1e-12)
    np.testing.assert_allclose(np.cov(draws.T), COVARIANCE, rtol=0.04)
    second = stats.norm(-2, 0.5**0.5)
    np.testing.assert_allclose(actual.marginal(1).cdf(X), second.cdf(X), rtol=1e-9)
    np.testing.assert_allclose(actual.marginal(1).ppf([0, 0.01, 0.7]), second.ppf([0, 0.01, 0.7]))


def test_linear_w_matches_scipy_skew_normal():
    actual = bb.SkewSymmetric(stats.norm(), lambda h: 3 * h, "normal", loc=1, scale=2)
    expected = stats.skewnorm(3, 1, 2)
    np.testing.assert_allclose(actual.pdf(X), expected.pdf(X), rtol=1e-9)
    np.testing.assert_allclose(actual.cdf(X), expected.cdf(X), atol=1e-9)
    np.testing.assert_allclose(actual.ppf([0.01, 0.5]), expected.ppf([0.01, 0.5]), rtol=1e-7)
    assert stats.kstest(actual.rvs(5000, random_state=0), expected.cdf).pvalue > 0.01


def test_student_base_with_cauchy_skewing_matches_quadrature():
    actual = bb.SkewSymmetric(stats.t(5), np.sin, stats.cauchy())
    expected = integrate.quad(lambda h: 2 * stats.t.pdf(h, 5) * stats.cauchy.cdf(np.sin(h)), -1, 2)
    assert actual.cdf(2) - actual.cdf(-1) == pytest.approx(expected[0], abs=1e-5)


def test_numerical_marginal_matches_closed_form():
    """A marginal of Azzalini's skew-normal is skew-normal."""
    joint = bb.SkewSymmetric(bb.Gaussian([0, 0], np.eye(2)), lambda h: h @ [2.0, 1.0])
    np.testing.assert_allclose(joint.marginal(0).pdf(X), stats.skewnorm.pdf(X, 2**0.5), atol=1e-4)


def test_even_w_raises_input_error():
    with pytest.raises(bb.InputError, match="must be odd"):
        bb.SkewSymmetric(stats.norm(), np.square)


@pytest.mark.parametrize(
    "name", ["wald", "skew-bvm", "skew-modal", "skew-symmetric", "skew-quartic"]
)
def test_fitted_approximation_has_consistent_pdf_cdf_and_rvs(name):
    fitted = bb.compare("poisson", n=4, sum=9, theta0=3).approximations[name]
    assert integrate.quad(fitted.pdf, -8, 2.5)[0] == pytest.approx(fitted.cdf(2.5), abs=1e-7)
    assert stats.kstest(fitted.rvs(2000, random_state=1), fitted.cdf).pvalue > 0.01
