"""Validation and broadcasting of the array parameters of distributions."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.typing import Array
from ..numerics.linalg import cholesky


def broadcast_parameter(name: str, value: ArrayLike, *shape: int) -> Array:
    """Return the parameter `name` with `shape` (R, p, …); `value` may lack the batch axis."""
    array = np.asarray(value, dtype=float)
    if array.shape == shape:
        return array
    if array.shape == shape[1:] or (array.size == 1 and (shape[1] == 1 or len(shape) == 2)):
        return np.broadcast_to(array.reshape(array.shape if array.size > 1 else ()), shape)
    raise InputError(name, None, f"must have the shape {shape} or {shape[1:]}; got {array.shape}")


def validate_location_covariance(
    location: ArrayLike, covariance: ArrayLike, location_name: str
) -> tuple[Array, Array, bool]:
    """Return `location` (R, p), `covariance` (R, p, p), and whether either had a batch axis."""
    center, matrix = np.asarray(location, dtype=float), np.asarray(covariance, dtype=float)
    is_batch = center.ndim > 1 or matrix.ndim > 2
    count, dim = matrix.shape[:2] if matrix.ndim == 3 else np.atleast_2d(center).shape[-2:]
    center = broadcast_parameter(location_name, center, count, dim)
    matrix = matrix * np.eye(dim) if matrix.ndim == 0 else matrix
    matrix = broadcast_parameter("covariance", matrix, count, dim, dim)
    if dim > 1:
        sd = np.sqrt(abs(np.diagonal(matrix, axis1=1, axis2=2)))
        if (is_unequal := abs(matrix - matrix.mT) > 1e-6 * sd[:, None] * sd[:, :, None]).any():
            row = is_unequal.any(axis=(1, 2)).argmax()
            raise InputError("covariance", matrix[row].tolist(), "must be symmetric")
    if not is_batch and np.isnan(cholesky(matrix)[0]).any():
        raise InputError("covariance", matrix[0].tolist(), "must be positive definite")
    return center, matrix, is_batch
