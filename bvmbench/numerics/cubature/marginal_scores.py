"""Marginals of a nearly Gaussian density, by regression of its gradient on the coordinates.

The gradient of a marginal log density is the conditional mean of the joint gradient. Its estimate
has a noise proportional to the marginal's own departure from the Gaussian; that of a histogram is
proportional to the joint departure, which is √p times larger.
"""

import math

import numpy as np

from ...core.typing import Array
from ..linalg import compute_log_determinant, invert_lower_triangular, invert_positive_definite
from ..polynomials import get_monomial_basis
from .proposals import Proposal, compute_softmax
from .rules import build_inner_rule

_RADII = (4.5, 3.5)  # standard deviations beyond √q − 1, past which each fit is extended linearly
_MAX_SLOPE = 3.0  # of that extension


def _choose_degree(dim: int, level: int, is_coarse: bool) -> int:
    """More nodes afford a higher degree, so that the truncation error falls with the noise."""
    if dim == 1:
        return min(6 + 2 * level, 10) - 2 * is_coarse
    return (min(4 + level, 6) if dim == 2 else 3) - is_coarse


class ScoreMarginal:
    """The normalized log density of q coordinates, as a function (R, q, K) → (R, K).

    It is that of the Gaussian `proposal` plus a polynomial in the standardized coordinates.

    Parameters
    ----------
    offsets, residuals : ndarray, shape (R, q, K)
        The q coordinates of the nodes h, and of h + covariance·∇log p(h).
    masses : ndarray, shape (R, K)
    level : int
        That of the rule that gave the nodes.
    is_coarse : bool
        Lowers the degree and the radius, so that two fits differ by their truncation error.
    """

    def __init__(
        self,
        proposal: Proposal,
        offsets: Array,
        residuals: Array,
        masses: Array,
        level: int,
        is_coarse: bool,
    ) -> None:
        dim = offsets.shape[1]
        self._center = proposal.center[:, :, None]
        self._whitening = invert_lower_triangular(proposal.factor)
        self._basis = get_monomial_basis(dim, _choose_degree(dim, level, is_coarse))
        self._radius = _RADII[is_coarse] + math.sqrt(dim) - 1
        y, targets = (self._whitening @ (x - self._center) for x in (offsets, residuals))
        features = self._evaluate_gradients(self._clip_points(y)[0])
        weighted = (features * masses[:, None, None]).reshape(*features.shape[:2], -1)
        gram = weighted @ features.reshape(weighted.shape).mT
        gram += 1e-12 * np.eye(gram.shape[1])  # the constant term has no gradient
        self._coefficients = (
            targets.reshape(len(y), 1, -1) @ weighted.mT @ invert_positive_definite(gram)
        )
        self._constant = -compute_log_determinant(proposal.factor)[:, None]
        nodes, log_weights = build_inner_rule(dim, int(dim == 1), False, 0)
        self._constant -= compute_softmax(self._evaluate_standardized(nodes[None]) + log_weights)[
            1
        ][:, None]

    def _clip_points(self, y: Array) -> tuple[Array, Array]:
        """Return the nearest points within the radius of the fit, and the distances to them."""
        norms = np.sqrt(np.einsum("rsk,rsk->rk", y, y))
        excess = np.maximum(norms - self._radius, 0.0)
        return y * (self._radius / (self._radius + excess))[:, None], excess

    def _evaluate_monomials(self, y: Array, powers: Array) -> Array:
        """Return the monomials (R, M, K) with the exponents `powers` (M, q) at `y` (R, q, K)."""
        table = np.ones((self._basis.degree + 1, *y.shape))
        for degree in range(self._basis.degree):
            table[degree + 1] = table[degree] * y
        factors = (table[column, :, axis] for axis, column in enumerate(powers.T))
        return math.prod(factors, start=np.ones(1)).swapaxes(0, 1)

    def _evaluate_gradients(self, y: Array) -> Array:
        """Return the gradients (R, M, q, K) of the monomials."""
        powers = self._basis.powers
        derivatives = [
            self._evaluate_monomials(y, np.maximum(powers - unit, 0)) * (powers @ unit)[:, None]
            for unit in np.eye(y.shape[1], dtype=int)
        ]
        return np.stack(derivatives, axis=2)

    def _evaluate_standardized(self, y: Array) -> Array:
        clipped, excess = self._clip_points(y)
        monomials, coefficients = (
            self._evaluate_monomials(clipped, self._basis.powers),
            self._coefficients,
        )
        slopes = (coefficients * self._basis.degrees @ monomials)[:, 0] / self._radius
        polynomial = (coefficients @ monomials)[:, 0] + excess * slopes.clip(
            -_MAX_SLOPE, _MAX_SLOPE
        )
        return polynomial - np.einsum("rsk,rsk->rk", y, y) / 2

    def __call__(self, h: Array) -> Array:
        return self._evaluate_standardized(self._whitening @ (h - self._center)) + self._constant
