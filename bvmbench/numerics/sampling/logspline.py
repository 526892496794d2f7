"""Smooth one-dimensional densities from histograms, by maximum likelihood."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from ...core.typing import Array
from ..cubature.grid_densities import GRIDS

_KNOT_PROBABILITIES = special.ndtr(np.linspace(-3.2, 3.2, 9))
_MAX_NEWTON_STEPS = 50


def _evaluate_basis(knots: Array, t: Array) -> Array:
    """Return the natural cubic splines (…, M) without the constant, which are linear outside."""
    clipped = t.clip(knots[0], knots[-1])[..., None]
    excess = np.maximum(clipped - knots[:-1], 0.0)
    cubics = excess**2 * (excess + 3 * np.maximum(t[..., None] - knots[-1], 0.0))
    cubics /= knots[-1] - knots[:-1]
    return np.concatenate([t[..., None], cubics[..., :-1] - cubics[..., -1:]], axis=-1)


@dataclass(frozen=True)
class LogSplines:
    """R unnormalized log-densities: −t²/2 plus a natural cubic spline, for standardized t."""

    knots: Array
    coefficients: Array  # (R, M); NaN if the fit did not converge

    @classmethod
    def from_histograms(cls, masses: Array, low: float, high: float) -> Self:
        """Fit `masses` (R, bin) on `GRIDS[1]`, of densities with the support (`low`, `high`)."""
        t, width = GRIDS[1].axis, GRIDS[1].bin_width
        cdf = masses.sum(axis=0).cumsum() / masses.sum()
        knots = np.interp(_KNOT_PROBABILITIES, cdf, t + width / 2)
        is_inside = (t - width / 2 >= low) & (t + width / 2 <= high)
        is_inside[[0, -1]] = False  # the outermost bins are unbounded
        t, masses = t[is_inside], masses[:, is_inside]
        masses, basis = masses / masses.sum(axis=1, keepdims=True), _evaluate_basis(knots, t)
        coefficients = np.zeros((len(masses), basis.shape[1]))
        for _ in range(_MAX_NEWTON_STEPS):
            fitted = special.softmax(coefficients @ basis.T - t * t / 2, axis=1)
            centered = basis - (fitted @ basis)[:, None]
            information = (centered * fitted[:, :, None]).mT @ centered
            information += 1e-12 * np.eye(basis.shape[1])
            steps = np.linalg.solve(information, ((masses - fitted) @ basis)[:, :, None])
            # The change of the log-density, where either the fit or the histogram has mass.
            changes = (abs(centered @ steps)[:, :, 0] * (fitted + masses > 1e-7)).max(axis=1)
            coefficients += steps[:, :, 0] / np.maximum(changes / 3, 1.0)[:, None]
            if changes.max() < 1e-6:
                return cls(knots, coefficients)
        return cls(knots, coefficients * np.nan)

    def evaluate_log_density(self, t: Array) -> Array:
        """Return the values (R, K) at `t` (R, K)."""
        splines = _evaluate_basis(self.knots, t) @ self.coefficients[:, :, None]
        return splines[:, :, 0] - t * t / 2
