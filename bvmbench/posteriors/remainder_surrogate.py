"""A regression's log-posterior less its quadratic part, by matrix products in single precision.

The quadratic part is known exactly, so only each observation's Taylor terms of the degrees 3 to 8
in its linear predictor are summed. Those are small, which makes single precision accurate enough;
a comparison with the exact log density in double precision verifies that for each data set.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..core.typing import Array
from ..kernels.dtypes import allocate_aligned
from ..kernels.glm_terms import REMAINDER_DEGREE, accumulate_remainders
from ..likelihoods.derivatives import expand_quadratically
from ..likelihoods.linear_predictor import POINT_BLOCK_SIZE, LinearPredictorLikelihood
from .batch import PosteriorBatch
from .third_derivative import ThirdDerivative

_TENTH_MOMENT = 945.0  # of the standard normal distribution
# These two prevent slow subnormal products.
_MIN_COEFFICIENT = 1e-12
_MIN_SQUARE: Any = np.float32(1e-5)
_RELATIVE_BUDGET = 0.01  # of the truncation error, over tolerance × the terms of order 1/n
_MAX_NODE_EXCESS = (
    100.0  # a node whose bound exceeds the budget this many times is evaluated exactly
)
_MAX_VARIANCE = 0.5  # of a linear predictor; beyond, the series may miss a distant change of slope
_CHECK_POINT_COUNT, _SKETCH_DIMENSION = 2, 32
_SIGNS = np.array([[1.0], [-1.0]])


class RemainderSums:
    """The log-likelihood of one data set at `theta` + h, less its quadratic expansion in h.

    `coefficients` (7, n) are those of `accumulate_remainders`. The observations `exact_indices`
    have no polynomial, and are evaluated in double precision.
    """

    def __init__(self, likelihood: LinearPredictorLikelihood, index: int, theta: Array) -> None:
        self._likelihood, self._index, self._theta = likelihood, index, theta
        self.exact_indices = np.empty(0, np.intp)
        self.coefficients = np.zeros((REMAINDER_DEGREE - 1, likelihood.data.shape[2]), np.float32)

    def _sum_polynomials(self, h: Array) -> Array:
        points, sums = np.ascontiguousarray(h.T, np.float32), np.zeros((h.shape[1], 4))
        if len(self.exact_indices) == self.coefficients.shape[1]:
            return sums.T
        buffer, tile_size = None, min(len(points), POINT_BLOCK_SIZE)
        blocks = self._likelihood.iter_design_blocks(self._index, tile_size, dtype=np.float32)
        for block, design in blocks:
            coefficients = self.coefficients[:, block].copy()
            if buffer is None:
                buffer = allocate_aligned(tile_size, design.shape[1]).ravel().view(np.float32)
            for start in range(0, len(points), POINT_BLOCK_SIZE):
                tile = points[start : start + POINT_BLOCK_SIZE]
                changes = buffer[: len(tile) * design.shape[1]].reshape(len(tile), -1)
                np.matmul(tile, design, out=changes)
                accumulate_remainders(coefficients, changes, _MIN_SQUARE, sums[start:])
        return sums.T

    def sum_terms(self, h: Array) -> Array:
        """Return (4, K) at `h` (p, K): the cubic, other odd and even parts, and an error bound."""
        sums, likelihood, index = self._sum_polynomials(h), self._likelihood, self._index
        for block, design in likelihood.iter_design_blocks(
            index, POINT_BLOCK_SIZE, self.exact_indices
        ):
            eta = self._theta[None] @ design
            value, slope, curvature, cubic = likelihood.compute_term_series(index, block, eta, 3)[
                :, 0
            ]
            for start in range(0, h.shape[1], POINT_BLOCK_SIZE):
                points = slice(start, start + POINT_BLOCK_SIZE)
                changes = h[:, points].T @ design
                forward, backward = (
                    likelihood.compute_term_series(index, block, eta + d, 0)[0].sum(axis=1)
                    for d in (changes, -changes)
                )
                squares = changes * changes
                cubics = (squares * changes) @ cubic
                sums[0, points] += cubics
                sums[1, points] += (forward - backward) / 2 - changes @ slope - cubics
                sums[2, points] += (forward + backward) / 2 - value.sum() - squares @ curvature
        return sums


class RemainderSurrogate:
    """The log-posterior of the data set `row` of `batch`, relative to its value at the mode.

    Attributes
    ----------
    mean_shift : ndarray, shape (p,)
        The posterior mean to first order, in the coordinates of the Laplace approximation.
    tv_error_estimate : float
        The mean truncation bound, plus the largest discrepancy from double precision.
    """

    def __init__(self, batch: PosteriorBatch, row: int) -> None:
        likelihood = batch.likelihood
        assert isinstance(likelihood, LinearPredictorLikelihood)
        self._batch, self._rows = batch, np.array([row])
        factor, self._whitening = batch.covariance_factors[row]
        self.remainders = RemainderSums(likelihood, row, batch.center[row])
        coefficients, h = self.remainders.coefficients, _draw_check_points(factor)
        points = batch.center[row] + np.vstack([0 * h.T[:1], h.T, -h.T])
        sketch = factor if batch.is_observed else _sketch_factor(factor)
        sketch = sketch.T.astype(np.float32)
        variances, trace = np.empty(coefficients.shape[1]), np.zeros(batch.dim)
        exact = batch.prior.evaluate_log_density(points.T[None])[0]
        exact = exact[1:] - exact[0]
        for block, design in likelihood.iter_design_blocks(row):
            eta = points @ design
            series = likelihood.compute_term_series(row, block, eta[:1], REMAINDER_DEGREE + 2)[:, 0]
            exact += (likelihood.compute_term_series(row, block, eta[1:], 0)[0] - series[0]).sum(1)
            whitened, series = sketch @ design.astype(np.float32), series[3:]
            variances[block] = squares = np.einsum("sn,sn->n", whitened, whitened)
            trace += design @ (series[0] * squares)
            # The ninth moment comes from changes of about three standard deviations.
            series[-2] = abs(series[-1]) + abs(series[-2]) / (3 * np.sqrt(squares) + 1e-30)
            coefficients[:, block] = np.where(abs(series[:-1]) < _MIN_COEFFICIENT, 0.0, series[:-1])
        self.mean_shift = shift = 3 * trace @ factor
        magnitude = min(shift @ shift + abs(coefficients[1]) @ variances**2, 1.0)
        self._budget = _RELATIVE_BUDGET * batch.tolerance * magnitude
        truncation_error = self._remove_inaccurate_terms(variances)
        values = self.combine_terms(h, self.remainders.sum_terms(h)).ravel()
        discrepancy = np.where(values == exact, 0.0, abs(values - exact)).max()
        self.tv_error_estimate = truncation_error + float(np.nan_to_num(discrepancy, nan=np.inf))

    def _remove_inaccurate_terms(self, variances: Array) -> float:
        """Mark the fewest observations as exact that meet the budget; return the others' bound."""
        bounds = _TENTH_MOMENT * self.remainders.coefficients[-1] * (variances**2) ** 2 * variances
        bounds[~(variances <= _MAX_VARIANCE)] = np.inf
        if not bounds.sum() <= self._budget:
            order = np.argsort(bounds)
            exact = np.sort(order[~(bounds[order].cumsum() <= self._budget)])
            self.remainders.exact_indices = exact
            self.remainders.coefficients[:, exact] = bounds[exact] = 0.0
        return float(bounds.sum())

    def _compute_prior_remainder(self, h: Array) -> Array:
        prior, center = self._batch.prior, self._batch.center[self._rows]
        value, gradient, hessian = expand_quadratically(prior.density, center, 0 * self._rows)
        quadratic = value + np.einsum("sk,sk->k", h, hessian[0] @ h) / 2
        values = [prior.evaluate_log_density((center.T + d)[None])[0] for d in (h, -h)]
        return values - quadratic - _SIGNS * (gradient @ h)

    def combine_terms(self, h: Array, sums: Array) -> Array:
        """Return the values (2, K) at `h` (p, K) and −`h`, given `remainders.sum_terms(h)`."""
        z = self._whitening @ h
        values = sums[2] - np.einsum("sk,sk->k", z, z) / 2 + _SIGNS * (sums[0] + sums[1])
        if not self._batch.prior.is_normal:
            values += self._compute_prior_remainder(h)
        is_accurate = (sums[3] <= _MAX_NODE_EXCESS * self._budget) & ~np.isnan(values).any(axis=0)
        if not is_accurate.all():
            points = np.hstack([h[:, ~is_accurate], -h[:, ~is_accurate]])[None]
            values[:, ~is_accurate] = self._batch.evaluate_exact_log_density(
                self._rows, points
            ).reshape(2, -1)
        return values


