"""X ~ Poisson(θ)."""

from typing import ClassVar

from ...core.typing import Array, FloatOrArray
from ...distributions.supports import COUNTS, POSITIVE
from ...generators.sufficient_statistics import PoissonSum
from ..base import MODELS
from .base import Operand, UnivariateModel


class Poisson(UnivariateModel):
    name = "poisson"
    description = "counts with mean theta"
    default_theta0 = 3.0
    default_prior = "gamma(2,1)"
    ranges = (POSITIVE,)
    support = COUNTS
    statistic_generator = PoissonSum
    statistic_constraint = "an integer from 0 to 1e15"
    jeffreys_coefficients: ClassVar = {"power0": -0.5}

    def get_likelihood_coefficients(self, n: Operand, statistic: Operand) -> dict[str, Operand]:
        return {"power0": statistic, "rate": n}

    def is_valid_statistic(self, n: Array, statistic: Array) -> Array:
        return (statistic >= 0) & (statistic <= 1e15) & (statistic == statistic.round())

    def compute_information(self, theta: FloatOrArray) -> FloatOrArray:
        return 1.0 / theta


MODELS.register(Poisson())
