"""Contractions of a log density's third derivative T, without the tensor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.caching import cached_property
from ..core.protocols import LogDensity, SupportsDirectionalDerivatives
from ..core.typing import Array
from ..likelihoods.derivatives import evaluate_gradient, expand_quadratically


@dataclass(eq=False)
class ThirdDerivative:
    """The third derivative at `theta` (R, p) of a sum of log densities, in the offsets h.

    Attributes
    ----------
    terms : sequence of (LogDensity, ndarray of int)
        Each density, with its data set indices (R,).
    factor, whitening : ndarray, shape (R, p, p)
        A square root of the posterior's covariance, and its inverse.
    n : float
        The sample size. Differences of exact gradients and Hessians use the step 0.01·(n/p)^¼
        standard deviations, at which their truncation and rounding errors are both negligible.
    evaluate_fast_form : callable, optional
        Returns the form of the first of `terms`, or None to have it evaluated exactly.
    """

    terms: Sequence[tuple[LogDensity, Array]]
    theta: Array
    factor: Array
    whitening: Array
    n: float
    evaluate_fast_form: Callable[[Array], Array | None] | None = None

    def _compute_steps(self, h: Array) -> Array:
        """Return the multiples (R, 1, K) of `h` (R, p, K) that have the length of one step."""
        step = 0.01 * max(self.n / self.theta.shape[1], 1.0) ** 0.25
        return step / np.maximum(np.linalg.norm(self.whitening @ h, axis=1, keepdims=True), 1e-100)

    def _difference_gradients(self, density: LogDensity, rows: Array, h: Array) -> Array:
        steps = self._compute_steps(h)
        offsets = np.dstack([steps * h, -steps * h, np.zeros((*h.shape[:2], 1))])
        gradients = evaluate_gradient(density, self.theta[:, :, None] + offsets, rows)
        forward, backward = np.dsplit(gradients[:, :, :-1] - gradients[:, :, -1:], 2)
        return (forward + backward) / steps**2

    def evaluate_form(self, h: Array) -> Array:
        """Return T[h, h, h] (R, K) for `h` (R, p, K)."""
        first = self.evaluate_fast_form(h) if self.evaluate_fast_form else None
        values = np.zeros(h.shape[::2]) if first is None else first
        for density, rows in self.terms[first is not None :]:
            if isinstance(density, SupportsDirectionalDerivatives):
                values += density.evaluate_directional_derivative(self.theta, rows, h, 3)
            else:
                values += (self._difference_gradients(density, rows, h) * h).sum(axis=1)
        return values

    def contract_twice(self, h: Array) -> Array:
        """Return T[h, h, ·] (R, p, K) for `h` (R, p, K)."""
        terms = (self._difference_gradients(density, rows, h) for density, rows in self.terms)
        return sum(terms, np.zeros(h.shape))

    def contract_whitened(self, z: Array) -> Array:
        """Return T[h, ·, ·] (R, p, p) in whitened coordinates, for h = factor·z and z (R, p)."""
        h = self.factor @ z[:, :, None]
        steps, matrices = self._compute_steps(h), np.zeros(self.factor.shape)
        for density, rows in self.terms:
            for sign in (1, -1):
                theta = self.theta + sign * (steps * h)[:, :, 0]
                matrices += sign * expand_quadratically(density, theta, rows, self.factor).hessian
        return matrices / (2 * steps)

    @cached_property
    def trace(self) -> Array:
        """The mean (R, p) of T[h, h, ·] for h ~ N(0, factor·factorᵀ)."""
        return self.contract_twice(self.factor).sum(axis=2)

    @cached_property
    def marginal_forms(self) -> Array:
        """T[h, h, h] (R, p) at the mean of h given that hⱼ is one standard deviation."""
        covariance = self.factor @ self.factor.mT
        return self.evaluate_form(covariance / np.linalg.norm(self.factor, axis=2)[:, None])
