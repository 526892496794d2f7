"""The base of regression likelihoods whose last parameter is a positive dispersion."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ..core.typing import Array
from ..numerics.polynomials import MonomialBasis, get_monomial_basis
from .base import RegressionLikelihood


@dataclass(frozen=True, eq=False)
class DispersionLikelihood(RegressionLikelihood):
    """Implements `SupportsHessian`, and `SupportsTaylorSeries` from a series in the dispersion."""

    @abstractmethod
    def expand_in_dispersion(
        self, theta: Array, dataset_indices: Array, basis: MonomialBasis, factor: Array
    ) -> tuple[Array, Array | None]:
        """Return polynomials Pₖ (degree + 1, R, M) in `basis`, and the leverage.

        The log-likelihood at β + factor·z and the dispersion theta[-1]·(1 + t) is Σₖ tᵏ·Pₖ(z).
        `factor` has the shape (R, p − 1, p). Terms of Pₖ above the degree minus k are ignored.
        """

    @abstractmethod
    def evaluate_gradient(self, theta: Array, dataset_indices: Array) -> Array:
        """Return the gradients (R, p, K) at `theta` (R, p, K)."""

    @abstractmethod
    def compute_hessian(self, theta: Array, dataset_indices: Array) -> Array:
        """Return the Hessians (R, p, p) at `theta` (R, p), without a monomial basis."""

    def compute_taylor_series(
        self, theta: Array, dataset_indices: Array, degree: int, factor: Array | None = None
    ) -> tuple[Array, Array | None]:
        count, dim = theta.shape
        basis = get_monomial_basis(dim, degree)
        if not count:
            return np.empty((0, len(basis.degrees))), None
        factor = np.tile(np.eye(dim), (count, 1, 1)) if factor is None else factor
        terms, leverage = self.expand_in_dispersion(theta, dataset_indices, basis, factor[:, :-1])
        series, relative_step = terms[degree], factor[:, -1] / theta[:, -1:]
        for term in terms[:degree][::-1]:
            series = term + basis.multiply_linear(series, relative_step)
        return series, leverage
