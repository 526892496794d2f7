"""Taylor coefficients from finite differences, against those of the regression kernels."""

from dataclasses import dataclass

import numpy as np
import pytest

from bvmbench.kernels.glm import POISSON
from bvmbench.likelihoods.derivatives import compute_taylor_series
from bvmbench.likelihoods.glm import GLMLikelihood
from bvmbench.numerics.polynomials import get_monomial_basis

ROWS = np.zeros(1, np.intp)


@dataclass
class FunctionDensity:
    function: object

    def evaluate_log_density(self, theta, dataset_indices):
        return self.function(theta, dataset_indices)


@pytest.mark.parametrize("n", [5, 300, 100_000])
@pytest.mark.parametrize("units", [(1, 1, 1), (1, 1e-9, 1e12)])
def test_finite_differences_match_the_exact_series_in_any_units(n, units):
    rng = np.random.default_rng(0)
    design = np.vstack([np.ones(n), rng.normal(size=(2, n))]) * np.array(units)[:, None]
    theta = np.array([[0.3, 0.7, -0.5]]) / units
    exact = GLMLikelihood(np.vstack([design, rng.poisson(np.exp(theta @ design))])[None], POISSON)
    series = compute_taylor_series(FunctionDensity(exact.evaluate_log_density), theta, ROWS, 4)[0]
    expected = exact.compute_taylor_series(theta, ROWS, 4)[0]
    basis = get_monomial_basis(3, 4)
    errors = abs(series - expected)[0] * ((1 / np.array(units) / n**0.5) ** basis.powers).prod(1)
    assert errors[basis.degrees <= 2].max() < 1e-7
    assert errors.max() < 1e-3


@pytest.mark.parametrize("theta", [1e-9, 1e-3, 0.5, 1 - 1e-4])
def test_steps_stay_inside_the_domain(theta):
    density = FunctionDensity(lambda t, _: 0.1 * np.log(t[:, 0]) + 2 * np.log1p(-t[:, 0]))
    series = compute_taylor_series(density, np.array([[theta]]), ROWS, 2)[0]
    expected = 0.1 / theta - 2 / (1 - theta), -0.05 / theta**2 - 1 / (1 - theta) ** 2
    np.testing.assert_allclose(series[0, 1:], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda t: -abs(t - 0.3),
        lambda t: (-100 - 50 * t**2).astype(np.float32).astype(float),
        lambda t: -50 * t**2 + 1e-4 * np.sin(1e15 * t),
    ],
    ids=["kink", "single-precision", "noise"],
)
def test_inaccurate_derivatives_are_nan(function):
    density = FunctionDensity(lambda theta, _: function(theta[:, 0]))
    assert np.isnan(compute_taylor_series(density, np.array([[0.3]]), ROWS, 2)[0][0, 1:]).all()
