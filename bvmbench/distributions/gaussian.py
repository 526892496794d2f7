"""The multivariate Gaussian distribution."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.caching import cached_property
from ..core.status import Status, combine_statuses
from ..core.typing import Array
from ..kernels import dtypes
from ..numerics.cubature.antithetic import AntitheticNodes
from ..numerics.cubature.proposals import LogDensityFunction
from ..numerics.linalg import (
    MIN_MATRIX_DIMENSION,
    cholesky,
    compute_log_determinant,
    transform_points,
)
from ..numerics.polynomials import get_monomial_basis
from ..numerics.quadrature.density_batch import UnivariateDensityBatch, copy_records
from .base import Distribution, RandomGenerator
from .parameters import broadcast_parameter, validate_location_covariance


class Gaussian(Distribution):
    """The distribution N(mean, covariance), or a batch of R such distributions.

    Parameters
    ----------
    mean : array_like, shape (p,) or (R, p)
    covariance : array_like, shape (p, p) or (R, p, p)
        A scalar is a multiple of the identity. In a batch, a matrix that is not positive definite
        gives its row a cause and raises no error.
    offset : array_like, shape (p,) or (R, p), default 0
        A correction that is added to `mean` without rounding.
    allow_singular : bool, default False
        Whether a variance of zero, in a batch with p = 1, is a point mass.

    Examples
    --------
    >>> import bvmbench as bb
    >>> gaussian = bb.Gaussian([1, 2], [[1, 0.5], [0.5, 4]])
    >>> gaussian.mean
    array([1., 2.])
    >>> gaussian.marginal(1).cdf([2, 4]).round(4)
    array([0.5   , 0.8413])
    """

    _fit_status: Array | None = None

    def __init__(
        self,
        mean: ArrayLike,
        covariance: ArrayLike,
        offset: ArrayLike = 0.0,
        allow_singular: bool = False,
    ) -> None:
        validated = validate_location_covariance(mean, covariance, "mean")
        self.location, self.covariances, self.is_batch = validated
        if not isinstance(offset, float):
            offset = broadcast_parameter("offset", offset, *self.location.shape)
        self.offset, self.allow_singular = offset, allow_singular

    @property
    def mean(self) -> Array:
        """The mean, shape (p,) or (R, p)."""
        return self.drop_batch_axis(self.location + self.offset)

    @property
    def covariance(self) -> Array:
        """The covariance, shape (p, p) or (R, p, p)."""
        return self.drop_batch_axis(self.covariances)

    cov = covariance  # the name in scipy.stats

    def with_status(self, status: Array) -> Self:
        """Record the `Status` (R,) of the computation that gave the parameters, in place."""
        self._fit_status = status
        return self

    @property
    def status(self) -> Array:
        status = super().status
        return status if self._fit_status is None else combine_statuses(self._fit_status, status)

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        """The Cholesky factor (R, p, p) of the covariance, and the factor's inverse."""
        return cholesky(self.covariances)

    @property
    def factor(self) -> Array:
        return self.factors[0]

    def evaluate_centered_log_density(self, u: Array) -> Array:
        constant = -compute_log_determinant(self.factor) - self.dim * math.log(2 * math.pi) / 2
        if self.dim >= MIN_MATRIX_DIMENSION:
            z = self.factors[1] @ u
            return constant[:, None] - np.einsum("rsk,rsk->rk", z, z) / 2
        basis = get_monomial_basis(self.dim, 0)
        logs, squares = basis.evaluate_polynomials(constant[:, None], self.factors[1], u)
        squares *= -0.5
        logs += squares
        return logs

    def evaluate_centered_pairs(self, nodes: AntitheticNodes) -> Array:
        return self.evaluate_centered_log_density(nodes.offsets)[:, None].repeat(2, axis=1)

    def get_gradient_function(self) -> LogDensityFunction:
        return lambda u: -self.factors[1].mT @ (self.factors[1] @ u)

    def draw_centered_samples(self, rng: RandomGenerator, count: int) -> Array:
        factor = np.where(self.covariances == 0, 0.0, self.factor) if self.dim == 1 else self.factor
        return transform_points(factor, rng.standard_normal((len(factor), self.dim, count)))

    def to_closed_form(self, template: Array) -> UnivariateDensityBatch:
        records, variance = copy_records(template), self.covariances[:, 0, 0]
        peak = self.compute_offset(records["center"][:, None])[:, 0]
        records["peak"] = records["second_peak"] = peak
        records["kind"], records["pieces"] = dtypes.SKEW_NORMAL, 0
        records["scale"], is_definite = np.sqrt(variance), np.isfinite(np.log(variance))
        if self.allow_singular:
            records["kind"][variance == 0], is_definite[variance == 0] = dtypes.POINT_MASS, True
        status = Status.NOT_POSITIVE_DEFINITE.assign_where(~is_definite, self._fit_status)
        status = Status.NOT_A_NUMBER.assign_where(~np.isfinite(peak), status)
        return UnivariateDensityBatch(records, status)

    to_base_records = to_closed_form  # for a skew-symmetric density with this base

    def get_closed_marginal(self, indices: list[int]) -> "Gaussian":
        offset = np.broadcast_to(self.offset, self.location.shape)[:, indices]
        covariance = self.covariances[:, indices][:, :, indices]
        return Gaussian(self.location[:, indices], covariance, offset).with_status(self.status)