def build_cubic_form(exact: ThirdDerivative, tolerance: float) -> Callable[[Array], Array] | None:
    """Return `exact.evaluate_form` of one regression in single precision; None if inaccurate."""
    ((likelihood, (row,)),) = exact.terms
    assert isinstance(likelihood, LinearPredictorLikelihood)
    sums = RemainderSums(likelihood, row, exact.theta[0])
    for block, design in likelihood.iter_design_blocks(row):
        cubic = likelihood.compute_term_series(row, block, exact.theta @ design, 3)[3, 0]
        sums.coefficients[0, block] = np.where(abs(cubic) < _MIN_COEFFICIENT, 0.0, cubic)

    def evaluate_form(h: Array) -> Array:
        return 6 * sums.sum_terms(h[0])[:1]

    h = _draw_check_points(exact.factor[0])[None]
    expected = exact.evaluate_form(h)
    budget = _RELATIVE_BUDGET * tolerance * min(abs(expected).max() / 6, 1.0) ** 2
    return evaluate_form if abs(evaluate_form(h) - expected).max() <= budget else None


def _draw_check_points(factor: Array) -> Array:
    return factor @ np.random.default_rng(0).standard_normal((len(factor), _CHECK_POINT_COUNT))


@cache
def _draw_projection(dim: int) -> Array:
    """Return P (p, q) with orthogonal columns, for which |Pᵀ·x|² is unbiased for |x|²."""
    normals = np.random.default_rng(0).standard_normal((dim, _SKETCH_DIMENSION))
    return np.linalg.qr(normals)[0] * math.sqrt(dim / _SKETCH_DIMENSION)


def _sketch_factor(factor: Array) -> Array:
    """Return fewer columns that give each predictor's variance to 25%, which is enough here."""
    return factor if len(factor) <= _SKETCH_DIMENSION else factor @ _draw_projection(len(factor))
