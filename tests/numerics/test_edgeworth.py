"""The conditional means of the Edgeworth terms against Gauss-Hermite quadrature."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

from bvmbench.numerics.cubature.edgeworth import EdgeworthTerms


@pytest.mark.parametrize("marginal_dim", [1, 2])
def test_conditional_means_match_quadrature(marginal_dim):
    rng = np.random.default_rng(0)
    v, rotation = rng.normal(size=(7, 5)), stats.ortho_group.rvs(5, random_state=rng)
    cubic = np.einsum("ia,ib,ic->abc", v, v, v)
    terms = EdgeworthTerms(cubic, np.einsum("i,ia,ib,ic,id->abcd", v[:, 0], v, v, v, v))
    projection, complement = np.split(rotation, [marginal_dim])
    nodes, weights = special.roots_hermitenorm(4)  # exact up to degree 7
    indices = np.array(list(itertools.product(range(4), repeat=len(complement)))).T
    t = rng.normal(size=(marginal_dim, 3))
    for point, means in zip(t.T, terms.compute_conditional_means(projection, t).T, strict=True):
        z = (point @ projection)[:, None] + complement.T @ nodes[indices]
        a, b = ((v @ z) ** 3).sum(axis=0), v[:, 0] @ (v @ z) ** 4
        expected = np.average([a, b + a * a / 2], axis=1, weights=weights[indices].prod(axis=0))
        np.testing.assert_allclose(means, expected, rtol=1e-10)
        np.testing.assert_allclose(terms.evaluate_pairs(z)[:, 1], [-a, b + a * a / 2], rtol=1e-7)
