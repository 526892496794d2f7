"""The log-likelihood of a negative binomial regression with mean exp(η) and a last parameter size.

With u = η − log(size), an observation contributes y·log expit(u) + size·log expit(−u), which needs
one logistic term, and log Γ(y + size) − log Γ(size), which is summed over the distinct y.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from ..core.caching import cached_property
from ..core.typing import Array
from ..expressions.graph import make_symbol
from ..expressions.parser import parse_expression
from ..expressions.summation import SummedExpression
from ..kernels.glm import LOGIT
from ..numerics.polynomials import MonomialBasis, get_monomial_basis
from .dispersion import DispersionLikelihood
from .glm import GLMLikelihood

LOGISTIC_TERMS = "-y*softplus(log(size) - eta) - size*softplus(eta - log(size))"
GAMMA_TERMS = "loggamma(y + size) - loggamma(size)"
# Above this size, Stirling's series is exact to rounding, and GAMMA_TERMS starts to cancel.
_MIN_STIRLING_SIZE = 100.0
_STIRLING_TERMS = (
    "(y + size - 0.5)*log1p(y/size) + y*log(size) - y + (1/(y + size) - 1/size)/12"
    " - ((y + size)**-3 - size**-3)/360 + ((y + size)**-5 - size**-5)/1260"
)
_VALUE_BATCH_SIZE = 1 << 18
_TILE_SIZE, _MIN_TILE_WIDTH = 1 << 15, 512  # values that fit in the L2 cache, and observations


class _Tile(NamedTuple):
    """The terms of m observations at k points."""

    columns: slice  # of the points
    design: Array  # (p − 1, m)
    counts: Array  # (2, m): weight·y, and weight
    u: Array  # (k, m)
    series: Array  # (degree + 1, k, m): the Taylor coefficients of log expit(−u)


@cache
def _build_summand(text: str, parameters: tuple[str, ...]) -> SummedExpression:
    symbols = {name: make_symbol(name, name == "size") for name in ("eta", "size", "y", "weight")}
    expression = parse_expression("loglik", f"weight*({text})", symbols)
    return SummedExpression(expression, parameters, ("y", "weight"), include_constant_terms=True)


@cache
def _compute_logarithm_powers(degree: int) -> Array:
    """Return the coefficient of tᵏ in (−log(1 + t))ᵐ at [m, k], for m and k up to `degree`."""
    orders, powers = np.arange(1, degree + 1), np.eye(degree + 1)
    logarithm = np.append(0.0, (-1.0) ** orders / orders)
    for m in orders:
        powers[m] = np.convolve(powers[m - 1], logarithm)[: degree + 1]
    return powers


@cache
def _list_monomials(basis: MonomialBasis) -> list[tuple[Array, Array, Array]]:
    """For each degree from 1: the indices, the parents among the previous degree, the variables."""
    indices = [np.flatnonzero(basis.degrees == order) for order in range(basis.degree + 1)]
    # In depth-first order, the parent is the last preceding monomial of the previous degree.
    return [
        (current, np.searchsorted(previous, current) - 1, basis.traversal[current, 1])
        for previous, current in pairwise(indices)
    ]


@dataclass(frozen=True, eq=False)
class NegativeBinomialLikelihood(DispersionLikelihood):
    is_additive = True

    @cached_property
    def _offsets_and_weights(self) -> tuple[Array, Array]:
        shape = self.data.shape[::2]
        offsets = np.broadcast_to(0.0 if self.offsets is None else self.offsets, shape)
        return offsets, np.broadcast_to(1.0 if self.weights is None else self.weights, shape)

    @cached_property
    def _histograms(self) -> Array:
        """The distinct responses and their total weights, as (data set, 2, count); zero-padded."""
        tables = []
        for y, weights in zip(self.data[:, -1], self._offsets_and_weights[1], strict=True):
            values, inverse = np.unique(y, return_inverse=True)
            tables.append(np.array([values, np.bincount(inverse, weights)]))
        histograms = np.zeros((len(tables), 2, max(table.shape[1] for table in tables)))
        for histogram, table in zip(histograms, tables, strict=True):
            histogram[:, : table.shape[1]] = table
        return histograms

    @cached_property
    def _failures(self) -> GLMLikelihood:
        """A likelihood whose terms are log expit(−u), for `compute_term_series`."""
        return GLMLikelihood(np.zeros((len(self.data), 1, self.data.shape[2])), LOGIT)

    def _iter_tiles(self, row: int, points: Array, degree: int) -> Iterator[_Tile]:
        """Yield the tiles of the data set `row` at `points` (p, K)."""
        n, point_count = self.data.shape[2], points.shape[1]
        width = min(n, max(_MIN_TILE_WIDTH, _TILE_SIZE // max(point_count, 8)))
        offsets, weights = (array[row] for array in self._offsets_and_weights)
        coefficients = np.column_stack([points[:-1].T, np.log(points[-1]), np.ones(point_count)])
        for start in range(0, n, width):
            block = slice(start, start + width)
            design, y = self.data[row, :-1, block], self.data[row, -1, block]
            augmented = np.vstack([design, -np.ones(len(y)), offsets[block]])
            counts = np.array([weights[block] * y, weights[block]])
            for first in range(0, point_count, step := max(1, _TILE_SIZE // width)):
                columns = slice(first, first + step)
                u = coefficients[columns] @ augmented
                series = self._failures.compute_term_series(row, block, u, degree)
                yield _Tile(columns, design, counts, u, series)

    def _expand_gamma_terms(self, size: Array, rows: Array, degree: int) -> Array:
        """Return the Taylor coefficients (R, degree + 1) in `size` (R,)."""
        series = np.empty((len(rows), degree + 1))
        is_large = size > _MIN_STIRLING_SIZE
        for text, mask in ((GAMMA_TERMS, ~is_large), (_STIRLING_TERMS, is_large)):
            if mask.any():
                inputs = size[mask, None], self._histograms, rows[mask], degree
                series[mask] = _build_summand(text, ("size",)).compute_taylor_series(*inputs)
        return series

    def _evaluate_gamma_terms(self, size: Array, rows: Array) -> Array:
        """Return the values (R, K) at `size` (R, K)."""
        values, is_large = np.empty(size.shape), size > _MIN_STIRLING_SIZE
        inputs = np.ascontiguousarray(size[:, None]), self._histograms, rows
        for text, mask in ((GAMMA_TERMS, ~is_large), (_STIRLING_TERMS, is_large)):
            if mask.any():
                summand = _build_summand(text, ("size",))
                np.copyto(values, summand.evaluate_log_density(*inputs), where=mask)
        return values

    def evaluate_response_mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def evaluate_log_density(self, theta: Array, dataset_indices: Array) -> Array:
        values = self._evaluate_gamma_terms(theta[:, -1], dataset_indices)
        for out, points, row in zip(values, theta, dataset_indices, strict=True):
            for columns, _, counts, u, (terms,) in self._iter_tiles(row, points, 0):
                u += terms  # log expit(u)
                out[columns] += u @ counts[0] + points[-1, columns] * (terms @ counts[1])
        return np.where(theta[:, -1] > 0, np.fmax(values, -np.inf), -np.inf)

    def evaluate_gradient(self, theta: Array, dataset_indices: Array) -> Array:
        gradient = np.zeros(theta.shape)
        for out, points, row in zip(gradient, theta, dataset_indices, strict=True):
            for columns, design, counts, _, (terms, slopes) in self._iter_tiles(row, points, 1):
                size = points[-1, columns]
                scores = counts[0] + slopes * (counts[0] + np.outer(size, counts[1]))
                out[:-1, columns] += design @ scores.T
                out[-1, columns] += terms @ counts[1] - scores.sum(axis=1) / size
            out[-1] += self._expand_gamma_terms(points[-1], np.full(points.shape[1], row), 1)[:, 1]
        return gradient

    def compute_hessian(self, theta: Array, dataset_indices: Array) -> Array:
        hessians = np.empty((*theta.shape, theta.shape[1]))
        for out, point, row in zip(hessians, theta, dataset_indices, strict=True):
            design, y, size = self.data[row, :-1], self.data[row, -1], point[-1]
            u = point[:-1] @ design + self.get_offsets(row) - np.log(size)
            success, failure, weights = special.expit(u), special.expit(-u), self.get_weights(row)
            out[:-1, :-1] = -(design * (weights * (y + size) * success * failure)) @ design.T
            out[-1, :-1] = out[:-1, -1] = design @ (
                weights * success * (y * failure / size - success)
            )
            out[-1, -1] = (weights * (success**2 / size + y * (failure / size) ** 2)).sum()
        hessians[:, -1, -1] += 2 * self._expand_gamma_terms(theta[:, -1], dataset_indices, 2)[:, 2]
        return hessians

    def _sum_moments(
        self, row: int, theta: Array, basis: MonomialBasis, factor: Array
    ) -> tuple[Array, float]:
        """Return Σᵢ aᵢ·m(zᵢ) as (2, degree + 1, M), and the largest |zᵢ|².

        The aᵢ are the Taylor coefficients of w·y·log expit(u) and of w·log expit(−u). The m are the
        monomials of `basis`, and zᵢ = factorᵀxᵢ.
        """
        moments, max_square = np.zeros((2, basis.degree + 1, len(basis.degrees))), 0.0
        step = max(64, _VALUE_BATCH_SIZE // len(basis.degrees))
        for _, design, counts, u, series in self._iter_tiles(row, theta[:, None], basis.degree):
            terms = series[:, 0] * counts[:, None]
            terms[0, 0] += u[0] * counts[0]
            terms[0, 1:2] += counts[0]
            moments[:, :, 0] += terms.sum(axis=2)
            for start in range(0, design.shape[1] * (basis.degree > 0), step):
                z = factor.T @ design[:, start : start + step]
                max_square = max(max_square, np.einsum("sn,sn->n", z, z).max())
                monomials = np.ones((1, z.shape[1]))
                for order, (indices, parents, axes) in enumerate(_list_monomials(basis), 1):
                    monomials = monomials[parents] * z[axes]
                    sums = terms[:, order:, start : start + step] @ monomials.T
                    moments[:, order:, indices] += sums
        return moments, max_square

    def expand_in_dispersion(
        self, theta: Array, dataset_indices: Array, basis: MonomialBasis, factor: Array
    ) -> tuple[Array, Array]:
        degree, size = basis.degree, theta[:, -1]
        # With a lower triangular factor, the coefficients do not depend on the last variable.
        width = basis.dim - int(not factor[:, :, -1].any())
        inner = get_monomial_basis(width, degree)
        inputs = zip(dataset_indices, theta, factor[:, :, :width], strict=True)
        results = [self._sum_moments(row, point, inner, axes) for row, point, axes in inputs]
        moments, squares = map(np.array, zip(*results, strict=True))
        # Expand (δη − log(1 + t))ᵐ by the binomial theorem.
        orders, powers = np.arange(degree + 1)[:, None], _compute_logarithm_powers(degree)
        moments *= special.comb(orders, inner.degrees)
        moments *= special.factorial(inner.degrees) / inner.factorials
        maps = powers[np.maximum(orders - inner.degrees, 0)]
        successes, failures = np.einsum("rcom,omk->ckrm", moments, maps)
        failures *= size[:, None]
        successes[1:] += failures[:-1]
        terms = np.zeros((degree + 1, len(theta), len(basis.degrees)))
        terms[:, :, ~basis.powers[:, width:].any(axis=1)] = successes + failures
        terms[:, :, 0] += self._expand_gamma_terms(size, dataset_indices, degree).T * size**orders
        return terms, np.sqrt(squares)
