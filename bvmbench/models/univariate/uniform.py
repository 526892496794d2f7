"""X ~ Uniform(0, θ), which is not a regular model."""

from typing import ClassVar

import numpy as np

from ...core.limits import MAX_MAGNITUDE
from ...core.typing import Array, Theta
from ...distributions.supports import NON_NEGATIVE, POSITIVE
from ...generators.sufficient_statistics import UniformMaximum
from ..base import MODELS
from .base import Operand, UnivariateModel


class Uniform(UnivariateModel):
    name = "uniform"
    description = "U(0, theta); not regular"
    default_theta0 = 1.0
    default_prior = "exponential(1)"
    ranges = (POSITIVE,)
    support = NON_NEGATIVE
    default_metric = "contraction"
    scale_slope = -1.0
    no_gaussian_limit = "the uniform model is not regular, so no Gaussian limit applies"
    statistic = "max"
    statistic_generator = UniformMaximum
    statistic_constraint = "a maximum from 1e-30 to 1e30"
    jeffreys_coefficients: ClassVar = {"power0": -1.0}

    def get_likelihood_coefficients(self, n: Operand, statistic: Operand) -> dict[str, Operand]:
        return {"power0": -n, "low": statistic}

    def is_valid_statistic(self, n: Array, statistic: Array) -> Array:
        return (statistic >= 1 / MAX_MAGNITUDE) & (statistic <= MAX_MAGNITUDE)

    def compute_mle(self, n: Array, statistic: Array) -> Array:
        return statistic

    def estimate_posterior_scale(self, n: int, theta0: Theta) -> float:
        return np.asarray(theta0).item() / n


MODELS.register(Uniform())
