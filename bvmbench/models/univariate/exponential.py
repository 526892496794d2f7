"""X ~ Exponential with rate θ."""

from typing import ClassVar

from ...core.limits import MAX_MAGNITUDE
from ...core.typing import Array, FloatOrArray
from ...distributions.supports import NON_NEGATIVE, POSITIVE
from ...generators.sufficient_statistics import GammaSum
from ..base import MODELS
from .base import Operand, UnivariateModel


class Exponential(UnivariateModel):
    name = "exponential"
    description = "waiting times with rate theta"
    default_theta0 = 2.0
    default_prior = "gamma(1,1)"
    ranges = (POSITIVE,)
    support = NON_NEGATIVE
    statistic_generator = GammaSum
    statistic_constraint = "a positive sum, with a mean from 1e-30 to 1e30"
    jeffreys_coefficients: ClassVar = {"power0": -1.0}

    def get_likelihood_coefficients(self, n: Operand, statistic: Operand) -> dict[str, Operand]:
        return {"power0": n, "rate": statistic}

    def is_valid_statistic(self, n: Array, statistic: Array) -> Array:
        return (statistic >= n / MAX_MAGNITUDE) & (statistic <= n * MAX_MAGNITUDE)

    def compute_mle(self, n: Array, statistic: Array) -> Array:
        return n / statistic

    def compute_information(self, theta: FloatOrArray) -> FloatOrArray:
        return 1.0 / theta**2

    def compute_variance(self, theta: FloatOrArray) -> FloatOrArray:
        return 1.0 / theta**2


MODELS.register(Exponential())
