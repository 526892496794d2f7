"""`LogDensity`, which is all that a likelihood must implement, and the optional capabilities.

Shapes use R data sets, p parameters, K points and n observations. `dataset_indices`, of shape (R,),
selects a data set for each row of `theta`, and may contain repetitions.
"""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from numpy.random import Generator

from .typing import Array, FloatOrArray


class FrozenDistribution(Protocol):
    """A `scipy.stats` distribution with its parameters fixed."""

    rvs: Callable[..., Array]


@runtime_checkable
class LogDensity(Protocol):
    """A batch of log densities, each known up to an additive constant."""

    def evaluate_log_density(self, theta: Array, dataset_indices: Array, /) -> Array:
        """Return the values (R, K) at `theta` (R, p, K); NaN or -inf outside the domain."""


@runtime_checkable
class SupportsGradient(Protocol):
    """Exact first derivatives."""

    def evaluate_gradient(self, theta: Array, dataset_indices: Array, /) -> Array:
        """Return the gradients (R, p, K) at `theta` (R, p, K)."""


@runtime_checkable
class SupportsHessian(SupportsGradient, Protocol):
    """Exact first and second derivatives."""

    def compute_hessian(self, theta: Array, dataset_indices: Array, /) -> Array:
        """Return the Hessians (R, p, p) at `theta` (R, p)."""


@runtime_checkable
class SupportsHessianSums(Protocol):
    """Weighted sums of Hessians, at about the cost of a gradient for each point."""

    def sum_hessians(self, theta: Array, dataset_indices: Array, weights: Array, /) -> Array:
        """Return the sums (R, p, p) over `theta` (R, p, K), with `weights` (R, K) of any sign."""


@runtime_checkable
class SupportsDirectionalDerivatives(Protocol):
    """Exact directional derivatives of the orders 1 to 4."""

    def evaluate_directional_derivative(
        self, theta: Array, dataset_indices: Array, directions: Array, order: int, /
    ) -> Array:
        """Return dᵏ/dtᵏ f(theta + t·h) at t = 0, with k = `order`, as (R, K).

        `theta` has shape (R, p), and the `directions` h have shape (R, p, K).
        """


@runtime_checkable
class SupportsTaylorSeries(Protocol):
    """Exact Taylor series of any degree."""

    def compute_taylor_series(
        self, theta: Array, dataset_indices: Array, degree: int, factor: Array | None = None, /
    ) -> tuple[Array, Array | None]:
        """Expand z ↦ f(theta + factor·z) at z = 0, for `theta` (R, p) and `factor` (R, p, p).

        Returns
        -------
        coefficients : ndarray, shape (R, M)
            In the order of `get_monomial_basis(p, degree)`.
        leverage : ndarray, shape (R,), or None
            The largest change in any observation's linear predictor over |z| = 1, if it exists.
        """


@runtime_checkable
class SupportsPointwiseScores(Protocol):
    """The score of each observation."""

    def compute_pointwise_scores(self, theta: Array, dataset_index: int, /) -> Array:
        """Return the gradients (p, n) of the observations' log densities at `theta` (p,)."""


@runtime_checkable
class SupportsLinearPredictor(Protocol):
    """A sum over observations that depend on theta only through η = theta @ design."""

    def get_design(self, dataset_index: int, /) -> Array:
        """Return the design matrix, of shape (p, n)."""

    def build_predictor_density(self, dataset_index: int, /) -> LogDensity:
        """Return a batch of n log densities of the scalar η, one for each observation.

        They include any offsets and weights, so that their sum is the log-likelihood.
        """

    def get_weights(self, dataset_index: int, /) -> FloatOrArray:
        """Return the number of identical observations that each column of the design represents."""


@runtime_checkable
class SupportsResponseMean(Protocol):
    """The inverse link of a regression."""

    def evaluate_response_mean(self, eta: Array, /) -> Array:
        """Return the mean of the response at each linear predictor in `eta`."""


@runtime_checkable
class SupportsSampling(Protocol):
    """Random draws, with the signature of `scipy.stats`."""

    def rvs(self, size: int | tuple[int, ...], random_state: Generator) -> Array:
        """Return draws whose leading axes have the shape `size`."""


_DERIVATIVE_CAPABILITIES: tuple[type, ...] = (
    SupportsGradient,
    SupportsHessian,
    SupportsDirectionalDerivatives,
    SupportsTaylorSeries,
)


def has_capability(density_type: type, capability: type) -> bool:
    """Return whether `density_type` implements `capability`, or derivatives that imply it."""
    if capability not in _DERIVATIVE_CAPABILITIES:
        return issubclass(density_type, capability)
    sufficient = _DERIVATIVE_CAPABILITIES[_DERIVATIVE_CAPABILITIES.index(capability) :]
    return issubclass(density_type, sufficient)
