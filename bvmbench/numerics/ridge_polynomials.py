"""Polynomial approximation of a sum of ridge functions, z ↦ Σᵢ fᵢ(vᵢ·z).

Each fᵢ is interpolated at Chebyshev points on |vᵢ·z| ≤ radius·|vᵢ|. The projections vᵢ·z are then
one matrix product, and the even and odd parts of the polynomials serve both z and −z. No derivative
tensor is formed, and unlike a Taylor series the interpolant has no radius of convergence.
"""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from ..backends.cpu import CPU, Backend
from ..core.typing import Array
from ..kernels import ridge
from ..kernels.dtypes import VECTOR_BLOCK_SIZE, allocate_aligned
from .linalg import as_contiguous
from .polynomials import get_monomial_basis

# Maps the indices (m,) of some terms, and their arguments vᵢ·z (m, K), to fᵢ(vᵢ·z), (m, K).
RidgeFunctions = Callable[[Array, Array], Array]

_CHECK_TERM_COUNT = 3  # Chebyshev coefficients beyond the degree, which estimate the error
_UNIT_ROUNDOFF, _MAX_ROUNDING_ERROR = 2.0**-53, 1e-6
_FIT_TILE_SIZE = 2048
_ROW_TILE_SIZE, _NODE_TILE_SIZE = 256, 256  # a tile of projections fits in the L2 cache
_MAX_MONOMIAL_COUNT = 50_000
MONOMIAL_COST = 0.2  # of one monomial at one node, relative to one ridge polynomial


@cache
def _build_chebyshev_transforms(degree: int) -> tuple[Array, Array, Array]:
    """Return the points, the map from values to the series, and that from the series to powers."""
    points = chebyshev.chebpts2(degree + 1 + _CHECK_TERM_COUNT)
    to_powers = np.zeros((degree + 1, degree + 1))
    for order in range(degree + 1):
        to_powers[: order + 1, order] = chebyshev.cheb2poly(np.eye(order + 1)[order])
    to_powers[0] = 0.0  # subtracts the value at zero
    return points, np.linalg.inv(chebyshev.chebvander(points, len(points) - 1)), to_powers


def is_expansion_cheaper(dim: int, degree: int, term_count: int, node_count: int) -> bool:
    """Return whether `term_count` ridge polynomials are evaluated faster as one polynomial in z."""
    monomial_count = math.comb(dim + degree, dim)
    if monomial_count > _MAX_MONOMIAL_COUNT:
        return False
    return MONOMIAL_COST * monomial_count * (term_count + node_count) < term_count * node_count


def _expand_in_monomials(directions: Array, coefficients: Array) -> Array:
    """Return the monomial coefficients of Σᵢ Σₘ coefficients[m, i]·(directions[:, i]·z)ᵐ."""
    basis = get_monomial_basis(len(directions), len(coefficients) - 1)
    moments = np.zeros(len(basis.traversal))
    scratch = allocate_aligned(len(directions) + 2 * len(coefficients), VECTOR_BLOCK_SIZE)
    inputs = as_contiguous(directions), as_contiguous(coefficients)
    ridge.accumulate_ridge_moments(basis.traversal, *inputs, scratch, moments)
    return moments * (special.factorial(basis.degrees) / basis.factorials)


