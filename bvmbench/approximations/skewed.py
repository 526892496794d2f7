"""Skew-symmetric approximations.

`skew-bvm` and `skew-modal` are from Durante, Pozza and Szabo (arXiv 2301.03038); the skewing
factor of the other two is from Pozza, Durante and Szabo (arXiv 2409.14167).
"""

import math
from functools import partial

import numpy as np

from ..core.limits import MAX_TENSOR_DIMENSION
from ..core.protocols import SupportsDirectionalDerivatives
from ..distributions import (
    DirectionalCubic,
    OddCubic,
    PosteriorOdds,
    QuarticGaussian,
    SkewSymmetric,
)
from ..models.base import StatisticalModel
from ..numerics.linalg import contract_vector, invert_positive_definite, transform_tensor
from ..posteriors.base import Posterior
from ..posteriors.numerical import NumericalPosterior
from ..posteriors.third_derivative import ThirdDerivative
from ..priors.base import ContinuousPrior, Prior
from .base import define_built_in
from .gaussian import build_laplace, build_whitened_gaussian

KAPPA = math.sqrt(2 * math.pi) / 12  # 1/(12·Φ′(0)), the coefficient of the cubic in Φ(w)
_define_higher_order = partial(
    define_built_in, required_capabilities=(SupportsDirectionalDerivatives,)
)


def _get_third_derivative(posterior: Posterior, is_at_theta0: bool) -> ThirdDerivative | None:
    """Return that of the log-likelihood at θ₀, or log-posterior at the mode; None for tensors."""
    if isinstance(posterior, NumericalPosterior) and not posterior.uses_tensors:
        return posterior.third_derivative_at_theta0 if is_at_theta0 else posterior.third_derivative
    return None


@_define_higher_order(
    "skew-bvm", slope=-1.0, built_at="theta0", needs_theta0=True, has_envelope=True
)
def build_skew_bvm(posterior: Posterior) -> SkewSymmetric:
    """Skewed Gaussian from a third-order expansion at theta0."""
    derivative = _get_third_derivative(posterior, is_at_theta0=True)
    if derivative:
        assert isinstance(posterior, NumericalPosterior)
        expansion = posterior.batch.quadratic_expansion_at_theta0
        score, information = (array[posterior.dataset_indices] for array in expansion)
    else:
        score, information, third = posterior.expansion_at_theta0
    step, factor = contract_vector(invert_positive_definite(information), score), posterior.factor
    hessian_change = (
        derivative.contract_whitened(step) if derivative else contract_vector(third, step)
    )
    covariance = invert_positive_definite(information - hessian_change)
    offset = posterior.theta0_offset + contract_vector(factor, step)
    base = build_whitened_gaussian(posterior, covariance, offset)
    linear = 3 * KAPPA * contract_vector(hessian_change, step)
    if derivative:
        linear = transform_tensor(linear, posterior.whitening)
        return SkewSymmetric(base, DirectionalCubic(linear, KAPPA, derivative))
    return SkewSymmetric(base, OddCubic(linear, KAPPA * third, posterior.whitening))


@_define_higher_order("skew-modal", slope=-1.0, has_envelope=True)
def build_skew_modal(posterior: Posterior) -> SkewSymmetric:
    """Laplace, skewed by the third derivative at the mode."""
    base, linear = build_laplace(posterior), np.zeros(posterior.center.shape)
    if derivative := _get_third_derivative(posterior, is_at_theta0=False):
        return SkewSymmetric(base, DirectionalCubic(linear, KAPPA, derivative, True))
    cubic = KAPPA * posterior.compute_whitened_derivative(3)
    return SkewSymmetric(base, OddCubic(linear, cubic, posterior.whitening, True))


@define_built_in("skew-symmetric", slope=-1.0)
def build_skew_symmetric(posterior: Posterior) -> SkewSymmetric:
    """Laplace, skewed by the posterior's own asymmetry."""
    return SkewSymmetric(build_laplace(posterior), PosteriorOdds(posterior), "logistic")


def _check_tensor_dimension(model: StatisticalModel, prior: Prior) -> str | None:
    """A study passes `model` at its default dimension, and a prior for each `dim`."""
    dim = len(prior.low) if isinstance(prior, ContinuousPrior) else model.dim
    problem = f"requires a fourth derivative tensor, so dim ≤ {MAX_TENSOR_DIMENSION}; got {dim}"
    return problem if dim > MAX_TENSOR_DIMENSION else None


@_define_higher_order("skew-quartic", slope=-2.0, check_support=_check_tensor_dimension)
def build_skew_quartic(posterior: Posterior) -> SkewSymmetric:
    """skew-symmetric, with a fourth-order correction to its Gaussian."""
    third, fourth = map(posterior.compute_whitened_derivative, (3, 4))
    base = QuarticGaussian(build_laplace(posterior), third, fourth, posterior.whitening)
    return SkewSymmetric(base, PosteriorOdds(posterior), "logistic")
