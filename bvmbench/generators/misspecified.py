"""A data-generating process outside the model, with the limits of the fitted model under it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..core.typing import Array, Theta
from ..numerics.linalg import invert_positive_definite
from .base import DataGenerator, Simulator


@dataclass(frozen=True)
class MisspecifiedProcess:
    """The resolved option `truth` of one model.

    Attributes
    ----------
    text : str
        The canonical form of the option, which is part of a curve's key.
    theta0 : float or tuple
        The pseudo-true value, which maximizes the expected log-likelihood.
    sums : callable or None
        `sums(n)` returns the distribution of a sum of n observations, if it has a closed form.
    curvature, score_variance : ndarray, shape (p, p)
        The expected negative Hessian and the variance of the score of one observation at `theta0`.
    sample_size : float
        The number of simulated observations behind these expectations; infinite for quadrature.
    fingerprint : str or None
        The digest of a user's simulator.
    """

    text: str
    theta0: Theta
    simulate_datasets: Simulator = field(compare=False)
    build_sum_generator: Callable[[int], DataGenerator] | None = field(compare=False)
    curvature: Array = field(compare=False)
    score_variance: Array = field(compare=False)
    sample_size: float = field(compare=False)
    fingerprint: str | None = None

    def compute_limit_covariances(self) -> tuple[Array, Array]:
        """Return the limits of n times the posterior covariance and the MLE's covariance."""
        inverse_curvature = invert_positive_definite(self.curvature[None])[0]
        return inverse_curvature, inverse_curvature @ self.score_variance @ inverse_curvature
