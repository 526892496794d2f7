"""The mode of a simulated regression, found only as accurately as the tolerance requires.

The iteration runs in single precision and reuses its Hessian while that converges quickly. One pass
in double precision then checks the mode and the curvature. Any doubt leaves the data set to the
general search.
"""

import math

import numpy as np

from ..core.limits import MAX_TENSOR_DIMENSION
from ..core.typing import Array
from ..likelihoods.linear_predictor import LinearPredictorLikelihood
from ..numerics.linalg import cholesky
from ..numerics.newton import OptimizeResult
from ..priors.joint import JointPrior

_MAX_STEPS = 16
_MAX_REUSE_RATIO = 0.2  # of two consecutive steps; a slower iteration gets a new Hessian
_MIN_SINGLE_PRECISION_STEP, _MIN_STEP = 3e-6, 1e-9  # standard deviations
_MAX_CURVATURE_ERROR = 5e-7  # relative, along a probe
_MAX_SD = 1.0  # of a coefficient; under separation, steps are short only because this is large


def choose_step_tolerance(dim: int, n: float, tolerance: float) -> float:
    """Return the distance from the mode, in standard deviations, at which curvature may be taken.

    With ε = p/√n, a distance δ changes the Laplace approximation by about δ·ε/5 in total variation.
    That is then a tenth of the error allowed in a distance of ε²/50, or of ε⁴/50 where
    `skew-quartic` exists.
    """
    order = 1 if dim > MAX_TENSOR_DIMENSION else 3
    return max(0.01 * tolerance * min(dim / math.sqrt(n), 1.0) ** order, _MIN_STEP)


class _InexactSearch:
    """The search in the data set `row`, under a normal or flat prior."""

    def __init__(
        self, likelihood: LinearPredictorLikelihood, prior: JointPrior, row: int, tolerance: float
    ) -> None:
        self._likelihood, self._row, self._step_tolerance = likelihood, row, tolerance
        self._mean, self._precision = prior.coefficients["mean"], prior.coefficients["precision"]
        self._dtype = np.float32 if tolerance > _MIN_SINGLE_PRECISION_STEP else np.float64

    def _differentiate(self, theta: Array, factor: Array | None) -> tuple[Array, Array]:
        """Return the gradient, and `factor` or else a new root of the inverse curvature."""
        likelihood, row, dtype = self._likelihood, self._row, self._dtype
        gradient, point = self._precision * (self._mean - theta), theta[None].astype(dtype)
        curvature = np.diag(self._precision) if factor is None else None
        for block, design in likelihood.iter_design_blocks(row, dtype=dtype):
            series = likelihood.compute_term_series(
                row, block, point @ design, 1 + (factor is None)
            )
            gradient += design @ series[1, 0].astype(dtype)
            if curvature is not None:
                scaled = design * np.sqrt(-2 * series[2]).astype(dtype)
                curvature += scaled @ scaled.T
        if curvature is not None:
            factor = cholesky(curvature[None])[1][0].T
        assert factor is not None
        return gradient, factor

    def _approach_mode(self, theta: Array) -> bool:
        """Update `theta` in place; return whether the next step is predicted to be short enough."""
        factor, previous_length = None, math.nan
        for _ in range(_MAX_STEPS):
            gradient, factor = self._differentiate(theta, factor)
            length = np.linalg.norm(whitened := gradient @ factor)
            if not length < 2 * np.nan_to_num(previous_length, nan=math.inf):
                return False
            theta += factor @ whitened
            ratio, previous_length = length / previous_length, float(length)
            if length * np.fmin(2 * ratio, 1.0) <= self._step_tolerance:
                return True
            factor = None if ratio > _MAX_REUSE_RATIO else factor
        return False

    def _verify_mode(self, theta: Array, factor: Array) -> float | None:
        """Take an exact step in place, and return the log density, or None if a check fails."""
        likelihood, row, direction = self._likelihood, self._row, np.cos(np.arange(len(theta)) ** 2)
        probe, gradient = factor @ direction, self._precision * (self._mean - theta)
        value, curvature = gradient @ (theta - self._mean) / 2, self._precision @ probe**2
        for block, design in likelihood.iter_design_blocks(row):
            series = likelihood.compute_term_series(row, block, theta[None] @ design, 2)[:, 0]
            value += series[0].sum()
            gradient += design @ series[1]
            curvature -= 2 * series[2] @ (probe @ design) ** 2
        theta += factor @ (whitened := gradient @ factor)
        is_accurate = abs(curvature / (direction @ direction) - 1) <= _MAX_CURVATURE_ERROR
        is_near = np.linalg.norm(whitened) <= self._step_tolerance
        is_finite = np.linalg.norm(factor, axis=1).max() < _MAX_SD
        return value if is_accurate and is_near and is_finite else None

    def maximize(self, theta: Array) -> tuple[float, Array] | None:
        """Move `theta` to the mode; return the value and a root of the covariance, or None."""
        if not self._approach_mode(theta):
            return None
        factor = self._differentiate(theta, None)[1]
        return None if (value := self._verify_mode(theta, factor)) is None else (value, factor)


def maximize_inexactly(
    likelihood: LinearPredictorLikelihood, prior: JointPrior, start: Array, step_tolerance: float
) -> OptimizeResult:
    """Search from each row of `start` (R, p), under a normal or flat `prior`."""
    count, dim = start.shape
    converged, on_kink = np.zeros((2, count), bool)
    thetas, values, factors = start.copy(), np.zeros(count), np.zeros((count, dim, dim))
    for row, theta in enumerate(thetas):
        if maximum := _InexactSearch(likelihood, prior, row, step_tolerance).maximize(theta):
            converged[row], (values[row], factors[row]) = True, maximum
    return OptimizeResult(converged, thetas, values, factors, on_kink)
