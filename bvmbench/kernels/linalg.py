"""Batched Cholesky factorization of small matrices that need not be positive definite."""

import math

from ..core.typing import Array
from .jit import compile_kernel, compile_strict

_MIN_PIVOT = 1e-13  # relative to the diagonal entry; a smaller pivot is rounding error


@compile_strict
def _factorize_matrix(matrix: Array, lower: Array, inverse: Array) -> bool:
    """Write the Cholesky factor of `matrix` and its inverse. Return False at an invalid pivot."""
    for j in range(len(matrix)):
        for k in range(j + 1):
            residual = matrix[j, k]
            for i in range(k):
                residual -= lower[j, i] * lower[k, i]
            if k < j:
                lower[j, k] = residual / lower[k, k]
            elif _MIN_PIVOT * abs(matrix[j, j]) < residual < math.inf:
                lower[j, j] = math.sqrt(residual)
            else:
                return False
        inverse[j, j] = 1.0 / lower[j, j]
        for k in range(j):
            residual = 0.0
            for i in range(k, j):
                residual -= lower[j, i] * inverse[i, k]
            inverse[j, k] = residual * inverse[j, j]
    return True


@compile_kernel
def cholesky(matrices: Array, lower: Array, inverse: Array) -> None:
    """Compute lower Cholesky factors and their inverses (Cholesky–Banachiewicz order).

    Parameters
    ----------
    matrices : ndarray, shape (R, p, p)
        Only the lower triangles are read.
    lower, inverse : ndarray, shape (R, p, p)
        Must be zero on entry. Filled with NaN where the matrix is not positive definite.
    """
    for r in range(len(matrices)):
        if not _factorize_matrix(matrices[r], lower[r], inverse[r]):
            for j in range(matrices.shape[1]):
                for k in range(matrices.shape[1]):
                    lower[r, j, k] = inverse[r, j, k] = math.nan
