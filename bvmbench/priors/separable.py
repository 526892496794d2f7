"""The log-density of many independent parameters, with no expression in all of them."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.typing import Array
from ..expressions.summation import SummedExpression
from ..likelihoods.base import Likelihood


@dataclass(frozen=True, eq=False)
class SeparableDensity(Likelihood):
    """Σⱼ gⱼ(θⱼ). Implements `SupportsHessian` and `SupportsDirectionalDerivatives`.

    Attributes
    ----------
    groups : tuple of (ndarray of int, SummedExpression)
        The indices of the parameters that share one g, and g. The other parameters have g = 0.
    """

    groups: tuple[tuple[Array, SummedExpression], ...]

    def _differentiate(self, theta: Array, order: int) -> Array:
        """Return the derivative of `order` of gⱼ at each entry of `theta` (R, p, …)."""
        derivatives = np.zeros(theta.shape)
        for indices, summand in self.groups:
            points = theta[:, indices]
            if points.size:
                no_data = np.empty((0, points.size))
                series = summand.compute_pointwise_series(points.reshape(1, -1), no_data, order)
                derivatives[:, indices] = math.factorial(order) * series[order].reshape(
                    points.shape
                )
        return derivatives

    def evaluate_log_density(self, theta: Array, dataset_indices: Array) -> Array:
        return np.fmax(self._differentiate(theta, 0).sum(axis=1), -np.inf)

    def evaluate_gradient(self, theta: Array, dataset_indices: Array) -> Array:
        return self._differentiate(theta, 1)

    def compute_hessian(self, theta: Array, dataset_indices: Array) -> Array:
        return self._differentiate(theta, 2)[:, None] * np.eye(theta.shape[1])

    def sum_hessians(self, theta: Array, dataset_indices: Array, weights: Array) -> Array:
        return (self._differentiate(theta, 2) @ weights[:, :, None]) * np.eye(theta.shape[1])

    def evaluate_directional_derivative(
        self, theta: Array, dataset_indices: Array, directions: Array, order: int
    ) -> Array:
        return (self._differentiate(theta, order)[:, None] @ directions**order)[:, 0]
