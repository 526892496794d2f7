"""Polynomials in the monomial basis, against direct evaluation in NumPy."""

import numpy as np
from numpy.testing import assert_allclose

from bvmbench.numerics.polynomials import get_monomial_basis


def test_evaluation_and_substitution_match_direct_powers():
    rng, basis = np.random.default_rng(0), get_monomial_basis(3, 4)
    coefficients = rng.normal(size=(2, len(basis.powers)))
    bases, points = rng.normal(size=(2, 3, 3)), rng.normal(size=(2, 3, 300))
    monomials = ((bases @ points)[:, None] ** basis.powers[:, :, None]).prod(axis=2)
    expected = np.einsum("rm,rmk->rk", coefficients, monomials)
    assert_allclose(basis.evaluate_polynomials(coefficients, bases, points)[0], expected, 1e-9)
    substituted, identity = basis.substitute_basis(coefficients, bases), np.eye(3) + 0 * bases
    assert_allclose(basis.evaluate_polynomials(substituted, identity, points)[0], expected, 1e-9)
