"""The interface of every prior."""

from typing import Protocol, runtime_checkable

from ..core.typing import Array, Theta


class Prior(Protocol):
    """A prior as theory and storage see it. Each kind of model adds what its posterior needs."""

    @property
    def text(self) -> str:
        """The canonical form of the option, which is part of a curve's key."""

    def is_regular_at(self, theta: Theta) -> bool:
        """Return whether the prior is positive and smooth around `theta`."""

    def compute_support_distance(self, theta: Theta) -> float:
        """Return the Euclidean distance from `theta` to the support."""


@runtime_checkable
class ContinuousPrior(Prior, Protocol):
    """A prior with a density on a box in p dimensions."""

    @property
    def low(self) -> Array:
        """The lower bounds of the support, of shape (p,)."""

    @property
    def high(self) -> Array:
        """The upper bounds of the support, of shape (p,)."""

    @property
    def has_unbounded_support(self) -> bool: ...

    def compute_gradient_and_hessian(self, theta: Theta) -> tuple[Array, Array]:
        """Return the derivatives of the log-density at `theta`, of shapes (p,) and (p, p)."""

    def evaluate_slope(self, theta: Theta) -> float:
        """Return the derivative of the log-density at `theta`, for p = 1."""
