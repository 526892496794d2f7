"""Batched linear algebra, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bvmbench.numerics import linalg


@pytest.mark.parametrize("dim", [1, 2, 7])
def test_factorizations_match_numpy(dim):
    matrices = linalg.compute_gram(np.random.default_rng(dim).normal(size=(5, dim, dim + 3)))
    lower, inverse = linalg.cholesky(matrices)
    assert_allclose(lower, np.linalg.cholesky(matrices), atol=1e-12)
    assert_allclose(inverse, np.linalg.inv(lower), atol=1e-12)
    assert_allclose(linalg.invert_positive_definite(matrices), np.linalg.inv(matrices), atol=1e-12)
    assert_allclose(2 * linalg.compute_log_determinant(lower), np.linalg.slogdet(matrices)[1])


def test_indefinite_matrix_gives_nan_in_its_row_only():
    inverses = linalg.invert_positive_definite(np.array([np.eye(2), [[1, 2], [2, 1]]]))
    assert np.isnan(inverses).any(axis=(1, 2)).tolist() == [False, True]


def test_transform_tensor_matches_einsum():
    rng = np.random.default_rng(0)
    tensor, bases = rng.normal(size=(4, 3, 3, 3)), rng.normal(size=(4, 3, 2))
    expected = np.einsum("rabc,ras,rbt,rcu->rstu", tensor, bases, bases, bases)
    assert_allclose(linalg.transform_tensor(tensor, bases), expected, atol=1e-12)
