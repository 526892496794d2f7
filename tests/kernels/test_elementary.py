import mpmath
import numba
import numpy as np
import pytest

from bvmbench.kernels.math import elementary

rng = np.random.default_rng(0)
NEAR_ZERO = rng.choice([-1, 1], 200) * 10 ** rng.uniform(-30, -0.01, 200)
CASES = {
    "exp": (mpmath.exp, [*rng.uniform(-700, 700, 200), *NEAR_ZERO]),
    "expm1": (mpmath.expm1, [*rng.uniform(-50, 50, 200), *NEAR_ZERO]),
    "log": (mpmath.log, [*10 ** rng.uniform(-300, 300, 200), *rng.uniform(0.5, 2, 200)]),
    "log1p": (mpmath.log1p, [*10 ** rng.uniform(0, 30, 200), *NEAR_ZERO]),
}


def compile_function(name):
    function = getattr(elementary, name)
    return numba.njit(lambda x: function(x))


@pytest.mark.parametrize("name", CASES)
def test_relative_error_is_below_1e_15(name):
    reference, points = CASES[name]
    function = compile_function(name)
    np.testing.assert_allclose(
        [function(x) for x in points], [float(reference(x)) for x in points], rtol=1e-15
    )


def test_log_normal_cdf_is_accurate_in_lower_tail():
    points = [*rng.uniform(-8, 8, 300), *-(10 ** rng.uniform(1, 5, 50))]
    function = compile_function("log_twice_normal_cdf")
    with mpmath.workdps(40):
        expected = [float(mpmath.log(2 * mpmath.ncdf(x))) for x in points]
    np.testing.assert_allclose([function(x) for x in points], expected, rtol=1e-15, atol=5e-16)


@pytest.mark.parametrize("name", CASES)
def test_interpreted_matches_compiled(name):
    points, function = CASES[name][1][::20], compile_function(name)
    interpreted = [getattr(elementary, name)(float(x)) for x in points]
    np.testing.assert_allclose(interpreted, [function(x) for x in points], rtol=1e-15)
