"""The log-likelihood of a generalized linear model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..core.caching import cached_property
from ..core.limits import MAX_TENSOR_DIMENSION
from ..core.typing import Array
from ..kernels import glm, glm_terms
from ..kernels.dtypes import VECTOR_BLOCK_SIZE, allocate_aligned
from ..numerics.linalg import MIN_MATRIX_DIMENSION, as_contiguous
from ..numerics.polynomials import get_monomial_basis
from .linear_predictor import LinearPredictorLikelihood

_INVERSE_LINKS: dict[int, Callable[[Array], Array]] = {
    glm.PROBIT: special.ndtr,
    glm.LOGIT: lambda eta: 1 / (1 + np.exp(-eta)),
    glm.POISSON: np.exp,
}


@dataclass(frozen=True, eq=False)
class GLMLikelihood(LinearPredictorLikelihood):
    """Implements `SupportsTaylorSeries`, `SupportsLinearPredictor` and `SupportsPointwiseScores`.

    The columns of `data` are the p covariates and the response. `link` is a code of `kernels.glm`.
    """

    link: int
    is_additive = True

    @cached_property
    def kernel_data(self) -> Array:
        """`data`, followed by the offsets and the weights if there are any."""
        if self.offsets is None and self.weights is None:
            return self.data
        packed = np.empty((len(self.data), self.data.shape[1] + 2, self.data.shape[2]))
        packed[:, :-2] = self.data
        packed[:, -2] = 0.0 if self.offsets is None else self.offsets
        packed[:, -1] = 1.0 if self.weights is None else self.weights
        return packed

    def evaluate_response_mean(self, eta: Array) -> Array:
        return _INVERSE_LINKS[self.link](eta)

    def compute_term_series(
        self, dataset_index: int, observations: slice | Array, eta: Array, degree: int
    ) -> Array:
        if self.offsets is not None:
            eta = eta + self.offsets[dataset_index, observations]
        y, out = self.data[dataset_index, -1, observations], np.empty((degree + 1, *eta.shape))
        scratch = allocate_aligned(2 * degree + 4, VECTOR_BLOCK_SIZE)
        glm_terms.compute_term_series(self.link, as_contiguous(eta), as_contiguous(y), scratch, out)
        if self.weights is not None:
            out *= self.weights[dataset_index, observations]
        return out

    def evaluate_log_density(self, theta: Array, dataset_indices: Array) -> Array:
        _, dim, point_count = theta.shape
        # The kernel is vectorized over the points, and the products over the observations.
        if dim > MAX_TENSOR_DIMENSION or (dim >= MIN_MATRIX_DIMENSION and point_count < 32):
            return np.fmax(self.sum_terms(theta, dataset_indices), -np.inf)
        out = np.zeros((len(dataset_indices), theta.shape[2]))
        inputs = self.link, self.kernel_data, dataset_indices, as_contiguous(theta)
        self.backend.evaluate_log_likelihoods(*inputs, out=out)
        return np.fmax(out, -np.inf, out=out)

    def compute_taylor_series(
        self, theta: Array, dataset_indices: Array, degree: int, factor: Array | None = None
    ) -> tuple[Array, Array]:
        count, dim = theta.shape
        basis, bases = get_monomial_basis(dim, degree), np.empty((count, dim + 1, dim))
        bases[:, :dim] = np.eye(dim) if factor is None else factor.mT
        bases[:, dim] = theta
        out, leverage = np.zeros((count, len(basis.traversal))), np.empty(count)
        inputs = self.link, self.kernel_data, dataset_indices, bases, basis.traversal
        self.backend.compute_taylor_coefficients(
            *inputs, scratch_rows=dim + 2 + 3 * (degree + 1), out=out, leverage=leverage
        )
        return out * (special.factorial(basis.degrees) / basis.factorials), np.sqrt(leverage)

    def get_design(self, dataset_index: int) -> Array:
        return self.data[dataset_index, :-1]

    def build_predictor_density(self, dataset_index: int) -> "GLMLikelihood":
        y = self.data[dataset_index, -1]
        data = np.column_stack([np.ones(len(y)), y])[:, :, None]
        offsets = None if self.offsets is None else self.offsets[dataset_index, :, None]
        weights = None if self.weights is None else self.weights[dataset_index, :, None]
        return GLMLikelihood(data, self.link, offsets=offsets, weights=weights)

    def compute_pointwise_scores(self, theta: Array, dataset_index: int) -> Array:
        design, density = (
            self.get_design(dataset_index),
            self.build_predictor_density(dataset_index),
        )
        eta = np.einsum("s,sn->n", theta, design)[:, None]
        return design * density.compute_taylor_series(eta, np.arange(len(eta)), 1)[0][:, 1]
