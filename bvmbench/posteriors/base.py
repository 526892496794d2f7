"""The batch of posteriors that an approximation receives."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from ..core.caching import cached_property
from ..core.errors import InputError
from ..core.typing import Array, FloatOrArray
from ..numerics.cubature.antithetic import evaluate_both_signs
from ..numerics.linalg import transform_tensor


class Posterior(ABC):
    """R posteriors of p parameters. Attributes are computed on first use, and NaN if undefined.

    At large n, differences between the mode, the MLE and θ₀ need more digits than the points have.
    `center` therefore represents the exact mode, and offsets h are measured from `center`.
    Ill-conditioned tensors are held in the coordinates z = whitening·h, with h = factor·z.
    """

    is_closed_form: bool
    n: FloatOrArray
    theta0: Array  # (p,)
    tolerance: float  # relative, for an approximation's numerical computations
    rounding: FloatOrArray = 0.0  # the absolute rounding error of `evaluate_log_density`
    moments_error: FloatOrArray = 0.0  # the standard error of `moments`, in whitened coordinates
    statistic: Array  # (R, …): the sufficient statistic

    center: Array  # (R, p): the mode, or a point of high density if there is no mode
    mode: Array  # (R, p)
    mle: Array  # (R, p); finite on the boundary too, if known
    mle_offset: Array  # (R, p)
    theta0_offset: Array  # (R, p)
    covariance: Array  # (R, p, p): the inverse of the negative Hessian at the mode
    sandwich: Array  # (R, p, p): the robust covariance of the MLE
    moments: tuple[Array, Array]  # the offset of the mean, and the covariance

    whitening: Array  # (R, p, p)
    factor: Array  # (R, p, p)
    information_at_theta0: Array  # (R, p, p): n I(θ₀), in z
    information_at_mle: Array  # (R, p, p): n I(θ̂), in z
    # In z: the log-posterior's gradient, and −∇²ℓ and ∇³ℓ of the log-likelihood ℓ.
    expansion_at_theta0: tuple[Array, ...]

    status: Array  # (R,): the `Status` of the posterior itself
    mode_status: Array
    mle_status: Array
    theta0_status: Array
    moments_status: Array

    @abstractmethod
    def evaluate_log_density(self, h: Array) -> Array:
        """Return the unnormalized log density (R, K) at the offsets `h` (R, p, K)."""

    def evaluate_pairs(self, h: Array) -> Array:
        """Return `evaluate_log_density` (R, 2, K) at the offsets `h` and at their negatives."""
        return evaluate_both_signs(self.evaluate_log_density, h)

    def evaluate_tail_log_density(self, h: Array) -> Array:
        """Return `evaluate_log_density(h)`, by a method that is accurate in the tails too."""
        return self.evaluate_log_density(h)

    @abstractmethod
    def compute_whitened_derivative(self, order: int) -> Array:
        """Return the log-posterior's derivative tensor of `order` 3 or 4 at the mode, in z."""

    @cached_property
    def third(self) -> Array:
        return transform_tensor(self.compute_whitened_derivative(3), self.whitening)

    @cached_property
    def fourth(self) -> Array:
        return transform_tensor(self.compute_whitened_derivative(4), self.whitening)

    def logpdf(self, theta: ArrayLike) -> Array:
        """Return the unnormalized log density (R, K) at `theta` (R, K, p)."""
        points, (count, dim) = np.asarray(theta), self.center.shape
        if points.ndim != 3 or points.shape[::2] != (count, dim):
            problem = f"theta must have the shape ({count}, K, {dim}); got {points.shape}"
            raise InputError("posterior.logpdf", None, problem)
        return self.evaluate_tail_log_density((points - self.center[:, None]).mT)
