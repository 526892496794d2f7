"""Ridge polynomials against direct sums."""

import numpy as np
import pytest
from scipy import special

from bvmbench.numerics.ridge_polynomials import RidgePolynomials


def build_logistic_sum(dim, count, scale, radius, node_count):
    rng = np.random.default_rng(dim)
    directions, eta = rng.normal(size=(dim, count)) * scale, rng.normal(size=(count, 1))
    directions[:, :3] *= 100  # no polynomial resolves these terms

    def evaluate_terms(indices, changes):
        return special.log_expit(eta[indices] + changes) - special.log_expit(eta[indices])

    polynomials = RidgePolynomials(directions, evaluate_terms, radius, 1e-7, node_count)
    resolved = np.setdiff1d(np.arange(count), polynomials.unresolved_indices)
    return polynomials, lambda z: evaluate_terms(resolved, directions[:, resolved].T @ z).sum(0)


@pytest.mark.parametrize(
    ("dim", "count", "scale", "node_count"),
    [(3, 3000, 0.05, 10**5), (3, 3000, 0.05, 1), (40, 300, 0.06, 10**5)],
    ids=["monomials", "products", "high degree"],
)
def test_sums_meet_the_tolerance_at_both_signs(dim, count, scale, node_count):
    polynomials, sum_directly = build_logistic_sum(dim, count, scale, 6.0, node_count)
    z = np.random.default_rng(1).normal(size=(dim, 300))
    values, extents = polynomials.evaluate_sums(z, (1.0, -1.0))
    assert polynomials.unresolved_indices.tolist() == [0, 1, 2]
    assert (extents < 1).all()
    errors = abs(values - [sum_directly(z), sum_directly(-z)])
    assert errors.max() < polynomials.truncation_error + 1e-11 < 1e-7


@pytest.mark.parametrize("node_count", [1, 10**5])
def test_nodes_beyond_the_radius_are_flagged(node_count):
    polynomials, sum_directly = build_logistic_sum(3, 3000, 0.05, 6.0, node_count)
    z = np.outer([0.6, 0.0, 0.8], [5.9, 6.5, 200.0])
    values, extents = polynomials.evaluate_sums(z, (1.0,))
    assert (extents > 1).tolist() == [False, True, True]
    assert abs(values[0, 2] - sum_directly(z)[2]) > 1
