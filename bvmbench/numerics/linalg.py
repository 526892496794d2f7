"""Linear algebra on batches of matrices, whose leading axis R counts data sets.

A matrix that is not positive definite gives NaN results; no function raises `LinAlgError`.
"""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from ..core.typing import Array
from ..kernels import linalg, polynomials
from ..kernels.dtypes import allocate_aligned

MIN_MATRIX_DIMENSION = 12  # from here on, BLAS is faster than the kernels for small matrices
_MIN_LAPACK_DIMENSION = 48
_MIN_SQUARED_PIVOT = 1e-13  # relative to the diagonal entry, as in the kernel


def as_contiguous(values: ArrayLike) -> Array:
    """Return a writable C-contiguous float64 array, the one type that kernels are compiled for."""
    array = np.ascontiguousarray(values, float)
    return array if array.flags.writeable else array.copy()


def cholesky(matrices: Array) -> tuple[Array, Array]:
    """Return the lower Cholesky factors of `matrices` (R, p, p), and the factors' inverses."""
    lower, inverse = np.zeros((2, *matrices.shape))
    if matrices.shape[1] < _MIN_LAPACK_DIMENSION:
        linalg.cholesky(as_contiguous(matrices), lower, inverse)
        return lower, inverse
    lower[:] = inverse[:] = np.nan
    for row, matrix in enumerate(matrices):
        with suppress(np.linalg.LinAlgError):
            factor = np.linalg.cholesky(matrix)
            if (np.diag(factor) ** 2 > _MIN_SQUARED_PIVOT * abs(np.diag(matrix))).all():
                lower[row], inverse[row] = factor, invert_lower_triangular(factor)
    return lower, inverse


def invert_lower_triangular(lower: Array) -> Array:
    """Return the inverses of nonsingular `lower` (…, p, p), recursively by matrix products."""
    inverse, half = np.zeros(lower.shape), lower.shape[-1] // 2
    if 2 * half < _MIN_LAPACK_DIMENSION:
        return np.linalg.inv(lower.mT).mT  # an upper triangular matrix is never pivoted
    inverse[..., :half, :half] = first = invert_lower_triangular(lower[..., :half, :half])
    inverse[..., half:, half:] = second = invert_lower_triangular(lower[..., half:, half:])
    inverse[..., half:, :half] = -second @ (lower[..., half:, :half] @ first)
    return inverse


def invert_positive_definite(matrices: Array) -> Array:
    """Return the inverses of symmetric `matrices` (R, p, p)."""
    if matrices.shape[1] == 1:
        return np.where(matrices > 0, 1.0 / matrices, np.nan)
    return compute_gram(cholesky(matrices)[1].mT)


def compute_gram(factors: Array) -> Array:
    """Return F·Fᵀ for each matrix F of `factors` (R, p, q)."""
    return factors @ factors.mT


def compute_log_determinant(triangular: Array) -> Array:
    """Return the log-determinants (R,) of `triangular` matrices with positive diagonals."""
    return np.log(np.diagonal(triangular, axis1=1, axis2=2)).sum(axis=1)


def contract_vector(tensors: Array, vectors: Array) -> Array:
    """Contract the last axis of `tensors` (R, …, p) with `vectors` (R, p)."""
    if vectors.shape[1] == 1:
        return (tensors[..., 0].T * vectors[:, 0]).T
    return np.einsum("r...t,rt->r...", tensors, vectors)


def transform_points(matrices: Array, points: Array) -> Array:
    """Multiply `matrices` (R, q, p) by `points` (R, p, K) or shared (p, K), giving (R, q, K)."""
    if matrices.shape[2] >= MIN_MATRIX_DIMENSION:
        return matrices @ points
    row_count, dim, point_count = *matrices.shape[:2], points.shape[-1]
    out = allocate_aligned(row_count * dim, point_count).reshape(row_count, dim, point_count)
    points = as_contiguous(points.reshape(-1, *points.shape[-2:]))
    polynomials.multiply_points(as_contiguous(matrices), points, out)
    return out


def transform_tensor(tensor: Array, bases: Array) -> Array:
    """Return the tensor of z ↦ tensor[basis·z, …], for `tensor` (R, p, …), `bases` (R, p, q)."""
    row_count, (old_dim, new_dim) = len(tensor), bases.shape[1:]
    if old_dim == new_dim == 1:
        return (tensor.T * bases.ravel() ** (tensor.ndim - 1)).T
    for _ in range(tensor.ndim - 1):
        product = tensor.reshape(row_count, old_dim, -1).mT @ bases
        tensor = product.reshape(row_count, *tensor.shape[2:], new_dim)
    return tensor


def orthonormalize_rows(matrices: Array) -> Array:
    """Orthonormalize `matrices` (R, p, p). Standard normal entries give Haar-random results."""
    for ridge in (1e-10, 0.0):  # the second pass removes the ridge's error and the rounding error
        gram = compute_gram(matrices) + ridge * np.eye(matrices.shape[1])
        matrices = cholesky(gram)[1] @ matrices
    return matrices


def triangularize_factor(factor: Array) -> tuple[Array, Array]:
    """Return the Cholesky factor of factor @ factor.T and its inverse, without that product."""
    upper = np.asarray(np.linalg.qr(factor.mT, mode="r"))
    lower = upper.mT * np.sign(np.diagonal(upper, axis1=1, axis2=2))[:, None]
    if lower.shape[1] >= MIN_MATRIX_DIMENSION and np.diagonal(lower, axis1=1, axis2=2).all():
        return np.ascontiguousarray(lower), np.ascontiguousarray(invert_lower_triangular(lower))
    inverse = np.zeros(lower.shape)
    for j, unit in enumerate(np.eye(lower.shape[1])):
        inverse[:, j] = (unit - contract_vector(inverse.mT, lower[:, j])) / lower[:, j, [j]]
    return np.ascontiguousarray(lower), inverse


def factorize_gram(factor: Array) -> tuple[Array, Array]:
    """Return `triangularize_factor(factor)`, by the faster `cholesky` where that is accurate."""
    gram = compute_gram(factor)
    lower, inverse = cholesky(gram)
    is_accurate = np.einsum("rss->rs", lower) ** 2 > 1e-4 * np.einsum("rss->rs", gram)
    if len(rows := np.flatnonzero(~is_accurate.all(axis=1) & np.isfinite(gram.sum(axis=(1, 2))))):
        lower[rows], inverse[rows] = triangularize_factor(factor[rows])
    return lower, inverse
