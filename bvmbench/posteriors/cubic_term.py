"""The cubic term c(h) of the log-posterior, as a control variate for the posterior's mean.

Under the Laplace approximation E[c(h)·h] is known, and is the mean to order n^(−1/2). Removing a
rule's error on it leaves an error of order n^(−3/2).
"""

import numpy as np

from ..core.protocols import SupportsDirectionalDerivatives, has_capability
from ..core.typing import Array
from ..numerics.polynomials import get_monomial_basis
from .base import Posterior
from .numerical import NumericalPosterior


def needs_cubic_control(posterior: Posterior) -> bool:
    """Return whether the rules are random, as above three parameters, and the tensor is exact."""
    if not (isinstance(posterior, NumericalPosterior) and posterior.uses_tensors):
        return False
    is_exact = has_capability(type(posterior.batch.likelihood), SupportsDirectionalDerivatives)
    return is_exact and posterior.batch.dim > 3


def compute_mean_corrections(
    posterior: Posterior, h: Array, weights: Array, group_count: int = 1
) -> Array:
    """Return E[c(h)·h] less each group's estimate of it, with the shape (R, G, p).

    The nodes `h` (R, p, K) and the normalized `weights` (K,) integrate the Laplace approximation,
    in `group_count` consecutive groups. The result is 0 where there is no mode.
    """
    (count, dim), third = posterior.center.shape, posterior.compute_whitened_derivative(3)
    basis, whitening = get_monomial_basis(dim, 3), posterior.whitening
    cubic = basis.evaluate_polynomials(basis.convert_tensors(third / 6), whitening, h)[0]
    sums = (h * (cubic * weights)[:, None]).reshape(count, dim, group_count, -1).sum(axis=3)
    cross_covariance = posterior.covariance @ whitening.mT
    trace = np.einsum("rabc,rbc->ra", third, whitening @ cross_covariance)
    return np.nan_to_num(cross_covariance @ trace[:, :, None] / 2 - group_count * sums).mT
