"""X ~ N(θ, 1)."""

from ...core.limits import MAX_MAGNITUDE
from ...core.typing import Array, FloatOrArray
from ...generators.sufficient_statistics import NormalSum
from ..base import MODELS
from .base import Operand, UnivariateModel


class GaussianMean(UnivariateModel):
    name = "gaussian"
    description = "N(theta, 1)"
    default_theta0 = 1.0
    default_prior = "normal(0,1)"
    is_gaussian_location = True
    statistic_generator = NormalSum
    statistic_constraint = "a mean within ±1e30"

    def get_likelihood_coefficients(self, n: Operand, statistic: Operand) -> dict[str, Operand]:
        return {"precision": n, "rate": -statistic}

    def is_valid_statistic(self, n: Array, statistic: Array) -> Array:
        return abs(statistic) <= MAX_MAGNITUDE * n

    def compute_information(self, theta: FloatOrArray) -> FloatOrArray:
        return 1.0


MODELS.register(GaussianMean())
