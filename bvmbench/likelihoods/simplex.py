"""The log density Σⱼ eⱼ·log θⱼ on the simplex, of multinomial counts or of a Dirichlet prior."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.typing import Array
from ..numerics.polynomials import get_monomial_basis
from .base import Likelihood


def append_last_category(values: Array, total: float) -> Array:
    """Append to axis 1 of `values` (R, p, …) the entry that makes the sum equal `total`."""
    return np.concatenate([values, total - values.sum(axis=1, keepdims=True)], axis=1)


@dataclass(frozen=True, eq=False)
class SimplexLikelihood(Likelihood):
    """`data` (R, 1, p + 1) holds the exponents e, of one sign; θ is the first p probabilities."""

    def evaluate_log_density(self, theta: Array, dataset_indices: Array) -> Array:
        """The values are relative to θ = e/Σe. The linear terms sum to 0, and are left out."""
        exponents = self.data[dataset_indices].mT
        if not exponents.any():
            return np.zeros(theta.shape[::2])
        total, is_absent = exponents.sum(axis=1, keepdims=True), exponents == 0
        reference = exponents / total
        offsets = append_last_category(theta - reference[:, :-1], 0.0)
        values = -(total * is_absent).mT @ offsets if is_absent.any() else 0.0
        scales = 1 / np.where(is_absent, np.inf, reference)
        offsets *= scales
        terms = np.log1p(offsets)
        if (is_small := offsets < -0.99).any():  # the offsets have lost the digits of θ
            terms[is_small] = np.log((append_last_category(theta, 1.0) * scales)[is_small])
        terms -= offsets
        return (values + exponents.mT @ terms)[:, 0]

    def _invert_probabilities(self, theta: Array, dataset_indices: Array) -> Array:
        """Return 1/θ (R, p + 1, K), or 0 for a category whose exponent is 0."""
        is_absent = self.data[dataset_indices].mT == 0
        return 1 / np.where(is_absent, np.inf, append_last_category(theta, 1.0))

    def evaluate_gradient(self, theta: Array, dataset_indices: Array) -> Array:
        slopes = self.data[dataset_indices].mT * self._invert_probabilities(theta, dataset_indices)
        return slopes[:, :-1] - slopes[:, -1:]

    def compute_hessian(self, theta: Array, dataset_indices: Array) -> Array:
        return self.sum_hessians(theta[:, :, None], dataset_indices, np.ones((len(theta), 1)))

    def sum_hessians(self, theta: Array, dataset_indices: Array, weights: Array) -> Array:
        inverses = self._invert_probabilities(theta, dataset_indices)
        curvatures = self.data[dataset_indices].mT * (inverses**2 @ weights[:, :, None])
        return -(curvatures[:, :-1] * np.eye(theta.shape[1]) + curvatures[:, -1:])

    def _scale_directions(self, theta: Array, dataset_indices: Array, directions: Array) -> Array:
        """Return the relative changes (R, p + 1, K) of the probabilities along `directions`."""
        inverses = self._invert_probabilities(theta[:, :, None], dataset_indices)
        return append_last_category(directions, 0.0) * inverses

    def evaluate_directional_derivative(
        self, theta: Array, dataset_indices: Array, directions: Array, order: int
    ) -> Array:
        if not self.data.any():
            return np.zeros(directions.shape[::2])
        changes = self._scale_directions(theta, dataset_indices, directions)
        sums = self.data[dataset_indices] @ math.prod([changes] * (order - 1), start=changes)
        return (-1) ** (order - 1) * math.factorial(order - 1) * sums[:, 0]

    def compute_taylor_series(
        self, theta: Array, dataset_indices: Array, degree: int, factor: Array | None = None
    ) -> tuple[Array, None]:
        count, dim = theta.shape
        axes = np.tile(np.eye(dim), (count, 1, 1)) if factor is None else factor
        changes = self._scale_directions(theta, dataset_indices, axes)
        tensors = [self.evaluate_log_density(theta[:, :, None], dataset_indices)[:, 0]]
        products = self.data[dataset_indices].mT
        for order in range(1, degree + 1):
            tensor = (products.mT @ changes).reshape(count, *[dim] * order)
            tensors.append((-1) ** (order - 1) / order * tensor)
            if order < degree:
                products = (products[..., None] * changes[:, :, None]).reshape(count, dim + 1, -1)
        return get_monomial_basis(dim, degree).convert_tensors(*tensors), None
