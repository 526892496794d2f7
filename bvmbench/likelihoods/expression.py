"""A log-likelihood that is an expression, summed over the observations."""

from dataclasses import dataclass

from ..core.typing import Array
from ..expressions.summation import SummedExpression
from ..numerics.polynomials import get_monomial_basis
from .base import Likelihood


@dataclass(frozen=True, eq=False)
class ExpressionLikelihood(Likelihood):
    """Implements `SupportsTaylorSeries` and `SupportsPointwiseScores` by Taylor arithmetic."""

    summand: SummedExpression
    is_additive = True

    def evaluate_log_density(self, theta: Array, dataset_indices: Array) -> Array:
        return self.summand.evaluate_log_density(theta, self.data, dataset_indices)

    def compute_taylor_series(
        self, theta: Array, dataset_indices: Array, degree: int, factor: Array | None = None
    ) -> tuple[Array, None]:
        series = self.summand.compute_taylor_series(theta, self.data, dataset_indices, degree)
        if factor is not None:
            series = get_monomial_basis(theta.shape[1], degree).substitute_basis(series, factor)
        return series, None

    def compute_pointwise_scores(self, theta: Array, dataset_index: int) -> Array:
        series = self.summand.compute_pointwise_series(theta[:, None], self.data[dataset_index], 1)
        return series[get_monomial_basis(len(theta), 1).get_tensor_indices(1)]
