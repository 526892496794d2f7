"""Newton iteration inside bounds, against the closed-form modes of gamma densities."""

import numpy as np
import pytest

from bvmbench.numerics.newton import QuadraticExpansion, maximize_newton

SHAPES = np.array([0.5, 2.0, 300.0])


def expand_gamma_density(theta, rows):
    x, power = theta[:, 0], SHAPES[rows] - 1
    gradient, hessian = (power / x - 1)[:, None], (-power / x**2)[:, None, None]
    return QuadraticExpansion(power * np.log(x) - x, gradient, hessian)


@pytest.mark.parametrize(
    ("with_jacobian", "expected"), [(False, [np.nan, 1, 299]), (True, SHAPES.tolist())]
)
def test_newton_finds_interior_modes_only(with_jacobian, expected):
    start, low, high = np.full((3, 1), 7.0), np.zeros(1), np.full(1, np.inf)
    with np.errstate(all="ignore"):
        result = maximize_newton(expand_gamma_density, start, low, high, with_jacobian)
    modes = np.where(result.converged, result.theta[:, 0], np.nan)
    assert modes == pytest.approx(expected, rel=1e-10, nan_ok=True)
