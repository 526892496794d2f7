"""The posterior of the Gaussian location model, under a prior variance estimated from the data."""

import math

import numpy as np

from ..core.typing import Theta
from ..distributions import Gaussian
from ..models.base import StatisticalModel
from ..posteriors.base import Posterior
from ..priors.base import ContinuousPrior, Prior
from .base import define_built_in


def _compute_slope(theta0: Theta, prior: Prior) -> float | None:
    """The fitted log-prior's derivative at θ₀ tends to −1/θ₀; a match cancels the n^(−1/2) term."""
    if isinstance(theta0, tuple) or theta0 == 0 or not isinstance(prior, ContinuousPrior):
        return None
    return -1.0 if math.isclose(prior.evaluate_slope(theta0), -1 / theta0, rel_tol=1e-12) else -0.5


def _check_model(model: StatisticalModel, prior: Prior) -> str | None:
    return None if model.is_gaussian_location else "applies to the gaussian model only"


@define_built_in("empirical-bayes", slope=_compute_slope, built_at=None, check_support=_check_model)
def build_empirical_bayes(posterior: Posterior) -> Gaussian:
    """The posterior under N(0, tau^2), with tau estimated by marginal likelihood."""
    total, n = posterior.statistic[:, None], np.reshape(posterior.n, (-1, 1))
    shrinkage = np.maximum(1 - n / total**2, 0.0)  # τ̂²/(τ̂² + 1/n)
    mean = np.where(shrinkage > 0, posterior.center, 0.0)
    offset = np.where(shrinkage > 0, posterior.mle_offset - 1 / total, 0.0)
    return Gaussian(mean, (shrinkage / n)[:, :, None], offset, allow_singular=True)
