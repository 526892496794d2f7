"""Values and derivatives of a sum over linear predictors, by matrix products on row blocks.

No array of the size of the design matrix is allocated, and no derivative tensor above order 2.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.caching import cached_property
from ..core.typing import Array
from ..numerics.newton import QuadraticExpansion
from .base import RegressionLikelihood

_BLOCK_BYTES = 1 << 19  # a block of the design, or of predictors, fits in the L2 cache
BLOCK_WIDTH = 512  # observations; narrower products run below the peak rate of BLAS
POINT_BLOCK_SIZE = 128
_MIN_RELATIVE_PIVOT = 0.03  # of a basis in which the Hessian may be transformed after summation


@dataclass(frozen=True, eq=False)
class LinearPredictorLikelihood(RegressionLikelihood):
    """Σᵢ fᵢ(xᵢ·θ) for concave fᵢ. Implements `SupportsHessian` and the directional derivatives."""

    @abstractmethod
    def compute_term_series(
        self, dataset_index: int, observations: slice | Array, eta: Array, degree: int
    ) -> Array:
        """Return the Taylor coefficients (degree + 1, K, m) of m of the fᵢ at `eta` (K, m)."""

    @cached_property
    def _single_data(self) -> Array:
        return self.data.astype(np.float32)

    def iter_design_blocks(
        self,
        dataset_index: int,
        point_count: int = 1,
        indices: Array | None = None,
        dtype: type = np.float64,
    ) -> Iterator[tuple[slice | Array, Array]]:
        """Yield sets of m observations, of `indices` or of all, and their designs (p, m).

        A block has room in the cache for its predictors at `point_count` points.
        """
        _, column_count, n = self.data.shape
        width = _BLOCK_BYTES // np.dtype(dtype).itemsize // max(column_count, point_count)
        width = max(width // BLOCK_WIDTH, 1) * BLOCK_WIDTH
        source = (self._single_data if dtype is np.float32 else self.data)[dataset_index]
        for start in range(0, n if indices is None else len(indices), width):
            block = (
                slice(start, start + width) if indices is None else indices[start : start + width]
            )
            yield block, source[:-1, block]

    def _iter_tiles(
        self, dataset_indices: Array, point_count: int
    ) -> Iterator[tuple[int, int, slice | Array, Array, slice]]:
        """Yield (row of the result, data set, observations, their design, points)."""
        starts = range(0, point_count, POINT_BLOCK_SIZE)
        for row, index in enumerate(dataset_indices):
            for block, design in self.iter_design_blocks(index, min(point_count, starts.step)):
                for start in starts:
                    yield row, index, block, design, slice(start, start + starts.step)

    def sum_terms(self, theta: Array, dataset_indices: Array) -> Array:
        """Return the log-likelihoods (R, K) at `theta` (R, p, K)."""
        values = np.zeros(theta.shape[::2])
        for row, index, block, design, points in self._iter_tiles(dataset_indices, theta.shape[2]):
            terms = self.compute_term_series(index, block, theta[row, :, points].T @ design, 0)
            values[row, points] += terms[0].sum(axis=1)
        return values

    def evaluate_gradient(self, theta: Array, dataset_indices: Array) -> Array:
        gradients = np.zeros(theta.shape)
        for row, index, block, design, points in self._iter_tiles(dataset_indices, theta.shape[2]):
            terms = self.compute_term_series(index, block, theta[row, :, points].T @ design, 1)
            gradients[row, :, points] += design @ terms[1].T
        return gradients

    def evaluate_directional_derivative(
        self, theta: Array, dataset_indices: Array, directions: Array, order: int
    ) -> Array:
        values: Array = np.zeros(directions.shape[::2])
        for row, index, block, design, points in self._iter_tiles(dataset_indices, values.shape[1]):
            if not points.start:
                series = self.compute_term_series(index, block, theta[[row]] @ design, order)
            powers = changes = directions[row, :, points].T @ design
            for _ in range(order - 1):
                powers = powers * changes
            values[row, points] += powers @ series[order, 0]
        return math.factorial(order) * values

    def sum_score_products(self, theta: Array, dataset_index: int) -> Array:
        """Return Σ s·sᵀ (p, p) over the scores s at `theta` (p,), with repeated observations."""
        products = np.zeros((len(theta), len(theta)))
        root_weights = np.broadcast_to(np.sqrt(self.get_weights(dataset_index)), self.data.shape[2])
        for block, design in self.iter_design_blocks(dataset_index):
            slopes = self.compute_term_series(dataset_index, block, theta[None] @ design, 1)[1]
            scores = design * (slopes / root_weights[block])
            products += scores @ scores.T
        return products

    def compute_hessian(self, theta: Array, dataset_indices: Array) -> Array:
        return self.compute_quadratic_expansion(theta, dataset_indices).hessian

    def sum_hessians(self, theta: Array, dataset_indices: Array, weights: Array) -> Array:
        sums = np.zeros((len(theta), theta.shape[1], theta.shape[1]))
        for row, index in enumerate(dataset_indices):
            for block, design in self.iter_design_blocks(index, POINT_BLOCK_SIZE):
                halves = np.zeros(design.shape[1])
                for start in range(0, theta.shape[2], POINT_BLOCK_SIZE):
                    points = slice(start, start + POINT_BLOCK_SIZE)
                    eta = theta[row, :, points].T @ design
                    halves += (
                        weights[row, points] @ self.compute_term_series(index, block, eta, 2)[2]
                    )
                sums[row] += (design * (2 * halves)) @ design.T
        return sums

    def compute_quadratic_expansion(
        self, theta: Array, dataset_indices: Array, factor: Array | None = None
    ) -> QuadraticExpansion:
        """Expand z ↦ f(theta + factor·z) in one pass over the observations."""
        count, dim = theta.shape
        values, gradients, hessians = (np.zeros((count, *[dim] * order)) for order in range(3))
        for row, index in enumerate(dataset_indices):
            basis = None if factor is None else factor[row]
            # Transforming each block triples the cost, but avoids squaring the condition number.
            is_whitened = basis is not None and _is_ill_conditioned(basis)
            for block, design in self.iter_design_blocks(index):
                series = self.compute_term_series(index, block, theta[[row]] @ design, 2)[:, 0]
                design = basis.T @ design if basis is not None and is_whitened else design
                scaled = design * np.sqrt(np.maximum(-2 * series[2], 0.0))
                values[row] += series[0].sum()
                gradients[row] += design @ series[1]
                hessians[row] -= scaled @ scaled.T
            if basis is not None and not is_whitened:
                gradients[row], hessians[row] = (
                    gradients[row] @ basis,
                    basis.T @ hessians[row] @ basis,
                )
        return QuadraticExpansion(values, gradients, hessians)


def _is_ill_conditioned(triangular: Array) -> bool:
    pivots = abs(np.diag(triangular)) / np.linalg.norm(triangular, axis=1)
    return bool(pivots.min() < _MIN_RELATIVE_PIVOT)
