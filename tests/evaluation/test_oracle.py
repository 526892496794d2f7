"""Every metric against mpmath, on random cases and on those that are known to be hard."""

import pytest

from .. import oracle
from ..cases import APPROXIMATIONS, draw_case, evaluate_case, find_mismatches

SUBJECTS = (*APPROXIMATIONS, "posterior")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("conjugate", [True, False])
def test_random_priors_truths_and_data(seed, conjugate):
    case = draw_case(seed + 100 * conjugate, conjugate)
    assert find_mismatches(case, SUBJECTS[(3 * seed + conjugate) % 8]) == {}


@pytest.mark.parametrize("seed", range(3))
def test_random_uniform_models(seed):
    assert find_mismatches(draw_case(seed, False, ["uniform"]), "posterior") == {}


HARD = {
    "two-modes": ("gaussian", "student-t(3,0,0.1)", 4, 1, 5.2, "laplace"),
    "two-modes-skewed": ("gaussian", "student-t(1,0,0.05)", 3, 2, 5.5, "skew-symmetric"),
    "far-truncation": ("gaussian", "uniform(0,1)", 2, 10**6, 2e6, "posterior"),
    "zero-at-theta0": ("poisson", "uniform(4,5)", 3, 200, 610, "bvm"),
    "pole": ("bernoulli", "beta(0.5,0.5)", 0.1, 5, 0, "bvm"),
    "largest-n": ("exponential", "student-t(4,1,2)", 2, 10**9, 5.00001e8, "skew-modal"),
    "empirical-bayes": ("gaussian", "student-t(3,0,1)", 2, 1000, 2031.5, "empirical-bayes"),
}


@pytest.mark.parametrize("name", HARD)
def test_singular_cases_match_oracle(name):
    *data, approx = HARD[name]
    case = dict(zip(("model", "prior", "theta0", "n", "statistic"), data, strict=True))
    assert find_mismatches(case, approx, radius=0.5) == {}


@pytest.mark.parametrize("seed", [1, 2, 3, 6])
def test_highest_density_interval_has_its_mass_and_level_ends(seed):
    case = draw_case(seed, conjugate=True)
    lower, upper = (
        oracle.mp.mpf(
            evaluate_case(case, bound, "posterior", level=0.9, interval="highest-density")
        )
        for bound in ("lower", "upper")
    )
    posterior = oracle.Case(**case).posterior
    assert float(posterior.cdf(upper) - posterior.cdf(lower)) == pytest.approx(0.9, abs=1e-8)
    assert lower == posterior.low or float(
        posterior.pdf(lower) / posterior.pdf(upper)
    ) == pytest.approx(1, abs=1e-7)


def test_highest_density_interval_stops_at_a_gap_in_the_density():
    case = {"model": "exponential", "prior": "uniform(0.9,80)", "theta0": 40, "n": 4}
    case["statistic"] = 0.0586
    assert evaluate_case(
        case, "upper", "skew-symmetric", interval="highest-density"
    ) == pytest.approx(80)
