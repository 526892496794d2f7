"""The log-likelihood of a linear regression with normal errors, from sufficient statistics."""

from dataclasses import dataclass

import numpy as np

from ..core.typing import Array
from ..numerics.polynomials import MonomialBasis
from .dispersion import DispersionLikelihood


@dataclass(frozen=True, eq=False)
class LinearLikelihood(DispersionLikelihood):
    """−n·log(sigma) − |y − Xβ|²/(2·sigma²), at a cost that does not depend on n.

    `data` holds at most p pseudo-observations with the same residual sum of squares as the data:
    the rows of the triangular factor of [X, y]. XᵀX would square the condition number.
    """

    n: float

    @classmethod
    def from_observations(
        cls, observations: Array, offsets: Array | None, weights: Array | None
    ) -> "LinearLikelihood":
        """Reduce `observations` (R, column, n), with `offsets` and `weights` (1, n) or None."""
        n = float(observations.shape[2] if weights is None else weights.sum())
        if offsets is not None:
            observations = observations.copy()
            observations[:, -1] -= offsets
        if weights is not None:
            observations = observations * np.sqrt(weights)
        triangle = np.asarray(np.linalg.qr(observations.mT, mode="r"))
        return cls(np.ascontiguousarray(triangle.mT), n)

    def evaluate_response_mean(self, eta: Array) -> Array:
        return eta

    def _compute_residuals(self, theta: Array, rows: Array) -> Array:
        """Return the residuals (R, pseudo-observation, K) in units of sigma."""
        fitted = self.data[rows, :-1].mT @ theta[:, :-1]
        return (self.data[rows, -1, :, None] - fitted) / theta[:, -1:]

    def evaluate_log_density(self, theta: Array, dataset_indices: Array) -> Array:
        residuals = self._compute_residuals(theta, dataset_indices)
        squares = np.einsum("rik,rik->rk", residuals, residuals)
        return np.fmax(-self.n * np.log(theta[:, -1]) - squares / 2, -np.inf)

    def evaluate_gradient(self, theta: Array, dataset_indices: Array) -> Array:
        residuals = self._compute_residuals(theta, dataset_indices)
        excess = (residuals**2).sum(axis=1, keepdims=True) - self.n
        return np.hstack([self.data[dataset_indices, :-1] @ residuals, excess]) / theta[:, -1:]

    def compute_hessian(self, theta: Array, dataset_indices: Array) -> Array:
        residuals = self._compute_residuals(theta[:, :, None], dataset_indices)
        columns = np.hstack([self.data[dataset_indices, :-1], 2 * residuals.mT])
        hessians = -columns @ columns.mT
        hessians[:, -1, -1] += self.n + (residuals**2).sum(axis=(1, 2))
        return hessians / theta[:, -1, None, None] ** 2

    def expand_in_dispersion(
        self, theta: Array, dataset_indices: Array, basis: MonomialBasis, factor: Array
    ) -> tuple[Array, None]:
        residuals = self._compute_residuals(theta[:, :, None], dataset_indices)
        design = factor.mT @ self.data[dataset_indices, :-1] / theta[:, -1, None, None]
        tensors = -(residuals**2).sum(axis=(1, 2)) / 2, (design @ residuals)[:, :, 0]
        quadratic = basis.convert_tensors(*(*tensors, -design @ design.mT / 2)[: basis.degree + 1])
        orders = np.arange(basis.degree + 1)
        terms = np.multiply.outer((orders + 1) * (-1.0) ** orders, quadratic)  # times (1 + t)⁻²
        terms[0, :, 0] -= self.n * np.log(theta[:, -1])
        terms[1:, :, 0] += (self.n * (-1.0) ** orders[1:] / orders[1:])[:, None]
        return terms, None
