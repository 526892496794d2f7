"""A Taylor polynomial in place of a log-posterior: n + nodes operations, not n × nodes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.typing import Array
from ..numerics.cubature.rules import build_cubature_rule
from ..numerics.polynomials import MonomialBasis

_MAX_MONOMIAL_COUNT = 50_000
_MAX_DEGREE = 14
_MIN_ROUNDING_SAMPLE_SIZE = 3000  # from this n, rounding in the exact density hides small distances
_PROBE_RADIUS = 3.5  # standard deviations
_CHECK_PAIR_COUNT = 64  # antithetic pairs of nodes in a full comparison with the exact density


def choose_degrees(
    n: float, dim: int, term_count: int, node_count: int, tolerance: float, margin: int = 0
) -> list[int]:
    """Return up to two increasing degrees at which a surrogate is faster or more accurate.

    The exact log-likelihood of the n observations is a sum of `term_count` terms. `margin` is added
    to the second degree.
    """
    # Each degree reduces the error by about `ratio`; the smallest common distances are of degree 4.
    ratio = min(math.sqrt(8 * dim / n), 0.9)
    first = 3 + math.ceil(math.log(tolerance / 10) / math.log(ratio))
    second = first + (2 if ratio < 0.05 else 3)  # two more resolve the distance of skew-quartic

    def is_affordable(degree: int) -> bool:
        count, exact_cost = math.comb(dim + degree, dim), 8 * (dim + 30) * term_count * node_count
        is_faster = term_count > 1 and 10 * count * (term_count + node_count) < exact_cost
        is_more_accurate = n >= _MIN_ROUNDING_SAMPLE_SIZE > term_count
        return count <= _MAX_MONOMIAL_COUNT and (is_faster or is_more_accurate)

    highest = max(filter(is_affordable, range(4, _MAX_DEGREE + 1)), default=0)
    if not highest or first > highest + (3 if dim > 3 else 8):
        return []
    return sorted({min(max(degree, 4), highest) for degree in (first, second + margin)})


@dataclass(frozen=True)
class TaylorSurrogate:
    """R polynomials in z = whitening·h, each with the maximum 0 at h = 0."""

    basis: MonomialBasis
    coefficients: Array  # (R, M)
    whitening: Array  # (R, p, p)
    tv_error_estimate: Array  # (R,): the remainder's root mean square; infinite if unreliable

    def __getitem__(self, rows: Array) -> "TaylorSurrogate":
        arrays = self.coefficients, self.whitening, self.tv_error_estimate
        return TaylorSurrogate(self.basis, *(array[rows] for array in arrays))

    def __call__(self, h: Array) -> Array:
        """Return the values (R, K), capped at −|z|²/5 since a polynomial can diverge."""
        values, squares = self.basis.evaluate_polynomials(self.coefficients, self.whitening, h)
        squares *= -0.2
        return np.fmin(values, squares, out=values)

    def evaluate_tail(self, h: Array, prior_residual: Array | float) -> tuple[Array, Array]:
        """Return the values plus `prior_residual`, and whether each row's largest are accurate."""
        values, squares = self.basis.evaluate_polynomials(self.coefficients, self.whitening, h)
        order, rms_error = self.basis.degree + 1, self.tv_error_estimate[:, None]
        errors = rms_error * (squares * (math.e / order)) ** (order / 2)
        values = np.where(errors < 1, values, -0.2 * squares) + prior_residual
        weights = np.exp(values - values.max(axis=1, keepdims=True))
        return values, (np.minimum(errors, 1.0) * weights < 30 * rms_error + 1e-9).all(axis=1)


def estimate_remainder(basis: MonomialBasis, coefficients: Array) -> Array:
    """Extrapolate the norms of the last terms geometrically, treating odd and even ones apart."""
    norms = basis.estimate_degree_norms(coefficients) + 1e-150
    ratio = np.sqrt(norms[-1] / norms[-3])
    if basis.degree > 4:
        ratio = np.maximum(ratio, np.sqrt(norms[-2] / np.maximum(norms[-4], norms[-3])))
    ratio = np.where(norms[-2:].sum(axis=0) < 1e-100, 0.0, ratio)
    remainder = ratio * np.maximum(norms[-1], norms[-2] * ratio) / (1 - ratio)
    return np.where(ratio < 0.9, remainder, np.inf)


def compute_residuals(
    basis: MonomialBasis, series: Array, exact: Callable[[Array], Array], z: Array
) -> Array:
    """Return exact(z) - series(z) at whitened points (R, p, K)."""
    identity = np.broadcast_to(np.eye(basis.dim), (len(series), basis.dim, basis.dim))
    return exact(z) - basis.evaluate_polynomials(series, identity, z)[0]


def _subtract_rounding(residuals: Array, series: Array) -> Array:
    """Return the part of |residuals| that the rounding of the exact sum cannot explain."""
    return np.maximum(abs(residuals) - 1e-12 * (1 + abs(series[:, :1])), 0.0)


def measure_discrepancy(
    basis: MonomialBasis, series: Array, exact: Callable[[Array], Array]
) -> Array:
    """Return the mean of |exp(exact - series) - 1| under N(0, I), on a rule with heavy tails."""
    nodes = build_cubature_rule(basis.dim, _CHECK_PAIR_COUNT * min(basis.dim, 2), True)
    z = np.broadcast_to(nodes.nodes, (len(series), *nodes.nodes.shape))
    residuals = compute_residuals(basis, series, exact, z)
    # exp is linearized: far from the mass, a residual measures the divergence of the series.
    errors = np.where(residuals == -np.inf, 1.0, _subtract_rounding(residuals, series))
    return np.einsum("rk,k->r", errors, nodes.normal_weights) / nodes.normal_weights.sum()


def probe_axes(
    basis: MonomialBasis, series: Array, exact: Callable[[Array], Array], remainder: Array
) -> Array:
    """Return the discrepancy at 2p points on the axes, scaled to a root mean square.

    A discrepancy that the estimated `remainder` of the series cannot explain becomes infinite.
    """
    probes = _PROBE_RADIUS * np.hstack([np.eye(basis.dim), -np.eye(basis.dim)])
    z = np.broadcast_to(probes, (len(series), *probes.shape))
    gaps = _subtract_rounding(compute_residuals(basis, series, exact, z), series).max(axis=1)
    return np.where(gaps < 300 * remainder + 1e-8, gaps * math.exp(-(_PROBE_RADIUS**2) / 4), np.inf)
