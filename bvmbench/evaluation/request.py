"""`EvaluationRequest`: one estimator of one subject, as a function of the data."""

from dataclasses import dataclass

import numpy as np

from ..approximations.base import Approximation
from ..core.typing import Array, MarginalIndices, Theta
from ..metrics.base import Estimator
from ..models.base import PosteriorConfig
from ..priors.joint import JointPrior


@dataclass(frozen=True)
class EvaluationRequest:
    config: PosteriorConfig
    approximation: Approximation | None  # None selects the posterior itself
    estimator: Estimator
    marginal_indices: MarginalIndices = None

    @property
    def subject(self) -> str:
        return self.approximation.name if self.approximation else "posterior"

    @property
    def is_exact_to_rounding(self) -> bool:
        """Whether both densities are formulas, rather than tables or results of an iteration."""
        subject = self.approximation
        is_formula = subject is None or (subject.is_built_in and not subject.is_iterative)
        return is_formula and not isinstance(self.config.prior, JointPrior)

    @property
    def marginal_names(self) -> list[str] | None:
        return [self.config.model.parameters[j] for j in self.marginal_indices or ()] or None

    @property
    def target(self) -> Theta | Array:
        """θ₀ in the measured coordinates."""
        if self.marginal_indices is None:
            return self.config.theta0
        return np.array(self.config.theta0)[list(self.marginal_indices)].squeeze()[()]