class RidgePolynomials:
    """Approximates Σᵢ [fᵢ(vᵢ·z) − fᵢ(0)] over the terms that a polynomial resolves.

    Parameters
    ----------
    directions : ndarray, shape (p, n)
        The vectors vᵢ.
    functions : callable
        The fᵢ; see `RidgeFunctions`.
    radius : float
        The approximation holds at least where |z| ≤ radius.
    tolerance : float
        The bound on the truncation error of the sum.
    node_count : int
        The expected number of evaluations, which decides whether to expand the terms in monomials.

    Attributes
    ----------
    unresolved_indices : ndarray of int
        The terms that miss the tolerance at the highest degree, and are left out of the sum.
    truncation_error, rounding_error : float
        Estimates for the whole sum.
    """

    def __init__(
        self,
        directions: Array,
        functions: RidgeFunctions,
        radius: float,
        tolerance: float,
        node_count: int,
        backend: Backend = CPU,
    ) -> None:
        self._radius, self._backend = radius, backend
        self.truncation_error = self.rounding_error = 0.0
        self._tiles: list[tuple[Array, Array]] = []
        self._expansions: dict[int, Array] = {}
        dim, term_count = directions.shape
        half_widths = radius * np.sqrt(np.einsum("si,si->i", directions, directions)) + 1e-300
        is_pending = np.ones(term_count, bool)
        for degree in ridge.RIDGE_DEGREES:
            fit = partial(self._fit_terms, functions, half_widths, degree, tolerance / term_count)
            pending = np.flatnonzero(is_pending)
            starts = range(0, len(pending), _FIT_TILE_SIZE)
            fits = [fit(pending[start : start + _FIT_TILE_SIZE]) for start in starts]
            resolved_count = sum(len(indices) for indices, _ in fits)
            is_expanded = is_expansion_cheaper(dim, degree, resolved_count, node_count)
            while fits:  # popping frees each tile's coefficients
                indices, coefficients = fits.pop()
                is_pending[indices], scaled = False, directions[:, indices] / half_widths[indices]
                if is_expanded:
                    expansion = _expand_in_monomials(scaled, coefficients)
                    self._expansions[degree] = self._expansions.get(degree, 0.0) + expansion
                else:
                    self._append_tiles(scaled, coefficients)
        self.unresolved_indices = np.flatnonzero(is_pending)

    def _fit_terms(
        self,
        functions: RidgeFunctions,
        half_widths: Array,
        degree: int,
        tolerance: float,
        indices: Array,
    ) -> tuple[Array, Array]:
        """Return the `indices` that meet `tolerance`, and their coefficients (degree + 1, m)."""
        points, to_series, to_powers = _build_chebyshev_transforms(degree)
        values = functions(indices, np.outer(half_widths[indices], points)).T
        series = to_series @ (values - values[len(points) // 2])
        rounding = _UNIT_ROUNDOFF * (1 + np.maximum(abs(values[0]), abs(values[-1])))
        errors = np.maximum(abs(series[degree + 1 :]).sum(axis=0) - 8 * rounding, 0.0)
        is_resolved = (errors <= tolerance) & (rounding < _MAX_ROUNDING_ERROR)
        self.truncation_error += errors[is_resolved].sum()
        self.rounding_error = math.hypot(self.rounding_error, np.linalg.norm(rounding[is_resolved]))
        return indices[is_resolved], (to_powers @ series[: degree + 1])[:, is_resolved]

    def _append_tiles(self, directions: Array, coefficients: Array) -> None:
        for start in range(0, directions.shape[1], _ROW_TILE_SIZE):
            rows = slice(start, start + _ROW_TILE_SIZE)
            tile = as_contiguous(directions[:, rows].T), as_contiguous(coefficients[1:, rows].T)
            self._tiles.append(tile)

    def estimate_node_cost(self) -> float:
        """Return the approximate nanoseconds of one evaluation."""
        tile_cost = sum(0.04 * (v.size + c.size) + 0.4 * len(v) for v, c in self._tiles)
        return tile_cost + MONOMIAL_COST * sum(map(len, self._expansions.values()))

    def _sum_tiles(self, z: Array) -> Array:
        z, sums = as_contiguous(z), np.zeros((3, z.shape[1]))
        buffer = allocate_aligned(_ROW_TILE_SIZE, z.shape[1])
        with np.errstate(all="ignore"):  # the setting is local to each thread
            for directions, coefficients in self._tiles:
                arguments = np.matmul(directions, z, out=buffer[: len(directions)])
                ridge.accumulate_ridge_polynomials(coefficients, arguments, sums)
        return sums

    def evaluate_sums(self, z: Array, signs: tuple[float, ...]) -> tuple[Array, Array]:
        """Return the sum (S, K) at sign·z for S `signs` and nodes `z` (p, K), and the extents (K,).

        The values of a node are valid where its extent is at most 1. The extent is homogeneous: the
        node z / extent lies on the boundary of the valid region.
        """
        sums = np.zeros((3, z.shape[1]))
        if self._tiles and z.size:
            starts = range(0, z.shape[1], _NODE_TILE_SIZE)
            tiles = [z[:, start : start + _NODE_TILE_SIZE] for start in starts]
            sums = np.hstack(self._backend.map_parallel(self._sum_tiles, tiles))
        values, squared_extents = sums[0] + np.outer(signs, sums[1]), sums[2]
        for degree, coefficients in self._expansions.items():
            basis, identity = get_monomial_basis(len(z), degree), np.eye(len(z))[None]
            for row, sign in zip(values, signs, strict=True):
                terms, squares = basis.evaluate_polynomials(
                    coefficients[None], sign * identity, z[None]
                )
                row += terms[0]
            squared_extents = np.maximum(squared_extents, squares[0] / self._radius**2)
        return values, np.sqrt(squared_extents)
