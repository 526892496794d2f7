"""The symmetric Dirichlet prior of the first p probabilities of p + 1 categories."""

from dataclasses import dataclass

import numpy as np

from ..core.typing import Array
from ..core.values import format_call
from ..kernels.dtypes import LOG_DENSITY_COEFFICIENTS
from ..likelihoods.simplex import SimplexLikelihood
from .joint import JointPrior


@dataclass(frozen=True)
class DirichletPrior(JointPrior):
    """The density ∝ Πⱼ θⱼ^(concentration − 1), on the simplex inside the unit box."""

    concentration: float

    @property
    def is_log_concave(self) -> bool:
        return self.concentration >= 1

    def is_outside(self, theta: Array) -> Array:
        return (theta.min(axis=1) <= 0) | (theta.sum(axis=1) >= 1)


def build_dirichlet_prior(parameters: tuple[str, ...], concentration: float) -> DirichletPrior:
    coefficients = np.zeros(len(parameters), LOG_DENSITY_COEFFICIENTS)
    coefficients["high"] = 1.0
    density = SimplexLikelihood(np.full((1, 1, len(parameters) + 1), concentration - 1))
    text = format_call("dirichlet", [concentration])
    return DirichletPrior(text, parameters, density, coefficients, {}, concentration)
