"""Gaussian approximations from derivatives or moments."""

from ..core.protocols import SupportsPointwiseScores
from ..core.typing import Array
from ..distributions import Gaussian
from ..numerics.linalg import cholesky, invert_positive_definite, transform_tensor
from ..posteriors.base import Posterior
from ..posteriors.numerical import NumericalPosterior
from .base import define_built_in


def build_whitened_gaussian(posterior: Posterior, covariance: Array, offset: Array) -> Gaussian:
    """Return the Gaussian at `offset` from the center, whose `covariance` (R, p, p) is in z."""
    gaussian = Gaussian(posterior.center, transform_tensor(covariance, posterior.factor.mT), offset)
    if offset.shape[1] > 1:  # the covariance of theta can be singular after rounding
        lower, inverse = cholesky(covariance)
        gaussian.factors = posterior.factor @ lower, inverse @ posterior.whitening
    return gaussian


def _center_on_mle(posterior: Posterior, information: Array) -> Gaussian:
    covariance = invert_positive_definite(information)
    return build_whitened_gaussian(posterior, covariance, posterior.mle_offset)


@define_built_in("bvm", slope=-0.5, built_at="mle", needs_theta0=True, needs_information=True)
def build_bvm(posterior: Posterior) -> Gaussian:
    """Gaussian at the MLE, with the Fisher information at theta0."""
    return _center_on_mle(posterior, posterior.information_at_theta0)


@define_built_in(
    "wald", slope=-0.5, built_at="mle", needs_information=True, needs_correct_model=True
)
def build_wald(posterior: Posterior) -> Gaussian:
    """Gaussian at the MLE, with the Fisher information there."""
    return _center_on_mle(posterior, posterior.information_at_mle)


@define_built_in("laplace", slope=-0.5)
def build_laplace(posterior: Posterior) -> Gaussian:
    """Gaussian at the mode, with the curvature of the log-posterior there."""
    gaussian = Gaussian(posterior.mode, posterior.covariance)
    if isinstance(posterior, NumericalPosterior):
        gaussian.factors = posterior.covariance_factors[:, 0], posterior.covariance_factors[:, 1]
    return gaussian


@define_built_in(
    "sandwich",
    slope=-0.5,
    built_at="mle",
    required_capabilities=(SupportsPointwiseScores,),
    needs_sum_squares=True,
    needs_correct_model=True,
    is_robust=True,
)
def build_sandwich(posterior: Posterior) -> Gaussian:
    """Gaussian at the MLE, with the covariance that holds under a wrong model too."""
    return Gaussian(posterior.center, posterior.sandwich, posterior.mle_offset)


@define_built_in("moment-matched", slope=-0.5, built_at="moments")
def build_moment_matched(posterior: Posterior) -> Gaussian:
    """Gaussian with the posterior's mean and covariance."""
    offset, covariance = posterior.moments
    return Gaussian(posterior.center, covariance, offset)
