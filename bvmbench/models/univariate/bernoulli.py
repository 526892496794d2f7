"""X ~ Bernoulli(θ)."""

from typing import ClassVar

from ...core.typing import Array, FloatOrArray
from ...distributions.supports import BINARY, NAMED_RANGES
from ...generators.sufficient_statistics import BinomialSum
from ..base import MODELS
from .base import Operand, UnivariateModel


class Bernoulli(UnivariateModel):
    name = "bernoulli"
    description = "0 or 1, with mean theta"
    default_theta0 = 0.3
    default_prior = "beta(1,1)"
    ranges = (NAMED_RANGES["unit"],)
    support = BINARY
    statistic_generator = BinomialSum
    statistic_constraint = "an integer from 0 to n"
    jeffreys_coefficients: ClassVar = {"power0": -0.5, "power1": -0.5}

    def get_likelihood_coefficients(self, n: Operand, statistic: Operand) -> dict[str, Operand]:
        return {"power0": statistic, "power1": n - statistic}

    def is_valid_statistic(self, n: Array, statistic: Array) -> Array:
        return (statistic >= 0) & (statistic <= n) & (statistic == statistic.round())

    def compute_information(self, theta: FloatOrArray) -> FloatOrArray:
        return 1.0 / (theta * (1.0 - theta))


MODELS.register(Bernoulli())
